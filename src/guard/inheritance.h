/*-------------------------------------------------------------------------
 *
 * inheritance.h
 *	  What a command does to the parents of tables.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_GUARD_INHERITANCE_H
#define IDEM_GUARD_INHERITANCE_H

#include "fmgr.h"

typedef enum InheritanceEvent
{
	/* Before the command, which has yet to check privileges and acquire locks */
	BEFORE_ATTACH,
	BEFORE_DETACH,
	BEFORE_DETACH_CONCURRENTLY, /* its first step commits, so only this event can reject it */
	BEFORE_DROP,				/* a partition, without its parent */

	/* After it */
	AFTER_CREATE, /* as a partition or an inheritance child */
	AFTER_INHERIT,
	AFTER_ATTACH,
	AFTER_DETACH,
} InheritanceEvent;

typedef void (*InheritanceHandler)(InheritanceEvent event, Oid child, Oid parent);

/* For an event trigger on ddl_command_start or ddl_command_end. */
extern void guard_dispatch_inheritance_events(FunctionCallInfo fcinfo, InheritanceHandler handler);

#endif /* IDEM_GUARD_INHERITANCE_H */

/*-------------------------------------------------------------------------
 *
 * log_mode.h
 *	  Log mode: a guard logs and counts a violation, and lets the write pass.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_GUARD_LOG_MODE_H
#define IDEM_GUARD_LOG_MODE_H

#include "executor/tuptable.h"
#include "utils/relcache.h"

typedef struct Violation
{
	const char *feature;
	const char *condition; /* the name of the error that the guard would raise */
	Relation rel;
	TupleTableSlot *row;
	AttrNumber column;			/* or 0 */
	const char *read_statement; /* or NULL */
} Violation;

/* Returns true for 'log' and false for 'raise'.  Any other action raises 22023. */
extern bool guard_parse_action(const char *action);

extern void guard_log_violation(const Violation *violation);

#endif /* IDEM_GUARD_LOG_MODE_H */

/*-------------------------------------------------------------------------
 *
 * install.h
 *	  Creates and drops the triggers of a guard.
 *
 * A guard is a few triggers that call idem._<kind>_guard().  They hold all its
 * rules, so it goes wherever the table's definition goes.  A trigger that is
 * about a column mentions it in its WHEN clause or UPDATE OF list, not in its
 * arguments: then PostgreSQL follows renames, renumbers it for partitions and
 * restores, and refuses to drop or retype the column behind the guard's back.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_INSTALL_H
#define IDEM_INSTALL_H

#include "catalog/pg_trigger.h"

#include "guard/guard.h"

#define BEFORE_ROW (TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_ROW)
#define AFTER_ROW (TRIGGER_TYPE_AFTER | TRIGGER_TYPE_ROW)

typedef struct Guard
{
	Oid table;
	const char *function;
	const char *rules; /* the triggers' argument, or NULL */
	const AttrNumber *columns;
	int ncolumns;

	/* A table has one guard of each kind, unless one of these tells them apart. */
	bool per_column;
	Oid other; /* the second table of a constraint trigger */
} Guard;

/*
 * Triggers fire in the order of their names.  One that starts with "!" comes
 * before the user's own, and one with "~" after them.  Any other may be renamed.
 */
typedef struct GuardTrigger
{
	const char *name;
	int16 type;		  /* TRIGGER_TYPE_* */
	bool update_of;	  /* only for an UPDATE that names the guard's columns */
	const char *when; /* or NULL; repeated for each of the guard's columns, as "%1$s" */
} GuardTrigger;

/* Checks that the caller owns the table, and keeps writers and other changes to its guards out. */
extern void guard_lock_table(Oid relid, bool adding);

/* These need that lock, and return whether they changed anything. */
extern bool guard_put(const Guard *guard, const GuardTrigger *triggers, int count);
extern bool guard_remove(const Guard *guard);

/* Copies of the triggers that the guard has now. */
extern List *guard_installed(const Guard *guard);

/* For event triggers.  These go around SQL, since the user may have no rights on schema idem. */
extern void guard_create_trigger(const char *definition, Oid relid, Oid function);
extern void guard_copy_trigger(const Trigger *trigger, Oid relid);
extern bool guard_extend(const Guard *guard, Oid partition);
extern void guard_delete_trigger(const Trigger *trigger);

#endif /* IDEM_INSTALL_H */

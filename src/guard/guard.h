/*-------------------------------------------------------------------------
 *
 * guard.h
 *	  What the triggers on users' tables share.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_GUARD_H
#define IDEM_GUARD_H

#include "commands/trigger.h"
#include "fmgr.h"
#include "utils/rel.h"

#include "util/catalog.h"

/* The trigger's data, or 39P01.  guard_misfired() is for the further checks of each guard. */
extern TriggerData *guard_called(FunctionCallInfo fcinfo);
extern void guard_misfired(const Trigger *trigger);

/* The statement that fired an event trigger, or 39P03. */
extern Node *guard_command(FunctionCallInfo fcinfo);

/* The function idem.<name>(), found without any right on the schema. */
extern Oid guard_function(const char *name);

/* The table's triggers that call that function. */
extern List *guard_triggers(Relation rel, const char *function);

/* Raises an error unless this is a user's table, and the role owns it. */
extern void guard_check_owner(Oid relid);
extern bool guard_user_owns(Oid relid);

/* Runs a DDL command through SPI, and returns true. */
extern bool guard_run_ddl(const char *sql);

/* For functions that start with (tbl, col): a user's column of the table. */
extern AttrNumber guard_column_arg(FunctionCallInfo fcinfo, Relation rel);
extern AttrNumber guard_get_column(Relation rel, const char *name);

/* What a guard works out from its trigger, once.  It stays valid until the transaction ends. */
typedef void *(*GuardBuilder)(Relation rel, const Trigger *trigger, Watch *watch);
extern void *guard_cached(Relation rel, const Trigger *trigger, GuardBuilder build);
extern void guard_watch_ancestors(Watch *watch, Relation rel);

/* The column that the trigger's WHEN clause mentions, as its own table numbers it. */
extern AttrNumber guard_column(const Trigger *trigger);
extern AttrNumber guard_column_if_any(const Trigger *trigger);
extern Bitmapset *guard_get_when_columns(const Trigger *trigger);
extern bool guard_update_names(const TriggerData *data, AttrNumber column);

/* The table that the user put the guard on: rel, or the root of its partition tree. */
extern Oid guard_table(Relation rel);
extern Oid guard_root(Oid relid);

/* Names as SQL spells them. */
extern char *guard_table_name(Oid relid);
extern char *guard_column_names(Oid relid, const AttrNumber *columns, int count);

/*
 * For AFTER DELETE and AFTER INSERT, given guard_table().  The second is true if
 * the row came from another partition, and gives the value that the column had.
 */
extern void guard_note_move(const TriggerData *data, Oid table, AttrNumber column);
extern bool guard_take_move(const TriggerData *data, Oid table, AttrNumber column, NullableDatum *value);
extern bool guard_on_heap(Relation rel);

/* In row_versions.c */
extern bool guard_column_changed_since(const TriggerData *data, AttrNumber column, Snapshot snapshot);

/* The index of the primary key, or InvalidOid. */
extern Oid guard_primary_key(Relation rel);

/* For errors.  A row's key is "(id)=(42)", or NULL if it has none that the role could select. */
extern bool guard_may_show(Relation rel, AttrNumber column);
extern char *guard_describe_key(Relation rel, TupleTableSlot *row);
extern char *guard_format_key(Relation rel, TupleTableSlot *row); /* checks no privileges */
extern int guard_errtable(Relation rel, AttrNumber column);		  /* the column may be 0 */

/* Counts and logs a refused write as a duplicate, by table and key. */
extern void guard_count_refusal(const char *feature, const char *outcome, Relation rel, const char *key);

#endif /* IDEM_GUARD_H */

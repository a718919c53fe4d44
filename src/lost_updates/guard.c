/*-------------------------------------------------------------------------
 *
 * guard.c
 *	  Adds and removes the lost-update guard, and defines its trigger function.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "replication/logicalworker.h"
#include "utils/array.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "guard/install.h"
#include "guard/log_mode.h"
#include "lost_updates/lost_update.h"
#include "store/citus.h"
#include "util/value.h"

/* What the trigger function derives from its trigger. */
typedef struct LostUpdateGuard
{
	bool is_log_mode;
	const char *obstacle; /* the result of find_obstacle() */
} LostUpdateGuard;

/* Returns the reason why reads of the table cannot be tracked, or NULL if they can. */
static const char *
find_obstacle(Relation rel)
{
	if (citus_manages(RelationGetRelid(rel)) || citus_is_shard(RelationGetRelid(rel)))
		return "Citus manages the table, so a read and a write can run in different backends.";
	if (!OidIsValid(guard_primary_key(rel)))
		return "The table has no primary key.";
	if (rel->rd_rel->relkind == RELKIND_RELATION && !guard_on_heap(rel))
		return "The table's access method is not heap.";
	return NULL;
}

static void
report_obstacle(Relation rel, const char *obstacle)
{
	bool has_key = OidIsValid(guard_primary_key(rel));

	ereport(ERROR,
			errcode(has_key ? ERRCODE_FEATURE_NOT_SUPPORTED : ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("lost-update guard cannot check table \"%s\"", RelationGetRelationName(rel)),
			errdetail("%s", obstacle),
			has_key ? errhint("Use idem.add_version() instead of the lost-update guard.") :
					  errhint("Add a primary key."),
			guard_errtable(rel, InvalidAttrNumber));
}

static AttrNumber
get_assignable_column(Relation rel, const char *name)
{
	AttrNumber attnum = guard_get_column(rel, name);

	if (TupleDescAttr(RelationGetDescr(rel), attnum - 1)->attgenerated)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("generated column \"%s\" cannot have a lost-update guard", name),
				errhint("Guard the columns that it is computed from."),
				guard_errtable(rel, attnum));
	return attnum;
}

/* Stores the named columns in the guard, in the table's order and without duplicates. */
static void
parse_columns(Guard *guard, Relation rel, ArrayType *array)
{
	Bitmapset *columns = NULL;
	AttrNumber *attnums;
	Datum *names;
	int count;
	int attnum = -1;

	/* This raises 22004 for a NULL element. */
	deconstruct_array(array, NAMEOID, NAMEDATALEN, false, TYPALIGN_CHAR, &names, NULL, &count);
	if (count == 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("columns must not be empty"),
				errhint("Pass NULL to guard all columns."));
	for (int i = 0; i < count; i++)
		columns = bms_add_member(columns, get_assignable_column(rel, NameStr(*DatumGetName(names[i]))));

	guard->columns = attnums = palloc(bms_num_members(columns) * sizeof(AttrNumber));
	while ((attnum = bms_next_member(columns, attnum)) >= 0)
		attnums[guard->ncolumns++] = (AttrNumber) attnum;
}

/*
 * A row that moves to another partition fires no AFTER UPDATE trigger, so a partitioned
 * table gets a BEFORE trigger, which costs a row lock.  The WHEN clause is always true,
 * and only ties the trigger to its columns.
 */
IDEM_FUNCTION(add_lost_update_guard, 3)
{
	Guard guard = {
		.table = DatumGetObjectId(arg_required(fcinfo, 0, "tbl")),
		.function = LOST_UPDATE_GUARD,
		.rules = text_to_cstring(arg_name(fcinfo, 2, "action")),
	};
	GuardTrigger trigger = {"!idem_lost_update", AFTER_ROW | TRIGGER_TYPE_UPDATE};
	const char *obstacle;
	Relation rel;

	(void) guard_parse_action(guard.rules);
	guard_lock_table(guard.table, true);
	rel = relation_open(guard.table, NoLock);
	obstacle = find_obstacle(rel);
	if (obstacle != NULL)
		report_obstacle(rel, obstacle);
	if (!PG_ARGISNULL(1))
	{
		parse_columns(&guard, rel, PG_GETARG_ARRAYTYPE_P(1));
		trigger.when = "true OR NEW.%1$s IS NULL";
	}
	if (rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
		trigger.type = BEFORE_ROW | TRIGGER_TYPE_UPDATE;
	relation_close(rel, NoLock);
	PG_RETURN_BOOL(guard_put(&guard, &trigger, 1));
}

IDEM_FUNCTION(remove_lost_update_guard, 1)
{
	Guard guard = {
		.table = DatumGetObjectId(arg_required(fcinfo, 0, "tbl")),
		.function = LOST_UPDATE_GUARD,
	};

	guard_lock_table(guard.table, false);
	PG_RETURN_BOOL(guard_remove(&guard));
}

static void *
build_lost_update_guard(Relation rel, const Trigger *trigger, Watch *watch)
{
	LostUpdateGuard *guard = MemoryContextAlloc(watch->context, sizeof(LostUpdateGuard));

	if (trigger->tgnargs != 1 || trigger->tgnattr != 0)
		guard_misfired(trigger);
	guard->is_log_mode = guard_parse_action(trigger->tgargs[0]);
	guard->obstacle = find_obstacle(rel);
	return guard;
}

static void
report_lost_update(const TriggerData *data, const LostUpdate *lost)
{
	Relation rel = data->tg_relation;
	const char *key = guard_describe_key(rel, data->tg_trigslot);
	const char *row = key != NULL ? psprintf("row %s", key) : "the row";

	guard_count_refusal("lost_update", "stale_write", rel, key);
	ereport(ERROR,
			errcode(ERRCODE_STALE_WRITE),
			errmsg("stale_write: column \"%s\" of table \"%s\" was changed by another transaction",
				   get_attname(RelationGetRelid(rel), lost->column, false),
				   get_rel_name(guard_table(rel))),
			lost->is_conservative ?
				errdetail("The column of %s changed after a read that was not tracked by row.", row) :
				errdetail("The column of %s changed after this transaction read it.", row),
			errhint("Retry the transaction, or read the row with SELECT ... FOR UPDATE."),
			guard_errtable(rel, lost->column));
}

IDEM_FUNCTION(lost_update_guard, 0)
{
	TriggerData *data = guard_called(fcinfo);
	Violation violation = {.feature = "lost_update", .rel = data->tg_relation, .row = data->tg_trigslot};
	const LostUpdateGuard *guard;
	LostUpdate lost;

	if (!TRIGGER_FIRED_FOR_ROW(data->tg_event) || !TRIGGER_FIRED_BY_UPDATE(data->tg_event))
		guard_misfired(data->tg_trigger);

	/* The publisher has checked the write. */
	if (IsLogicalWorker())
		return PointerGetDatum(data->tg_newtuple);

	/* The table can lose its primary key, or be distributed, after the guard was added. */
	guard = guard_cached(data->tg_relation, data->tg_trigger, build_lost_update_guard);
	if (guard->obstacle != NULL)
	{
		if (!guard->is_log_mode)
			report_obstacle(data->tg_relation, guard->obstacle);
		violation.condition = "unchecked_write";
		guard_log_violation(&violation);
	}
	else if (find_lost_update(data, InvalidAttrNumber, &lost))
	{
		if (!guard->is_log_mode)
			report_lost_update(data, &lost);
		violation.condition = "stale_write";
		violation.column = lost.column;
		violation.read_statement = lost.read_statement;
		guard_log_violation(&violation);
	}
	return PointerGetDatum(data->tg_newtuple);
}

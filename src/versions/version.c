/*-------------------------------------------------------------------------
 *
 * version.c
 *	  Version columns, which catch a lost update on any column.
 *
 * A BEFORE UPDATE trigger judges the version and bumps it.  PostgreSQL has locked
 * the row by then, so the old version is the latest.  Two more triggers have WHEN
 * clauses that let them fire only to refuse.  One comes first, before a user's
 * trigger can make a stale version look fresh.  The other comes AFTER, in case
 * some later BEFORE trigger took the bump back.  A row that moves to another
 * partition gets that last check on its arrival.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/pg_type_d.h"
#include "replication/logicalworker.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/stats.h"
#include "guard/install.h"
#include "guard/statement.h"
#include "util/compat.h"
#include "versions/version.h"

typedef struct Versioning
{
	Oid table; /* the root, if the trigger is on a partition */
	AttrNumber column;
	Oid type;	/* under any domains */
	Oid domain; /* or InvalidOid */
	bool echo;
} Versioning;

static Versioning
describe_versioning(Relation rel, AttrNumber column, const char *style)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), column - 1);
	Oid type = getBaseType(attribute->atttypid);

	if (attribute->attgenerated || attribute->attidentity ||
		(type != INT2OID && type != INT4OID && type != INT8OID))
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("column \"%s\" of table \"%s\" cannot be a version column",
					   NameStr(attribute->attname),
					   RelationGetRelationName(rel)),
				attribute->attgenerated || attribute->attidentity ?
					errdetail("It is generated.") :
					errdetail("Its type is %s.", format_type_be(attribute->atttypid)),
				errhint("Use a smallint, integer or bigint column that is not generated."),
				guard_errtable(rel, column));
	if (strcmp(style, "increment") != 0 && strcmp(style, "echo") != 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("style must be 'increment' or 'echo', not %s", quoted_cstring(style)),
				errhint("Use 'increment' if the application adds 1 to the version, "
						"and 'echo' if it writes back the version that it read."));

	return (Versioning){
		.table = guard_table(rel),
		.column = column,
		.type = type,
		.domain = type == attribute->atttypid ? InvalidOid : attribute->atttypid,
		.echo = strcmp(style, "echo") == 0,
	};
}

/* The planner folds "true OR ..." away.  It is there to tie the trigger to its column. */
IDEM_FUNCTION(add_version, 3)
{
	Guard guard = {.table = DatumGetObjectId(arg_required(fcinfo, 0, "tbl")), .function = VERSION_GUARD, .ncolumns = 1};
	GuardTrigger triggers[] = {
		{"!idem_version_given", BEFORE_ROW | TRIGGER_TYPE_UPDATE, .update_of = true},
		{"~idem_version", BEFORE_ROW | TRIGGER_TYPE_UPDATE, .when = "true OR NEW.%1$s IS NULL"},
		{"!idem_version", AFTER_ROW | TRIGGER_TYPE_UPDATE, .when = "(NEW.%1$s > OLD.%1$s) IS NOT TRUE"},

		/* Only for a partitioned table */
		{"!idem_version_move", AFTER_ROW | TRIGGER_TYPE_DELETE, .when = "true OR OLD.%1$s IS NULL"},
		{"!idem_version_moved", AFTER_ROW | TRIGGER_TYPE_INSERT, .when = "true OR NEW.%1$s IS NULL"},
	};
	Versioning versioning;
	Relation rel;

	guard_lock_table(guard.table, true);
	guard.rules = text_to_cstring(arg_name(fcinfo, 2, "style"));
	rel = relation_open(guard.table, NoLock);
	versioning = describe_versioning(rel, guard_column_arg(fcinfo, rel), guard.rules);
	relation_close(rel, NoLock);

	guard.columns = &versioning.column;
	triggers[0].when = versioning.echo ? "coalesce(NEW.%1$s, 0) <> coalesce(OLD.%1$s, 0)" : "coalesce(NEW.%1$s, 0) <= coalesce(OLD.%1$s, 0)";
	PG_RETURN_BOOL(guard_put(&guard, triggers, get_rel_relkind(guard.table) == RELKIND_PARTITIONED_TABLE ? 5 : 3));
}

IDEM_FUNCTION(remove_version, 1)
{
	Guard guard = {.table = DatumGetObjectId(arg_required(fcinfo, 0, "tbl")), .function = VERSION_GUARD};

	guard_lock_table(guard.table, false);
	PG_RETURN_BOOL(guard_remove(&guard));
}

static void *
build_versioning(Relation rel, const Trigger *trigger, Watch *watch)
{
	Versioning *versioning = MemoryContextAlloc(watch->context, sizeof(Versioning));

	if (trigger->tgnargs != 1)
		guard_misfired(trigger);
	*versioning = describe_versioning(rel, guard_column(trigger), trigger->tgargs[0]);
	return versioning;
}

/* NULL counts as 0, so that a version column can be added to a table without a default. */
static int64
version_from(const Versioning *versioning, NullableDatum version)
{
	if (version.isnull)
		return 0;
	if (versioning->type == INT8OID)
		return DatumGetInt64(version.value);
	return versioning->type == INT4OID ? DatumGetInt32(version.value) : DatumGetInt16(version.value);
}

static int64
version_of(const Versioning *versioning, TupleTableSlot *row)
{
	NullableDatum version;

	version.value = slot_getattr(row, versioning->column, &version.isnull);
	return version_from(versioning, version);
}

static void
refuse_stale(const Versioning *versioning, const TriggerData *data, int64 stored, int64 given, const char *hint)
{
	Relation rel = data->tg_relation;
	char *key = guard_describe_key(rel, data->tg_trigslot);
	char *versions = "has a different version";

	if (guard_may_show(rel, versioning->column))
		versions = psprintf("has version %lld, and the UPDATE assigned %lld",
							(long long) stored,
							(long long) given);

	guard_count_refusal("version", "stale_write", rel, key);
	ereport(ERROR,
			errcode(ERRCODE_STALE_WRITE),
			errmsg("stale_write: row of table \"%s\" has changed since it was read", get_rel_name(versioning->table)),
			errdetail("%s%s %s.", key ? "Row " : "The row", key ? key : "", versions),
			errhint("%s", hint),
			guard_errtable(rel, versioning->column));
}

/* The casts raise 22003 when the column's type runs out.  Nothing else will check the domain. */
static HeapTuple
bump(const Versioning *versioning, const TriggerData *data, int64 stored)
{
	Datum next = DirectFunctionCall2(int8pl, Int64GetDatum(stored), Int64GetDatum(1));
	int column = versioning->column;
	bool isnull = false;

	if (versioning->type != INT8OID)
		next = DirectFunctionCall1(versioning->type == INT4OID ? int84 : int82, next);
	if (OidIsValid(versioning->domain))
		domain_check(next, false, versioning->domain, NULL, NULL);
	return heap_modify_tuple_by_cols(
		data->tg_newtuple, RelationGetDescr(data->tg_relation), 1, &column, &next, &isnull);
}

/*
 * Returns true for "SET version = version" under the increment style, which asks to
 * keep the version.  The rows alone cannot tell that from a stale literal.
 */
static bool
is_version_kept(const Versioning *versioning, const TriggerData *data, int64 stored, int64 given)
{
	GuardStatement *statement;

	if (versioning->echo || given != stored)
		return false;
	statement = guard_find_writer(versioning->table, true);
	return statement != NULL &&
		   bms_is_member(versioning->column,
						 guard_get_update_columns(statement, versioning->table, data->tg_relation)->self_assigned);
}

static HeapTuple
before_update(const Versioning *versioning, const TriggerData *data)
{
	int64 stored = version_of(versioning, data->tg_trigslot);
	int64 given = version_of(versioning, data->tg_newslot);
	bool named = guard_update_names(data, versioning->column);

	if (named && is_version_kept(versioning, data, stored, given))
		return data->tg_newtuple;
	if (named && (versioning->echo ? given != stored : given <= stored))
		refuse_stale(versioning, data, stored, given,
					 versioning->echo ? "Read the row again, and write back the version that you read." :
										"Read the row again, and write the version that you read plus 1.");

	stats_count("version", named ? "ok" : "bumped");
	return named && !versioning->echo ? data->tg_newtuple : bump(versioning, data, stored);
}

static void
check_grew(const Versioning *versioning, const TriggerData *data, int64 stored, TupleTableSlot *row)
{
	int64 given = version_of(versioning, row);

	if (given <= stored && !is_version_kept(versioning, data, stored, given))
		refuse_stale(versioning, data, stored, given, "Another BEFORE trigger reverted the new version.  Change it so that it does not assign that column.");
}

IDEM_FUNCTION(version_guard, 0)
{
	TriggerData *data = guard_called(fcinfo);
	TriggerEvent event = data->tg_event;
	Versioning versioning;
	NullableDatum moved;

	if (!TRIGGER_FIRED_FOR_ROW(event) || !(TRIGGER_FIRED_AFTER(event) || TRIGGER_FIRED_BY_UPDATE(event)))
		guard_misfired(data->tg_trigger);

	/* The publisher has judged the write, and a replicated UPDATE names every column. */
	if (IsLogicalWorker())
		return PointerGetDatum(data->tg_newtuple);
	versioning = *(Versioning *) guard_cached(data->tg_relation, data->tg_trigger, build_versioning);

	if (!TRIGGER_FIRED_AFTER(event))
		return PointerGetDatum(before_update(&versioning, data));
	if (TRIGGER_FIRED_BY_UPDATE(event))
		check_grew(&versioning, data, version_of(&versioning, data->tg_trigslot), data->tg_newslot);
	else if (TRIGGER_FIRED_BY_DELETE(event))
		guard_note_move(data, versioning.table, versioning.column);
	else if (guard_take_move(data, versioning.table, versioning.column, &moved))
		check_grew(&versioning, data, version_from(&versioning, moved), data->tg_trigslot);
	return PointerGetDatum(NULL);
}

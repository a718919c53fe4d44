/*-------------------------------------------------------------------------
 *
 * ledger_ddl.c
 *	  Adds and removes ledger tables and exclusions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/function.h"
#include "guard/install.h"
#include "ledgers/archive.h"
#include "ledgers/ledger.h"
#include "util/compat.h"

#define MAX_EXCLUSIVE_TABLES 16

/* ledger.h says what each is for. */
static const GuardTrigger ledger_triggers[] = {
	{"idem_ledger_key", TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_UPDATE, .update_of = true},
	{"idem_ledger", BEFORE_ROW | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE},
	{"idem_ledger_statement", TRIGGER_TYPE_BEFORE | TRIGGER_TYPE_INSERT | TRIGGER_TYPE_TRUNCATE},
};

/* The elements of an array that must have from "min" to "max" of them, none NULL. */
static Datum *
arg_elements(FunctionCallInfo fcinfo, int n, const char *name, int min, int max, int *count)
{
	ArrayType *array = DatumGetArrayTypeP(arg_required(fcinfo, n, name));
	Datum *elements;
	int16 length;
	bool byval;
	char align;

	*count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	if (*count < min || *count > max)
		ereport(ERROR,
				errcode(*count < min ? ERRCODE_INVALID_PARAMETER_VALUE : ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s must have %d to %d elements", name, min, max),
				errdetail("It has %d.", *count),
				errhint("Pass an array with a length in that range."));
	get_typlenbyvalalign(ARR_ELEMTYPE(array), &length, &byval, &align);
	deconstruct_array(array, ARR_ELEMTYPE(array), length, byval, align, &elements, NULL, count);
	return elements;
}

static int
arg_key(FunctionCallInfo fcinfo, Oid relid, AttrNumber *keys)
{
	int nkeys;
	const Datum *names = arg_elements(fcinfo, 1, "key_columns", 1, INDEX_MAX_KEYS, &nkeys);

	for (int i = 0; i < nkeys; i++)
		keys[i] = ledger_column(relid, NameStr(*DatumGetName(names[i])));
	return nkeys;
}

static void
check_no_exclusion(Oid relid)
{
	if (guard_installed(&(Guard){.table = relid, .function = EXCLUSION_GUARD}) != NIL)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("an exclusion depends on the key of ledger table \"%s\"", get_rel_name(relid)),
				errhint("Call idem.remove_exclusion() first."));
}

/* The statements that make the key not null and unique. */
static List *
key_statements(Oid relid, const AttrNumber *keys, int nkeys)
{
	Relation rel = table_open(relid, NoLock);
	const Trigger *old = ledger_key_trigger(rel);
	char *table = guard_table_name(relid);
	List *statements = NIL;

	if (old != NULL && (old->tgnattr != nkeys || memcmp(old->tgattr, keys, nkeys * sizeof(AttrNumber)) != 0))
		check_no_exclusion(relid);

	/* SET NOT NULL also validates a constraint that was added as NOT VALID. */
	for (int i = 0; i < nkeys; i++)
		if (!column_has_no_nulls(RelationGetDescr(rel), keys[i] - 1))
			statements = lappend(statements,
								 psprintf("ALTER TABLE %s ALTER %s SET NOT NULL", table, guard_column_names(relid, &keys[i], 1)));
	if (!OidIsValid(ledger_unique_index(rel, keys, nkeys)))
		statements = lappend(statements, psprintf("ALTER TABLE %s ADD UNIQUE (%s)", table, guard_column_names(relid, keys, nkeys)));
	table_close(rel, NoLock);
	return statements;
}

IDEM_FUNCTION(add_ledger, 2)
{
	AttrNumber keys[INDEX_MAX_KEYS];
	Guard guard = {.table = DatumGetObjectId(arg_required(fcinfo, 0, "tbl")), .function = LEDGER_GUARD, .columns = keys};
	List *statements;
	bool changed;
	ListCell *lc;

	guard_lock_table(guard.table, true);
	guard.ncolumns = arg_key(fcinfo, guard.table, keys);
	statements = key_statements(guard.table, keys, guard.ncolumns);
	changed = guard_put(&guard, ledger_triggers, lengthof(ledger_triggers));
	foreach(lc, statements)
		changed = guard_run_ddl(lfirst(lc));
	PG_RETURN_BOOL(changed);
}

/* The constraints stay: they may have been there before, and they still stop duplicates. */
IDEM_FUNCTION(remove_ledger, 1)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "tbl"));

	guard_lock_table(relid, false);
	if (get_rel_relispartition(relid))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is a partition", get_rel_name(relid)),
				errhint("Pass the partitioned table, or detach the partition."));
	check_no_exclusion(relid);
	archive_remove_markers(relid);
	PG_RETURN_BOOL(guard_remove(&(Guard){.table = relid, .function = LEDGER_GUARD}));
}

/* Locks the tables, in one order for everybody. */
static List *
arg_tables(FunctionCallInfo fcinfo, bool adding)
{
	int count;
	const Datum *elements = arg_elements(fcinfo, 0, "tables", 2, MAX_EXCLUSIVE_TABLES, &count);
	List *tables = NIL;
	ListCell *lc;

	for (int i = 0; i < count; i++)
	{
		if (list_member_oid(tables, DatumGetObjectId(elements[i])))
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("tables contains table %s more than once",
						   DatumGetCString(DirectFunctionCall1(regclassout, elements[i]))),
					errhint("Pass each table once."));
		tables = lappend_oid(tables, DatumGetObjectId(elements[i]));
	}
	list_sort(tables, list_oid_cmp);
	foreach(lc, tables)
		guard_lock_table(lfirst_oid(lc), adding);
	return tables;
}

/* One half of an exclusion between two tables. */
static bool
ensure_exclusion(Oid relid, Oid other)
{
	GuardTrigger trigger = {.type = AFTER_ROW | TRIGGER_TYPE_INSERT};
	int number = 0;

	do
		trigger.name = psprintf("idem_exclusion_%d", ++number);
	while (OidIsValid(get_trigger_oid(relid, trigger.name, true)));
	return guard_put(&(Guard){.table = relid, .function = EXCLUSION_GUARD, .other = other}, &trigger, 1);
}

IDEM_FUNCTION(add_exclusion, 1)
{
	List *tables = arg_tables(fcinfo, true);
	bool changed = false;
	ListCell *a;
	ListCell *b;

	foreach(a, tables)
	{
		for_each_from(b, tables, foreach_current_index(a) + 1)
		{
			if (isAnyTempNamespace(get_rel_namespace(lfirst_oid(a))) != isAnyTempNamespace(get_rel_namespace(lfirst_oid(b))))
				ereport(ERROR,
						errcode(ERRCODE_INVALID_TABLE_DEFINITION),
						errmsg("an exclusion cannot mix temporary and permanent tables"),
						errdetail("Only one of tables \"%s\" and \"%s\" is visible to other sessions.",
								  get_rel_name(lfirst_oid(a)),
								  get_rel_name(lfirst_oid(b))),
						errhint("Pass only permanent tables, or only temporary tables."));
			exclusion_check_tables(lfirst_oid(a), lfirst_oid(b), lfirst_oid(a));
			changed |= ensure_exclusion(lfirst_oid(a), lfirst_oid(b));
			changed |= ensure_exclusion(lfirst_oid(b), lfirst_oid(a));
		}
	}
	PG_RETURN_BOOL(changed);
}

IDEM_FUNCTION(remove_exclusion, 1)
{
	List *tables = arg_tables(fcinfo, false);
	bool changed = false;
	ListCell *a;
	ListCell *b;

	foreach(a, tables)
	{
		foreach(b, tables)
			changed |= guard_remove(&(Guard){.table = lfirst_oid(a), .function = EXCLUSION_GUARD, .other = lfirst_oid(b)});
	}
	PG_RETURN_BOOL(changed);
}

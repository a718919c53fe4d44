/*-------------------------------------------------------------------------
 *
 * add.c
 *	  Adds and removes a state machine, and checks new rules against the table.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "guard/install.h"
#include "guard/log_mode.h"
#include "states/state.h"
#include "util/compat.h"
#include "util/user.h"

/* A column that holds something other than states can have any number of values. */
#define MAX_LISTED 1000

/* Enum input would refuse a label that the same migration has just added, so look that up. */
static bool
column_can_hold(Form_pg_attribute attribute, Oid type, Label label)
{
	Oid input;
	Oid parameter;

	if (type == ANYENUMOID)
		return label.length < NAMEDATALEN &&
			   SearchSysCacheExists2(ENUMTYPOIDNAME,
									 ObjectIdGetDatum(getBaseType(attribute->atttypid)),
									 CStringGetDatum(label.data));

	getTypeInputInfo(attribute->atttypid, &input, &parameter);
	return same_label(
		label, state_label(type, OidInputFunctionCall(input, pstrdup(label.data), parameter, attribute->atttypmod)));
}

static void
check_labels(const Rules *rules, Relation rel, AttrNumber column, Oid type)
{
	Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), column - 1);

	for (int i = 0; i < rules->nstates; i++)
		if (!column_can_hold(attribute, type, rules->states[i].label))
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("invalid state machine: a state is not a value of type %s",
						   format_type_with_typemod(attribute->atttypid, attribute->atttypmod)),
					errdetail("The state is %s.", state_quoted(rules->states[i].label)),
					errhint("Write each state as column \"%s\" outputs it.", NameStr(attribute->attname)),
					errtablecol(rel, column));
}

static Datum
label_array(const Rules *rules)
{
	ArrayBuildState *labels = NULL;

	for (int i = 0; i < rules->nstates; i++)
		labels = accumArrayResult(
			labels, CStringGetTextDatum(rules->states[i].label.data), false, TEXTOID, CurrentMemoryContext);
	return makeArrayResult(labels, CurrentMemoryContext);
}

/* The result has a row for each state: its text or NULL, its count, and the number of such states. */
static void
report_undeclared(Relation rel, AttrNumber column)
{
	StringInfoData list;
	bool isnull;
	int64 unlisted = DatumGetInt64(SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, 3, &isnull)) - (int64) SPI_processed;

	initStringInfo(&list);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		const char *state = SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 1);
		const char *count = SPI_getvalue(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, 2);

		appendStringInfo(&list,
						 "%s%s (%s %s)",
						 i > 0 ? ", " : "",
						 state_quoted((Label){state, state ? (int) strlen(state) : 0}),
						 count,
						 strcmp(count, "1") == 0 ? "row" : "rows");
	}
	if (unlisted > 0)
		appendStringInfo(&list, " and %lld more", (long long) unlisted);

	ereport(ERROR,
			errcode(ERRCODE_ILLEGAL_TRANSITION),
			errmsg("illegal_transition: table \"%s\" has rows in undeclared states", RelationGetRelationName(rel)),
			guard_may_show(rel, column) ? errdetail("The undeclared states are %s.", list.data) : 0,
			errhint("Declare those states, or update the rows first."),
			errtablecol(rel, column));
}

/*
 * Like the check of a new foreign key, this must see every row: those that row
 * security hides from the owner, and those committed while we waited for the
 * lock.  format() runs no user's cast, and turns NULL into '', which is no state.
 */
static void
check_rows(const Rules *rules, Relation rel, AttrNumber column)
{
	char *sql = psprintf("SELECT CASE WHEN known THEN state END, pg_catalog.count(*), pg_catalog.count(*) OVER () "
						 "FROM (SELECT pg_catalog.format('%%s', %1$s) COLLATE pg_catalog.\"C\", %1$s IS NOT NULL "
						 "      FROM %2$s) AS t (state, known) "
						 "WHERE state OPERATOR(pg_catalog.<>) ALL ($1) GROUP BY state, known ORDER BY 2 DESC, 1",
						 guard_column_names(RelationGetRelid(rel), &column, 1),
						 guard_table_name(RelationGetRelid(rel)));
	Datum labels = label_array(rules);
	Oid argtype = TEXTARRAYOID;
	SPIPlanPtr plan;
	SavedUser saved_user;
	int result;

	saved_user = switch_user(GetUserId(), SECURITY_NOFORCE_RLS);
	SPI_connect();
	plan = SPI_prepare(sql, 1, &argtype);
	result = SPI_execute_snapshot(plan, &labels, NULL, GetLatestSnapshot(), InvalidSnapshot, true, false, MAX_LISTED);
	if (result != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute_snapshot failed: %s", SPI_result_code_string(result));
	restore_user(saved_user);

	if (SPI_processed > 0)
		report_undeclared(rel, column);
	SPI_finish();
}

static void
read_initial(Rules *rules, ArrayType *array)
{
	Datum *names;
	bool *nulls;
	Label *labels;
	int count;

	if (ARR_NDIM(array) > 1)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("initial must have one dimension"),
				errdetail("It has %d dimensions.", ARR_NDIM(array)),
				errhint("Pass an array such as '{ordered, imported}'."));
	check_size(VARSIZE(array), MAX_RULES_BYTES, "initial");
	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &names, &nulls, &count);
	labels = palloc0(count * sizeof(Label));
	for (int i = 0; i < count; i++)
		if (!nulls[i])
			labels[i] = state_label(TEXTOID, names[i]);
	rules_limit_initial(rules, labels, count);
}

static void
keep_initial(Rules *rules, const Rules *stored)
{
	Label *labels = palloc(stored->nstates * sizeof(Label));
	int count = 0;

	for (int i = 0; i < stored->nstates; i++)
		if (stored->states[i].initial)
			labels[count++] = stored->states[i].label;
	rules_limit_initial(rules, labels, count);
}

/* A call that only changes the transitions must not loosen the machine, so "initial" and "history" are kept. */
static void
read_rules(Rules *rules, FunctionCallInfo fcinfo, const List *installed)
{
	Jsonb *transitions = DatumGetJsonbP(arg_required(fcinfo, 2, "transitions"));
	const Trigger *old = installed != NIL ? linitial(installed) : NULL;
	Rules stored = {.any_initial = true};
	JsonbValue value;

	check_size(VARSIZE(transitions), MAX_RULES_BYTES, "transitions");
	JsonbToJsonbValue(transitions, &value);
	rules_parse_transitions(rules, &value, CurrentMemoryContext);

	if (old != NULL && old->tgnargs == 1 && (PG_ARGISNULL(3) || PG_ARGISNULL(5)))
		rules_parse(&stored, old->tgargs[0], CurrentMemoryContext);
	if (!PG_ARGISNULL(3))
		read_initial(rules, PG_GETARG_ARRAYTYPE_P(3));
	else if (!stored.any_initial)
		keep_initial(rules, &stored);
	rules->allow_repeats = arg_bool(fcinfo, 4, "allow_repeats");
	rules->history = PG_ARGISNULL(5) ? stored.history : PG_GETARG_BOOL(5);
	rules->is_log_mode = guard_parse_action(text_to_cstring(arg_name(fcinfo, 6, "action")));
}

/* Locks the table that the first two arguments name, and fills in all of the guard but its rules. */
static Guard
guard_of_args(FunctionCallInfo fcinfo, AttrNumber *column, bool adding)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "tbl"));
	Relation rel;

	guard_lock_table(relid, adding);
	rel = relation_open(relid, NoLock);
	*column = guard_column_arg(fcinfo, rel);
	relation_close(rel, NoLock);
	return (Guard){.table = relid, .function = STATE_GUARD, .columns = column, .ncolumns = 1, .per_column = true};
}

/* The number in a trigger's name, or 0. */
static int
trigger_number(const Trigger *trigger)
{
	const char *digits = strstr(trigger->tgname, "idem_state_");

	return digits == NULL ? 0 : (int) Min(strtoul(digits + strlen("idem_state_"), NULL, 10), MaxHeapAttributeNumber);
}

/* Triggers are numbered, since a column's name can pass to another.  A new machine takes the first free number. */
static int
machine_number(Oid relid, const List *installed)
{
	List *taken = NIL;
	int number = 1;
	ListCell *lc;

	foreach(lc, installed)
		if (trigger_number(lfirst(lc)) > 0)
			return trigger_number(lfirst(lc));
	foreach(lc, guard_installed(&(Guard){.table = relid, .function = STATE_GUARD}))
		taken = lappend_int(taken, trigger_number(lfirst(lc)));
	while (list_member_int(taken, number))
		number++;
	return number;
}

/*
 * trigger.c says why a partitioned table has two more triggers.  The planner folds
 * "true OR ..." away.  It is there to tie the trigger to its column.
 */
static bool
put_triggers(const Guard *guard, int number)
{
	const GuardTrigger triggers[] = {
		{psprintf("!idem_state_%d", number), AFTER_ROW | TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE, false, "true OR NEW.%1$s IS NULL"},
		{psprintf("!idem_state_%d_move", number), AFTER_ROW | TRIGGER_TYPE_DELETE, false, "true OR OLD.%1$s IS NULL"},
		{psprintf("~idem_state_%d", number), BEFORE_ROW | TRIGGER_TYPE_UPDATE, true, "true OR NEW.%1$s IS NULL"},
	};

	return guard_put(guard, triggers, get_rel_relkind(guard->table) == RELKIND_PARTITIONED_TABLE ? 3 : 1);
}

IDEM_FUNCTION(add_state_machine, 8)
{
	AttrNumber column;
	Guard guard = guard_of_args(fcinfo, &column, true);
	List *installed = guard_installed(&guard);
	Relation rel = relation_open(guard.table, NoLock);
	Oid type = state_type(rel, column);
	Rules rules;

	read_rules(&rules, fcinfo, installed);
	check_labels(&rules, rel, column, type);
	if (rules.history)
		history_check_table(rel, guard_primary_key(rel));
	if (arg_bool(fcinfo, 7, "validate"))
		check_rows(&rules, rel, column);
	relation_close(rel, NoLock);

	guard.rules = rules_to_json(&rules);
	PG_RETURN_BOOL(put_triggers(&guard, machine_number(guard.table, installed)));
}

IDEM_FUNCTION(remove_state_machine, 2)
{
	AttrNumber column;
	Guard guard = guard_of_args(fcinfo, &column, false);

	PG_RETURN_BOOL(guard_remove(&guard));
}

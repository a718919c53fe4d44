/*-------------------------------------------------------------------------
 *
 * query.c
 *	  Runs SQL on idem's own tables, in kept plans and with their owner's rights.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "utils/guc.h"
#include "utils/plancache.h"
#include "utils/snapmgr.h"

#include "store/citus.h"
#include "store/route.h"
#include "util/settings.h"
#include "util/user.h"

typedef struct Statement
{
	Oid owner;
	StoreQuery *query;
	const NullableDatum *args;
	Snapshot snapshot;
	List *rows;
	Tuplestorestate *spool; /* if the rows go here instead */
} Statement;

/*
 * Nothing of the caller's may run with our rights.  And a plan is made once,
 * perhaps for an empty table, and must do for a full one: so no sequential scan,
 * and no JIT for the cost that the planner puts on one it cannot avoid.  Citus
 * alone needs the arguments' values to plan.
 */
static void
pin_settings(const StoreTable *table)
{
	pin_setting("search_path", "pg_catalog, pg_temp");
	pin_setting("enable_seqscan", "off");
	pin_setting("jit", "off");
	pin_setting("plan_cache_mode", table->state->distributed ? "auto" : "force_generic_plan");
}

static SPIPlanPtr
kept_plan(StoreQuery *query)
{
	if (query->plan == NULL)
	{
		SPIPlanPtr plan;
		int nargs = 0;

		while (nargs < STORE_MAX_COLUMNS && OidIsValid(query->argtypes[nargs]))
			nargs++;
		plan = SPI_prepare(query->sql, nargs, query->argtypes);
		if (plan == NULL || SPI_keepplan(plan) != 0)
			elog(ERROR, "could not prepare \"%s\"", query->sql);
		query->plan = plan;
	}
	return query->plan;
}

static void
execute_plan(SPIPlanPtr plan, const NullableDatum *args, Snapshot snapshot)
{
	Datum values[STORE_MAX_COLUMNS];
	char nulls[STORE_MAX_COLUMNS];
	int result;

	for (int i = 0; i < SPI_getargcount(plan); i++)
	{
		values[i] = args[i].value;
		nulls[i] = args[i].isnull ? 'n' : ' ';
	}
	result = SPI_execute_snapshot(plan, values, nulls, snapshot, InvalidSnapshot, false, true, 0);
	if (result < 0)
		elog(ERROR, "SPI_execute_snapshot failed: %s", SPI_result_code_string(result));
}

/* Runs a SELECT into the statement's spool. */
static void
execute_to_spool(SPIPlanPtr plan, const Statement *statement, MemoryContext context)
{
	SPIExecuteOptions options = {
		.params = makeParamList(SPI_getargcount(plan)), .read_only = true, .dest = CreateDestReceiver(DestTuplestore)};

	for (int i = 0; i < SPI_getargcount(plan); i++)
		options.params->params[i] = (ParamExternData){
			statement->args[i].value, statement->args[i].isnull, PARAM_FLAG_CONST, SPI_getargtypeid(plan, i)};
	SetTuplestoreDestReceiverParams(options.dest, statement->spool, context, false, NULL, NULL);

	PushActiveSnapshot(statement->snapshot);
	if (SPI_execute_plan_extended(plan, &options) < 0)
		elog(ERROR, "could not run \"%s\"", statement->query->sql);
	PopActiveSnapshot();
}

static List *
copy_results(StoreTable *table, MemoryContext context)
{
	MemoryContext spi_context = MemoryContextSwitchTo(context);
	List *rows = NIL;

	for (uint64 i = 0; SPI_tuptable != NULL && i < SPI_tuptable->numvals; i++)
	{
		Row *row = palloc(sizeof(Row));

		row_init(row, table);
		row_from_tuple(row, heap_copytuple(SPI_tuptable->vals[i]), SPI_tuptable->tupdesc);
		rows = lappend(rows, row);
	}
	MemoryContextSwitchTo(spi_context);
	return rows;
}

/* After an error, the abort restores the user and the settings. */
static bool
run_as_owner(void *arg)
{
	Statement *statement = arg;
	MemoryContext caller_context = CurrentMemoryContext;
	int guc_level = NewGUCNestLevel();
	SavedUser saved_user;

	saved_user = switch_user(statement->owner, 0);
	pin_settings(statement->query->table);
	if (statement->query->forbid_sort)
		pin_setting("enable_sort", "off");

	SPI_connect();
	if (statement->spool != NULL)
		execute_to_spool(kept_plan(statement->query), statement, caller_context);
	else
		execute_plan(kept_plan(statement->query), statement->args, statement->snapshot);
	statement->rows = copy_results(statement->query->table, caller_context);
	SPI_finish();

	AtEOXact_GUC(true, guc_level);
	restore_user(saved_user);
	return true;
}

static List *
run_statement(Relation rel, StoreQuery *query, const NullableDatum *args, Snapshot snapshot, Tuplestorestate *spool)
{
	Statement statement = {rel->rd_rel->relowner, query, args, RegisterSnapshot(snapshot), NIL, spool};

	if (query->table->state->distributed)
		citus_run(rel, run_as_owner, &statement);
	else
		(void) run_as_owner(&statement);
	UnregisterSnapshot(statement.snapshot);
	return statement.rows;
}

List *
run_query(Relation rel, StoreQuery *query, const NullableDatum *args, Snapshot snapshot)
{
	return run_statement(rel, query, args, snapshot, NULL);
}

/* Runs a SELECT on what was last committed, into the spool.  Returns the type of its rows. */
TupleDesc
spool_query(Relation rel, StoreQuery *query, const NullableDatum *args, Tuplestorestate *spool)
{
	CommandCounterIncrement();
	(void) run_statement(rel, query, args, GetLatestSnapshot(), spool);
	return CreateTupleDescCopy(((CachedPlanSource *) linitial(SPI_plan_get_plan_sources(query->plan)))->resultDesc);
}

/*
 * Runs a statement as any other in this transaction would run, under a new
 * snapshot in READ COMMITTED.  Returns a list of Row, each with the columns that
 * the statement gives.  Fetch such a row with a lock before writing it.
 */
List *
store_query(StoreQuery *query, const NullableDatum *args)
{
	Relation rel = table_open_checked(query->table, AccessShareLock);
	List *rows = run_query(rel, query, args, InvalidSnapshot);

	table_close(rel, NoLock);
	return rows;
}

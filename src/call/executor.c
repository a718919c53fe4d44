/*-------------------------------------------------------------------------
 *
 * executor.c
 *	  Checks, when a statement ends, that each side effect belongs to one of its rows.
 *
 * The planner flags a plan that calls a function with a side effect.  We record what each
 * such call did, row_flow.c follows its row, and a statement that ends with an effect whose
 * row was discarded fails.  A call inside another function belongs to that function, which
 * can do the work itself: only recheck.c examines it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_language_d.h"
#include "nodes/nodeFuncs.h"
#include "tcop/pquery.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "call/executor.h"
#include "call/kind.h"
#include "call/plan_flags.h"
#include "call/recheck.h"
#include "call/row_flow.h"
#include "util/compat.h"

/* The first evaluation of a statement-wide call.  Its key is released if it guards no row. */
typedef struct StatementKey
{
	EffectId effect;
	Datum result;
	Oid function;
	SubTransactionId subtransaction;
	text *scope;
	text *key;
} StatementKey;

/* The call site that used a key. */
typedef struct UsedKey
{
	uint64 hash;
	int location;
} UsedKey;

typedef struct Statement
{
	RowFlow flow; /* must be first */
	int plan_flags;
	List *statement_keys; /* indexed by call site */
	HTAB *used_keys;
	CommandId command_after_call;
	Oid scalar_function; /* that had a side effect, and does not return a set */
	Oid last_function;	 /* that had a side effect */
	bool has_unread_rows;
	bool is_ending;
} Statement;

static ExecutorRun_hook_type next_executor_run = NULL;
static ExecutorFinish_hook_type next_executor_finish = NULL;
static needs_fmgr_hook_type next_needs_hook = NULL;
static fmgr_hook_type next_function_hook = NULL;

static Statement *
find_statement(MemoryContext query_context)
{
	return (Statement *) row_flow_find(query_context);
}

/* Returns the tracked statement whose own expression makes this call, or NULL. */
static Statement *
find_calling_statement(const FmgrInfo *function)
{
	Statement *statement = find_statement(function->fn_mcxt);

	/* VALUES and a recheck evaluate expressions in a child of the statement's memory context. */
	if (statement == NULL)
		statement = find_statement(MemoryContextGetParent(function->fn_mcxt));
	return statement != NULL && statement->flow.current != NULL ? statement : NULL;
}

/* Returns the portal if the statement is the query of a cursor or of the client, or else NULL. */
static Portal
get_portal(const Statement *statement)
{
	return ActivePortal && ActivePortal->queryDesc == statement->flow.query ? ActivePortal : NULL;
}

static void
report_discarded_row(Oid function, const char *clause, bool is_concurrent)
{
	const char *name = get_func_name(function);

	ereport(ERROR,
			errcode(is_concurrent ? ERRCODE_T_R_SERIALIZATION_FAILURE : ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("idem.%s() had a side effect for a row that %s",
				   name,
				   is_concurrent ? "another transaction changed or locked" : "the statement discarded"),
			errdetail("The row did not get past %s.", clause),
			get_func_retset(function) && !is_concurrent ?
				errhint("Read every row of idem.%s(), and limit the rows with its arguments.", name) :
				errhint("%sSelect the rows first, and make the calls last: "
						"WITH chosen AS MATERIALIZED (SELECT ... FOR UPDATE) SELECT *, idem.%s(...) FROM chosen, "
						"or UPDATE ... RETURNING idem.%s(...).",
						is_concurrent ? "Retry the transaction.  " : "",
						name,
						name));
}

/*
 * A second call site would get false for a key that the first one used, and the work that it
 * guards would be lost.  It cannot get true either, since it may be a real duplicate.
 */
static void
check_key_has_one_call_site(Statement *statement, FunctionCallInfo fcinfo, bool has_effect)
{
	UsedKey site = {hash_call_key(fcinfo), castNode(FuncExpr, fcinfo->flinfo->fn_expr)->location};
	HASHCTL options = {
		.keysize = sizeof(uint64), .entrysize = sizeof(UsedKey), .hcxt = statement->flow.log.context};
	UsedKey *used;

	if (statement->used_keys == NULL)
		statement->used_keys = hash_create("idem used keys", 16, &options, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	used = hash_search(statement->used_keys, &site.hash, has_effect ? HASH_ENTER : HASH_FIND, NULL);
	if (has_effect)
		*used = site;
	else if (used != NULL && used->location != site.location)
	{
		const char *name = get_func_name(fcinfo->flinfo->fn_oid);

		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("idem.%s() is called for the same key at two call sites of the statement", name),
				errdetail("Only one call returns true, so the work that the other guards would be lost."),
				errhint("Make the call in a WITH query, and read that twice: "
						"WITH called AS MATERIALIZED (SELECT *, idem.%s(...) AS is_new FROM ...).",
						name));
	}
}

/* Logs one result of a call, and returns its id, which is pending only if has_effect. */
static EffectId
log_result(Statement *statement, const FmgrInfo *function, bool is_row, bool has_effect)
{
	RowFlow *flow = &statement->flow;
	EffectId effect = effect_add(&flow->log, function->fn_oid, flow->current->state);

	if (has_effect)
		statement->last_function = function->fn_oid;
	else
		effect_accept(&flow->log, effect);
	row_flow_add_effect(flow, is_row ? function : NULL, effect);
	return effect;
}

static void
log_result_set(Statement *statement, const FmgrInfo *function, const ReturnSetInfo *set)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(set->setDesc, &TTSOpsMinimalTuple);

	while (tuplestore_gettupleslot(set->setResult, true, false, slot))
		(void) log_result(statement, function, true, row_reports_effect(slot));
	tuplestore_rescan(set->setResult);
	ExecDropSingleTupleTableSlot(slot);
}

static EffectId
log_scalar_result(Statement *statement, FunctionCallInfo fcinfo, CallKind kind, Datum result)
{
	bool has_effect = result_reports_effect(fcinfo, result);
	Portal portal = get_portal(statement);

	/* A cursor that went back would repeat its calls.  The rows of a set are stored. */
	if (portal != NULL && (portal->cursorOptions & CURSOR_OPT_SCROLL))
		portal->cursorOptions = (portal->cursorOptions & ~CURSOR_OPT_SCROLL) | CURSOR_OPT_NO_SCROLL;

	if (has_effect)
		statement->scalar_function = fcinfo->flinfo->fn_oid;
	if (kind == CALL_ONCE && (statement->plan_flags & PLAN_HAS_SEVERAL_ONCE_CALLS))
		check_key_has_one_call_site(statement, fcinfo, has_effect);
	return log_result(statement, fcinfo->flinfo, fcinfo->resultinfo != NULL, has_effect);
}

/* Raises an error if the statement must not make this call any more. */
static void
begin_call(Statement *statement, const FmgrInfo *function, CallKind kind)
{
	FlowNode *node = statement->flow.current;
	bool can_recheck = IsA(node->state, ModifyTableState) || IsA(node->state, LockRowsState);

	if (statement->is_ending)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("idem.%s() was not called for every row of its WITH query or subquery",
					   get_func_name(function->fn_oid)),
				errdetail("EXISTS or LIMIT stopped that query early, and the statement went on with more rows."),
				errhint("Join the query by its key: UPDATE t SET ... FROM called WHERE t.id = called.id."));

	/* A recheck has an executor of its own, except for the WHEN clauses of MERGE. */
	if (can_recheck && kind != CALL_LOCK &&
		(function->fn_mcxt != statement->flow.log.context || node->first_call == function->fn_expr))
		report_repeated_call(function->fn_oid);
	if (node->first_call == NULL)
		node->first_call = function->fn_expr;

	while (node->caller != NULL && !node->is_init_plan)
		node = node->caller;
	node->made_calls = true;
}

/* Makes a statement-wide call once.  Its effect belongs to every row that evaluates it. */
static Datum
invoke_statement_wide(Statement *statement, FunctionCallInfo fcinfo, PGFunction body)
{
	FmgrInfo *function = fcinfo->flinfo;
	int site = LOCATION_TO_SITE(((FuncExpr *) function->fn_expr)->location);
	StatementKey *key = site < list_length(statement->statement_keys) ? list_nth(statement->statement_keys, site) : NULL;
	MemoryContext caller;
	Datum result;

	if (key != NULL)
	{
		row_flow_add_effect(&statement->flow, fcinfo->resultinfo ? function : NULL, key->effect);
		return key->result;
	}

	result = body(fcinfo);
	statement->command_after_call = GetCurrentCommandId(false);
	caller = MemoryContextSwitchTo(statement->flow.log.context);
	key = palloc(sizeof(StatementKey));
	*key = (StatementKey){log_scalar_result(statement, fcinfo, CALL_ONCE, result),
						  result,
						  function->fn_oid,
						  GetCurrentSubTransactionId(),
						  PG_GETARG_TEXT_P_COPY(0),
						  PG_GETARG_TEXT_P_COPY(1)};
	while (list_length(statement->statement_keys) <= site)
		statement->statement_keys = lappend(statement->statement_keys, NULL);
	lfirst(list_nth_cell(statement->statement_keys, site)) = key;
	MemoryContextSwitchTo(caller);
	return result;
}

Datum
invoke_function(FunctionCallInfo fcinfo, PGFunction body)
{
	FmgrInfo *function = fcinfo->flinfo;
	const ReturnSetInfo *set = (ReturnSetInfo *) fcinfo->resultinfo;
	Statement *statement;
	CallKind kind;
	Datum result;

	/* A trigger, or the planner's call of a support function. */
	if (function == NULL || function->fn_expr == NULL)
		return body(fcinfo);

	statement = find_calling_statement(function);
	if (statement == NULL)
		return invoke_nested_function(fcinfo, body);

	kind = get_call_kind(function->fn_oid);
	if (kind < CALL_LOCK)
		return body(fcinfo);
	if (set != NULL)
		row_flow_begin_set(&statement->flow, function);
	if (PG_GET_COLLATION() == ONCE_PER_STATEMENT)
		return invoke_statement_wide(statement, fcinfo, body);

	begin_call(statement, function, kind);
	result = body(fcinfo);
	if (set == NULL || set->returnMode != SFRM_Materialize)
		(void) log_scalar_result(statement, fcinfo, kind, result);
	else if (set->setResult != NULL)
		log_result_set(statement, function, set);
	statement->command_after_call = GetCurrentCommandId(false);
	return result;
}

/* Is this one of idem's functions with a side effect that is written in PL/pgSQL or SQL? */
static bool
is_interpreted_effect(Oid function)
{
	return OidIsValid(get_func_support(function)) && get_call_kind(function) == CALL_EFFECT &&
		   get_function_language(function) != ClanguageId;
}

static bool
needs_function_hook(Oid function)
{
	return is_interpreted_effect(function) || (next_needs_hook != NULL && next_needs_hook(function));
}

/* The fmgr_hook, for functions that bypass invoke_function().  It cannot see their results. */
static void
observe_function(FmgrHookEventType event, FmgrInfo *function, Datum *state)
{
	Statement *statement = event == FHET_END ? find_calling_statement(function) : NULL;

	if (statement != NULL && is_interpreted_effect(function->fn_oid))
	{
		begin_call(statement, function, CALL_EFFECT);
		(void) log_result(statement, function, false, true);
	}
	if (next_function_hook != NULL)
		next_function_hook(event, function, state);
}

/*
 * Releases the statement-wide keys that guarded no row.  If a function has written since, it
 * may have done the guarded work, and the key remains as a pending effect.
 */
static void
release_unused_keys(Statement *statement)
{
	EffectLog *log = &statement->flow.log;
	bool has_other_writes;
	ListCell *lc;

	CommandCounterIncrement();
	has_other_writes = GetCurrentCommandId(false) != statement->command_after_call;
	foreach(lc, statement->statement_keys)
	{
		StatementKey *key = lfirst(lc);

		if (key == NULL || effect_get_pending(log, key->effect) == NULL)
			continue;

		/* Under NOT, it is the absence of rows that reports a new key. */
		if (!(statement->plan_flags & PLAN_NEGATES_ONCE))
		{
			if (has_other_writes || !SubTransactionIsActive(key->subtransaction))
				continue;
			get_release_callback(key->function)(key->scope, key->key);
		}
		effect_accept(log, key->effect);
	}
}

/* The check at the end of a statement.  It runs before the AFTER triggers. */
static void
check_statement_end(Statement *statement)
{
	RowFlow *flow = &statement->flow;
	EState *estate = flow->query->estate;
	MemoryContext caller;
	ListCell *lc;

	if (statement->is_ending || (flow->run_once_subplans == NIL && flow->log.pending_count == 0))
		return;

	caller = MemoryContextSwitchTo(estate->es_query_cxt);
	PushActiveSnapshot(estate->es_snapshot);
	estate->es_direction = ForwardScanDirection;

	/* Finish the writes in WITH, as ExecutorFinish() would. */
	foreach(lc, estate->es_auxmodifytables)
		while (!TupIsNull(ExecProcNode(lfirst(lc))))
			ResetPerTupleExprContext(estate);

	statement->is_ending = true;
	row_flow_read_skipped_rows(flow);
	if (flow->log.pending_count > 0 && !(statement->plan_flags & PLAN_CONVERTS_ONCE))
		release_unused_keys(statement);
	if (flow->log.pending_count > 0)
	{
		Effect orphan = effect_find_orphan(&flow->log);

		report_discarded_row(orphan.function, row_flow_get_clause(orphan.holder), flow->has_concurrent_change);
	}
	PopActiveSnapshot();
	MemoryContextSwitchTo(caller);
}

/* Examines how a portal fetched "count" rows, where 0 means all. */
static void
check_fetch(Statement *statement, Portal portal, uint64 count)
{
	uint64 row_count = statement->flow.query->estate->es_processed;

	/*
	 * A cursor that outlives its transaction first runs to its end, into a store.  A set-returning
	 * function is exempt, since it delivers work that is meant to be committed first.
	 */
	if (portal->holdStore != NULL && row_count > 0 && OidIsValid(statement->scalar_function))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TRANSACTION_TERMINATION),
				errmsg("cannot end the transaction while a loop or cursor has unread results of idem.%s()",
					   get_func_name(statement->scalar_function)),
				errdetail("The calls for its remaining rows would commit before the work on those rows."),
				errhint("Make the call in the body of the loop, not in its query."));

	/* A PL/pgSQL loop fetches in batches, and has processed one only when it fetches again. */
	statement->has_unread_rows = portal->portalPinned && count > 1 && statement->flow.last_accepted_row > 0;
}

static pg_attribute_hot void
run_executor(EXECUTOR_RUN_PARAMETERS)
{
	EState *estate = query->estate;
	int plan_flags = get_plan_flags(query->plannedstmt);
	Statement *statement = NULL;

	if (plan_flags & PLAN_TRACKS_EFFECTS)
	{
		statement = find_statement(estate->es_query_cxt);
		if (statement == NULL)
		{
			statement = MemoryContextAllocZero(estate->es_query_cxt, sizeof(Statement));
			statement->plan_flags = plan_flags;
			row_flow_start(&statement->flow, query);
		}
		statement->flow.last_accepted_row = 0;
	}

	next_executor_run(EXECUTOR_RUN_ARGUMENTS);

	if (statement != NULL && get_portal(statement) != NULL)
	{
		check_fetch(statement, ActivePortal, count);

		/* The client gets its result before a portal's ExecutorFinish(), so we cannot wait. */
		if (ScanDirectionIsForward(direction) && (count == 0 || estate->es_processed < count))
			check_statement_end(statement);
	}
}

static pg_attribute_hot void
finish_executor(QueryDesc *query)
{
	Statement *statement = find_statement(query->estate->es_query_cxt);

	if (statement != NULL && statement->has_unread_rows)
		report_discarded_row(statement->last_function, "a loop that was left early", false);
	if (statement != NULL)
		check_statement_end(statement);
	next_executor_finish(query);
}

void
executor_init(void)
{
	next_executor_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
	ExecutorRun_hook = run_executor;
	next_executor_finish = ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
	ExecutorFinish_hook = finish_executor;
	next_needs_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_function_hook;
	next_function_hook = fmgr_hook;
	fmgr_hook = observe_function;
	recheck_init(); /* its hooks must enclose ours */
}

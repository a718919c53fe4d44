/*-------------------------------------------------------------------------
 *
 * recheck.c
 *	  Detects that the recheck of a row repeated a call inside a user's function.
 *
 * When a row has changed under an UPDATE, DELETE, MERGE or FOR UPDATE, PostgreSQL evaluates
 * the expressions again for its new version.  A function there then repeats its call, which
 * is reported as a duplicate of itself.  Triggers are not repeated.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/objectaccess.h"
#include "catalog/pg_type_d.h"
#include "common/hashfn.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "tcop/pquery.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/kind.h"
#include "call/recheck.h"
#include "util/compat.h"

#define RECENT_KEY_COUNT 256

/* A running statement that can recheck rows. */
typedef struct RecheckScope
{
	struct RecheckScope *outer;
	MemoryContext context;
	PlanState *state; /* NULL for first_scope */
	int trigger_depth;
	Oid function;		 /* of the latest call with an effect */
	uint64 *recent_keys; /* hashes of the latest such calls; allocated at the first */
} RecheckScope;

static RecheckScope *innermost_scope = NULL;

/* The statement that was running when a function in it loaded the library. */
static RecheckScope first_scope;
static Portal first_portal;
static bool first_scope_has_rechecked;

static object_access_hook_type next_object_access = NULL;
static ExecutorRun_hook_type next_executor_run = NULL;
static ExecutorFinish_hook_type next_executor_finish = NULL;

void
report_repeated_call(Oid function)
{
	const char *name = get_func_name(function);

	ereport(ERROR,
			errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("idem.%s() was called for a row that another transaction changed", name),
			errdetail("UPDATE, DELETE, MERGE and FOR UPDATE evaluate their expressions again for such a row."),
			errhint("Retry the transaction.  Lock the rows first, and make the calls last: "
					"WITH chosen AS MATERIALIZED (SELECT ... FOR UPDATE) SELECT *, idem.%s(...) FROM chosen.",
					name));
}

/* Hashes the function and its first two arguments, which are usually a scope and a key. */
uint64
hash_call_key(FunctionCallInfo fcinfo)
{
	uint64 hash = fcinfo->flinfo->fn_oid;

	for (int n = 0; n < Min(PG_NARGS(), 2); n++)
	{
		Oid type = get_fn_expr_argtype(fcinfo->flinfo, n);

		if (!PG_ARGISNULL(n) && (type == TEXTOID || type == JSONBOID))
		{
			struct varlena *value = PG_GETARG_VARLENA_PP(n);
			int length = Min(VARSIZE_ANY_EXHDR(value), MAX_NAME_BYTES);

			hash = hash_bytes_extended((unsigned char *) VARDATA_ANY(value), length, hash);
		}
	}
	return hash;
}

/* Returns pg_trigger_depth(). */
int
get_trigger_depth(void)
{
	LOCAL_FCINFO(no_arguments, 0);

	InitFunctionCallInfoData(*no_arguments, NULL, 0, InvalidOid, NULL, NULL);
	return DatumGetInt32(pg_trigger_depth(no_arguments));
}

static bool
modifies_existing_rows(const PlannedStmt *plan)
{
	return plan->commandType != CMD_SELECT && plan->commandType != CMD_INSERT;
}

static bool
can_recheck(const PlannedStmt *plan)
{
	return modifies_existing_rows(plan) || plan->hasModifyingCTE || plan->rowMarks != NIL;
}

/* A planstate_tree_walker callback: has this node, or one below it, rechecked a row? */
static bool
has_rechecked_row(PlanState *state, void *context)
{
	if (IsA(state, ModifyTableState) && ((ModifyTableState *) state)->mt_epqstate.recheckestate)
		return true;
	if (IsA(state, LockRowsState) && ((LockRowsState *) state)->lr_epqstate.recheckestate)
		return true;
	return planstate_tree_walker(state, has_rechecked_row, context);
}

/* Is the scope's statement evaluating its expressions, as opposed to its triggers? */
static bool
is_running(const RecheckScope *scope)
{
	return scope != NULL && (scope != &first_scope || (first_portal && first_portal->status == PORTAL_ACTIVE)) &&
		   scope->trigger_depth == get_trigger_depth();
}

/* Calls the body of an SQL function that is not in a tracked plan. */
Datum
invoke_nested_function(FunctionCallInfo fcinfo, PGFunction body)
{
	Oid function = fcinfo->flinfo->fn_oid;
	Datum result = body(fcinfo);

	for (RecheckScope *scope = innermost_scope; is_running(scope) && get_call_kind(function) >= CALL_ONCE; scope = scope->outer)
	{
		uint64 hash = hash_call_key(fcinfo);

		if (scope->recent_keys == NULL)
			scope->recent_keys = MemoryContextAllocZero(scope->context, RECENT_KEY_COUNT * sizeof(uint64));
		if (scope->recent_keys[hash % RECENT_KEY_COUNT] == hash &&
			(scope->state != NULL ? has_rechecked_row(scope->state, NULL) : first_scope_has_rechecked))
			report_repeated_call(function);
		if (fcinfo->flinfo->fn_retset || result_reports_effect(fcinfo, result))
		{
			scope->recent_keys[hash % RECENT_KEY_COUNT] = hash;
			scope->function = function;
		}
	}
	return result;
}

static void
enter_scope(RecheckScope *scope, const QueryDesc *query)
{
	*scope = (RecheckScope){innermost_scope, query->estate->es_query_cxt, query->planstate, get_trigger_depth()};
	innermost_scope = scope;
}

static void
run_in_scope(EXECUTOR_RUN_PARAMETERS)
{
	RecheckScope scope;

	if (!can_recheck(query->plannedstmt))
	{
		next_executor_run(EXECUTOR_RUN_ARGUMENTS);
		return;
	}
	enter_scope(&scope, query);
	PG_TRY();
	{
		next_executor_run(EXECUTOR_RUN_ARGUMENTS);
	}
	PG_FINALLY();
	{
		innermost_scope = scope.outer;
	}
	PG_END_TRY();

	/* A recheck can also discard the row before it reaches the function again. */
	if (OidIsValid(scope.function) && modifies_existing_rows(query->plannedstmt) && query->estate->es_processed == 0 &&
		has_rechecked_row(scope.state, NULL))
		report_repeated_call(scope.function);
}

/* The writes in WITH that nothing reads run only now. */
static void
finish_in_scope(QueryDesc *query)
{
	RecheckScope scope;

	if (!query->plannedstmt->hasModifyingCTE)
	{
		next_executor_finish(query);
		return;
	}
	enter_scope(&scope, query);
	PG_TRY();
	{
		next_executor_finish(query);
	}
	PG_FINALLY();
	{
		innermost_scope = scope.outer;
	}
	PG_END_TRY();
}

/*
 * The object_access_hook, during first_scope.  We cannot reach that statement's executor, but its
 * first recheck starts another inside it, which initializes the statement's functions again.
 */
static void
detect_first_recheck(ObjectAccessType access, Oid catalog, Oid object, int subobject, void *arg)
{
	MemoryContext parent = MemoryContextGetParent(CurrentMemoryContext);

	if (access == OAT_FUNCTION_EXECUTE && parent != NULL && MemoryContextGetParent(parent) == first_scope.context)
		first_scope_has_rechecked = true;
	if (next_object_access != NULL)
		next_object_access(access, catalog, object, subobject, arg);
}

static void
leave_first_scope(void *arg)
{
	first_portal = NULL;
	if (object_access_hook == detect_first_recheck)
		object_access_hook = next_object_access;
}

void
recheck_init(void)
{
	PlannedStmt *plan = ActivePortal != NULL ? PortalGetPrimaryStmt(ActivePortal) : NULL;

	next_executor_run = ExecutorRun_hook;
	ExecutorRun_hook = run_in_scope;
	next_executor_finish = ExecutorFinish_hook;
	ExecutorFinish_hook = finish_in_scope;

	if (plan != NULL && plan->commandType != CMD_UTILITY && can_recheck(plan))
	{
		static MemoryContextCallback at_end = {.func = leave_first_scope};

		first_portal = ActivePortal;
		first_scope.context = first_portal->portalContext;
		innermost_scope = &first_scope;
		MemoryContextRegisterResetCallback(first_scope.context, &at_end);
		next_object_access = object_access_hook;
		object_access_hook = detect_first_recheck;

		/* MERGE repeats its WHEN clauses without initializing them again, so assume a recheck. */
		first_scope_has_rechecked = modifies_existing_rows(plan) && plan->commandType != CMD_UPDATE &&
									plan->commandType != CMD_DELETE;
	}
}

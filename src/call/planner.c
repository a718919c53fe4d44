/*-------------------------------------------------------------------------
 *
 * planner.c
 *	  Plans the calls of functions that have a side effect.
 *
 * All of them share one planner support function.  It sees the whole statement, needs no
 * preloaded library, and costs a cached plan nothing.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "nodes/nodeFuncs.h"
#include "nodes/pathnodes.h"
#include "nodes/supportnodes.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/planner.h"

#include "call/call_sites.h"
#include "call/function.h"
#include "call/plan_flags.h"
#include "call/planner.h"
#include "util/compat.h"

/* The item that holds the flags, while its statement is being planned. */
typedef struct PlanFlags
{
	PlanInvalItem item;
	List *checked_roots;
	int site_count;
} PlanFlags;

static planner_hook_type next_planner = NULL;

/*
 * A statement that consists of one call may filter the result, since it has no rows for the
 * effect to belong to.  A set without outcomes is work, and none of that may be discarded.
 */
static bool
only_reads_one_result(const Sources *sources)
{
	FuncExpr *call;
	TupleDesc result;

	if (list_length(sources->calls) != 1 || sources->has_row_source)
		return false;
	call = ((CallSite *) linitial(sources->calls))->call;
	result = call->funcretset ? get_expr_result_tupdesc((Node *) call, true) : NULL;
	return !call->funcretset || (result != NULL && get_outcome_column(result) > 0);
}

/* Returns the flags for the statement's CALL_ONCE calls. */
static int
get_once_flags(const Sources *sources)
{
	int call_count = 0;
	bool guards_rows = false;
	int flags = 0;
	ListCell *lc;
	ListCell *cell;

	/* In the statement's own select list or VALUES, each result is returned as it is. */
	foreach(lc, sources->calls)
	{
		const CallSite *site = lfirst(lc);

		call_count += site->kind == CALL_ONCE;
		guards_rows |= site->kind == CALL_ONCE && (site->condition_depth > 0 || site->scope->outer != NULL);
	}

	foreach(lc, call_count > 0 ? sources->queries : NIL)
	{
		const QueryScope *scope = lfirst(lc);
		List *conditions = list_make2(scope->query->jointree, scope->query->havingQual);

		foreach(cell, get_sources(conditions, scope, SEARCH_VALUE).calls)
		{
			const CallSite *site = lfirst(cell);

			if (site->kind == CALL_ONCE)
				flags |= PLAN_TRACKS_EFFECTS | (site->polarity < 0 ? PLAN_NEGATES_ONCE : 0) |
						 (site->polarity == 0 ? PLAN_CONVERTS_ONCE : 0);
		}
	}
	return flags | (call_count > 1 && guards_rows ? PLAN_HAS_SEVERAL_ONCE_CALLS : 0);
}

/*
 * Checks the call sites of the whole statement, and adds to its plan's flags.  For a call in
 * FROM of a subquery that the planner merges, we first get a root with only that subquery.
 */
static PlanFlags *
check_statement(PlannerInfo *root)
{
	PlanFlags *flags = (PlanFlags *) find_plan_flags(root->glob->invalItems);
	Sources sources;

	while (root->parent_root != NULL)
		root = root->parent_root;
	if (flags == NULL)
	{
		flags = palloc0(sizeof(PlanFlags));
		flags->item = (PlanInvalItem){T_PlanInvalItem, PLAN_FLAGS_CACHE_ID, PLAN_HAS_CALLS};
		root->glob->invalItems = lcons(flags, root->glob->invalItems);
	}
	if (list_member_ptr(flags->checked_roots, root))
		return flags;
	flags->checked_roots = lappend(flags->checked_roots, root);

	sources = get_sources(root->parse, NULL, SEARCH_TEXT);
	check_copied_calls(root->parse, &sources);
	check_lock_calls(root->parse, &sources);
	flags->item.hashValue |= get_once_flags(&sources) | (only_reads_one_result(&sources) ? 0 : PLAN_TRACKS_EFFECTS) |
							 (sources.writes_table || sources.calls_for_work ? PLAN_DOES_WORK : 0);
	return flags;
}

/* Handles SupportRequestSimplify.  Returns a replacement for the call, or NULL. */
static FuncExpr *
simplify_call(PlannerInfo *root, const FuncExpr *call)
{
	FuncExpr *numbered = NULL;
	PlanFlags *flags;

	/* Outside a statement there are no rows.  After preprocessing we have seen the call before. */
	if (root == NULL || root->parse == NULL || root->parse->jointree == NULL || root->simple_rel_array != NULL)
		return NULL;
	flags = check_statement(root);

	/* A condition that is pushed into a subquery is simplified again. */
	if (get_call_kind(call->funcid) == CALL_ONCE && call->inputcollid != ONCE_PER_ROW &&
		call->inputcollid != ONCE_PER_STATEMENT)
	{
		call = numbered = copyObjectImpl(call);
		numbered->location = SITE_TO_LOCATION(flags->site_count++);
		numbered->inputcollid = is_constant_in_query((Node *) call->args, root->parse) ? ONCE_PER_STATEMENT : ONCE_PER_ROW;
	}

	for (; root != NULL && is_made_per_row(call); root = root->parent_root)
		check_join_conditions(root->parse);
	return numbered;
}

/*
 * A Memoize node would return the first result for a repeated key, although the planner
 * knows that the function is volatile: it examines only the relation's output.
 */
static void
forbid_memoize(PlannerInfo *root)
{
	for (; root != NULL; root = root->parent_root)
		for (int i = 1; i < root->simple_rel_array_size; i++)
		{
			RelOptInfo *rel = root->simple_rel_array[i];

			if (rel != NULL && rel->lateral_relids != NULL)
				rel->reltarget->has_volatile_expr = VOLATILITY_VOLATILE;
		}
}

/* Conditions are tested cheapest first.  A call costs as much as all together, and so comes last. */
static SupportRequestCost *
estimate_cost(SupportRequestCost *request)
{
	PlannerInfo *root = request->root;
	QualCost where;
	QualCost having;

	if (root == NULL || root->simple_rel_array == NULL)
		return NULL;
	(void) check_statement(root);
	forbid_memoize(root);
	if (root->parse->jointree->quals == NULL && root->parse->havingQual == NULL &&
		root->simple_rel_array_size <= 2)
		return NULL;

	cost_qual_eval_node(&where, (Node *) root->parse->jointree, NULL);
	cost_qual_eval_node(&having, root->parse->havingQual, NULL);
	request->startup = 0;
	request->per_tuple = where.per_tuple + having.per_tuple + cpu_operator_cost;
	return request;
}

IDEM_FUNCTION(plan_call, 1)
{
	Node *request = (Node *) PG_GETARG_POINTER(0);

	if (IsA(request, SupportRequestSimplify))
		PG_RETURN_POINTER(simplify_call(((SupportRequestSimplify *) request)->root,
										((SupportRequestSimplify *) request)->fcall));
	if (IsA(request, SupportRequestCost))
		PG_RETURN_POINTER(estimate_cost((SupportRequestCost *) request));
	PG_RETURN_POINTER(NULL);
}

/* The support function is not called for what the planner skips, so that takes a hook. */
static PlannedStmt *
plan_statement(PLANNER_PARAMETERS)
{
	check_skipped_calls(statement);
	return next_planner(PLANNER_ARGUMENTS);
}

void
planner_init(void)
{
	next_planner = planner_hook ? planner_hook : standard_planner;
	planner_hook = plan_statement;
}

/*-------------------------------------------------------------------------
 *
 * row_flow.c
 *	  Follows the rows that have side effects through a running plan.
 *
 * We wrap every plan node.  A side effect belongs to the row that the calling node is
 * computing, and passes with that row to the next node.  It is accepted when the row is
 * returned, written or aggregated, so what remains pending belongs to a discarded row.
 *
 * Most nodes compute their output from the input that they fetched last.  For those that
 * buffer rows, we store the effects under a hash of the row, and look them up on output.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_collation_d.h"
#include "common/hashfn.h"
#include "nodes/nodeFuncs.h"
#include "utils/datum.h"
#include "utils/typcache.h"

#include "call/row_flow.h"
#include "util/compat.h"

/* The buffers of a node */
#define OUTER_INPUT 0
#define INNER_INPUT 1
#define CTE_OUTPUT 2

/* Replaces a node's condition, to tell us when the node discards a row. */
typedef struct ConditionProxy
{
	ExprState state;
	ExprState *condition;
	FlowNode *node;
} ConditionProxy;

/* The latest result of a call in FROM, or of a set-returning call.  Its rows have consecutive ids. */
typedef struct ResultSet
{
	const FmgrInfo *call;
	EffectId first_effect;
	int64 size;
	uint64 first_row; /* the node's row_count at the call */
} ResultSet;

/* Most recently used first.  Each is in its statement's memory. */
static dlist_head flows = DLIST_STATIC_INIT(flows);

/* Returns the flow of the statement whose es_query_cxt this is, or NULL. */
pg_attribute_hot RowFlow *
row_flow_find(MemoryContext query_context)
{
	dlist_iter iter;

	dlist_foreach(iter, &flows)
	{
		RowFlow *flow = dlist_container(RowFlow, link, iter.cur);

		if (flow->log.context == query_context)
		{
			dlist_move_head(&flows, &flow->link);
			return flow;
		}
	}
	return NULL;
}

static FlowNode *
get_flow_node(const RowFlow *flow, const PlanState *state)
{
	return list_nth(flow->nodes, state->plan->plan_node_id);
}

static ResultSet *
get_result_set(RowFlow *flow, const FmgrInfo *call)
{
	MemoryContext caller;
	ResultSet *set;
	ListCell *lc;

	foreach(lc, flow->current->result_sets)
		if (((ResultSet *) lfirst(lc))->call == call)
			return lfirst(lc);

	caller = MemoryContextSwitchTo(flow->log.context);
	set = palloc(sizeof(ResultSet));
	flow->current->result_sets = lappend(flow->current->result_sets, set);
	MemoryContextSwitchTo(caller);
	return set;
}

void
row_flow_begin_set(RowFlow *flow, const FmgrInfo *call)
{
	*get_result_set(flow, call) = (ResultSet){.call = call, .first_row = flow->current->row_count};
}

/* Adds an effect to the next row of set_call's result, or if that is NULL to the row in progress. */
void
row_flow_add_effect(RowFlow *flow, const FmgrInfo *set_call, EffectId effect)
{
	ResultSet *set = set_call != NULL ? get_result_set(flow, set_call) : NULL;

	if (set == NULL)
		flow->current->own_effects = effect_union(&flow->log, flow->current->own_effects, effect);
	else if (set->size++ == 0)
		set->first_effect = effect;
}

/* Do the rows of this buffer leave it as one row for each key? */
static bool
merges_groups(const FlowNode *node, int buffer)
{
	return buffer != CTE_OUTPUT && (IsA(node->state, AggState) || IsA(node->state, SetOpState));
}

/* Hashes a column of a grouping key, whose equal values can differ in their bytes. */
static uint32
hash_key_column(Datum value, Form_pg_attribute column)
{
	FmgrInfo *function = &lookup_type_cache(column->atttypid, TYPECACHE_HASH_PROC_FINFO)->hash_proc_finfo;
	Oid collation = OidIsValid(column->attcollation) ? column->attcollation : DEFAULT_COLLATION_OID;

	return OidIsValid(function->fn_oid) ? DatumGetUInt32(FunctionCall1Coll(function, collation, value)) : 0;
}

/* Hashes a row of one of a node's buffers: its key if the node merges groups, or else all of it. */
static uint64
hash_row(const FlowNode *node, int buffer, TupleTableSlot *row)
{
	const Plan *plan = node->state->plan;
	bool is_key = merges_groups(node, buffer);
	const Agg *agg = is_key && IsA(plan, Agg) ? (const Agg *) plan : NULL;
	uint64 hash = hash_bytes_uint32_extended(plan->plan_node_id, is_key ? 0 : buffer);
	int column_count = agg ? agg->numCols : is_key ? ((const SetOp *) plan)->numCols :
													 row->tts_tupleDescriptor->natts;

	for (int i = 0; i < column_count; i++)
	{
		int number = agg ? agg->grpColIdx[i] : i + 1;
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, number - 1);
		bool isnull;
		Datum value = slot_getattr(row, number, &isnull);

		if (!isnull)
			hash += is_key ? hash_key_column(value, column) : datum_image_hash(value, column->attbyval, column->attlen);
		hash = hash_bytes_extended((unsigned char *) &hash, sizeof(hash), 0);
	}
	return hash;
}

static void
store_row(RowFlow *flow, FlowNode *node, int buffer, TupleTableSlot *row, EffectId effects)
{
	if (effect_get_pending(&flow->log, effects) == NULL)
		return;
	node->has_buffered_effects = true;
	effect_store_row(&flow->log, hash_row(node, buffer, row), effects, merges_groups(node, buffer));
}

static EffectId
fetch_row(RowFlow *flow, const FlowNode *node, int buffer, TupleTableSlot *row)
{
	if (!node->has_buffered_effects || TupIsNull(row))
		return 0;
	return effect_fetch_row(&flow->log, hash_row(node, buffer, row));
}

/*
 * For a node that buffers its input, returns the input row from which it computed "output".
 * Returns NULL for a node that streams.
 */
static TupleTableSlot **
get_buffered_row(PlanState *state, int input, TupleTableSlot **output)
{
	switch (nodeTag(state))
	{
		case T_HashJoinState:
		case T_MergeJoinState:
			return input == OUTER_INPUT ? &state->ps_ExprContext->ecxt_outertuple :
										  &state->ps_ExprContext->ecxt_innertuple;
		case T_AggState:
			return &state->ps_ExprContext->ecxt_outertuple;
		case T_WindowAggState:
			return &((ScanState *) state)->ss_ScanTupleSlot;
		case T_IncrementalSortState:
		case T_MaterialState:
		case T_MemoizeState:
		case T_MergeAppendState:
		case T_SetOpState:
		case T_SortState:
			return output;
		default:
			return NULL;
	}
}

/*
 * A subplan that runs once has its effects on every row that the node which ran it computes
 * afterwards.  The same goes for other scans that read its result, such as other partitions.
 * If it depends on an outer row, that holds only until its parameters change.
 */
static EffectId
add_subplan_effects(RowFlow *flow, const FlowNode *node, EffectId effects)
{
	const Plan *plan = node->state->plan;
	ListCell *lc;

	foreach(lc, flow->run_once_subplans)
	{
		FlowNode *root = lfirst(lc);
		List *params = root->subplan->setParam;

		if (root->state->chgParam != NULL)
			continue;
		if (root->caller == node || (params != NIL && outerPlan(plan) == NULL && !IsA(plan, Append) &&
									 bms_is_member(linitial_int(params), plan->allParam)))
			effects = effect_union(&flow->log, effects, root->result_effects);
	}
	return effects;
}

/* A FunctionScan resets "ordinal" at a rescan, but advances it only if it needs it itself. */
static void
count_function_row(PlanState *state)
{
	if (IsA(state, FunctionScanState) && ((FunctionScanState *) state)->simple)
		((FunctionScanState *) state)->ordinal++;
}

/* Returns the effects of the row that a node has just computed. */
static EffectId
get_output_effects(RowFlow *flow, FlowNode *node, TupleTableSlot *output)
{
	PlanState *state = node->state;
	EffectId effects = add_subplan_effects(flow, node, node->own_effects);
	ListCell *lc;

	foreach(lc, node->result_sets)
	{
		const ResultSet *set = lfirst(lc);
		int64 index = IsA(state, FunctionScanState) ? ((FunctionScanState *) state)->ordinal - 1 :
													  (int64) (node->row_count - set->first_row);

		if (index < set->size)
			effects = effect_union(&flow->log, effects, set->first_effect + index);
	}

	for (int input = OUTER_INPUT; input <= INNER_INPUT; input++)
	{
		TupleTableSlot **row = get_buffered_row(state, input, &output);

		effects = effect_union(&flow->log,
							   effects,
							   row ? fetch_row(flow, node, input, *row) : node->input_effects[input]);
	}

	if (IsA(state, CteScanState) || IsA(state, WorkTableScanState))
	{
		PlanState *query = IsA(state, CteScanState) ? ((CteScanState *) state)->cteplanstate :
													  (PlanState *) ((WorkTableScanState *) state)->rustate;
		EffectId stored = fetch_row(flow, get_flow_node(flow, query), CTE_OUTPUT, ((ScanState *) state)->ss_ScanTupleSlot);

		effects = effect_union(&flow->log, effects, stored);
	}
	return effects;
}

/*
 * Finds out why an UPDATE, DELETE or MERGE did not count its input row.  Returns true if a
 * trigger skipped the row, which is then the table's way of writing it.
 */
static bool
was_skipped_by_trigger(RowFlow *flow, ModifyTableState *modify, TupleTableSlot *row)
{
	ResultRelInfo *target = &modify->resultRelInfo[modify->mt_lastResultIndex];
	Relation rel = target->ri_RelationDesc;
	EState *estate = modify->ps.state;
	bool is_merge = modify->operation != CMD_UPDATE && modify->operation != CMD_DELETE;
	bool isnull;
	Datum ctid;
	ItemPointerData tid;
	TM_FailureData failure;
	TM_Result result;

	if (rel->rd_rel->relkind != RELKIND_RELATION)
		return !is_merge;
	ctid = ExecGetJunkAttribute(row, target->ri_RowIdAttNo, &isnull);
	if (isnull)
		return false;

	tid = *(ItemPointer) DatumGetPointer(ctid);
	result = table_tuple_lock(rel,
							  &tid,
							  estate->es_snapshot,
							  ExecGetTriggerOldSlot(estate, target),
							  estate->es_output_cid,
							  LockTupleNoKeyExclusive,
							  LockWaitSkip,
							  0,
							  &failure);
	flow->has_concurrent_change |= result == TM_Updated || result == TM_Deleted;
	return !is_merge &&
		   (result == TM_Ok || (result == TM_SelfModified && failure.cmax != estate->es_output_cid));
}

static void
count_accepted_row(RowFlow *flow, uint64 row_count, EffectId effects)
{
	flow->max_accepted_rows = Max(flow->max_accepted_rows, row_count);
	effect_accept(&flow->log, effects);
}

/* A row that ON CONFLICT skips counts as written. */
static void
finish_modified_row(RowFlow *flow, FlowNode *node, EffectId effects)
{
	ModifyTableState *modify = (ModifyTableState *) node->state;
	EState *estate = node->state->state;
	bool is_written = modify->operation == CMD_INSERT || estate->es_processed > node->processed_before;

	/* In a WITH query the node counts only because wrap_node() made it. */
	if (!castNode(ModifyTable, node->state->plan)->canSetTag)
		estate->es_processed = node->processed_before;

	if (is_written || (effect_get_pending(&flow->log, effects) != NULL &&
					   was_skipped_by_trigger(flow, modify, node->input_row)))
		count_accepted_row(flow, get_flow_node(flow, outerPlanState(modify))->row_count, effects);
}

/* A node is done with its input row when it requests another, or returns without a buffer. */
static void
finish_input_row(RowFlow *flow, FlowNode *node)
{
	PlanState *state = node->state;
	Plan *plan = state->plan;
	EffectId effects = node->input_effects[OUTER_INPUT];

	if (node->input_row == NULL)
		return;

	if (IsA(state, ModifyTableState))
	{
		effects = effect_union(&flow->log, effects, node->own_effects);
		finish_modified_row(flow, node, add_subplan_effects(flow, node, effects));
	}
	else if (IsA(state, AggState))
	{
		effects = effect_union(&flow->log, effects, node->own_effects);
		if (((Agg *) plan)->numCols == 0 || ((Agg *) plan)->groupingSets != NIL)
			effect_accept(&flow->log, effects);
		else if (!TupIsNull(node->input_row))
			store_row(flow, node, OUTER_INPUT, node->input_row, effects);
	}
	else if (IsA(state, GroupState) ||
			 (IsA(state, UniqueState) && ((Unique *) plan)->numCols == list_length(plan->targetlist)))
	{
		/* It is a duplicate of the last output row. */
		if (effects != node->output_effects)
			effect_accept(&flow->log, effects);
	}
	else if (IsA(state, LockRowsState))
		flow->has_concurrent_change |= effect_get_pending(&flow->log, effects) != NULL;
	node->input_row = NULL;
}

/* Passes a node's output, or NULL at its end, to the node that requested it. */
static void
pass_row(RowFlow *flow, FlowNode *node, TupleTableSlot *row, EffectId effects)
{
	FlowNode *caller = node->caller;
	EState *estate = node->state->state;
	Effect *effect = effect_get_pending(&flow->log, effects);

	if (caller != NULL && effect != NULL)
		effect->holder = caller->state;

	if (node->subplan != NULL && node->subplan->subLinkType == CTE_SUBLINK)
		store_row(flow, node, CTE_OUTPUT, row, effects);
	else if (node->subplan != NULL && (node->is_init_plan || node->subplan->useHashTable))
		node->result_effects = effect_union(&flow->log, node->result_effects, effects);
	else if (node->subplan != NULL)
		caller->own_effects = effect_union(&flow->log, caller->own_effects, effects);
	else if (caller != NULL)
	{
		PlanState *inner = innerPlanState(caller->state);
		int input = inner != NULL && node->state != outerPlanState(caller->state) ? INNER_INPUT : OUTER_INPUT;

		caller->input_row = row;
		caller->input_effects[input] = effects;
		caller->own_effects = 0;
		caller->first_call = NULL;
		caller->processed_before = estate->es_processed;
		if (!IsA(caller->state, AggState) && get_buffered_row(caller->state, input, &row) != NULL)
			store_row(flow, caller, input, row, effects);
	}
	else if (row != NULL)
	{
		if (effect != NULL)
			flow->last_accepted_row = estate->es_processed;
		count_accepted_row(flow, node->row_count, effects);
	}
}

/* Another extension's node can write rows without returning them. */
static bool
is_opaque_node(const PlanState *state)
{
	return IsA(state, CustomScanState) ||
		   (IsA(state, ForeignScanState) && ((ForeignScan *) state->plan)->operation != CMD_SELECT);
}

/* The ExecProcNode function of every wrapped node. */
static TupleTableSlot *
execute_node(PlanState *state)
{
	RowFlow *flow = row_flow_find(state->state->es_query_cxt);
	FlowNode *node = get_flow_node(flow, state);
	FlowNode *caller = flow->current;
	ExecProcNodeMtd outermost = state->ExecProcNodeReal;
	EffectId effects = 0;
	TupleTableSlot *row;

	if (caller != NULL && node->subplan == NULL)
		finish_input_row(flow, caller);

	/* Another run of a subplan replaces its result.  A run for EXISTS reads only one row. */
	if (node->subplan != NULL && (node->is_exhausted || node->subplan->subLinkType == EXISTS_SUBLINK))
		node->result_effects = 0;
	flow->current = node;
	node->caller = caller;
	row = node->execute(state);
	flow->current = caller;

	/* A wrapper below ours may have removed itself, and ours with it. */
	if (state->ExecProcNodeReal != outermost)
	{
		node->execute = state->ExecProcNodeReal;
		ExecSetExecProcNode(state, outermost);
	}

	node->is_exhausted = TupIsNull(row);
	count_function_row(state);
	if (IsA(state, ModifyTableState))
		finish_input_row(flow, node);
	else if (!IsA(state, AggState))
		node->input_row = NULL;

	if (flow->log.pending_count > 0 && (!node->is_exhausted || is_opaque_node(state)))
		effects = get_output_effects(flow, node, row);
	if (is_opaque_node(state) || (caller != NULL && is_opaque_node(caller->state)))
		effect_accept(&flow->log, effects);
	node->own_effects = 0;
	node->output_effects = effects;
	node->row_count += !node->is_exhausted;
	pass_row(flow, node, node->is_exhausted ? NULL : row, effects);
	return row;
}

static Datum
evaluate_condition(ExprState *state, ExprContext *context, bool *isnull)
{
	ConditionProxy *proxy = (ConditionProxy *) state;
	Datum result = ExecEvalExpr(proxy->condition, context, isnull);

	if (!DatumGetBool(result))
	{
		proxy->node->own_effects = 0;
		count_function_row(proxy->node->state);
	}
	return result;
}

static void
wrap_condition(FlowNode *node, ExprState **condition)
{
	ConditionProxy *proxy;

	if (*condition == NULL)
		return;
	proxy = palloc(sizeof(ConditionProxy));
	*proxy = (ConditionProxy){**condition, *condition, node};
	proxy->state.evalfunc = evaluate_condition;
	*condition = &proxy->state;
}

static void
mark_subplans(RowFlow *flow, const List *subplans, bool is_init_plan)
{
	ListCell *lc;

	foreach(lc, subplans)
	{
		SubPlanState *subplan = lfirst_node(SubPlanState, lc);
		FlowNode *root = get_flow_node(flow, subplan->planstate);

		if (root->subplan == NULL && (is_init_plan || subplan->subplan->useHashTable))
			flow->run_once_subplans = lappend(flow->run_once_subplans, root);
		root->subplan = subplan->subplan;
		root->is_init_plan = is_init_plan;
	}
}

/* A planstate_tree_walker callback.  Several nodes can share a subplan. */
static bool
wrap_node(PlanState *state, void *context)
{
	RowFlow *flow = context;
	FlowNode *node;

	while (list_length(flow->nodes) <= state->plan->plan_node_id)
		flow->nodes = lappend(flow->nodes, NULL);
	if (get_flow_node(flow, state) != NULL)
		return false;

	node = palloc0(sizeof(FlowNode));
	node->state = state;
	node->execute = state->ExecProcNodeReal;
	lfirst(list_nth_cell(flow->nodes, state->plan->plan_node_id)) = node;
	ExecSetExecProcNode(state, execute_node);

	wrap_condition(node, &state->qual);
	if (IsA(state, NestLoopState) || IsA(state, HashJoinState) || IsA(state, MergeJoinState))
		wrap_condition(node, &((JoinState *) state)->joinqual);
	if (IsA(state, ModifyTableState) && ((ModifyTableState *) state)->operation != CMD_INSERT)
		((ModifyTableState *) state)->canSetTag = true;

	(void) planstate_tree_walker(state, wrap_node, flow);
	mark_subplans(flow, state->initPlan, true);
	mark_subplans(flow, state->subPlan, false);
	return false;
}

static void
remove_flow(void *flow)
{
	dlist_delete(&((RowFlow *) flow)->link);
}

/* Starts following a plan that has not run yet.  "flow" is zeroed, and in es_query_cxt. */
void
row_flow_start(RowFlow *flow, QueryDesc *query)
{
	MemoryContext context = query->estate->es_query_cxt;
	MemoryContext caller = MemoryContextSwitchTo(context);
	ListCell *lc;

	flow->query = query;
	flow->log.context = context;
	flow->at_end = (MemoryContextCallback){.func = remove_flow, .arg = flow};
	dlist_push_head(&flows, &flow->link);
	MemoryContextRegisterResetCallback(context, &flow->at_end);

	(void) wrap_node(query->planstate, flow);
	foreach(lc, query->estate->es_subplanstates)
		if (lfirst(lc) != NULL)
			(void) wrap_node(lfirst(lc), flow);
	MemoryContextSwitchTo(caller);
}

/*
 * PostgreSQL stops a WITH query or subquery when it has the rows that it needs.  If the
 * statement has accepted more rows than one that makes calls has computed, some of them
 * may lack their call.  Reads the rest of each such query, so that the caller sees its calls.
 */
void
row_flow_read_skipped_rows(RowFlow *flow)
{
	Bitmapset *valid_params = NULL;
	ListCell *lc;

	foreach(lc, flow->run_once_subplans)
	{
		FlowNode *root = lfirst(lc);
		ListCell *param;

		/* A subquery that depends on a row cannot run without that row. */
		if (!bms_is_subset(root->state->plan->extParam, valid_params))
			continue;
		foreach(param, root->subplan->setParam)
			valid_params = bms_add_member(valid_params, lfirst_int(param));

		if (root->made_calls && root->row_count < flow->max_accepted_rows)
			while (!root->is_exhausted)
				(void) ExecProcNode(root->state);
	}
}

/* Returns the clause to blame if a row did not get past this node. */
const char *
row_flow_get_clause(const PlanState *holder)
{
	switch (nodeTag(holder))
	{
		case T_ModifyTableState:
			return "UPDATE, DELETE or MERGE, which did not write it";
		case T_NestLoopState:
		case T_HashJoinState:
		case T_MergeJoinState:
			return "a join, or a subquery in WHERE";
		case T_LimitState:
			return "OFFSET or LIMIT";
		case T_LockRowsState:
			return "FOR UPDATE or FOR SHARE";
		case T_UniqueState:
			return "DISTINCT ON";
		case T_SetOpState:
			return "INTERSECT or EXCEPT";
		case T_ProjectSetState:
			return "a set-returning function in the select list";
		default:
			break;
	}
	if (holder->qual != NULL || (IsA(holder, ResultState) && ((ResultState *) holder)->resconstantqual))
		return IsA(holder, AggState) ? "HAVING" : "WHERE";
	return "LIMIT, INTO, or a cursor that was closed early";
}

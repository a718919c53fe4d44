/*-------------------------------------------------------------------------
 *
 * plan_results.c
 *	  Determines which of the values that a plan reads become part of its result.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/tuptable.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"

#include "guard/plan.h"

/* The inputs whose values an expression passes on, as they are or transformed. */
typedef struct ValueInputs
{
	List *vars;
	List *subqueries; /* of SubPlan and Param */
} ValueInputs;

static bool
is_condition(const Node *node)
{
	switch (nodeTag(node))
	{
		case T_BooleanTest:
		case T_DistinctExpr:
		case T_FuncExpr:
		case T_NullTest:
		case T_OpExpr:
		case T_RowCompareExpr:
		case T_ScalarArrayOpExpr:
			return exprType(node) == BOOLOID;
		default:
			return false;
	}
}

/* Returns true for array_agg(), json_agg() and the like, whose result contains every input. */
static bool
collects_values(const Aggref *aggregate)
{
	Oid type = aggregate->aggtype;

	return aggregate->aggfilter == NULL && aggregate->aggtranstype == INTERNALOID &&
		   (type == JSONOID || type == JSONBOID || type_is_array(type));
}

static bool
add_value_inputs(Node *node, ValueInputs *inputs)
{
	ListCell *lc;

	if (node == NULL || IsA(node, WindowFunc) || is_condition(node))
		return false;
	if (IsA(node, Var))
		inputs->vars = lappend(inputs->vars, node);
	else if (IsA(node, SubPlan) || IsA(node, Param))
		inputs->subqueries = lappend(inputs->subqueries, node);
	else if (!IsA(node, Aggref))
		return expression_tree_walker(node, add_value_inputs, inputs);
	else if (collects_values((Aggref *) node))
	{
		foreach(lc, ((Aggref *) node)->args)
			if (!lfirst_node(TargetEntry, lc)->resjunk)
				(void) add_value_inputs(lfirst(lc), inputs);
	}
	return false;
}

/* Omits what is only compared, aggregated, or passed to a subquery. */
static ValueInputs
get_value_inputs(List *entries)
{
	ValueInputs inputs = {NIL, NIL};

	(void) add_value_inputs((Node *) entries, &inputs);
	return inputs;
}

/*
 * Returns the entries of the node's target list from which the root's outputs with the numbers
 * in root_outputs are computed.  An entry that is only compared or sorted by is not among them.
 */
List *
plan_get_returned_entries(const PlanPath *path, const Bitmapset *root_outputs)
{
	List *entries = path->node->plan->targetlist;
	const Bitmapset *outputs = root_outputs;
	List *returned = NIL;
	ListCell *lc;

	if (path->parent != NULL)
	{
		List *parent_entries = plan_get_returned_entries(path->parent, root_outputs);
		int varno = IsA(path->parent->node, RecursiveUnionState) ? OUTER_VAR : path->varno;

		if (IsA(path->parent->node, CustomScanState))
			return parent_entries != NIL ? entries : NIL;
		outputs = plan_add_columns(NULL, get_value_inputs(parent_entries).vars, varno, list_length(entries));
	}
	foreach(lc, entries)
		if (bms_is_member(foreach_current_index(lc) + 1, outputs))
			returned = lappend(returned, lfirst(lc));
	return returned;
}

/* Returns the scan's columns whose values reach the root's outputs in root_outputs. */
Bitmapset *
plan_get_returned_columns(const PlanPath *scan, const Bitmapset *root_outputs)
{
	List *entries = plan_get_returned_entries(scan, root_outputs);

	return plan_add_scan_columns(NULL, scan->node, get_value_inputs(entries).vars);
}

/* Returns the columns of varno whose values the node's RETURNING list sends to the client. */
Bitmapset *
plan_get_returning_columns(const ModifyTable *plan, int varno, int column_count)
{
	ListCell *relation;
	ListCell *entries;

	/* The rows of a WITH query can be filtered or aggregated. */
	if (!plan->canSetTag)
		return NULL;
	forboth(relation, plan->resultRelations, entries, plan->returningLists)
	{
		if (lfirst_int(relation) == varno)
			return plan_add_columns(NULL, get_value_inputs(lfirst(entries)).vars, varno, column_count);
	}
	return NULL;
}

/* Returns the InitPlan of the node or an ancestor that sets the parameter, or NULL. */
static const SubPlan *
find_init_plan(const PlanPath *path, const Param *param)
{
	ListCell *lc;

	for (; path != NULL && param->paramkind == PARAM_EXEC; path = path->parent)
		foreach(lc, path->node->plan->initPlan)
			if (list_member_int(lfirst_node(SubPlan, lc)->setParam, param->paramid))
				return lfirst(lc);
	return NULL;
}

/*
 * Adds to outputs[plan_id] the outputs of each subplan that these entries of the node's target
 * list are computed from.  A scan of a WITH query that has a filter adds none for that query.
 */
void
plan_add_subplan_outputs(Bitmapset **outputs, const PlanPath *path, List *entries)
{
	ValueInputs inputs = get_value_inputs(entries);
	ListCell *lc;

	foreach(lc, inputs.subqueries)
	{
		const SubPlan *subplan = IsA(lfirst(lc), Param) ? find_init_plan(path, lfirst(lc)) : lfirst(lc);

		/* The other kinds, such as IN and EXISTS, only compare their rows. */
		if (subplan != NULL &&
			(subplan->subLinkType == EXPR_SUBLINK || subplan->subLinkType == ARRAY_SUBLINK))
			outputs[subplan->plan_id] = bms_make_singleton(1);
	}
	if (IsA(path->node, CteScanState) && path->node->plan->qual == NIL)
	{
		const CteScan *scan = (const CteScan *) path->node->plan;
		const TupleTableSlot *row = ((ScanState *) path->node)->ss_ScanTupleSlot;

		outputs[scan->ctePlanId] = plan_add_columns(outputs[scan->ctePlanId],
													inputs.vars,
													(int) scan->scan.scanrelid,
													row->tts_tupleDescriptor->natts);
	}
}

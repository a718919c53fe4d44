/*-------------------------------------------------------------------------
 *
 * plan.c
 *	  Finds the table scans in a plan, and the columns that they read.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "executor/tuptable.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "utils/rel.h"

#include "guard/plan.h"

static void
walk_node(PlanState *node, const PlanPath *parent, int varno, PlanVisitor visit, void *arg)
{
	PlanPath path = {node, parent, varno};
	ListCell *lc;

	if (node == NULL)
		return;
	check_stack_depth();
	visit(&path, arg);
	walk_node(outerPlanState(node), &path, OUTER_VAR, visit, arg);
	walk_node(innerPlanState(node), &path, INNER_VAR, visit, arg);

	if (IsA(node, AppendState))
	{
		for (int i = 0; i < ((AppendState *) node)->as_nplans; i++)
			walk_node(((AppendState *) node)->appendplans[i], &path, OUTER_VAR, visit, arg);
	}
	else if (IsA(node, MergeAppendState))
	{
		for (int i = 0; i < ((MergeAppendState *) node)->ms_nplans; i++)
			walk_node(((MergeAppendState *) node)->mergeplans[i], &path, OUTER_VAR, visit, arg);
	}
	else if (IsA(node, SubqueryScanState))
	{
		varno = (int) ((Scan *) node->plan)->scanrelid;
		walk_node(((SubqueryScanState *) node)->subplan, &path, varno, visit, arg);
	}
	else if (IsA(node, CustomScanState))
	{
		foreach(lc, ((CustomScanState *) node)->custom_ps)
			walk_node(lfirst(lc), &path, 0, visit, arg);
	}
}

void
plan_walk(PlanState *root, PlanVisitor visit, void *arg)
{
	walk_node(root, NULL, 0, visit, arg);
}

/* Returns the table whose rows the node fetches, or NULL if it is another kind of node. */
Relation
plan_get_scanned_table(const PlanState *node)
{
	switch (nodeTag(node))
	{
		case T_SeqScanState:
		case T_SampleScanState:
		case T_IndexScanState:
		case T_IndexOnlyScanState:
		case T_BitmapHeapScanState:
		case T_TidScanState:
		case T_TidRangeScanState:
		case T_CustomScanState:
			return ((const ScanState *) node)->ss_currentRelation;
		default:
			return NULL;
	}
}

/* Adds the columns of varno that the expression uses.  A whole-row Var adds all "count" of them. */
Bitmapset *
plan_add_columns(Bitmapset *columns, const void *expression, int varno, int count)
{
	Bitmapset *members = NULL;
	int member = -1;

	pull_varattnos((Node *) expression, (Index) varno, &members);
	while ((member = bms_next_member(members, member)) >= 0)
	{
		int column = member + FirstLowInvalidHeapAttributeNumber;

		if (column == InvalidAttrNumber)
			columns = bms_add_range(columns, 1, count);
		else if (column > 0)
			columns = bms_add_member(columns, column);
	}
	return columns;
}

/* Adds the table columns that an expression of the scan node uses. */
Bitmapset *
plan_add_scan_columns(Bitmapset *columns, const PlanState *scan, const void *expression)
{
	int varno = (int) ((Scan *) scan->plan)->scanrelid;
	int count = RelationGetNumberOfAttributes(plan_get_scanned_table(scan));
	const List *index_entries = NIL;
	Bitmapset *index_columns;
	int member = -1;

	if (IsA(scan, IndexOnlyScanState))
		index_entries = ((IndexOnlyScan *) scan->plan)->indextlist;
	else if (IsA(scan, CustomScanState))
		index_entries = ((CustomScan *) scan->plan)->custom_scan_tlist;
	if (index_entries == NIL)
		return plan_add_columns(columns, expression, varno, count);

	index_columns = plan_add_columns(NULL, expression, INDEX_VAR, 0);
	while ((member = bms_next_member(index_columns, member)) >= 0)
		columns = plan_add_columns(columns, list_nth(index_entries, member - 1), varno, count);
	return columns;
}

static List *
get_join_expressions(const Plan *join)
{
	List *expressions = list_make1(((const Join *) join)->joinqual);
	ListCell *lc;

	if (IsA(join, HashJoin))
		return lappend(expressions, ((const HashJoin *) join)->hashclauses);
	if (IsA(join, MergeJoin))
		return lappend(expressions, ((const MergeJoin *) join)->mergeclauses);
	foreach(lc, ((const NestLoop *) join)->nestParams)
		expressions = lappend(expressions, lfirst_node(NestLoopParam, lc)->paramval);
	return expressions;
}

/*
 * Returns the entries of the node's target list that its parent uses.  Under a node
 * that projects, the planner lets a scan return every column of the table.
 */
static List *
get_used_entries(const PlanPath *path)
{
	List *entries = path->node->plan->targetlist;
	List *used_entries = NIL;
	Bitmapset *used = NULL;
	const Plan *parent;
	int member = -1;

	while (path->parent != NULL && IsA(path->parent->node, MaterialState))
		path = path->parent;
	if (path->parent == NULL)
		return entries;

	parent = path->parent->node->plan;
	if (IsA(parent, NestLoop) || IsA(parent, HashJoin) || IsA(parent, MergeJoin))
		used = plan_add_columns(NULL, get_join_expressions(parent), path->varno, 0);
	else if (IsA(parent, Agg))
	{
		for (int i = 0; i < ((const Agg *) parent)->numCols; i++)
			used = bms_add_member(used, ((const Agg *) parent)->grpColIdx[i]);
	}
	else if (!IsA(parent, Result) && !IsA(parent, ProjectSet) && !IsA(parent, Group))
		return entries;

	used = plan_add_columns(used, list_make2(parent->targetlist, parent->qual), path->varno, 0);
	while ((member = bms_next_member(used, member)) >= 0)
		used_entries = lappend(used_entries, list_nth(entries, member - 1));
	return used_entries;
}

/* Returns the columns that the scan passes to its parent, as they are or in an expression. */
Bitmapset *
plan_get_output_columns(const PlanPath *scan)
{
	return plan_add_scan_columns(NULL, scan->node, get_used_entries(scan));
}

/* Returns the columns in the scan's conditions, including those that a partial index implies. */
Bitmapset *
plan_get_filter_columns(const PlanPath *scan)
{
	const PlanState *node = scan->node;
	List *conditions = node->plan->qual;
	Relation index = NULL;
	Bitmapset *columns;

	if (IsA(node, IndexScanState))
	{
		conditions = list_concat_copy(conditions, ((IndexScan *) node->plan)->indexqualorig);
		index = ((const IndexScanState *) node)->iss_RelationDesc;
	}
	else if (IsA(node, IndexOnlyScanState))
	{
		conditions = list_concat_copy(conditions, ((IndexOnlyScan *) node->plan)->indexqual);
		index = ((const IndexOnlyScanState *) node)->ioss_RelationDesc;
	}
	else if (IsA(node, BitmapHeapScanState))
		conditions = list_concat_copy(conditions, ((BitmapHeapScan *) node->plan)->bitmapqualorig);

	columns = plan_add_scan_columns(NULL, node, conditions);
	if (index == NULL)
		return columns;
	return plan_add_columns(columns, RelationGetIndexPredicate(index), 1, 0);
}

/* Returns the attribute number if entry resno of the target list is a Var of varno, or else 0. */
static AttrNumber
get_entry_column(const List *entries, int resno, int varno)
{
	const Var *var;

	if (resno <= 0 || resno > list_length(entries))
		return InvalidAttrNumber;
	var = (const Var *) list_nth_node(TargetEntry, entries, resno - 1)->expr;
	if (!IsA(var, Var) || (int) var->varno != varno)
		return InvalidAttrNumber;
	return Max(var->varattno, InvalidAttrNumber);
}

/* Maps an output of the ancestor to the output of "path" that it copies, or to 0. */
static int
trace_to_descendant(const PlanPath *path, const PlanPath *ancestor, int resno)
{
	if (path == ancestor)
		return resno;
	resno = trace_to_descendant(path->parent, ancestor, resno);
	return get_entry_column(path->parent->node->plan->targetlist, resno, path->varno);
}

/*
 * Returns the column of the scanned table that output resno of the ancestor is an
 * unchanged copy of, or 0.  The ancestor may be the scan itself.
 */
AttrNumber
plan_trace_output(const PlanPath *scan, const PlanPath *ancestor, int resno)
{
	const Plan *plan = scan->node->plan;
	const List *entries = plan->targetlist;

	resno = trace_to_descendant(scan, ancestor, resno);
	if (IsA(plan, IndexOnlyScan))
	{
		resno = get_entry_column(entries, resno, INDEX_VAR);
		entries = ((const IndexOnlyScan *) plan)->indextlist;
	}
	return get_entry_column(entries, resno, (int) ((const Scan *) plan)->scanrelid);
}

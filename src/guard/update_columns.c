/*-------------------------------------------------------------------------
 *
 * update_columns.c
 *	  Determines from its plan how a statement uses the columns of the rows that it updates.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/sysattr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "guard/plan.h"
#include "guard/statement.h"
#include "util/compat.h"

/* The analysis of one result relation of a ModifyTable node, in its attribute numbers. */
typedef struct TargetAnalysis
{
	int varno;
	int column_count;
	List *assignments; /* of an UPDATE: the column that each output of the subplan is stored in */
	Bitmapset *read;
	Bitmapset *assigned;
	Bitmapset *modified; /* assigned anything other than the column itself */
} TargetAnalysis;

static void
analyze_target_scan(const PlanPath *path, void *arg)
{
	TargetAnalysis *analysis = arg;
	const PlanPath *subplan = path;
	ListCell *lc;

	if (plan_get_scanned_table(path->node) == NULL ||
		(int) ((Scan *) path->node->plan)->scanrelid != analysis->varno)
		return;
	analysis->read = bms_join(analysis->read, plan_get_output_columns(path));
	analysis->read = bms_join(analysis->read, plan_get_filter_columns(path));

	while (subplan->parent->parent != NULL)
		subplan = subplan->parent;
	foreach(lc, analysis->assignments)
	{
		analysis->assigned = bms_add_member(analysis->assigned, lfirst_int(lc));
		if (plan_trace_output(path, subplan, foreach_current_index(lc) + 1) != lfirst_int(lc))
			analysis->modified = bms_add_member(analysis->modified, lfirst_int(lc));
	}
}

/* For ON CONFLICT DO UPDATE and a MERGE action, which evaluate their expressions on the old row. */
static void
analyze_action(TargetAnalysis *analysis, Node *condition, List *entries, const List *columns)
{
	ListCell *entry;
	ListCell *column;

	analysis->read = plan_add_columns(
		analysis->read, list_make2(condition, entries), analysis->varno, analysis->column_count);
	forboth(entry, entries, column, columns)
	{
		const Var *var = (const Var *) lfirst_node(TargetEntry, entry)->expr;

		analysis->assigned = bms_add_member(analysis->assigned, lfirst_int(column));
		if (!IsA(var, Var) || (int) var->varno != analysis->varno ||
			var->varattno != lfirst_int(column))
			analysis->modified = bms_add_member(analysis->modified, lfirst_int(column));
	}
}

/* Converts columns between two tables of a partition tree. */
static Bitmapset *
map_columns(Bitmapset *columns, Oid from, Oid to)
{
	Bitmapset *mapped = NULL;
	int column = -1;

	if (from == to)
		return bms_copy(columns);
	while ((column = bms_next_member(columns, column)) >= 0)
	{
		const char *name = get_attname(from, (AttrNumber) column, true);
		AttrNumber attnum = name ? get_attnum(to, name) : InvalidAttrNumber;

		if (attnum > 0)
			mapped = bms_add_member(mapped, attnum);
	}
	return mapped;
}

/*
 * A plan includes the conditions of row security policies.  They are not the
 * statement's own reads, so this removes the columns that need no SELECT privilege.
 */
static Bitmapset *
remove_policy_columns(Bitmapset *read, const ModifyTableState *node, Oid relid)
{
	Relation root = node->rootResultRelInfo->ri_RelationDesc;
	const Bitmapset *selected;
	Bitmapset *columns = NULL;
	int member = -1;

	if (!root->rd_rel->relrowsecurity)
		return read;
	selected = get_selected_columns(node->ps.state, node->rootResultRelInfo->ri_RangeTableIndex);
	while ((member = bms_next_member(selected, member)) >= 0)
	{
		int column = member + FirstLowInvalidHeapAttributeNumber;

		if (column == InvalidAttrNumber)
			return read;
		if (column > 0)
			columns = bms_add_member(columns, column);
	}
	return bms_intersect(read, map_columns(columns, RelationGetRelid(root), relid));
}

/*
 * Returns the index of relid among the result relations.  A partition that a row is
 * routed to need not be there, and then any of them has equivalent expressions.
 */
static int
find_result_relation(const ModifyTableState *node, Oid relid)
{
	const List *varnos = ((ModifyTable *) node->ps.plan)->resultRelations;
	const ResultRelInfo *result = &node->resultRelInfo[0];
	int index = 0;

	for (int i = 0; i < node->mt_nrels; i++)
		if (RelationGetRelid(node->resultRelInfo[i].ri_RelationDesc) == relid)
			result = &node->resultRelInfo[i];

	/* The plan also lists the partitions that were pruned at executor startup. */
	while (list_nth_int(varnos, index) != (int) result->ri_RangeTableIndex)
		index++;
	return index;
}

static void
add_target_columns(UpdateColumns *columns, Bitmapset **modified, ModifyTableState *node)
{
	const ModifyTable *plan = (ModifyTable *) node->ps.plan;
	int index = find_result_relation(node, columns->relid);
	int varno = list_nth_int(plan->resultRelations, index);
	Relation target = node->ps.state->es_relations[varno - 1];
	Oid relid = RelationGetRelid(target);
	TargetAnalysis analysis = {.varno = varno, .column_count = RelationGetNumberOfAttributes(target)};
	Bitmapset *returning = NULL;
	ListCell *lc;

	if (plan->operation == CMD_UPDATE)
		analysis.assignments = list_nth(plan->updateColnosLists, index);
	plan_walk(&node->ps, analyze_target_scan, &analysis);
	analyze_action(&analysis, plan->onConflictWhere, plan->onConflictSet, plan->onConflictCols);
	foreach(lc, get_merge_actions(plan, index))
	{
		const MergeAction *action = lfirst(lc);

		analyze_action(&analysis, action->qual, action->targetList, action->updateColnos);
	}
	if (plan->returningLists != NIL)
		returning = plan_add_columns(
			NULL, list_nth(plan->returningLists, index), varno, analysis.column_count);
	analysis.read = remove_policy_columns(analysis.read, node, relid);

#define ADD_COLUMNS(set, source) ((set) = bms_join(set, map_columns(source, relid, columns->relid)))
	ADD_COLUMNS(columns->read, bms_union(analysis.read, returning));
	ADD_COLUMNS(columns->returned, plan_get_returning_columns(plan, varno, analysis.column_count));
	ADD_COLUMNS(columns->blind, bms_difference(analysis.assigned, analysis.read));
	ADD_COLUMNS(columns->self_assigned, analysis.assigned);
	ADD_COLUMNS(*modified, analysis.modified);
#undef ADD_COLUMNS
}

/*
 * For a trigger on rel, where "table" is guard_table(rel) and the statement is its
 * guard_find_writer().  A trigger is not told which MERGE action or WITH query fired
 * it, so the result covers all of them.
 */
const UpdateColumns *
guard_get_update_columns(GuardStatement *statement, Oid table, Relation rel)
{
	UpdateColumns *columns;
	Bitmapset *modified = NULL;
	MemoryContext caller;
	ListCell *lc;

	foreach(lc, statement->update_columns)
		if (((UpdateColumns *) lfirst(lc))->relid == RelationGetRelid(rel))
			return lfirst(lc);

	caller = MemoryContextSwitchTo(statement->query->estate->es_query_cxt);
	columns = palloc0(sizeof(UpdateColumns));
	columns->relid = RelationGetRelid(rel);
	foreach(lc, statement->targets)
	{
		const StatementTarget *target = lfirst(lc);

		if (target->table == table && target->can_update)
			add_target_columns(columns, &modified, target->node);
	}
	columns->self_assigned = bms_del_members(columns->self_assigned, modified);
	statement->update_columns = lcons(columns, statement->update_columns);
	MemoryContextSwitchTo(caller);
	return columns;
}

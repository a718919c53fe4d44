/*-------------------------------------------------------------------------
 *
 * scans.c
 *	  Chooses the plan nodes at which a statement's reads of guarded tables are observed.
 *
 * A read is normally recorded when its scan returns the row.  A join or a LIMIT above the
 * scan can discard that row, and to record it would hide an earlier, stale read.  So under
 * such nodes the reads are only staged.  We also watch the highest node that still outputs
 * columns of the table, and record the staged reads of the rows whose values appear there.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/parallel.h"

#include "guard/plan.h"
#include "lost_updates/parallel.h"
#include "lost_updates/scan_rows.h"
#include "lost_updates/scans.h"
#include "util/compat.h"

typedef struct PlanSearch
{
	GuardStatement *statement;

	/* The outputs that reach the client, by plan_id.  The main plan has index 0. */
	Bitmapset **returned_outputs;
	int plan_id; /* of the plan that is being walked */
} PlanSearch;

static bool
is_join(const PlanState *node)
{
	return IsA(node, NestLoopState) || IsA(node, HashJoinState) || IsA(node, MergeJoinState);
}

/* Returns true if the node can fetch a row from its child and not output it. */
static bool
can_discard_rows(const PlanState *node)
{
	if (IsA(node, LimitState))
		return ((const Limit *) node->plan)->limitOffset != NULL;
	return is_join(node) || node->plan->qual != NIL || IsA(node, UniqueState) ||
		   IsA(node, SortState) || IsA(node, IncrementalSortState) || IsA(node, MergeAppendState);
}

/*
 * Returns true if each output row of the node depends on one row of each child, which the
 * same process has fetched.  In a parallel hash join another process may have fetched it.
 */
static bool
is_traceable(const PlanState *node)
{
	switch (nodeTag(node))
	{
		case T_HashState:
		case T_HashJoinState:
			return !node->plan->parallel_aware;
		case T_AppendState:
		case T_IncrementalSortState:
		case T_LimitState:
		case T_LockRowsState:
		case T_MaterialState:
		case T_MemoizeState:
		case T_MergeAppendState:
		case T_MergeJoinState:
		case T_NestLoopState:
		case T_ProjectSetState:
		case T_ResultState:
		case T_SortState:
		case T_SubqueryScanState:
		case T_UniqueState:
			return true;
		default:
			return false;
	}
}

/* Returns true unless a node above this one can discard some of its rows. */
static bool
reaches_client(const PlanPath *path)
{
	for (path = path->parent; path != NULL; path = path->parent)
	{
		const PlanState *node = path->node;

		if (is_join(node) || node->plan->qual != NIL || IsA(node, LimitState) ||
			IsA(node, UniqueState) || IsA(node, SetOpState))
			return false;
	}
	return true;
}

/*
 * Chooses the columns by which staged rows are matched with the output of "ancestor": the
 * primary key if all of it is there, or else any that are.  Returns false if none is.
 */
static bool
choose_match_columns(TrackedScan *scan, const PlanPath *path, const PlanPath *ancestor)
{
	const TrackedTable *table = scan->table;
	AttrNumber key_outputs[INDEX_MAX_KEYS] = {0};
	int key_count = 0;
	int count = 0;

	for (int resno = 1; resno <= list_length(ancestor->node->plan->targetlist); resno++)
	{
		AttrNumber attnum = plan_trace_output(path, ancestor, resno);

		if (attnum != InvalidAttrNumber && count < INDEX_MAX_KEYS)
		{
			scan->match_columns[count] = attnum;
			scan->match_outputs[count++] = (AttrNumber) resno;
		}
		for (int i = 0; i < table->key_count; i++)
			if (attnum == table->key[i] && key_outputs[i] == 0)
			{
				key_outputs[i] = (AttrNumber) resno;
				key_count++;
			}
	}
	if (key_count == table->key_count)
	{
		count = key_count;
		memcpy(scan->match_columns, table->key, count * sizeof(AttrNumber));
		memcpy(scan->match_outputs, key_outputs, count * sizeof(AttrNumber));
	}
	if (count == 0)
		return false;
	scan->match_count = count;
	scan->matches_by_key = key_count == table->key_count;
	return true;
}

/*
 * Sets up staging if the scan needs it.  Returns the highest node that its rows are traced to.
 * "source" is the node at which they are observed: the scan itself, or its LockRows.
 */
static const PlanPath *
trace_rows(GuardStatement *statement, TrackedScan *scan, const PlanPath *path, const PlanPath *source)
{
	const PlanPath *output = source;
	bool can_discard = false;
	bool needs_staging = false;

	for (const PlanPath *above = source->parent; above != NULL && is_traceable(above->node); above = above->parent)
	{
		can_discard |= can_discard_rows(above->node);

		/* A Hash node is not run through ExecProcNode. */
		if (IsA(above->node, HashState))
			continue;
		if (can_discard && !choose_match_columns(scan, path, above))
			break;
		output = above;
		needs_staging = can_discard;
	}
	if (needs_staging)
		watch_output_node(statement, output->node, scan);
	return output;
}

/* Returns the LockRows node that locks the scan's rows and sets scan->row_mark, or returns NULL. */
static const PlanPath *
find_lock_rows(TrackedScan *scan, const PlanPath *path)
{
	ListCell *lc;

	for (; path != NULL; path = path->parent)
	{
		if (!IsA(path->node, LockRowsState))
			continue;
		foreach(lc, ((LockRowsState *) path->node)->lr_arowMarks)
		{
			ExecRowMark *row_mark = ((ExecAuxRowMark *) lfirst(lc))->rowmark;

			if (row_mark->rti == ((Scan *) scan->node->ps.plan)->scanrelid)
			{
				scan->row_mark = row_mark;
				return path;
			}
		}
	}
	return NULL;
}

/* Returns NULL if no column in "output" or "filter" is guarded. */
static TrackedScan *
make_tracked_scan(const TrackedTable *table, const Bitmapset *output, const Bitmapset *filter)
{
	TrackedScan *scan = NULL;

	for (int i = 0; i < table->column_count; i++)
	{
		const TrackedColumn *column = &table->columns[i];
		bool is_output = bms_is_member(column->attnum, output);

		if (!is_output && !bms_is_member(column->attnum, filter))
			continue;
		if (scan == NULL)
		{
			scan = palloc0(sizeof(TrackedScan));
			scan->table = table;
			scan->columns = palloc(table->column_count * sizeof(ScanColumn));
		}
		scan->columns[scan->column_count++] = (ScanColumn){column, is_output};
		scan->column_mask |= column->bit;
	}
	return scan;
}

/* Returns the columns of result relation varno in the node's RETURNING list. */
static Bitmapset *
get_returned_columns(const ModifyTable *plan, int varno, Relation rel)
{
	return plan_add_columns(NULL, plan->returningLists, varno, RelationGetNumberOfAttributes(rel));
}

/* Returns the ModifyTable node if the scan fetches the rows that it changes, or else NULL. */
static const ModifyTable *
find_modify_table(const PlanPath *path)
{
	int varno = (int) ((Scan *) path->node->plan)->scanrelid;

	while (path->parent != NULL)
		path = path->parent;
	if (!IsA(path->node, ModifyTableState) ||
		!list_member_int(((ModifyTable *) path->node->plan)->resultRelations, varno))
		return NULL;
	return (ModifyTable *) path->node->plan;
}

static void
track_scan(PlanSearch *search, const PlanPath *path, Relation rel)
{
	const TrackedTable *table = get_tracked_table(rel);
	const PlannedStmt *plan = path->node->state->es_plannedstmt;
	const ModifyTable *modify = find_modify_table(path);
	int varno = (int) ((Scan *) path->node->plan)->scanrelid;
	TrackedScan *scan = NULL;
	const PlanPath *source;
	Bitmapset *returned = NULL;
	bool is_returned = plan->commandType == CMD_SELECT || plan->hasReturning;

	/* An updated row is handled by the trigger.  A deleted one can only return by a rollback. */
	if (modify == NULL && table->column_count > 0)
		scan = make_tracked_scan(table, plan_get_output_columns(path), plan_get_filter_columns(path));
	else if (modify != NULL && modify->operation == CMD_DELETE && IsSubTransaction())
		scan = make_tracked_scan(table, get_returned_columns(modify, varno, rel), NULL);
	if (scan == NULL)
		return;

	/* Another extension's scan need not expose the row that it returns. */
	if (IsA(path->node, CustomScanState))
	{
		record_whole_table(search->statement, scan);
		return;
	}

	scan->node = (ScanState *) path->node;
	source = find_lock_rows(scan, path);
	if (source == NULL)
		source = path;
	is_returned &= reaches_client(trace_rows(search->statement, scan, path, source));
	watch_source_node(search->statement, source->node, scan);

	if (is_returned && modify != NULL)
		returned = plan_get_returning_columns(modify, varno, RelationGetNumberOfAttributes(rel));
	else if (is_returned)
		returned = plan_get_returned_columns(path, search->returned_outputs[search->plan_id]);
	for (int i = 0; i < scan->column_count; i++)
		scan->columns[i].is_returned &= bms_is_member(scan->columns[i].column->attnum, returned);
}

/* INSERT ... ON CONFLICT DO SELECT returns an existing row without a scan or a trigger. */
static void
track_conflicting_rows(PlanSearch *search, const ModifyTableState *node)
{
	const ResultRelInfo *result = node->rootResultRelInfo;
	Relation rel = result->ri_RelationDesc;
	Bitmapset *columns =
		get_returned_columns((ModifyTable *) node->ps.plan, (int) result->ri_RangeTableIndex, rel);
	const TrackedScan *scan = make_tracked_scan(get_tracked_table(rel), columns, NULL);

	if (scan != NULL)
		record_whole_table(search->statement, scan);
}

static List *
get_returned_entries(const PlanSearch *search, const PlanPath *path)
{
	if (!reaches_client(path))
		return NIL;
	return plan_get_returned_entries(path, search->returned_outputs[search->plan_id]);
}

static void
track_node(const PlanPath *path, void *arg)
{
	PlanSearch *search = arg;
	PlanState *node = path->node;
	Relation rel = plan_get_scanned_table(node);

	if (node->state->es_subplanstates != NIL)
		plan_add_subplan_outputs(search->returned_outputs, path, get_returned_entries(search, path));

	if (rel != NULL && guard_may_be_present(rel))
		track_scan(search, path, rel);
	else if (IsA(node, ModifyTableState) && selects_on_conflict((ModifyTable *) node->plan))
		track_conflicting_rows(search, (ModifyTableState *) node);
	else if ((IsA(node, GatherState) || IsA(node, GatherMergeState)) && !IsParallelWorker())
	{
		int returned_count = list_length(get_returned_entries(search, path));

		watch_gather_node(search->statement, node, returned_count == list_length(node->plan->targetlist));
	}
}

void
observe_statement(GuardStatement *statement)
{
	PlanState *root = statement->query->planstate;
	const List *subplans = root->state->es_subplanstates;
	PlanSearch search = {statement};
	ListCell *lc;

	if (!read_set_is_enabled() || (IsParallelWorker() && !attach_to_leader()))
		return;

	search.returned_outputs = palloc0((list_length(subplans) + 1) * sizeof(Bitmapset *));
	foreach(lc, root->plan->targetlist)
		if (!lfirst_node(TargetEntry, lc)->resjunk)
			search.returned_outputs[0] =
				bms_add_member(search.returned_outputs[0], foreach_current_index(lc) + 1);

	/* A subplan has a lower plan_id than each subplan that uses it. */
	plan_walk(root, track_node, &search);
	for (search.plan_id = list_length(subplans); search.plan_id > 0; search.plan_id--)
		plan_walk(list_nth(subplans, search.plan_id - 1), track_node, &search);
}

/*-------------------------------------------------------------------------
 *
 * scan_rows.c
 *	  Records the rows that pass through the plan nodes which scans.c has chosen.
 *
 * We replace the ExecProcNode function of each such node.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/parallel.h"
#include "access/relscan.h"

#include "lost_updates/parallel.h"
#include "lost_updates/scan_rows.h"
#include "util/compat.h"

/*
 * The work that one statement may spend on recording, in values.  This bounds its memory
 * and the slowdown of a large scan.  Further reads are recorded for their whole table.
 */
#define STATEMENT_BUDGET 32768
#define AUTOCOMMIT_BUDGET 64
#define BYTES_PER_VALUE 256

/* The budget limits the number of staged rows, so their hash table need not grow. */
#define STAGED_BUCKET_COUNT 512

typedef struct StagedRow
{
	struct StagedRow *next; /* in its bucket */
	uint64 match_digest;	/* of the columns that reach the output node */
	uint64 key_digest;
	uint64 digests[FLEXIBLE_ARRAY_MEMBER]; /* for each of the scan's columns */
} StagedRow;

typedef struct WrappedNode
{
	ExecProcNodeMtd execute;
	List *source_scans; /* those whose rows are fetched when this node returns */
	List *output_scans; /* those whose staged rows are matched with this node's output */
	bool is_gather;
	bool is_returned; /* for a Gather: does the client get all of its output? */
} WrappedNode;

/* The observer_state of a GuardStatement. */
typedef struct StatementReads
{
	GuardStatement *statement;
	List *nodes; /* WrappedNode or NULL, by plan_node_id */

	/* Initialized at the first read */
	ReadSource source;
	int64 budget;
} StatementReads;

static StatementReads *
get_statement_reads(GuardStatement *statement)
{
	if (statement->observer_state == NULL)
	{
		StatementReads *reads = palloc0(sizeof(StatementReads));

		reads->statement = statement;
		statement->observer_state = reads;
	}
	return statement->observer_state;
}

/*
 * Returns true for a client's query in autocommit that neither writes nor calls a
 * user-defined function.  Only a pipeline can follow it with a write in the same transaction.
 */
static bool
is_autocommit_query(const GuardStatement *statement)
{
	CommandDest destination = statement->query->dest->mydest;

	return (destination == DestRemote || destination == DestRemoteExecute) &&
		   !IsTransactionBlock() && statement->targets == NIL &&
		   statement->query->plannedstmt->invalItems == NIL;
}

/* Returns false for EXPLAIN ANALYZE, MOVE, CREATE TABLE AS and the like. */
static bool
delivers_rows(const GuardStatement *statement)
{
	CommandDest destination = statement->query->dest->mydest;

	return destination != DestNone && destination != DestIntoRel && destination != DestTransientRel;
}

/* Not at ExecutorStart, when a portal's query has no destination yet. */
static void
prepare_first_read(StatementReads *reads)
{
	if (reads->source.number != 0)
		return;
	reads->source = make_read_source(reads->statement);
	reads->budget = is_autocommit_query(reads->statement) ? AUTOCOMMIT_BUDGET : STATEMENT_BUDGET;
}

void
record_whole_table(GuardStatement *statement, const TrackedScan *scan)
{
	ReadSource source = make_read_source(statement);

	if (IsParallelWorker())
		send_table_read(scan->table->table, scan->column_mask);
	else
		record_table_read(&source, scan->table->table, scan->column_mask);
}

/* Records scan->column_reads, whose digests the caller has filled in. */
static void
record_row(StatementReads *reads, const TrackedScan *scan, uint64 key_digest, bool is_returned)
{
	is_returned &= delivers_rows(reads->statement);
	for (int i = 0; i < scan->column_count; i++)
	{
		scan->column_reads[i].cell_id = get_cell_id(key_digest, scan->columns[i].column);
		scan->column_reads[i].is_returned = is_returned && scan->columns[i].is_returned;
	}
	if (!IsParallelWorker())
		record_column_reads(&reads->source, scan->column_reads, scan->column_count);
	else if (!send_column_reads(scan->column_reads, scan->column_count))
		reads->budget = -1;
}

/* Returns the cost of digesting a column, in values. */
static inline int64
get_digest_cost(TupleTableSlot *row, const TrackedColumn *column)
{
	bool isnull;
	Datum value = slot_getattr(row, column->attnum, &isnull);

	if (isnull || !column->is_varlena ||
		(VARATT_IS_SHORT(DatumGetPointer(value)) && !VARATT_IS_EXTERNAL(DatumGetPointer(value))))
		return 1;
	return 1 + (int64) (toast_raw_datum_size(value) / BYTES_PER_VALUE);
}

/* The index may lack the primary key.  xs_heaptid is the row's version, or its HOT chain's root. */
static TupleTableSlot *
fetch_heap_row(const TrackedScan *scan)
{
	IndexScanDesc index_scan = ((IndexOnlyScanState *) scan->node)->ioss_ScanDesc;
	Snapshot snapshot = index_scan->xs_snapshot;
	ItemPointerData tid = index_scan->xs_heaptid;
	bool call_again = false;

	if (!table_tuple_fetch_row_version(
			scan->node->ss_currentRelation, &tid, snapshot, scan->heap_row) &&
		!table_index_fetch_tuple(
			index_scan->xs_heapfetch, &tid, snapshot, scan->heap_row, &call_again, NULL))
		elog(ERROR, "could not fetch the row of an index-only scan");
	return scan->heap_row;
}

/*
 * Returns the scan's current row, or NULL if the source node's output is from another
 * partition.  LockRows may have locked a newer version than the scan returned.
 */
static TupleTableSlot *
get_current_row(const TrackedScan *scan, PlanState *source)
{
	if (scan->row_mark == NULL)
		return scan->heap_row != NULL ? fetch_heap_row(scan) : scan->node->ss_ScanTupleSlot;
	if (!scan->row_mark->ermActive)
		return NULL;
	return EvalPlanQualSlot(
		&((LockRowsState *) source)->lr_epqstate, scan->row_mark->relation, scan->row_mark->rti);
}

static void
stage_row(TrackedScan *scan, TupleTableSlot *row, uint64 key_digest)
{
	Size size = offsetof(StagedRow, digests) + scan->column_count * sizeof(uint64);
	StagedRow *staged = MemoryContextAlloc(scan->node->ps.state->es_query_cxt, size);
	uint64 match_digest = scan->matches_by_key ?
							  key_digest :
							  digest_columns(row, scan->match_columns, scan->match_count);
	StagedRow **bucket = &scan->staged[match_digest % STAGED_BUCKET_COUNT];

	staged->match_digest = match_digest;
	staged->key_digest = key_digest;
	for (int i = 0; i < scan->column_count; i++)
		staged->digests[i] = scan->column_reads[i].digest;
	staged->next = *bucket;
	*bucket = staged;
	scan->staged_count++;
}

/* Removes the staged rows with this digest from the hash table, and returns them as a chain. */
static StagedRow *
remove_staged_rows(const TrackedScan *scan, uint64 match_digest)
{
	StagedRow **link = &scan->staged[match_digest % STAGED_BUCKET_COUNT];
	StagedRow *removed = NULL;

	while (*link != NULL)
	{
		StagedRow *row = *link;

		if (row->match_digest != match_digest)
			link = &row->next;
		else
		{
			*link = row->next;
			row->next = removed;
			removed = row;
		}
	}
	return removed;
}

static void
process_source_row(StatementReads *reads, TrackedScan *scan, PlanState *source)
{
	TupleTableSlot *row = get_current_row(scan, source);
	uint64 key_digest;

	if (TupIsNull(row))
		return;

	/* The last column comes first, so that the row is deformed in one call. */
	for (int i = scan->column_count - 1; i >= 0; i--)
	{
		reads->budget -= get_digest_cost(row, scan->columns[i].column);
		if (reads->budget < 0)
			return;
		scan->column_reads[i].digest = digest_column(row, scan->columns[i].column->attnum);
	}

	key_digest = digest_columns(row, scan->table->key, scan->table->key_count);
	if (scan->staged != NULL)
		stage_row(scan, row, key_digest);
	else
		record_row(reads, scan, key_digest, true);
}

static void
process_output_row(StatementReads *reads, TrackedScan *scan, TupleTableSlot *output)
{
	StagedRow *rows;
	StagedRow *next;
	bool is_identified = true;

	if (scan->staged_count == 0)
		return;
	rows = remove_staged_rows(scan, digest_columns(output, scan->match_outputs, scan->match_count));
	if (rows == NULL)
		reads->budget--;

	/* If different rows match the output, the plan may have discarded any of them. */
	for (const StagedRow *row = rows; row != NULL; row = row->next)
		is_identified &= row->key_digest == rows->key_digest;

	for (StagedRow *row = rows; row != NULL; row = next)
	{
		for (int i = 0; i < scan->column_count; i++)
			scan->column_reads[i].digest = row->digests[i];
		record_row(reads, scan, row->key_digest, is_identified);
		next = row->next;
		pfree(row);
		scan->staged_count--;
	}
}

static TupleTableSlot *
execute_wrapped_node(PlanState *node)
{
	GuardStatement *statement = guard_find_statement(node->state);
	StatementReads *reads = statement->observer_state;
	const WrappedNode *wrapped = list_nth(reads->nodes, node->plan->plan_node_id);
	TupleTableSlot *output = wrapped->execute(node);
	ListCell *lc;

	if (wrapped->is_gather && has_worker_reads())
	{
		prepare_first_read(reads);
		receive_worker_reads(&reads->source, wrapped->is_returned && delivers_rows(statement));
	}
	if (TupIsNull(output) || wrapped->is_gather)
		return output;

	prepare_first_read(reads);
	foreach(lc, wrapped->source_scans)
		process_source_row(reads, lfirst(lc), node);
	foreach(lc, wrapped->output_scans)
		process_output_row(reads, lfirst(lc), output);

	if (reads->budget < 0)
	{
		foreach(lc, list_concat_copy(wrapped->source_scans, wrapped->output_scans))
			record_whole_table(statement, lfirst(lc));
		ExecSetExecProcNode(node, wrapped->execute);
	}
	return output;
}

static WrappedNode *
wrap_node(GuardStatement *statement, PlanState *node)
{
	StatementReads *reads = get_statement_reads(statement);
	int id = node->plan->plan_node_id;
	WrappedNode *wrapped;

	while (list_length(reads->nodes) <= id)
		reads->nodes = lappend(reads->nodes, NULL);
	wrapped = list_nth(reads->nodes, id);
	if (wrapped == NULL)
	{
		wrapped = palloc0(sizeof(WrappedNode));
		wrapped->execute = node->ExecProcNodeReal;
		lfirst(list_nth_cell(reads->nodes, id)) = wrapped;
		ExecSetExecProcNode(node, execute_wrapped_node);
	}
	return wrapped;
}

void
watch_source_node(GuardStatement *statement, PlanState *source, TrackedScan *scan)
{
	WrappedNode *wrapped = wrap_node(statement, source);

	wrapped->source_scans = lappend(wrapped->source_scans, scan);
	if (IsA(source, IndexOnlyScanState))
		scan->heap_row =
			table_slot_create(scan->node->ss_currentRelation, &source->state->es_tupleTable);
	scan->column_reads = palloc(scan->column_count * sizeof(ColumnRead));
	for (int i = 0; i < scan->column_count; i++)
		scan->column_reads[i] =
			(ColumnRead){.column_bit = scan->columns[i].column->bit, .table = scan->table->table};
}

void
watch_output_node(GuardStatement *statement, PlanState *output, TrackedScan *scan)
{
	WrappedNode *wrapped = wrap_node(statement, output);

	wrapped->output_scans = lappend(wrapped->output_scans, scan);
	scan->staged = palloc0(STAGED_BUCKET_COUNT * sizeof(StagedRow *));
}

void
watch_gather_node(GuardStatement *statement, PlanState *gather, bool is_returned)
{
	WrappedNode *wrapped = wrap_node(statement, gather);

	prepare_worker_reads();
	wrapped->is_gather = true;
	wrapped->is_returned = is_returned;
}

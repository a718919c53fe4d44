/*-------------------------------------------------------------------------
 *
 * scan_rows.h
 *	  Records the rows that pass through the plan nodes which scans.c has chosen.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_SCAN_ROWS_H
#define IDEM_SCAN_ROWS_H

#include "lost_updates/read_set.h"
#include "lost_updates/tracked_table.h"

typedef struct ScanColumn
{
	const TrackedColumn *column;
	bool is_returned; /* as in ColumnRead */
} ScanColumn;

/* A scan that reads guarded columns. */
typedef struct TrackedScan
{
	ScanState *node;
	const TrackedTable *table;
	int column_count;
	ScanColumn *columns;
	uint64 column_mask;
	ExecRowMark *row_mark;	  /* for FOR UPDATE and the like, or NULL */
	TupleTableSlot *heap_row; /* for an index-only scan, or NULL */

	/* For staging: the columns that reach the output node, in the table and in that output. */
	bool matches_by_key;
	int match_count;
	AttrNumber match_columns[INDEX_MAX_KEYS];
	AttrNumber match_outputs[INDEX_MAX_KEYS];

	/* Private to scan_rows.c */
	ColumnRead *column_reads;
	struct StagedRow **staged; /* hash buckets, or NULL if the reads are not staged */
	int staged_count;
} TrackedScan;

/* Records the scan's row whenever "source", the scan or its LockRows, returns one. */
extern void watch_source_node(GuardStatement *statement, PlanState *source, TrackedScan *scan);

/* Defers those reads until "output" returns a row with the same values in match_columns. */
extern void watch_output_node(GuardStatement *statement, PlanState *output, TrackedScan *scan);

/* is_returned is true if the client gets all of the node's output. */
extern void watch_gather_node(GuardStatement *statement, PlanState *gather, bool is_returned);

/* Records a read of the scan's columns in every row. */
extern void record_whole_table(GuardStatement *statement, const TrackedScan *scan);

#endif /* IDEM_SCAN_ROWS_H */

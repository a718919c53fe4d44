/*-------------------------------------------------------------------------
 *
 * scan.c
 *	  Reads by primary key that store_fetch() cannot do: ranges, and uncommitted versions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "utils/fmgroids.h"
#include "utils/snapmgr.h"

#include "store/route.h"
#include "store/scan.h"

static void
init_text_keys(ScanKey keys, const NullableDatum *values, int count)
{
	for (int i = 0; i < count; i++)
		ScanKeyInit(&keys[i], i + 1, BTEqualStrategyNumber, F_TEXTEQ, values[i].value);
}

static void
visit_tuple(Relation rel, StoreTable *table, HeapTuple tuple, RowVisitor visit, void *arg)
{
	Row row;

	row.table = table;
	row_from_tuple(&row, tuple, RelationGetDescr(rel));
	visit(&row, arg);
}

static int
scan_index_range(Relation rel,
				 StoreTable *table,
				 const NullableDatum *args,
				 Snapshot snapshot,
				 RowVisitor visit,
				 void *arg)
{
	int nkeys = table->nkeys;
	ScanKeyData keys[INDEX_MAX_KEYS];
	SysScanDesc scan;
	HeapTuple tuple;
	int row_count = 0;

	init_text_keys(keys, args, nkeys - 1);
	ScanKeyInit(
		&keys[nkeys - 1], nkeys, BTGreaterEqualStrategyNumber, F_INT4GE, args[nkeys - 1].value);
	ScanKeyInit(&keys[nkeys], nkeys, BTLessStrategyNumber, F_INT4LT, args[nkeys].value);
	scan = systable_beginscan(rel, RelationGetReplicaIndex(rel), true, snapshot, nkeys + 1, keys);
	for (; HeapTupleIsValid(tuple = systable_getnext(scan)); row_count++)
		visit_tuple(rel, table, tuple, visit, arg);
	systable_endscan(scan);
	return row_count;
}

/*
 * Visits a range of a table whose primary key is text columns and then an int, and returns the
 * row count.  args has the text values, the range's inclusive start and its exclusive end.
 * "query" selects the same rows in SQL, for a table without the direct access path.
 *
 * A Row is valid only during its visit.  SnapshotSelf reads the latest committed versions with
 * no predicate lock, but can miss a row whose update commits during the scan.
 */
int
store_scan_range(StoreQuery *query,
				 const NullableDatum *args,
				 Snapshot snapshot,
				 RowVisitor visit,
				 void *arg)
{
	Relation rel;
	int row_count = 0;
	ListCell *lc;

	/* Opening the table can take a snapshot, which would overwrite an unregistered one. */
	snapshot = snapshot == SnapshotSelf ? snapshot : RegisterSnapshot(snapshot);
	rel = table_open_checked(query->table, AccessShareLock);
	if (table_is_direct(query->table))
		row_count = scan_index_range(rel, query->table, args, snapshot, visit, arg);
	else
	{
		Snapshot mvcc_snapshot = snapshot == SnapshotSelf ? GetLatestSnapshot() : snapshot;

		foreach(lc, run_query(rel, query, args, mvcc_snapshot))
		{
			visit(lfirst(lc), arg);
			row_count++;
		}
	}
	table_close(rel, NoLock);
	if (snapshot != SnapshotSelf)
		UnregisterSnapshot(snapshot);
	return row_count;
}

/* True for a plain local heap.  The table stays locked, so the result holds for the transaction. */
bool
store_can_scan_uncommitted(StoreTable *table)
{
	table_close(table_open_checked(table, AccessShareLock), NoLock);
	return table->state->plain;
}

/*
 * Visits the latest committed version of the row with this all-text key, and the version that an
 * open transaction has written, if any.  Returns that transaction's ID, or InvalidTransactionId.
 * If it commits during the scan, both versions can be missed.
 */
TransactionId
store_scan_uncommitted(const Row *key, RowVisitor visit, void *arg)
{
	Relation rel = table_open_checked(key->table, AccessShareLock);
	int nkeys = key->table->nkeys;
	TransactionId writer = InvalidTransactionId;
	ScanKeyData keys[INDEX_MAX_KEYS];
	SnapshotData dirty;
	SysScanDesc scan;
	HeapTuple tuple;

	Assert(key->table->state->plain);
	InitDirtySnapshot(dirty);
	init_text_keys(keys, key->columns, nkeys);
	scan = systable_beginscan(rel, RelationGetReplicaIndex(rel), true, &dirty, nkeys, keys);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		if (TransactionIdIsValid(dirty.xmin))
			writer = dirty.xmin;
		visit_tuple(rel, key->table, tuple, visit, arg);
	}
	systable_endscan(scan);
	table_close(rel, NoLock);
	return writer;
}

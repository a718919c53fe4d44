/*-------------------------------------------------------------------------
 *
 * latest.c
 *	  Reads rows as last committed, and locks the very version that was read.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/tableam.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/fmgroids.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "store/latest.h"
#include "store/route.h"
#include "txn/transaction.h"
#include "util/compat.h"
#include "util/scan_key.h"

/* As store_query(), for a SELECT that must not miss what was committed after the snapshot. */
List *
store_query_latest(StoreQuery *query, const NullableDatum *args)
{
	Relation rel = table_open_checked(query->table, AccessShareLock);
	List *rows = run_query(rel, query, args, GetLatestSnapshot());

	table_close(rel, NoLock);
	return rows;
}

/*
 * The same for any number of rows, which wait on disk if need be.  What a visit
 * allocates is freed after it.
 */
void
store_visit_latest(StoreQuery *query, const NullableDatum *args, RowVisitor visit, void *arg)
{
	Relation rel = table_open_checked(query->table, AccessShareLock);
	Tuplestorestate *spool = tuplestore_begin_heap(false, false, work_mem);
	TupleDesc desc = spool_query(rel, query, args, spool);
	TupleTableSlot *slot = MakeSingleTupleTableSlot(desc, &TTSOpsMinimalTuple);
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "idem visit", ALLOCSET_DEFAULT_SIZES);

	table_close(rel, NoLock);
	while (tuplestore_gettupleslot(spool, true, false, slot))
	{
		MemoryContext caller = MemoryContextSwitchTo(context);
		Row row;

		CHECK_FOR_INTERRUPTS();
		row_init(&row, query->table);
		row_from_tuple(&row, ExecCopySlotHeapTuple(slot), desc);
		visit(&row, arg);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(context);
	}
	MemoryContextDelete(context);
	ExecDropSingleTupleTableSlot(slot);
	tuplestore_end(spool);
}

static bool
has_uncommitted_version(Relation rel, const Row *row)
{
	Relation index = index_open(RelationGetPrimaryKeyIndex(rel, false), AccessShareLock);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	int nkeys = row->table->nkeys;
	ScanKeyData keys[INDEX_MAX_KEYS];
	SnapshotData dirty;
	IndexScanDesc scan;
	bool found;

	InitDirtySnapshot(dirty);
	init_equality_keys(keys, index);
	for (int i = 0; i < nkeys; i++)
		keys[i].sk_argument = row->columns[index->rd_index->indkey.values[i] - 1].value;
	scan = index_beginscan(rel, index, &dirty, NULL, nkeys, 0, SO_NONE);
	index_rescan(scan, keys, nkeys, NULL, 0);
	found = index_getnext_slot(scan, ForwardScanDirection, slot);

	index_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	index_close(index, NoLock);
	return found && (TransactionIdIsValid(dirty.xmin) || TransactionIdIsValid(dirty.xmax));
}

/* Has another transaction written this key's row, and not yet ended?  Only a plain table can say yes. */
bool
store_is_being_written(Row *row)
{
	Relation rel = table_open_checked(row->table, AccessShareLock);
	bool written = row->table->state->plain && has_uncommitted_version(rel, row);

	table_close(rel, NoLock);
	return written;
}

static List *
scan_primary_key(Relation rel, StoreTable *table, const text *name)
{
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	List *rows = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, 1, BTEqualStrategyNumber, F_TEXTEQ, PointerGetDatum(name));
	scan = systable_beginscan(rel, RelationGetReplicaIndex(rel), true, snapshot, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
	{
		Row *row = palloc(sizeof(Row));

		row_init(row, table);
		row_from_tuple(row, heap_copytuple(tuple), RelationGetDescr(rel));
		row->tid = tuple->t_self;
		rows = lappend(rows, row);
	}
	systable_endscan(scan);
	UnregisterSnapshot(snapshot);
	return rows;
}

/*
 * The rows whose key starts with this text column, in any order.  The query says
 * the same in SQL, for a table that the direct route cannot read.
 */
List *
store_rows_of(StoreQuery *query, const text *name)
{
	Relation rel = table_open_checked(query->table, AccessShareLock);
	List *rows = table_is_direct(query->table) ?
					 scan_primary_key(rel, query->table, name) :
					 store_query_latest(query, &VALUE(PointerGetDatum(name)));

	table_close(rel, NoLock);
	return rows;
}

/*
 * A shortcut for a row that this call has just read: takes STORE_LOCK or
 * STORE_EXCLUSIVE if that needs no wait and the row is still as it was.  False
 * means only that nothing is locked, and that store_fetch() must do it.
 *
 * The statement's snapshot keeps the version from being pruned meanwhile.
 */
bool
store_lock_unchanged(Row *row, int how)
{
	TM_Result result = TM_WouldBlock;
	Relation rel;

	if (!ItemPointerIsValid(&row->tid) || IsolationUsesXactSnapshot() || !ActiveSnapshotSet())
		return false;

	require_writable();
	if (!ConditionalLockRelationOid(row->table->state->relid, RowExclusiveLock))
		return false;
	rel = table_open_checked(row->table, RowExclusiveLock);
	if (row->table->state->plain)
	{
		TupleTableSlot *slot = table_slot_create(rel, NULL);
		LockTupleMode mode = how == STORE_LOCK ? LockTupleNoKeyExclusive : LockTupleExclusive;
		TM_FailureData failure;

		result = table_tuple_lock(rel, &row->tid, SnapshotSelf, slot, GetCurrentCommandId(true), mode, LockWaitSkip, 0, &failure);
		ExecDropSingleTupleTableSlot(slot);
	}
	table_close(rel, NoLock);
	return result == TM_Ok;
}

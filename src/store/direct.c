/*-------------------------------------------------------------------------
 *
 * direct.c
 *	  The store's direct route: table and index access methods, for a plain heap.
 *
 * Writes take the same steps as those of logical replication, so constraints,
 * index entries and TOAST are left to the executor's routines.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/index.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "store/route.h"
#include "util/compat.h"
#include "util/scan_key.h"

#define ROWS_AT_ONCE 64

/*
 * Setting up the executor costs more than a write, so its state is kept.  It
 * holds no resource between calls: the relations are put back each time.
 */
typedef struct DirectState
{
	EState *estate; /* owns the memory of all this */
	ResultRelInfo *info;
	List *indexes;	   /* OIDs, in the order of info's */
	List *primary_key; /* its OID alone, as a list */
	List *arbiters;	   /* and its copy, during REINDEX CONCURRENTLY */
	ScanKeyData keys[INDEX_MAX_KEYS];
} DirectState;

/* A conflict in such an index means that the key is taken. */
static bool
is_unique_on_key(const IndexInfo *index, int nkeys)
{
	bool on_key = index->ii_Unique && index->ii_NumIndexKeyAttrs == nkeys;

	for (int i = 0; on_key && i < nkeys; i++)
		on_key = (index->ii_IndexAttrNumbers[i] <= nkeys);
	return on_key;
}

/* Builds the state under the caller's context, so that an error leaks nothing, and then keeps it. */
static DirectState *
build_state(Relation rel, int nkeys, MemoryContext keeper)
{
	EState *estate = CreateExecutorState();
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	DirectState *direct = palloc0(sizeof(DirectState));
	ResultRelInfo *info = makeNode(ResultRelInfo);

	direct->estate = estate;
	direct->info = info;
	direct->indexes = RelationGetIndexList(rel);
	InitResultRelInfo(info, rel, 0, NULL, 0);
	info->ri_NumIndices = list_length(direct->indexes);
	info->ri_IndexRelationDescs = palloc(info->ri_NumIndices * sizeof(Relation));
	info->ri_IndexRelationInfo = palloc(info->ri_NumIndices * sizeof(IndexInfo *));

	/* As ExecOpenIndices(), whose RowExclusiveLock a mere reader should not take. */
	for (int i = 0; i < info->ri_NumIndices; i++)
	{
		Relation index = index_open(list_nth_oid(direct->indexes, i), AccessShareLock);

		info->ri_IndexRelationInfo[i] = BuildIndexInfo(index);
		if (is_unique_on_key(info->ri_IndexRelationInfo[i], nkeys))
			direct->arbiters = lappend_oid(direct->arbiters, RelationGetRelid(index));
		if (index->rd_index->indisprimary)
		{
			BuildSpeculativeIndexInfo(index, info->ri_IndexRelationInfo[i]);
			init_equality_keys(direct->keys, index);
			direct->primary_key = list_make1_oid(RelationGetRelid(index));
		}
		index_close(index, AccessShareLock);
	}

	Assert(direct->primary_key != NIL);
	MemoryContextSwitchTo(caller);
	MemoryContextSetParent(estate->es_query_cxt, keeper);
	return direct;
}

static DirectState *
direct_state(Relation rel, const Row *row)
{
	TableState *state = row->table->state;

	if (state->direct == NULL)
		state->direct = build_state(rel, row->table->nkeys, state->context);
	return state->direct;
}

/* Looks for the version of the row that the snapshot sees, and notes any trace of its key. */
static bool
scan_for_row(Relation rel, Row *row, Snapshot snapshot, TupleTableSlot *slot)
{
	DirectState *direct = direct_state(rel, row);
	Relation index = index_open(linitial_oid(direct->primary_key), AccessShareLock);
	int nkeys = row->table->nkeys;
	IndexScanDesc scan = index_beginscan(rel, index, snapshot, NULL, nkeys, 0, SO_NONE);
	bool found = false;

	for (int i = 0; i < nkeys; i++)
		direct->keys[i].sk_argument = row->columns[index->rd_index->indkey.values[i] - 1].value;
	index_rescan(scan, direct->keys, nkeys, NULL, 0);

	while (!found && index_getnext_tid(scan, ForwardScanDirection) != NULL)
	{
		ItemPointerData root = scan->xs_heaptid;

		row->unseen = false;
		found = index_fetch_heap(scan, slot);
		if (found)
			recent_remember_root(rel, row, root);
	}

	index_endscan(scan);
	index_close(index, NoLock);
	return found;
}

/*
 * SnapshotSelf sees the latest committed version, at no cost for a snapshot and
 * with no predicate lock, which would make claims of neighboring keys conflict.
 * But it can miss a row whose update commits during the scan.  So a miss is only
 * believed if the index has no entry for the key at all.
 */
static bool
find_latest(Relation rel, Row *row, int how, TupleTableSlot *slot)
{
	Snapshot snapshot;
	bool found;

	if (recent_fetch(rel, row, slot))
		return true;

	row->unseen = true;
	if (scan_for_row(rel, row, SnapshotSelf, slot))
		return true;
	if (row->unseen && (!IsolationIsSerializable() || (how & STORE_WILL_INSERT)))
		return false;

	snapshot = RegisterSnapshot(GetLatestSnapshot());
	found = scan_for_row(rel, row, snapshot, slot);
	UnregisterSnapshot(snapshot);
	return found;
}

/* Locks the row in the slot, and leaves its last version there. */
static TM_Result
lock_row(Relation rel, int how, TupleTableSlot *slot)
{
	static const LockTupleMode modes[] = {
		[STORE_KEY_SHARE] = LockTupleKeyShare,
		[STORE_LOCK] = LockTupleNoKeyExclusive,
		[STORE_EXCLUSIVE] = LockTupleExclusive,
	};
	ItemPointerData tid = slot->tts_tid;
	TM_FailureData failure;

	return table_tuple_lock(rel,
							&tid,
							SnapshotSelf,
							slot,
							GetCurrentCommandId(true),
							modes[how & STORE_LOCK_MASK],
							(how & STORE_SKIP_LOCKED) ? LockWaitSkip : LockWaitBlock,
							TUPLE_LOCK_FLAG_LOCK_UPDATE_IN_PROGRESS | TUPLE_LOCK_FLAG_FIND_LAST_VERSION,
							&failure);
}

static bool
find_and_lock(Relation rel, Row *row, int how, TupleTableSlot *slot)
{
	while (find_latest(rel, row, how, slot))
	{
		TM_Result result = (how & STORE_LOCK_MASK) == STORE_READ ? TM_Ok : lock_row(rel, how, slot);

		if (result == TM_Ok || result == TM_WouldBlock)
			return result == TM_Ok;

		/* It was deleted while we waited, and may be back by now. */
		if (result != TM_Deleted)
			elog(ERROR, "unexpected table_tuple_lock status: %u", result);
		CHECK_FOR_INTERRUPTS();
	}
	return false;
}

/* Reading the version again under the transaction's snapshot also takes the predicate lock. */
static void
check_visible(Relation rel, Row *row, TupleTableSlot *slot)
{
	Snapshot snapshot = RegisterSnapshot(GetTransactionSnapshot());

	if (!table_tuple_fetch_row_version(rel, &row->tid, snapshot, slot))
		report_invisible_row(rel);
	UnregisterSnapshot(snapshot);
}

static bool
direct_fetch(Relation rel, Row *row, int how)
{
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	bool found = find_and_lock(rel, row, how, slot);

	if (found)
	{
		row->tid = slot->tts_tid;
		if (IsolationUsesXactSnapshot())
			check_visible(rel, row, slot);
		row_from_tuple(row, ExecCopySlotHeapTuple(slot), RelationGetDescr(rel));
	}
	ExecDropSingleTupleTableSlot(slot);
	return found;
}

/* Puts the row into a new slot, and checks the table's constraints. */
static TupleTableSlot *
checked_slot(DirectState *direct, Relation rel, const Row *row)
{
	TupleTableSlot *slot = MakeSingleTupleTableSlot(RelationGetDescr(rel), &TTSOpsHeapTuple);

	for (int i = 0; i < slot->tts_tupleDescriptor->natts; i++)
	{
		slot->tts_values[i] = row->columns[i].value;
		slot->tts_isnull[i] = row->columns[i].isnull;
	}
	ExecStoreVirtualTuple(slot);

	direct->info->ri_RelationDesc = rel;
	ExecConstraints(direct->info, slot, direct->estate);
	return slot;
}

static void
open_indexes(DirectState *direct)
{
	for (int i = 0; i < direct->info->ri_NumIndices; i++)
		direct->info->ri_IndexRelationDescs[i] = index_open(list_nth_oid(direct->indexes, i), RowExclusiveLock);
}

static void
close_indexes(DirectState *direct)
{
	for (int i = 0; i < direct->info->ri_NumIndices; i++)
		if (direct->info->ri_IndexRelationDescs[i] != NULL)
			index_close(direct->info->ri_IndexRelationDescs[i], NoLock);
}

static void
insert_index_entries(DirectState *direct, TupleTableSlot *slot, bool update)
{
	list_free(ExecInsertIndexTuples(direct->info, direct->estate, update ? EIIT_IS_UPDATE : 0, slot, NIL, NULL));
}

static void
end_write(DirectState *direct, Row *row, TupleTableSlot *slot)
{
	row->tid = slot->tts_tid;
	ExecDropSingleTupleTableSlot(slot);
	ResetPerTupleExprContext(direct->estate);
}

/* The protocol of INSERT ... ON CONFLICT: false if the key was taken, and the tuple is dead again. */
static bool
insert_speculatively(DirectState *direct, Relation rel, TupleTableSlot *slot)
{
	TransactionId xid = GetCurrentTransactionId();
	uint32 token = SpeculativeInsertionLockAcquire(xid);
	bool conflict = false;

	table_tuple_insert_speculative(rel, slot, GetCurrentCommandId(true), 0, NULL, token);
	list_free(ExecInsertIndexTuples(direct->info, direct->estate, EIIT_NO_DUPE_ERROR, slot, direct->arbiters, &conflict));
	table_tuple_complete_speculative(rel, slot, token, !conflict);
	SpeculativeInsertionLockRelease(xid);
	return !conflict;
}

/* Waits for any twin, and says whether the key is free afterwards. */
static bool
key_is_free(DirectState *direct, TupleTableSlot *slot)
{
	ItemPointerData conflict;
	ItemPointerData none;

	ItemPointerSetInvalid(&none);
	return ExecCheckIndexConstraints(
		direct->info, slot, direct->estate, &conflict, &none, direct->primary_key);
}

/*
 * ON CONFLICT checks the index before it inserts.  Our caller has just looked for
 * the key and not found it, so we check only after an insert has met a conflict.
 */
static bool
direct_insert_if_absent(Relation rel, Row *row)
{
	DirectState *direct = direct_state(rel, row);
	TupleTableSlot *slot = checked_slot(direct, rel, row);
	bool inserted;

	open_indexes(direct);
	while (!(inserted = insert_speculatively(direct, rel, slot)) && key_is_free(direct, slot))
		CHECK_FOR_INTERRUPTS();
	close_indexes(direct);
	end_write(direct, row, slot);
	return inserted;
}

static void
direct_insert(Relation rel, Row *row)
{
	DirectState *direct = direct_state(rel, row);
	TupleTableSlot *slot = checked_slot(direct, rel, row);

	simple_table_tuple_insert(rel, slot);
	open_indexes(direct);
	insert_index_entries(direct, slot, false);
	close_indexes(direct);
	end_write(direct, row, slot);
}

/* Inserts the entries of rows that are in the heap already into the nth index, in its order. */
static void
insert_sorted_entries(DirectState *direct, Relation rel, int n, Row *rows, int count)
{
	Relation index = index_open(list_nth_oid(direct->indexes, n), RowExclusiveLock);
	IndexInfo *info = direct->info->ri_IndexRelationInfo[n];
	IndexUniqueCheck check = info->ii_Unique ? UNIQUE_CHECK_YES : UNIQUE_CHECK_NO;
	int *order = sort_rows(rows, count, info->ii_IndexAttrNumbers, info->ii_NumIndexKeyAttrs);
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	for (int i = 0; i < count; i++)
	{
		Row *row = &rows[order[i]];

		CHECK_FOR_INTERRUPTS();
		for (int j = 0; j < info->ii_NumIndexAttrs; j++)
		{
			values[j] = row->columns[info->ii_IndexAttrNumbers[j] - 1].value;
			nulls[j] = row_is_null(row, info->ii_IndexAttrNumbers[j] - 1);
		}
		(void) index_insert(index, values, nulls, &row->tid, rel, check, false, info);
	}
	pfree(order);
	index_close(index, NoLock);
}

/* The executor evaluates a predicate or an exclusion constraint, and skips an unready index. */
static bool
can_insert_sorted(const DirectState *direct, int n)
{
	const IndexInfo *info = direct->info->ri_IndexRelationInfo[n];

	return info->ii_ReadyForInserts && info->ii_Predicate == NIL && info->ii_ExclusionOps == NULL;
}

/*
 * As COPY does it: a page is locked and logged once for all the rows that go there.  The heap
 * gets the rows in the given order, and each index in its own, which touches its pages in sequence.
 */
static void
direct_insert_all(Relation rel, Row *rows, int count)
{
	DirectState *direct = direct_state(rel, rows);
	Relation *indexes = direct->info->ri_IndexRelationDescs;

	open_indexes(direct);
	for (int i = 0; i < direct->info->ri_NumIndices; i++)
	{
		if (!can_insert_sorted(direct, i))
			continue;
		index_close(indexes[i], NoLock);
		indexes[i] = NULL;
	}
	for (Row *next = rows; next < rows + count; next += ROWS_AT_ONCE)
	{
		TupleTableSlot *slots[ROWS_AT_ONCE];
		int n = Min(rows + count - next, ROWS_AT_ONCE);

		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < n; i++)
			slots[i] = checked_slot(direct, rel, &next[i]);
		table_multi_insert(rel, slots, n, GetCurrentCommandId(true), 0, NULL);
		for (int i = 0; i < n; i++)
		{
			insert_index_entries(direct, slots[i], false);
			end_write(direct, &next[i], slots[i]);
		}
	}
	close_indexes(direct);

	for (int i = 0; i < direct->info->ri_NumIndices; i++)
		if (can_insert_sorted(direct, i))
			insert_sorted_entries(direct, rel, i, rows, count);
}

/*
 * Adds the primary key's entry with no check for a duplicate, and takes that index
 * out of the executor's list.  The check would visit every version that this
 * transaction has made of the row, and so N updates would take N^2 steps.
 */
static void
index_unchanged_key(DirectState *direct, Relation rel, TupleTableSlot *slot)
{
	Datum values[INDEX_MAX_KEYS];
	bool nulls[INDEX_MAX_KEYS];

	for (int i = 0; i < direct->info->ri_NumIndices; i++)
	{
		Relation index = direct->info->ri_IndexRelationDescs[i];
		IndexInfo *info = direct->info->ri_IndexRelationInfo[i];

		if (!index->rd_index->indisprimary)
			continue;
		FormIndexDatum(info, slot, direct->estate, values, nulls);
		(void) index_insert(index, values, nulls, &slot->tts_tid, rel, UNIQUE_CHECK_NO, true, info);
		index_close(index, NoLock);
		direct->info->ri_IndexRelationDescs[i] = NULL;
	}
}

/* Most updates stay on their page, and then no index needs opening. */
static void
direct_update(Relation rel, Row *row)
{
	DirectState *direct = direct_state(rel, row);
	TupleTableSlot *slot = checked_slot(direct, rel, row);
	TU_UpdateIndexes moved;

	Assert(ItemPointerIsValid(&row->tid));
	CheckCmdReplicaIdentity(rel, CMD_UPDATE);
	simple_table_tuple_update(rel, &row->tid, slot, SnapshotSelf, &moved);
	if (moved)
	{
		open_indexes(direct);
		if (row->table->long_lived)
			index_unchanged_key(direct, rel, slot);
		insert_index_entries(direct, slot, true);
		close_indexes(direct);
		recent_remember_root(rel, row, slot->tts_tid);
	}
	recent_remember(rel, row->table, slot);
	end_write(direct, row, slot);
}

/* What ExecSimpleRelationDelete() does, without the executor's state, since a delete touches no index. */
static void
direct_delete(Relation rel, Row *row)
{
	Assert(ItemPointerIsValid(&row->tid));
	CheckCmdReplicaIdentity(rel, CMD_DELETE);
	simple_table_tuple_delete(rel, &row->tid, SnapshotSelf);
}

const StoreRoute direct_route = {
	.fetch = direct_fetch,
	.insert_if_absent = direct_insert_if_absent,
	.insert = direct_insert,
	.insert_all = direct_insert_all,
	.update = direct_update,
	.remove = direct_delete,
};

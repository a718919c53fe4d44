/*-------------------------------------------------------------------------
 *
 * row_versions.c
 *	  Compares the row that an UPDATE replaces with the version that a snapshot sees.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am_d.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

#include "guard/guard.h"
#include "util/compat.h"
#include "util/scan_key.h"

/* Builds scan keys for the row's entry in the index.  Returns their count, or 0 if it is no btree. */
static int
make_scan_keys(Oid index_id, TupleTableSlot *row, ScanKey keys)
{
	Relation index = index_open(index_id, AccessShareLock);
	int count = index->rd_rel->relam == BTREE_AM_OID ? IndexRelationGetNumberOfKeyAttributes(index) : 0;

	if (count > 0)
		init_equality_keys(keys, index);
	for (int i = 0; i < count; i++)
	{
		bool isnull;

		keys[i].sk_attno = index->rd_index->indkey.values[i];
		keys[i].sk_argument = slot_getattr(row, keys[i].sk_attno, &isnull);
	}
	index_close(index, NoLock);
	return count;
}

static bool
has_same_value(TupleTableSlot *a, TupleTableSlot *b, AttrNumber column)
{
	Form_pg_attribute attribute = TupleDescAttr(a->tts_tupleDescriptor, column - 1);
	NullableDatum x;
	NullableDatum y;

	x.value = slot_getattr(a, column, &x.isnull);
	y.value = slot_getattr(b, column, &y.isnull);
	if (x.isnull || y.isnull)
		return x.isnull == y.isnull;
	return datum_image_eq(x.value, y.value, attribute->attbyval, attribute->attlen);
}

/*
 * Returns true if the update chain from tid leads to the trigger's old row, and the
 * column has the same value in every version.  The caller's snapshot sees the version
 * at tid, and so keeps the chain from being pruned.
 */
static bool
is_unchanged_in_chain(const TriggerData *data, AttrNumber column, ItemPointerData tid)
{
	TupleTableSlot *version = table_slot_create(data->tg_relation, NULL);
	TransactionId updater = InvalidTransactionId;
	bool is_old_row = false;

	while (!is_old_row && table_tuple_fetch_row_version(data->tg_relation, &tid, SnapshotAny, version))
	{
		HeapTupleHeader header = ExecFetchSlotHeapTuple(version, false, NULL)->t_data;

		CHECK_FOR_INTERRUPTS();
		if (TransactionIdIsValid(updater) && !TransactionIdEquals(updater, HeapTupleHeaderGetXmin(header)))
			break;
		is_old_row = ItemPointerEquals(&tid, &data->tg_trigtuple->t_self);

		/* Only a deleted row ends the chain early; its t_ctid may be left from an aborted update. */
		if (!has_same_value(data->tg_trigslot, version, column) ||
			HeapTupleHeaderIndicatesMovedPartitions(header) ||
			ItemPointerEquals(&tid, &header->t_ctid) || (header->t_infomask & HEAP_XMAX_INVALID) ||
			HEAP_XMAX_IS_LOCKED_ONLY(header->t_infomask))
			break;
		updater = HeapTupleHeaderGetUpdateXid(header);
		tid = header->t_ctid;
	}
	ExecDropSingleTupleTableSlot(version);
	return is_old_row;
}

/*
 * Returns true if another transaction has changed the column of the trigger's old row
 * since the snapshot, which must be active or registered.  It also returns true if the
 * row was changed and its earlier version cannot be found by primary key.  Only a heap
 * has the row headers that this needs, so on other storage it returns false.
 */
bool
guard_column_changed_since(const TriggerData *data, AttrNumber column, Snapshot snapshot)
{
	Relation rel = data->tg_relation;
	TransactionId writer = HeapTupleHeaderGetXmin(data->tg_trigtuple->t_data);
	ScanKeyData keys[INDEX_MAX_KEYS];
	int key_count;
	Oid index_id;
	SysScanDesc scan;
	HeapTuple visible;
	bool is_unchanged = false;

	if (!guard_on_heap(rel) || !XidInMVCCSnapshot(writer, snapshot) ||
		TransactionIdIsCurrentTransactionId(writer))
		return false;
	index_id = guard_primary_key(rel);
	key_count = OidIsValid(index_id) ? make_scan_keys(index_id, data->tg_trigslot, keys) : 0;
	if (key_count == 0)
		return true;

	/* A deferred key can have several rows. */
	scan = systable_beginscan(rel, index_id, true, snapshot, key_count, keys);
	while (!is_unchanged && HeapTupleIsValid(visible = systable_getnext(scan)))
		is_unchanged = is_unchanged_in_chain(data, column, visible->t_self);
	systable_endscan(scan);
	return !is_unchanged;
}

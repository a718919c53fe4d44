/*-------------------------------------------------------------------------
 *
 * recent.c
 *	  Remembers where this transaction last saw a row, to spare the index a search.
 *
 * It also keeps a long transaction linear.  None of its row versions can be
 * pruned, and the index leads to the newest only through all the others, so N
 * calls on one row would take N^2 steps.
 *
 * A remembered tid, or "place", is only a hint: the tuple there is used only if it
 * has the key and is the latest version.  So rollbacks and hash collisions need no
 * care.  Places are forgotten when the transaction ends, because only a search
 * through the index prunes the page, and rows that are updated often need that.
 *
 * For a long-lived table we also remember, across transactions, the "root" to which
 * the index leads: the start of a row's versions on one page.  A fetch from there
 * prunes the page as the search would.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/tableam.h"
#include "access/xact.h"
#include "common/hashfn.h"
#include "storage/bufmgr.h"
#include "storage/smgr.h"
#include "utils/datum.h"
#include "utils/snapmgr.h"

#include "store/route.h"
#include "util/compat.h"

#define PLACES 4096
#define ROOTS 131072

typedef struct Place
{
	TimestampTz transaction;
	ItemPointerData tid;
} Place;

static Place places[PLACES];
static ItemPointerData roots[ROOTS];
static TimestampTz last_transaction = 0;

static uint32
hash_key(Relation rel, const NullableDatum *key, int nkeys)
{
	uint32 hash = RelationGetRelid(rel);

	for (int i = 0; i < nkeys; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(rel), i);

		hash = hash_combine(hash, datum_image_hash(key[i].value, column->attbyval, column->attlen));
	}
	return hash;
}

/* Notes the place of a tuple that was just updated, or met in a scan. */
void
recent_remember(Relation rel, const StoreTable *table, TupleTableSlot *slot)
{
	NullableDatum key[INDEX_MAX_KEYS];

	slot_getsomeattrs(slot, table->nkeys);
	for (int i = 0; i < table->nkeys; i++)
		key[i] = VALUE(slot->tts_values[i]);

	last_transaction = GetCurrentTransactionStartTimestamp();
	places[hash_key(rel, key, table->nkeys) % PLACES] = (Place){last_transaction, slot->tts_tid};
}

void
recent_remember_root(Relation rel, const Row *row, ItemPointerData root)
{
	if (row->table->long_lived)
		roots[hash_key(rel, row->columns, row->table->nkeys) % ROOTS] = root;
}

/*
 * The table may have shrunk after a rollback.  Shrinking resets the block that
 * inserts go to, so a block up to that one exists, and we save a system call.
 */
static bool
block_exists(Relation rel, ItemPointerData tid)
{
	BlockNumber target = RelationGetTargetBlock(rel);
	BlockNumber block = ItemPointerGetBlockNumberNoCheck(&tid);

	return ItemPointerIsValid(&tid) &&
		   ((BlockNumberIsValid(target) && block <= target) || block < RelationGetNumberOfBlocks(rel));
}

static bool
has_key_of(const Row *row, TupleTableSlot *slot)
{
	slot_getsomeattrs(slot, row->table->nkeys);
	for (int i = 0; i < row->table->nkeys; i++)
	{
		Form_pg_attribute column = TupleDescAttr(slot->tts_tupleDescriptor, i);

		if (!datum_image_eq(slot->tts_values[i], row->columns[i].value, column->attbyval, column->attlen))
			return false;
	}
	return true;
}

static bool
is_at(Relation rel, const Row *row, ItemPointerData tid, TupleTableSlot *slot)
{
	return block_exists(rel, tid) && table_tuple_fetch_row_version(rel, &tid, SnapshotSelf, slot) && has_key_of(row, slot);
}

static bool
is_below(Relation rel, const Row *row, ItemPointerData root, TupleTableSlot *slot)
{
	IndexFetchTableData *fetch;
	bool more = false;
	bool found;

	if (!block_exists(rel, root))
		return false;
	fetch = table_index_fetch_begin(rel, SO_NONE);
	found = table_index_fetch_tuple(fetch, &root, SnapshotSelf, slot, &more, NULL);
	table_index_fetch_end(fetch);
	return found && has_key_of(row, slot);
}

/* True if the row's latest version is now in the slot.  False says nothing about the row. */
bool
recent_fetch(Relation rel, const Row *row, TupleTableSlot *slot)
{
	TimestampTz transaction = GetCurrentTransactionStartTimestamp();
	uint32 hash;

	/* The row's own tid is valid if this call has fetched it before. */
	if (is_at(rel, row, row->tid, slot))
		return true;
	if (last_transaction != transaction && !row->table->long_lived)
		return false;

	hash = hash_key(rel, row->columns, row->table->nkeys);
	if (places[hash % PLACES].transaction == transaction && is_at(rel, row, places[hash % PLACES].tid, slot))
		return true;
	return row->table->long_lived && is_below(rel, row, roots[hash % ROOTS], slot);
}

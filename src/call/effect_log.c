/*-------------------------------------------------------------------------
 *
 * effect_log.c
 *	  The side effects of a statement that no row has accounted for yet.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "call/effect_log.h"

/* The effects of the buffered rows that have one hash, which cannot be told apart. */
typedef struct BufferedRows
{
	uint64 hash;
	List *effect_indexes;
	int next; /* each fetch takes the next of them, in a cycle */
	char status;
} BufferedRows;

#define SH_PREFIX row_map
#define SH_ELEMENT_TYPE BufferedRows
#define SH_KEY_TYPE uint64
#define SH_KEY hash
#define SH_HASH_KEY(table, key) ((uint32) (key))
#define SH_EQUAL(table, a, b) ((a) == (b))
#define SH_SCOPE static inline pg_attribute_unused()
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

#define INDEX_OF(log, id) ((int) ((id) - (log)->last_removed_id - 1))
#define ID_OF(log, index) ((log)->last_removed_id + 1 + (index))

static EffectId
append_entry(EffectLog *log, Effect entry)
{
	if (log->count == log->capacity)
	{
		Size size = (log->capacity = Max(4, 2 * log->capacity)) * sizeof(Effect);

		log->entries = log->entries ? repalloc(log->entries, size) :
									  MemoryContextAlloc(log->context, size);
	}
	log->entries[log->count] = entry;
	return ID_OF(log, log->count++);
}

/* Adds a pending side effect.  Consecutive calls return consecutive ids. */
EffectId
effect_add(EffectLog *log, Oid function, PlanState *holder)
{
	log->pending_count++;
	return append_entry(log, (Effect){.function = function, .is_pending = true, .holder = holder});
}

/* Returns the entry, valid until the log changes, or NULL if it is not pending. */
Effect *
effect_get_pending(const EffectLog *log, EffectId id)
{
	Effect *entry = id > log->last_removed_id ? &log->entries[INDEX_OF(log, id)] : NULL;

	return entry != NULL && entry->is_pending ? entry : NULL;
}

/* Returns an id for what is pending of both.  Pass a set that grows repeatedly as "a". */
EffectId
effect_union(EffectLog *log, EffectId a, EffectId b)
{
	Effect *entry = effect_get_pending(log, b);

	if (entry == NULL || a == b)
		return a;
	if (effect_get_pending(log, a) == NULL)
		return b;
	return append_entry(log, (Effect){InvalidOid, INDEX_OF(log, a), INDEX_OF(log, b), true, entry->holder});
}

static void
accept_entry(EffectLog *log, Effect *entry)
{
	check_stack_depth();
	for (; entry->is_pending; entry = &log->entries[entry->left])
	{
		entry->is_pending = false;
		if (OidIsValid(entry->function))
		{
			log->pending_count--;
			return;
		}
		accept_entry(log, &log->entries[entry->right]);
	}
}

/* Records that a row with these effects was returned, written or aggregated. */
void
effect_accept(EffectLog *log, EffectId id)
{
	Effect *entry = effect_get_pending(log, id);

	if (entry == NULL)
		return;
	accept_entry(log, entry);
	if (log->pending_count == 0)
	{
		log->last_removed_id += log->count;
		log->count = 0;
		if (log->rows != NULL)
			MemoryContextReset(log->row_context);
		log->rows = NULL;
	}
}

/* Returns the first pending effect, with the last node that held a row with it. */
Effect
effect_find_orphan(const EffectLog *log)
{
	int index = 0;
	Effect orphan;

	Assert(log->pending_count > 0);
	while (!log->entries[index].is_pending || !OidIsValid(log->entries[index].function))
		index++;
	orphan = log->entries[index];
	for (int i = index + 1; i < log->count; i++)
	{
		const Effect *entry = &log->entries[i];

		if (!OidIsValid(entry->function) && (entry->left == index || entry->right == index))
		{
			orphan.holder = entry->holder;
			index = i;
		}
	}
	return orphan;
}

/*
 * Stores the pending effects of a row that enters a buffer.  If is_group, the rows with
 * this hash leave the buffer as one row.
 */
void
effect_store_row(EffectLog *log, uint64 row_hash, EffectId id, bool is_group)
{
	MemoryContext caller;
	BufferedRows *rows;
	bool found;

	if (log->row_context == NULL)
		log->row_context = AllocSetContextCreate(log->context, "idem rows", ALLOCSET_DEFAULT_SIZES);
	caller = MemoryContextSwitchTo(log->row_context);
	if (log->rows == NULL)
		log->rows = row_map_create(log->row_context, 8, NULL);

	rows = row_map_insert(log->rows, row_hash, &found);
	if (!found)
	{
		rows->effect_indexes = list_make1_int(INDEX_OF(log, id));
		rows->next = 0;
	}
	else if (is_group)
	{
		id = effect_union(log, ID_OF(log, linitial_int(rows->effect_indexes)), id);
		linitial_int(rows->effect_indexes) = INDEX_OF(log, id);
	}
	else
		rows->effect_indexes = lappend_int(rows->effect_indexes, INDEX_OF(log, id));
	MemoryContextSwitchTo(caller);
}

/* Returns the effects of a row that leaves a buffer, which it can do any number of times. */
EffectId
effect_fetch_row(EffectLog *log, uint64 row_hash)
{
	BufferedRows *rows = log->rows != NULL ? row_map_lookup(log->rows, row_hash) : NULL;

	if (rows == NULL)
		return 0;
	if (rows->next == list_length(rows->effect_indexes))
		rows->next = 0;
	return ID_OF(log, list_nth_int(rows->effect_indexes, rows->next++));
}

/*-------------------------------------------------------------------------
 *
 * related.c
 *	  Records the keys that a transaction uses, so that a request can be traced to its work.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/memutils.h"

#include "txn/related.h"
#include "util/clock.h"
#include "util/value.h"

/* Later keys are not recorded, so that bulk work needs no memory. */
#define MAX_RELATED_KEYS 16

/* A feature, a scope and a key. */
#define FIELD_COUNT 3

typedef struct RelatedKey
{
	Datum fields[FIELD_COUNT]; /* text, in TopTransactionContext */
	int64 time;				   /* in the unit of an attempt */
	SubTransactionId subtransaction;
} RelatedKey;

static RelatedKey keys[MAX_RELATED_KEYS];
static int key_count = 0;

static void
truncate_keys(int new_count)
{
	for (; key_count > new_count; key_count--)
		for (int i = 0; i < FIELD_COUNT; i++)
			pfree(DatumGetPointer(keys[key_count - 1].fields[i]));
}

static void
handle_xact_event(XactEvent event, void *arg)
{
	key_count = 0;
}

static void
handle_subxact_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	while (event == SUBXACT_EVENT_ABORT_SUB && key_count > 0 &&
		   keys[key_count - 1].subtransaction >= id)
		truncate_keys(key_count - 1);
}

/* Records that this transaction has used a key, as new or as a replay. */
void
related_add_key(const char *feature, const text *scope, const text *key)
{
	static bool callbacks_registered = false;
	MemoryContext caller_context;

	if (!callbacks_registered)
	{
		RegisterXactCallback(handle_xact_event, NULL);
		RegisterSubXactCallback(handle_subxact_event, NULL);
		callbacks_registered = true;
	}
	if (key_count == MAX_RELATED_KEYS)
		return;

	caller_context = MemoryContextSwitchTo(TopTransactionContext);
	keys[key_count] = (RelatedKey){
		{CStringGetTextDatum(feature),
		 PointerGetDatum(DatumGetTextPCopy(PointerGetDatum(scope))),
		 PointerGetDatum(DatumGetTextPCopy(PointerGetDatum(key)))},
		clock_next_fence(0, clock_now()),
		GetCurrentSubTransactionId(),
	};
	key_count++;
	MemoryContextSwitchTo(caller_context);
}

/*
 * Removes the keys that were recorded since "attempt" was issued.  Returns them as a text[] of
 * feature, scope and key for each, or NULL if there are none.
 */
NullableDatum
related_remove_keys(int64 attempt)
{
	Datum elements[MAX_RELATED_KEYS * FIELD_COUNT];
	int element_count = 0;
	int first = key_count;
	ArrayType *array;

	while (first > 0 && keys[first - 1].time >= attempt)
		first--;
	if (first == key_count)
		return NULL_VALUE;

	for (int i = first; i < key_count; i++)
		for (int j = 0; j < FIELD_COUNT; j++)
			elements[element_count++] = keys[i].fields[j];
	array = construct_array(elements, element_count, TEXTOID, -1, false, TYPALIGN_INT);
	truncate_keys(first);
	return POINTER_VALUE(array);
}

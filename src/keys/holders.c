/*-------------------------------------------------------------------------
 *
 * holders.c
 *	  Shows which process holds an uncommitted claim.
 *
 * Other sessions cannot see such a claim's row, and pg_locks has only a hash of
 * its key.  So each backend lists its transaction's first claims in shared memory.
 * The list is only for diagnosis: no outcome depends on it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/spin.h"
#include "utils/builtins.h"

#include "call/args.h"
#include "call/function.h"
#include "call/result.h"
#include "keys/holders.h"
#include "util/clock.h"
#include "util/compat.h"
#include "util/shared.h"

#define MAX_HELD_KEYS 8

typedef struct HeldKey
{
	char scope[MAX_NAME_BYTES + 1];
	char key[MAX_NAME_BYTES + 1];
	TimestampTz since;
	SubTransactionId subtransaction_id;
} HeldKey;

/* Only its own backend writes a Holder, so that backend reads it without the mutex. */
typedef struct Holder
{
	slock_t mutex;
	int pid;
	Oid database;
	int key_count;
	HeldKey keys[MAX_HELD_KEYS]; /* oldest first */
} Holder;

/* Indexed by process number. */
static Holder *holders = NULL;

static void
init_holders(void *area, Size size)
{
	for (int index = 0; index < MaxBackends; index++)
		SpinLockInit(&((Holder *) area)[index].mutex);
}

static void
attach_holders(void)
{
	if (holders == NULL)
		holders = shared_attach("holders", sizeof(Holder), MaxBackends * sizeof(Holder), init_holders);
}

/* Lists a key that the current subtransaction has claimed, unless the list is full. */
void
publish_held_key(const text *scope, const text *key)
{
	HeldKey held = {.since = clock_now(), .subtransaction_id = GetCurrentSubTransactionId()};
	Holder *holder;

	attach_holders();
	holder = &holders[MyProcNumber];
	if (holder->key_count == MAX_HELD_KEYS)
		return;
	text_to_cstring_buffer(scope, held.scope, sizeof(held.scope));
	text_to_cstring_buffer(key, held.key, sizeof(held.key));

	SpinLockAcquire(&holder->mutex);
	holder->pid = MyProcPid;
	holder->database = MyDatabaseId;
	holder->keys[holder->key_count++] = held;
	SpinLockRelease(&holder->mutex);
}

/*
 * Removes the keys that were claimed in subtransaction first_id or a later one.
 * Pass TopSubTransactionId at the end of a transaction.
 */
void
retract_held_keys(SubTransactionId first_id)
{
	Holder *holder = holders != NULL ? &holders[MyProcNumber] : NULL;

	if (holder == NULL || holder->key_count == 0)
		return;
	SpinLockAcquire(&holder->mutex);
	while (holder->key_count > 0 && holder->keys[holder->key_count - 1].subtransaction_id >= first_id)
		holder->key_count--;
	SpinLockRelease(&holder->mutex);
}

IDEM_FUNCTION(held_keys, 0)
{
	attach_holders();
	result_start_set(fcinfo);
	for (int index = 0; index < MaxBackends; index++)
	{
		Holder copy;

		SpinLockAcquire(&holders[index].mutex);
		memcpy(&copy, &holders[index], offsetof(Holder, keys) + holders[index].key_count * sizeof(HeldKey));
		SpinLockRelease(&holders[index].mutex);

		for (int n = 0; copy.database == MyDatabaseId && n < copy.key_count; n++)
			result_add_row(fcinfo,
						   STRING_VALUE(copy.keys[n].scope),
						   STRING_VALUE(copy.keys[n].key),
						   INT_VALUE(copy.pid),
						   TIME_VALUE(copy.keys[n].since));
	}
	return (Datum) 0;
}

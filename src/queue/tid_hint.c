/*-------------------------------------------------------------------------
 *
 * tid_hint.c
 *	  Caches the TID of each running message, so that its ack needs no index search.
 *
 * The hints are in shared memory, because a worker usually acks on another connection
 * than it dequeued on.  They are indexed by attempt, which is a time in microseconds.
 * The store uses a TID only if the tuple there is the latest version of the row (see
 * store/recent.c), so collisions and rollbacks are harmless.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "port/atomics.h"

#include "queue/message.h"
#include "util/shared.h"

#define HINT_COUNT 65536

static pg_atomic_uint64 *hints = NULL;

static void
init_hints(void *area, Size size)
{
	for (int i = 0; i < HINT_COUNT; i++)
		pg_atomic_init_u64((pg_atomic_uint64 *) area + i, 0); /* an invalid TID */
}

static pg_atomic_uint64 *
get_hint(int64 attempt)
{
	if (hints == NULL)
		hints = shared_attach("tid hints", sizeof(*hints), HINT_COUNT * sizeof(*hints), init_hints);
	return &hints[(uint64) attempt % HINT_COUNT];
}

/* For a running message that was just written. */
void
tid_hint_save(const Row *message)
{
	uint64 hint = 0;

	memcpy(&hint, &message->tid, sizeof(ItemPointerData));
	pg_atomic_write_u64(get_hint(row_bigint(message, MSG_ATTEMPT)), hint);
}

/* For a message that is about to be fetched, and is expected to be running under this attempt. */
void
tid_hint_load(Row *message, int64 attempt)
{
	uint64 hint = pg_atomic_read_u64(get_hint(attempt));

	memcpy(&message->tid, &hint, sizeof(ItemPointerData));
}

/*-------------------------------------------------------------------------
 *
 * wakeup.c
 *	  Wakes a waiting dequeue when a message of its queue becomes due.
 *
 * Each backend has a slot in shared memory.  A waiter publishes its queue there before
 * it scans.  A writer reads the slots after its commit has become visible, and lowers
 * the wakeup time of those that wait for its queue.  So either the scan sees the commit,
 * or the writer sees the slot.  A hash collision only costs a scan.
 *
 * NOTIFY would serialize the producers' commits, and LISTEN does not work behind a
 * transaction pooler.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "libpq/libpq.h"
#include "miscadmin.h"
#include "port/atomics.h"
#include "storage/latch.h"
#include "storage/proc.h"

#include "call/xact_callbacks.h"
#include "queue/wakeup.h"
#include "txn/wait.h"
#include "util/compat.h"
#include "util/shared.h"
#include "util/value.h"

/* A transaction that writes to more queues wakes every waiter. */
#define MAX_WRITTEN_QUEUES 16

#define NO_QUEUE 0

typedef struct WaiterSlot
{
	pg_atomic_uint64 queue_hash;
	pg_atomic_uint64 wake_at; /* a TimestampTz: the earliest due time that writers have reported */
} WaiterSlot;

typedef struct Waiters
{
	pg_atomic_uint32 slot_count;			 /* the slots from this index on have never been used */
	WaiterSlot slots[FLEXIBLE_ARRAY_MEMBER]; /* by process number */
} Waiters;

typedef struct WrittenQueue
{
	uint64 hash;
	TimestampTz due;
} WrittenQueue;

static Waiters *waiters = NULL;

/* The state of the current transaction */
static WrittenQueue written_queues[MAX_WRITTEN_QUEUES];
static int written_count = 0;
static bool has_overflowed = false;
static bool has_rolled_back = false;
static bool is_subscribed = false;

static void
init_waiters(void *area, Size size)
{
	Waiters *shared = area;

	pg_atomic_init_u32(&shared->slot_count, 0);
	for (int i = 0; i < MaxBackends; i++)
	{
		pg_atomic_init_u64(&shared->slots[i].queue_hash, NO_QUEUE);
		pg_atomic_init_u64(&shared->slots[i].wake_at, DT_NOEND);
	}
}

static void
attach_waiters(void)
{
	if (waiters == NULL)
		waiters = shared_attach("waiters",
								sizeof(WaiterSlot),
								offsetof(Waiters, slots) + MaxBackends * sizeof(WaiterSlot),
								init_waiters);
}

static uint64
hash_queue(const text *queue)
{
	return hash_text(queue, MyDatabaseId) | 1; /* never NO_QUEUE */
}

/*
 * Records a write to a message that leaves it due at this time, which may be infinite.
 * If the write is rolled back, the message may be due at once.
 */
void
wakeup_at_commit(const text *queue, TimestampTz due)
{
	uint64 hash = hash_queue(queue);

	attach_waiters(); /* it can fail, so it cannot be left until after the commit */
	for (int i = 0; i < written_count; i++)
	{
		if (written_queues[i].hash == hash)
		{
			written_queues[i].due = Min(written_queues[i].due, due);
			return;
		}
	}
	if (written_count < MAX_WRITTEN_QUEUES)
		written_queues[written_count++] = (WrittenQueue){hash, due};
	else
		has_overflowed = true;
}

/* When the waiters for this queue must scan again, now that the transaction has ended. */
static TimestampTz
get_wakeup_time(uint64 hash)
{
	for (int i = 0; i < written_count; i++)
		if (written_queues[i].hash == hash)
			return has_rolled_back ? DT_NOBEGIN : written_queues[i].due;
	return has_overflowed ? DT_NOBEGIN : DT_NOEND;
}

static void
wake_waiters(void)
{
	uint32 slot_count;

	pg_memory_barrier();
	slot_count = pg_atomic_read_u32(&waiters->slot_count);
	for (uint32 i = 0; i < slot_count; i++)
	{
		WaiterSlot *slot = &waiters->slots[i];
		uint64 hash = pg_atomic_read_u64(&slot->queue_hash);
		TimestampTz due = hash == NO_QUEUE ? DT_NOEND : get_wakeup_time(hash);
		uint64 wake_at = pg_atomic_read_u64(&slot->wake_at);

		while (due < (TimestampTz) wake_at)
		{
			if (pg_atomic_compare_exchange_u64(&slot->wake_at, &wake_at, due))
			{
				SetLatch(&ProcGlobal->allProcs[i].procLatch);
				break;
			}
		}
	}
}

/* Call it before each scan.  Any later commit to the queue ends the next wakeup_sleep_until(). */
void
wakeup_subscribe(const text *queue)
{
	uint32 slot_count;

	attach_waiters();
	Assert(MyProcNumber < MaxBackends);
	slot_count = pg_atomic_read_u32(&waiters->slot_count);
	while (slot_count <= MyProcNumber &&
		   !pg_atomic_compare_exchange_u32(&waiters->slot_count, &slot_count, MyProcNumber + 1))
		continue;

	is_subscribed = true;
	pg_atomic_write_u64(&waiters->slots[MyProcNumber].wake_at, DT_NOEND);
	pg_atomic_write_u64(&waiters->slots[MyProcNumber].queue_hash, hash_queue(queue));
	pg_memory_barrier();
}

/*
 * Sleeps until a newly committed message is due, and then returns true, or else until
 * the deadline.  It ends the session if the client has disconnected meanwhile, because
 * a message that was leased to that client would lose a try and be in doubt.
 */
bool
wakeup_sleep_until(TimestampTz deadline)
{
	TimestampTz wake_at;

	do
		wake_at = (TimestampTz) pg_atomic_read_u64(&waiters->slots[MyProcNumber].wake_at);
	while (wait_sleep(Min(wake_at, deadline), PG_INT32_MAX));

	if (MyProcPort != NULL && !pq_check_connection())
		ClientConnectionLost = InterruptPending = true;
	CHECK_FOR_INTERRUPTS();
	return wake_at <= deadline;
}

/* PostgreSQL reports these events after the transaction has left the process array. */
static void
handle_xact_event(XactEvent event, void *arg)
{
	if (event != XACT_EVENT_COMMIT && event != XACT_EVENT_ABORT && event != XACT_EVENT_PREPARE)
		return;

	if (is_subscribed)
		pg_atomic_write_u64(&waiters->slots[MyProcNumber].queue_hash, NO_QUEUE);
	has_rolled_back |= event == XACT_EVENT_ABORT;
	if (written_count > 0)
		wake_waiters();
	written_count = 0;
	has_overflowed = has_rolled_back = is_subscribed = false;
}

/* Waking at once would let two waiters, which roll back each empty scan, wake each other forever. */
static void
handle_subxact_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	has_rolled_back |= event == SUBXACT_EVENT_ABORT_SUB && written_count > 0;
}

/* Callbacks run in reverse order, so an abort rewinds the bookmarks before it wakes anybody. */
void
wakeup_register_callbacks(void)
{
	register_call_xact_callback(handle_xact_event);
	RegisterSubXactCallback(handle_subxact_event, NULL);
}

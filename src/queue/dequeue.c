/*-------------------------------------------------------------------------
 *
 * dequeue.c
 *	  Leases the messages that are due to a worker, and waits for one if there is none.
 *
 * A scan also does maintenance: it retires the messages that must not run again, blocks those
 * whose lane is busy, and repeats handovers.  A waiting dequeue must sleep with no row locked,
 * so it rolls back each scan that delivers nothing.  It therefore defers the maintenance that
 * leads to no delivery, until it has delivered a message or timed out.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/proc.h"
#include "utils/memutils.h"

#include "call/args.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "queue/message.h"
#include "queue/wakeup.h"
#include "store/latest.h"
#include "txn/transaction.h"
#include "txn/wait.h"
#include "util/clock.h"

/*
 * Some events run no code of ours, and so wake nobody: the release of a row lock, COMMIT
 * PREPARED, COPY, logical replication and a commit on another Citus node.  A waiter rescans
 * for them, at an interval that doubles from the minimum while one seems imminent.
 */
#define MIN_RESCAN_INTERVAL (USECS_PER_SEC / 100)
#define MAX_RESCAN_INTERVAL USECS_PER_SEC

typedef struct Dequeue
{
	FunctionCallInfo fcinfo;
	Row queue; /* the prefix of the scans */
	int64 lease;
	int32 max_count;
	int32 count;
	int32 dead_count;
	bool is_waiting;		   /* a scan that delivers nothing will be rolled back */
	bool is_contended;		   /* the last scan left a due message to another transaction */
	bool needs_rescan;		   /* we made a message due, at a position that the scan may have passed */
	TimestampTz scanned_until; /* the upper bound of the last scan */
	TimestampTz next_due;	   /* the first due time after that */
	int64 max_seen_due;		   /* the greatest due time that a scan has seen */
	int64 max_deferred_due;	   /* the greatest due time of a message whose maintenance is deferred */
	MemoryContext scratch;	   /* for one message */
} Dequeue;

static bool
is_due(const Row *message)
{
	return message_state(message) != MESSAGE_DONE && !row_is_null(message, MSG_DUE) &&
		   !row_bool(message, MSG_PARKED) && row_bigint(message, MSG_DUE) <= clock_now();
}

static bool
has_exhausted_tries(const Row *message)
{
	return row_int(message, MSG_TRIES) >= row_int(message, MSG_MAX_TRIES);
}

/* Would a scan write this due message, but deliver neither it nor its successor? */
static bool
needs_only_maintenance(const Row *message)
{
	Row successor;

	if (message_owes_handover(message))
		return !lane_find_first(message, &successor) || !row_bool(&successor, MSG_PARKED) ||
			   row_bigint(&successor, MSG_DUE) > clock_now();
	if (debounce_fetch_successor(message, &successor))
		return !is_due(&successor);
	return has_exhausted_tries(message) ||
		   (!row_is_null(message, MSG_LANE) && lane_is_blocked(message));
}

static void
deliver_message(Dequeue *dequeue, Row *message)
{
	NullableDatum *columns = message->columns;
	TimestampTz now = clock_now();

	columns[MSG_STATE] = STATE_VALUE(MESSAGE_RUNNING);
	columns[MSG_DUE] = TIME_VALUE(now + dequeue->lease);
	columns[MSG_ATTEMPT] = BIGINT_VALUE(clock_next_fence(row_bigint(message, MSG_ATTEMPT), now));
	columns[MSG_TRIES] = INT_VALUE(row_int(message, MSG_TRIES) + 1);
	message_update(message);
	require_flush_at_commit();
	stats_count("queue", row_bool(message, MSG_IN_DOUBT) ? "in_doubt" : "delivered");

	dequeue->count++;
	result_add_row(dequeue->fcinfo,
				   columns[MSG_KEY],
				   columns[MSG_PAYLOAD],
				   columns[MSG_LANE],
				   columns[MSG_ATTEMPT],
				   columns[MSG_TRIES],
				   columns[MSG_IN_DOUBT]);

	schedule_advance(message);
	dequeue->needs_rescan |= !row_is_null(message, MSG_SCHEDULE);
}

/*
 * The message is locked and due.  If it is running, its lease has expired, and it is now in
 * doubt.  Returns true if it must not run again, and has been marked dead or cancelled.
 */
static bool
retire_message(Dequeue *dequeue, Row *message)
{
	if (message_state(message) == MESSAGE_RUNNING)
	{
		message->columns[MSG_IN_DOUBT] = BOOL_VALUE(true);
		message->columns[MSG_ERROR] = STRING_VALUE("the lease expired");
	}

	if (has_exhausted_tries(message))
	{
		message_bury(message);
		dequeue->dead_count++;
	}
	else if (debounce_is_superseded(message))
		message_finish(message, ENDING_CANCELLED);
	else
		return false;

	dequeue->needs_rescan |= !row_is_null(message, MSG_DEBOUNCE_KEY);
	return true;
}

/*
 * The message is locked and due.  Any message of a crashed worker's batch may have caused the
 * crash, so each whose lease has expired is delivered alone, and only that one uses more tries.
 */
static void
try_deliver_message(Dequeue *dequeue, Row *message)
{
	bool has_expired = message_state(message) == MESSAGE_RUNNING;

	if (has_expired && dequeue->count > 0)
		dequeue->max_count = dequeue->count;
	else if (row_is_null(message, MSG_LANE) || lane_take(message))
	{
		deliver_message(dequeue, message);
		if (has_expired)
			dequeue->max_count = 1;
	}
	else
		dequeue->is_contended = true;
}

/* The caller checks first, because a lock on a message that was just delivered would block its ack. */
static bool
lock_if_due(Row *message)
{
	return store_lock_unchanged(message, STORE_LOCK) ||
		   (store_fetch(message, STORE_LOCK | STORE_SKIP_LOCKED) && is_due(message));
}

static void
process_due_message(Dequeue *dequeue, Row *message)
{
	if (dequeue->is_waiting && dequeue->count == 0 && needs_only_maintenance(message))
		dequeue->max_deferred_due = Max(dequeue->max_deferred_due, row_bigint(message, MSG_DUE));
	else if (message_owes_handover(message))
		dequeue->is_contended |= !lane_repeat_hand_over(message, &dequeue->needs_rescan);
	else if (debounce_is_blocked(message))
		return;
	else if (!lock_if_due(message))
		dequeue->is_contended = true;
	else if (!retire_message(dequeue, message))
		try_deliver_message(dequeue, message);
}

static bool
visit_due_message(Row *message, void *arg)
{
	Dequeue *dequeue = arg;
	MemoryContext caller = MemoryContextSwitchTo(dequeue->scratch);

	if (message_owes_handover(message) || is_due(message))
		process_due_message(dequeue, message);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(dequeue->scratch);
	return dequeue->count < dequeue->max_count;
}

/*
 * Returns whether it delivered anything.  It stops short of its own leases' end, so as
 * to deliver nothing twice.  Other workers may take all that a scan meets while more
 * arrives, so the queue counts as empty only once a scan has met nothing new.
 */
static bool
deliver_due_messages(void *arg)
{
	Dequeue *dequeue = arg;
	TimestampTz before_leases_end = DT_NOEND;
	bool has_seen_new;

	dequeue->dead_count = 0;
	dequeue->is_contended = false;
	do
	{
		TimestampTz now = clock_now();
		int64 seen_due;

		if (dequeue->count == 0)
			before_leases_end = now + dequeue->lease - 1;
		dequeue->needs_rescan = false;
		dequeue->scanned_until = Min(now, before_leases_end);
		seen_due = store_scan(&due_index, &dequeue->queue, dequeue->scanned_until, visit_due_message, dequeue);
		has_seen_new = dequeue->count == 0 && seen_due > dequeue->max_seen_due;
		dequeue->max_seen_due = Max(dequeue->max_seen_due, seen_due);
	} while (has_seen_new || (dequeue->needs_rescan && dequeue->count < dequeue->max_count));
	return dequeue->count > 0;
}

/* The batch may be full, so this delivers nothing. */
static bool
visit_deferred_message(Row *message, void *arg)
{
	Dequeue *dequeue = arg;
	MemoryContext caller = MemoryContextSwitchTo(dequeue->scratch);

	if (message_owes_handover(message))
		(void) lane_repeat_hand_over(message, &dequeue->needs_rescan);
	else if (is_due(message) && needs_only_maintenance(message) && lock_if_due(message) &&
			 !retire_message(dequeue, message) && !row_is_null(message, MSG_LANE))
		lane_block(message);

	MemoryContextSwitchTo(caller);
	MemoryContextReset(dequeue->scratch);
	return true;
}

static bool
visit_future_message(Row *message, void *arg)
{
	Dequeue *dequeue = arg;

	if (row_bigint(message, MSG_DUE) <= dequeue->scanned_until)
		return true;
	dequeue->next_due = row_bigint(message, MSG_DUE);
	return false;
}

/* The first time, up to the limit, at which a message that the last scan did not reach is due. */
static TimestampTz
find_next_due(Dequeue *dequeue, TimestampTz limit)
{
	dequeue->next_due = limit;
	(void) store_scan(&due_index, &dequeue->queue, limit, visit_future_message, dequeue);
	return Min(dequeue->next_due, limit);
}

/* Returns whether it delivered anything before the deadline. */
static bool
wait_for_messages(Dequeue *dequeue, TimestampTz deadline)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "idem wait", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);
	int64 interval = MIN_RESCAN_INTERVAL;
	bool is_imminent = false;

	dequeue->is_waiting = true;
	while (clock_now() < deadline)
	{
		TimestampTz rescan_at;

		MemoryContextReset(context);
		wakeup_subscribe(row_bytes(&dequeue->queue, MSG_QUEUE));
		attempt_run(deliver_due_messages, dequeue);
		if (dequeue->count > 0)
			break;

		is_imminent |= dequeue->is_contended;
		if (store_is_distributed(&dequeue->queue))
			rescan_at = clock_now() + MIN_RESCAN_INTERVAL;
		else
			rescan_at = find_next_due(dequeue, clock_now() + (is_imminent ? interval : MAX_RESCAN_INTERVAL));
		if (is_imminent)
			interval = Min(2 * interval, MAX_RESCAN_INTERVAL);

		/* If the next scan finds nothing, the wakeup may have come from a PREPARE TRANSACTION. */
		if (wakeup_sleep_until(Min(rescan_at, deadline)))
		{
			is_imminent = true;
			interval = MIN_RESCAN_INTERVAL;
		}
	}
	dequeue->is_waiting = false;

	if (dequeue->count > 0 && dequeue->max_deferred_due != PG_INT64_MIN)
		(void) store_scan(
			&due_index, &dequeue->queue, dequeue->max_deferred_due, visit_deferred_message, dequeue);
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(context);
	return dequeue->count > 0;
}

IDEM_FUNCTION(dequeue, 5)
{
	Dequeue dequeue = {.fcinfo = fcinfo, .max_seen_due = PG_INT64_MIN, .max_deferred_due = PG_INT64_MIN};
	int64 wait;

	message_init(&dequeue.queue, arg_name(fcinfo, 0, "queue"), NULL);
	dequeue.lease = arg_duration(fcinfo, 1, "lease");
	dequeue.max_count = arg_int(fcinfo, 2, "max_count", 1, MAX_BATCH);
	wait = arg_delay(fcinfo, 3, "wait");

	require_writable();
	if (wait > 0)
		require_read_committed("idem.dequeue() with a wait");
	require_own_commit(fcinfo, 4);
	result_start_set(fcinfo);

	dequeue.scratch = AllocSetContextCreate(CurrentMemoryContext, "idem dequeue", ALLOCSET_DEFAULT_SIZES);
	if ((wait == 0 || !wait_for_messages(&dequeue, wait_deadline(wait))) && !deliver_due_messages(&dequeue))
		stats_count("queue", "empty");
	for (int i = 0; i < dequeue.dead_count; i++)
		stats_count("queue", "dead");
	MemoryContextDelete(dequeue.scratch);
	return (Datum) 0;
}

/* Shortens a wait to one that dequeue() can complete under this session's settings. */
IDEM_FUNCTION(limit_wait, 1)
{
	Interval *wait = palloc0(sizeof(Interval));

	wait->time = IsolationUsesXactSnapshot() ? 0 : arg_delay(fcinfo, 0, "wait");
	if (StatementTimeout > 0)
		wait->time = Min(wait->time, StatementTimeout * (USECS_PER_SEC / 1000) / 2);
	PG_RETURN_INTERVAL_P(wait);
}

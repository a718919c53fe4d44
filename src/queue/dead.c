/*-------------------------------------------------------------------------
 *
 * dead.c
 *	  Delivers the death of each message once, so that a worker can compensate for it.
 *
 * A message can die in a call that has no handler, such as another worker's dequeue.  So
 * the death is recorded in the row: death_due is the time from which dequeue_dead() returns
 * it, and infinity once ack_dead() has committed.  That outlasts a requeue, so a message
 * that dies twice is not compensated twice.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/function.h"
#include "call/result.h"
#include "queue/message.h"
#include "txn/transaction.h"
#include "util/clock.h"

typedef struct DeathScan
{
	FunctionCallInfo fcinfo;
	TimestampTz now;
	int64 lease;
	int32 remaining_count;
} DeathScan;

/* Is the message dead, with a death that is unhandled and is due by this time? */
static bool
is_death_due(const Row *message, TimestampTz time)
{
	return message_state(message) == MESSAGE_DEAD && !row_is_null(message, MSG_DEATH_DUE) &&
		   row_bigint(message, MSG_DEATH_DUE) <= time;
}

static bool
lease_death(Row *message, void *arg)
{
	DeathScan *scan = arg;
	NullableDatum *columns = message->columns;

	if (!store_fetch(message, STORE_LOCK | STORE_SKIP_LOCKED) || !is_death_due(message, scan->now))
		return true;

	columns[MSG_DEATH_DUE] = TIME_VALUE(scan->now + scan->lease);
	message_update(message);
	result_add_row(scan->fcinfo,
				   columns[MSG_KEY],
				   columns[MSG_PAYLOAD],
				   columns[MSG_LANE],
				   columns[MSG_ATTEMPT],
				   columns[MSG_TRIES],
				   columns[MSG_IN_DOUBT],
				   columns[MSG_ERROR]);
	return --scan->remaining_count > 0;
}

/* The lease only spaces out the retries of a handler that fails.  ack_dead() makes it run once. */
IDEM_FUNCTION(dequeue_dead, 3)
{
	DeathScan scan = {.fcinfo = fcinfo, .now = clock_now()};
	Row queue;

	message_init(&queue, arg_name(fcinfo, 0, "queue"), NULL);
	scan.lease = arg_duration(fcinfo, 1, "lease");
	scan.remaining_count = arg_int(fcinfo, 2, "max_count", 1, MAX_BATCH);
	require_writable();
	result_start_set(fcinfo);
	(void) store_scan(&death_index, &queue, scan.now, lease_death, &scan);
	return (Datum) 0;
}

IDEM_FUNCTION(ack_dead, 3)
{
	Row message;
	int64 attempt;

	message_from_args(&message, fcinfo);
	attempt = DatumGetInt64(arg_required(fcinfo, 2, "attempt"));
	if (!store_fetch(&message, STORE_LOCK) || !is_death_due(&message, DT_NOEND - 1) ||
		row_bigint(&message, MSG_ATTEMPT) != attempt)
		report_message_lost(fcinfo, &message, "dead and unhandled");

	message.columns[MSG_DEATH_DUE] = TIME_VALUE(DT_NOEND);
	message_update(&message);
	PG_RETURN_BOOL(true);
}

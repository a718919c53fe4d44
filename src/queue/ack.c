/*-------------------------------------------------------------------------
 *
 * ack.c
 *	  What becomes of a delivered message: ack, nack, postpone and extend.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "queue/message.h"
#include "queue/wakeup.h"
#include "store/latest.h"
#include "txn/transaction.h"
#include "util/clock.h"

#define FIRST_BACKOFF USECS_PER_SEC
#define MAX_BACKOFF USECS_PER_HOUR

/* Raises 23I08: the message is not in this state under the caller's attempt. */
void
report_message_lost(FunctionCallInfo fcinfo, const Row *message, const char *state)
{
	stats_duplicate("queue", "claim_lost", row_bytes(message, MSG_QUEUE), row_bytes(message, MSG_KEY));
	ereport(ERROR,
			errcode(ERRCODE_CLAIM_LOST),
			errmsg("claim_lost: idem.%s() requires a message that is %s under the given attempt",
				   get_func_name(fcinfo->flinfo->fn_oid),
				   state),
			errdetail_message(message),
			errhint("Roll back, and continue with the next message.  "
					"This one has been finished, or delivered to another worker."));
}

/* Is the message running under the attempt in argument 2?  An expired lease counts until a dequeue. */
static bool
is_leased_to_caller(const Row *message, FunctionCallInfo fcinfo)
{
	return message_state(message) == MESSAGE_RUNNING &&
		   row_bigint(message, MSG_ATTEMPT) == DatumGetInt64(PG_GETARG_DATUM(2));
}

/* Fetches the message that the first three arguments name.  False if the caller has lost it. */
static bool
fetch_leased(Row *message, FunctionCallInfo fcinfo, int how)
{
	message_from_args(message, fcinfo);
	tid_hint_load(message, DatumGetInt64(arg_required(fcinfo, 2, "attempt")));
	return store_fetch(message, how) && is_leased_to_caller(message, fcinfo);
}

static void
lock_running(Row *message, FunctionCallInfo fcinfo)
{
	if (!fetch_leased(message, fcinfo, STORE_LOCK))
		report_message_lost(fcinfo, message, "running");
}

/* Adds a message that the caller has lost to the result of a try_ function. */
static void
add_lost_message(const Row *message, FunctionCallInfo item)
{
	stats_duplicate("queue", "claim_lost", row_bytes(message, MSG_QUEUE), row_bytes(message, MSG_KEY));
	result_add_row(item, message->columns[MSG_KEY], item->args[2]);
}

/* Writes a locked message as done, and lets its lane go on. */
void
message_finish(Row *message, MessageEnding ending)
{
	NullableDatum *columns = message->columns;
	bool has_lane = !row_is_null(message, MSG_LANE);
	bool woke;

	Assert(message_state(message) != MESSAGE_DONE);
	if (has_lane && (ending != ENDING_CANCELLED || lane_is_held_by(message)))
		lane_leave(message);
	columns[MSG_STATE] = STATE_VALUE(MESSAGE_DONE);
	columns[MSG_ENDING] = ending == ENDING_ACKED ? NULL_VALUE : STATE_VALUE(ending);
	columns[MSG_DUE] = columns[MSG_SINCE] = TIME_VALUE(clock_now());
	columns[MSG_PARKED] = columns[MSG_IN_DOUBT] = BOOL_VALUE(false);
	columns[MSG_ERROR] = NULL_VALUE;

	if (!has_lane || lane_hand_over(message, &woke))
		message_settle(message);
	else
		message_update(message);

	if (has_lane) /* the next message may be due, though the handover did not write it */
		wakeup_at_commit(row_bytes(message, MSG_QUEUE), DT_NOBEGIN);
	debounce_release(message);
}

/* Finishes a locked message with a ttl of 0, since a row that owes a handover cannot be deleted. */
void
message_discard(Row *message)
{
	message->columns[MSG_TTL] = BIGINT_VALUE(0);
	message->columns[MSG_KEY_DAYS] = message->columns[MSG_PAYLOAD] = NULL_VALUE;
	message_finish(message, ENDING_DISCARDED);
}

/* A random time in the upper half of a span that doubles, so that messages which failed together part. */
static int64
backoff(int32 tries)
{
	int64 span = FIRST_BACKOFF;
	uint64 random;

	while (--tries > 0 && span < MAX_BACKOFF)
		span *= 2;
	span = Min(span, MAX_BACKOFF);

	if (!pg_strong_random(&random, sizeof(random)))
		elog(ERROR, "could not generate a random number");
	return span - (int64) (random % (span / 2));
}

static void
write_result(Row *message, NullableDatum result)
{
	message->columns[MSG_RESULT] = result;
	message_finish(message, ENDING_ACKED);
	stats_count("queue", "done");
}

static void
ack_one(FunctionCallInfo fcinfo, void *arg)
{
	NullableDatum result = arg_body(fcinfo, 3, "result");
	Row message;

	lock_running(&message, fcinfo);
	write_result(&message, result);
}

IDEM_FUNCTION(ack, 4)
{
	ack_one(fcinfo, NULL);
	PG_RETURN_BOOL(true);
}

IDEM_FUNCTION(ack_all, 4)
{
	Batch batch = {.arrays = {{1, "keys"}, {2, "attempts"}, {3, "results", .optional = true}}};

	message_for_each(&batch, fcinfo, ack_one, NULL);
	PG_RETURN_BOOL(true);
}

/* It reads before it locks, so that a batch never waits for a message of another worker. */
static void
try_ack_one(FunctionCallInfo item, void *arg)
{
	NullableDatum result = arg_body(item, 3, "result");
	Row message;

	if (fetch_leased(&message, item, STORE_READ) &&
		(store_lock_unchanged(&message, STORE_LOCK) ||
		 (store_fetch(&message, STORE_LOCK) && is_leased_to_caller(&message, item))))
		write_result(&message, result);
	else
		add_lost_message(&message, item);
}

IDEM_FUNCTION(try_ack_all, 4)
{
	Batch batch = {.arrays = {{1, "keys"}, {2, "attempts"}, {3, "results", .optional = true}}};

	require_writable();
	result_start_set(fcinfo);
	message_for_each(&batch, fcinfo, try_ack_one, NULL);
	return (Datum) 0;
}

IDEM_FUNCTION(nack, 7)
{
	NullableDatum error = arg_body(fcinfo, 3, "error");
	int64 delay = PG_ARGISNULL(4) ? -1 : arg_delay(fcinfo, 4, "delay");
	bool in_doubt = arg_bool(fcinfo, 5, "in_doubt");
	bool dead = arg_bool(fcinfo, 6, "dead");
	Row message;
	int32 tries;

	lock_running(&message, fcinfo);
	tries = row_int(&message, MSG_TRIES);
	message.columns[MSG_ERROR] = error;
	if (in_doubt)
		message.columns[MSG_IN_DOUBT] = BOOL_VALUE(true);

	if (dead || tries >= row_int(&message, MSG_MAX_TRIES))
		message_bury(&message);
	else if (debounce_is_superseded(&message))
		message_finish(&message, ENDING_CANCELLED);
	else
	{
		message.columns[MSG_STATE] = STATE_VALUE(MESSAGE_WAITING);
		message.columns[MSG_DUE] = TIME_VALUE(clock_now() + (delay < 0 ? backoff(tries) : delay));
		message_update(&message);
	}
	stats_count("queue", message_state(&message) == MESSAGE_DEAD ? "dead" : "retry");
	PG_RETURN_BOOL(true);
}

static void
write_lease(Row *message, int64 lease)
{
	message->columns[MSG_DUE] = TIME_VALUE(clock_now() + lease);
	message_update(message);
	require_flush_at_commit();
	stats_count("queue", "extended");
}

IDEM_FUNCTION(extend, 4)
{
	int64 lease = arg_duration(fcinfo, 3, "lease");
	Row message;

	lock_running(&message, fcinfo);
	write_lease(&message, lease);
	PG_RETURN_BOOL(true);
}

/*
 * A locked message is skipped, so that a slow ack cannot cost the rest of the batch
 * their leases.  No dequeue can deliver it while it is locked.  A longer lease, which
 * the handler may just have set with extend(), is not shortened.
 */
static void
try_extend_one(FunctionCallInfo item, void *arg)
{
	const int64 *lease = arg;
	Row message;
	bool is_leased = fetch_leased(&message, item, STORE_READ);

	if (is_leased && !store_fetch(&message, STORE_LOCK | STORE_SKIP_LOCKED))
		return;
	if (!is_leased || !is_leased_to_caller(&message, item))
		add_lost_message(&message, item);
	else if (row_bigint(&message, MSG_DUE) < clock_now() + *lease)
		write_lease(&message, *lease);
}

IDEM_FUNCTION(try_extend_all, 4)
{
	Batch batch = {.arrays = {{1, "keys"}, {2, "attempts"}}};
	int64 lease = arg_duration(fcinfo, 3, "lease");

	require_writable();
	result_start_set(fcinfo);
	message_for_each(&batch, fcinfo, try_extend_one, &lease);
	return (Datum) 0;
}

/* The worker has not tried the message, so the delivery does not count. */
IDEM_FUNCTION(postpone, 4)
{
	int64 delay = arg_delay(fcinfo, 3, "delay");
	Row message;

	lock_running(&message, fcinfo);
	Assert(row_int(&message, MSG_TRIES) > 0);
	message.columns[MSG_TRIES] = INT_VALUE(row_int(&message, MSG_TRIES) - 1);
	if (debounce_is_superseded(&message))
		message_finish(&message, ENDING_CANCELLED);
	else
		message_schedule(&message, clock_now() + delay);
	stats_count("queue", "postponed");
	PG_RETURN_BOOL(true);
}

/*-------------------------------------------------------------------------
 *
 * message.c
 *	  What a stored message means, and how it is written.
 *
 * "due" is when dequeue must next look at a message: when a waiting one may run,
 * when a running one's lease ends, or at once if a done one still has to hand its
 * lane over (see lane.c).  Dequeue reads only that index, and only up to the
 * present, so it never meets a message that is delayed, leased, dead, or waiting
 * for its turn in a lane.
 *
 * A done message that owes its lane nothing is "settled", and is left to clean-up
 * at keep_until.  If it has key_days, clean-up only replaces its payload with a
 * fingerprint then, drops its result, and keeps the key for that much longer.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "queue/message.h"
#include "queue/wakeup.h"
#include "txn/standby.h"
#include "util/clock.h"
#include "util/digest.h"

static StoreTable message_table = {
	.name = "message_store",
	.nkeys = 2,
	.columns = {
		[MSG_QUEUE] = {"queue", TEXTOID},
		[MSG_KEY] = {"key", TEXTOID},
		[MSG_DUE] = {"due", TIMESTAMPTZOID},
		[MSG_ENQUEUED_AT] = {"enqueued_at", TIMESTAMPTZOID},
		[MSG_ATTEMPT] = {"attempt", INT8OID},
		[MSG_TTL] = {"ttl", INT8OID},
		[MSG_PLACE] = {"place", INT8OID},
		[MSG_KEEP_UNTIL] = {"keep_until", TIMESTAMPTZOID},
		[MSG_TRIES] = {"tries", INT4OID},
		[MSG_MAX_TRIES] = {"max_tries", INT4OID},
		[MSG_STATE] = {"state", CHAROID},
		[MSG_PARKED] = {"parked", BOOLOID},
		[MSG_IN_DOUBT] = {"in_doubt", BOOLOID},
		[MSG_LANE] = {"lane", TEXTOID},
		[MSG_PAYLOAD] = {"payload", JSONBOID},
		[MSG_RESULT] = {"result", JSONBOID},
		[MSG_ERROR] = {"error", TEXTOID},
		[MSG_SINCE] = {"since", TIMESTAMPTZOID},
		[MSG_KEY_DAYS] = {"key_days", INT4OID},
		[MSG_ENDING] = {"ending", CHAROID},
		[MSG_FINGERPRINT] = {"fingerprint", BYTEAOID},
		[MSG_DEATH_DUE] = {"death_due", TIMESTAMPTZOID},
		[MSG_SCHEDULE] = {"schedule", TEXTOID},
		[MSG_DEBOUNCE_KEY] = {"debounce_key", TEXTOID},
	},
};

StoreIndex due_index = {
	.table = &message_table,
	.name = "message_store_due_order",
	.predicate = "due IS NOT NULL AND NOT parked",
	.nprefix = 1,
	.columns = {MSG_QUEUE, MSG_DUE},
	.key = MSG_KEY,
	.tiebreak = MSG_ENQUEUED_AT,
	.eager = true,
};

StoreIndex death_index = {
	.table = &message_table,
	.name = "message_store_death_due",
	.predicate = "state = 'x' AND death_due < 'infinity'",
	.nprefix = 1,
	.columns = {MSG_QUEUE, MSG_DEATH_DUE},
	.key = MSG_KEY,
	.tiebreak = NO_TIEBREAK,
};

/* What the handler allocates is freed after each message. */
void
message_for_each(Batch *batch, FunctionCallInfo fcinfo, MessageHandler handle, void *arg)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "idem message", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller;

	batch_start(batch, fcinfo, MAX_BATCH);
	caller = MemoryContextSwitchTo(scratch);
	for (int i = 0; i < batch->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		handle(batch_item(batch, i), arg);
		MemoryContextReset(scratch);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
}

void
message_init(Row *message, const text *queue, const text *key)
{
	row_init(message, &message_table);
	message->columns[MSG_QUEUE] = POINTER_VALUE(queue);
	message->columns[MSG_KEY] = POINTER_VALUE(key);
}

/* For a function whose first arguments are a queue and a key. */
void
message_from_args(Row *message, FunctionCallInfo fcinfo)
{
	text *queue = arg_name(fcinfo, 0, "queue");

	message_init(message, queue, arg_name(fcinfo, 1, "key"));
}

/* A name from which the keys of messages are derived. */
text *
arg_key_prefix(FunctionCallInfo fcinfo, int n, const char *name)
{
	text *prefix = arg_name(fcinfo, n, name);

	check_size(VARSIZE_ANY_EXHDR(prefix), MAX_KEY_PREFIX_BYTES, name);
	return prefix;
}

TimestampTz
arg_finite_time(FunctionCallInfo fcinfo, int n, const char *name)
{
	TimestampTz time = DatumGetTimestampTz(arg_required(fcinfo, n, name));

	if (TIMESTAMP_NOT_FINITE(time))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be finite", describe_argument(fcinfo, name)),
				errdetail("It is %s.", TIMESTAMP_IS_NOBEGIN(time) ? "-infinity" : "infinity"),
				errhint("Pass the time at which the message is due."));
	return time;
}

/* For use in ereport(). */
int
errdetail_message(const Row *message)
{
	return errdetail("The key is %s, in queue %s.",
					 quoted(row_bytes(message, MSG_KEY)),
					 quoted(row_bytes(message, MSG_QUEUE)));
}

NullableDatum
message_state_name(const Row *message)
{
	switch (message_state(message))
	{
		case MESSAGE_WAITING:
			return STRING_VALUE("waiting");
		case MESSAGE_RUNNING:
			return STRING_VALUE("running");
		case MESSAGE_DONE:
			if (DatumGetChar(message->columns[MSG_ENDING].value) == ENDING_CANCELLED)
				return STRING_VALUE("cancelled");
			return STRING_VALUE("done");
		case MESSAGE_DEAD:
			return STRING_VALUE("dead");
	}
	return NULL_VALUE;
}

/* When a done message's ttl ends.  Until it is settled, "due" is when it finished. */
static TimestampTz
end_of_ttl(const Row *message)
{
	if (!message_owes_handover(message))
		return row_bigint(message, MSG_KEEP_UNTIL);
	if (row_bigint(message, MSG_TTL) == 0)
		return DT_NOBEGIN;
	return row_bigint(message, MSG_DUE) + row_bigint(message, MSG_TTL);
}

bool
message_is_forgotten(const Row *message)
{
	return message_state(message) == MESSAGE_DONE &&
		   end_of_ttl(message) <= clock_now() - row_int(message, MSG_KEY_DAYS) * USECS_PER_DAY;
}

/* Was it enqueued with this payload? */
bool
message_has_payload(const Row *message, NullableDatum payload)
{
	bytea *fingerprint = row_bytes(message, MSG_FINGERPRINT);

	if (fingerprint == NULL)
		return same_json(message->columns[MSG_PAYLOAD], payload);
	return !payload.isnull && same_bytes(fingerprint, digest_json(DatumGetJsonbP(payload.value)));
}

/*
 * Tells the bookmarks and the waiting workers of a message that was just written.  A
 * blocked one wakes them too, because its commit may allow a handover (see lane.c).
 */
static void
announce_write(const Row *message)
{
	bool has_due = !row_is_null(message, MSG_DUE);

	if (has_due && !row_bool(message, MSG_PARKED))
		store_scan_note(&due_index, message);
	else if (message_state(message) == MESSAGE_DEAD && !row_is_null(message, MSG_DEATH_DUE))
		store_scan_note(&death_index, message);
	wakeup_at_commit(row_bytes(message, MSG_QUEUE), has_due ? row_bigint(message, MSG_DUE) : DT_NOEND);
}

/* False if the key is taken. */
bool
message_insert(Row *message)
{
	if (!store_insert_if_absent(message))
		return false;
	announce_write(message);
	return true;
}

void
message_update(Row *message)
{
	store_update(message);
	if (message_state(message) == MESSAGE_RUNNING)
		tid_hint_save(message);
	announce_write(message);
}

/* Writes a message as waiting for a time that the caller chose.  Its age counts from then. */
void
message_schedule(Row *message, TimestampTz run_at)
{
	message->columns[MSG_STATE] = STATE_VALUE(MESSAGE_WAITING);
	message->columns[MSG_DUE] = message->columns[MSG_SINCE] = TIME_VALUE(run_at);
	message_update(message);
}

/* Writes a done message that owes its lane nothing more, and so leaves it to clean-up. */
void
message_settle(Row *message)
{
	message->columns[MSG_KEEP_UNTIL] = TIME_VALUE(end_of_ttl(message));
	message->columns[MSG_DUE] = NULL_VALUE;
	message->columns[MSG_PLACE] = NULL_VALUE;
	message_update(message);
}

/* Writes a message as dead.  It keeps its lane, and its first death is due for dequeue_dead(). */
void
message_bury(Row *message)
{
	message->columns[MSG_STATE] = STATE_VALUE(MESSAGE_DEAD);
	message->columns[MSG_DUE] = NULL_VALUE;
	message->columns[MSG_SINCE] = TIME_VALUE(clock_now());
	if (row_bigint(message, MSG_DEATH_DUE) != DT_NOEND)
		message->columns[MSG_DEATH_DUE] = message->columns[MSG_SINCE];
	message_update(message);
	debounce_release(message);
}

IDEM_FUNCTION(result, 2)
{
	Row message;

	message_from_args(&message, fcinfo);
	if (!store_fetch(&message, STORE_READ) || message_is_forgotten(&message))
		return result_row(fcinfo, NULL_VALUE, NULL_VALUE, NULL_VALUE, NULL_VALUE);

	confirm_earlier_work();
	return result_row(fcinfo,
					  message_state_name(&message),
					  message.columns[MSG_RESULT],
					  message.columns[MSG_ERROR],
					  message.columns[MSG_TRIES]);
}

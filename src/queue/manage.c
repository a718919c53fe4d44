/*-------------------------------------------------------------------------
 *
 * manage.c
 *	  Changes to a message that no worker has: cancel and reschedule for one that
 *	  waits, and requeue, resolve and discard for one that is dead.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/function.h"
#include "call/stats.h"
#include "queue/message.h"
#include "txn/transaction.h"
#include "util/clock.h"

/*
 * Locks the message that the first two arguments name, if it is in this state.
 * It looks first, so that a call which comes too late does not hold up a worker.
 */
static bool
lock_in_state(Row *message, FunctionCallInfo fcinfo, MessageState state)
{
	message_from_args(message, fcinfo);
	require_writable();
	return store_fetch(message, STORE_READ) && message_state(message) == state &&
		   store_fetch(message, STORE_LOCK) && message_state(message) == state;
}

static void
report_wrong_state(const Row *message, const char *problem, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("%s", problem),
			errdetail_message(message),
			errhint("%s", hint));
}

/* True means that the message has had no effect and will have none, which is unknown if it is in doubt. */
IDEM_FUNCTION(cancel, 2)
{
	Row message;

	if (!lock_in_state(&message, fcinfo, MESSAGE_WAITING) || row_bool(&message, MSG_IN_DOUBT))
		PG_RETURN_BOOL(false);

	schedule_advance(&message);
	message_finish(&message, ENDING_CANCELLED);
	stats_count("queue", "cancelled");
	PG_RETURN_BOOL(true);
}

/* It also wakes the message, which is always safe, and mends a lane that a partial restore left asleep. */
IDEM_FUNCTION(reschedule, 3)
{
	TimestampTz run_at = arg_finite_time(fcinfo, 2, "run_at");
	Row message;

	if (!lock_in_state(&message, fcinfo, MESSAGE_WAITING))
		PG_RETURN_BOOL(false);

	message.columns[MSG_PARKED] = BOOL_VALUE(false);
	message_schedule(&message, run_at);
	stats_count("queue", "rescheduled");
	PG_RETURN_BOOL(true);
}

IDEM_FUNCTION(requeue, 2)
{
	Row message;

	if (!lock_in_state(&message, fcinfo, MESSAGE_DEAD))
		PG_RETURN_BOOL(false);
	if (!row_is_null(&message, MSG_FINGERPRINT))
		report_wrong_state(&message,
						   "idem.requeue() cannot requeue a message whose payload was redacted",
						   "Call idem.resolve() or idem.discard(), and enqueue the work again if it is still needed.");
	if (debounce_is_superseded(&message))
		report_wrong_state(&message,
						   "idem.requeue() cannot requeue a debounced message that has been superseded",
						   "Call idem.resolve() or idem.discard().");

	message.columns[MSG_TRIES] = INT_VALUE(0);
	message_schedule(&message, clock_now());
	stats_count("queue", "requeued");
	PG_RETURN_BOOL(true);
}

IDEM_FUNCTION(resolve, 3)
{
	NullableDatum result = arg_body(fcinfo, 2, "result");
	Row message;

	if (!lock_in_state(&message, fcinfo, MESSAGE_DEAD))
		PG_RETURN_BOOL(false);

	message.columns[MSG_RESULT] = result;
	message_finish(&message, ENDING_RESOLVED);
	stats_count("queue", "resolved");
	PG_RETURN_BOOL(true);
}

IDEM_FUNCTION(discard, 3)
{
	bool forget = arg_bool(fcinfo, 2, "forget");
	Row message;

	if (!lock_in_state(&message, fcinfo, MESSAGE_DEAD))
		PG_RETURN_BOOL(false);
	if (row_bool(&message, MSG_IN_DOUBT) && !forget)
		report_wrong_state(&message,
						   "idem.discard() cannot delete a message that is in doubt",
						   "If its external call succeeded, call idem.resolve().  Otherwise pass forget => true.");

	message_discard(&message);
	stats_count("queue", "discarded");
	PG_RETURN_BOOL(true);
}

/*-------------------------------------------------------------------------
 *
 * enqueue.c
 *	  Puts a message on a queue, once for each key.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "queue/message.h"
#include "txn/related.h"
#include "txn/standby.h"
#include "txn/wait.h"
#include "util/clock.h"

/* With no ttl, a done message keeps its payload and result for a day, and its key for 35 in all. */
#define DEFAULT_TTL USECS_PER_DAY
#define DEFAULT_KEY_DAYS 34

typedef struct EnqueueBatch
{
	EnqueueRequest request;
	bool has_replay;
} EnqueueBatch;

typedef struct Replacement
{
	Row *message;
	const EnqueueRequest *request;
	bool done;
} Replacement;

/* Makes the row a new message.  Of an earlier one with this key only the attempt is left, to grow. */
static void
fill_in(Row *message, const EnqueueRequest *request)
{
	NullableDatum *columns = message->columns;
	int64 attempt = row_bigint(message, MSG_ATTEMPT);
	TimestampTz now = clock_now();

	for (int column = MSG_DUE; column < MSG_NCOLUMNS; column++)
		columns[column] = NULL_VALUE;
	columns[MSG_SINCE] = request->delay > 0 ? TIME_VALUE(now + request->delay) : request->run_at;
	columns[MSG_DUE] = row_is_null(message, MSG_SINCE) ? TIME_VALUE(now) : columns[MSG_SINCE];
	columns[MSG_ENQUEUED_AT] = TIME_VALUE(now);
	columns[MSG_ATTEMPT] = BIGINT_VALUE(attempt);
	columns[MSG_TTL] = BIGINT_VALUE(request->ttl > 0 ? request->ttl : DEFAULT_TTL);
	columns[MSG_KEY_DAYS] = request->ttl > 0 ? NULL_VALUE : INT_VALUE(DEFAULT_KEY_DAYS);
	columns[MSG_TRIES] = INT_VALUE(0);
	columns[MSG_MAX_TRIES] = INT_VALUE(request->max_tries);
	columns[MSG_STATE] = STATE_VALUE(MESSAGE_WAITING);
	columns[MSG_PARKED] = BOOL_VALUE(false);
	columns[MSG_IN_DOUBT] = BOOL_VALUE(false);
	columns[MSG_LANE] = POINTER_VALUE(request->lane);
	columns[MSG_PAYLOAD] = request->payload;
	columns[MSG_SCHEDULE] = POINTER_VALUE(request->schedule);
	columns[MSG_DEBOUNCE_KEY] = POINTER_VALUE(request->debounce_key);
	if (request->lane != NULL)
		lane_choose_place(message, now);
}

/* A delay counts from the end of any wait for a twin. */
static bool
insert_new(Row *message, const EnqueueRequest *request)
{
	fill_in(message, request);
	if (!message_insert(message))
		return false;

	if (request->delay > 0 && clock_waited_since(row_bigint(message, MSG_ENQUEUED_AT)))
		message_schedule(message, clock_now() + request->delay);
	return true;
}

/* A forgotten message that still owes a handover must make it first, or its lane could be stranded. */
static bool
try_replace(void *arg)
{
	Replacement *replacement = arg;
	Row *message = replacement->message;

	if (message_owes_handover(message))
		lane_force_hand_over(message);
	if (!store_fetch(message, STORE_LOCK | STORE_WILL_INSERT) || !message_is_forgotten(message) ||
		message_owes_handover(message))
		return false;

	fill_in(message, replacement->request);
	message_update(message);
	replacement->done = true;
	return true;
}

/* Losing to a twin is rolled back, or our lock would keep the twin's message from the workers. */
static bool
replace_expired(Row *message, const EnqueueRequest *request)
{
	Replacement replacement = {message, request, false};

	attempt_run(try_replace, &replacement);
	return replacement.done;
}

/* False for a duplicate, which locks and changes nothing, and leaves the stored message in the row. */
bool
message_enqueue(Row *message, const EnqueueRequest *request)
{
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (store_seems_absent(message))
		{
			if (insert_new(message, request))
				return true;
		}
		else if (!message_is_forgotten(message))
			return false;
		else if (replace_expired(message, request))
			return true;
	}
}

static void
check_duplicate(FunctionCallInfo fcinfo, const Row *stored, const EnqueueRequest *request)
{
	text *queue = row_bytes(stored, MSG_QUEUE);
	text *key = row_bytes(stored, MSG_KEY);
	bool same = message_has_payload(stored, request->payload);

	stats_duplicate("queue", same ? "replay" : "mismatch", queue, key);
	if (!same)
		ereport(ERROR,
				errcode(ERRCODE_KEY_MISMATCH),
				errmsg("key_mismatch: idem.%s() was given an existing key with a different payload",
					   get_func_name(fcinfo->flinfo->fn_oid)),
				errdetail_message(stored),
				errhint("Use a unique key for each message, and the same payload for each retry."));
}

/* Reads what enqueue and enqueue_all take alike, after the lane. */
static void
read_options(EnqueueRequest *request, FunctionCallInfo fcinfo)
{
	request->delay = arg_delay(fcinfo, 4, "delay");
	request->max_tries = arg_int(fcinfo, 5, "max_tries", 1, PG_INT32_MAX);
	request->ttl = PG_ARGISNULL(6) ? 0 : arg_duration(fcinfo, 6, "ttl");
	request->run_at = PG_ARGISNULL(7) ? NULL_VALUE : TIME_VALUE(arg_finite_time(fcinfo, 7, "run_at"));
	if (request->delay > 0 && !request->run_at.isnull)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("idem.%s() cannot take both delay and run_at", get_func_name(fcinfo->flinfo->fn_oid)),
				errhint("Pass either delay or run_at."));
}

/*
 * Enqueues the message that the first four arguments describe.  Returns false for a
 * replay, which the caller must confirm with confirm_earlier_work().
 */
static bool
enqueue_one(Row *message, EnqueueRequest *request, FunctionCallInfo fcinfo)
{
	message_from_args(message, fcinfo);
	request->payload = arg_body(fcinfo, 2, "payload");
	request->lane = arg_name_or_null(fcinfo, 3, "lane");
	related_add_key("queue", row_bytes(message, MSG_QUEUE), row_bytes(message, MSG_KEY));
	if (!message_enqueue(message, request))
	{
		check_duplicate(fcinfo, message, request);
		return false;
	}
	if (request->lane != NULL)
		lane_join(message);
	stats_count("queue", "new");
	return true;
}

IDEM_FUNCTION(enqueue, 8)
{
	Row message;
	EnqueueRequest request = {0};
	bool is_new;

	read_options(&request, fcinfo);
	is_new = enqueue_one(&message, &request, fcinfo);
	if (!is_new)
		confirm_earlier_work();
	return result_row(fcinfo, STRING_VALUE(is_new ? "new" : "replay"), message_state_name(&message));
}

static void
enqueue_item(FunctionCallInfo item, void *arg)
{
	EnqueueBatch *call = arg;
	Row message;
	bool is_new = enqueue_one(&message, &call->request, item);

	call->has_replay |= !is_new;
	result_add_row(item,
				   message.columns[MSG_KEY],
				   STRING_VALUE(is_new ? "new" : "replay"),
				   message_state_name(&message));
}

IDEM_FUNCTION(enqueue_all, 8)
{
	Batch batch = {.arrays = {{1, "keys"}, {2, "payloads"}, {3, "lanes", .optional = true}}};
	EnqueueBatch call = {0};

	read_options(&call.request, fcinfo);
	result_start_set(fcinfo);
	message_for_each(&batch, fcinfo, enqueue_item, &call);
	if (call.has_replay)
		confirm_earlier_work();
	return (Datum) 0;
}

/*-------------------------------------------------------------------------
 *
 * debounce.c
 *	  Debounced messages: for each key, at most one waits and one runs.
 *
 * Each run is a message with a key of its own, because a worker may pass that key to a
 * provider, which would reject the next payload as a duplicate.  A row of debounce_store
 * names the newest message, and the last one before it that was delivered.
 *
 * Producers serialize on that row, and then lock the newest message if it is waiting.
 * They never hold a lock on a running message, and workers never wait for the row, so
 * an open producer blocks no ack.
 *
 * A message that is not the newest is superseded: it is cancelled instead of being retried.
 * The newest is blocked while the previous one is running.  It stays in the due index
 * meanwhile, so a dequeue skips at most one message for each that is running.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "queue/message.h"
#include "queue/wakeup.h"
#include "store/latest.h"
#include "util/clock.h"

/* As long as a message's key is kept by default. */
#define IDLE_KEY_TTL (35 * USECS_PER_DAY)

enum
{
	DEBOUNCE_QUEUE,
	DEBOUNCE_KEY,
	DEBOUNCE_LATEST,
	DEBOUNCE_PREVIOUS,
	DEBOUNCE_KEEP_UNTIL,
};

static StoreTable debounce_table = {
	.name = "debounce_store",
	.nkeys = 2,
	.columns = {
		[DEBOUNCE_QUEUE] = {"queue", TEXTOID},
		[DEBOUNCE_KEY] = {"key", TEXTOID},
		[DEBOUNCE_LATEST] = {"latest", INT8OID},
		[DEBOUNCE_PREVIOUS] = {"previous", INT8OID},
		[DEBOUNCE_KEEP_UNTIL] = {"keep_until", TIMESTAMPTZOID},
	},
};

typedef struct MessageLock
{
	Row *message;
	bool is_locked;
} MessageLock;

static void
init_debounce(Row *debounce, const text *queue, const text *key)
{
	row_init(debounce, &debounce_table);
	debounce->columns[DEBOUNCE_QUEUE] = POINTER_VALUE(queue);
	debounce->columns[DEBOUNCE_KEY] = POINTER_VALUE(key);
}

/* Reads the row of a message's debounce key.  False for a message that is not debounced. */
static bool
fetch_debounce(Row *debounce, const Row *message)
{
	if (row_is_null(message, MSG_DEBOUNCE_KEY))
		return false;
	init_debounce(debounce, row_bytes(message, MSG_QUEUE), row_bytes(message, MSG_DEBOUNCE_KEY));
	return store_fetch(debounce, STORE_READ);
}

/* The key of the message whose number is in this column. */
static text *
get_message_key(const Row *debounce, int column)
{
	return cstring_to_text(psprintf("%s@" INT64_FORMAT,
									text_to_cstring(row_bytes(debounce, DEBOUNCE_KEY)),
									row_bigint(debounce, column)));
}

static void
init_message(Row *message, const Row *debounce, int column)
{
	message_init(message, row_bytes(debounce, DEBOUNCE_QUEUE), get_message_key(debounce, column));
}

static bool
is_latest(const Row *debounce, const Row *message)
{
	return same_bytes(get_message_key(debounce, DEBOUNCE_LATEST), row_bytes(message, MSG_KEY));
}

/* Has a later call enqueued another message for this one's debounce key?  The message is locked. */
bool
debounce_is_superseded(const Row *message)
{
	Row debounce;

	return fetch_debounce(&debounce, message) && !is_latest(&debounce, message);
}

/* If the message is superseded, reads the newest one of its debounce key. */
bool
debounce_fetch_successor(const Row *message, Row *successor)
{
	Row debounce;

	if (!fetch_debounce(&debounce, message) || is_latest(&debounce, message))
		return false;
	init_message(successor, &debounce, DEBOUNCE_LATEST);
	return store_fetch(successor, STORE_READ);
}

/*
 * Must this message wait for the previous one of its debounce key?  A previous message
 * that is waiting or dead is locked, because a dequeue or requeue that began before it
 * was superseded may be about to run it.
 */
bool
debounce_is_blocked(const Row *message)
{
	Row debounce;
	Row previous;

	if (!fetch_debounce(&debounce, message) || !is_latest(&debounce, message) ||
		row_is_null(&debounce, DEBOUNCE_PREVIOUS))
		return false;

	init_message(&previous, &debounce, DEBOUNCE_PREVIOUS);
	if (!store_fetch(&previous, STORE_READ) || message_state(&previous) == MESSAGE_DONE)
		return false;
	return message_state(&previous) == MESSAGE_RUNNING ||
		   !store_fetch(&previous, STORE_LOCK | STORE_SKIP_LOCKED) ||
		   message_state(&previous) == MESSAGE_RUNNING;
}

/*
 * For a message that is now done or dead: wakes the workers for its successor, or lets
 * the debounce key expire.  A producer that has the row locked is about to reuse it.
 */
void
debounce_release(const Row *message)
{
	Row debounce;

	if (!fetch_debounce(&debounce, message))
		return;

	wakeup_at_commit(row_bytes(message, MSG_QUEUE), DT_NOBEGIN);
	if (message_state(message) == MESSAGE_DONE && is_latest(&debounce, message) &&
		store_fetch(&debounce, STORE_LOCK | STORE_SKIP_LOCKED) && is_latest(&debounce, message))
	{
		debounce.columns[DEBOUNCE_KEEP_UNTIL] = TIME_VALUE(clock_now() + IDLE_KEY_TTL);
		store_update(&debounce);
	}
}

static bool
try_lock_waiting(void *arg)
{
	MessageLock *lock = arg;

	lock->is_locked = store_fetch(lock->message, STORE_LOCK) &&
					  message_state(lock->message) == MESSAGE_WAITING;
	return lock->is_locked;
}

/* Reads the message, and locks it if it is waiting.  A lock on a running message is released. */
static bool
lock_if_waiting(Row *message)
{
	MessageLock lock = {message, false};

	if (!store_fetch(message, STORE_READ) || message_state(message) != MESSAGE_WAITING)
		return false;
	if (store_lock_unchanged(message, STORE_LOCK))
		return true;
	attempt_run(try_lock_waiting, &lock);
	return lock.is_locked;
}

/* Enqueues the next message of a locked debounce key. */
static void
enqueue_successor(Row *message, Row *debounce, const EnqueueRequest *request)
{
	do
	{
		int64 number = clock_next_fence(row_bigint(debounce, DEBOUNCE_LATEST), clock_now());

		debounce->columns[DEBOUNCE_LATEST] = BIGINT_VALUE(number);
		init_message(message, debounce, DEBOUNCE_LATEST);
	} while (!message_enqueue(message, request));

	debounce->columns[DEBOUNCE_KEEP_UNTIL] = NULL_VALUE;
	store_update(debounce);
}

IDEM_FUNCTION(enqueue_debounced, 5)
{
	text *queue = arg_name(fcinfo, 0, "queue");
	EnqueueRequest request = {.run_at = NULL_VALUE, .max_tries = DEFAULT_MAX_TRIES};
	int64 max_delay;
	Row debounce;
	Row latest;
	Row message;
	bool is_waiting;

	request.debounce_key = arg_key_prefix(fcinfo, 1, "key");
	request.payload = arg_body(fcinfo, 2, "payload");
	request.delay = arg_delay(fcinfo, 3, "delay");
	max_delay = PG_ARGISNULL(4) ? PG_INT64_MAX / 2 : arg_delay(fcinfo, 4, "max_delay");
	request.delay = Min(request.delay, max_delay);

	init_debounce(&debounce, queue, request.debounce_key);
	debounce.columns[DEBOUNCE_LATEST] = BIGINT_VALUE(0);
	(void) store_lock_or_insert(&debounce);
	init_message(&latest, &debounce, DEBOUNCE_LATEST);
	is_waiting = lock_if_waiting(&latest);

	if (is_waiting && row_bigint(&latest, MSG_ATTEMPT) == 0)
	{
		TimestampTz last_run_at = row_bigint(&latest, MSG_ENQUEUED_AT) + max_delay;
		TimestampTz run_at = clock_now() + request.delay;

		message = latest;
		message.columns[MSG_PAYLOAD] = request.payload;
		message_schedule(&message, Min(run_at, last_run_at));
	}
	else
	{
		if (row_bigint(&latest, MSG_ATTEMPT) > 0)
			debounce.columns[DEBOUNCE_PREVIOUS] = debounce.columns[DEBOUNCE_LATEST];
		enqueue_successor(&message, &debounce, &request);
		if (is_waiting)
			message_finish(&latest, ENDING_CANCELLED);
	}

	stats_count("queue", is_waiting ? "replaced" : "new");
	return result_row(fcinfo,
					  STRING_VALUE(is_waiting ? "replaced" : "new"),
					  message.columns[MSG_KEY],
					  message.columns[MSG_DUE]);
}

/*-------------------------------------------------------------------------
 *
 * message.h
 *	  The messages of the outbox and queue, and the lanes that order them.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_MESSAGE_H
#define IDEM_MESSAGE_H

#include "call/batch.h"
#include "queue/scan.h"

enum
{
	MSG_QUEUE,
	MSG_KEY,
	MSG_DUE,
	MSG_ENQUEUED_AT,
	MSG_ATTEMPT,
	MSG_TTL,
	MSG_PLACE,
	MSG_KEEP_UNTIL,
	MSG_TRIES,
	MSG_MAX_TRIES,
	MSG_STATE,
	MSG_PARKED,
	MSG_IN_DOUBT,
	MSG_LANE,
	MSG_PAYLOAD,
	MSG_RESULT,
	MSG_ERROR,
	MSG_SINCE,
	MSG_KEY_DAYS,
	MSG_ENDING,
	MSG_FINGERPRINT,
	MSG_DEATH_DUE,
	MSG_SCHEDULE,
	MSG_DEBOUNCE_KEY,
	MSG_NCOLUMNS,
};

/* As stored. */
typedef enum MessageState
{
	MESSAGE_WAITING = 'w',
	MESSAGE_RUNNING = 'r',
	MESSAGE_DONE = 'd',
	MESSAGE_DEAD = 'x',
} MessageState;

/* How a message came to be done, as stored.  An ack stores NULL. */
typedef enum MessageEnding
{
	ENDING_ACKED = 0,
	ENDING_CANCELLED = 'c',
	ENDING_RESOLVED = 'r',
	ENDING_DISCARDED = 'x',
} MessageEnding;

#define STATE_VALUE(state) VALUE(CharGetDatum(state))

/* The most messages that one call handles. */
#define MAX_BATCH 10000

/* The longest schedule name or debounce key, which leaves capacity for a suffix in a message key. */
#define MAX_KEY_PREFIX_BYTES 200

#define DEFAULT_MAX_TRIES 25 /* also in SQL */

/* The arguments of an enqueue, other than the queue and the key. */
typedef struct EnqueueRequest
{
	NullableDatum payload;
	text *lane;
	int64 delay;
	NullableDatum run_at;
	int32 max_tries;
	int64 ttl; /* 0 for the default */
	text *schedule;
	text *debounce_key;
} EnqueueRequest;

extern StoreIndex due_index;
extern StoreIndex death_index;

static inline MessageState
message_state(const Row *message)
{
	return (MessageState) DatumGetChar(message->columns[MSG_STATE].value);
}

/* Is it done, with its lane still to be handed over? */
static inline bool
message_owes_handover(const Row *message)
{
	return message_state(message) == MESSAGE_DONE && !row_is_null(message, MSG_DUE);
}

/* Handles one message of a batch, whose arguments are as those of the single call. */
typedef void (*MessageHandler)(FunctionCallInfo item, void *arg);

extern void message_for_each(Batch *batch, FunctionCallInfo fcinfo, MessageHandler handle, void *arg);
extern void message_init(Row *message, const text *queue, const text *key);
extern void message_from_args(Row *message, FunctionCallInfo fcinfo);
extern text *arg_key_prefix(FunctionCallInfo fcinfo, int n, const char *name);
extern TimestampTz arg_finite_time(FunctionCallInfo fcinfo, int n, const char *name);
extern int errdetail_message(const Row *message);
extern NullableDatum message_state_name(const Row *message);
extern bool message_is_forgotten(const Row *message);
extern bool message_has_payload(const Row *message, NullableDatum payload);
extern bool message_insert(Row *message);
extern void message_update(Row *message);
extern void message_schedule(Row *message, TimestampTz run_at);
extern void message_settle(Row *message);
extern void message_bury(Row *message);

/* In enqueue.c */
extern bool message_enqueue(Row *message, const EnqueueRequest *request);

/* In lane.c */
extern void lane_choose_place(Row *message, TimestampTz now);
extern void lane_join(const Row *message);
extern bool lane_find_first(const Row *message, Row *first);
extern bool lane_is_blocked(const Row *message);
extern void lane_block(Row *message);
extern bool lane_take(Row *message);
extern bool lane_is_held_by(const Row *message);
extern void lane_leave(const Row *message);
extern bool lane_hand_over(const Row *message, bool *woke);
extern bool lane_repeat_hand_over(Row *message, bool *woke);
extern void lane_force_hand_over(Row *message);

/* In ack.c */
extern void message_finish(Row *message, MessageEnding ending);
extern void message_discard(Row *message);
extern void report_message_lost(FunctionCallInfo fcinfo, const Row *message, const char *state)
	__attribute__((noreturn));

/* In debounce.c */
extern bool debounce_is_superseded(const Row *message);
extern bool debounce_fetch_successor(const Row *message, Row *successor);
extern bool debounce_is_blocked(const Row *message);
extern void debounce_release(const Row *message);

/* In tid_hint.c */
extern void tid_hint_save(const Row *message);
extern void tid_hint_load(Row *message, int64 attempt);

/* In schedule.c */
extern void schedule_advance(const Row *message);

#endif /* IDEM_MESSAGE_H */

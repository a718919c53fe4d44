/*-------------------------------------------------------------------------
 *
 * lane.c
 *	  Lanes: one message at a time, in order, with nobody waiting for a producer.
 *
 * Order.  Each message of a lane has a "place": a number above every place that
 * its producer can see in the lane, whatever the clock says.  The lowest goes next.
 *
 * One at a time.  The lane's row names its "holder", the message that has it from
 * its first delivery until it is done.  So a message that commits late, with a
 * lower place, still waits.  Producers never touch that row.
 *
 * No message stranded.  A message that cannot run yet is "parked": it is left out
 * of the index that dequeue reads.  Each message that finishes makes a "handover":
 * it wakes the lane's first message, and deletes its own place.  But it cannot see
 * a message whose producer has yet to commit.  So whoever parks a message first
 * "pins" another's place, by locking it FOR KEY SHARE.  A message that finishes
 * while it is pinned stays due, and each dequeue repeats its handover until the
 * pins are gone.  With nothing to pin, a message is left awake, which is always
 * safe, because dequeue checks that it is its turn.
 *
 * Places are rows of their own because those are never updated.  FOR KEY SHARE on
 * a row that is being updated can wait despite SKIP LOCKED, and can be lost.  Should
 * a place be missing, as after a partial restore, it can have no pins, and its
 * message gets it back when dequeue next considers it.
 *
 * Only lane_leave(), for another worker, and lane_force_hand_over() ever wait.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"

#include "call/args.h"
#include "queue/message.h"
#include "txn/wait.h"
#include "util/clock.h"

/* How long an idle lane's row is kept, since updating it is cheaper than making it again. */
#define IDLE_LANE_TTL USECS_PER_HOUR

enum
{
	LANE_QUEUE,
	LANE_NAME,
	LANE_HOLDER,
	LANE_KEEP_UNTIL,
};

enum
{
	PLACE_QUEUE,
	PLACE_LANE,
	PLACE_NUMBER,
	PLACE_KEY,
};

static StoreTable lane_table = {
	.name = "lane_store",
	.nkeys = 2,
	.columns = {
		[LANE_QUEUE] = {"queue", TEXTOID},
		[LANE_NAME] = {"lane", TEXTOID},
		[LANE_HOLDER] = {"holder", TEXTOID},
		[LANE_KEEP_UNTIL] = {"keep_until", TIMESTAMPTZOID},
	},
};

static StoreTable place_table = {
	.name = "place_store",
	.nkeys = 4,
	.columns = {
		[PLACE_QUEUE] = {"queue", TEXTOID},
		[PLACE_LANE] = {"lane", TEXTOID},
		[PLACE_NUMBER] = {"place", INT8OID},
		[PLACE_KEY] = {"key", TEXTOID},
	},
};

/* Not eager: a message whose ack may yet roll back must not be overtaken. */
static StoreIndex place_index = {
	.table = &place_table,
	.name = "place_store_pkey",
	.predicate = "true",
	.nprefix = 2,
	.columns = {PLACE_QUEUE, PLACE_LANE, PLACE_NUMBER},
	.key = PLACE_KEY,
	.tiebreak = NO_TIEBREAK,
};

typedef struct Search
{
	const Row *of;
	Row *first;
	bool found;
} Search;

typedef struct Handover
{
	const Row *from;
	bool unpinned;
	bool *woke;
} Handover;

typedef struct Optional
{
	Attempt work;
	void *arg;
	bool succeeded;
} Optional;

typedef struct LaneInsert
{
	Row *lane;
	bool inserted;
} LaneInsert;

static void
lane_init(Row *lane, const Row *message)
{
	row_init(lane, &lane_table);
	lane->columns[LANE_QUEUE] = message->columns[MSG_QUEUE];
	lane->columns[LANE_NAME] = message->columns[MSG_LANE];
}

static void
place_init(Row *place, const Row *message)
{
	row_init(place, &place_table);
	place->columns[PLACE_QUEUE] = message->columns[MSG_QUEUE];
	place->columns[PLACE_LANE] = message->columns[MSG_LANE];
	place->columns[PLACE_NUMBER] = message->columns[MSG_PLACE];
	place->columns[PLACE_KEY] = message->columns[MSG_KEY];
}

static bool
run_optional(void *arg)
{
	Optional *optional = arg;

	optional->succeeded = optional->work(optional->arg);
	return true;
}

/* For work that a later dequeue can make up for: a row too new for our snapshot only makes it fail. */
static bool
if_visible(Attempt work, void *arg)
{
	Optional optional = {work, arg, false};

	if (!IsolationUsesXactSnapshot())
		return work(arg);
	return attempt_unless(ERRCODE_T_R_SERIALIZATION_FAILURE, run_optional, &optional) && optional.succeeded;
}

static bool
try_pin(void *place)
{
	return store_fetch(place, STORE_KEY_SHARE | STORE_SKIP_LOCKED);
}

/* If true, a handover that sees all of this transaction's work is still to come. */
static bool
pin(const Row *message)
{
	Row place;

	place_init(&place, message);
	return if_visible(try_pin, &place);
}

static bool
is_in_lane(const Row *message, int64 place)
{
	return message_state(message) != MESSAGE_DONE && row_bigint(message, MSG_PLACE) == place;
}

static bool
seek_first(Row *place, void *arg)
{
	Search *search = arg;
	text *key = row_bytes(place, PLACE_KEY);

	if (same_bytes(key, row_bytes(search->of, MSG_KEY)))
		*search->first = *search->of;
	else
	{
		message_init(search->first, row_bytes(search->of, MSG_QUEUE), key);
		if (!store_fetch(search->first, STORE_READ))
			return true;
	}
	search->found = is_in_lane(search->first, row_bigint(place, PLACE_NUMBER));
	return !search->found;
}

/* Reads the first unfinished message in this one's lane, if there is any. */
bool
lane_find_first(const Row *message, Row *first)
{
	Search search = {message, first, false};
	Row lane;

	place_init(&lane, message);
	(void) store_scan(&place_index, &lane, PG_INT64_MAX, seek_first, &search);
	return search.found;
}

/* Chooses a place at the end of its lane for a message that is about to be written. */
void
lane_choose_place(Row *message, TimestampTz now)
{
	Row last;
	bool found;

	place_init(&last, message);
	found = store_scan_last(&place_index, &last);
	message->columns[MSG_PLACE] = BIGINT_VALUE(clock_next_fence(found ? row_bigint(&last, PLACE_NUMBER) : 0, now));
	message->columns[MSG_PARKED] = BOOL_VALUE(found && if_visible(try_pin, &last));
}

/* Takes that place, once the message is written. */
void
lane_join(const Row *message)
{
	Row place;

	place_init(&place, message);
	store_insert(&place);
	store_scan_note(&place_index, &place);
}

static bool
try_lane_insert(void *arg)
{
	LaneInsert *insert = arg;

	insert->inserted = store_insert_if_absent(insert->lane);
	return true;
}

/* If another worker may be inserting it too, we give up rather than wait for that one's commit. */
static bool
create_lane(Row *lane, const Row *message)
{
	LaneInsert insert = {lane, false};

	lane->columns[LANE_HOLDER] = message->columns[MSG_KEY];
	if (lane->unseen)
		return store_insert_if_absent(lane);
	return wait_attempt(NO_WAIT, try_lane_insert, &insert) && insert.inserted;
}

static bool
occupy_lane(Row *lane, const Row *message)
{
	if (!store_fetch(lane, STORE_LOCK | STORE_SKIP_LOCKED) || !row_is_null(lane, LANE_HOLDER))
		return false;

	lane->columns[LANE_HOLDER] = message->columns[MSG_KEY];
	lane->columns[LANE_KEEP_UNTIL] = NULL_VALUE;
	store_update(lane);
	return true;
}

/* The key of the message that holds this one's lane, or NULL. */
static text *
holder_of(const Row *message)
{
	Row lane;

	lane_init(&lane, message);
	(void) store_fetch(&lane, STORE_READ);
	return row_bytes(&lane, LANE_HOLDER);
}

/*
 * The key may have finished since we read the lane, and be in use again behind
 * this message: each would wait for the other.  The pin stops that, so look again.
 */
static bool
pin_holder(const Row *message, const text *key)
{
	Row holder;
	text *current;

	message_init(&holder, row_bytes(message, MSG_QUEUE), key);
	if (!store_fetch(&holder, STORE_READ) || row_is_null(&holder, MSG_PLACE) || !pin(&holder))
		return false;
	current = holder_of(message);
	return current != NULL && same_bytes(current, key);
}

/* True if this locked message had lost its place, and now has it again. */
static bool
restore_place(const Row *message)
{
	Row place;

	place_init(&place, message);
	if (store_fetch(&place, STORE_READ | STORE_WILL_INSERT))
		return false;
	lane_join(message);
	return true;
}

/* Does another message go first in this one's lane?  This locks and writes nothing. */
bool
lane_is_blocked(const Row *message)
{
	text *next_key = holder_of(message);
	Row first;

	if (next_key == NULL && lane_find_first(message, &first))
		next_key = row_bytes(&first, MSG_KEY);
	return next_key != NULL && !same_bytes(next_key, row_bytes(message, MSG_KEY));
}

/* Sets "parked" on this locked message, if another precedes it in its lane and can be pinned. */
void
lane_block(Row *message)
{
	text *key = row_bytes(message, MSG_KEY);
	text *holder = holder_of(message);
	Row first;
	bool pinned;

	(void) restore_place(message); /* or no handover could find the message */
	if (holder != NULL)
		pinned = !same_bytes(holder, key) && pin_holder(message, holder);
	else
		pinned = lane_find_first(message, &first) && !same_bytes(row_bytes(&first, MSG_KEY), key) && pin(&first);

	if (pinned)
	{
		message->columns[MSG_PARKED] = BOOL_VALUE(true);
		message_update(message);
	}
}

/* May this locked message run?  If so it holds its lane.  If another goes first, it is parked. */
bool
lane_take(Row *message)
{
	text *key = row_bytes(message, MSG_KEY);
	Row lane;
	Row first;
	bool exists;

	lane_init(&lane, message);
	exists = store_fetch(&lane, STORE_READ | STORE_WILL_INSERT);
	if (same_bytes(row_bytes(&lane, LANE_HOLDER), key))
		return true;
	if (row_is_null(&lane, LANE_HOLDER) && lane_find_first(message, &first) &&
		same_bytes(row_bytes(&first, MSG_KEY), key))
		return exists ? occupy_lane(&lane, message) : create_lane(&lane, message);

	if (restore_place(message))
		return lane_take(message);
	lane_block(message);
	return false;
}

/* For a locked message, which can neither take its lane nor leave it meanwhile. */
bool
lane_is_held_by(const Row *message)
{
	return same_bytes(holder_of(message), row_bytes(message, MSG_KEY));
}

/* Frees the lane that this finished message holds. */
void
lane_leave(const Row *message)
{
	Row lane;

	lane_init(&lane, message);
	if (store_fetch(&lane, STORE_LOCK))
	{
		lane.columns[LANE_HOLDER] = NULL_VALUE;
		lane.columns[LANE_KEEP_UNTIL] = TIME_VALUE(clock_now() + IDLE_LANE_TTL);
		store_update(&lane);
	}
}

/*
 * True if the lane has no more need of us.  A first message that is awake takes
 * over the duty to the rest, but may be finishing right now, unaware of them:
 * hence our own pin.
 */
static bool
wake_first(void *arg)
{
	Handover *handover = arg;
	Row first;
	int64 place;

	/*
	 * A pinned handover is repeated by every dequeue.  If it woke a message while
	 * the lane is held, that dequeue would park it again, and so on without end.
	 */
	if (!handover->unpinned && holder_of(handover->from) != NULL)
		return false;

	if (!lane_find_first(handover->from, &first))
		return true;
	if (!row_bool(&first, MSG_PARKED))
		return handover->unpinned && pin(&first);

	place = row_bigint(&first, MSG_PLACE);
	if (!store_fetch(&first, STORE_LOCK | STORE_SKIP_LOCKED) || !is_in_lane(&first, place) ||
		!row_bool(&first, MSG_PARKED))
		return false;

	first.columns[MSG_PARKED] = BOOL_VALUE(false);
	first.columns[MSG_DUE] = TIME_VALUE(Max(row_bigint(&first, MSG_DUE), clock_now()));
	message_update(&first);
	*handover->woke = true;
	return true;
}

/*
 * Wakes the first message in a finished one's lane, and sets *woke if it did.  If
 * this returns true, the place may go: it is locked, or else *lost says that it is
 * not there.  The lock comes before the look, so that the look sees the work of
 * all who had pins.
 */
static bool
hand_over(const Row *message, Row *place, bool *lost, bool *woke)
{
	Handover handover = {message, false, woke};

	place_init(place, message);
	handover.unpinned = store_fetch(place, STORE_EXCLUSIVE | STORE_SKIP_LOCKED);
	*lost = !handover.unpinned && !store_fetch(place, STORE_READ);
	handover.unpinned |= *lost;
	return if_visible(wake_first, &handover) && handover.unpinned;
}

/* For a locked message.  If this returns true its place is gone, and the caller must settle it. */
bool
lane_hand_over(const Row *message, bool *woke)
{
	Row place;
	bool lost;

	if (!hand_over(message, &place, &lost, woke))
		return false;
	if (!lost)
		store_delete(&place);
	return true;
}

/* Locks a message again.  False if somebody else has made its handover since it was read. */
static bool
lock_owing(Row *message, int how)
{
	int64 place = row_bigint(message, MSG_PLACE);

	return store_fetch(message, how) && message_owes_handover(message) && row_bigint(message, MSG_PLACE) == place;
}

/* Tries again, for a message that still owes its handover.  True if it is settled now. */
bool
lane_repeat_hand_over(Row *message, bool *woke)
{
	Row place;
	bool lost;

	if (!hand_over(message, &place, &lost, woke) || !lock_owing(message, STORE_LOCK | STORE_SKIP_LOCKED))
		return false;
	if (!lost)
		store_delete(&place);
	message_settle(message);
	return true;
}

/* The same when it cannot be left for later: waits for whoever is in the way. */
void
lane_force_hand_over(Row *message)
{
	Row place;
	Row first;
	bool woke;

	place_init(&place, message);
	(void) store_fetch(&place, STORE_EXCLUSIVE);
	while (lock_owing(message, STORE_LOCK) && !lane_repeat_hand_over(message, &woke))
	{
		CHECK_FOR_INTERRUPTS();
		if (lane_find_first(message, &first))
			(void) store_fetch(&first, STORE_LOCK);
	}
}

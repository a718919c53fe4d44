/*-------------------------------------------------------------------------
 *
 * acquire.c
 *	  Acquiring a lease.
 *
 * A caller comes in while fewer than its own "slots" are held, and takes a slot
 * whose number is below that.  A slot that another transaction has locked counts
 * as held: it is being acquired, renewed or checked.  We never wait for such a
 * transaction, which may last longer than our deadline, but look again later.
 * Clean-up is no holder, so we do wait for that, whatever the deadline.
 *
 * Lock order: the name's line, a slot's mark, and then its row.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/function.h"
#include "call/stats.h"
#include "leases/lease.h"
#include "store/latest.h"
#include "txn/advisory.h"
#include "txn/line.h"
#include "txn/transaction.h"
#include "util/compat.h"
#include "util/shared.h"

#define MAX_SLOTS 1000

/* How long a write may wait: for the table to grow, or for a twin that left no mark. */
#define MAX_ROW_WAIT (500 * 1000)

/* A takeover this long before clean-up is due will have ended by then. */
#define FAR_FROM_CLEANUP (12 * USECS_PER_HOUR)

#define FENCE_COUNTERS 1024

typedef struct Acquisition
{
	text *name;
	text *holder;
	int64 ttl;
	int slots;
	LOCKTAG line;

	int64 highest_fence; /* in any slot */
	Row *row;			 /* of the slot that we are trying */
	int64 patience;		 /* for the next write */
	bool checked;		 /* does a check_lease() keep the row from us? */
	int64 fence;		 /* once the slot is ours */
} Acquisition;

static void
init_fence_counters(void *area, Size size)
{
	for (int i = 0; i < FENCE_COUNTERS; i++)
		pg_atomic_init_u64((pg_atomic_uint64 *) area + i, 0);
}

/*
 * Those who acquire other slots of this name may not have committed, so their
 * fences are not in the table.  The clock alone would not tell us apart within a
 * microsecond, or after it has stepped back.  Names share the counters by hash.
 *
 * Other nodes do not see the counters.  So under Citus each slot keeps to fences
 * of its own remainder.  A single node is too fast for that: it would outrun the clock.
 */
static int64
next_fence(const Acquisition *acq, TimestampTz now)
{
	static pg_atomic_uint64 *counters = NULL;
	int step = store_is_distributed(acq->row) ? acq->slots : 1;
	pg_atomic_uint64 *counter;
	uint64 last;
	int64 fence;

	if (counters == NULL)
		counters = shared_attach("fences", sizeof(*counters), FENCE_COUNTERS * sizeof(*counters), init_fence_counters);
	counter = &counters[acq->line.locktag_field3 % FENCE_COUNTERS];
	last = pg_atomic_read_u64(counter);
	do
	{
		fence = clock_next_fence(Max(acq->highest_fence, (int64) last), now);
		fence += (row_int(acq->row, LEASE_SLOT) + step - fence % step) % step;
	} while (!pg_atomic_compare_exchange_u64(counter, &last, fence));
	return fence;
}

static void
stamp_holder(Acquisition *acq)
{
	Row *row = acq->row;
	TimestampTz now = clock_now();

	acq->highest_fence = Max(acq->highest_fence, row_bigint(row, LEASE_FENCE));
	acq->fence = next_fence(acq, now);
	row->columns[LEASE_FENCE] = BIGINT_VALUE(acq->fence);
	row->columns[LEASE_HOLDER] = POINTER_VALUE(acq->holder);
	row->columns[LEASE_ACQUIRED_AT] = TIME_VALUE(now);
	lease_set_expiry(row, now, acq->ttl);
}

/* Makes a locked row ours, unless somebody acquired it since we looked. */
static bool
take_over(Acquisition *acq)
{
	if (lease_is_live(acq->row) || lease_is_checked(acq->row))
		return false;
	stamp_holder(acq);
	store_update(acq->row);
	return true;
}

/* Runs an Attempt, which is undone unless it takes the slot in time.  Only one slot may keep us waiting. */
static bool
attempt_slot(Attempt take, Acquisition *acq)
{
	store_await_table(acq->row);
	if (!wait_attempt(wait_deadline(acq->patience), take, acq))
		acq->fence = acq->patience = 0;
	return acq->fence != 0;
}

static bool
take_unless_locked(void *arg)
{
	Acquisition *acq = arg;

	return store_fetch(acq->row, STORE_EXCLUSIVE | STORE_SKIP_LOCKED) && take_over(acq);
}

/* A missing slot is inserted as a free one, so that the ttl counts from the end of any wait. */
static bool
insert_and_take(void *arg)
{
	Acquisition *acq = arg;
	Row *row = acq->row;
	TimestampTz now = clock_now();

	row->columns[LEASE_FENCE] = BIGINT_VALUE(0);
	row->columns[LEASE_ACQUIRED_AT] = TIME_VALUE(now);
	lease_set_expiry(row, now, 0);
	(void) store_lock_or_insert(row);
	return take_unless_locked(acq);
}

/*
 * The fast path cannot release its row lock.  It keeps new checks out meanwhile, or one could
 * wait for that lock while the takeover waits for the check.
 */
static bool
take_free_slot(Acquisition *acq)
{
	LOCKTAG check_tag = lease_get_check_tag(acq->row);
	bool locked;
	bool taken;

	if (!lock_acquire(&check_tag, LEASE_TAKEOVER_MODE, NO_WAIT))
		return false;
	locked = store_lock_unchanged(acq->row, STORE_EXCLUSIVE);
	taken = locked && take_over(acq);
	lock_release(&check_tag, LEASE_TAKEOVER_MODE, CurTransactionResourceOwner);
	return locked ? taken : attempt_slot(take_unless_locked, acq);
}

/* An Attempt that is always undone. */
static bool
look_for_check(void *arg)
{
	Acquisition *acq = arg;

	acq->checked = !store_fetch(acq->row, STORE_EXCLUSIVE | STORE_SKIP_LOCKED);
	return false;
}

/*
 * Takes a row that clean-up may be deleting.  We keep no FOR UPDATE lock on such
 * a row, so only clean-up makes a key-share lock wait.  Once the row is locked and
 * not live, no new check can pass.
 */
static bool
lock_old_row_and_take(void *arg)
{
	Acquisition *acq = arg;
	Row *row = acq->row;

	if (!store_fetch(row, STORE_LOCK | STORE_SKIP_LOCKED | STORE_WILL_INSERT))
	{
		if (row_bigint(row, LEASE_KEEP_UNTIL) > clock_now())
			return false;
		if (!store_fetch(row, STORE_KEY_SHARE | STORE_WILL_INSERT))
			return attempt_slot(insert_and_take, acq);
		if (!store_fetch(row, STORE_LOCK | STORE_SKIP_LOCKED))
			return false;
	}
	attempt_run(look_for_check, acq);
	return !acq->checked && take_over(acq);
}

static bool
take_old_row(Acquisition *acq)
{
	attempt_run(lock_old_row_and_take, acq);
	return acq->fence != 0;
}

/*
 * Takes a slot that has no row, or one that clean-up may be deleting.  An insert
 * cannot skip a twin's uncommitted row.  So here we may wait, but a twin keeps a
 * lock-manager lock as a mark, by which we know not to.  The mark is local to this
 * node: the unique index has the last word.
 */
static bool
take_new_slot(Acquisition *acq, int slot)
{
	LOCKTAG mark = acq->line;
	bool taken = true;

	mark.locktag_field2 += 1 + slot;
	if (!lock_acquire(&mark, ExclusiveLock, NO_WAIT))
		return false;

	acq->row = palloc(sizeof(Row));
	row_init(acq->row, &lease_table);
	acq->row->columns[LEASE_NAME] = POINTER_VALUE(acq->name);
	acq->row->columns[LEASE_SLOT] = INT_VALUE(slot);
	if (store_fetch(acq->row, STORE_READ | STORE_WILL_INSERT))
		taken = !lease_is_live(acq->row) && take_old_row(acq);
	else if (acq->row->unseen)
	{
		store_await_table(acq->row);
		stamp_holder(acq);
		store_insert(acq->row);
	}
	else
		taken = !store_is_being_written(acq->row) && attempt_slot(insert_and_take, acq);

	if (taken)
		lock_retire(&mark, CurTransactionResourceOwner);
	else
		lock_release(&mark, ExclusiveLock, CurTransactionResourceOwner);
	return taken;
}

static bool
is_far_from_cleanup(const Row *row)
{
	return row != NULL && row_bigint(row, LEASE_KEEP_UNTIL) > clock_now() + FAR_FROM_CLEANUP;
}

static bool
take_any_slot(void *arg)
{
	Acquisition *acq = arg;
	Row **rows = palloc0(acq->slots * sizeof(Row *));
	bool *live = palloc0(acq->slots * sizeof(bool));
	int held = 0;
	ListCell *lc;

	acq->patience = MAX_ROW_WAIT;
	foreach(lc, lease_rows(acq->name))
	{
		Row *row = lfirst(lc);
		int slot = row_int(row, LEASE_SLOT);
		bool is_live = lease_is_live(row);

		/* This raises 40001 rather than answer by a row that the snapshot cannot see. */
		if (IsolationUsesXactSnapshot())
			(void) store_fetch(row, STORE_READ);

		held += is_live;
		acq->highest_fence = Max(acq->highest_fence, row_bigint(row, LEASE_FENCE));
		if (slot >= 0 && slot < acq->slots)
		{
			rows[slot] = row;
			live[slot] = is_live;
		}
	}

	for (int slot = 0; slot < acq->slots && held < acq->slots; slot++)
	{
		if (live[slot])
			continue;
		acq->row = rows[slot];
		if (is_far_from_cleanup(acq->row) ? take_free_slot(acq) : take_new_slot(acq, slot))
			return true;
		held++;
	}
	return false;
}

IDEM_FUNCTION(acquire_lease, 6)
{
	Acquisition acq = {0};
	TimestampTz deadline;

	acq.name = arg_name(fcinfo, 0, "name");
	acq.ttl = arg_duration(fcinfo, 1, "ttl");
	deadline = wait_deadline(arg_delay(fcinfo, 2, "wait"));
	acq.slots = arg_int(fcinfo, 3, "slots", 1, MAX_SLOTS);
	acq.holder = arg_name_or_null(fcinfo, 4, "holder");
	acq.line = lock_tag(LOCK_LEASE_LINE, acq.name, NULL);

	require_writable();
	require_own_commit(fcinfo, 5);
	if (deadline != NO_WAIT)
		require_read_committed("waiting for a lease");

	if (!(line_is_empty(&acq.line) && take_any_slot(&acq)) &&
		!line_wait(&acq.line, deadline, take_any_slot, &acq))
	{
		stats_duplicate("leases", "busy", acq.name, NULL);
		PG_RETURN_NULL();
	}

	require_flush_at_commit();
	stats_count("leases", "acquired");
	PG_RETURN_INT64(acq.fence);
}

/*-------------------------------------------------------------------------
 *
 * claim.c
 *	  Claiming an idempotency key.
 *
 * A claimer first takes a lock-manager lock on the key, and then looks for its
 * row.  If the store has never seen the key, that lock alone keeps twins out, and
 * the row is written once, by complete().  In every other case the claimer writes
 * the row at once, and the unique index has the last word: the lock is local to
 * this node, and a transaction does not keep all of them (see lock_retire).
 *
 * Lock order: the key's lock, then its row.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"
#include "utils/resowner.h"
#include "utils/xid8.h"

#include "call/args.h"
#include "call/function.h"
#include "call/result.h"
#include "keys/holders.h"
#include "keys/open_claims.h"
#include "store/latest.h"
#include "txn/advisory.h"
#include "txn/transaction.h"
#include "txn/wait.h"
#include "util/clock.h"
#include "util/digest.h"

/* How often a caller who waits for a leased key looks at it. */
#define POLL_MS 10

/* A write can wait briefly for reasons other than a twin, such as the table growing. */
#define MIN_ROW_WAIT (200 * 1000)

static KeyOutcome
judge(const Claim *claim)
{
	KeyOutcome outcome = key_outcome(&claim->row);
	bytea *request = row_bytes(&claim->row, KEY_REQUEST);
	bool is_imported = request != NULL && VARSIZE_ANY_EXHDR(request) == 0;

	if (outcome != KEY_NEW && !is_imported && !same_bytes(request, claim->request))
		return KEY_MISMATCH;
	return outcome;
}

/* Makes claim->row ours, whatever it held before. */
static void
stamp_owner(Claim *claim)
{
	Row *row = &claim->row;
	TimestampTz now = clock_now();

	key_row_clear(row);
	row->columns[KEY_REQUEST] = POINTER_VALUE(claim->request);
	row->columns[KEY_SCHEMA_NAME] = POINTER_VALUE(binding_get_schema());
	row->columns[KEY_ATTEMPT] = BIGINT_VALUE(clock_next_fence(row_bigint(row, KEY_ATTEMPT), now));
	if (claim->lease > 0)
	{
		row->columns[KEY_LEASE_UNTIL] = TIME_VALUE(now + claim->lease);
		row->columns[KEY_TTL] = BIGINT_VALUE(claim->ttl);
		row->columns[KEY_CLAIMED_IN] = VALUE(FullTransactionIdGetDatum(GetTopFullTransactionId()));
		row->columns[KEY_CLAIMED_AT] = TIME_VALUE(now);
		row->columns[KEY_TRIES] = INT_VALUE(1);
		row->columns[KEY_STATE] = claim->state;
	}
	if (claim->workflow != NULL)
	{
		row->columns[KEY_WORKFLOW] = POINTER_VALUE(claim->workflow);
		row->columns[KEY_RUN_ID] = POINTER_VALUE(claim->run_id);
		row->columns[KEY_LEASE] = BIGINT_VALUE(claim->lease);
		row->columns[KEY_INPUT] = claim->input;
	}
}

/* An Attempt to write our row.  If a twin's is there first, we keep no lock on it. */
static bool
write_row(void *arg)
{
	Claim *claim = arg;
	bool inserted;

	stamp_owner(claim);
	inserted = store_lock_or_insert(&claim->row);
	claim->outcome = inserted ? KEY_NEW : judge(claim);
	if (claim->outcome != KEY_NEW)
		return false;

	/* A lease counts from the end of any wait. */
	if (!inserted || claim->lease > 0)
	{
		stamp_owner(claim);
		store_update(&claim->row);
	}
	return true;
}

static bool
write_row_in_time(Claim *claim)
{
	TimestampTz soonest;

	store_await_table(&claim->row);
	soonest = wait_deadline(MIN_ROW_WAIT);
	if (wait_attempt(claim->deadline, write_row, claim))
		return true;
	return claim->deadline < soonest && !store_is_being_written(&claim->row) && wait_attempt(soonest, write_row, claim);
}

/*
 * Contends for a key that looks free but has a past.  An expired row may be busy
 * because of clean-up, which is no reason to answer in_progress.  Only clean-up
 * deletes these rows, so only clean-up makes a key-share lock wait.
 */
static void
contend_for_row(Claim *claim)
{
	bool expired = !row_is_null(&claim->row, KEY_KEEP_UNTIL);
	bool in_time = write_row_in_time(claim);

	if (!in_time && expired)
	{
		(void) store_fetch(&claim->row, STORE_KEY_SHARE | STORE_WILL_INSERT);
		in_time = write_row_in_time(claim);
	}
	if (!in_time)
	{
		key_row_clear(&claim->row);
		claim->outcome = KEY_IN_PROGRESS;
	}
}

/* With the key's lock held, takes a key that looks free.  Returns whether a row was written. */
static bool
take_key(Claim *claim)
{
	if (!claim->row.unseen)
	{
		contend_for_row(claim);
		return true;
	}

	stamp_owner(claim);
	if (claim->lease == 0 && open_claims_may_rely_on_lock())
		return false;
	store_insert(&claim->row);
	return true;
}

static void
look_at_key(Claim *claim)
{
	key_row_init(&claim->row, claim->scope, claim->key);
	claim->outcome = store_fetch(&claim->row, STORE_READ | STORE_WILL_INSERT) ? judge(claim) : KEY_NEW;
}

/* One try.  It waits for a twin's transaction, but not for a lease. */
static void
try_claim(Claim *claim)
{
	LOCKTAG tag = lock_tag(LOCK_KEY, claim->scope, claim->key);
	bool locked = lock_acquire(&tag, ExclusiveLock, NO_WAIT);
	bool stored = false;

	look_at_key(claim);
	if (claim->outcome == KEY_NEW)
		require_writable();

	if (claim->outcome == KEY_NEW && !locked)
	{
		locked = lock_acquire(&tag, ExclusiveLock, claim->deadline);
		look_at_key(claim);
		if (claim->outcome == KEY_NEW && !locked)
			claim->outcome = KEY_IN_PROGRESS;
	}

	if (claim->outcome == KEY_NEW)
	{
		if (claim->lease == 0)
			open_claims_check_room();
		stored = take_key(claim);
		if (claim->outcome == KEY_NEW)
			publish_held_key(claim->scope, claim->key);
	}

	if (claim->outcome != KEY_NEW)
	{
		if (locked)
			lock_release(&tag, ExclusiveLock, CurTransactionResourceOwner);
	}
	else if (claim->lease > 0)
	{
		lock_retire(&tag, CurTransactionResourceOwner);
		require_flush_at_commit();
	}
	else
		open_claim_add(claim, &tag, stored);
}

static bool
pause_for_owner(const Claim *claim)
{
	return claim->outcome == KEY_IN_PROGRESS && !key_claimed_here(&claim->row) &&
		   wait_sleep(claim->deadline, POLL_MS);
}

/* Each try frees the memory of the one before.  The last one's holds the answer. */
static void
keep_trying(Claim *claim)
{
	MemoryContext context = AllocSetContextCreate(CurrentMemoryContext, "idem claim", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(context);

	do
	{
		MemoryContextReset(context);
		try_claim(claim);
	} while (pause_for_owner(claim));
	MemoryContextSwitchTo(caller);
}

/* Answers the question in *claim.  Nobody waits for a claim of their own transaction. */
void
key_claim(Claim *claim)
{
	OpenClaim *open = open_claim_find(claim->scope, claim->key);

	if (open != NULL)
	{
		key_row_init(&claim->row, claim->scope, claim->key);
		claim->row.columns[KEY_REQUEST] = POINTER_VALUE(open->request);
		claim->row.columns[KEY_SCHEMA_NAME] = POINTER_VALUE(open->schema_name);
		claim->outcome = judge(claim);
	}
	else
	{
		try_claim(claim);
		if (pause_for_owner(claim))
			keep_trying(claim);
	}
	key_count(claim->outcome, claim->scope, claim->key);
}

/* Reads the arguments ttl, lease, wait, state and in_transaction, of which the first is argument n. */
void
key_claim_options(Claim *claim, FunctionCallInfo fcinfo, int n)
{
	claim->ttl = arg_duration(fcinfo, n, "ttl");
	claim->lease = PG_ARGISNULL(n + 1) ? 0 : arg_duration(fcinfo, n + 1, "lease");
	claim->deadline = wait_deadline(arg_delay(fcinfo, n + 2, "wait"));
	claim->state = arg_body(fcinfo, n + 3, "state");
	if (claim->lease > 0)
		require_own_commit(fcinfo, n + 4);
}

IDEM_FUNCTION(claim, 8)
{
	Claim claim = {0};
	KeyAnswer answer;

	claim.scope = arg_name(fcinfo, 0, "scope");
	claim.key = arg_name(fcinfo, 1, "key");
	key_claim_options(&claim, fcinfo, 3);
	claim.request = PG_ARGISNULL(2) ? NULL : digest_text(PG_GETARG_TEXT_PP(2));

	key_claim(&claim);
	answer = key_answer(claim.outcome, &claim.row);
	return result_row(fcinfo,
					  answer.outcome,
					  answer.status,
					  answer.response,
					  answer.headers,
					  claim.outcome == KEY_NEW ? claim.row.columns[KEY_ATTEMPT] : NULL_VALUE,
					  answer.retry_after);
}

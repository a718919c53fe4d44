/*-------------------------------------------------------------------------
 *
 * hold.c
 *	  Setting money aside, and then adjusting, capturing or releasing it.
 *
 * A hold changes only under the lock on its payer's own row.  account.c sees to the
 * ones that expire, and checks.c to those that a ceiling counts.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "money/arguments.h"
#include "money/book.h"
#include "money/checks.h"
#include "money/operation.h"
#include "txn/standby.h"
#include "txn/transaction.h"
#include "util/clock.h"

enum
{
	HOLD_BOOK,
	HOLD_KEY,
	HOLD_ACCOUNT,
	HOLD_STATE,
	HOLD_AMOUNT,
	HOLD_EXPIRES_AT,
	HOLD_FIRST_EXPIRY,
	HOLD_PAYEE,
};

static StoreTable hold_table = {
	.name = "hold_store",
	.nkeys = 2,
	.long_lived = true,
	.columns = {
		[HOLD_BOOK] = {"book", TEXTOID},
		[HOLD_KEY] = {"key", TEXTOID},
		[HOLD_ACCOUNT] = {"account", TEXTOID},
		[HOLD_STATE] = {"state", TEXTOID},
		[HOLD_AMOUNT] = {"amount", INT8OID},
		[HOLD_EXPIRES_AT] = {"expires_at", TIMESTAMPTZOID},
		[HOLD_FIRST_EXPIRY] = {"first_expiry", TIMESTAMPTZOID},
		[HOLD_PAYEE] = {"payee", TEXTOID},
	},
};

static void
hold_row_init(Row *hold, const text *book, const text *key)
{
	row_init(hold, &hold_table);
	hold->columns[HOLD_BOOK] = POINTER_VALUE(book);
	hold->columns[HOLD_KEY] = POINTER_VALUE(key);
}

/* For a key that is known to be a hold's. */
static void
fetch_hold(Row *hold, const text *book, const text *key, int how)
{
	hold_row_init(hold, book, key);
	if (!store_fetch(hold, how))
		report_missing_row(book, key);
}

/* Gives the accounts and the amount with which a hold was placed. */
static Refusal *
find_hold(Leg *leg, text *book, text *key)
{
	Posting placed;

	if (!posting_fetch(&placed, book, key, STORE_READ) || placed.kind != KIND_HOLD)
		return refused("unknown hold",
					   psprintf("Book %s has no hold with key %s.", quoted(book), quoted(key)),
					   "Pass the key that was given to idem.hold().");
	*leg = *placed.legs;
	return NULL;
}

static bool
expires_by(const Row *hold, TimestampTz time)
{
	return !row_is_null(hold, HOLD_EXPIRES_AT) && row_bigint(hold, HOLD_EXPIRES_AT) <= time;
}

static Refusal *
check_live(const Row *hold, TimestampTz now)
{
	const char *state = text_to_cstring(row_bytes(hold, HOLD_STATE));

	if (strcmp(state, "open") == 0)
	{
		if (!expires_by(hold, now))
			return NULL;
		state = "expired";
	}
	return refused("hold has ended",
				   psprintf("Hold %s in book %s is %s.", quoted(row_bytes(hold, HOLD_KEY)), quoted(row_bytes(hold, HOLD_BOOK)), state),
				   "Create a new hold, or use idem.transfer().");
}

/*
 * If the clock has stepped back, the payee may have counted this hold as expired,
 * and given its room to other money.  Then it must fit once more.
 */
static Refusal *
check_still_fits(const Row *hold, Account *payee, TimestampTz now)
{
	int64 amount = row_bigint(hold, HOLD_AMOUNT);
	Refusal *refusal;

	if (!account_has(payee, ACCOUNT_MAX_BALANCE) || !expires_by(hold, row_bigint(&payee->row, ACCOUNT_CHANGED_AT)))
		return NULL;

	account_count_incoming(payee, now);
	payee->incoming -= amount;
	refusal = check_ceiling(payee, amount, now);
	payee->incoming += amount;
	return refusal;
}

/* Locks the accounts of the hold that a capture or an adjustment names, and then the hold. */
static bool
lock_live_hold(Row *hold, Operation *op, Accounts *accounts)
{
	Posting *call = &op->posting;

	if (!operation_check(op, find_hold(call->legs, call->book, call->origin)))
		return false;

	operations_lock(op, 1, accounts);
	fetch_hold(hold, call->book, call->origin, STORE_LOCK);
	return operation_check(op, check_live(hold, accounts->now)) &&
		   operation_check(op, check_still_fits(hold, call->legs->to.account, accounts->now));
}

/* Sets money aside, or frees it if the amount is negative. */
static void
set_aside(const Leg *leg, int64 amount)
{
	Account *payer = leg->from.account;
	Account *payee = leg->to.account;

	payer->held += amount;
	payer->totals.changed = true;
	if (account_has(payee, ACCOUNT_MAX_BALANCE))
	{
		payee->incoming += amount;
		payee->totals.changed = true;
	}
}

/* Records a call that changes what is held by its leg's amount.  Only an increase can be refused. */
static bool
record_change(Operation *op)
{
	Leg *leg = op->posting.legs;
	Account *payer = leg->from.account;

	leg->posted_at = Max(op->accounts->now, payer->totals.numbering.progress.changed_at + 1);
	if (!operation_check_accounts(op))
		return false;
	if (leg->amount > 0 &&
		!(operation_check(op, check_floor(payer, leg->amount)) &&
		  operation_check(op, check_ceiling(leg->to.account, leg->amount, op->accounts->now)) &&
		  operation_check(op, check_range(payer, 0, leg->amount))))
		return false;
	if (!operation_record(op))
		return false;
	set_aside(leg, leg->amount);
	return true;
}

/* Write the payer before the hold, or a clock that just stepped back could get the hold marked as expired. */
static void
set_expiry(Row *hold, Account *payer, TimestampTz expires_at)
{
	hold->columns[HOLD_EXPIRES_AT] = TIME_VALUE(expires_at);
	payer->next_expiry = Min(payer->next_expiry, expires_at);
}

static void
place_hold(Row *hold, Operation *op)
{
	const Leg *leg = op->posting.legs;
	Accounts accounts;

	operations_lock(op, 1, &accounts);
	if (!record_change(op))
		return;

	hold->columns[HOLD_ACCOUNT] = POINTER_VALUE(leg->from.name);
	hold->columns[HOLD_PAYEE] = POINTER_VALUE(leg->to.name);
	hold->columns[HOLD_STATE] = STRING_VALUE("open");
	hold->columns[HOLD_AMOUNT] = BIGINT_VALUE(leg->amount);

	/* The ttl starts only now, since storing the key may have meant a wait. */
	if (op->posting.ttl != 0)
		set_expiry(hold, leg->from.account, clock_now() + op->posting.ttl);
	accounts_write(&accounts);
	store_insert(hold);
}

static int64
arg_ttl(FunctionCallInfo fcinfo, int n)
{
	return PG_ARGISNULL(n) ? 0 : arg_duration(fcinfo, n, "ttl");
}

IDEM_FUNCTION(hold, 8)
{
	Operation op;
	bool must_succeed;
	Row hold;

	operation_start(&op, KIND_HOLD, fcinfo);
	op.only_leg = arg_leg(fcinfo);
	op.posting.ttl = arg_ttl(fcinfo, 5);
	op.posting.metadata = arg_body(fcinfo, 6, "metadata");
	must_succeed = arg_bool(fcinfo, 7, "must_succeed");

	hold_row_init(&hold, op.posting.book, op.posting.key);
	if (operation_is_new(&op))
		place_hold(&hold, &op);
	if (op.replayed && op.posting.ttl != 0)
		fetch_hold(&hold, op.posting.book, op.posting.key, STORE_READ);
	return result_row(fcinfo,
					  operation_finish(&op, must_succeed),
					  hold.columns[row_is_null(&hold, HOLD_FIRST_EXPIRY) ? HOLD_EXPIRES_AT : HOLD_FIRST_EXPIRY]);
}

/* The posting's amount is the difference that the call made. */
static void
adjust_live_hold(Operation *op)
{
	Posting *call = &op->posting;
	Accounts accounts;
	Row hold;

	if (!lock_live_hold(&hold, op, &accounts))
		return;

	call->legs->amount = call->asked - row_bigint(&hold, HOLD_AMOUNT);
	call->expires_at = call->ttl != 0 ? clock_now() + call->ttl : row_bigint(&hold, HOLD_EXPIRES_AT);
	if (!record_change(op))
		return;

	hold.columns[HOLD_AMOUNT] = BIGINT_VALUE(call->asked);
	if (call->ttl != 0)
	{
		if (row_is_null(&hold, HOLD_FIRST_EXPIRY))
			hold.columns[HOLD_FIRST_EXPIRY] = hold.columns[HOLD_EXPIRES_AT];
		set_expiry(&hold, call->legs->from.account, call->expires_at);
	}
	accounts_write(&accounts);
	store_update(&hold);
}

IDEM_FUNCTION(adjust_hold, 6)
{
	Operation op;
	bool must_succeed;

	operation_start(&op, KIND_ADJUST, fcinfo);
	op.posting.origin = arg_name(fcinfo, 2, "hold_key");
	op.posting.asked = arg_bigint(fcinfo, 3, "amount", 1, PG_INT64_MAX);
	op.posting.ttl = arg_ttl(fcinfo, 4);
	must_succeed = arg_bool(fcinfo, 5, "must_succeed");

	if (operation_is_new(&op))
		adjust_live_hold(&op);
	return result_row(fcinfo,
					  operation_finish(&op, must_succeed),
					  op.refusal == NULL && op.posting.expires_at != 0 ? TIME_VALUE(op.posting.expires_at) : NULL_VALUE);
}

static Refusal *
check_within_hold(const Row *hold, int64 amount)
{
	if (amount <= row_bigint(hold, HOLD_AMOUNT))
		return NULL;
	return refused("amount exceeds the held amount",
				   psprintf("amount is %lld, but hold %s in book %s holds %lld.",
							(long long) amount,
							quoted(row_bytes(hold, HOLD_KEY)),
							quoted(row_bytes(hold, HOLD_BOOK)),
							(long long) row_bigint(hold, HOLD_AMOUNT)),
				   "Capture at most the held amount, or increase it with idem.adjust_hold().");
}

static void
capture_live_hold(Operation *op)
{
	Posting *call = &op->posting;
	Leg *leg = call->legs;
	Accounts accounts;
	Row hold;
	int64 held;

	if (!lock_live_hold(&hold, op, &accounts) || !operation_check(op, check_within_hold(&hold, call->asked)) ||
		!operation_check_accounts(op))
		return;

	held = row_bigint(&hold, HOLD_AMOUNT);
	leg->amount = call->asked != 0 ? call->asked : held;
	set_aside(leg, call->partial ? -leg->amount : -held);
	if (!operation_move(op) || !operation_record(op))
		return;

	if (call->partial)
		hold.columns[HOLD_AMOUNT] = BIGINT_VALUE(held - leg->amount);
	if (!call->partial || leg->amount == held)
		hold.columns[HOLD_STATE] = STRING_VALUE("captured");
	store_update(&hold);
	accounts_write(&accounts);
}

IDEM_FUNCTION(capture, 7)
{
	Operation op;

	operation_start(&op, KIND_CAPTURE, fcinfo);
	op.posting.origin = arg_name(fcinfo, 2, "hold_key");
	op.posting.asked = arg_amount_or_zero(fcinfo, 3, "amount");
	op.posting.metadata = arg_body(fcinfo, 4, "metadata");
	op.posting.partial = !arg_bool(fcinfo, 5, "final");
	op.posting.effective_at = arg_effective_at(fcinfo, 6);

	if (operation_is_new(&op))
		capture_live_hold(&op);
	return operation_answer(&op, true, fcinfo);
}

IDEM_FUNCTION(release_hold, 2)
{
	text *book = arg_name(fcinfo, 0, "book");
	text *key = arg_name(fcinfo, 1, "hold_key");
	Refusal *unknown;
	Leg leg = {0};
	Accounts accounts;
	Account *payer;
	Row hold;
	bool live;

	require_writable();
	if ((unknown = find_hold(&leg, book, key)) != NULL)
		refusal_raise(unknown, fcinfo->flinfo->fn_oid, book, key);

	book_lock_shared(book);
	accounts_init(&accounts, fcinfo->flinfo->fn_oid, book, 1);
	accounts_request(&accounts, leg.from.name, USE_OWN_ROW, &payer);
	accounts_lock(&accounts);
	accounts_must_exist(&accounts);
	fetch_hold(&hold, book, key, STORE_LOCK);
	live = check_live(&hold, accounts.now) == NULL;
	if (live)
	{
		payer->held -= row_bigint(&hold, HOLD_AMOUNT);
		hold.columns[HOLD_STATE] = STRING_VALUE("released");
		store_update(&hold);
	}

	/* If ours has expired, this marks it, so that no clock brings it back. */
	payer->totals.changed = live || payer->holds_expired;
	accounts_write(&accounts);

	if (live)
		stats_count("money", "released");
	else
	{
		confirm_earlier_work();
		stats_duplicate("money", "not_released", book, key);
	}
	PG_RETURN_BOOL(live);
}

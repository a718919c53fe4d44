/*-------------------------------------------------------------------------
 *
 * operation.c
 *	  The steps that all calls with a key share.
 *
 * 1. Look for the key.  A repeat locks and writes nothing.
 * 2. Lock the accounts.
 * 3. Decide, in memory.  Before refusing, look for the key again: we may have waited
 *    for a duplicate of this call, and be judging funds that it has just spent.
 * 4. Insert the first leg.  Any other call with our key is met here, in the primary
 *    key.  We can wait for it without a deadlock, because it has all its locks too,
 *    and we have written nothing yet.
 * 5. Write the rest.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/result.h"
#include "call/stats.h"
#include "money/book.h"
#include "money/checks.h"
#include "money/operation.h"
#include "txn/related.h"
#include "txn/standby.h"
#include "txn/transaction.h"
#include "util/clock.h"

/* Every such function starts with the book and the key. */
void
operation_start(Operation *op, PostingKind kind, FunctionCallInfo fcinfo)
{
	text *book = arg_name(fcinfo, 0, "book");
	text *key = arg_name(fcinfo, 1, "key");

	*op = (Operation){
		.posting = {
			.book = book,
			.key = key,
			.kind = kind,
			.nlegs = 1,
			.legs = &op->only_leg,
			.metadata = NULL_VALUE,
			.effective_at = NULL_VALUE,
		},
		.only_leg = leg_between(NULL, NULL, 0),
		.function = fcinfo->flinfo->fn_oid,
	};
}

/* Makes the call a replay or a mismatch of "first", which has its key. */
void
operation_compare_with_first(Operation *op, const Posting *first)
{
	Posting *call = &op->posting;
	const char *argument = posting_difference(call, first);

	if (argument != NULL)
		op->refusal = mismatched("key", call->book, call->key, argument);
	else
	{
		op->replayed = true;
		*call = *first;
	}
}

/* Looks for the key.  If it is there, this call is a replay or a mismatch. */
bool
operation_is_new(Operation *op)
{
	Posting first;

	if (!posting_fetch(&first, op->posting.book, op->posting.key, STORE_READ | STORE_WILL_INSERT))
	{
		/* Before any refusal: a standby may only be late in hearing of a hold or transfer. */
		require_writable();
		return true;
	}
	operation_compare_with_first(op, &first);
	return false;
}

static bool
moves_money(PostingKind kind)
{
	return kind != KIND_HOLD && kind != KIND_ADJUST && kind != KIND_ALTER;
}

/* A hold locks its payee as its capture will, which blocks a change of its limits or state. */
static void
request_leg_accounts(Accounts *accounts, PostingKind kind, Leg *leg)
{
	int payer = USE_OWN_ROW;
	int payee = USE_AWAITS;

	if (moves_money(kind))
	{
		payer = leg->amount == 0 ? 0 : USE_PAYS;
		payee = leg->amount == 0 ? 0 : USE_RECEIVES;
		if (kind == KIND_SWEEP || kind == KIND_CAPTURE)
			payer |= USE_OWN_ROW;
	}
	accounts_request(accounts, leg->from.name, payer, &leg->from.account);
	accounts_request(accounts, leg->to.name, payee, &leg->to.account);
}

/* Returns the most that the legs can move.  A sweep's amount is only max_amount so far. */
static double
estimate_total_amount(const Posting *posting)
{
	double total = 0;

	for (int i = 0; i < posting->nlegs && moves_money(posting->kind); i++)
		total += (double) posting->legs[i].amount;
	if (posting->kind == KIND_SWEEP)
	{
		double balance = account_estimate_balance(posting->book, posting->legs->from.name);

		total = Min(total, Max(balance, 0));
	}
	return total;
}

/*
 * Locks the accounts of every leg of those operations that are not settled.  They
 * are all of one kind and book.  A leg's amount may be made smaller afterwards.
 */
void
operations_lock(Operation *ops, int count, Accounts *accounts)
{
	const text *book = ops->posting.book;
	TimestampTz closed_until = DT_NOBEGIN;
	TimestampTz earliest_date = DT_NOEND;
	int nlegs = 0;

	for (const Operation *op = ops; op < ops + count; op++)
	{
		if (operation_is_settled(op))
			continue;
		nlegs += op->posting.nlegs;
		if (!op->posting.effective_at.isnull)
			earliest_date = Min(earliest_date, DatumGetTimestampTz(op->posting.effective_at.value));
	}
	if (moves_money(ops->posting.kind))
		closed_until = book_lock_for_posting(book, earliest_date);
	else
		book_lock_shared(book);

	accounts_init(accounts, ops->function, book, 2 * nlegs);
	for (Operation *op = ops; op < ops + count; op++)
	{
		if (operation_is_settled(op))
			continue;
		op->accounts = accounts;
		op->closed_until = closed_until;
		accounts->max_change += estimate_total_amount(&op->posting);
		for (int i = 0; i < op->posting.nlegs; i++)
			request_leg_accounts(accounts, op->posting.kind, &op->posting.legs[i]);
	}
	accounts_lock(accounts);
}

/* True if there is no refusal. */
bool
operation_check(Operation *op, Refusal *refusal)
{
	if (refusal != NULL && operation_is_new(op))
		op->refusal = refusal;
	return refusal == NULL;
}

static Refusal *
check_pair(const Account *from, const Account *to)
{
	const text *from_currency = row_bytes(&from->row, ACCOUNT_CURRENCY);
	const text *to_currency = row_bytes(&to->row, ACCOUNT_CURRENCY);

	if (!from->exists || !to->exists)
		return account_unknown(account_book(from), from->exists ? to->name : from->name);
	if (same_bytes(from_currency, to_currency))
		return NULL;
	return refused("accounts have different currencies",
				   psprintf("Account %s is in %s, and account %s in %s.",
							quoted(from->name),
							quoted(from_currency),
							quoted(to->name),
							quoted(to_currency)),
				   "To exchange money, post one leg in each currency.");
}

/* The accounts of every leg exist, have one currency, and are in states that allow it. */
bool
operation_check_accounts(Operation *op)
{
	const Posting *posting = &op->posting;
	Refusal *refusal = NULL;

	for (const Leg *leg = posting->legs; leg < posting->legs + posting->nlegs && refusal == NULL; leg++)
	{
		refusal = check_pair(leg->from.account, leg->to.account);
		if (refusal == NULL && leg->amount > 0)
			refusal = check_states(leg->from.account, leg->to.account, posting->overdraw);
	}
	return operation_check(op, refusal);
}

/* A capture was checked against both limits when its hold was placed. */
static Refusal *
check_amount(const Operation *op, const Leg *leg)
{
	bool reserved = op->posting.kind == KIND_CAPTURE;
	Refusal *refusal = NULL;

	if (leg->amount == 0)
		return NULL;
	if (!reserved && !op->posting.overdraw)
		refusal = check_floor(leg->from.account, leg->amount);
	if (refusal == NULL && !reserved)
		refusal = check_ceiling(leg->to.account, leg->amount, op->accounts->now);
	if (refusal == NULL)
		refusal = check_range(leg->from.account, -leg->amount, 0);
	return refusal != NULL ? refusal : check_range(leg->to.account, leg->amount, 0);
}

/* Nobody knows the balance of a busy account at a given entry. */
static void
add_to_side(Side *side, int64 amount)
{
	Totals *totals = &side->account->totals;

	if (amount != 0)
	{
		totals->balance += amount;
		totals->entries++;
		totals->changed = true;
	}
	if (!account_has(side->account, ACCOUNT_BUSY_SINCE))
		side->balance = BIGINT_VALUE(totals->balance);
}

/* If the clock is behind a closed period, it is wrong. */
static void
number_leg(const Operation *op, Leg *leg)
{
	Numbering *payer = &leg->from.account->totals.numbering;
	Numbering *payee = &leg->to.account->totals.numbering;

	leg->posted_at = Max(op->accounts->now, op->closed_until);
	if (leg->amount == 0)
		return;
	leg->posted_at = numbering_advance(payer, payee, leg->posted_at);
	leg->from.page = get_position_page(payer->progress.position);
	leg->to.page = get_position_page(payee->progress.position);
}

static Refusal *
check_period(const Operation *op)
{
	const NullableDatum *effective_at = &op->posting.effective_at;

	if (effective_at->isnull || DatumGetTimestampTz(effective_at->value) >= op->closed_until)
		return NULL;
	return refused("period is closed",
				   psprintf("effective_at is %s, but book %s is closed before %s.",
							pstrdup(timestamptz_to_str(DatumGetTimestampTz(effective_at->value))),
							quoted(op->posting.book),
							timestamptz_to_str(op->closed_until)),
				   "Pass a later effective_at, or NULL for the time of posting.");
}

/*
 * Applies the legs in order to accounts that have been checked, in memory.  If this
 * fails, or recording the call does, their Totals are spoiled and must not be written.
 */
bool
operation_move(Operation *op)
{
	Posting *posting = &op->posting;
	Leg *end = posting->legs + posting->nlegs;

	if (!operation_check(op, check_period(op)))
		return false;

	for (Leg *leg = posting->legs; leg < end; leg++)
	{
		if (!operation_check(op, check_amount(op, leg)))
			return false;
		add_to_side(&leg->from, -leg->amount);
		add_to_side(&leg->to, leg->amount);
	}
	for (Leg *leg = posting->legs; leg < end; leg++)
		number_leg(op, leg);
	return true;
}

/* Uses up the key. */
bool
operation_record(Operation *op)
{
	Assert(!operation_is_settled(op));
	while (!posting_insert_if_absent(&op->posting))
	{
		if (!operation_is_new(op))
			return false;
		CHECK_FOR_INTERRUPTS();
	}
	op->recorded = true;
	return true;
}

/* Adds a settled call to the statistics, and returns its outcome. */
const char *
operation_count(const Operation *op)
{
	Assert(op->recorded + op->replayed + (op->refusal != NULL) == 1);
	if (op->refusal != NULL)
	{
		refusal_count(op->refusal, op->posting.book, op->posting.key);
		return op->refusal->outcome;
	}
	related_add_key("money", op->posting.book, op->posting.key);
	if (op->replayed)
	{
		stats_duplicate("money", "replay", op->posting.book, op->posting.key);
		return "replay";
	}
	stats_count("money", "new");
	return "new";
}

/* Ends a single call: raises its refusal, or returns its outcome. */
NullableDatum
operation_finish(const Operation *op, bool must_succeed)
{
	if (op->refusal != NULL && (must_succeed || op->refusal->sqlerrcode != ERRCODE_INSUFFICIENT_FUNDS))
		refusal_raise(op->refusal, op->function, op->posting.book, op->posting.key);
	if (op->replayed)
		confirm_earlier_work();
	return STRING_VALUE(operation_count(op));
}

/* The result of a transfer, capture or refund.  Several legs have no one pair of balances. */
Datum
operation_answer(const Operation *op, bool must_succeed, FunctionCallInfo fcinfo)
{
	NullableDatum outcome = operation_finish(op, must_succeed);
	const Leg *leg = op->posting.legs;
	bool single = op->refusal == NULL && op->posting.nlegs == 1;

	return result_row(fcinfo,
					  outcome,
					  single ? leg->from.balance : NULL_VALUE,
					  single ? leg->to.balance : NULL_VALUE,
					  op->refusal == NULL ? TIME_VALUE(leg->posted_at) : NULL_VALUE);
}

/*-------------------------------------------------------------------------
 *
 * refund.c
 *	  Sending money back, never more of any leg than was sent.
 *
 * A refund has every leg of its original, last first, so that money goes back the
 * way it came.  A leg that it leaves alone has an amount of zero.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/array.h"

#include "call/batch.h"
#include "call/function.h"
#include "money/arguments.h"
#include "money/operation.h"
#include "money/overdraw.h"

enum
{
	REFUND_BOOK,
	REFUND_KEY,
	REFUND_REFUNDED,
	REFUND_BY_LEG,
};

static StoreTable refund_table = {
	.name = "refund_store",
	.nkeys = 2,
	.columns = {
		[REFUND_BOOK] = {"book", TEXTOID},
		[REFUND_KEY] = {"key", TEXTOID},
		[REFUND_REFUNDED] = {"refunded", INT8OID},
		[REFUND_BY_LEG] = {"by_leg", INT8ARRAYOID},
	},
};

static StoreQuery allocate_amount = {
	.table = &refund_table,
	.sql = "SELECT idem.allocate($1, $2::numeric[])",
	.argtypes = {INT8OID, INT8ARRAYOID},
};

/* The leg of a refund that reverses the original's leg with this index. */
static Leg *
reversing_leg(const Posting *refund, int index)
{
	return &refund->legs[refund->nlegs - 1 - index];
}

static Refusal *
find_original(Posting *original, const Posting *refund)
{
	text *key = refund->origin;

	if (!posting_fetch(original, refund->book, key, STORE_READ) || original->kind == KIND_ADJUST || original->kind == KIND_ALTER)
		return refused("unknown transfer",
					   psprintf("Book %s has no transfer with key %s.", quoted(refund->book), quoted(key)),
					   "Pass the key of a transfer, post, sweep or capture.");
	if (original->kind == KIND_HOLD)
		return refused("transfer_key refers to a hold",
					   psprintf("Key %s is a hold, which cannot be refunded.", quoted(key)),
					   "Release the hold, or refund the key of its capture.");
	if (original->kind == KIND_REFUND)
		return refused("transfer_key refers to a refund",
					   psprintf("Key %s is a refund, which cannot be refunded.", quoted(key)),
					   "To charge again, make a new transfer.");
	if (refund->partial && refund->nlegs != original->nlegs)
		return refused("amounts needs an element for each leg",
					   psprintf("Key %s has %d legs, and amounts has %d elements.",
								quoted(key),
								original->nlegs,
								refund->nlegs),
					   "Pass zero for a leg that is not refunded, or pass amount instead.");
	return NULL;
}

/* Where the call gave no amount, the original's stands in until we know what is left. */
static void
reverse_legs(Posting *refund, const Posting *original)
{
	if (!refund->partial)
	{
		refund->nlegs = original->nlegs;
		refund->legs = palloc(refund->nlegs * sizeof(Leg));
	}
	for (int i = 0; i < original->nlegs; i++)
	{
		const Leg *leg = &original->legs[i];
		Leg *back = reversing_leg(refund, i);

		*back = leg_between(leg->to.name, leg->from.name, refund->partial ? back->amount : leg->amount);
	}
}

/* How much of each leg has gone back, as tables.sql describes it. */
static int64 *
read_refunded(const Row *total, const Posting *original)
{
	int64 *refunded = palloc0(original->nlegs * sizeof(int64));

	if (!row_is_null(total, REFUND_BY_LEG))
	{
		ArrayType *array = DatumGetArrayTypeP(total->columns[REFUND_BY_LEG].value);

		if (ARR_HASNULL(array) || ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array)) != original->nlegs)
			report_missing_row(original->book, original->key);
		memcpy(refunded, ARR_DATA_PTR(array), original->nlegs * sizeof(int64));
	}
	else if (!row_is_null(total, REFUND_REFUNDED))
		for (int i = 0; i < original->nlegs; i++)
			refunded[i] = i == 0 ? row_bigint(total, REFUND_REFUNDED) : original->legs[i].amount;
	return refunded;
}

static NullableDatum
make_bigint_array(const int64 *values, int count)
{
	Datum *elements = palloc(count * sizeof(Datum));

	for (int i = 0; i < count; i++)
		elements[i] = Int64GetDatum(values[i]);
	return POINTER_VALUE(
		construct_array(elements, count, INT8OID, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

static void
write_refunded(Row *total, const int64 *refunded, int nlegs)
{
	bool exists = !row_is_null(total, REFUND_REFUNDED);

	total->columns[REFUND_REFUNDED] = BIGINT_VALUE(refunded[0]);
	if (nlegs > 1)
		total->columns[REFUND_BY_LEG] = make_bigint_array(refunded, nlegs);
	if (exists)
		store_update(total);
	else
		store_insert(total);
}

/* leg_number counts from 1, and is zero for the whole key. */
static Refusal *
reject_excess(const Posting *refund, int leg_number, int64 remaining)
{
	const char *subject = leg_number == 0 ? "Key" : psprintf("Leg %d of key", leg_number);

	return refused("refunds would exceed the original amount",
				   psprintf("%s %s in book %s has %lld left to refund.",
							subject,
							quoted(refund->origin),
							quoted(refund->book),
							(long long) remaining),
				   "Refund at most the remaining amount.");
}

static Refusal *
check_single_currency(const Posting *refund)
{
	const text *first = row_bytes(&refund->legs->from.account->row, ACCOUNT_CURRENCY);

	for (int i = 1; i < refund->nlegs; i++)
	{
		const text *other = row_bytes(&refund->legs[i].from.account->row, ACCOUNT_CURRENCY);

		if (first != NULL && other != NULL && !same_bytes(first, other))
			return refused("amount cannot be prorated over several currencies",
						   psprintf("Key %s has legs in %s and in %s.",
									quoted(refund->origin),
									quoted(other),
									quoted(first)),
						   "Pass amounts, with an element for each leg.");
	}
	return NULL;
}

/*
 * Splits the argument "amount" in proportion to what remains of each leg, into *shares.  No share
 * exceeds its leg's remainder, so any series of refunds ends with every leg at exactly zero.
 */
static Refusal *
prorate_amount(const Posting *refund, const int64 *remaining, const int64 **shares)
{
	Refusal *refusal = check_single_currency(refund);
	NullableDatum args[] = {
		BIGINT_VALUE(refund->asked), make_bigint_array(remaining, refund->nlegs)};
	int64 excess = refund->asked;
	const Row *result;

	if (refusal != NULL)
		return refusal;
	for (int i = 0; i < refund->nlegs; i++)
		excess -= Min(excess, remaining[i]);
	if (excess > 0)
		return reject_excess(refund, 0, refund->asked - excess);

	result = linitial(store_query(&allocate_amount, args));
	*shares = (const int64 *) ARR_DATA_PTR(DatumGetArrayTypeP(result->columns[0].value));
	return NULL;
}

/* Gives each leg of the refund its amount, and adds that to refunded[]. */
static Refusal *
assign_amounts(Posting *refund, const Posting *original, int64 *refunded)
{
	int64 *remaining = palloc(original->nlegs * sizeof(int64));
	const int64 *shares = remaining;
	Refusal *refusal;
	bool any = false;

	for (int i = 0; i < original->nlegs; i++)
		remaining[i] = Max(original->legs[i].amount - refunded[i], 0);
	if (refund->asked != 0 && original->nlegs == 1)
		shares = &refund->asked;
	else if (refund->asked != 0 && (refusal = prorate_amount(refund, remaining, &shares)) != NULL)
		return refusal;

	for (int i = 0; i < original->nlegs; i++)
	{
		Leg *back = reversing_leg(refund, i);

		if (!refund->partial)
			back->amount = shares[i];
		if (back->amount > remaining[i])
			return reject_excess(refund, original->nlegs > 1 ? i + 1 : 0, remaining[i]);
		refunded[i] += back->amount;
		any |= back->amount > 0;
	}
	return any ? NULL : reject_excess(refund, 0, 0);
}

/*
 * Refunds of one key may share no account's lock, if those are busy.  So they take
 * turns at the original's own row, which they lock last.
 */
static void
refund_original(Operation *op)
{
	Posting *refund = &op->posting;
	Posting original;
	Accounts accounts;
	Row total;
	int64 *refunded;

	if (!operation_check(op, find_original(&original, refund)))
		return;
	reverse_legs(refund, &original);
	operations_lock(op, 1, &accounts);
	posting_lock(refund->book, refund->origin);

	row_init(&total, &refund_table);
	total.columns[REFUND_BOOK] = POINTER_VALUE(refund->book);
	total.columns[REFUND_KEY] = POINTER_VALUE(refund->origin);
	(void) store_fetch(&total, STORE_LOCK | STORE_WILL_INSERT);
	refunded = read_refunded(&total, &original);

	if (operation_check(op, assign_amounts(refund, &original, refunded)) && operation_check_accounts(op) && operation_move(op) && operation_record(op))
	{
		write_refunded(&total, refunded, original.nlegs);
		accounts_write(&accounts);
	}
}

static void
arg_amounts(Posting *refund, FunctionCallInfo fcinfo, int n)
{
	Batch amounts = {{{n, "amounts"}}};
	bool any = false;

	batch_start(&amounts, fcinfo, MAX_LEGS);
	refund->nlegs = amounts.count;
	refund->partial = true;
	refund->legs = palloc(refund->nlegs * sizeof(Leg));
	for (int i = 0; i < refund->nlegs; i++)
	{
		int64 amount = arg_bigint(batch_item(&amounts, i), n, "amount", 0, PG_INT64_MAX);

		*reversing_leg(refund, i) = leg_between(NULL, NULL, amount);
		any |= amount > 0;
	}
	if (refund->asked != 0 || !any)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				any ? errmsg("idem.refund() cannot take both amount and amounts") :
					  errmsg("amounts has no positive element in idem.refund()"),
				errhint("Pass either amount, or amounts with at least one positive element."));
}

IDEM_FUNCTION(refund, 9)
{
	Operation op;
	bool must_succeed;

	operation_start(&op, KIND_REFUND, fcinfo);
	op.posting.origin = arg_name(fcinfo, 2, "transfer_key");
	op.posting.asked = arg_amount_or_zero(fcinfo, 3, "amount");
	op.posting.metadata = arg_body(fcinfo, 4, "metadata");
	must_succeed = arg_bool(fcinfo, 5, "must_succeed");
	if (!PG_ARGISNULL(6))
		arg_amounts(&op.posting, fcinfo, 6);
	op.posting.overdraw = parse_overdraw_argument(fcinfo, 7);
	op.posting.effective_at = arg_effective_at(fcinfo, 8);

	if (operation_is_new(&op))
		refund_original(&op);
	return operation_answer(&op, must_succeed, fcinfo);
}

/*-------------------------------------------------------------------------
 *
 * checks.c
 *	  What an account's state, floor and ceiling allow.  A check returns NULL for yes.
 *
 * A debit is checked only against the floor, and a credit only against the ceiling,
 * so a balance that is outside its limits can move towards them.
 *
 * A ceiling counts the holds that the account awaits.  One that is released or
 * expires does not lock its payee, so the stored sum is only an upper bound.  The
 * holds themselves are counted when that bound would refuse something.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/int.h"

#include "money/checks.h"
#include "store/latest.h"

/*
 * Only the index on payee returns this order.  Without it, a skip scan of the index on the payer
 * can seem as cheap, and that reads every open hold of the book.
 */
#define INCOMING_HOLDS(condition) \
	"(SELECT amount FROM idem.hold_store h WHERE book = $1 AND state = 'open' AND " condition \
	" ORDER BY payee, expires_at)"

/* A hold of release 1.0 names its payee only in its posting. */
#define PAYEE_OF_POSTING \
	"(SELECT to_account FROM idem.posting_store p WHERE (p.key, p.book, p.leg) = (h.key, $1, 1))"

#define EXPIRING_HOLDS INCOMING_HOLDS("payee = $2 AND expires_at > $3")
#define NON_EXPIRING_HOLDS INCOMING_HOLDS("payee = $2 AND expires_at IS NULL")
#define HOLDS_WITHOUT_PAYEE \
	INCOMING_HOLDS("payee IS NULL AND (expires_at > $3) IS NOT FALSE AND $2 = " PAYEE_OF_POSTING)

static StoreQuery sum_incoming_holds = {
	.table = &account_table,
	.sql = "SELECT least(coalesce(sum(amount), 0), 9223372036854775807)::bigint "
		   "FROM (" EXPIRING_HOLDS " UNION ALL " NON_EXPIRING_HOLDS
		   "      UNION ALL " HOLDS_WITHOUT_PAYEE ") AS live",
	.argtypes = {TEXTOID, TEXTOID, TIMESTAMPTZOID},
	.forbid_sort = true,
};

bool
account_state_is(const Account *account, const char *state)
{
	const text *stored = row_bytes(&account->row, ACCOUNT_STATE);

	return VARSIZE_ANY_EXHDR(stored) == strlen(state) && memcmp(VARDATA_ANY(stored), state, strlen(state)) == 0;
}

static Refusal *
wrong_state(const Account *account)
{
	const char *state = text_to_cstring(row_bytes(&account->row, ACCOUNT_STATE));

	return refused(psprintf("account is %s", state),
				   psprintf("Account %s in book %s is %s.", quoted(account->name), quoted(account_book(account)), state),
				   "Change its state with idem.alter_account().");
}

Refusal *
check_states(const Account *payer, const Account *payee, bool overdraw)
{
	if (!account_state_is(payer, "open") && !(overdraw && account_state_is(payer, "frozen")))
		return wrong_state(payer);
	return account_state_is(payee, "closed") ? wrong_state(payee) : NULL;
}

/* How far "high" is above "low": zero if it is not, and at most the largest bigint. */
static int64
distance(int64 low, int64 high)
{
	int64 result;

	if (high <= low)
		return 0;
	return pg_sub_s64_overflow(high, low, &result) ? PG_INT64_MAX : result;
}

/* What the account can pay without going below its floor, or into debt. */
int64
account_spare(const Account *account)
{
	Assert(account->stripe == NULL);
	return distance(Max(row_bigint(&account->row, ACCOUNT_MIN_BALANCE), 0), account->totals.balance - account->held);
}

Refusal *
check_floor(const Account *account, int64 amount)
{
	int64 min_balance = row_bigint(&account->row, ACCOUNT_MIN_BALANCE);

	if (!account_has(account, ACCOUNT_MIN_BALANCE))
		return NULL;

	Assert(account->stripe == NULL);
	if (amount <= distance(min_balance, account->totals.balance - account->held))
		return NULL;
	return refusal_create((Refusal){
		ERRCODE_INSUFFICIENT_FUNDS,
		"insufficient_funds",
		"insufficient_funds: account would go below its min_balance",
		psprintf("Account %s in book %s cannot pay %lld: its balance is %lld, "
				 "of which %lld is held, and its min_balance is %lld.",
				 quoted(account->name),
				 quoted(account_book(account)),
				 (long long) amount,
				 (long long) account->totals.balance,
				 (long long) account->held,
				 (long long) min_balance),
		"Pass must_succeed => false to get this as an outcome."});
}

/* An old snapshot would miss a hold that was placed without changing this account. */
void
account_count_incoming(Account *account, TimestampTz now)
{
	const NullableDatum *stored = account->row.columns;
	List *rows = store_query_latest(&sum_incoming_holds, (NullableDatum[]){stored[ACCOUNT_BOOK], stored[ACCOUNT_NAME], TIME_VALUE(now)});

	account->incoming = row_bigint(linitial(rows), 0);
	account->incoming_is_exact = true;
}

static int64
room_below_ceiling(const Account *account)
{
	return distance(account->incoming, distance(account->totals.balance, row_bigint(&account->row, ACCOUNT_MAX_BALANCE)));
}

/* How much of the wanted amount the account can receive. */
int64
account_room(Account *account, int64 wanted, TimestampTz now)
{
	if (!account_has(account, ACCOUNT_MAX_BALANCE))
		return wanted;

	Assert(account->stripe == NULL);
	if (room_below_ceiling(account) < wanted && account->incoming > 0 && !account->incoming_is_exact)
		account_count_incoming(account, now);
	return Min(wanted, room_below_ceiling(account));
}

Refusal *
check_ceiling(Account *account, int64 amount, TimestampTz now)
{
	if (account_room(account, amount, now) == amount)
		return NULL;
	return refused("account would go above its max_balance",
				   psprintf("Account %s in book %s cannot receive %lld: its balance is %lld, "
							"its incoming holds total %lld, and its max_balance is %lld.",
							quoted(account->name),
							quoted(account_book(account)),
							(long long) amount,
							(long long) account->totals.balance,
							(long long) account->incoming,
							(long long) row_bigint(&account->row, ACCOUNT_MAX_BALANCE)),
				   "Pass a smaller amount, or use idem.sweep() to transfer up to the limit.");
}

/* The available amount must fit a bigint as well, or the account could not be read. */
Refusal *
check_range(const Account *account, int64 more_balance, int64 more_held)
{
	int64 balance;
	int64 held;
	int64 available;

	if (pg_add_s64_overflow(account->totals.balance, more_balance, &balance) ||
		pg_add_s64_overflow(account->held, more_held, &held) || pg_sub_s64_overflow(balance, held, &available))
		return account_out_of_range(account);
	return NULL;
}

/* Raises an error, since these are bad arguments. */
void
check_limits(const Row *account, const char *function_name)
{
	if (!row_is_null(account, ACCOUNT_MIN_BALANCE) && !row_is_null(account, ACCOUNT_MAX_BALANCE) &&
		row_bigint(account, ACCOUNT_MIN_BALANCE) > row_bigint(account, ACCOUNT_MAX_BALANCE))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("min_balance is above max_balance in idem.%s()", function_name),
				errdetail("min_balance is %lld and max_balance is %lld.",
						  (long long) row_bigint(account, ACCOUNT_MIN_BALANCE),
						  (long long) row_bigint(account, ACCOUNT_MAX_BALANCE)),
				errhint("Change both, or pass NULL for no limit."));
}

/*-------------------------------------------------------------------------
 *
 * account.c
 *	  Locking accounts, and writing them back.
 *
 * Every call acquires the book lock (book.c) and then all of its accounts, in byte order.  An
 * ordinary account is locked by its row.
 *
 * A busy account also has stripes (stripe.c).  A call that checks none of its limits adds to a
 * free stripe, and does not lock the account's own row.  A call that checks one locks the own row,
 * and counts only the committed stripes.  That is safe because stripes can only move away from a
 * limit: they accept no debit if there is a min_balance, and no credit if there is a max_balance.
 * The limits cannot change under the book lock.  If no stripe is free, a call uses the own row.
 *
 * A hold counts in "held" until it is marked as ended, and a call that spends
 * the money of an expired hold marks it in the same transaction.  So no step of
 * the clock can bring back a hold whose money is gone.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/int.h"

#include "money/account.h"
#include "money/book.h"
#include "money/stripe.h"
#include "store/latest.h"
#include "util/clock.h"

typedef struct AccountRequest
{
	text *name;
	int use;
	Account **result;
} AccountRequest;

StoreTable account_table = {
	.name = "account_store",
	.nkeys = 2,
	.long_lived = true,
	.columns = {
		[ACCOUNT_BOOK] = {"book", TEXTOID},
		[ACCOUNT_NAME] = {"account", TEXTOID},
		[ACCOUNT_CURRENCY] = {"currency", VARCHAROID},
		[ACCOUNT_MIN_BALANCE] = {"min_balance", INT8OID},
		[ACCOUNT_BALANCE] = {"balance", INT8OID},
		[ACCOUNT_HELD] = {"held", INT8OID},
		[ACCOUNT_NEXT_EXPIRY] = {"next_expiry", TIMESTAMPTZOID},
		[ACCOUNT_ENTRIES] = {"entries", INT8OID},
		[ACCOUNT_CHANGED_AT] = {"changed_at", TIMESTAMPTZOID},
		[ACCOUNT_MAX_BALANCE] = {"max_balance", INT8OID},
		[ACCOUNT_INCOMING] = {"incoming", INT8OID},
		[ACCOUNT_BUSY_SINCE] = {"busy_since", TIMESTAMPTZOID},
		[ACCOUNT_PAGE_OFFSET] = {"page_offset", INT8OID},
		[ACCOUNT_STATE] = {"state", TEXTOID},
		[ACCOUNT_METADATA] = {"metadata", JSONBOID},
	},
};

/*
 * Starting at next_expiry skips the dead index entries of older holds.  Even an
 * old snapshot sees the holds as they are: whoever changes one changes the
 * account, and our lock on that would have raised 40001.
 */
#define OPEN_HOLDS "book = $1 AND account = $2 AND state = 'open'"
#define EXPIRED_HOLDS OPEN_HOLDS " AND expires_at BETWEEN $3 AND $4"

static StoreQuery sum_expired_holds = {
	.table = &account_table,
	.sql = "SELECT (SELECT sum(amount)::bigint FROM idem.hold_store WHERE " EXPIRED_HOLDS "), "
		   "       (SELECT expires_at FROM idem.hold_store WHERE " OPEN_HOLDS " AND expires_at > $4 "
		   "        ORDER BY expires_at LIMIT 1)",
	.argtypes = {TEXTOID, TEXTOID, TIMESTAMPTZOID, TIMESTAMPTZOID},
	.forbid_sort = true,
};

static StoreQuery mark_expired_holds = {
	.table = &account_table,
	.sql = "UPDATE idem.hold_store SET state = 'expired' WHERE " EXPIRED_HOLDS,
	.argtypes = {TEXTOID, TEXTOID, TIMESTAMPTZOID, TIMESTAMPTZOID},
};

void
account_row_init(Row *row, const text *book, const text *name)
{
	row_init(row, &account_table);
	row->columns[ACCOUNT_BOOK] = POINTER_VALUE(book);
	row->columns[ACCOUNT_NAME] = POINTER_VALUE(name);
}

/* The caller creates or deletes the stripes. */
void
account_row_set_busy(Row *row, bool busy, TimestampTz now)
{
	if (busy == !row_is_null(row, ACCOUNT_BUSY_SINCE))
		return;
	row->columns[ACCOUNT_BUSY_SINCE] = busy ? TIME_VALUE(now) : NULL_VALUE;
	row->columns[ACCOUNT_PAGE_OFFSET] = BIGINT_VALUE(row_bigint(row, ACCOUNT_PAGE_OFFSET));
}

/* Returns the account's committed balance without locking it, or zero if it does not exist. */
double
account_estimate_balance(const text *book, const text *name)
{
	Row row;
	double balance;

	account_row_init(&row, book, name);
	(void) store_fetch(&row, STORE_READ);
	balance = (double) row_bigint(&row, ACCOUNT_BALANCE);
	if (!row_is_null(&row, ACCOUNT_BUSY_SINCE))
		balance += (double) stripes_sum(book, name).balance;
	return balance;
}

Refusal *
account_unknown(const text *book, const text *name)
{
	return refused("unknown account",
				   psprintf("Book %s has no account %s.", quoted(book), quoted(name)),
				   "Open it with idem.open_account().");
}

Refusal *
account_out_of_range(const Account *account)
{
	return refusal_create((Refusal){
		ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE,
		"transfer_refused",
		"balance is out of range",
		psprintf("The balance or the held amount of account %s in book %s could overflow bigint.",
				 quoted(account->name),
				 quoted(account_book(account))),
		"Use a larger unit, or spread the money over several accounts."});
}

/* Can an own row with these amounts be added to any stripes, without an overflow? */
static bool
leaves_room_for_stripes(int64 balance, int64 held)
{
	return balance <= MAX_BESIDE_STRIPES && balance >= held - MAX_BESIDE_STRIPES;
}

static bool
needs_own_row(const Account *account)
{
	const Row *row = &account->row;

	return !account_has(account, ACCOUNT_BUSY_SINCE) || (account->use & USE_OWN_ROW) ||
		   ((account->use & USE_PAYS) && account_has(account, ACCOUNT_MIN_BALANCE)) ||
		   ((account->use & (USE_RECEIVES | USE_AWAITS)) && account_has(account, ACCOUNT_MAX_BALANCE)) ||
		   !leaves_room_for_stripes(row_bigint(row, ACCOUNT_BALANCE), row_bigint(row, ACCOUNT_HELD));
}

static void
read_own_row(Account *account)
{
	const Row *row = &account->row;
	Totals *totals = &account->totals;

	totals->balance = row_bigint(row, ACCOUNT_BALANCE);
	totals->entries = row_bigint(row, ACCOUNT_ENTRIES);
	progress_merge(&totals->numbering.progress,
				   (Progress){totals->entries + row_bigint(row, ACCOUNT_PAGE_OFFSET), row_bigint(row, ACCOUNT_CHANGED_AT)});
	account->held = row_bigint(row, ACCOUNT_HELD);
	account->next_expiry = row_bigint(row, ACCOUNT_NEXT_EXPIRY);
	account->incoming = row_bigint(row, ACCOUNT_INCOMING);
}

/*
 * Locks a free stripe, and returns whether the call can use it instead of the own row.  The own
 * row is read again, because whoever brings it near an overflow holds the free stripes.
 */
static bool
lock_stripe(Account *account, double max_change)
{
	Row *stripe = stripe_take(account_book(account), account->name);

	if (stripe == NULL || !store_fetch(&account->row, STORE_READ) || needs_own_row(account))
		return false;
	if (!stripe_has_capacity(stripe, max_change))
	{
		account->use |= USE_GATHER;
		return false;
	}
	account->stripe = stripe;
	read_own_row(account);
	account->totals.balance = account->totals.entries = account->held = 0;
	account->next_expiry = DT_NOEND;
	return true;
}

static void
lock_own_row(Account *account)
{
	if (!store_lock_unchanged(&account->row, STORE_LOCK))
		account->exists = store_fetch(&account->row, STORE_LOCK);

	read_own_row(account);
	account->has_stripes = account_has(account, ACCOUNT_BUSY_SINCE);
}

static void
count_stripes(Account *account)
{
	Striped striped = stripes_sum(account_book(account), account->name);

	account->striped = striped.balance;
	account->totals.balance += striped.balance;
	progress_merge(&account->totals.numbering.progress, striped.progress);
}

/* Connects a busy account to its shared counter, and starts after its committed entries. */
static void
join_numbering(Account *account)
{
	Numbering *numbering = &account->totals.numbering;
	uint64 seed = hash_combine64(MyDatabaseId, row_bigint(&account->row, ACCOUNT_BUSY_SINCE));

	numbering->id = Max(hash_text(account->name, hash_text(account_book(account), seed)), 1);
	progress_merge(&numbering->progress,
				   stripes_get_progress(account_book(account), account->name, numbering->id));
}

static void
lock_account(Account *account, double max_change)
{
	account->exists = store_fetch(&account->row, STORE_READ);
	if (!account->exists)
		return;

	if (needs_own_row(account) || !lock_stripe(account, max_change))
		lock_own_row(account);
}

static List *
query_holds(StoreQuery *query, const Account *account, TimestampTz now)
{
	const NullableDatum *stored = account->row.columns;

	return store_query(query,
					   (NullableDatum[]){
						   stored[ACCOUNT_BOOK],
						   stored[ACCOUNT_NAME],
						   stored[ACCOUNT_NEXT_EXPIRY],
						   TIME_VALUE(now),
					   });
}

static void
discount_expired_holds(Account *account, TimestampTz now)
{
	const Row *found = linitial(query_holds(&sum_expired_holds, account, now));

	account->holds_expired = !row_is_null(found, 0);
	account->held -= row_bigint(found, 0);
	account->next_expiry = row_is_null(found, 1) ? DT_NOEND : row_bigint(found, 1);
}

void
accounts_init(Accounts *accounts, Oid function, const text *book, int max_requests)
{
	*accounts = (Accounts){.function = function, .book = book};
	accounts->requests = palloc(max_requests * sizeof(AccountRequest));
}

/* accounts_lock() will set *result.  A name may be requested more than once. */
void
accounts_request(Accounts *accounts, text *name, int use, Account **result)
{
	accounts->requests[accounts->request_count++] = (AccountRequest){name, use, result};
}

static int
compare_requests(const void *a, const void *b)
{
	return compare_bytes(((const AccountRequest *) a)->name, ((const AccountRequest *) b)->name);
}

/* Merges the requests for each account, and locks the accounts in byte order. */
static void
lock_in_order(Accounts *accounts)
{
	AccountRequest *requests = accounts->requests;
	Account *account = NULL;

	qsort(requests, accounts->request_count, sizeof(AccountRequest), compare_requests);
	accounts->items = palloc(accounts->request_count * sizeof(Account));
	for (int i = 0; i < accounts->request_count; i++)
	{
		if (account == NULL || compare_requests(&requests[i - 1], &requests[i]) != 0)
		{
			account = &accounts->items[accounts->count++];
			*account = (Account){.name = requests[i].name, .next_expiry = DT_NOEND};
			account_row_init(&account->row, accounts->book, account->name);
		}
		account->use |= requests[i].use;
		*requests[i].result = account;
	}

	for (int i = 0; i < accounts->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		lock_account(&accounts->items[i], accounts->max_change);
	}
}

/*
 * Locks each requested account that exists, and then reads the clock, the stripes and the expired
 * holds.  The caller holds the book lock.  Nothing is written until accounts_write().
 */
void
accounts_lock(Accounts *accounts)
{
	book_record_account_lock(accounts->book, false);
	lock_in_order(accounts);
	accounts->now = clock_now();
	for (Account *account = accounts->items; account < accounts->items + accounts->count; account++)
	{
		if (account->has_stripes)
			count_stripes(account);
		if (account_has(account, ACCOUNT_BUSY_SINCE) && (account->use & (USE_PAYS | USE_RECEIVES)))
			join_numbering(account);
		if (account->next_expiry <= accounts->now)
			discount_expired_holds(account, accounts->now);
	}
}

static void
raise_for_account(const Accounts *accounts, const Account *account, const Refusal *error)
{
	refusal_raise(error, accounts->function, accounts->book, account->name);
}

void
accounts_must_exist(const Accounts *accounts)
{
	for (const Account *account = accounts->items; account < accounts->items + accounts->count; account++)
		if (!account->exists)
			raise_for_account(accounts, account, account_unknown(accounts->book, account->name));
}

/*
 * Moves what the free stripes hold to the own row.  It does not wait for the others, which could
 * deadlock, but raises 22003 if they could overflow the balance when they are full.
 */
static void
gather_stripes(const Accounts *accounts, Account *account)
{
	Totals *totals = &account->totals;
	int64 margin;
	Striped moved = stripes_empty(account_book(account), account->name, &margin);
	int64 extreme;

	if (pg_add_s64_overflow(totals->balance, moved.balance - account->striped, &totals->balance) ||
		pg_add_s64_overflow(totals->balance, margin, &extreme) ||
		pg_sub_s64_overflow(totals->balance, account->held, &extreme) ||
		pg_sub_s64_overflow(extreme, margin, &extreme))
		raise_for_account(accounts, account, account_out_of_range(account));
	totals->entries += moved.entries;
	progress_merge(&totals->numbering.progress, moved.progress);
	account->striped = 0;
}

static bool
must_gather(const Account *account)
{
	int64 own;

	return account->has_stripes &&
		   (pg_sub_s64_overflow(account->totals.balance, account->striped, &own) ||
			!leaves_room_for_stripes(own, account->held) || (account->use & USE_GATHER));
}

static void
fill_own_row(Account *account, TimestampTz now)
{
	NullableDatum *columns = account->row.columns;
	const Totals *totals = &account->totals;
	const Progress *progress = &totals->numbering.progress;
	TimestampTz changed_at = Max(progress->changed_at, row_bigint(&account->row, ACCOUNT_CHANGED_AT) + 1);

	columns[ACCOUNT_BALANCE] = BIGINT_VALUE(totals->balance - account->striped);
	columns[ACCOUNT_HELD] = BIGINT_VALUE(account->held);
	columns[ACCOUNT_NEXT_EXPIRY] = TIME_VALUE(account->held > 0 ? account->next_expiry : DT_NOEND);
	columns[ACCOUNT_ENTRIES] = BIGINT_VALUE(totals->entries);
	columns[ACCOUNT_CHANGED_AT] = TIME_VALUE(Max(changed_at, now));
	columns[ACCOUNT_INCOMING] = account_has(account, ACCOUNT_MAX_BALANCE) ? BIGINT_VALUE(account->incoming) : NULL_VALUE;
	if (account_has(account, ACCOUNT_PAGE_OFFSET))
		columns[ACCOUNT_PAGE_OFFSET] = BIGINT_VALUE(progress->position - totals->entries);
}

/* Writes each account that has changed, once. */
void
accounts_write(Accounts *accounts)
{
	Row **rows = palloc(accounts->count * sizeof(Row *));
	int count = 0;

	for (int i = 0; i < accounts->count; i++)
	{
		Account *account = &accounts->items[i];
		const Totals *totals = &account->totals;

		if (!totals->changed)
			continue;

		if (account->stripe != NULL)
		{
			Striped change = {totals->balance, totals->entries, totals->numbering.progress};

			/* Only a sweep whose payer received over 2^54 during its wait can fail here. */
			if (!stripe_add(account->stripe, change))
				raise_for_account(accounts, account, account_out_of_range(account));
			continue;
		}
		if (must_gather(account))
			gather_stripes(accounts, account);
		if (account->holds_expired)
			(void) query_holds(&mark_expired_holds, account, accounts->now);
		fill_own_row(account, accounts->now);
		rows[count++] = &account->row;
	}
	if (count > 0)
		store_update_all(rows, count);
}

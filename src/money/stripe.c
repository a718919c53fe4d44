/*-------------------------------------------------------------------------
 *
 * stripe.c
 *	  The extra rows over which a busy account spreads its balance.
 *
 * A busy account's balance is that of its own row plus those of its stripes.  A
 * transaction adds to whichever stripe is free.  account.c says who may, and in
 * which order the locks are taken.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "common/int.h"
#include "miscadmin.h"
#include "utils/snapmgr.h"

#include "money/book.h"
#include "money/stripe.h"
#include "store/scan.h"
#include "txn/transaction.h"

#define STRIPES 64 /* also in SQL */
#define MAX_STRIPE_BALANCE (MAX_BESIDE_STRIPES / 2 / STRIPES)
#define PROGRESS_CACHE_SIZE 64

enum
{
	STRIPE_BOOK,
	STRIPE_ACCOUNT,
	STRIPE_NUMBER,
	STRIPE_BALANCE,
	STRIPE_ENTRIES,
	STRIPE_POSITION,
	STRIPE_CHANGED_AT,
};

static StoreTable stripe_table = {
	.name = "stripe_store",
	.nkeys = 3,
	.long_lived = true,
	.columns = {
		[STRIPE_BOOK] = {"book", TEXTOID},
		[STRIPE_ACCOUNT] = {"account", TEXTOID},
		[STRIPE_NUMBER] = {"stripe", INT4OID},
		[STRIPE_BALANCE] = {"balance", INT8OID},
		[STRIPE_ENTRIES] = {"entries", INT8OID},
		[STRIPE_POSITION] = {"position", INT8OID},
		[STRIPE_CHANGED_AT] = {"changed_at", TIMESTAMPTZOID},
	},
};

#define OF_ACCOUNT " FROM idem.stripe_store WHERE book = $1 AND account = $2"

static StoreQuery select_stripes = {
	.table = &stripe_table,
	.sql = "SELECT book, account, stripe, balance, entries, position, changed_at" OF_ACCOUNT
		   " AND stripe >= $3 AND stripe < $4",
	.argtypes = {TEXTOID, TEXTOID, INT4OID, INT4OID},
};

static StoreQuery delete_stripes = {
	.table = &stripe_table,
	.sql = "DELETE" OF_ACCOUNT,
	.argtypes = {TEXTOID, TEXTOID},
};

/* One more than the number of the stripe that this transaction last wrote, or zero. */
static TransactionCounter last_written_stripe;

static void
stripe_row_init(Row *row, const text *book, const text *account, int number)
{
	row_init(row, &stripe_table);
	row->columns[STRIPE_BOOK] = POINTER_VALUE(book);
	row->columns[STRIPE_ACCOUNT] = POINTER_VALUE(account);
	row->columns[STRIPE_NUMBER] = INT_VALUE(number);
}

static Striped
read_striped(const Row *row)
{
	return (Striped){row_bigint(row, STRIPE_BALANCE),
					 row_bigint(row, STRIPE_ENTRIES),
					 {row_bigint(row, STRIPE_POSITION), row_bigint(row, STRIPE_CHANGED_AT)}};
}

/* A RowVisitor that adds a stripe to the Striped in arg. */
static void
accumulate_stripe(Row *row, void *arg)
{
	Striped *total = arg;
	Striped value = read_striped(row);

	total->balance += value.balance;
	total->entries += value.entries;
	progress_merge(&total->progress, value.progress);
}

static void
set_striped(Row *row, Striped value)
{
	row->columns[STRIPE_BALANCE] = BIGINT_VALUE(value.balance);
	row->columns[STRIPE_ENTRIES] = BIGINT_VALUE(value.entries);
	row->columns[STRIPE_POSITION] = BIGINT_VALUE(value.progress.position);
	row->columns[STRIPE_CHANGED_AT] = TIME_VALUE(value.progress.changed_at);
}

/*
 * Locks a stripe without waiting, or returns NULL if all are taken.  A backend
 * always starts at the same one, so it mostly finds the one that it has already.
 */
Row *
stripe_take(const text *book, const text *account)
{
	Row *row = palloc(sizeof(Row));

	for (int i = 0; i < STRIPES; i++)
	{
		stripe_row_init(row, book, account, (MyProcNumber + i) % STRIPES);
		if (store_fetch(row, STORE_LOCK | STORE_SKIP_LOCKED))
			return row;
	}
	return NULL;
}

/* Can the stripe change by "amount"?  Half of its capacity is a margin for a sweep's estimate. */
bool
stripe_has_capacity(const Row *stripe, double amount)
{
	int64 capacity = MAX_STRIPE_BALANCE / 2;

	return fabs((double) row_bigint(stripe, STRIPE_BALANCE)) + amount <= (double) capacity;
}

/* Writes a stripe that we have taken.  False, with nothing written, if it would hold too much. */
bool
stripe_add(Row *stripe, Striped more)
{
	Striped value = read_striped(stripe);

	if (pg_add_s64_overflow(value.balance, more.balance, &value.balance) ||
		value.balance > MAX_STRIPE_BALANCE || value.balance < -MAX_STRIPE_BALANCE)
		return false;

	value.entries += more.entries;
	progress_merge(&value.progress, more.progress);
	set_striped(stripe, value);
	store_update(stripe);
	*transaction_counter(&last_written_stripe) = row_int(stripe, STRIPE_NUMBER) + 1;
	return true;
}

void
stripes_create(const text *book, const text *account)
{
	for (int i = 0; i < STRIPES; i++)
	{
		Row row;

		stripe_row_init(&row, book, account, i);
		set_striped(&row, (Striped){0});
		store_insert(&row);
	}
}

/* They must be empty, and the book locked exclusively. */
void
stripes_delete(const text *book, const text *account)
{
	(void) store_query(&delete_stripes, (NullableDatum[]){POINTER_VALUE(book), POINTER_VALUE(account)});
}

/*
 * Empties the stripes that no other transaction has locked, and returns what they held, which
 * the caller adds to the account's own row.  *skipped_capacity is the most that the others can
 * hold, in either direction.  A stripe keeps its progress.
 */
Striped
stripes_empty(const text *book, const text *account, int64 *skipped_capacity)
{
	Striped total = {0};

	*skipped_capacity = 0;
	for (int i = 0; i < STRIPES; i++)
	{
		Row row;

		stripe_row_init(&row, book, account, i);
		if (!store_fetch(&row, STORE_LOCK | STORE_SKIP_LOCKED))
			*skipped_capacity += MAX_STRIPE_BALANCE;
		else if (row_bigint(&row, STRIPE_ENTRIES) != 0)
		{
			accumulate_stripe(&row, &total);
			set_striped(&row, (Striped){.progress = read_striped(&row).progress});
			store_update(&row);
		}
	}
	return total;
}

/* Adds the stripes from "start" up to but excluding "end" to *total, and returns their count. */
static int
scan_stripes(const Row *key, int start, int end, Snapshot snapshot, Striped *total)
{
	NullableDatum args[] = {
		key->columns[STRIPE_BOOK], key->columns[STRIPE_ACCOUNT], INT_VALUE(start), INT_VALUE(end)};

	return store_scan_range(&select_stripes, args, snapshot, accumulate_stripe, total);
}

/*
 * Sums an account's stripes into *total, and returns their count.  A scan would visit every
 * version that this transaction has made of its own stripe, so that one is fetched by key.
 */
static int
sum_stripes(const text *book, const text *account, Snapshot (*get_snapshot)(void), Striped *total)
{
	int own_stripe = (int) *transaction_counter(&last_written_stripe) - 1;
	int row_count;
	Row row;

	*total = (Striped){0};
	stripe_row_init(&row, book, account, own_stripe);
	row_count = scan_stripes(&row, own_stripe + 1, STRIPES, get_snapshot(), total);
	if (own_stripe > 0)
		row_count += scan_stripes(&row, 0, own_stripe, get_snapshot(), total);
	if (own_stripe >= 0 && store_fetch(&row, STORE_READ))
	{
		accumulate_stripe(&row, total);
		row_count++;
	}
	return row_count;
}

/* What a statement would see: the committed amounts, and this transaction's own. */
Striped
stripes_sum(const text *book, const text *account)
{
	Striped total;

	(void) sum_stripes(book, account, GetTransactionSnapshot, &total);
	return total;
}

static Snapshot
get_self_snapshot(void)
{
	return SnapshotSelf;
}

/*
 * Returns a progress no less than any that was committed to the stripes before the transaction
 * acquired the book lock.  It is read once for each account_id while that lock is held, and with no
 * predicate lock, which would make all serializable postings to the account conflict.
 */
Progress
stripes_get_progress(const text *book, const text *account, uint64 account_id)
{
	static struct
	{
		uint64 account_id;
		uint64 lock_epoch;
		Progress progress;
	} cache[PROGRESS_CACHE_SIZE];
	uint64 index = account_id % PROGRESS_CACHE_SIZE;
	Striped total;

	if (cache[index].account_id == account_id && cache[index].lock_epoch == book_get_lock_epoch())
		return cache[index].progress;

	if (sum_stripes(book, account, get_self_snapshot, &total) != STRIPES)
		(void) sum_stripes(book, account, GetLatestSnapshot, &total);
	cache[index].account_id = account_id;
	cache[index].lock_epoch = book_get_lock_epoch();
	cache[index].progress = total.progress;
	return total.progress;
}

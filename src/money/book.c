/*-------------------------------------------------------------------------
 *
 * book.c
 *	  The locks on a whole book, and the end of its closed periods.
 *
 * Money has one lock order:
 *
 * 1. The book's row: close_period(), and alter_account() on a busy account.
 * 2. The book lock, an advisory lock.  alter_account() on a busy account acquires it exclusively,
 *    and every other call that locks an account shares it.  close_period() waits for its holders.
 * 3. Accounts, in byte order (account.c).  Nobody waits for a stripe.
 * 4. The row of a hold, or of a refunded posting.  redact() locks postings in key order.
 * 5. New keys, in byte order.
 *
 * A transaction that holds an account cannot return to steps 1 and 2, and is rejected if it tries.
 *
 * close_period() writes the new closed_until before it waits, and a posting reads that
 * uncommitted version after it acquires the book lock.  So either the close waits for the posting,
 * or the posting stays out of the period, whatever the clock does.  Where uncommitted rows cannot
 * be read, as on Citus, a second book lock is acquired through SQL on the node that has the book,
 * and close_period() holds that one exclusively until it commits.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "storage/lmgr.h"
#include "storage/proc.h"

#include "call/xact_callbacks.h"
#include "money/book.h"
#include "store/scan.h"
#include "txn/advisory.h"
#include "util/compat.h"
#include "util/settings.h"

/* The first keys of the two book locks.  Sessions of different versions must agree on them. */
#define LOCAL_LOCK_KEY 0x69646d01
#define REMOTE_LOCK_KEY 0x69646d02

/* Books share this many second keys, so that no transaction can fill the server's lock table. */
#define LOCK_GROUPS 512

StoreTable book_table = {
	.name = "book_store",
	.nkeys = 1,
	.columns = {
		[BOOK_NAME] = {"book", TEXTOID},
		[BOOK_CLOSED_UNTIL] = {"closed_until", TIMESTAMPTZOID},
	},
};

#define ON_BOOKS_NODE \
	"($2, $3) IS NULL FROM (SELECT count(*) FROM idem.book_store WHERE book = $1) AS one"

static StoreQuery lock_remote_shared = {
	.table = &book_table,
	.sql = "SELECT pg_advisory_xact_lock_shared" ON_BOOKS_NODE,
	.argtypes = {TEXTOID, INT4OID, INT4OID},
};

static StoreQuery lock_remote_exclusive = {
	.table = &book_table,
	.sql = "SELECT pg_advisory_xact_lock" ON_BOOKS_NODE,
	.argtypes = {TEXTOID, INT4OID, INT4OID},
};

/* See book_get_lock_epoch(). */
static uint64 lock_epoch = 1;

static struct
{
	uint64 lock_epoch;
	uint64 book_hash;
	TimestampTz closed_until;
} cached_book;

/* The first call of this transaction that locked an account, unless it was rolled back. */
static struct
{
	SubTransactionId subtransaction; /* InvalidSubTransactionId if there is none */
	bool by_lock_accounts;
} first_lock;

static void
handle_xact_event(XactEvent event, void *arg)
{
	first_lock.subtransaction = InvalidSubTransactionId;
}

/* Subtransaction IDs increase, so every later one is a child of the one that ends. */
static void
handle_subxact_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	lock_epoch++;
	if (first_lock.subtransaction >= id)
		first_lock.subtransaction = InvalidSubTransactionId;
}

void
book_init_callbacks(void)
{
	register_call_xact_callback(handle_xact_event);
	RegisterSubXactCallback(handle_subxact_event, NULL);
}

static uint32
get_lock_group(const text *book)
{
	return hash_text(book, 0) % LOCK_GROUPS;
}

static LOCKTAG
make_lock_tag(const text *book)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, LOCAL_LOCK_KEY, get_lock_group(book), 2);
	return tag;
}

static void
init_book_row(Row *row, const text *book)
{
	row_init(row, &book_table);
	row->columns[BOOK_NAME] = POINTER_VALUE(book);
	row->columns[BOOK_CLOSED_UNTIL] = TIME_VALUE(DT_NOBEGIN);
}

static bool
needs_remote_lock(void)
{
	return !store_can_scan_uncommitted(&book_table);
}

static void
lock_remote(StoreQuery *query, const text *book)
{
	NullableDatum args[] = {
		POINTER_VALUE(book), INT_VALUE(REMOTE_LOCK_KEY), INT_VALUE(get_lock_group(book))};
	Row row;

	/* The table's write lock makes Citus keep the remote transaction open. */
	init_book_row(&row, book);
	store_await_table(&row);
	(void) store_query(query, args);
}

/*
 * Each holder of a book lock also has a lock of its own, which close_period() waits on.  Unlike
 * the lock on a virtual transaction ID, it is released together with the book lock.
 */
static LOCKTAG
make_holder_tag(const LOCKTAG *book_tag, VirtualTransactionId holder)
{
	uint32 fields[2]; /* the name of the first depends on the PostgreSQL release */
	LOCKTAG tag = *book_tag;

	StaticAssertStmt(sizeof(fields) == sizeof(holder), "VirtualTransactionId has two fields");
	memcpy(fields, &holder, sizeof(fields));
	tag.locktag_field2 = fields[1];
	tag.locktag_field3 += fields[0] * LOCK_GROUPS;
	tag.locktag_field4 = LOCK_BOOK_HOLDER;
	return tag;
}

static LOCKTAG
make_own_holder_tag(const LOCKTAG *book_tag)
{
	VirtualTransactionId self;

	GET_VXID_FROM_PGPROC(self, *MyProc);
	return make_holder_tag(book_tag, self);
}

/* Returns false if the transaction held the lock already. */
static bool
lock_local(const LOCKTAG *tag, LOCKMODE mode)
{
	LOCKTAG holder_tag;

	if (LockAcquire(tag, mode, false, false) != LOCKACQUIRE_OK)
		return false;
	holder_tag = make_own_holder_tag(tag);
	(void) LockAcquire(&holder_tag, ShareLock, false, false);
	lock_epoch++;
	return true;
}

/* Undoes a lock_local() with ShareLock that returned true. */
static void
unlock_local(const LOCKTAG *tag)
{
	LOCKTAG holder_tag = make_own_holder_tag(tag);

	LockRelease(&holder_tag, ShareLock, false);
	LockRelease(tag, ShareLock, false);
}

/* Waits until each present holder has released the lock, without blocking new holders. */
static void
wait_for_holders(LOCKTAG tag)
{
	const VirtualTransactionId *holder = GetLockConflicts(&tag, ExclusiveLock, NULL);

	for (; VirtualTransactionIdIsValid(*holder); holder++)
	{
		LOCKTAG holder_tag = make_holder_tag(&tag, *holder);

		/* After a restart, a prepared transaction has another ID than the one in its tag. */
		if (VirtualTransactionIdIsRecoveredPreparedXact(*holder))
			(void) VirtualXactLock(*holder, true);
		else
		{
			(void) LockAcquire(&holder_tag, ExclusiveLock, false, false);
			LockRelease(&holder_tag, ExclusiveLock, false);
		}
	}
}

/* Locks the book's row into *row.  A missing row is inserted, with no closed period. */
void
book_lock_row(Row *row, const text *book)
{
	init_book_row(row, book);
	(void) store_lock_or_insert(row);
	lock_epoch++;
}

/* While this is held, nobody else changes a busy account's limits or state, or makes one busy. */
void
book_lock_shared(const text *book)
{
	LOCKTAG tag = make_lock_tag(book);

	(void) lock_local(&tag, ShareLock);
	if (needs_remote_lock())
		lock_remote(&lock_remote_shared, book);
}

/* Waits for every transaction that has locked an account of the book, and blocks new ones. */
void
book_lock_exclusive(const text *book)
{
	LOCKTAG tag = make_lock_tag(book);
	Row row;

	book_lock_row(&row, book);
	(void) lock_local(&tag, ExclusiveLock);
	if (needs_remote_lock())
		lock_remote(&lock_remote_exclusive, book);
}

static void
merge_closed_until(Row *row, void *arg)
{
	TimestampTz *closed_until = arg;

	*closed_until = Max(*closed_until, row_bigint(row, BOOK_CLOSED_UNTIL));
}

/*
 * As book_lock_shared(), and returns the end of the book's closed periods, counting a close that
 * is uncommitted.  earliest_date is the call's earliest effective_at, or DT_NOEND.  If that close
 * would reject the date, this waits for its outcome, unless the transaction holds a lock that the
 * close may be waiting for.
 */
TimestampTz
book_lock_for_posting(const text *book, TimestampTz earliest_date)
{
	LOCKTAG tag = make_lock_tag(book);
	uint64 book_hash = hash_text(book, 0);
	Row row;

	init_book_row(&row, book);
	if (needs_remote_lock())
	{
		book_lock_shared(book);
		(void) store_fetch(&row, STORE_READ | STORE_WILL_INSERT);
		return row_bigint(&row, BOOK_CLOSED_UNTIL);
	}

	for (;;)
	{
		bool can_wait = lock_local(&tag, ShareLock) &&
						first_lock.subtransaction == InvalidSubTransactionId;
		TimestampTz closed_until = DT_NOBEGIN;
		TransactionId closer;

		if (cached_book.lock_epoch == lock_epoch && cached_book.book_hash == book_hash)
			return cached_book.closed_until;

		closer = store_scan_uncommitted(&row, merge_closed_until, &closed_until);
		if (can_wait && TransactionIdIsValid(closer) && earliest_date < closed_until)
		{
			unlock_local(&tag);
			XactLockTableWait(closer, NULL, NULL, XLTW_None);
			continue;
		}
		cached_book.lock_epoch = lock_epoch;
		cached_book.book_hash = book_hash;
		cached_book.closed_until = closed_until;
		return closed_until;
	}
}

/* Waits for the transactions that hold the book lock now.  The caller has the book's row. */
void
book_wait_for_calls(const text *book)
{
	if (needs_remote_lock())
		lock_remote(&lock_remote_exclusive, book);
	else
		wait_for_holders(make_lock_tag(book));
}

/*
 * Returns a number that changes whenever this backend may have released a book lock, or has
 * locked a book's row.  What was read under the book lock can be cached until it changes.
 */
uint64
book_get_lock_epoch(void)
{
	return lock_epoch;
}

/*
 * Raises 25000 if the transaction holds an account, because "call" could then deadlock.  A test
 * suite that wraps each test in one transaction is exempt.
 */
void
book_require_no_account_lock(const char *call)
{
	if (first_lock.subtransaction == InvalidSubTransactionId || idem_testing)
		return;
	ereport(ERROR,
			errcode(ERRCODE_INVALID_TRANSACTION_STATE),
			errmsg("%s is not allowed after the transaction has locked an account", call),
			errdetail("In this order it could deadlock with a concurrent transfer."),
			errhint("Call close_period() and alter_account() on a busy account first, then "
					"lock_accounts() with every account, and then the rest. "
					"Or use separate transactions."));
}

/*
 * Call this with the book lock, before locking accounts.  lock_accounts() may be repeated, so
 * that a function can call it inside a transaction that has locked the same accounts.
 */
void
book_record_account_lock(const text *book, bool by_lock_accounts)
{
	LOCKTAG tag = make_lock_tag(book);

	/* No other transaction can wait for the accounts of a book that is locked exclusively. */
	if (LockHeldByMe(&tag, ExclusiveLock, false))
		return;
	if (first_lock.subtransaction == InvalidSubTransactionId)
	{
		first_lock.subtransaction = GetCurrentSubTransactionId();
		first_lock.by_lock_accounts = by_lock_accounts;
	}
	else if (by_lock_accounts && !first_lock.by_lock_accounts)
		book_require_no_account_lock("idem.lock_accounts()");
}

/*-------------------------------------------------------------------------
 *
 * period.c
 *	  Closes a book's periods.
 *
 * book.c excludes new postings from the period as soon as closed_until is written.
 * They continue while the balances are summed, however long that takes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/function.h"
#include "call/stats.h"
#include "money/book.h"
#include "money/refusal.h"
#include "txn/standby.h"
#include "txn/transaction.h"
#include "util/clock.h"

static StoreQuery find_an_account = {
	.table = &book_table,
	.sql = "SELECT true FROM idem.account_store WHERE book = $1 LIMIT 1",
	.argtypes = {TEXTOID},
};

static StoreQuery get_busy_pages = {
	.table = &book_table,
	.sql = "SELECT idem._get_busy_pages($1)",
	.argtypes = {TEXTOID},
};

static StoreQuery insert_period_balances = {
	.table = &book_table,
	.sql = "SELECT idem._insert_period_balances($1, $2, $3)",
	.argtypes = {TEXTOID, TIMESTAMPTZOID, JSONBOID},
};

/*
 * The first wait ends every transaction that can still post into the period.  A busy account's
 * entries do not commit in page order, so the second ends those that may have drawn a page before
 * the one in busy_pages.  Any later transaction reads the stripes first (see stripe.c).
 */
static void
store_balances(const text *book, TimestampTz until)
{
	NullableDatum args[] = {POINTER_VALUE(book), TIME_VALUE(until), NULL_VALUE};
	const Row *busy_pages;

	book_wait_for_calls(book);
	busy_pages = linitial(store_query(&get_busy_pages, args));
	book_wait_for_calls(book);
	args[2] = busy_pages->columns[0];
	(void) store_query(&insert_period_balances, args);
}

IDEM_FUNCTION(close_period, 2)
{
	text *book = arg_name(fcinfo, 0, "book");
	TimestampTz until = DatumGetTimestampTz(arg_required(fcinfo, 1, "until"));
	Row row;

	if (TIMESTAMP_NOT_FINITE(until) || until > clock_now())
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("until is out of range in idem.close_period()"),
				errdetail("until is %s.", timestamptz_to_str(until)),
				errhint("Pass a finite time that is not in the future."));
	require_read_committed("idem.close_period()");
	require_writable();
	book_require_no_account_lock("idem.close_period()");
	if (store_query(&find_an_account, &VALUE(PointerGetDatum(book))) == NIL)
		refusal_raise(refused("unknown book",
							  psprintf("Book %s has no account.", quoted(book)),
							  "Check the book's name."),
					  fcinfo->flinfo->fn_oid,
					  book,
					  NULL);

	book_lock_row(&row, book);
	if (row_bigint(&row, BOOK_CLOSED_UNTIL) >= until)
	{
		confirm_earlier_work();
		stats_duplicate("money", "replay", book, NULL);
		PG_RETURN_BOOL(false);
	}

	row.columns[BOOK_CLOSED_UNTIL] = TIME_VALUE(until);
	store_update(&row);
	store_balances(book, until);
	stats_count("money", "closed");
	PG_RETURN_BOOL(true);
}

/*-------------------------------------------------------------------------
 *
 * open.c
 *	  Opening accounts, and locking them for a transaction.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

#include "call/args.h"
#include "call/function.h"
#include "call/stats.h"
#include "money/book.h"
#include "money/checks.h"
#include "money/posting.h"
#include "money/stripe.h"
#include "txn/standby.h"
#include "txn/transaction.h"
#include "util/clock.h"

#define MAX_LOCKED_ACCOUNTS 10000

/* The terms before an account's first change, and whether any change replaced its metadata. */
static StoreQuery find_first_terms = {
	.table = &account_table,
	.sql = "SELECT old_min_balance, old_max_balance, old_busy, bool_or(sets_metadata) OVER () "
		   "FROM idem.account_change_store WHERE book = $1 AND account = $2 ORDER BY changed_at LIMIT 1",
	.argtypes = {TEXTOID, TEXTOID},
};

static bool
is_busy(const Row *account)
{
	return !row_is_null(account, ACCOUNT_BUSY_SINCE);
}

/* The name of the first argument of open_account() that differs, or NULL. */
static const char *
terms_difference(const Row *asked, const Row *stored)
{
	if (!same_bytes(row_bytes(asked, ACCOUNT_CURRENCY), row_bytes(stored, ACCOUNT_CURRENCY)))
		return "currency";
	if (!same_bigint(asked->columns[ACCOUNT_MIN_BALANCE], stored->columns[ACCOUNT_MIN_BALANCE]))
		return "min_balance";
	if (!same_bigint(asked->columns[ACCOUNT_MAX_BALANCE], stored->columns[ACCOUNT_MAX_BALANCE]))
		return "max_balance";
	if (!same_metadata(asked->columns[ACCOUNT_METADATA], stored->columns[ACCOUNT_METADATA]))
		return "metadata";
	return is_busy(asked) != is_busy(stored) ? "busy" : NULL;
}

/* A repeat may name the account's terms as they are, or as they were at first.  Old metadata is not kept. */
static const char *
repeat_difference(const Row *asked, Row *stored)
{
	List *changes;

	if (terms_difference(asked, stored) == NULL)
		return NULL;

	changes = store_query(&find_first_terms, stored->columns);
	if (changes != NIL)
	{
		const Row *first = linitial(changes);

		stored->columns[ACCOUNT_MIN_BALANCE] = first->columns[0];
		stored->columns[ACCOUNT_MAX_BALANCE] = first->columns[1];
		account_row_set_busy(stored, row_bool(first, 2), 0);
		if (row_bool(first, 3))
			stored->columns[ACCOUNT_METADATA] = asked->columns[ACCOUNT_METADATA];
	}
	return terms_difference(asked, stored);
}

IDEM_FUNCTION(open_account, 7)
{
	text *book = arg_name(fcinfo, 0, "book");
	text *name = arg_name(fcinfo, 1, "account");
	TimestampTz now = clock_now();
	const char *argument;
	Row asked;
	Row row;

	account_row_init(&asked, book, name);
	asked.columns[ACCOUNT_CURRENCY] = POINTER_VALUE(arg_name(fcinfo, 2, "currency"));
	asked.columns[ACCOUNT_MIN_BALANCE] = fcinfo->args[3];
	asked.columns[ACCOUNT_MAX_BALANCE] = fcinfo->args[4];
	asked.columns[ACCOUNT_METADATA] = arg_body(fcinfo, 5, "metadata");
	account_row_set_busy(&asked, arg_bool(fcinfo, 6, "busy"), now);
	asked.columns[ACCOUNT_BALANCE] = BIGINT_VALUE(0);
	asked.columns[ACCOUNT_HELD] = BIGINT_VALUE(0);
	asked.columns[ACCOUNT_NEXT_EXPIRY] = TIME_VALUE(DT_NOEND);
	asked.columns[ACCOUNT_ENTRIES] = BIGINT_VALUE(0);
	asked.columns[ACCOUNT_CHANGED_AT] = TIME_VALUE(now);
	asked.columns[ACCOUNT_STATE] = STRING_VALUE("open");
	check_limits(&asked, "open_account");

	row = asked;
	while (store_seems_absent(&row))
	{
		if (store_insert_if_absent(&row))
		{
			if (is_busy(&row))
				stripes_create(book, name);
			stats_count("money", "opened");
			PG_RETURN_BOOL(true);
		}
		CHECK_FOR_INTERRUPTS();
	}

	if ((argument = repeat_difference(&asked, &row)) != NULL)
		refusal_raise(mismatched("account", book, name, argument), fcinfo->flinfo->fn_oid, book, name);
	confirm_earlier_work();
	stats_duplicate("money", "replay", book, name);
	PG_RETURN_BOOL(false);
}

IDEM_FUNCTION(lock_accounts, 2)
{
	text *book = arg_name(fcinfo, 0, "book");
	int count;
	text **names = arg_names(fcinfo, 1, "accounts", "account", MAX_LOCKED_ACCOUNTS, &count);
	Accounts accounts;
	Account *unused;

	require_transaction(fcinfo);
	require_writable();
	book_lock_shared(book);
	book_record_account_lock(book, true);
	accounts_init(&accounts, fcinfo->flinfo->fn_oid, book, count);
	for (int i = 0; i < count; i++)
		accounts_request(&accounts, names[i], USE_OWN_ROW, &unused);
	accounts_lock(&accounts);
	accounts_must_exist(&accounts);
	PG_RETURN_BOOL(true);
}

/*-------------------------------------------------------------------------
 *
 * account.h
 *	  Accounts, locked and changed in memory until they are written.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_MONEY_ACCOUNT_H
#define IDEM_MONEY_ACCOUNT_H

#include "money/numbering.h"
#include "money/refusal.h"
#include "store/store.h"

enum
{
	ACCOUNT_BOOK,
	ACCOUNT_NAME,
	ACCOUNT_CURRENCY,
	ACCOUNT_MIN_BALANCE,
	ACCOUNT_BALANCE,
	ACCOUNT_HELD,
	ACCOUNT_NEXT_EXPIRY,
	ACCOUNT_ENTRIES,
	ACCOUNT_CHANGED_AT,
	ACCOUNT_MAX_BALANCE,
	ACCOUNT_INCOMING,
	ACCOUNT_BUSY_SINCE,
	ACCOUNT_PAGE_OFFSET,
	ACCOUNT_STATE,
	ACCOUNT_METADATA,
};

/* What a call does with an account, which decides how it is locked.  These can be added. */
#define USE_PAYS 0x01
#define USE_RECEIVES 0x02
#define USE_AWAITS 0x04	 /* it is the payee of a hold */
#define USE_OWN_ROW 0x08 /* the call needs its whole balance or its holds */
#define USE_GATHER 0x10	 /* its stripes are to be emptied into its own row */

/* What a posting changes.  With only a stripe locked, these start at zero. */
typedef struct Totals
{
	int64 balance;
	int64 entries;
	Numbering numbering;
	bool changed; /* the account is to be written */
} Totals;

typedef struct Account
{
	text *name;
	int use;
	bool exists;
	Totals totals;

	/* These are true only while the account's own row is locked. */
	int64 held;
	TimestampTz next_expiry;
	bool holds_expired;		/* held leaves out holds that are still to be marked */
	int64 incoming;			/* under a ceiling, no less than the live holds for it */
	bool incoming_is_exact; /* and no more */
	bool has_stripes;
	int64 striped; /* the part of the balance that is in them */

	Row *stripe; /* if that is what we have locked */
	Row row;
} Account;

/* The accounts of one call. */
typedef struct Accounts
{
	Oid function; /* the SQL function, for error messages */
	const text *book;
	double max_change; /* the most by which the call can change one balance */
	TimestampTz now;   /* when the last was locked */
	int count;
	Account *items; /* in the order of locking */
	int request_count;
	struct AccountRequest *requests;
} Accounts;

extern StoreTable account_table;

extern void account_row_init(Row *row, const text *book, const text *name);
extern void account_row_set_busy(Row *row, bool busy, TimestampTz now);
extern double account_estimate_balance(const text *book, const text *name);
extern Refusal *account_unknown(const text *book, const text *name);
extern Refusal *account_out_of_range(const Account *account);

extern void accounts_init(Accounts *accounts, Oid function, const text *book, int max_requests);
extern void accounts_request(Accounts *accounts, text *name, int use, Account **result);
extern void accounts_lock(Accounts *accounts);
extern void accounts_must_exist(const Accounts *accounts);
extern void accounts_write(Accounts *accounts);

static inline bool
account_has(const Account *account, int column)
{
	return !row_is_null(&account->row, column);
}

static inline const text *
account_book(const Account *account)
{
	return row_bytes(&account->row, ACCOUNT_BOOK);
}

#endif /* IDEM_MONEY_ACCOUNT_H */

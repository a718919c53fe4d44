/*-------------------------------------------------------------------------
 *
 * book.h
 *	  The locks on a whole book, and the end of its closed periods.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_MONEY_BOOK_H
#define IDEM_MONEY_BOOK_H

#include "datatype/timestamp.h"

#include "store/store.h"

enum
{
	BOOK_NAME,
	BOOK_CLOSED_UNTIL,
};

extern StoreTable book_table;

extern void book_init_callbacks(void);

extern void book_lock_row(Row *row, const text *book);
extern void book_lock_shared(const text *book);
extern void book_lock_exclusive(const text *book);
extern TimestampTz book_lock_for_posting(const text *book, TimestampTz earliest_date);
extern void book_wait_for_calls(const text *book);
extern uint64 book_get_lock_epoch(void);

extern void book_record_account_lock(const text *book, bool by_lock_accounts);
extern void book_require_no_account_lock(const char *call);

#endif /* IDEM_MONEY_BOOK_H */

/*-------------------------------------------------------------------------
 *
 * stripe.h
 *	  The extra rows over which a busy account spreads its balance.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_MONEY_STRIPE_H
#define IDEM_MONEY_STRIPE_H

#include "money/numbering.h"
#include "store/store.h"

/* Whatever they hold, an account's stripes can be added to an amount no larger than this. */
#define MAX_BESIDE_STRIPES (INT64CONST(1) << 62)

/* What one stripe or several hold. */
typedef struct Striped
{
	int64 balance;
	int64 entries;
	Progress progress;
} Striped;

extern Row *stripe_take(const text *book, const text *account);
extern bool stripe_has_capacity(const Row *stripe, double amount);
extern bool stripe_add(Row *stripe, Striped more);

extern void stripes_create(const text *book, const text *account);
extern void stripes_delete(const text *book, const text *account);
extern Striped stripes_empty(const text *book, const text *account, int64 *skipped_capacity);
extern Striped stripes_sum(const text *book, const text *account);
extern Progress stripes_get_progress(const text *book, const text *account, uint64 account_id);

#endif /* IDEM_MONEY_STRIPE_H */

/*-------------------------------------------------------------------------
 *
 * lease.h
 *	  Leases: locks that outlive the transaction and the connection.
 *
 * A name has a row for each slot that has been used.  Row locks decide:
 *
 *	FOR UPDATE			takes over a free slot, and skips one that is locked
 *	FOR NO KEY UPDATE	renews, releases, or takes over a row that is near clean-up
 *	FOR KEY SHARE		checks, which waits for a takeover and keeps out cleanup (see check_lock.c)
 *
 * Every call reads before it locks.  If the row turns out to have changed in
 * between, a rolled-back subtransaction gives the lock up.  So nobody keeps a
 * lock on a lease of somebody else's.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_LEASE_H
#define IDEM_LEASE_H

#include "store/store.h"
#include "txn/advisory.h"
#include "util/clock.h"

enum
{
	LEASE_NAME,
	LEASE_SLOT,
	LEASE_FENCE,
	LEASE_HOLDER,
	LEASE_ACQUIRED_AT,
	LEASE_EXPIRES_AT,
	LEASE_KEEP_UNTIL,
};

extern StoreTable lease_table;

extern List *lease_rows(const text *name);
extern void lease_set_expiry(Row *row, TimestampTz now, int64 ttl);

/* In check_lock.c.  This mode conflicts with a check's lock, but not with itself. */
#define LEASE_TAKEOVER_MODE RowExclusiveLock

extern LOCKTAG lease_get_check_tag(const Row *row);
extern void lease_lock_for_check(const Row *row);
extern bool lease_is_checked(const Row *row);

static inline bool
lease_is_live(const Row *row)
{
	return row_bigint(row, LEASE_EXPIRES_AT) > clock_now();
}

#endif /* IDEM_LEASE_H */

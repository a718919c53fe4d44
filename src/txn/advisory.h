/*-------------------------------------------------------------------------
 *
 * advisory.h
 *	  The advisory locks that idem takes for itself.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_ADVISORY_H
#define IDEM_ADVISORY_H

#include "storage/lock.h"
#include "utils/resowner.h"

#include "txn/wait.h"

/*
 * The kinds of advisory lock that idem takes for itself, in the tag's last
 * field.  PostgreSQL uses 1 and 2 there, and Citus 4 to 16.
 * Sessions of different versions must agree on these numbers.
 */
typedef enum LockKind
{
	LOCK_KEY = 7424,		 /* an idempotency key that is being claimed */
	LOCK_SLOT = 7425,		 /* the mutex of a semaphore */
	LOCK_SLOT_LINE = 7426,	 /* the wait queue of a semaphore; also in SQL */
	LOCK_LEASE_LINE = 7427,	 /* the wait queue of a lease */
	LOCK_LEASE_CHECK = 7428, /* a checked lease, which cannot be taken over */
	LOCK_BOOK_HOLDER = 7439, /* one transaction's hold on a book lock */
	LOCK_RESTORE = 7440,	 /* a restore that may have partitions still to load */
} LockKind;

extern LOCKTAG lock_tag(LockKind kind, const text *name, const text *key);
extern bool lock_acquire(const LOCKTAG *tag, LOCKMODE mode, TimestampTz deadline);
extern void lock_release(const LOCKTAG *tag, LOCKMODE mode, ResourceOwner owner);
extern void lock_retire(const LOCKTAG *tag, ResourceOwner owner);

#endif /* IDEM_ADVISORY_H */

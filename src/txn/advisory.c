/*-------------------------------------------------------------------------
 *
 * advisory.c
 *	  The advisory locks that idem takes for itself.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

#include "txn/advisory.h"
#include "txn/transaction.h"
#include "util/value.h"

/* Half of the default max_locks_per_transaction. */
#define MAX_KEPT_LOCKS 32

typedef struct LockRequest
{
	const LOCKTAG *tag;
	LOCKMODE mode;
} LockRequest;

/* The tag of a name, or of a key within it.  Tags are 64-bit hashes, so two may collide. */
LOCKTAG
lock_tag(LockKind kind, const text *name, const text *key)
{
	uint64 hash = hash_text(name, 0);
	LOCKTAG tag;

	if (key != NULL)
		hash = hash_text(key, hash);
	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) (hash >> 32), (uint32) hash, kind);
	return tag;
}

static bool
wait_for_lock(void *arg)
{
	LockRequest *request = arg;

	(void) LockAcquire(request->tag, request->mode, false, false);
	return true;
}

/*
 * Acquires a lock until the end of the current transaction or savepoint.  Its owner
 * is CurTransactionResourceOwner.  Returns false if the deadline passed first.
 */
bool
lock_acquire(const LOCKTAG *tag, LOCKMODE mode, TimestampTz deadline)
{
	ResourceOwner callers_owner = CurrentResourceOwner;
	LockRequest request = {tag, mode};
	LockAcquireResult result;

	CurrentResourceOwner = CurTransactionResourceOwner;
	result = LockAcquire(tag, mode, false, true);
	CurrentResourceOwner = callers_owner;

	if (result != LOCKACQUIRE_NOT_AVAIL)
		return true;
	return milliseconds_until(deadline) > 0 && wait_attempt(deadline, wait_for_lock, &request);
}

/* Releases a lock early.  A lock passes to the parent of its owner when a savepoint is released. */
void
lock_release(const LOCKTAG *tag, LOCKMODE mode, ResourceOwner owner)
{
	ResourceOwner callers_owner = CurrentResourceOwner;

	CurrentResourceOwner = owner;
	LockRelease(tag, mode, false);
	CurrentResourceOwner = callers_owner;
}

/*
 * Call this for an exclusive lock on a key whose row is now written.  The row excludes
 * concurrent duplicates, and the lock only lets them detect the conflict sooner.  So a
 * transaction holds MAX_KEPT_LOCKS such locks to its end, and releases the others.
 */
void
lock_retire(const LOCKTAG *tag, ResourceOwner owner)
{
	static TransactionCounter counter;
	int64 *kept = transaction_counter(&counter);

	if (*kept < MAX_KEPT_LOCKS)
		(*kept)++;
	else
		lock_release(tag, ExclusiveLock, owner);
}

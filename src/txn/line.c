/*-------------------------------------------------------------------------
 *
 * line.c
 *	  Waiting in arrival order for something that the lock manager cannot grant.
 *
 * The line is an exclusive lock.  Whoever holds it is at the head, and polls.
 * The others sleep in the lock's queue, which keeps their order and forgets
 * those who give up or die.  A newcomer may skip the line only if it is empty.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/memutils.h"
#include "utils/resowner.h"

#include "txn/advisory.h"
#include "txn/line.h"
#include "util/clock.h"

/* The head polls every millisecond at first, and slows down to this. */
#define MAX_POLL_MS 2
#define FAST_POLLS 50

/* How many other transactions, prepared ones too, hold the lock in a conflicting mode.  Not for a standby. */
int
lock_count_conflicts(const LOCKTAG *tag, LOCKMODE mode)
{
	int count;

	pfree(GetLockConflicts(tag, mode, &count));
	return count;
}

bool
line_is_empty(const LOCKTAG *line)
{
	return lock_count_conflicts(line, ExclusiveLock) == 0;
}

static bool
poll_until(TimestampTz deadline, TakeTurn take, void *arg)
{
	MemoryContext scratch = AllocSetContextCreate(CurrentMemoryContext, "idem line", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(scratch);
	int64 polls = 0;
	bool taken = take(arg);

	while (!taken && wait_sleep(deadline, polls < FAST_POLLS ? 1 : MAX_POLL_MS))
	{
		MemoryContextReset(scratch);
		taken = take(arg);
		polls++;
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(scratch);
	return taken;
}

/* Joins the line, and leaves it with the turn taken or at the deadline.  What take allocates is freed. */
bool
line_wait(const LOCKTAG *line, TimestampTz deadline, TakeTurn take, void *arg)
{
	bool taken;

	if (deadline <= clock_now() || !lock_acquire(line, ExclusiveLock, deadline))
		return false;
	taken = poll_until(deadline, take, arg);
	lock_release(line, ExclusiveLock, CurTransactionResourceOwner);
	return taken;
}

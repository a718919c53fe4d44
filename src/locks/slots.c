/*-------------------------------------------------------------------------
 *
 * slots.c
 *	  Named locks that several transactions may hold, up to a number.
 *
 * Holders take the name's own advisory lock, in a mode that conflicts with the
 * exclusive and the shared lock but not with itself.  The lock manager thus
 * keeps the count.  A caller comes in while there are fewer holders than its own
 * "slots", so callers need not agree on that number.
 *
 * No two callers may count the same free slot.  A newcomer counts and takes it
 * inside the gate, a lock that nobody keeps while waiting, and only if the line
 * is empty.  The head of the line counts inside the gate too.  It can take the
 * slot outside, because from then on newcomers see that the line is not empty.
 *
 * Lock order: the line, then the gate.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/errors.h"
#include "locks/slots.h"
#include "txn/advisory.h"
#include "txn/line.h"
#include "util/clock.h"
#include "util/compat.h"

#define HOLDER_MODE RowExclusiveLock

/* The head of a line may be about to move.  So a deadlock counts once it has been seen twice. */
#define CONFIRM_DEADLOCK_MS 50

typedef struct Semaphore
{
	const text *name;
	LOCKTAG tag;
	int slots;
	TimestampTz deadline;
	TimestampTz next_check; /* for a deadlock */
	bool suspected;
} Semaphore;

/* The gate or the line of a name's lock.  lock_holders() knows this too. */
static LOCKTAG
related_tag(LOCKTAG tag, LockKind kind)
{
	tag.locktag_field4 = kind;
	return tag;
}

static bool
same_tag(LOCKTAG a, LOCKTAG b)
{
	return memcmp(&a, &b, sizeof(LOCKTAG)) == 0;
}

/* Counts the holders of a lock in these modes, and those of them who are stuck. */
static int
count_stuck(const LockData *locks, LOCKTAG tag, LOCKMASK modes, const List *stuck, int *holders)
{
	int count = 0;

	*holders = 0;
	for (int i = 0; i < locks->nelements; i++)
		if ((locks->locks[i].holdMask & modes) && same_tag(locks->locks[i].locktag, tag))
		{
			(*holders)++;
			count += list_member_int(stuck, locks->locks[i].leaderPid);
		}
	return count;
}

/* Does this entry wait for a stuck process, or head the line of a semaphore that only such hold? */
static bool
is_stuck(const LockData *locks, const LockInstanceData *entry, LOCKTAG own_tag, const List *stuck)
{
	LOCKTAG tag = entry->locktag;
	int holders;
	int count;

	if (entry->waitLockMode != NoLock)
	{
		LOCKMASK conflicts = GetLockTagsMethodTable(&tag)->conflictTab[entry->waitLockMode];

		return count_stuck(locks, tag, conflicts, stuck, &holders) > 0;
	}
	if (tag.locktag_type != LOCKTAG_ADVISORY || tag.locktag_field4 != LOCK_SLOT_LINE)
		return false;

	tag.locktag_field4 = own_tag.locktag_field4;
	count = count_stuck(locks, tag, LOCKBIT_ON(HOLDER_MODE), stuck, &holders);
	return count > 1 && count == holders;
}

/*
 * PostgreSQL's detector cannot see a wait for any one of several holders.  So we
 * collect the processes that are stuck until we go on, and look for the holders
 * among them.
 */
static bool
is_deadlocked(const Semaphore *sem)
{
	LockData *locks = GetLockStatusData();
	List *stuck = list_make1_int(MyProcPid);
	int known = 0;
	int holders;

	while (known < list_length(stuck))
	{
		known = list_length(stuck);
		for (int i = 0; i < locks->nelements; i++)
		{
			const LockInstanceData *entry = &locks->locks[i];

			CHECK_FOR_INTERRUPTS();
			if (!list_member_int(stuck, entry->leaderPid) && is_stuck(locks, entry, sem->tag, stuck))
				stuck = lappend_int(stuck, entry->leaderPid);
		}
	}
	return count_stuck(locks, sem->tag, LOCKBIT_ON(HOLDER_MODE), stuck, &holders) >= sem->slots;
}

static void
check_deadlock(Semaphore *sem)
{
	bool suspected_before = sem->suspected;

	if (clock_now() < sem->next_check)
		return;

	sem->suspected = is_deadlocked(sem);
	if (sem->suspected && suspected_before)
		ereport(ERROR,
				errcode(ERRCODE_T_R_DEADLOCK_DETECTED),
				errmsg("deadlock detected"),
				errdetail("The holders of semaphore %s are waiting for this transaction.", quoted(sem->name)),
				errhint("Retry the transaction, and take locks in the same order everywhere."));
	sem->next_check =
		TimestampTzPlusMilliseconds(clock_now(), sem->suspected ? CONFIRM_DEADLOCK_MS : DeadlockTimeout);
}

static void
enter_gate(const Semaphore *sem)
{
	LOCKTAG gate = related_tag(sem->tag, LOCK_SLOT);

	while (!lock_acquire(&gate, ExclusiveLock, wait_deadline(USECS_PER_DAY)))
		continue;
}

static void
leave_gate(const Semaphore *sem)
{
	LOCKTAG gate = related_tag(sem->tag, LOCK_SLOT);

	lock_release(&gate, ExclusiveLock, CurTransactionResourceOwner);
}

static bool
has_free_slot(const Semaphore *sem)
{
	return lock_count_conflicts(&sem->tag, ShareLock) < sem->slots;
}

static bool
take_at_once(const Semaphore *sem, const LOCKTAG *line)
{
	bool taken;

	enter_gate(sem);
	taken = line_is_empty(line) && has_free_slot(sem) && lock_acquire(&sem->tag, HOLDER_MODE, NO_WAIT);
	leave_gate(sem);
	return taken;
}

/* With a free slot, we may still have to wait for an exclusive or shared holder of the name. */
static bool
take_at_head(void *arg)
{
	Semaphore *sem = arg;
	bool available;

	enter_gate(sem);
	available = has_free_slot(sem);
	leave_gate(sem);

	if (!available)
		check_deadlock(sem);
	return available && lock_acquire(&sem->tag, HOLDER_MODE, sem->deadline);
}

/* As lock_acquire().  A transaction needs only one slot, however often it asks. */
bool
semaphore_acquire(const text *name, const LOCKTAG *tag, int slots, TimestampTz deadline)
{
	Semaphore sem = {name, *tag, slots, deadline};
	LOCKTAG line = related_tag(*tag, LOCK_SLOT_LINE);

	if (LockHeldByMe(tag, HOLDER_MODE, false) || LockHeldByMe(tag, ExclusiveLock, false))
		return lock_acquire(tag, HOLDER_MODE, deadline);
	if (take_at_once(&sem, &line))
		return true;

	sem.next_check = TimestampTzPlusMilliseconds(clock_now(), DeadlockTimeout);
	return line_wait(&line, deadline, take_at_head, &sem);
}

/*-------------------------------------------------------------------------
 *
 * wait.c
 *	  Waiting with a deadline: for a lock, for a row, or for time to pass.
 *
 * The lock manager has no time-out but lock_timeout, which raises an error.
 * So a timed wait runs in a subtransaction, with lock_timeout set to the time
 * that is left, and catches that error.  If the row is on another Citus node,
 * that node needs the setting too.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "storage/latch.h"
#include "utils/timeout.h"
#include "utils/wait_event.h"

#include "txn/wait.h"
#include "util/clock.h"
#include "util/compat.h"
#include "util/settings.h"

typedef struct TimedAttempt
{
	Attempt work;
	void *arg;
	int callers_timeout;
	bool remote; /* other nodes have been given our lock_timeout */
} TimedAttempt;

static TimedAttempt *current_attempt = NULL;

/* The deadline of a wait of so many microseconds that starts now. */
TimestampTz
wait_deadline(int64 wait)
{
	return wait == 0 ? NO_WAIT : clock_now() + wait;
}

/* Rounded up, so that no wait ends early. */
int
milliseconds_until(TimestampTz deadline)
{
	TimestampTz now = clock_now();

	return deadline <= now ? 0 : (int) Min((deadline - now + 999) / 1000, PG_INT32_MAX);
}

/* One pause of a polling loop.  False, at once, if the deadline has passed. */
bool
wait_sleep(TimestampTz deadline, int max_ms)
{
	int left = milliseconds_until(deadline);

	if (left == 0)
		return false;

	(void) WaitLatch(MyLatch,
					 WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
					 Min(left, max_ms),
					 PG_WAIT_EXTENSION);
	ResetLatch(MyLatch);
	CHECK_FOR_INTERRUPTS();
	return true;
}

/*
 * Citus passes SET LOCAL on to the nodes that are in the transaction, and to those that join it.
 * This must run in a subtransaction, and leaves this node's setting as it is.
 */
static void
set_remote_lock_timeout(int milliseconds)
{
	int guc_level = NewGUCNestLevel();

	pin_setting("citus.propagate_set_commands", "local");
	pin_setting("lock_timeout", "0"); /* so that the SET below ends with our nest level */
	SPI_connect();
	if (SPI_execute(psprintf("SET LOCAL lock_timeout = %d", milliseconds), false, 0) < 0)
		elog(ERROR, "could not set lock_timeout");
	SPI_finish();
	AtEOXact_GUC(true, guc_level);
}

/*
 * The timer can fire just as a lock is granted.  Its error must be raised here,
 * where the rollback gives the lock back, and not in the caller's next step.
 */
static bool
run_timed(void *arg)
{
	TimedAttempt *attempt = arg;
	bool keep = attempt->work(attempt->arg);

	CHECK_FOR_INTERRUPTS();

	/* Only a rollback would undo it there. */
	if (keep && attempt->remote)
		set_remote_lock_timeout(attempt->callers_timeout);
	return keep;
}

/* The store calls this before a statement that may run on another node. */
void
wait_reach_other_nodes(void)
{
	if (current_attempt == NULL || current_attempt->remote)
		return;
	set_remote_lock_timeout(LockTimeout);
	current_attempt->remote = true;
}

/* Runs work.  If it is still waiting for a lock at the deadline, it is undone and we return false. */
bool
wait_attempt(TimestampTz deadline, Attempt work, void *arg)
{
	TimedAttempt attempt = {work, arg, LockTimeout, false};
	TimedAttempt *outer_attempt = current_attempt;
	bool statement_timed = get_timeout_active(STATEMENT_TIMEOUT);
	int left = milliseconds_until(deadline);
	volatile bool finished = false;

	LockTimeout = Max(left, 1);
	current_attempt = &attempt;
	PG_TRY();
	{
		finished = attempt_unless(ERRCODE_LOCK_NOT_AVAILABLE, run_timed, &attempt);
	}
	PG_FINALLY();
	{
		LockTimeout = attempt.callers_timeout;
		current_attempt = outer_attempt;
	}
	PG_END_TRY();

	/* When both timers fire together, PostgreSQL reports only ours. */
	if (!finished && statement_timed && !get_timeout_active(STATEMENT_TIMEOUT))
	{
		CHECK_FOR_INTERRUPTS();
		ereport(ERROR,
				errcode(ERRCODE_QUERY_CANCELED),
				errmsg("canceling statement due to statement timeout"));
	}
	return finished;
}

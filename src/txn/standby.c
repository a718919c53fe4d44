/*-------------------------------------------------------------------------
 *
 * standby.c
 *	  Answers that must survive a failover to a synchronous standby.
 *
 * A commit normally stays invisible until the synchronous standby has it.  But
 * it becomes visible at once if its wait is canceled or the primary restarts.  A
 * retry then finds the work done, writes nothing, and so has no commit of its
 * own to wait for.  It would report work that a failover can still undo.
 *
 * PostgreSQL does not remember where a transaction's commit record is, so we
 * wait for all the WAL that has been written, as a commit would.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/transam.h"
#include "access/xact.h"
#include "access/xlog.h"
#include "access/xloginsert.h"
#include "catalog/pg_control.h"
#include "pgstat.h"
#include "postmaster/interrupt.h"
#include "replication/syncrep.h"
#include "replication/walsender.h"
#include "replication/walsender_private.h"
#include "storage/latch.h"

#include "txn/standby.h"
#include "util/compat.h"

#define LONGEST_PAUSE_MS 20

/* For each wait mode, how many transactions had ended when the standby was last known to have them all. */
static uint64 confirmed_transactions[NUM_SYNC_REP_WAIT_MODE];

/*
 * A running statement does not reload the configuration by itself, so a wait would
 * outlast the removal of the standby.  The checkpointer's copy of the setting is no
 * alternative: its encoding in WalSndCtl differs between minor releases.
 */
static bool
standby_is_required(void)
{
	if (ConfigReloadPending)
	{
		ConfigReloadPending = false;
		ProcessConfigFile(PGC_SIGHUP);
	}
	return SyncRepStandbyNames != NULL && SyncRepStandbyNames[0] != '\0';
}

static bool
standby_has(XLogRecPtr lsn, int mode)
{
	bool has;

	LWLockAcquire(SyncRepLock, LW_SHARED);
	has = WalSndCtl->lsn[mode] >= lsn;
	LWLockRelease(SyncRepLock);
	return has;
}

static uint64
ended_transactions(void)
{
	uint64 count;

	LWLockAcquire(ProcArrayLock, LW_SHARED);
	count = TransamVariables->xactCompletionCount;
	LWLockRelease(ProcArrayLock);
	return count;
}

/* A standby reports its position when WAL arrives, and otherwise only every few seconds. */
static XLogRecPtr
send_empty_record(void)
{
	char nothing = 0;
	XLogRecPtr end;

	XLogBeginInsert();
	XLogRegisterData(&nothing, sizeof(nothing));
	end = XLogInsert(RM_XLOG_ID, XLOG_NOOP);
	XLogFlush(end);
	return end;
}

static void
explain_wait(void *arg)
{
	errcontext("waiting for the synchronous standby to receive earlier work");
}

/* SyncRepWaitForLSN() would swallow a cancellation, and warn that our transaction has committed. */
static bool
await_standby(XLogRecPtr lsn, int mode)
{
	ErrorContextCallback context = {.previous = error_context_stack, .callback = explain_wait};
	bool arrived = false;

	error_context_stack = &context;
	for (int64 round = 0; !arrived && standby_is_required(); round++)
	{
		(void) WaitLatch(MyLatch,
						 WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH,
						 Min(1 + round / 10, LONGEST_PAUSE_MS),
						 WAIT_EVENT_SYNC_REP);
		ResetLatch(MyLatch);
		CHECK_FOR_INTERRUPTS();
		arrived = standby_has(lsn, mode);
	}
	error_context_stack = context.previous;
	return arrived;
}

void
confirm_earlier_work(void)
{
	/* Only a commit record can ask the standby to report that it was applied, so remote_apply counts as "on". */
	int mode = synchronous_commit == SYNCHRONOUS_COMMIT_REMOTE_WRITE ? SYNC_REP_WAIT_WRITE : SYNC_REP_WAIT_FLUSH;
	uint64 ended;

	if (!SyncRepRequested() || !standby_is_required() || RecoveryInProgress())
		return;

	/* The count is read first, so each transaction in it has its commit record before the position read next. */
	ended = ended_transactions();
	if (ended == confirmed_transactions[mode])
		return;
	if (standby_has(GetXLogInsertRecPtr(), mode) || await_standby(send_empty_record(), mode))
		confirmed_transactions[mode] = ended;
}

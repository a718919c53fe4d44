/*-------------------------------------------------------------------------
 *
 * attempt.c
 *	  Runs a callback in a subtransaction.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "miscadmin.h"
#include "utils/resowner.h"

#include "txn/attempt.h"

/*
 * Runs work(arg) in a subtransaction, and in the caller's memory context.  If it raises
 * an error, rolls the subtransaction back and returns that error.  Otherwise returns NULL.
 */
ErrorData *
attempt_catch(Attempt work, void *arg)
{
	MemoryContext context = CurrentMemoryContext;
	ResourceOwner owner = CurrentResourceOwner;
	ErrorData *volatile error = NULL;

	/* Citus waits for other nodes in here, and an error in a half-begun subtransaction ends the session. */
	HOLD_CANCEL_INTERRUPTS();
	BeginInternalSubTransaction(NULL);
	RESUME_CANCEL_INTERRUPTS();
	MemoryContextSwitchTo(context);
	PG_TRY();
	{
		if (work(arg))
			ReleaseCurrentSubTransaction();
		else
			RollbackAndReleaseCurrentSubTransaction();
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(context);
		error = CopyErrorData();
		FlushErrorState();
		RollbackAndReleaseCurrentSubTransaction();
	}
	PG_END_TRY();
	MemoryContextSwitchTo(context);
	CurrentResourceOwner = owner;
	return error;
}

/* Runs work(arg) in a subtransaction.  Returns false if it raised sqlerrcode, and rethrows any other error. */
bool
attempt_unless(int sqlerrcode, Attempt work, void *arg)
{
	ErrorData *error = attempt_catch(work, arg);

	if (error != NULL && error->sqlerrcode != sqlerrcode)
		ReThrowError(error);
	return error == NULL;
}

/* Runs work(arg) in a subtransaction, so that it can release its row locks by returning false. */
void
attempt_run(Attempt work, void *arg)
{
	(void) attempt_unless(ERRCODE_SUCCESSFUL_COMPLETION, work, arg);
}

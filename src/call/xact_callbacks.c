/*-------------------------------------------------------------------------
 *
 * xact_callbacks.c
 *	  Transaction callbacks that run only if the transaction has called one of our C functions.
 *
 * A callback with nothing to do still costs cache misses for its code and data.  Together
 * they would add about 1% to every short transaction of a session that has loaded the library.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "postmaster/bgworker.h"
#include "utils/memutils.h"

#include "call/xact_callbacks.h"

bool transaction_has_called_idem = false;

static List *callbacks = NIL; /* in TopMemoryContext */

static pg_attribute_hot void
run_callbacks(XactEvent event, void *arg)
{
	ListCell *lc;

	if (!transaction_has_called_idem && MyBgworkerEntry == NULL)
		return;
	foreach(lc, callbacks)
		(*(XactCallback *) lfirst(lc))(event, NULL);
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		transaction_has_called_idem = false;
}

void
register_call_xact_callback(XactCallback callback)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);
	XactCallback *entry = palloc(sizeof(XactCallback));

	if (callbacks == NIL)
		RegisterXactCallback(run_callbacks, NULL);
	*entry = callback;
	callbacks = lcons(entry, callbacks);
	MemoryContextSwitchTo(caller);
}

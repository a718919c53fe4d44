/*-------------------------------------------------------------------------
 *
 * two_phase.c
 *	  Makes Citus commit in two phases where a guarantee needs it.
 *
 * If only one other node was written to, Citus commits there first and here
 * second.  A crash in between would keep a key, and lose the work that was done
 * in a plain table of this node.  And that node flushes only as its own settings
 * say.  Two-phase commit mends both, provided that our decision is flushed too.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/snapmgr.h"

#include "store/citus.h"
#include "store/two_phase.h"
#include "txn/transaction.h"
#include "util/settings.h"

static StoreQuery *write_two_shards = NULL;

/* The query must write to two shards of a distributed table, and change no row. */
void
two_phase_register_query(StoreQuery *query)
{
	write_two_shards = query;
}

/*
 * Citus has no switch for two-phase commit, but uses it after a write to several
 * shards.  The settings keep that write from locking them or opening more connections.
 */
static void
require_two_phases(void)
{
	int guc_level = NewGUCNestLevel();

	pin_setting("citus.all_modifications_commutative", "on");
	pin_setting("citus.multi_shard_modify_mode", "sequential");
	PushActiveSnapshot(GetTransactionSnapshot());
	(void) store_query(write_two_shards, NULL);
	PopActiveSnapshot();
	AtEOXact_GUC(true, guc_level);
}

/* Our callback was registered after Citus's, and so runs before it. */
void
two_phase_at_xact_event(XactEvent event)
{
	if (!citus_end_transaction() || event != XACT_EVENT_PRE_COMMIT)
		return;
	if (flush_is_required() || TransactionIdIsValid(GetTopTransactionIdIfAny()))
	{
		require_two_phases();
		(void) citus_end_transaction();
	}
	require_flush_at_commit();
}

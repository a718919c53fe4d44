/*-------------------------------------------------------------------------
 *
 * idem.c
 *	  The module's entry point: its settings and its transaction callbacks.
 *
 * Each feature has a folder in src/, with its C and its SQL:
 *
 *	keys/		idempotency keys, run(), once() and fingerprints
 *	http/		the Idempotency-Key header, on top of those
 *	workflows/	functions of several steps that run once, on leased keys
 *	locks/		named locks and semaphores
 *	leases/		locks that outlive the connection
 *	events/		webhooks in order, on top of once()
 *	lost_updates/	the lost-update guard, and the read tracking behind it
 *	states/		state machines
 *	versions/	version columns and ETags
 *	ledgers/	ledger tables and exclusions
 *	money/		accounts, transfers, holds and refunds
 *	reconcile/	bank statements, and comparing them with our records
 *	limits/		rate_limit() and throttle()
 *	tokens/		one-time tokens
 *	queue/		the outbox and its lanes
 *	admin/		privileges, clean-up, health and Citus
 *	extension/	installing, and updating from earlier releases
 *
 * They share five folders, each of which uses only those below it:
 *
 *	guard/		what the triggers on users' tables have in common
 *	store/		rows of idem's own tables
 *	txn/		what a call may demand of its statement and transaction; waiting
 *	call/		arguments, results, errors and statistics
 *	util/		digests, the clock, shared memory, and other versions of PostgreSQL
 *
 * src/keys/once.c is the shortest whole feature, and docs/design.md has the ideas.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/executor.h"
#include "call/planner.h"
#include "call/xact_callbacks.h"
#include "extension/features.h"
#include "keys/open_claims.h"
#include "queue/bookmark.h"
#include "store/expiry.h"
#include "store/placement.h"
#include "store/two_phase.h"
#include "txn/transaction.h"
#include "util/compat.h"
#include "util/settings.h"
#include "util/version.h"

PG_MODULE_MAGIC;

bool idem_allow_drop = false;
bool idem_check_placement = true;
int idem_cleanup_interval = 10000;
bool idem_direct_access = true;
bool idem_log_duplicates = false;
bool idem_testing = false;
int idem_throttle_keys = 500000;

PGDLLEXPORT void _PG_init(void);

/* An error before the commit or the prepare rolls the transaction back, and we are called again. */
static void
at_xact_event(XactEvent event, void *arg)
{
	open_claims_at_xact_event(event);
	autocommit_at_xact_event(event);
	two_phase_at_xact_event(event);
	transaction_at_xact_event(event);
	expiry_at_xact_event(event);
	bookmark_at_xact_event(event);
}

static void
at_subxact_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	open_claims_at_subxact_event(event, id, parent);
	bookmark_at_subxact_event(event);
}

static void
define_switch(const char *name, const char *description, bool *variable, GucContext context)
{
	DefineCustomBoolVariable(name, description, NULL, variable, *variable, context, 0, NULL, NULL, NULL);
}

void
_PG_init(void)
{
	/* Without this, a call before the update would only report a missing symbol. */
	if (IsTransactionState() && IsNormalProcessingMode() && OidIsValid(MyDatabaseId))
		require_matching_version();

	define_switch("idem.allow_drop",
				  "Allows dropping and truncating idem's tables while they hold data that does not expire.",
				  &idem_allow_drop,
				  PGC_SUSET);
	define_switch("idem.check_placement",
				  "Rejects queries on a Citus worker's own copy of a table that is not distributed yet.",
				  &idem_check_placement,
				  PGC_SUSET);
	define_switch("idem.direct_access",
				  "Accesses idem's tables through the table access method instead of SQL.",
				  &idem_direct_access,
				  PGC_USERSET);
	define_switch("idem.log_duplicates",
				  "Logs the scope, key and outcome of each duplicate that is stopped.",
				  &idem_log_duplicates,
				  PGC_SUSET);
	define_switch("idem.testing",
				  "Allows idem.reset(), and TRUNCATE of ledger tables.",
				  &idem_testing,
				  PGC_SUSET);

	DefineCustomIntVariable("idem.cleanup_interval",
							"Sets the minimum time between two cleanup scans of a table.",
							"Zero disables automatic cleanup.",
							&idem_cleanup_interval,
							idem_cleanup_interval,
							0,
							SECS_PER_DAY * 1000,
							PGC_SIGHUP,
							GUC_UNIT_MS,
							NULL,
							NULL,
							NULL);

	/* A library that is not preloaded cannot define a PGC_POSTMASTER setting. */
	DefineCustomIntVariable("idem.throttle_keys",
							"Sets how many live keys idem.throttle() has room for.",
							"It is read at the first call after the server starts.",
							&idem_throttle_keys,
							idem_throttle_keys,
							1000,
							50000000,
							PGC_SIGHUP,
							0,
							NULL,
							NULL,
							NULL);
	MarkGUCPrefixReserved("idem");

	events_register();
	keys_register();
	leases_register();
	ledgers_register();
	limits_register();
	locks_register();
	lost_updates_register();
	money_register();
	old_grants_register();
	queue_register();
	states_register();
	tokens_register();
	versions_register();
	workflows_register();

	placement_init();
	planner_init();
	executor_init();
	register_call_xact_callback(at_xact_event);
	RegisterSubXactCallback(at_subxact_event, NULL);
}

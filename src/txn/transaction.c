/*-------------------------------------------------------------------------
 *
 * transaction.c
 *	  What a call may demand of the transaction that it runs in.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "txn/transaction.h"
#include "util/settings.h"

static bool flush_required = false;

int64 *
transaction_counter(TransactionCounter *counter)
{
	if (counter->transaction != GetCurrentTransactionStartTimestamp())
		*counter = (TransactionCounter){GetCurrentTransactionStartTimestamp(), 0};
	return &counter->value;
}

/* The store calls this before it locks or writes a row. */
void
require_writable(void)
{
	if (XactReadOnly)
		ereport(ERROR,
				errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				RecoveryInProgress() ? errmsg("cannot write to idem's tables on a standby") : errmsg("cannot write to idem's tables in a read-only transaction"),
				errhint("Make this call in a read-write transaction on the primary."));
	PreventCommandIfParallelMode("a write by idem");
}

/* For a call that waits for another transaction's commit, which an older snapshot would never see. */
void
require_read_committed(const char *what)
{
	if (IsolationUsesXactSnapshot())
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("%s needs isolation level READ COMMITTED", what),
				errhint("Make this call in a READ COMMITTED transaction."));
}

/*
 * To PostgreSQL any subtransaction is a block, even that of a function's EXCEPTION
 * clause.  We let that one pass if the transaction is no older than the statement.
 */
static bool
in_clients_block(void)
{
	if (IsSubTransaction() && error_context_stack != NULL)
		return GetCurrentTransactionStartTimestamp() < GetCurrentStatementStartTimestamp();
	return IsTransactionBlock();
}

/*
 * For what guards an outside call.  If the transaction rolled back after that
 * call, the guard would vanish and a retry would make the call again.  Argument n
 * is "in_transaction", by which the caller promises to commit first.
 */
void
require_own_commit(FunctionCallInfo fcinfo, int n)
{
	if (!arg_bool(fcinfo, n, "in_transaction") && in_clients_block() && !idem_testing)
		ereport(ERROR,
				errcode(ERRCODE_ACTIVE_SQL_TRANSACTION),
				errmsg("idem.%s() cannot take a lease inside a transaction block",
					   get_func_name(fcinfo->flinfo->fn_oid)),
				errdetail("A rollback after an external call would undo the lease, and a retry would repeat that call."),
				errhint("Make this call in autocommit.  Or pass in_transaction => true, "
						"if you commit before any external call, or make none."));
}

/* For what guards an outside call: once it is reported committed, no crash may undo it. */
void
require_flush_at_commit(void)
{
	flush_required = true;
}

bool
flush_is_required(void)
{
	return flush_required;
}

void
transaction_at_xact_event(XactEvent event)
{
	/* ForceSyncCommit() would do, but it makes every standby sync its control file. */
	if (event == XACT_EVENT_PRE_COMMIT && flush_required &&
		synchronous_commit == SYNCHRONOUS_COMMIT_OFF)
		(void) set_config_option("synchronous_commit",
								 "local",
								 PGC_USERSET,
								 PGC_S_SESSION,
								 GUC_ACTION_LOCAL,
								 true,
								 0,
								 false);
	flush_required = false;
}

/*-------------------------------------------------------------------------
 *
 * autocommit.c
 *	  Refuses a guard whose transaction ends before any work can be done.
 *
 * A lock that ends at once, or a once() that commits before the work is done,
 * guards nothing.  But a statement outside a transaction block can be correct: it
 * may do the work itself, or call a function that does.  The planner has found
 * out which.  More statements may also follow in the same transaction, in a
 * driver's pipeline, and then the verdict has to wait for the commit.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "tcop/pquery.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"

#include "call/plan_flags.h"
#include "txn/transaction.h"

/* The function that is refused at commit, unless another statement starts first. */
static Oid suspect = InvalidOid;
static TimestampTz suspect_statement;

static void
refuse(Oid function)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_TRANSACTION_STATE),
			errmsg("idem.%s() is not allowed as the only work of a transaction", get_func_name(function)),
			errdetail("The transaction ends with the statement that makes this call."),
			errhint("Run BEGIN first, and do the guarded work before COMMIT."));
}

/* Did the client send this portal's SELECT, itself or by EXECUTE?  Else it is a function's cursor. */
static bool
is_clients_select(Portal portal)
{
	return portal != NULL && portal->strategy == PORTAL_ONE_SELECT && MyBackendType == B_BACKEND &&
		   debug_query_string != NULL &&
		   (error_context_stack == NULL || strcmp(portal->sourceText, debug_query_string) == 0);
}

/* The statements of one message are a transaction block too, but one that may end with the message. */
static bool
ends_first_message(Portal portal)
{
	PlannedStmt *plan = linitial_node(PlannedStmt, portal->stmts);
	const char *rest = portal->sourceText + plan->stmt_location + plan->stmt_len;

	return GetCurrentTransactionStartTimestamp() == GetCurrentStatementStartTimestamp() && portal->cplan == NULL &&
		   plan->stmt_location > 0 && (plan->stmt_len == 0 || rest[strspn(rest, "; \t\r\n")] == '\0');
}

void
require_transaction(FunctionCallInfo fcinfo)
{
	Portal portal = ActivePortal;

	/* A transaction that has written has done its work already. */
	if (TransactionIdIsValid(GetTopTransactionIdIfAny()) || !is_clients_select(portal) ||
		(IsTransactionBlock() && !ends_first_message(portal)) ||
		!plan_only_guards(linitial_node(PlannedStmt, portal->stmts), fcinfo->flinfo->fn_oid))
		return;

	/* Only the simple protocol runs a statement without a cached plan. */
	if (portal->cplan == NULL && !IsTransactionBlock())
		refuse(fcinfo->flinfo->fn_oid);

	suspect = fcinfo->flinfo->fn_oid;
	suspect_statement = GetCurrentStatementStartTimestamp();
}

/* Every message that starts a statement moves the statement timestamp.  Sync does not. */
void
autocommit_at_xact_event(XactEvent event)
{
	Oid function = suspect;

	suspect = InvalidOid;
	if (event == XACT_EVENT_PRE_COMMIT && OidIsValid(function) &&
		suspect_statement == GetCurrentStatementStartTimestamp())
		refuse(function);
}

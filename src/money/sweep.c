/*-------------------------------------------------------------------------
 *
 * sweep.c
 *	  A transfer of whatever the payer can spare and the payee has room for.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/function.h"
#include "call/result.h"
#include "money/arguments.h"
#include "money/checks.h"
#include "money/operation.h"

/* A sweep of nothing uses up its key too, so that a repeat moves nothing either. */
static void
sweep_account(Operation *op)
{
	Leg *leg = op->posting.legs;
	Accounts accounts;

	operations_lock(op, 1, &accounts);
	if (!operation_check_accounts(op))
		return;

	leg->amount = account_room(leg->to.account, Min(leg->amount, account_spare(leg->from.account)), accounts.now);
	if (operation_move(op) && operation_record(op))
		accounts_write(&accounts);
}

IDEM_FUNCTION(sweep, 7)
{
	Operation op;
	text *from;
	NullableDatum outcome;
	const Leg *leg;

	operation_start(&op, KIND_SWEEP, fcinfo);
	from = arg_name(fcinfo, 2, "from_account");
	op.posting.asked = arg_amount_or_zero(fcinfo, 4, "max_amount");
	op.only_leg = checked_leg(fcinfo, from, arg_name(fcinfo, 3, "to_account"), op.posting.asked != 0 ? op.posting.asked : PG_INT64_MAX);
	op.posting.metadata = arg_body(fcinfo, 5, "metadata");
	op.posting.effective_at = arg_effective_at(fcinfo, 6);

	if (operation_is_new(&op))
		sweep_account(&op);
	outcome = operation_finish(&op, true);
	leg = op.posting.legs;
	return result_row(fcinfo, outcome, BIGINT_VALUE(leg->amount), leg->from.balance, leg->to.balance, TIME_VALUE(leg->posted_at));
}

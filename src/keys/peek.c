/*-------------------------------------------------------------------------
 *
 * peek.c
 *	  Looks at an idempotency key without claiming it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"

#include "call/args.h"
#include "call/function.h"
#include "call/result.h"
#include "keys/open_claims.h"
#include "txn/advisory.h"

/* Returns whether another transaction has the key's lock.  Taking the lock would make a claim fail. */
static bool
is_locked_elsewhere(const text *scope, const text *key)
{
	LOCKTAG tag = lock_tag(LOCK_KEY, scope, key);
	int holder_count;

	if (RecoveryInProgress())
		return false;
	pfree(GetLockConflicts(&tag, ShareLock, &holder_count));
	return holder_count > 0;
}

IDEM_FUNCTION(peek, 2)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *key = arg_name(fcinfo, 1, "key");
	KeyOutcome outcome = KEY_NEW;
	KeyAnswer answer;
	Row row;

	/* The lock is checked first, because its holder commits the row before it releases the lock. */
	bool is_locked = is_locked_elsewhere(scope, key);

	key_row_init(&row, scope, key);
	if (open_claim_find(scope, key) != NULL)
		outcome = KEY_IN_PROGRESS;
	else if (store_fetch(&row, STORE_READ))
		outcome = key_outcome(&row);
	if (outcome == KEY_NEW && is_locked)
		outcome = KEY_IN_PROGRESS;

	answer = key_answer(outcome, &row);
	if (outcome == KEY_NEW)
		answer.outcome = STRING_VALUE("unknown");
	return result_row(fcinfo, answer.outcome, answer.status, answer.response, answer.headers);
}

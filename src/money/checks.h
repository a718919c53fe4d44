/*-------------------------------------------------------------------------
 *
 * checks.h
 *	  What an account's state, floor and ceiling allow.  A check returns NULL for yes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_MONEY_CHECKS_H
#define IDEM_MONEY_CHECKS_H

#include "money/account.h"

extern bool account_state_is(const Account *account, const char *state);
extern Refusal *check_states(const Account *payer, const Account *payee, bool overdraw);

extern int64 account_spare(const Account *account);
extern Refusal *check_floor(const Account *account, int64 amount);

extern void account_count_incoming(Account *account, TimestampTz now);
extern int64 account_room(Account *account, int64 wanted, TimestampTz now);
extern Refusal *check_ceiling(Account *account, int64 amount, TimestampTz now);

extern Refusal *check_range(const Account *account, int64 more_balance, int64 more_held);
extern void check_limits(const Row *account, const char *function_name);

#endif /* IDEM_MONEY_CHECKS_H */

/*-------------------------------------------------------------------------
 *
 * arguments.h
 *	  Checks of the arguments that several of money's functions take.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_MONEY_ARGUMENTS_H
#define IDEM_MONEY_ARGUMENTS_H

#include "utils/numeric.h"

#include "call/args.h"
#include "money/posting.h"

extern Leg checked_leg(FunctionCallInfo fcinfo, text *from, text *to, int64 amount);
extern Leg arg_leg(FunctionCallInfo fcinfo);
extern int64 arg_amount_or_zero(FunctionCallInfo fcinfo, int n, const char *name);
extern bool whole_number(Numeric given, int64 *result);
extern NullableDatum arg_effective_at(FunctionCallInfo fcinfo, int n);

#endif /* IDEM_MONEY_ARGUMENTS_H */

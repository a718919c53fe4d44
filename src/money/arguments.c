/*-------------------------------------------------------------------------
 *
 * arguments.c
 *	  Checks of the arguments that several of money's functions take.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "call/function.h"
#include "money/arguments.h"

Leg
checked_leg(FunctionCallInfo fcinfo, text *from, text *to, int64 amount)
{
	if (same_bytes(from, to))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("payer and payee are the same account in idem.%s()",
					   get_func_name(fcinfo->flinfo->fn_oid)),
				errdetail("Both accounts are %s.", quoted(from)),
				errhint("Pass two different accounts."));
	return leg_between(from, to, amount);
}

/* The accounts and the amount of a transfer or hold. */
Leg
arg_leg(FunctionCallInfo fcinfo)
{
	text *from = arg_name(fcinfo, 2, "from_account");
	text *to = arg_name(fcinfo, 3, "to_account");

	return checked_leg(fcinfo, from, to, arg_bigint(fcinfo, 4, "amount", 1, PG_INT64_MAX));
}

/* An amount that may be NULL. */
int64
arg_amount_or_zero(FunctionCallInfo fcinfo, int n, const char *name)
{
	return PG_ARGISNULL(n) ? 0 : arg_bigint(fcinfo, n, name, 1, PG_INT64_MAX);
}

/* For an amount in JSON.  The cast rounds, so the result is cast back and compared. */
bool
whole_number(Numeric given, int64 *result)
{
	*result = DatumGetInt64(DirectFunctionCall1(numeric_int8, NumericGetDatum(given)));
	return DatumGetBool(DirectFunctionCall2(numeric_eq, NumericGetDatum(given), NumericGetDatum(int64_to_numeric(*result))));
}

NullableDatum
arg_effective_at(FunctionCallInfo fcinfo, int n)
{
	NullableDatum effective_at = fcinfo->args[n];

	if (!effective_at.isnull && TIMESTAMP_NOT_FINITE(DatumGetTimestampTz(effective_at.value)))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("effective_at must be finite in idem.%s()",
					   get_func_name(fcinfo->flinfo->fn_oid)),
				errdetail("effective_at is %s.",
						  timestamptz_to_str(DatumGetTimestampTz(effective_at.value))),
				errhint("Pass a date, or NULL for the time of posting."));
	return effective_at;
}

/* For the functions that are written in SQL. */
IDEM_FUNCTION(check_name, 2)
{
	(void) arg_name(fcinfo, 0, text_to_cstring(arg_name(fcinfo, 1, "name")));
	PG_RETURN_BOOL(true);
}

/*-------------------------------------------------------------------------
 *
 * import.c
 *	  Imports the finished keys of another system.
 *
 * Such a system has no digest of the request that idem could compare.  An
 * imported key therefore has an empty digest, which matches every request.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "call/args.h"
#include "call/function.h"
#include "keys/import.h"
#include "txn/wait.h"
#include "util/clock.h"

/* Reads a timestamptz, and returns the microseconds until then, or 0 if it has passed. */
int64
arg_ttl_until(FunctionCallInfo fcinfo, int n, const char *name)
{
	TimestampTz end = DatumGetTimestampTz(arg_required(fcinfo, n, name));
	TimestampTz now = clock_now();

	/* The margin covers the time until key_complete() reads the clock again. */
	if (end > END_TIMESTAMP - USECS_PER_DAY)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s is out of range: \"%s\"", name, timestamptz_to_str(end)));
	return end > now ? end - now : 0;
}

/* Stores a finished key.  Returns false, and stores nothing, if it has expired or is in use. */
bool
import_key(const ImportedKey *imported)
{
	Claim claim = {
		.scope = imported->scope,
		.key = imported->key,
		.request = cstring_to_text(""),
		.ttl = imported->ttl,
		.state = NULL_VALUE,
		.deadline = NO_WAIT,
	};

	if (claim.ttl == 0)
		return false;
	key_claim(&claim);
	if (claim.outcome != KEY_NEW)
		return false;
	key_complete(claim.scope,
				 claim.key,
				 claim.row.columns[KEY_ATTEMPT],
				 imported->status,
				 imported->response_column,
				 imported->response,
				 imported->headers);
	return true;
}

IDEM_FUNCTION(import_key, 6)
{
	ImportedKey imported = {.response_column = KEY_RESPONSE};

	imported.scope = arg_name(fcinfo, 0, "scope");
	imported.key = arg_name(fcinfo, 1, "key");
	imported.response = arg_body(fcinfo, 2, "response");
	imported.ttl = arg_ttl_until(fcinfo, 3, "expires_at");
	imported.status = arg_int(fcinfo, 4, "status", 100, 599);
	imported.headers = arg_body(fcinfo, 5, "headers");
	PG_RETURN_BOOL(import_key(&imported));
}

/*-------------------------------------------------------------------------
 *
 * reset.c
 *	  The parts of idem.reset() that SQL cannot do.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "fmgr.h"

#include "call/function.h"
#include "limits/buckets.h"
#include "limits/no_room.h"
#include "util/settings.h"

/* current_setting() would not do: until this library is loaded, anybody can set a placeholder. */
IDEM_FUNCTION(require_testing, 0)
{
	if (!idem_testing)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("idem.reset() is only allowed in a test database"),
				errhint("A superuser marks one with ALTER DATABASE ... SET idem.testing = on."));
	PG_RETURN_BOOL(true);
}

IDEM_FUNCTION(reset_throttle, 0)
{
	buckets_reset_database();
	no_room_reset_database();
	PG_RETURN_BOOL(true);
}

/*-------------------------------------------------------------------------
 *
 * lease.c
 *	  The table of leases, and what a holder can do: renew, release and check.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/stats.h"
#include "leases/lease.h"
#include "store/latest.h"
#include "txn/transaction.h"
#include "txn/wait.h"

/* A free slot's row is kept this long, so that fences grow even if the clock steps back. */
#define KEEP_FREE_SLOT USECS_PER_DAY

StoreTable lease_table = {
	.name = "lease_store",
	.nkeys = 2,
	.columns = {
		[LEASE_NAME] = {"name", TEXTOID},
		[LEASE_SLOT] = {"slot", INT4OID},
		[LEASE_FENCE] = {"fence", INT8OID},
		[LEASE_HOLDER] = {"holder", TEXTOID},
		[LEASE_ACQUIRED_AT] = {"acquired_at", TIMESTAMPTZOID},
		[LEASE_EXPIRES_AT] = {"expires_at", TIMESTAMPTZOID},
		[LEASE_KEEP_UNTIL] = {"keep_until", TIMESTAMPTZOID},
	},
};

static StoreQuery rows_of_name = {
	.table = &lease_table,
	.sql = "SELECT name, slot, fence, holder, acquired_at, expires_at, keep_until "
		   "FROM idem.lease_store WHERE name = $1",
	.argtypes = {TEXTOID},
};

/* A holder's call. */
typedef struct Holding
{
	text *name;
	int64 fence;
	Row *row;
	int64 ttl; /* from now on; 0 releases */
	bool changed;
} Holding;

/* All of a name's slots, as last committed. */
List *
lease_rows(const text *name)
{
	return store_rows_of(&rows_of_name, name);
}

/* A ttl of 0 ends the lease for good, whatever the clock does later. */
void
lease_set_expiry(Row *row, TimestampTz now, int64 ttl)
{
	row->columns[LEASE_EXPIRES_AT] = TIME_VALUE(ttl > 0 ? now + ttl : DT_NOBEGIN);
	row->columns[LEASE_KEEP_UNTIL] = TIME_VALUE(now + ttl + KEEP_FREE_SLOT);
}

static bool
is_held(const Row *row, int64 fence)
{
	return row_bigint(row, LEASE_FENCE) == fence && lease_is_live(row);
}

/* Reads the name and the fence, and finds their row if the lease is still held. */
static bool
find_holding(Holding *holding, FunctionCallInfo fcinfo)
{
	ListCell *lc;

	holding->name = arg_name(fcinfo, 0, "name");
	holding->fence = DatumGetInt64(arg_required(fcinfo, 1, "fence"));
	require_writable();

	foreach(lc, lease_rows(holding->name))
	{
		holding->row = lfirst(lc);
		if (is_held(holding->row, holding->fence))
			return true;
	}
	return false;
}

static bool
still_held(Holding *holding, int how)
{
	return store_fetch(holding->row, how) && is_held(holding->row, holding->fence);
}

static void
write_expiry(Holding *holding)
{
	lease_set_expiry(holding->row, clock_now(), holding->ttl);
	store_update(holding->row);
	holding->changed = true;
}

/* An Attempt that may wait, and then find the lease lost. */
static bool
lock_and_write_expiry(void *arg)
{
	Holding *holding = arg;

	if (still_held(holding, STORE_LOCK))
		write_expiry(holding);
	return holding->changed;
}

static bool
change_expiry(FunctionCallInfo fcinfo, int64 ttl, const char *outcome)
{
	Holding holding = {.ttl = ttl};

	if (find_holding(&holding, fcinfo))
	{
		if (store_lock_unchanged(holding.row, STORE_LOCK))
			write_expiry(&holding);
		else
			attempt_run(lock_and_write_expiry, &holding);
	}
	stats_count("leases", holding.changed ? outcome : "lost");
	return holding.changed;
}

IDEM_FUNCTION(renew_lease, 3)
{
	bool renewed = change_expiry(fcinfo, arg_duration(fcinfo, 2, "ttl"), "renewed");

	if (renewed)
		require_flush_at_commit();
	PG_RETURN_BOOL(renewed);
}

IDEM_FUNCTION(release_lease, 2)
{
	PG_RETURN_BOOL(change_expiry(fcinfo, 0, "released"));
}

/*
 * A takeover may have probed just before we took the check lock.  It has then locked the row FOR
 * UPDATE, and the key-share lock waits for it.  That lock may return the version before a release
 * that has just committed, so the row is read again.
 */
static bool
lock_against_takeover(Holding *holding)
{
	lease_lock_for_check(holding->row);
	return store_fetch(holding->row, STORE_KEY_SHARE) && still_held(holding, STORE_READ);
}

IDEM_FUNCTION(check_lease, 2)
{
	Holding holding;
	bool found = find_holding(&holding, fcinfo);

	if (found)
		require_transaction(fcinfo);
	if (!found || !lock_against_takeover(&holding))
	{
		stats_duplicate("leases", "lost", holding.name, NULL);
		ereport(ERROR,
				errcode(ERRCODE_LEASE_LOST),
				errmsg("lease_lost: the lease has expired or was released"),
				errdetail("Lease %s is not held with fence %lld.", quoted(holding.name), (long long) holding.fence),
				errhint("Stop the work, because another caller may hold the lease now."));
	}
	stats_count("leases", "checked");
	PG_RETURN_BOOL(true);
}

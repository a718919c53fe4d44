/*-------------------------------------------------------------------------
 *
 * lock.c
 *	  Named locks that end with the transaction.
 *
 * A name's lock is the advisory lock of pg_advisory_xact_lock(lock_id(name)), so
 * the lock manager provides the arrival order and the deadlock detection.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xlog.h"
#include "port/pg_bswap.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/stats.h"
#include "locks/slots.h"
#include "store/citus.h"
#include "txn/advisory.h"
#include "txn/transaction.h"
#include "util/compat.h"
#include "util/digest.h"

/* The server's lock table has room for some thousands, for everybody. */
#define MAX_LOCK_ALL 1000

typedef struct NamedLock
{
	const text *name;
	int64 id;
} NamedLock;

/* Applications compute this themselves, so it can never change. */
static NamedLock
named_lock(const text *name)
{
	uint64 prefix;

	memcpy(&prefix, VARDATA(digest_text(name)), sizeof(prefix));
	return (NamedLock){name, (int64) pg_ntoh64(prefix)};
}

/*
 * SERIALIZABLE has an old snapshot too, but raises 40001 where a transaction
 * acted on stale rows.
 */
static void
refuse_misleading_lock(FunctionCallInfo fcinfo)
{
	Oid function = fcinfo->flinfo->fn_oid;

	if (RecoveryInProgress())
		ereport(ERROR,
				errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
				errmsg("idem.%s() is not allowed on a standby", get_func_name(function)),
				errdetail("The lock would not conflict with locks on the primary."),
				errhint("Take the lock on the primary."));
	if (citus_is_worker())
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("idem.%s() is not allowed on a Citus worker", get_func_name(function)),
				errdetail("The lock would not conflict with locks on other nodes."),
				errhint("Take the lock on the coordinator, or use a lease."));
	if (XactIsoLevel == XACT_REPEATABLE_READ)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("idem.%s() is not allowed under REPEATABLE READ", get_func_name(function)),
				errdetail("The snapshot is older than the lock, and would miss the last holder's writes."),
				errhint("Take the lock in a READ COMMITTED transaction."));
	require_transaction(fcinfo);
}

static bool
take_lock(NamedLock lock, int slots, bool shared, TimestampTz deadline)
{
	LOCKTAG tag;
	bool taken;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, (uint32) ((uint64) lock.id >> 32), (uint32) lock.id, 1);
	if (slots > 1)
		taken = semaphore_acquire(lock.name, &tag, slots, deadline);
	else
		taken = lock_acquire(&tag, shared ? ShareLock : ExclusiveLock, deadline);

	if (taken)
		stats_count("locks", "acquired");
	else
		stats_duplicate("locks", "busy", lock.name, NULL);
	return taken;
}

static void
report_busy(const text *name)
{
	ereport(ERROR,
			errcode(ERRCODE_LOCK_NOT_AVAILABLE),
			errmsg("could not obtain lock %s before the timeout", quoted(name)),
			errhint("Retry later.  idem.lock_holders() lists the holders."));
}

/* lock() and try_lock() have the same arguments. */
static bool
take_lock_as_called(FunctionCallInfo fcinfo)
{
	text *name = arg_name(fcinfo, 0, "name");
	int64 wait = arg_delay(fcinfo, 1, "wait");
	int32 slots = arg_int(fcinfo, 2, "slots", 1, PG_INT32_MAX);
	bool shared = arg_bool(fcinfo, 3, "shared");

	if (shared && slots > 1)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("slots must be 1 for a shared lock, but is %d", slots),
				errhint("Pass shared for any number of holders, or slots for a limited number."));
	refuse_misleading_lock(fcinfo);
	return take_lock(named_lock(name), slots, shared, wait_deadline(wait));
}

IDEM_FUNCTION(lock, 4)
{
	if (!take_lock_as_called(fcinfo))
		report_busy(PG_GETARG_TEXT_PP(0));
	PG_RETURN_BOOL(true);
}

IDEM_FUNCTION(try_lock, 4)
{
	PG_RETURN_BOOL(take_lock_as_called(fcinfo));
}

static int
compare_ids(const void *a, const void *b)
{
	int64 left = ((const NamedLock *) a)->id;
	int64 right = ((const NamedLock *) b)->id;

	return (left > right) - (left < right);
}

/* The locks of these names, in the one order that every caller uses. */
static NamedLock *
ordered_locks(text **names, int count)
{
	NamedLock *locks = palloc(count * sizeof(NamedLock));

	for (int i = 0; i < count; i++)
		locks[i] = named_lock(names[i]);
	qsort(locks, count, sizeof(NamedLock), compare_ids);
	return locks;
}

IDEM_FUNCTION(lock_all, 2)
{
	int count;
	text **names = arg_names(fcinfo, 0, "names", "name", MAX_LOCK_ALL, &count);
	NamedLock *locks = ordered_locks(names, count);
	TimestampTz deadline = wait_deadline(arg_delay(fcinfo, 1, "wait"));

	refuse_misleading_lock(fcinfo);
	for (int i = 0; i < count; i++)
		if (!take_lock(locks[i], 1, false, deadline))
			report_busy(locks[i].name);
	PG_RETURN_BOOL(true);
}

IDEM_FUNCTION(lock_id, 1)
{
	PG_RETURN_INT64(named_lock(arg_name(fcinfo, 0, "name")).id);
}

/*-------------------------------------------------------------------------
 *
 * check_lock.c
 *	  Keeps a checked lease from being taken over.
 *
 * A renewal can overwrite the key-share lock of a concurrent check (see STORE_KEY_SHARE).  So a
 * check also holds a shared advisory lock, and a takeover probes for that lock once it has locked
 * the row.  On Citus the lock is taken through SQL, which runs on the node that has the row.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "leases/lease.h"
#include "txn/line.h"

#define ON_ROW(function) \
	"SELECT " function "(hashtextextended(name, slot)) FROM idem.lease_store " \
	"WHERE name = $1 AND slot = $2"

static StoreQuery lock_query = {
	.table = &lease_table,
	.sql = ON_ROW("pg_advisory_xact_lock_shared"),
	.argtypes = {TEXTOID, INT4OID},
};

static StoreQuery probe_query = {
	.table = &lease_table,
	.sql = ON_ROW("pg_try_advisory_xact_lock"),
	.argtypes = {TEXTOID, INT4OID},
};

typedef struct Probe
{
	const Row *row;
	bool checked;
} Probe;

LOCKTAG
lease_get_check_tag(const Row *row)
{
	LOCKTAG tag = lock_tag(LOCK_LEASE_CHECK, row_bytes(row, LEASE_NAME), NULL);

	tag.locktag_field2 += row_int(row, LEASE_SLOT);
	return tag;
}

/* The check must lock and read the row afterwards, since a takeover may have probed just before. */
void
lease_lock_for_check(const Row *row)
{
	LOCKTAG tag = lease_get_check_tag(row);

	if (store_is_distributed(row))
		(void) store_query(&lock_query, row->columns);
	else
		(void) LockAcquire(&tag, ShareLock, false, false);
}

/* An Attempt that is always rolled back, so that a transaction can acquire any number of leases. */
static bool
probe_remote_lock(void *arg)
{
	Probe *probe = arg;
	List *rows = store_query(&probe_query, probe->row->columns);

	probe->checked = rows != NIL && !row_bool(linitial(rows), 0);
	return false;
}

/* Returns whether another open transaction has checked the lease in this row. */
bool
lease_is_checked(const Row *row)
{
	LOCKTAG tag = lease_get_check_tag(row);
	Probe probe = {row, false};

	if (!store_is_distributed(row))
		return lock_count_conflicts(&tag, LEASE_TAKEOVER_MODE) > 0;
	attempt_run(probe_remote_lock, &probe);
	return probe.checked;
}

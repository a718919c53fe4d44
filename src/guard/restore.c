/*-------------------------------------------------------------------------
 *
 * restore.c
 *	  Tells the restore of a dump from a script that has some of its settings.
 *
 * A restore creates a table's triggers after its data.  But a partitioned table
 * has no data of its own to wait for, so a parallel pg_restore may create its
 * guards while partitions are still to be loaded with rows in any state.
 *
 * The session that creates such a trigger from a dump announces the restore by
 * holding a lock until it disconnects, which pg_restore's sessions do only when
 * all data is loaded.  Nothing skips a guard unless that lock is held.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "tcop/pquery.h"
#include "utils/acl.h"
#include "utils/guc.h"
#include "utils/rel.h"

#include "guard/restore.h"
#include "txn/advisory.h"
#include "util/compat.h"

/* Neither mode conflicts with itself, and each conflicts with the other. */
#define ANNOUNCE_MODE RowExclusiveLock
#define PROBE_MODE ShareLock

/* The two of a dump's settings that are cheap to check.  Many a migration has them too. */
static bool
has_dump_path(void)
{
	return !check_function_bodies && namespace_search_path[0] == '\0';
}

bool
session_restores_dump(void)
{
	bool restores;

	if (!has_dump_path())
		return false;
	SPI_connect();
	if (SPI_execute("SELECT FROM pg_catalog.pg_settings WHERE source <> 'session' AND name IN "
					"('standard_conforming_strings', 'xmloption', 'client_min_messages', 'row_security')",
					false,
					1) != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute failed");
	restores = SPI_processed == 0;
	SPI_finish();
	return restores;
}

static LOCKTAG
restore_lock(void)
{
	LOCKTAG tag;

	SET_LOCKTAG_ADVISORY(tag, MyDatabaseId, 0, 0, LOCK_RESTORE);
	return tag;
}

/* A dump has the command itself, where a migration calls a function that runs it. */
void
restore_note_trigger(void)
{
	LOCKTAG tag = restore_lock();

	if (ActivePortal != NULL && ActivePortal->commandTag == CMDTAG_CREATE_TRIGGER &&
		!LockHeldByMe(&tag, ANNOUNCE_MODE, false) && session_restores_dump())
		(void) LockAcquire(&tag, ANNOUNCE_MODE, true, false);
}

static bool
restore_is_announced(void)
{
	LOCKTAG tag = restore_lock();

	if (LockHeldByMe(&tag, ANNOUNCE_MODE, false) || LockAcquire(&tag, PROBE_MODE, false, true) == LOCKACQUIRE_NOT_AVAIL)
		return true;
	LockRelease(&tag, PROBE_MODE, false);
	return false;
}

/* Only an owner is trusted, who could drop the guard anyway. */
bool
restore_is_loading(Relation rel)
{
	return has_dump_path() && (rel->rd_rel->relispartition || rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE) &&
		   has_privs_of_role(GetUserId(), rel->rd_rel->relowner) && restore_is_announced();
}

/*-------------------------------------------------------------------------
 *
 * partitions.c
 *	  Handles the creation, attachment and removal of a ledger table's partitions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "call/function.h"
#include "guard/install.h"
#include "guard/inheritance.h"
#include "ledgers/archive.h"
#include "ledgers/ledger.h"
#include "util/compat.h"

/* The bound of the partition that this session last began to detach, in TopMemoryContext. */
static char *detached_bound = NULL;

static List *
exclusions_of(Oid relid)
{
	return guard_installed(&(Guard){.table = relid, .function = EXCLUSION_GUARD});
}

/* A table that is attached brings rows that no trigger has seen. */
static void
check_exclusions(Oid partition, Oid root)
{
	ListCell *lc;

	foreach(lc, exclusions_of(root))
	{
		Oid other = ((Trigger *) lfirst(lc))->tgconstrrelid;

		LockRelationOid(other, ShareLock);
		(void) find_all_inheritors(other, ShareLock, NULL);
		exclusion_check_tables(root, other, partition);
	}
}

/* PostgreSQL takes a detached table's copies of these triggers for a foreign key's, and leaves them behind. */
static void
leave_exclusions(Oid detached)
{
	ListCell *lc;

	foreach(lc, exclusions_of(detached))
	{
		Oid trigger = ((Trigger *) lfirst(lc))->tgoid;

		deleteDependencyRecordsForClass(TriggerRelationId, trigger, TriggerRelationId, DEPENDENCY_PARTITION_PRI);
		deleteDependencyRecordsForClass(TriggerRelationId, trigger, RelationRelationId, DEPENDENCY_PARTITION_SEC);
		CommandCounterIncrement();
		guard_delete_trigger(lfirst(lc));
	}
}

static bool
has_rows(Oid relid)
{
	Relation rel = table_open(relid, NoLock);
	Snapshot snapshot = RegisterSnapshot(GetLatestSnapshot());
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	TableScanDesc scan = table_beginscan(rel, snapshot, 0, NULL, SO_NONE);
	bool found = table_scan_getnextslot(scan, ForwardScanDirection, slot);

	table_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	UnregisterSnapshot(snapshot);
	table_close(rel, NoLock);
	return found;
}

/* Returns true if the table or a partition of it has rows, or has had rows archived. */
static bool
has_facts(Oid relid)
{
	ListCell *lc;

	foreach(lc, find_all_inheritors(relid, AccessExclusiveLock, NULL))
		if (get_rel_relkind(lfirst_oid(lc)) == RELKIND_RELATION ? has_rows(lfirst_oid(lc)) :
																  archive_has_markers(lfirst_oid(lc)))
			return true;
	return false;
}

static void
reject_under_exclusion(const char *command, Oid partition, Oid root)
{
	List *exclusions = exclusions_of(root);

	if (exclusions != NIL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot %s partition \"%s\" of a ledger table that is in an exclusion",
					   command,
					   get_rel_name(partition)),
				errdetail("Its keys could then be stored in \"%s\".",
						  get_rel_name(((Trigger *) linitial(exclusions))->tgconstrrelid)),
				errhint("Call idem.remove_exclusion(), archive the same keys from each table, "
						"and add the exclusion again."));
}

/* For a partition that leaves its parent.  The caller holds the command's locks. */
static void
archive_partition(const char *command, Oid partition, Oid parent, const char *bound)
{
	Oid default_partition = get_default_partition_oid(parent);

	if (!has_facts(partition))
		return;
	if (OidIsValid(default_partition) && default_partition != partition)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot %s partition \"%s\" of a ledger table that has a default partition",
					   command,
					   get_rel_name(partition)),
				errdetail("Its facts could be stored again, in \"%s\".", get_rel_name(default_partition)),
				errhint("Detach the default partition first, and do not attach it again."));
	reject_under_exclusion(command, partition, guard_root(parent));
	archive_add_marker(parent, bound);
}

/* DETACH erases the bound, and with CONCURRENTLY ends in another transaction. */
static void
save_detached_bound(Oid partition)
{
	const char *bound = archive_format_bound(partition);

	if (detached_bound != NULL)
		pfree(detached_bound);
	detached_bound = NULL;
	if (bound != NULL)
		detached_bound = MemoryContextStrdup(TopMemoryContext, bound);
}

/* Only a new partition is given triggers, since after any other command a restore may be about to create them. */
static void
handle_inheritance_event(InheritanceEvent event, Oid child, Oid parent)
{
	Guard ledger = {.table = guard_root(parent), .function = LEDGER_GUARD};

	if (event == BEFORE_DETACH || event == BEFORE_DETACH_CONCURRENTLY)
		save_detached_bound(child);
	if (event == BEFORE_ATTACH || event == BEFORE_DETACH ||
		get_rel_relkind(parent) != RELKIND_PARTITIONED_TABLE || guard_installed(&ledger) == NIL)
		return;

	if (event == BEFORE_DETACH_CONCURRENTLY)
	{
		/* Even an empty partition can receive facts before the command completes. */
		if (guard_user_owns(parent) && detached_bound != NULL)
			reject_under_exclusion("concurrently detach", child, ledger.table);
	}
	else if (event == BEFORE_DROP)
	{
		if (!guard_user_owns(child))
			return;
		LockRelationOid(parent, AccessExclusiveLock);
		LockRelationOid(child, AccessExclusiveLock);
		if (get_rel_relispartition(child))
			archive_partition("drop", child, parent, archive_format_bound(child));
	}
	else if (event == AFTER_DETACH)
	{
		/* If the bound is unknown, the marker covers every key. */
		archive_partition("detach", child, parent, detached_bound ? detached_bound : "DEFAULT");
		leave_exclusions(child);
	}
	else
	{
		archive_check_pending_detach(child, parent);
		if (archive_has_markers(parent))
			archive_check_partition(child, parent, has_facts(child));
		(void) guard_extend(&ledger, child);
		if (event == AFTER_ATTACH)
			check_exclusions(child, ledger.table);
	}
}

IDEM_FUNCTION(watch_partitions, 0)
{
	guard_dispatch_inheritance_events(fcinfo, handle_inheritance_event);
	PG_RETURN_VOID();
}

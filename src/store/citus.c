/*-------------------------------------------------------------------------
 *
 * citus.c
 *	  Detects Citus, and runs statements on the tables that it distributes.
 *
 * Citus runs our statements in transactions of their own on those nodes, and
 * ties them to the caller's less tightly than we promise.  This file and
 * two_phase.c close the gaps, through SQL and settings alone, since Citus exports
 * no C interface.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/pg_namespace_d.h"
#include "catalog/pg_proc_d.h"
#include "catalog/pg_type_d.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "call/function.h"
#include "store/citus.h"
#include "util/catalog.h"
#include "util/settings.h"

/* Has this transaction locked or written a row of a distributed table? */
static bool joined = false;

static Oid
partition_catalog(void)
{
	return get_relname_relid("pg_dist_partition", PG_CATALOG_NAMESPACE);
}

/* Citus must be preloaded, so its settings exist by the time that this library is loaded. */
bool
citus_is_loaded(void)
{
	return GetConfigOption("citus.version", true, false) != NULL;
}

bool
citus_is_installed(void)
{
	return OidIsValid(partition_catalog());
}

/* In pg_class a Citus table looks like any heap, but its rows are elsewhere. */
bool
citus_manages(Oid relid)
{
	Oid catalog_id = partition_catalog();
	Relation catalog;
	ScanKeyData key;
	SysScanDesc scan;
	bool found;

	if (!OidIsValid(catalog_id))
		return false;

	catalog = table_open(catalog_id, AccessShareLock);
	ScanKeyInit(&key,
				get_attnum(catalog_id, "logicalrelid"),
				BTEqualStrategyNumber,
				F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 1, &key);
	found = HeapTupleIsValid(systable_getnext(scan));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return found;
}

bool
citus_is_shard(Oid relid)
{
	Oid argument_type = REGCLASSOID;
	Oid function = GetSysCacheOid3(PROCNAMEARGSNSP,
								   Anum_pg_proc_oid,
								   CStringGetDatum("relation_is_a_known_shard"),
								   PointerGetDatum(buildoidvector(&argument_type, 1)),
								   ObjectIdGetDatum(PG_CATALOG_NAMESPACE));

	return OidIsValid(function) && DatumGetBool(OidFunctionCall1(function, ObjectIdGetDatum(relid)));
}

static void *
read_node_group(void *arg, Watch *watch)
{
	Oid catalog_id = *(Oid *) arg;
	Relation catalog = table_open(catalog_id, AccessShareLock);
	int32 *group = MemoryContextAllocZero(watch->context, sizeof(int32));
	SysScanDesc scan;
	HeapTuple row;
	bool isnull;

	watch_relation(watch, catalog_id);
	scan = systable_beginscan(catalog, InvalidOid, false, NULL, 0, NULL);
	row = systable_getnext(scan);
	if (HeapTupleIsValid(row))
		*group = DatumGetInt32(heap_getattr(row, get_attnum(catalog_id, "groupid"), RelationGetDescr(catalog), &isnull));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return group;
}

/* Citus invalidates this catalog when the node joins or leaves a cluster. */
Oid
citus_node_catalog(void)
{
	return get_relname_relid("pg_dist_local_group", PG_CATALOG_NAMESPACE);
}

/* The coordinator is group 0. */
bool
citus_is_worker(void)
{
	Oid catalog_id = citus_node_catalog();

	return OidIsValid(catalog_id) && *(int32 *) catalog_cached(catalog_id, PG_CATALOG_NAMESPACE, read_node_group, &catalog_id) != 0;
}

IDEM_FUNCTION(has_citus, 0)
{
	PG_RETURN_BOOL(citus_is_installed());
}

IDEM_FUNCTION(is_distributed, 1)
{
	PG_RETURN_BOOL(!PG_ARGISNULL(0) && citus_manages(PG_GETARG_OID(0)));
}

/*
 * Citus commits a statement by itself unless it can tell that more may follow,
 * which it cannot in an AFTER trigger, for one.  In a subtransaction it always
 * can, and from then on it keeps the remote transactions open until ours ends.
 */
static void
join_transaction(Attempt statement, void *arg)
{
	int guc_level = NewGUCNestLevel();

	pin_setting("citus.select_opens_transaction_block", "on");
	if (IsTransactionBlock())
		(void) statement(arg);
	else
		attempt_run(statement, arg);
	AtEOXact_GUC(true, guc_level);
	joined = true;
}

/*
 * A remote transaction inherits our isolation level, and then nothing can show us
 * what was committed after its snapshot: a released lease would look held.
 */
void
citus_run(Relation rel, Attempt statement, void *arg)
{
	if (IsolationUsesXactSnapshot())
		ereport(ERROR,
				errcode(ERRCODE_INVALID_TRANSACTION_STATE),
				errmsg("distributed table idem.%s needs isolation level READ COMMITTED", RelationGetRelationName(rel)),
				errdetail("Citus has no snapshot that spans nodes."),
				errhint("Make this call in a READ COMMITTED transaction."),
				errtable(rel));

	wait_reach_other_nodes();
	if (!joined && CheckRelationLockedByMe(rel, RowExclusiveLock, false))
		join_transaction(statement, arg);
	else
		(void) statement(arg);
}

/* Says whether this transaction has locked or written a row of a distributed table, and forgets it. */
bool
citus_end_transaction(void)
{
	bool result = joined;

	joined = false;
	return result;
}

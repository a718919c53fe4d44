/*-------------------------------------------------------------------------
 *
 * loader.c
 *	  Makes the planner load the library before a statement on a guarded table runs.
 *
 * Without shared_preload_libraries, a trigger loads the library only when it fires,
 * which is too late for an executor hook.  But the planner constant-folds the
 * expressions of a table's extended statistics.  So each guarded table and partition
 * has a "loader": a statistics object on a call of idem._load_library().  Its
 * statistics target is 0, so ANALYZE skips it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_statistic_ext.h"
#include "commands/defrem.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/syscache.h"

#include "call/function.h"
#include "guard/guard.h"
#include "guard/loader.h"
#include "store/citus.h"
#include "util/user.h"

#define LOADER_FUNCTION "_load_library"

/* The names of trigger functions, in TopMemoryContext. */
static List *dependent_guards = NIL;

void
guard_require_loader(const char *function)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	dependent_guards = lappend(dependent_guards, makeString(pstrdup(function)));
	MemoryContextSwitchTo(caller);
}

bool
guard_needs_loader(const char *function)
{
	return list_member(dependent_guards, makeString(pstrdup(function)));
}

static bool
has_dependent_guard(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	bool found = false;
	ListCell *lc;

	foreach(lc, dependent_guards)
		found |= guard_triggers(rel, strVal(lfirst(lc))) != NIL;
	relation_close(rel, AccessShareLock);
	return found;
}

static bool
is_loader(Oid statistics)
{
	HeapTuple tuple = SearchSysCacheCopy1(STATEXTOID, ObjectIdGetDatum(statistics));
	const FuncExpr *call;
	Datum expressions;
	bool isnull;

	if (!HeapTupleIsValid(tuple))
		return false;
	expressions = SysCacheGetAttr(STATEXTOID, tuple, Anum_pg_statistic_ext_stxexprs, &isnull);
	if (isnull)
		return false;
	call = linitial((List *) stringToNode(TextDatumGetCString(expressions)));
	return IsA(call, FuncExpr) && call->funcid == guard_function(LOADER_FUNCTION);
}

/* Returns the OIDs of the table's loaders.  A parallel restore can leave two. */
static List *
get_loaders(Oid relid)
{
	Relation rel = relation_open(relid, AccessShareLock);
	List *loaders = RelationGetStatExtList(rel);
	ListCell *lc;

	foreach(lc, loaders)
		if (!is_loader(lfirst_oid(lc)))
			loaders = foreach_delete_current(loaders, lc);
	relation_close(rel, AccessShareLock);
	return loaders;
}

static char *
choose_loader_name(Oid relid, bool use_random_name)
{
	Oid schema = get_rel_namespace(relid);

	for (uint32 suffix = 0;; suffix++)
	{
		char *name;

		if (use_random_name && !pg_strong_random(&suffix, sizeof(suffix)))
			elog(ERROR, "could not generate a random name");
		name = makeObjectName(
			get_rel_name(relid), NULL, suffix ? psprintf("idem_loader%u", suffix) : "idem_loader");
		if (!SearchSysCacheExists2(STATEXTNAMENSP, CStringGetDatum(name), ObjectIdGetDatum(schema)))
			return quote_qualified_identifier(get_namespace_name(schema), name);
	}
}

/*
 * Runs as the extension's owner, because a role that creates a partition need not have
 * USAGE on schema idem, and a table's owner need not have CREATE on its schema.
 */
static void
create_loader(Oid relid, bool use_random_name)
{
	Oid function = guard_function(LOADER_FUNCTION);
	Oid extension_owner = GetSysCacheOid1(PROCOID, Anum_pg_proc_proowner, ObjectIdGetDatum(function));
	Oid table_owner = GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));
	const char *name = choose_loader_name(relid, use_random_name);
	SavedUser saved_user = switch_user(extension_owner, 0);

	guard_run_ddl(psprintf(
		"CREATE STATISTICS %s ON (idem.%s()) FROM %s", name, LOADER_FUNCTION, guard_table_name(relid)));
	guard_run_ddl(psprintf("ALTER STATISTICS %s SET STATISTICS 0", name));
	guard_run_ddl(psprintf("ALTER STATISTICS %s OWNER TO %s",
						   name,
						   quote_identifier(GetUserNameFromId(table_owner, false))));
	restore_user(saved_user);
}

/* A table that Citus manages is read through its shards, which get loaders with their triggers. */
static bool
lacks_loader(Oid relid)
{
	return !citus_manages(relid) && get_loaders(relid) == NIL;
}

/* Random names are for a restore, which may go on to create the loaders that its dump has. */
bool
guard_add_loaders(Oid relid, bool use_random_names)
{
	bool changed = false;
	ListCell *lc;

	foreach(lc, find_all_inheritors(relid, ShareUpdateExclusiveLock, NULL))
	{
		if (!lacks_loader(lfirst_oid(lc)))
			continue;
		create_loader(lfirst_oid(lc), use_random_names);
		changed = true;
	}
	return changed;
}

/* For a table that has received guard triggers other than from guard_put(). */
void
guard_restore_loaders(Oid relid, bool use_random_names)
{
	if (has_dependent_guard(relid))
		(void) guard_add_loaders(relid, use_random_names);
}

void
guard_drop_unused_loaders(Oid relid)
{
	ListCell *table;
	ListCell *loader;

	if (has_dependent_guard(relid))
		return;
	foreach(table, find_all_inheritors(relid, NoLock, NULL))
	{
		foreach(loader, get_loaders(lfirst_oid(table)))
			performDeletion(
				&(ObjectAddress){StatisticExtRelationId, lfirst_oid(loader), 0}, DROP_RESTRICT, 0);
	}
}

IDEM_FUNCTION(load_library, 0)
{
	PG_RETURN_BOOL(true);
}

/* For the update script. */
IDEM_FUNCTION(restore_loaders, 1)
{
	guard_check_owner(PG_GETARG_OID(0));
	guard_restore_loaders(PG_GETARG_OID(0), false);
	PG_RETURN_VOID();
}

/* For the health view, which must not wait.  Returns false if the table is locked or dropped. */
IDEM_FUNCTION(is_loader_missing, 1)
{
	Oid relid = PG_GETARG_OID(0);
	bool is_missing;

	if (!ConditionalLockRelationOid(relid, AccessShareLock))
		PG_RETURN_BOOL(false);
	is_missing = get_rel_name(relid) != NULL && has_dependent_guard(relid) && lacks_loader(relid);
	UnlockRelationOid(relid, AccessShareLock);
	PG_RETURN_BOOL(is_missing);
}

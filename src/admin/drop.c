/*-------------------------------------------------------------------------
 *
 * drop.c
 *	  Refuses to drop or truncate idem's tables while they hold lasting data.
 *
 * A row is lasting unless it says when it expires, in a keep_until column.  One
 * table's rows mean little without the others', so a lasting row protects them all.
 *
 * Many commands can cascade to the extension, and none of its event triggers is
 * left to hear of it afterwards.  So one fires beforehand, and installs a hook
 * that PostgreSQL calls for each object that it is about to delete.  By then it
 * has locked them all, so no row can arrive after our look.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/dependency.h"
#include "catalog/objectaccess.h"
#include "catalog/pg_class.h"
#include "catalog/pg_namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/extension.h"
#include "commands/trigger.h"
#include "executor/spi.h"
#include "replication/logicalworker.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "call/function.h"
#include "guard/guard.h"
#include "guard/restore.h"
#include "store/citus.h"
#include "store/registry.h"
#include "util/compat.h"
#include "util/settings.h"
#include "util/user.h"

static object_access_hook_type next_hook = NULL;

/* Is the current DROP command yet to be judged? */
static bool watching = false;

static bool
drop_is_allowed(void)
{
	return idem_allow_drop || idem_testing;
}

/* The snapshot is a new one, since rows may have been committed while we waited for a lock. */
static SPITupleTable *
select_latest(const char *sql)
{
	if (SPI_execute_snapshot(SPI_prepare(sql, 0, NULL), NULL, NULL, GetLatestSnapshot(), NULL, true, false, 0) != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute_snapshot failed: %s", sql);
	return SPI_tuptable;
}

static bool
has_lasting_rows(Oid relid, const char *name, bool ask_workers)
{
	char *sql = psprintf("SELECT true FROM %s %s LIMIT 1",
						 name,
						 get_attnum(relid, "keep_until") > 0 ? "WHERE keep_until IS NULL OR keep_until = 'infinity'" : "");

	if (select_latest(sql)->numvals > 0)
		return true;

	/* Each worker of Citus has rows of its own in a table that is not distributed. */
	return ask_workers && !citus_manages(relid) &&
		   select_latest(psprintf("SELECT FROM run_command_on_workers(%s) WHERE result = 't'", quote_literal_cstr(sql)))->numvals > 0;
}

/* The name of a table with lasting rows, or NULL.  The view idem._tables may be partly dropped by now. */
static char *
find_lasting_rows(bool ask_workers)
{
	ListCell *lc;

	foreach(lc, get_registered_tables())
	{
		const TableProperties *table = lfirst(lc);
		Oid relid = get_relname_relid(table->name, get_namespace_oid("idem", false));
		char *name = psprintf("idem.%s", table->name);

		if (OidIsValid(relid) && has_lasting_rows(relid, name, ask_workers))
			return name;
	}
	return NULL;
}

static Oid
schema_owner(void)
{
	return GetSysCacheOid1(NAMESPACENAME, Anum_pg_namespace_nspowner, CStringGetDatum("idem"));
}

/* Looks as the schema's owner, a superuser, because the right to truncate one table shows no other. */
static void
refuse_loss(const char *verb, bool ask_workers)
{
	int guc_level = NewGUCNestLevel();
	const char *table;
	SavedUser saved_user;

	pin_setting("search_path", "pg_catalog, pg_temp");
	saved_user = switch_user(schema_owner(), SECURITY_NOFORCE_RLS);
	SPI_connect();
	table = find_lasting_rows(ask_workers);
	if (table != NULL)
		ereport(ERROR,
				errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("cannot %s idem's tables while they hold data that does not expire", verb),
				errdetail("Table %s has such rows.", table),
				errhint("Leave the extension in place when you roll a migration back.  "
						"To erase the data, a superuser can SET idem.allow_drop = on."));
	SPI_finish();
	restore_user(saved_user);
	AtEOXact_GUC(true, guc_level);
}

/*
 * A member of the extension is only dropped with all the others, so at the first
 * of them every table is still there.  A table may have left the extension.
 */
static bool
takes_tables_along(Oid class, Oid object)
{
	Oid schema = get_namespace_oid("idem", true);

	if (class == RelationRelationId && get_table_properties(object) != NULL)
		return true;
	return ((class == RelationRelationId && get_rel_namespace(object) == schema) ||
			(class == ProcedureRelationId && get_func_namespace(object) == schema)) &&
		   OidIsValid(getExtensionOfObject(class, object));
}

static void
before_object_access(ObjectAccessType access, Oid class, Oid object, int column, void *arg)
{
	if (watching && access == OAT_DROP && column == 0 && !creating_extension && !drop_is_allowed() &&
		takes_tables_along(class, object))
	{
		watching = false;
		refuse_loss("drop", citus_is_installed());
	}
	if (next_hook != NULL)
		next_hook(access, class, object, column, arg);
}

/*
 * pg_restore --clean goes on after an error.  If we refused it, the user's tables
 * would go back in time and ours would not.  It never says CASCADE.
 */
static bool
is_clean_restore(const Node *command)
{
	const DropStmt *drop = (const DropStmt *) command;

	return IsA(drop, DropStmt) && drop->removeType == OBJECT_EXTENSION && drop->behavior == DROP_RESTRICT &&
		   session_restores_dump();
}

/* A worker of Citus leaves the judging to the coordinator, where the same command runs. */
IDEM_FUNCTION(watch_drop, 0)
{
	static bool hooked = false;

	if (!hooked)
	{
		next_hook = object_access_hook;
		object_access_hook = before_object_access;
		hooked = true;
	}
	watching = !is_clean_restore(guard_command(fcinfo)) && !citus_is_worker();
	PG_RETURN_VOID();
}

/* A subscriber applies what its publisher has allowed. */
IDEM_FUNCTION(refuse_truncate, 0)
{
	TriggerData *data = guard_called(fcinfo);

	if (!TRIGGER_FIRED_BY_TRUNCATE(data->tg_event) || RelationGetNamespace(data->tg_relation) != get_namespace_oid("idem", false))
		guard_misfired(data->tg_trigger);
	if (!drop_is_allowed() && !IsLogicalWorker())
		refuse_loss("truncate", false);
	return PointerGetDatum(NULL);
}

/* CREATE TRIGGER cannot make an internal trigger.  CreateTriggerFiringOn() appends the trigger's OID to its name. */
IDEM_FUNCTION(create_internal_truncate_trigger, 1)
{
	CreateTrigStmt *stmt = makeNode(CreateTrigStmt);

	if (!superuser() || get_table_properties(PG_GETARG_OID(0)) == NULL)
		elog(ERROR, "only a superuser can call this function, on one of idem's tables");

	stmt->trigname = "idem_refuse_truncate";
	stmt->funcname = list_make2(makeString("idem"), makeString("_refuse_truncate"));
	stmt->timing = TRIGGER_TYPE_BEFORE;
	stmt->events = TRIGGER_TYPE_TRUNCATE;
	(void) CreateTriggerFiringOn(stmt, NULL, PG_GETARG_OID(0), InvalidOid, InvalidOid, InvalidOid, InvalidOid,
								 InvalidOid, NULL, true, false, TRIGGER_FIRES_ALWAYS);
	PG_RETURN_BOOL(true);
}

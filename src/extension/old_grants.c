/*-------------------------------------------------------------------------
 *
 * old_grants.c
 *	  Lets the GRANT statements in a dump of an older version be restored.
 *
 * A dump creates the newest version of the extension, but names each function by
 * the arguments that it had.  New arguments come last, so a function that does not
 * exist stands for the one that starts with its arguments.  A private function
 * that is gone altogether is no longer needed.  And an old dump grants the backup
 * role only the tables of its time, without which that role's next dump would fail.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_extension_d.h"
#include "commands/event_trigger.h"
#include "commands/extension.h"
#include "executor/spi.h"
#include "nodes/parsenodes.h"
#include "parser/parse_func.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "tcop/utility.h"

#include "call/function.h"
#include "extension/features.h"
#include "guard/guard.h"
#include "guard/restore.h"
#include "store/citus.h"
#include "util/compat.h"

static ProcessUtility_hook_type next_utility_hook = NULL;

static bool
is_ours_and_missing(ObjectWithArgs *function)
{
	return list_length(function->objname) == 2 && strcmp(strVal(linitial(function->objname)), "idem") == 0 &&
		   !function->args_unspecified && !OidIsValid(LookupFuncWithArgs(OBJECT_ROUTINE, function, true));
}

static bool
starts_with_arguments(FuncCandidateList candidate, const List *types)
{
	ListCell *lc;

	if (candidate->nargs <= list_length(types))
		return false;
	foreach(lc, types)
	{
		if (candidate->args[foreach_current_index(lc)] != LookupTypeNameOid(NULL, lfirst(lc), true))
			return false;
	}
	return true;
}

/* Rewrites the name to that of the function's successor.  Returns false if it must be omitted. */
static bool
follow_function(ObjectWithArgs *function)
{
	int lookup_flags;
	FuncCandidateList candidates =
		FuncnameGetCandidates(function->objname, -1, NIL, false, false, false, true, &lookup_flags);

	if (candidates == NULL)
		return strVal(lsecond(function->objname))[0] != '_';
	if (candidates->next == NULL && starts_with_arguments(candidates, function->objargs))
		*function = (ObjectWithArgs){T_ObjectWithArgs, function->objname, .args_unspecified = true};
	return true;
}

static void
rewrite_old_grant(GrantStmt *grant)
{
	ListCell *lc;

	if (!IsA(grant, GrantStmt) || grant->targtype != ACL_TARGET_OBJECT ||
		(grant->objtype != OBJECT_FUNCTION && grant->objtype != OBJECT_ROUTINE))
		return;

	foreach(lc, grant->objects)
	{
		if (is_ours_and_missing(lfirst(lc)) && !follow_function(lfirst(lc)))
			grant->objects = foreach_delete_current(grant->objects, lc);
	}

	/* A list of objects must not be empty, but a list of schemas may. */
	if (grant->objects == NIL)
		grant->targtype = ACL_TARGET_ALL_IN_SCHEMA;
}

/* The event trigger is given the very parse tree that is about to run. */
IDEM_FUNCTION(follow_old_grant, 0)
{
	rewrite_old_grant((GrantStmt *) guard_command(fcinfo));
	PG_RETURN_VOID();
}

static void
rewrite_grant_before_citus(PlannedStmt *plan, const char *query, bool read_only_tree, ProcessUtilityContext context,
						   ParamListInfo params, QueryEnvironment *environment, DestReceiver *dest,
						   QueryCompletion *completion)
{
	if (IsA(plan->utilityStmt, GrantStmt))
	{
		plan = copyObjectImpl(plan);
		rewrite_old_grant((GrantStmt *) plan->utilityStmt);
	}
	next_utility_hook(plan, query, read_only_tree, context, params, environment, dest, completion);
}

/* Citus looks up a GRANT's functions in its own hook, before any event trigger fires. */
void
old_grants_register(void)
{
	if (!citus_is_loaded())
		return;
	next_utility_hook = ProcessUtility_hook;
	ProcessUtility_hook = rewrite_grant_before_citus;
}

static bool
names_our_table(const GrantStmt *grant)
{
	const RangeVar *table;

	if (!IsA(grant, GrantStmt) || grant->targtype != ACL_TARGET_OBJECT || grant->objtype != OBJECT_TABLE)
		return false;
	table = linitial(grant->objects);
	return table->schemaname != NULL && strcmp(table->schemaname, "idem") == 0;
}

/*
 * Fires before and after each GRANT.  The workers of a parallel restore take the
 * lock before theirs, so that two of them never update one table's privileges.
 */
IDEM_FUNCTION(extend_old_backup_grant, 0)
{
	if (!names_our_table((GrantStmt *) guard_command(fcinfo)) || !superuser() || !session_restores_dump())
		PG_RETURN_VOID();

	LockDatabaseObject(ExtensionRelationId, get_extension_oid("idem", false), 0, ShareUpdateExclusiveLock);
	if (strcmp(((EventTriggerData *) fcinfo->context)->event, "ddl_command_end") == 0)
	{
		SPI_connect();
		if (SPI_execute("SELECT idem._grant_new_tables()", false, 0) != SPI_OK_SELECT)
			elog(ERROR, "SPI_execute failed");
		SPI_finish();
	}
	PG_RETURN_VOID();
}

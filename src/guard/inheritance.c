/*-------------------------------------------------------------------------
 *
 * inheritance.c
 *	  Keeps inheritance and partitioning from getting around a guard.
 *
 * A guarded table gets no inheritance children, and becomes no partition unless
 * its new parent has the same guards.  A partition that is detached keeps copies
 * of its parent's.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/relation.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "commands/event_trigger.h"
#include "common/string.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "call/function.h"
#include "guard/install.h"
#include "guard/inheritance.h"
#include "guard/loader.h"
#include "guard/restore.h"
#include "util/compat.h"

/* InvalidOid where IF EXISTS skips the command. */
static Oid
get_table_oid(const RangeVar *name)
{
	return RangeVarGetRelid(name, NoLock, true);
}

/* Asks the catalog, since the name that the command gave for a parent may now be the child's. */
static void
dispatch_for_parents(InheritanceEvent event, Oid child, InheritanceHandler handler)
{
	Relation catalog = relation_open(InheritsRelationId, AccessShareLock);
	List *parents = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	ListCell *lc;

	ScanKeyInit(&key, Anum_pg_inherits_inhrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(child));
	scan = systable_beginscan(catalog, InheritsRelidSeqnoIndexId, true, NULL, 1, &key);
	while (HeapTupleIsValid(tuple = systable_getnext(scan)))
		parents = lappend_oid(parents, ((Form_pg_inherits) GETSTRUCT(tuple))->inhparent);
	systable_endscan(scan);
	relation_close(catalog, AccessShareLock);

	foreach(lc, parents)
		handler(event, child, lfirst_oid(lc));
}

static void
dispatch_alteration(const AlterTableStmt *stmt, const AlterTableCmd *cmd, bool before, InheritanceHandler handler)
{
	bool attach = cmd->subtype == AT_AttachPartition;
	bool detach = cmd->subtype == AT_DetachPartition || cmd->subtype == AT_DetachPartitionFinalize;

	if (cmd->subtype == AT_AddInherit && !before)
		dispatch_for_parents(AFTER_INHERIT, get_table_oid(stmt->relation), handler);
	else if (attach || detach)
	{
		const PartitionCmd *partition = castNode(PartitionCmd, cmd->def);
		Oid parent = get_table_oid(stmt->relation);
		Oid child = get_table_oid(partition->name);

		if (get_rel_relkind(parent) != RELKIND_PARTITIONED_TABLE)
			return;
		if (attach)
			handler(before ? BEFORE_ATTACH : AFTER_ATTACH, child, parent);
		else if (before)
			handler(partition->concurrent ? BEFORE_DETACH_CONCURRENTLY : BEFORE_DETACH, child, parent);
		else
			handler(AFTER_DETACH, child, parent);
	}
}

static void
dispatch_drop(const DropStmt *stmt, InheritanceHandler handler)
{
	List *tables = NIL;
	ListCell *lc;

	foreach(lc, stmt->objects)
		tables = lappend_oid(tables, get_table_oid(makeRangeVarFromNameList(lfirst(lc))));
	foreach(lc, tables)
	{
		List *ancestors = get_rel_relispartition(lfirst_oid(lc)) ? get_partition_ancestors(lfirst_oid(lc)) : NIL;

		if (ancestors != NIL && equal(list_difference_oid(ancestors, tables), ancestors))
			handler(BEFORE_DROP, lfirst_oid(lc), linitial_oid(ancestors));
	}
}

static void
dispatch_creation(const CreateStmt *stmt, Oid schema, InheritanceHandler handler)
{
	if (stmt->inhRelations != NIL)
		dispatch_for_parents(AFTER_CREATE, get_relname_relid(stmt->relation->relname, schema), handler);
}

/* The elements need not name their schema, which is not in the search path any more. */
static void
dispatch_schema_elements(const CreateSchemaStmt *stmt, InheritanceHandler handler)
{
	ListCell *lc;

	foreach(lc, stmt->schemaElts)
		if (IsA(lfirst(lc), CreateStmt))
			dispatch_creation(lfirst(lc),
							  get_namespace_oid(stmt->schemaname ? stmt->schemaname : get_rolespec_name(stmt->authrole), false),
							  handler);
}

static void
dispatch_statement(Node *command, bool before, InheritanceHandler handler)
{
	ListCell *lc;

	if (IsA(command, CreateSchemaStmt) && !before)
		dispatch_schema_elements((CreateSchemaStmt *) command, handler);
	else if (IsA(command, AlterTableStmt))
	{
		foreach(lc, ((AlterTableStmt *) command)->cmds)
			dispatch_alteration((AlterTableStmt *) command, lfirst(lc), before, handler);
	}
	else if (IsA(command, DropStmt) && ((DropStmt *) command)->removeType == OBJECT_TABLE && before)
		dispatch_drop((DropStmt *) command, handler);
	else if ((IsA(command, CreateStmt) || IsA(command, CreateForeignTableStmt)) && !before)
		dispatch_creation((CreateStmt *) command, RangeVarGetCreationNamespace(((CreateStmt *) command)->relation), handler);
}

void
guard_dispatch_inheritance_events(FunctionCallInfo fcinfo, InheritanceHandler handler)
{
	Node *command = guard_command(fcinfo);

	/* DETACH PARTITION CONCURRENTLY ends with no snapshot, and writing a catalog needs one. */
	PushActiveSnapshot(GetTransactionSnapshot());
	dispatch_statement(command, strcmp(((EventTriggerData *) fcinfo->context)->event, "ddl_command_start") == 0, handler);
	PopActiveSnapshot();
}

static bool
is_guard_function(Oid function, Oid schema)
{
	return get_func_namespace(function) == schema && pg_str_endswith(get_func_name(function), "_guard");
}

/* Copies of the triggers of all the table's guards, with or without those that it has from a parent. */
static List *
all_guard_triggers(Oid relid, bool with_clones)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	Oid schema = get_namespace_oid("idem", false);
	TriggerDesc *all;
	List *triggers = NIL;

	if (rel == NULL)
		return NIL;
	all = RelationGetNamespace(rel) == schema ? NULL : CopyTriggerDesc(rel->trigdesc);
	for (int i = 0; all != NULL && i < all->numtriggers; i++)
		if ((with_clones || !all->triggers[i].tgisclone) && is_guard_function(all->triggers[i].tgfoid, schema))
			triggers = lappend(triggers, &all->triggers[i]);
	relation_close(rel, AccessShareLock);
	return triggers;
}

static const char *
column_of(const Trigger *trigger, Oid relid)
{
	AttrNumber column = guard_column_if_any(trigger);

	return column == InvalidAttrNumber ? "" : get_attname(relid, column, false);
}

/* Has the root a guard of this kind on this column?  An exclusion is about a second table, and never passes on. */
static bool
is_replaced_by_root(const Trigger *trigger, Oid child, Oid root)
{
	ListCell *lc;

	foreach(lc, OidIsValid(trigger->tgconstrrelid) ? NIL : all_guard_triggers(root, false))
	{
		const Trigger *other = lfirst(lc);

		if (other->tgfoid == trigger->tgfoid && strcmp(column_of(other, root), column_of(trigger, child)) == 0)
			return true;
	}
	return false;
}

/*
 * A table that was detached comes back with triggers that its parent's are about
 * to replace.  We take the command's own locks, unless it is going to fail.
 */
static void
drop_replaced_triggers(Oid child, Oid parent)
{
	ListCell *lc;

	if (!guard_user_owns(child) || !guard_user_owns(parent) || get_rel_relispartition(child) ||
		all_guard_triggers(child, false) == NIL)
		return;
	LockRelationOid(parent, ShareUpdateExclusiveLock);
	LockRelationOid(child, AccessExclusiveLock);
	foreach(lc, all_guard_triggers(child, false))
		if (is_replaced_by_root(lfirst(lc), child, guard_root(parent)))
			guard_delete_trigger(lfirst(lc));
}

static void
reject_own_guard(Oid child)
{
	ListCell *lc;

	foreach(lc, all_guard_triggers(child, false))
		if (TRIGGER_FOR_ROW(((Trigger *) lfirst(lc))->tgtype))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot attach table \"%s\", which has a guard that the partitioned table lacks", get_rel_name(child)),
					errhint("Remove the guard, or add it to the partitioned table."));
}

/* PostgreSQL has dropped the child's row triggers.  The one on TRUNCATE was its own all along. */
static void
copy_parent_guards(Oid child, Oid parent)
{
	ListCell *lc;

	foreach(lc, all_guard_triggers(guard_root(parent), false))
	{
		const Trigger *trigger = lfirst(lc);

		if (!OidIsValid(trigger->tgconstrrelid) && !TRIGGER_FOR_TRUNCATE(trigger->tgtype))
			guard_copy_trigger(trigger, child);
	}
}

static void
handle_inheritance_event(InheritanceEvent event, Oid child, Oid parent)
{
	if (event == BEFORE_ATTACH)
		drop_replaced_triggers(child, parent);
	else if (event == AFTER_ATTACH)
		reject_own_guard(child);
	else if (event == AFTER_DETACH)
		copy_parent_guards(child, parent);
	else if (get_rel_relkind(parent) == RELKIND_RELATION && all_guard_triggers(parent, true) != NIL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot inherit from table \"%s\", which has a guard", get_rel_name(parent)),
				errdetail("Its triggers would not fire for the rows of table \"%s\".", get_rel_name(child)),
				errhint("Remove the guard first, or use declarative partitioning."));

	if (event == AFTER_CREATE || event == AFTER_ATTACH)
		guard_restore_loaders(child, false);
}

IDEM_FUNCTION(watch_ddl, 0)
{
	const CreateTrigStmt *stmt = (CreateTrigStmt *) guard_command(fcinfo);

	if (!IsA(stmt, CreateTrigStmt))
		guard_dispatch_inheritance_events(fcinfo, handle_inheritance_event);
	else if (strcmp(strVal(linitial(stmt->funcname)), "idem") == 0)
	{
		Oid relid = get_table_oid(stmt->relation);

		/* A dump of an earlier release has the triggers, but no loaders. */
		guard_restore_loaders(relid, true);
		if (get_rel_relkind(relid) == RELKIND_PARTITIONED_TABLE)
			restore_note_trigger();
	}
	PG_RETURN_VOID();
}

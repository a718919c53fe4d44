/*-------------------------------------------------------------------------
 *
 * install.c
 *	  Creates and drops the triggers of a guard.
 *
 * A user's own table is changed through SQL, with the user's rights, so that
 * Citus and event triggers hear of it.
 *
 * Row triggers are copied to partitions, but not to inheritance children, and an
 * UPDATE can move a row out of a partition without firing its AFTER UPDATE
 * triggers.  So a guard belongs on a table that has no inheritance children and
 * is no partition.  We check that here, and inheritance.c keeps it so afterwards.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "parser/parser.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "guard/install.h"
#include "guard/loader.h"
#include "txn/transaction.h"
#include "util/compat.h"
#include "util/user.h"

static void
check_can_be_guarded(Relation rel)
{
	if (rel->rd_rel->relispartition)
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("cannot add a guard to partition \"%s\"", RelationGetRelationName(rel)),
				errhint("Add the guard to partitioned table \"%s\".", get_rel_name(guard_table(rel))),
				errtable(rel));
	if (rel->rd_rel->relkind == RELKIND_RELATION &&
		find_inheritance_children(RelationGetRelid(rel), NoLock) != NIL)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot add a guard to table \"%s\", which has inheritance children",
					   RelationGetRelationName(rel)),
				errdetail("The triggers of a table do not fire for the rows of its children."),
				errhint("Add the guard to each child, or use declarative partitioning."),
				errtable(rel));
}

/* The owner is checked first so that strangers cannot queue for the lock, and again after the wait. */
void
guard_lock_table(Oid relid, bool adding)
{
	Relation rel;

	require_writable();
	guard_check_owner(relid);
	LockRelationOid(relid, ShareRowExclusiveLock);
	guard_check_owner(relid);
	(void) find_all_inheritors(relid, ShareRowExclusiveLock, NULL);

	rel = table_open(relid, NoLock);
	if (adding)
		check_can_be_guarded(rel);
	table_close(rel, NoLock);
}

/*
 * The guard's triggers on its table or on one of its partitions, which may number
 * its columns otherwise.  We keep no lock, since two commands that went on to take
 * a stronger one would deadlock.
 */
static List *
triggers_on(const Guard *guard, Oid relid)
{
	Relation rel = try_table_open(relid, AccessShareLock);
	List *triggers;
	ListCell *lc;

	if (rel == NULL)
		return NIL;
	triggers = guard_triggers(rel, guard->function);
	foreach(lc, triggers)
	{
		const Trigger *trigger = lfirst(lc);

		if ((OidIsValid(guard->other) && trigger->tgconstrrelid != guard->other) ||
			(guard->per_column &&
			 guard_column_if_any(trigger) != get_attnum(relid, get_attname(guard->table, guard->columns[0], false))))
			triggers = foreach_delete_current(triggers, lc);
	}
	table_close(rel, AccessShareLock);
	return triggers;
}

List *
guard_installed(const Guard *guard)
{
	return triggers_on(guard, guard->table);
}

static Trigger *
find_trigger(List *triggers, const GuardTrigger *expected)
{
	ListCell *lc;

	foreach(lc, triggers)
	{
		Trigger *trigger = lfirst(lc);

		if (strchr("!~", expected->name[0]) ? strcmp(trigger->tgname, expected->name) == 0 :
											  trigger->tgtype == expected->type && (trigger->tgnattr > 0) == expected->update_of)
			return trigger;
	}
	return NULL;
}

static bool
matches_definition(const Trigger *trigger, const Guard *guard, const GuardTrigger *expected)
{
	int ncolumns = expected->update_of ? guard->ncolumns : 0;
	Bitmapset *when_columns = NULL;

	for (int i = 0; expected->when != NULL && i < guard->ncolumns; i++)
		when_columns = bms_add_member(when_columns, guard->columns[i]);
	return trigger->tgtype == expected->type && trigger->tgnattr == ncolumns &&
		   (ncolumns == 0 || memcmp(trigger->tgattr, guard->columns, ncolumns * sizeof(AttrNumber)) == 0) &&
		   (expected->when ? bms_equal(guard_get_when_columns(trigger), when_columns) : trigger->tgqual == NULL) &&
		   (guard->rules ? trigger->tgnargs == 1 && strcmp(trigger->tgargs[0], guard->rules) == 0 : trigger->tgnargs == 0);
}

static void
append_events(StringInfo sql, const Guard *guard, const GuardTrigger *expected)
{
	const char *const events[] = {
		TRIGGER_FOR_INSERT(expected->type) ? "INSERT" : NULL,
		TRIGGER_FOR_DELETE(expected->type) ? "DELETE" : NULL,
		TRIGGER_FOR_TRUNCATE(expected->type) ? "TRUNCATE" : NULL,
		TRIGGER_FOR_UPDATE(expected->type) ? "UPDATE" : NULL,
	};
	const char *word = TRIGGER_FOR_BEFORE(expected->type) ? "BEFORE" : "AFTER";

	for (size_t i = 0; i < lengthof(events); i++)
	{
		if (events[i] == NULL)
			continue;
		appendStringInfo(sql, " %s %s", word, events[i]);
		word = "OR";
	}
	if (expected->update_of)
		appendStringInfo(sql, " OF %s", guard_column_names(guard->table, guard->columns, guard->ncolumns));
}

static void
append_when_clause(StringInfo sql, const Guard *guard, const char *condition)
{
	for (int i = 0; i < guard->ncolumns; i++)
	{
		appendStringInfoString(sql, i == 0 ? " WHEN (" : " OR ");
		appendStringInfo(sql, condition, guard_column_names(guard->table, &guard->columns[i], 1));
	}
	appendStringInfoChar(sql, ')');
}

/* Replacing a trigger, unlike dropping it, does not lock readers out.  One that is not ours is never replaced. */
static bool
create_trigger(const Guard *guard, const GuardTrigger *expected, const Trigger *old)
{
	StringInfoData sql;

	initStringInfo(&sql);
	appendStringInfo(&sql,
					 "CREATE %s%sTRIGGER %s",
					 old ? "OR REPLACE " : "",
					 OidIsValid(guard->other) ? "CONSTRAINT " : "",
					 quote_identifier(old ? old->tgname : expected->name));
	append_events(&sql, guard, expected);
	appendStringInfo(&sql, " ON %s", guard_table_name(guard->table));
	if (OidIsValid(guard->other))
		appendStringInfo(&sql, " FROM %s", guard_table_name(guard->other));
	if (TRIGGER_FOR_ROW(expected->type))
		appendStringInfoString(&sql, " FOR EACH ROW");
	if (expected->when)
		append_when_clause(&sql, guard, expected->when);
	appendStringInfo(&sql, " EXECUTE FUNCTION idem.%s(%s)", guard->function, guard->rules ? quote_literal_cstr(guard->rules) : "");
	return guard_run_ddl(sql.data);
}

static bool
drop_triggers(Oid relid, List *triggers)
{
	ListCell *lc;

	foreach(lc, triggers)
		guard_run_ddl(psprintf("DROP TRIGGER %s ON %s", quote_identifier(((Trigger *) lfirst(lc))->tgname), guard_table_name(relid)));
	return triggers != NIL;
}

static bool
enable_triggers(const Guard *guard)
{
	bool changed = false;
	ListCell *part;
	ListCell *lc;

	foreach(part, find_all_inheritors(guard->table, NoLock, NULL))
	{
		foreach(lc, triggers_on(guard, lfirst_oid(part)))
		{
			const Trigger *trigger = lfirst(lc);

			if (trigger->tgenabled != TRIGGER_FIRES_ON_ORIGIN && trigger->tgenabled != TRIGGER_FIRES_ALWAYS)
				changed = guard_run_ddl(psprintf("ALTER TABLE %s ENABLE TRIGGER %s",
												 guard_table_name(lfirst_oid(part)),
												 quote_identifier(trigger->tgname)));
		}
	}
	return changed;
}

/* Leaves the guard with exactly these triggers, all enabled. */
bool
guard_put(const Guard *guard, const GuardTrigger *triggers, int count)
{
	List *spare = guard_installed(guard);
	bool changed = guard_needs_loader(guard->function) && guard_add_loaders(guard->table, false);

	for (int i = 0; i < count; i++)
	{
		Trigger *old = find_trigger(spare, &triggers[i]);

		spare = list_delete_ptr(spare, old);
		if (old == NULL || !matches_definition(old, guard, &triggers[i]))
			changed = create_trigger(guard, &triggers[i], old);
	}
	changed |= drop_triggers(guard->table, spare);
	changed |= guard_extend(guard, guard->table);
	changed |= enable_triggers(guard);
	return changed;
}

bool
guard_remove(const Guard *guard)
{
	bool changed = drop_triggers(guard->table, guard_installed(guard));
	ListCell *part;
	ListCell *lc;

	guard_drop_unused_loaders(guard->table);
	if (get_rel_relkind(guard->table) != RELKIND_PARTITIONED_TABLE)
		return changed;

	/* What is left on the partitions is what guard_extend() put there. */
	foreach(part, find_all_inheritors(guard->table, NoLock, NULL))
	{
		foreach(lc, triggers_on(guard, lfirst_oid(part)))
		{
			guard_delete_trigger(lfirst(lc));
			changed = true;
		}
	}
	return changed;
}

void
guard_delete_trigger(const Trigger *trigger)
{
	performDeletion(&(ObjectAddress){TriggerRelationId, trigger->tgoid, 0}, DROP_RESTRICT, 0);
}

/* Runs a CREATE TRIGGER as the table's owner.  relid and function override the names in it. */
void
guard_create_trigger(const char *definition, Oid relid, Oid function)
{
	const RawStmt *parsed = linitial(raw_parser(definition, RAW_PARSE_DEFAULT));
	Relation rel = table_open(relid, ShareRowExclusiveLock);
	SavedUser saved_user;

	saved_user = switch_user(rel->rd_rel->relowner, 0);
	table_close(rel, NoLock);
	(void) CreateTrigger(castNode(CreateTrigStmt, parsed->stmt), definition, relid, InvalidOid, InvalidOid, InvalidOid,
						 function, InvalidOid, NULL, false, false);
	restore_user(saved_user);
	CommandCounterIncrement();
}

/* The definition names its columns, and so fits a table that numbers them otherwise. */
void
guard_copy_trigger(const Trigger *trigger, Oid relid)
{
	Datum definition = OidFunctionCall1(F_PG_GET_TRIGGERDEF_OID, ObjectIdGetDatum(trigger->tgoid));

	guard_create_trigger(TextDatumGetCString(definition), relid, trigger->tgfoid);
}

/* PostgreSQL copies only row triggers to partitions, so we copy those on TRUNCATE to this one and its own. */
bool
guard_extend(const Guard *guard, Oid partition)
{
	bool changed = false;
	ListCell *part;
	ListCell *lc;

	foreach(lc, guard_installed(guard))
	{
		const Trigger *trigger = lfirst(lc);

		if (!TRIGGER_FOR_TRUNCATE(trigger->tgtype))
			continue;
		foreach(part, find_all_inheritors(partition, ShareRowExclusiveLock, NULL))
		{
			if (find_trigger(triggers_on(guard, lfirst_oid(part)), &(GuardTrigger){trigger->tgname, trigger->tgtype}) != NULL)
				continue;
			guard_copy_trigger(trigger, lfirst_oid(part));
			changed = true;
		}
	}
	return changed;
}

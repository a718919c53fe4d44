/*-------------------------------------------------------------------------
 *
 * guard.c
 *	  What the triggers on users' tables share.
 *
 * A guard fires for every role, so nothing here needs a right on schema idem.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/sysattr.h"
#include "catalog/catalog.h"
#include "catalog/objectaddress.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_proc.h"
#include "commands/event_trigger.h"
#include "executor/spi.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rls.h"
#include "utils/syscache.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/stats.h"
#include "guard/guard.h"
#include "guard/plan.h"
#include "util/catalog.h"
#include "util/compat.h"
#include "util/settings.h"

typedef struct GuardSource
{
	Relation rel;
	const Trigger *trigger;
	GuardBuilder build;
} GuardSource;

TriggerData *
guard_called(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("idem.%s() can only be called as a trigger", get_func_name(fcinfo->flinfo->fn_oid)),
				errhint("Add the guard with its add_ function, such as idem.add_state_machine()."));
	return (TriggerData *) fcinfo->context;
}

Node *
guard_command(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
		ereport(ERROR,
				errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("idem.%s() can only be called as an event trigger", get_func_name(fcinfo->flinfo->fn_oid)),
				errhint("Remove the call.  The extension's event triggers call this function."));
	return ((EventTriggerData *) fcinfo->context)->parsetree;
}

void
guard_misfired(const Trigger *trigger)
{
	ereport(ERROR,
			errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
			errmsg("trigger \"%s\" has an invalid definition for idem.%s()", trigger->tgname, get_func_name(trigger->tgfoid)),
			errhint("Drop the trigger, and add the guard with one of idem's add_ functions."));
}

Oid
guard_function(const char *name)
{
	return GetSysCacheOid3(PROCNAMEARGSNSP,
						   Anum_pg_proc_oid,
						   CStringGetDatum(name),
						   PointerGetDatum(buildoidvector(NULL, 0)),
						   ObjectIdGetDatum(get_namespace_oid("idem", false)));
}

/* Copies, since any catalog access can free the relcache's.  Their names may have been changed. */
List *
guard_triggers(Relation rel, const char *function)
{
	Oid wanted = guard_function(function);
	TriggerDesc *all = CopyTriggerDesc(rel->trigdesc);
	List *triggers = NIL;

	for (int i = 0; all != NULL && i < all->numtriggers; i++)
		if (all->triggers[i].tgfoid == wanted)
			triggers = lappend(triggers, &all->triggers[i]);
	return triggers;
}

bool
guard_user_owns(Oid relid)
{
	Oid owner = GetSysCacheOid1(RELOID, Anum_pg_class_relowner, ObjectIdGetDatum(relid));

	return OidIsValid(owner) && has_privs_of_role(GetUserId(), owner);
}

void
guard_check_owner(Oid relid)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(relid));
	Form_pg_class form;

	if (!HeapTupleIsValid(tuple))
		report_no_relation(relid);
	form = (Form_pg_class) GETSTRUCT(tuple);

	if (!has_privs_of_role(GetUserId(), form->relowner))
		aclcheck_error(ACLCHECK_NOT_OWNER, get_relkind_objtype(form->relkind), NameStr(form->relname));
	if ((form->relkind != RELKIND_RELATION && form->relkind != RELKIND_PARTITIONED_TABLE) ||
		IsSystemClass(relid, form) || form->relnamespace == get_namespace_oid("idem", false))
		ereport(ERROR,
				errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("relation \"%s\" cannot have a guard", NameStr(form->relname)),
				errhint("Pass an ordinary or partitioned table that is not a system catalog or in schema idem."));
}

/* The search path is pinned for the operators of a WHEN clause. */
bool
guard_run_ddl(const char *sql)
{
	int guc_level = NewGUCNestLevel();

	pin_setting("search_path", "pg_catalog, pg_temp");
	SPI_connect();
	if (SPI_execute(sql, false, 0) < 0)
		elog(ERROR, "SPI_execute failed: %s", sql);
	SPI_finish();
	AtEOXact_GUC(true, guc_level);
	return true;
}

AttrNumber
guard_column_arg(FunctionCallInfo fcinfo, Relation rel)
{
	return guard_get_column(rel, NameStr(*DatumGetName(arg_required(fcinfo, 1, "col"))));
}

AttrNumber
guard_get_column(Relation rel, const char *name)
{
	AttrNumber column = get_attnum(RelationGetRelid(rel), name);

	if (column <= 0)
		ereport(ERROR,
				errcode(name[0] == '\0' ? ERRCODE_INVALID_PARAMETER_VALUE : ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of table \"%s\" does not exist", name, RelationGetRelationName(rel)),
				errhint("Pass the name as it is stored, without double quotes."),
				errtable(rel));
	return column;
}

/*
 * The executor's trigger is as old as its statement, which may have replaced it
 * since, and the relcache's can be freed by any catalog access: so copy that one.
 */
static const Trigger *
current_definition(Relation rel, const Trigger *trigger)
{
	TriggerDesc *current = CopyTriggerDesc(rel->trigdesc);

	for (int i = 0; current != NULL && i < current->numtriggers; i++)
		if (current->triggers[i].tgoid == trigger->tgoid && current->triggers[i].tgfoid == trigger->tgfoid)
			return &current->triggers[i];
	return trigger;
}

/* The table, and then the tables that it is a partition of. */
static List *
lineage(Relation rel)
{
	Oid relid = RelationGetRelid(rel);

	return lcons_oid(relid, rel->rd_rel->relispartition ? get_partition_ancestors(relid) : NIL);
}

void
guard_watch_ancestors(Watch *watch, Relation rel)
{
	ListCell *lc;

	foreach(lc, lineage(rel))
		watch_relation(watch, lfirst_oid(lc));
}

static void *
build_guard(void *arg, Watch *watch)
{
	GuardSource *source = arg;
	const Trigger *trigger = current_definition(source->rel, source->trigger); /* before any catalog access */

	guard_watch_ancestors(watch, source->rel);
	return source->build(source->rel, trigger, watch);
}

/* The trigger's function decides the type of the value. */
void *
guard_cached(Relation rel, const Trigger *trigger, GuardBuilder build)
{
	return catalog_cached(trigger->tgoid, trigger->tgfoid, build_guard, &(GuardSource){rel, trigger, build});
}

/* Returns the attribute numbers of the columns in the trigger's WHEN clause. */
Bitmapset *
guard_get_when_columns(const Trigger *trigger)
{
	Node *when = trigger->tgqual ? stringToNode(trigger->tgqual) : NULL;

	return plan_add_columns(plan_add_columns(NULL, when, PRS2_OLD_VARNO, 0), when, PRS2_NEW_VARNO, 0);
}

AttrNumber
guard_column_if_any(const Trigger *trigger)
{
	int column;

	if (!bms_get_singleton_member(guard_get_when_columns(trigger), &column))
		return InvalidAttrNumber;
	return (AttrNumber) column;
}

AttrNumber
guard_column(const Trigger *trigger)
{
	AttrNumber column = guard_column_if_any(trigger);

	if (column == InvalidAttrNumber)
		guard_misfired(trigger);
	return column;
}

/* Is the column in the SET list?  For MERGE, PostgreSQL only tells whether it is in any of them. */
bool
guard_update_names(const TriggerData *data, AttrNumber column)
{
	return bms_is_member(column - FirstLowInvalidHeapAttributeNumber, data->tg_updatedcols);
}

Oid
guard_root(Oid relid)
{
	return get_rel_relispartition(relid) ? llast_oid(lcons_oid(relid, get_partition_ancestors(relid))) : relid;
}

Oid
guard_table(Relation rel)
{
	return rel->rd_rel->relispartition ? guard_root(RelationGetRelid(rel)) : RelationGetRelid(rel);
}

char *
guard_table_name(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name(get_rel_namespace(relid)), get_rel_name(relid));
}

char *
guard_column_names(Oid relid, const AttrNumber *columns, int count)
{
	char *names = NULL;

	for (int i = 0; i < count; i++)
	{
		const char *name = quote_identifier(get_attname(relid, columns[i], false));

		names = names ? psprintf("%s, %s", names, name) : pstrdup(name);
	}
	return names;
}

/* Not the relcache's, which leaves a deferrable key out in some versions. */
Oid
guard_primary_key(Relation rel)
{
	Oid constraint;

	if (get_primary_key_attnos(RelationGetRelid(rel), true, &constraint) == NULL)
		return InvalidOid;
	return get_constraint_index(constraint);
}

static const char *
column_name(Relation rel, AttrNumber column)
{
	return NameStr(TupleDescAttr(RelationGetDescr(rel), column - 1)->attname);
}

/*
 * Could the role select this column of any row, here or through a parent?  Under
 * row security we cannot tell, and say no, as PostgreSQL's own errors do.
 */
bool
guard_may_show(Relation rel, AttrNumber column)
{
	ListCell *lc;

	foreach(lc, lineage(rel))
	{
		Oid relid = lfirst_oid(lc);
		AttrNumber attnum = get_attnum(relid, column_name(rel, column));

		if (check_enable_rls(relid, InvalidOid, true) != RLS_ENABLED &&
			(pg_class_aclcheck(relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK ||
			 pg_attribute_aclcheck(relid, attnum, GetUserId(), ACL_SELECT) == ACLCHECK_OK))
			return true;
	}
	return false;
}

static char *
describe_value(TupleTableSlot *row, AttrNumber column)
{
	Oid type = TupleDescAttr(row->tts_tupleDescriptor, column - 1)->atttypid;
	bool isnull;
	Datum value = slot_getattr(row, column, &isnull);
	Oid output;
	bool varlena;
	char *string;

	if (isnull)
		return "null";
	getTypeOutputInfo(type, &output, &varlena);
	string = OidOutputFunctionCall(output, value);
	return string[0] != '\0' && string[strspn(string, "-.0123456789")] == '\0' ? string : quoted_cstring(string);
}

char *
guard_format_key(Relation rel, TupleTableSlot *row)
{
	Oid constraint;
	Bitmapset *key = get_primary_key_attnos(RelationGetRelid(rel), true, &constraint);
	char *names = NULL;
	char *values = NULL;
	int member = -1;

	while ((member = bms_next_member(key, member)) >= 0)
	{
		AttrNumber column = (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber);
		const char *name = quote_identifier(column_name(rel, column));
		char *value = describe_value(row, column);

		names = names ? psprintf("%s, %s", names, name) : pstrdup(name);
		values = values ? psprintf("%s, %s", values, value) : value;
	}
	return names ? psprintf("(%s)=(%s)", names, values) : NULL;
}

char *
guard_describe_key(Relation rel, TupleTableSlot *row)
{
	Oid constraint;
	Bitmapset *key = get_primary_key_attnos(RelationGetRelid(rel), true, &constraint);
	int member = -1;

	while ((member = bms_next_member(key, member)) >= 0)
		if (!guard_may_show(rel, (AttrNumber) (member + FirstLowInvalidHeapAttributeNumber)))
			return NULL;
	return guard_format_key(rel, row);
}

int
guard_errtable(Relation rel, AttrNumber column)
{
	Oid table = guard_table(rel);

	err_generic_string(PG_DIAG_SCHEMA_NAME, get_namespace_name(get_rel_namespace(table)));
	err_generic_string(PG_DIAG_TABLE_NAME, get_rel_name(table));
	if (column != InvalidAttrNumber)
		err_generic_string(PG_DIAG_COLUMN_NAME, column_name(rel, column));
	return 0;
}

void
guard_count_refusal(const char *feature, const char *outcome, Relation rel, const char *key)
{
	stats_duplicate(feature,
					outcome,
					cstring_to_text(get_rel_name(guard_table(rel))),
					key ? cstring_to_text(key) : NULL);
}

/*-------------------------------------------------------------------------
 *
 * table.c
 *	  Finds one of idem's tables, checks its shape, and decides on its route.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "catalog/dependency.h"
#include "catalog/namespace.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_collation_d.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_trigger.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "store/citus.h"
#include "store/placement.h"
#include "store/route.h"
#include "util/catalog.h"
#include "util/settings.h"
#include "util/version.h"

static void
report_altered(Relation rel, const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("table idem.%s does not match idem's definition", RelationGetRelationName(rel)),
			errdetail_internal("%s", detail),
			errhint("Undo the change to the table, or run ALTER EXTENSION idem UPDATE."),
			errtable(rel));
}

/* Datums are read by the declared types, and names and keys are compared as bytes. */
static int
check_columns(const StoreTable *table, Relation rel)
{
	int n;

	for (n = 0; n < STORE_MAX_COLUMNS && table->columns[n].name != NULL; n++)
	{
		const StoreColumn *column = &table->columns[n];
		AttrNumber attnum = get_attnum(RelationGetRelid(rel), column->name);
		Form_pg_attribute found = attnum > 0 ? TupleDescAttr(RelationGetDescr(rel), attnum - 1) : NULL;

		if (found == NULL || found->atttypid != column->type)
			report_altered(rel, psprintf("Column \"%s\" of type %s is missing.", column->name, format_type_be(column->type)));
		else if (n < table->nkeys && OidIsValid(found->attcollation) && found->attcollation != C_COLLATION_OID)
			report_altered(rel, psprintf("Column \"%s\" does not have collation \"C\".", column->name));
	}
	return n;
}

/* Every guarantee rests on the primary key, which must refuse a second row at once. */
static void
check_primary_key(const StoreTable *table, Relation rel)
{
	Oid relid = RelationGetRelid(rel);
	Bitmapset *key = NULL;
	Oid constraint;

	for (int i = 0; i < table->nkeys; i++)
		key = bms_add_member(key, get_attnum(relid, table->columns[i].name) - FirstLowInvalidHeapAttributeNumber);
	if (key != NULL && (!bms_equal(key, get_primary_key_attnos(relid, false, &constraint)) ||
						!get_index_isvalid(get_constraint_index(constraint))))
		report_altered(rel, "Its primary key is missing, deferrable, or on other columns.");
}

/* The store reads as the table's owner, and must see every row. */
static void
check_row_security(Relation rel)
{
	if (rel->rd_rel->relrowsecurity && rel->rd_rel->relforcerowsecurity)
		report_altered(rel, "Row security is forced on its owner.");
}

static int
column_named(const StoreTable *table, const char *name)
{
	for (int i = 0; i < table->state->ncolumns; i++)
		if (strcmp(table->columns[i].name, name) == 0)
			return i;
	return -1;
}

static bool
is_plain_index(Oid index_id)
{
	Relation index = index_open(index_id, AccessShareLock);
	bool plain = index->rd_rel->relam == BTREE_AM_OID && index->rd_index->indimmediate &&
				 RelationGetIndexExpressions(index) == NIL;

	index_close(index, AccessShareLock);
	return plain;
}

/* Every table has a trigger against TRUNCATE, which no call fires. */
static bool
has_write_triggers(Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
		if (rel->trigdesc->triggers[i].tgtype & (TRIGGER_TYPE_INSERT | TRIGGER_TYPE_UPDATE | TRIGGER_TYPE_DELETE))
			return true;
	return false;
}

/* Is it a local heap as we declared it, with nothing on it that only the executor would honor? */
static bool
is_plain_heap(const StoreTable *table, Relation rel)
{
	TupleDesc desc = RelationGetDescr(rel);
	ListCell *lc;

	if (rel->rd_rel->relkind != RELKIND_RELATION || rel->rd_rel->relam != HEAP_TABLE_AM_OID ||
		rel->rd_rel->relhassubclass || rel->rd_rel->relrowsecurity || has_write_triggers(rel) ||
		rel->rd_rules != NULL || desc->natts != table->state->ncolumns ||
		!OidIsValid(RelationGetReplicaIndex(rel)) ||
		RelationGetReplicaIndex(rel) != rel->rd_pkindex)
		return false;

	for (int i = 0; i < desc->natts; i++)
		if (namestrcmp(&TupleDescAttr(desc, i)->attname, table->columns[i].name) != 0)
			return false;

	foreach(lc, RelationGetIndexList(rel))
		if (!is_plain_index(lfirst_oid(lc)))
			return false;
	return true;
}

/* Not by a search of the schema, on which the caller may have no rights. */
static Oid
find_table(const StoreTable *table)
{
	Oid relid = get_relname_relid(table->name, get_namespace_oid("idem", false));

	if (!OidIsValid(relid))
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_TABLE), errmsg("table idem.%s does not exist", table->name));
	return relid;
}

/* The name can pass to another table while we wait for the lock, but not afterwards. */
static Relation
open_afresh(StoreTable *table, LOCKMODE lockmode)
{
	TableState *state = table->state;
	Relation rel;
	Watch *watch;

	state->watch = NULL;
	state->direct = NULL;
	MemoryContextReset(state->context);
	do
	{
		state->relid = find_table(table);
		LockRelationOid(state->relid, lockmode);
	} while (state->relid != find_table(table));

	/* An update alters every table, so a statement that outlives it comes through here. */
	require_matching_version();

	watch = watch_create(state->context);
	watch_relation(watch, state->relid);
	rel = table_open(state->relid, NoLock);
	state->ncolumns = check_columns(table, rel);
	check_primary_key(table, rel);
	check_row_security(rel);
	placement_check(state->relid, watch);
	state->keep_until = column_named(table, "keep_until");
	state->distributed = citus_manages(state->relid);
	state->plain = !state->distributed && is_plain_heap(table, rel);
	state->watch = watch;
	return rel;
}

/* Opens and locks the table, with table->state true for as long as the lock is held. */
Relation
table_open_checked(StoreTable *table, LOCKMODE lockmode)
{
	TableState *state = table->state;

	if (state == NULL)
	{
		state = MemoryContextAllocZero(TopMemoryContext, sizeof(TableState));
		state->context = AllocSetContextCreate(TopMemoryContext, "idem table", ALLOCSET_SMALL_SIZES);
		table->state = state;
	}

	if (state->watch != NULL && !state->watch->stale)
	{
		LockRelationOid(state->relid, lockmode);
		if (!state->watch->stale)
			return table_open(state->relid, NoLock);
	}
	return open_afresh(table, lockmode);
}

/* Ask with the table locked, which is what makes its state current. */
bool
table_is_direct(const StoreTable *table)
{
	return idem_direct_access && table->state->plain;
}

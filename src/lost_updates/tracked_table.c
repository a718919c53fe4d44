/*-------------------------------------------------------------------------
 *
 * tracked_table.c
 *	  The columns of a table whose reads are tracked, and digests of their values.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "catalog/partition.h"
#include "catalog/pg_trigger.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "guard/guard.h"
#include "guard/loader.h"
#include "lost_updates/lost_update.h"
#include "lost_updates/tracked_table.h"
#include "util/compat.h"

/* The names of trigger functions, in TopMemoryContext. */
static List *tracking_guards = NIL;

void
track_reads_for_guard(const char *function)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	tracking_guards = lappend(tracking_guards, pstrdup(function));
	MemoryContextSwitchTo(caller);
	guard_require_loader(function);
}

static uint64
hash_memory(const void *data, Size length, uint64 seed)
{
	return hash_bytes_extended(data, (int) length, seed);
}

/* Generated columns cannot be assigned, and a row with another key is another row. */
static Bitmapset *
get_guarded_columns(const TrackedTable *table, Relation rel, const char *function)
{
	Bitmapset *columns = NULL;
	ListCell *lc;

	foreach(lc, guard_triggers(rel, function))
	{
		const Trigger *trigger = lfirst(lc);

		if (trigger->tgqual != NULL)
			columns = bms_join(columns, guard_get_when_columns(trigger));
		else
			columns = bms_add_range(columns, 1, RelationGetNumberOfAttributes(rel));
	}
	for (int i = 0; i < table->key_count; i++)
		columns = bms_del_member(columns, table->key[i]);
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), i);

		if (attribute->attisdropped || attribute->attgenerated)
			columns = bms_del_member(columns, i + 1);
	}
	return columns;
}

static void
add_guarded_columns(TrackedTable *table, Relation rel, const char *function)
{
	Bitmapset *columns = get_guarded_columns(table, rel, function);
	Oid guard = guard_function(function);
	int attnum = -1;

	while ((attnum = bms_next_member(columns, attnum)) >= 0)
	{
		Form_pg_attribute attribute = TupleDescAttr(RelationGetDescr(rel), attnum - 1);
		bool is_varlena = attribute->attlen == -1;
		uint32 root_attnum = (uint32) get_attnum(table->table, NameStr(attribute->attname));
		uint32 identity[] = {table->table, root_attnum, guard};

		table->columns[table->column_count++] = (TrackedColumn){
			.attnum = (AttrNumber) attnum,
			.is_varlena = is_varlena,
			.guard = guard,
			.id = hash_memory(identity, sizeof(identity), 0),
			.bit = UINT64CONST(1) << (root_attnum % 64),
		};
	}
}

static void *
build_tracked_table(void *arg, Watch *watch)
{
	Relation rel = arg;
	TrackedTable *table = MemoryContextAllocZero(watch->context, sizeof(TrackedTable));
	Size max_columns = (Size) list_length(tracking_guards) * RelationGetNumberOfAttributes(rel);
	Relation index;
	Oid index_id;
	ListCell *lc;

	guard_watch_ancestors(watch, rel);
	table->table = guard_table(rel);
	index_id = guard_primary_key(rel);
	if (!OidIsValid(index_id) || !OidIsValid(get_namespace_oid("idem", true)) ||
		(rel->rd_rel->relkind != RELKIND_PARTITIONED_TABLE && !guard_on_heap(rel)))
		return table;

	index = index_open(index_id, AccessShareLock);
	table->key_count = IndexRelationGetNumberOfKeyAttributes(index);
	memcpy(table->key, index->rd_index->indkey.values, table->key_count * sizeof(AttrNumber));
	index_close(index, AccessShareLock);

	table->columns = MemoryContextAlloc(watch->context, max_columns * sizeof(TrackedColumn));
	foreach(lc, tracking_guards)
		add_guarded_columns(table, rel, lfirst(lc));
	return table;
}

/* The result stays valid until the transaction ends. */
const TrackedTable *
get_tracked_table(Relation rel)
{
	return catalog_cached(RelationGetRelid(rel), TriggerRelationId, build_tracked_table, rel);
}

uint64
digest_by_reference(Datum value, int type_length)
{
	struct varlena *detoasted;
	uint64 digest;

	if (type_length > 0)
		return hash_memory(DatumGetPointer(value), type_length, 0);

	detoasted = PG_DETOAST_DATUM_PACKED(value);
	digest = hash_memory(VARDATA_ANY(detoasted), VARSIZE_ANY_EXHDR(detoasted), 0);
	if ((Pointer) detoasted != DatumGetPointer(value))
		pfree(detoasted);
	return digest;
}

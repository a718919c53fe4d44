/*-------------------------------------------------------------------------
 *
 * ledger.c
 *	  Recognizes a ledger table, finds its rows by key, and keeps it append-only.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_am_d.h"
#include "catalog/pg_trigger.h"
#include "mb/pg_wchar.h"
#include "optimizer/cost.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/inval.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"
#include "utils/rls.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "call/errors.h"
#include "call/function.h"
#include "guard/guard.h"
#include "guard/restore.h"
#include "ledgers/ledger.h"
#include "store/citus.h"
#include "util/catalog.h"
#include "util/compat.h"
#include "util/scan_key.h"
#include "util/settings.h"
#include "util/user.h"
#include "util/value.h"

const Trigger *
ledger_key_trigger(Relation rel)
{
	ListCell *lc;

	foreach(lc, guard_triggers(rel, LEDGER_GUARD))
	{
		const Trigger *trigger = lfirst(lc);

		if (trigger->tgnattr > 0 && trigger->tgnattr <= INDEX_MAX_KEYS)
			return trigger;
	}
	return NULL;
}

AttrNumber
ledger_column(Oid relid, const char *name)
{
	AttrNumber column = strlen(name) < NAMEDATALEN ? get_attnum(relid, name) : InvalidAttrNumber;

	if (column <= 0)
		ereport(ERROR,
				errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("table \"%s\" has no column %s",
					   get_rel_name(relid),
					   quoted_cstring(pnstrdup(name, pg_mbcliplen(name, strlen(name), NAMEDATALEN)))),
				errhint("Pass the name as it is stored, without double quotes."));
	return column;
}

static int
key_position(AttrNumber column, const AttrNumber *keys, int nkeys)
{
	for (int i = 0; i < nkeys; i++)
		if (keys[i] == column)
			return i;
	return -1;
}

/* Does it refuse, at once, exactly the keys that are equal by the columns' own "="? */
static bool
index_fits(Relation rel, Relation index, const AttrNumber *keys, int nkeys)
{
	Form_pg_index form = index->rd_index;
	Bitmapset *covered = NULL;

	if (!form->indisunique || !form->indimmediate || !form->indisvalid || form->indnkeyatts != nkeys ||
		index->rd_rel->relam != BTREE_AM_OID || RelationGetIndexPredicate(index) != NIL)
		return false;

	for (int i = 0; i < nkeys; i++)
	{
		Form_pg_attribute column;

		if (key_position(form->indkey.values[i], keys, nkeys) < 0)
			return false;
		column = TupleDescAttr(RelationGetDescr(rel), form->indkey.values[i] - 1);
		if (index->rd_indcollation[i] != column->attcollation ||
			index->rd_opfamily[i] != lookup_type_cache(column->atttypid, TYPECACHE_BTREE_OPFAMILY)->btree_opf)
			return false;
		covered = bms_add_member(covered, column->attnum);
	}
	return bms_num_members(covered) == nkeys;
}

Oid
ledger_unique_index(Relation rel, const AttrNumber *keys, int nkeys)
{
	ListCell *lc;

	foreach(lc, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);
		bool fits = index_fits(rel, index, keys, nkeys);

		index_close(index, AccessShareLock);
		if (fits)
			return lfirst_oid(lc);
	}
	return InvalidOid;
}

static void
read_key(Ledger *ledger, Relation rel)
{
	const Trigger *trigger = ledger_key_trigger(rel);
	bool not_null = true;

	if (trigger == NULL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("\"%s\" is not a ledger table, or its key trigger is missing", RelationGetRelationName(rel)),
				errhint("Call idem.add_ledger() on it.  For a partition, pass the partitioned table."),
				errtable(rel));

	ledger->nkeys = trigger->tgnattr;
	memcpy(ledger->keys, trigger->tgattr, ledger->nkeys * sizeof(AttrNumber));
	for (int i = 0; i < ledger->nkeys; i++)
		not_null &= ledger_key_column(ledger, i)->attnotnull;

	ledger->index = ledger_unique_index(rel, ledger->keys, ledger->nkeys);
	if (!not_null || !OidIsValid(ledger->index))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the key of ledger table \"%s\" is no longer unique and not null",
					   RelationGetRelationName(rel)),
				errhint("Call idem.add_ledger() again, and declare the constraints in your ORM's schema."),
				errtable(rel));
}

static void
read_index(Ledger *ledger, Relation index)
{
	ledger->has_deferrable |= !index->rd_index->indimmediate;
	if (RelationGetRelid(index) != ledger->index)
		return;

	ledger->plain &= !index->rd_index->indcheckxmin;
	init_equality_keys(ledger->scan_keys, index);
	for (int i = 0; i < ledger->nkeys; i++)
	{
		ledger->positions[i] = key_position(index->rd_index->indkey.values[i], ledger->keys, ledger->nkeys);
		ledger->operators[ledger->positions[i]] = index_equality(index, i);
	}
}

/* Are its rows all in its own heap, and complete?  With Citus about, they may be elsewhere. */
static bool
is_plain(Relation rel)
{
	for (int i = 0; i < RelationGetNumberOfAttributes(rel); i++)
	{
		char generated = TupleDescAttr(RelationGetDescr(rel), i)->attgenerated;

		if (generated != '\0' && generated != ATTRIBUTE_GENERATED_STORED)
			return false;
	}
	return rel->rd_rel->relkind == RELKIND_RELATION && rel->rd_rel->relam == HEAP_TABLE_AM_OID &&
		   !citus_is_installed();
}

static void
free_plans(void *arg)
{
	Ledger *ledger = arg;

	for (size_t i = 0; i < lengthof(ledger->plans); i++)
		if (ledger->plans[i] != NULL)
			SPI_freeplan(ledger->plans[i]);
}

/* jsonb_populate_record() keeps the attributes of every composite type that it meets within a row. */
static void
watch_row_type(Watch *watch, Oid type)
{
	Oid element = get_base_element_type(type);
	Oid relid = get_typ_typrelid(getBaseType(type));

	if (OidIsValid(element))
		watch_row_type(watch, element);
	else if (OidIsValid(relid))
	{
		TupleDesc desc;

		watch_relation(watch, relid);
		desc = lookup_rowtype_tupdesc_copy(getBaseType(type), -1);
		for (int i = 0; i < desc->natts; i++)
			if (!TupleDescAttr(desc, i)->attisdropped)
				watch_row_type(watch, TupleDescAttr(desc, i)->atttypid);
		FreeTupleDesc(desc);
	}
}

static void *
build_ledger(void *arg, Watch *watch)
{
	Oid relid = *(Oid *) arg;
	MemoryContext caller = MemoryContextSwitchTo(watch->context);
	MemoryContextCallback *callback = palloc(sizeof(MemoryContextCallback));
	Ledger *ledger = palloc0(sizeof(Ledger));
	Relation rel = try_table_open(relid, AccessShareLock);
	ListCell *lc;

	if (rel == NULL)
		report_no_relation(relid);

	if (OidIsValid(rel->rd_rel->reltype))
		watch_row_type(watch, rel->rd_rel->reltype);
	ledger->watch = watch;
	ledger->relid = relid;
	ledger->owner = rel->rd_rel->relowner;
	ledger->name = guard_table_name(relid);
	ledger->desc = CreateTupleDescCopyConstr(RelationGetDescr(rel));
	ledger->column_names = palloc(ledger->desc->natts * sizeof(char *));
	for (int i = 0; i < ledger->desc->natts; i++)
		ledger->column_names[i] = quote_identifier(NameStr(TupleDescAttr(ledger->desc, i)->attname));
	read_key(ledger, rel);
	ledger->plain = is_plain(rel);
	ledger->has_insert_triggers = rel->trigdesc->trig_insert_before_row;
	foreach(lc, RelationGetIndexList(rel))
	{
		Relation index = index_open(lfirst_oid(lc), AccessShareLock);

		read_index(ledger, index);
		index_close(index, AccessShareLock);
	}
	table_close(rel, NoLock);

	*callback = (MemoryContextCallback){.func = free_plans, .arg = ledger};
	MemoryContextRegisterResetCallback(watch->context, callback);
	MemoryContextSwitchTo(caller);
	return ledger;
}

/* Locks the table, and raises 55000 unless it is a ledger table whose key is still enforced. */
Ledger *
ledger_get(Oid relid)
{
	LockRelationOid(relid, AccessShareLock);
	return catalog_cached(relid, InvalidOid, build_ledger, &relid);
}

/* Appends "t.<column> = <value>", spelled so that no search path can change its meaning. */
void
ledger_append_equal(StringInfo sql, const Ledger *ledger, int i, const char *value, Oid type)
{
	Form_pg_attribute column = ledger_key_column(ledger, i);

	appendStringInfoString(sql, i == 0 ? " WHERE " : " AND ");
	generate_operator_clause(sql,
							 psprintf("t.%s", quote_identifier(NameStr(column->attname))),
							 column->atttypid,
							 ledger->operators[i],
							 value,
							 type);
}

/* Each reader has its own plan: the plan cache does not notice SECURITY_NOFORCE_RLS. */
static SPIPlanPtr
find_plan(Ledger *ledger, Reader reader)
{
	Oid types[INDEX_MAX_KEYS];
	StringInfoData sql;
	SPIPlanPtr plan;

	if (ledger->plans[reader] != NULL)
		return ledger->plans[reader];

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT * FROM %s t", ledger->name);
	for (int i = 0; i < ledger->nkeys; i++)
	{
		types[i] = getBaseType(ledger_key_column(ledger, i)->atttypid);
		ledger_append_equal(&sql, ledger, i, psprintf("$%d", i + 1), types[i]);
	}
	plan = SPI_prepare(sql.data, ledger->nkeys, types);
	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "SPI_prepare failed: %s", SPI_result_code_string(SPI_result));
	return ledger->plans[reader] = plan;
}

/* SQL finds the table by name, and no lock keeps its schema from being renamed. */
void
ledger_check_plan(const Ledger *ledger, SPIPlanPtr plan)
{
	const CachedPlanSource *source = linitial(SPI_plan_get_plan_sources(plan));

	if (!list_member_oid(source->relationOids, ledger->relid))
		ereport(ERROR,
				errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the schema of ledger table %s was renamed concurrently", ledger->name),
				errhint("Retry the transaction."));
}

/* The row that a "SELECT *" or "RETURNING *" found, as the table numbers its columns.  Call it inside SPI. */
HeapTuple
ledger_spi_row(const Ledger *ledger, MemoryContext context)
{
	MemoryContext caller;
	Datum *values = palloc0(ledger->desc->natts * sizeof(Datum));
	bool *nulls = palloc(ledger->desc->natts * sizeof(bool));
	HeapTuple row;
	int n = 0;

	if (SPI_processed == 0)
		return NULL;
	for (int i = 0; i < ledger->desc->natts; i++)
	{
		nulls[i] = true;
		if (!TupleDescAttr(ledger->desc, i)->attisdropped)
			values[i] = SPI_getbinval(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, ++n, &nulls[i]);
	}
	caller = MemoryContextSwitchTo(context);
	row = heap_form_tuple(ledger->desc, values, nulls);
	MemoryContextSwitchTo(caller);
	return row;
}

/* A guard reads as the table's owner, past row security, as the check of a foreign key does. */
static HeapTuple
find_by_query(Ledger *ledger, const Datum *key, Reader reader, Snapshot snapshot)
{
	MemoryContext caller = CurrentMemoryContext;
	bool seqscan = enable_seqscan;
	HeapTuple row;
	SavedUser saved_user;

	SPI_connect();
	saved_user = reader == AS_GUARD ? switch_user(ledger->owner, SECURITY_NOFORCE_RLS) : switch_user(GetUserId(), 0);

	/* A plan that is made for an empty table must still be good at the end of a bulk load. */
	enable_seqscan = false;
	PG_TRY();
	{
		if (SPI_execute_snapshot(find_plan(ledger, reader), (Datum *) key, NULL, snapshot, NULL, true, false, 1) < 0)
			elog(ERROR, "SPI_execute_snapshot failed");
	}
	PG_FINALLY();
	{
		enable_seqscan = seqscan;
	}
	PG_END_TRY();

	restore_user(saved_user);
	ledger_check_plan(ledger, ledger->plans[reader]);
	row = ledger_spi_row(ledger, caller);
	SPI_finish();
	return row;
}

static HeapTuple
find_by_index(Ledger *ledger, const Datum *key, Snapshot snapshot)
{
	Relation rel = table_open(ledger->relid, NoLock);
	Relation index = index_open(ledger->index, AccessShareLock);
	TupleTableSlot *slot = table_slot_create(rel, NULL);
	IndexScanDesc scan = index_beginscan(rel, index, snapshot, NULL, ledger->nkeys, 0, SO_NONE);
	HeapTuple row = NULL;

	for (int i = 0; i < ledger->nkeys; i++)
		ledger->scan_keys[i].sk_argument = key[ledger->positions[i]];
	index_rescan(scan, ledger->scan_keys, ledger->nkeys, NULL, 0);
	if (index_getnext_slot(scan, ForwardScanDirection, slot))
		row = ExecCopySlotHeapTuple(slot);

	index_endscan(scan);
	ExecDropSingleTupleTableSlot(slot);
	index_close(index, NoLock);
	table_close(rel, NoLock);
	return row;
}

static bool
may_read_all(const Ledger *ledger)
{
	return pg_class_aclcheck(ledger->relid, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
		   DatumGetBool(DirectFunctionCall2(has_schema_privilege_id,
											ObjectIdGetDatum(get_rel_namespace(ledger->relid)),
											CStringGetTextDatum("USAGE"))) &&
		   check_enable_rls(ledger->relid, InvalidOid, true) != RLS_ENABLED;
}

/* The row with this key, or NULL.  It never waits for a transaction that is inserting it. */
HeapTuple
ledger_find(Ledger *ledger, const Datum *key, Reader reader)
{
	Snapshot snapshot;
	HeapTuple row;

	CommandCounterIncrement();
	snapshot = RegisterSnapshot(reader == AS_GUARD ? GetLatestSnapshot() : GetTransactionSnapshot());
	if (idem_direct_access && ledger->plain && (reader == AS_GUARD || may_read_all(ledger)))
		row = find_by_index(ledger, key, snapshot);
	else
		row = find_by_query(ledger, key, reader, snapshot);
	UnregisterSnapshot(snapshot);
	return row;
}

/* "(a, b)=(1, 2)", or only "(a, b)" for a role that could not select the values. */
char *
ledger_describe_key(const Ledger *ledger, const Datum *key)
{
	char *names = guard_column_names(ledger->relid, ledger->keys, ledger->nkeys);
	char *values = NULL;

	if (!may_read_all(ledger))
		return psprintf("(%s)", names);
	for (int i = 0; i < ledger->nkeys; i++)
	{
		Oid output;
		bool varlena;
		char *value;

		getTypeOutputInfo(ledger_key_column(ledger, i)->atttypid, &output, &varlena);
		value = quoted_cstring(OidOutputFunctionCall(output, key[i]));
		values = values ? psprintf("%s, %s", values, value) : value;
	}
	return psprintf("(%s)=(%s)", names, values);
}

static void
refuse_change(const TriggerData *data, const char *command)
{
	Relation rel = data->tg_relation;
	char *key = data->tg_trigslot ? guard_describe_key(rel, data->tg_trigslot) : NULL;

	guard_count_refusal("ledger", "append_only", rel, key);
	ereport(ERROR,
			errcode(ERRCODE_APPEND_ONLY),
			errmsg("append_only: %s is not allowed on ledger table \"%s\"",
				   command,
				   get_rel_name(guard_table(rel))),
			key ? errdetail("The row has key %s.", key) : 0,
			TRIGGER_FIRED_BY_TRUNCATE(data->tg_event) ?
				errhint("In a test database, a superuser can allow TRUNCATE with idem.testing.") :
				errhint("Insert a compensating row instead."),
			guard_errtable(rel, InvalidAttrNumber));
}

/*
 * UPDATE and DELETE are refused by the row, so that a cascade or an upsert that
 * touches none goes through.  INSERT is refused once the key is not enforced:
 * schema tools drop constraints that they do not know of.
 */
IDEM_FUNCTION(ledger_guard, 0)
{
	TriggerData *data = guard_called(fcinfo);
	TriggerEvent event = data->tg_event;

	if (TRIGGER_FIRED_FOR_ROW(event) && TRIGGER_FIRED_BY_INSERT(event))
		guard_misfired(data->tg_trigger);
	else if (TRIGGER_FIRED_FOR_ROW(event))
		refuse_change(data, TRIGGER_FIRED_BY_UPDATE(event) ? "UPDATE" : "DELETE");
	else if (TRIGGER_FIRED_BY_TRUNCATE(event) && !idem_testing)
		refuse_change(data, "TRUNCATE");
	else if (TRIGGER_FIRED_BY_INSERT(event) && !restore_is_loading(data->tg_relation))
		(void) ledger_get(guard_table(data->tg_relation));
	return PointerGetDatum(NULL);
}

/*-------------------------------------------------------------------------
 *
 * record.c
 *	  Inserts a fact into a ledger table, or returns the one that is stored.
 *
 * The insert is SQL with the caller's rights.  ON CONFLICT DO NOTHING waits for a
 * twin in flight, and raises 40001 if the snapshot could never see the twin's row.
 * Facts do not change, so what is then found by key needs no lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "rewrite/rewriteHandler.h"
#include "utils/array.h"
#include "utils/datum.h"
#include "utils/fmgroids.h"
#include "utils/jsonb.h"
#include "utils/lsyscache.h"
#include "utils/typcache.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/numbers.h"
#include "call/plan_cache.h"
#include "call/result.h"
#include "call/stats.h"
#include "guard/guard.h"
#include "ledgers/ledger.h"
#include "txn/standby.h"
#include "txn/wait.h"
#include "util/compat.h"
#include "util/settings.h"

typedef struct Fact
{
	Ledger *ledger;
	Relation rel;	  /* open throughout, so that no domain or trigger can alter it under us */
	Bitmapset *given; /* column numbers */
	Datum *values;	  /* one for each column of the table */
	bool *nulls;
	Datum key[INDEX_MAX_KEYS];
	bool key_known;

	const char *on_conflict;
	HeapTuple stored;
	MemoryContext context;
} Fact;

static Bitmapset *
given_columns(const Ledger *ledger, Jsonb *json)
{
	JsonbIterator *iterator = JsonbIteratorInit(&json->root);
	JsonbIteratorToken token;
	JsonbValue value;
	Bitmapset *columns = NULL;

	if (!JB_ROOT_IS_OBJECT(json))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("fact for ledger table %s must be a JSON object", ledger->name),
				errhint("Pass an object that maps column names to values."));
	while ((token = JsonbIteratorNext(&iterator, &value, true)) != WJB_DONE)
		if (token == WJB_KEY)
			columns = bms_add_member(columns,
									 ledger_column(ledger->relid, pnstrdup(value.val.string.val, value.val.string.len)));
	return columns;
}

static Bitmapset *
ignored_columns(const Ledger *ledger, ArrayType *array)
{
	Bitmapset *columns = NULL;
	Datum *names;
	int count;

	deconstruct_array(array, NAMEOID, NAMEDATALEN, false, TYPALIGN_CHAR, &names, NULL, &count);
	for (int i = 0; i < count; i++)
		columns = bms_add_member(columns, ledger_column(ledger->relid, NameStr(*DatumGetName(names[i]))));
	return columns;
}

/* One of PostgreSQL's functions whose first argument is a row of the table. */
static void
prepare_function(FmgrInfo *info, Oid function, const Ledger *ledger)
{
	MemoryContext caller = MemoryContextSwitchTo(ledger->watch->context);
	Oid type = ledger->desc->tdtypeid;
	List *args = list_make1(makeNullConst(type, -1, InvalidOid));

	fmgr_info(function, info);
	fmgr_info_set_expr((Node *) makeFuncExpr(function, type, args, InvalidOid, InvalidOid, COERCE_EXPLICIT_CALL), info);
	MemoryContextSwitchTo(caller);
}

/* Starting from a row of NULLs, and not from NULL, spares absent columns their domains' checks. */
static void
read_values(Fact *fact, Jsonb *json)
{
	Ledger *ledger = fact->ledger;
	TupleDesc desc = ledger->desc;
	HeapTupleData row = {0};
	Datum empty;

	if (ledger->populate.fn_expr == NULL)
		prepare_function(&ledger->populate, F_JSONB_POPULATE_RECORD, ledger);

	fact->values = palloc0(desc->natts * sizeof(Datum));
	fact->nulls = memset(palloc(desc->natts * sizeof(bool)), true, desc->natts * sizeof(bool));
	empty = HeapTupleGetDatum(heap_form_tuple(desc, fact->values, fact->nulls));
	row.t_data = DatumGetHeapTupleHeader(FunctionCall2(&ledger->populate, empty, JsonbPGetDatum(json)));
	row.t_len = HeapTupleHeaderGetDatumLength(row.t_data);
	heap_deform_tuple(&row, desc, fact->values, fact->nulls);
}

static Jsonb *
row_json(Ledger *ledger, HeapTuple row)
{
	if (ledger->to_jsonb.fn_expr == NULL)
		prepare_function(&ledger->to_jsonb, F_TO_JSONB, ledger);
	return DatumGetJsonbP(FunctionCall1(&ledger->to_jsonb, heap_copy_tuple_as_datum(row, ledger->desc)));
}

/* Will the table fill this column in, and with the same value for a duplicate?  now() is only called stable. */
static bool
has_steady_default(const Fact *fact, AttrNumber column)
{
	Node *expression = build_column_default(fact->rel, column);
	Oid type;

	if (expression == NULL)
		return fact->ledger->has_insert_triggers;
	type = getBaseType(exprType(expression));
	if (type == TIMESTAMPTZOID || type == TIMESTAMPOID || type == TIMETZOID || type == TIMEOID)
		return !contain_mutable_functions(expression);
	return !contain_volatile_functions(expression);
}

/* Copies the key from the values.  False if the table has to supply a part of it. */
static bool
read_key(Fact *fact)
{
	const Ledger *ledger = fact->ledger;
	bool complete = true;

	for (int i = 0; i < ledger->nkeys; i++)
	{
		AttrNumber column = ledger->keys[i];

		fact->key[i] = fact->values[column - 1];
		if (!fact->nulls[column - 1])
			continue;
		if (bms_is_member(column, fact->given) || !has_steady_default(fact, column))
			ereport(ERROR,
					errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("fact must have a value for key column \"%s\" of ledger table %s",
						   NameStr(ledger_key_column(ledger, i)->attname),
						   ledger->name),
					errhint("Pass the value.  A NULL key, or a default that differs for each call, cannot identify a duplicate."));
		complete = false;
	}
	return complete;
}

static void
run_insert(SPIPlanPtr plan, void *arg)
{
	Fact *fact = arg;
	ParamListInfo params = makeParamList(bms_num_members(fact->given));
	int column = -1;

	ledger_check_plan(fact->ledger, plan);
	for (int i = 0; (column = bms_next_member(fact->given, column)) >= 0; i++)
		params->params[i] = (ParamExternData){
			fact->values[column - 1], fact->nulls[column - 1], PARAM_FLAG_CONST, SPI_getargtypeid(plan, i)};
	if (SPI_execute_plan_with_paramlist(plan, params, false, 0) != SPI_OK_INSERT_RETURNING)
		elog(ERROR, "SPI_execute_plan_with_paramlist failed");
	fact->stored = ledger_spi_row(fact->ledger, fact->context);
}

static bool
insert(void *arg)
{
	Fact *fact = arg;
	StringInfoData sql;
	int count = 0;

	initStringInfo(&sql);
	appendStringInfoString(&sql, "INSERT INTO ");
	appendStringInfoString(&sql, fact->ledger->name);
	for (int column = -1; (column = bms_next_member(fact->given, column)) >= 0;)
	{
		appendStringInfoString(&sql, count++ == 0 ? " (" : ", ");
		appendStringInfoString(&sql, fact->ledger->column_names[column - 1]);
	}
	for (int i = 1; i <= count; i++)
		appendStringInfo(&sql, i == 1 ? ") VALUES ($%d" : ", $%d", i);
	appendStringInfo(&sql, "%s %s RETURNING *", count > 0 ? ")" : " DEFAULT VALUES", fact->on_conflict);

	with_callers_plan(sql.data, run_insert, fact);
	return fact->stored != NULL;
}

/* Naming the columns could bring in a deferrable constraint on the same ones. */
static const char *
on_key_conflict(const Ledger *ledger)
{
	Oid constraint = get_index_constraint(ledger->index);

	if (OidIsValid(constraint))
		return psprintf("ON CONFLICT ON CONSTRAINT %s DO NOTHING", quote_identifier(get_constraint_name(constraint)));
	return psprintf("ON CONFLICT (%s) DO NOTHING", guard_column_names(ledger->relid, ledger->keys, ledger->nkeys));
}

/* Asks the catalog, since opening a thousand partitions would lock them all. */
static bool
partition_has_trigger(const Ledger *ledger)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	bool found = false;
	ListCell *lc;

	foreach(lc, find_all_inheritors(ledger->relid, NoLock, NULL))
	{
		ScanKeyData key;
		SysScanDesc scan;
		HeapTuple row;

		watch_relation(ledger->watch, lfirst_oid(lc));
		ScanKeyInit(&key, Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ, ObjectIdGetDatum(lfirst_oid(lc)));
		scan = systable_beginscan(catalog, TriggerRelidNameIndexId, true, NULL, 1, &key);
		while ((row = systable_getnext(scan)) != NULL)
			found |= TRIGGER_TYPE_MATCHES(((Form_pg_trigger) GETSTRUCT(row))->tgtype,
										  TRIGGER_TYPE_ROW, TRIGGER_TYPE_BEFORE, TRIGGER_TYPE_INSERT);
		systable_endscan(scan);
	}
	table_close(catalog, AccessShareLock);
	return found;
}

/* Could a trigger act on a row before it is known to be new? */
static bool
has_early_triggers(const Fact *fact)
{
	Ledger *ledger = fact->ledger;

	if (!ledger->partitions_searched && fact->rel->rd_rel->relkind == RELKIND_PARTITIONED_TABLE)
	{
		ledger->has_partition_triggers = partition_has_trigger(ledger);
		ledger->partitions_searched = true;
	}
	return ledger->has_insert_triggers || ledger->has_partition_triggers;
}

/*
 * Every unique index is an arbiter where PostgreSQL allows it, since a twin may
 * reach another one before the key's.  What BEFORE triggers did for a row that
 * turns out to be a duplicate must be undone.
 */
static bool
insert_if_absent(Fact *fact)
{
	const Ledger *ledger = fact->ledger;

	fact->on_conflict = ledger->has_deferrable ? on_key_conflict(ledger) : "ON CONFLICT DO NOTHING";
	if (has_early_triggers(fact))
		attempt_run(insert, fact);
	else
		(void) insert(fact);
	return fact->stored != NULL;
}

static void
compute_column(Relation rel, TupleTableSlot *slot, int i, EState *estate)
{
	Expr *expression = (Expr *) build_column_default(rel, i + 1);

	GetPerTupleExprContext(estate)->ecxt_scantuple = slot;
	if (expression != NULL)
		slot->tts_values[i] =
			ExecEvalExpr(ExecPrepareExpr(expression, estate), GetPerTupleExprContext(estate), &slot->tts_isnull[i]);
}

/*
 * ON CONFLICT does not tell which key the insert ended up with.  So we repeat its
 * steps: defaults, BEFORE triggers, generated columns.  The insert has proved our
 * right to, and returning false undoes what they did.
 */
static bool
work_out_key(void *arg)
{
	Fact *fact = arg;
	const Ledger *ledger = fact->ledger;
	Relation rel = fact->rel;
	EState *estate = CreateExecutorState();
	ResultRelInfo *info = makeNode(ResultRelInfo);
	TupleTableSlot *slot = ExecInitExtraTupleSlot(estate, ledger->desc, &TTSOpsVirtual);

	InitResultRelInfo(info, rel, 0, NULL, 0);
	memcpy(slot->tts_values, fact->values, ledger->desc->natts * sizeof(Datum));
	memcpy(slot->tts_isnull, fact->nulls, ledger->desc->natts * sizeof(bool));
	ExecStoreVirtualTuple(slot);
	for (int i = 0; i < ledger->desc->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(ledger->desc, i);

		if (!column->attisdropped && !column->attgenerated && !bms_is_member(i + 1, fact->given))
			compute_column(rel, slot, i, estate);
	}

	fact->key_known = !ledger->has_insert_triggers || ExecBRInsertTriggers(estate, info, slot);
	for (int i = 0; fact->key_known && i < ledger->nkeys; i++)
	{
		Form_pg_attribute column = ledger_key_column(ledger, i);
		int n = column->attnum - 1;

		if (column->attgenerated)
			compute_column(rel, slot, n, estate);
		fact->key_known = !slot->tts_isnull[n];
		if (fact->key_known)
			fact->key[i] = datumCopy(slot->tts_values[n], column->attbyval, column->attlen);
	}

	ExecResetTupleTable(estate->es_tupleTable, false);
	FreeExecutorState(estate);
	return false;
}

static bool
find_stored(Fact *fact)
{
	fact->stored = fact->key_known ? ledger_find(fact->ledger, fact->key, AS_CALLER) : NULL;
	return fact->stored != NULL;
}

/* Sets fact->stored, and says whether it is new. */
static bool
insert_or_find(Fact *fact)
{
	const Ledger *ledger = fact->ledger;

	/*
	 * Looking first spares a duplicate the triggers and the sequences.  But under
	 * SERIALIZABLE a miss would make the inserts of neighboring keys conflict.
	 */
	if ((!IsolationIsSerializable() || has_early_triggers(fact) || XactReadOnly) && find_stored(fact))
		return false;
	if (insert_if_absent(fact))
		return true;

	if (!fact->key_known || ledger->has_insert_triggers)
		attempt_run(work_out_key, fact);
	if (find_stored(fact))
		return false;

	/* Row security hides the row, or another constraint objects.  PostgreSQL's error says which. */
	fact->on_conflict = "";
	if (!insert(fact))
		ereport(ERROR,
				errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("a trigger on ledger table %s skipped the fact", ledger->name),
				errhint("Make the trigger raise an error or return the row."));
	return true;
}

/* By the type's own equality, or as JSON if it has none. */
static bool
is_as_stored(const Fact *fact, Form_pg_attribute column)
{
	Ledger *ledger = fact->ledger;
	const char *name = NameStr(column->attname);
	bool isnull;
	Datum stored = heap_getattr(fact->stored, column->attnum, ledger->desc, &isnull);
	Datum given = fact->values[column->attnum - 1];
	TypeCacheEntry *type;
	Jsonb *fields[2];

	if (isnull || fact->nulls[column->attnum - 1])
		return isnull == fact->nulls[column->attnum - 1];
	if (datum_image_eq(given, stored, column->attbyval, column->attlen))
		return true;

	type = lookup_type_cache(column->atttypid, TYPECACHE_EQ_OPR_FINFO);
	if (OidIsValid(type->eq_opr))
		return DatumGetBool(FunctionCall2Coll(&type->eq_opr_finfo, column->attcollation, given, stored));

	fields[0] = row_json(ledger, heap_form_tuple(ledger->desc, fact->values, fact->nulls));
	fields[1] = row_json(ledger, fact->stored);
	for (int i = 0; i < 2; i++)
		fields[i] = JsonbValueToJsonb(getKeyJsonValueFromContainer(&fields[i]->root, name, (int) strlen(name), NULL));
	return same_json(POINTER_VALUE(fields[0]), POINTER_VALUE(fields[1]));
}

static void
count_duplicate(const Fact *fact, const char *outcome)
{
	if (idem_log_duplicates)
		stats_duplicate("record",
						outcome,
						cstring_to_text(fact->ledger->name),
						cstring_to_text(ledger_describe_key(fact->ledger, fact->key)));
	else
		stats_count("record", outcome);
}

static void
check_same(const Fact *fact, Bitmapset *ignored)
{
	const Ledger *ledger = fact->ledger;

	for (int i = 0; i < ledger->nkeys; i++)
		ignored = bms_add_member(ignored, ledger->keys[i]);
	for (int n = -1; (n = bms_next_member(fact->given, n)) >= 0;)
	{
		Form_pg_attribute column = TupleDescAttr(ledger->desc, n - 1);

		if (bms_is_member(n, ignored) || is_as_stored(fact, column))
			continue;
		count_duplicate(fact, "key_mismatch");
		ereport(ERROR,
				errcode(ERRCODE_KEY_MISMATCH),
				errmsg("key_mismatch: the stored fact has a different value in column \"%s\"", NameStr(column->attname)),
				errdetail("Key %s is already in %s, with a different value of \"%s\".",
						  ledger_describe_key(ledger, fact->key),
						  ledger->name,
						  NameStr(column->attname)),
				errhint("Use a new key for a new fact, or list the column in \"ignore\" if it may differ."),
				errtablecol(fact->rel, n));
	}
}

IDEM_FUNCTION(record, 3)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, 0, "tbl"));
	Jsonb *json = check_numbers(DatumGetJsonbP(arg_required(fcinfo, 1, "fact")), "fact");
	ArrayType *ignore = DatumGetArrayTypeP(arg_required(fcinfo, 2, "ignore"));
	Fact fact = {.ledger = ledger_get(relid), .context = CurrentMemoryContext};
	Bitmapset *ignored = ignored_columns(fact.ledger, ignore);
	const char *outcome = "new";
	Jsonb *stored;

	check_size(VARSIZE(json) - VARHDRSZ, MAX_BODY_BYTES, "fact");
	fact.rel = table_open(relid, NoLock);
	fact.given = given_columns(fact.ledger, json);
	read_values(&fact, json);
	fact.key_known = read_key(&fact);

	if (insert_or_find(&fact))
		stats_count("record", outcome);
	else
	{
		outcome = "replay";
		check_same(&fact, ignored);
		confirm_earlier_work();
		count_duplicate(&fact, outcome);
	}
	stored = row_json(fact.ledger, fact.stored);
	table_close(fact.rel, NoLock);
	return result_row(fcinfo, STRING_VALUE(outcome), POINTER_VALUE(stored));
}

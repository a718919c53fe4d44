/*-------------------------------------------------------------------------
 *
 * exclusion.c
 *	  Keeps a key from being in two ledger tables.
 *
 * After inserting a row, a transaction locks its key until the end, and then
 * looks for it in the other table, with a fresh snapshot.  Whoever gets the lock
 * second sees the other's committed row, at any isolation level.  A row that is
 * not committed can be ignored, since its inserter has yet to get the lock.
 *
 * The lock is a row of exclusion_store, deleted as soon as it is inserted: the
 * unique index still makes others wait for us.  Unlike the lock manager, it has
 * room for the million keys of a COPY.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_trigger.h"
#include "common/hashfn.h"
#include "utils/lsyscache.h"
#include "utils/rls.h"
#include "utils/ruleutils.h"
#include "utils/snapmgr.h"
#include "utils/typcache.h"

#include "call/errors.h"
#include "call/function.h"
#include "guard/guard.h"
#include "guard/restore.h"
#include "ledgers/exclusion_shard.h"
#include "ledgers/ledger.h"
#include "store/store.h"
#include "util/compat.h"
#include "util/user.h"

static StoreTable lock_table = {
	.name = "exclusion_store",
	.nkeys = 1,
	.columns = {{"hash", INT8OID}},
};

/* What one trigger needs for every row. */
typedef struct Exclusion
{
	Oid table;							/* the ledger table, of which the trigger's may be a partition */
	AttrNumber columns[INDEX_MAX_KEYS]; /* as the trigger's table numbers them */
	Oid types[INDEX_MAX_KEYS];
	Oid other_types[INDEX_MAX_KEYS];
	List *locks; /* the tables for whose sake this trigger locks the key */
} Exclusion;

static Oid
key_type(const Ledger *ledger, int i)
{
	Oid type = getBaseType(ledger_key_column(ledger, i)->atttypid);

	return type == VARCHAROID ? TEXTOID : type;
}

static bool
is_integer(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID;
}

/* The collation, if it makes different bytes equal. */
static Oid
loose_collation(const Ledger *ledger, int i)
{
	Oid collation = ledger_key_column(ledger, i)->attcollation;

	return OidIsValid(collation) && !get_collation_isdeterministic(collation) ? collation : InvalidOid;
}

/* Equal keys must hash alike in both tables. */
static void
check_comparable(const Ledger *a, const Ledger *b)
{
	bool alike = (a->nkeys == b->nkeys);

	for (int i = 0; alike && i < a->nkeys; i++)
		alike = (key_type(a, i) == key_type(b, i) || (is_integer(key_type(a, i)) && is_integer(key_type(b, i)))) &&
				loose_collation(a, i) == loose_collation(b, i);
	if (!alike)
		ereport(ERROR,
				errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the keys of ledger tables %s and %s cannot be compared", a->name, b->name),
				errhint("Use key columns of the same types and collations, in the same order."));
}

/* Half an exclusion protects nothing. */
static void
check_mutual(Oid table, Oid other)
{
	Relation rel = table_open(other, AccessShareLock);
	bool mutual = false;
	ListCell *lc;

	foreach(lc, guard_triggers(rel, EXCLUSION_GUARD))
		mutual |= ((Trigger *) lfirst(lc))->tgconstrrelid == table;
	if (!mutual)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table \"%s\" has no trigger for its exclusion with table \"%s\"",
					   RelationGetRelationName(rel),
					   get_rel_name(table)),
				errhint("Call idem.add_exclusion() again."),
				errtable(rel));
	table_close(rel, NoLock);
}

/*
 * Each pair of tables has a lock of its own for a key.  The first trigger to fire
 * takes them all, in order of OID, so that three rivals cannot deadlock.
 */
static List *
tables_to_lock(Relation rel, const Trigger *self)
{
	List *tables = NIL;
	ListCell *lc;

	foreach(lc, guard_triggers(rel, EXCLUSION_GUARD))
	{
		const Trigger *trigger = lfirst(lc);

		if (trigger->tgenabled == self->tgenabled && strcmp(trigger->tgname, self->tgname) < 0)
			return NIL;
		tables = lappend_oid(tables, trigger->tgconstrrelid);
	}

	foreach(lc, tables)
		lfirst_oid(lc) = exclusion_partner(rel, lfirst_oid(lc)).other;
	list_sort(tables, list_oid_cmp);
	return tables;
}

static void *
build_exclusion(Relation rel, const Trigger *trigger, Watch *watch)
{
	Exclusion *exclusion = MemoryContextAlloc(watch->context, sizeof(Exclusion));
	Partner partner = exclusion_partner(rel, trigger->tgconstrrelid);
	const Ledger *ledger = ledger_get(guard_table(rel));
	const Ledger *other = ledger_get(partner.other);
	MemoryContext caller;
	List *locks;

	watch_relation(watch, trigger->tgconstrrelid);
	watch_relation(watch, partner.self);
	watch_relation(watch, partner.other);
	check_comparable(ledger, other);
	check_mutual(partner.self, other->relid);
	exclusion->table = ledger->relid;
	for (int i = 0; i < ledger->nkeys; i++)
	{
		exclusion->columns[i] = get_attnum(RelationGetRelid(rel), NameStr(ledger_key_column(ledger, i)->attname));
		exclusion->types[i] = key_type(ledger, i);
		exclusion->other_types[i] = key_type(other, i);
	}
	locks = tables_to_lock(rel, trigger);
	caller = MemoryContextSwitchTo(watch->context);
	exclusion->locks = list_copy(locks);
	MemoryContextSwitchTo(caller);
	return exclusion;
}

/* A type that cannot be hashed is left out, which like any collision only causes a wait. */
static uint64
hash_key(const Ledger *ledger, const Exclusion *exclusion, const Datum *key)
{
	uint64 hash = 0;

	for (int i = 0; i < ledger->nkeys; i++)
	{
		TypeCacheEntry *type = lookup_type_cache(exclusion->types[i], TYPECACHE_HASH_EXTENDED_PROC_FINFO);

		if (OidIsValid(type->hash_extended_proc))
			hash = DatumGetUInt64(FunctionCall2Coll(&type->hash_extended_proc_finfo,
													ledger_key_column(ledger, i)->attcollation,
													key[i],
													UInt64GetDatum(hash)));
	}
	return hash;
}

static void
lock_key(uint64 hash, Oid table, Oid other)
{
	Oid pair[2] = {Min(table, other), Max(table, other)};
	Row row;

	row_init(&row, &lock_table);
	row.columns[0] = BIGINT_VALUE((int64) hash_bytes_extended((const unsigned char *) pair, sizeof(pair), hash));
	(void) store_lock_or_insert(&row);
	store_delete(&row);
}

/* Converts between integer types.  False if the value does not fit, and so cannot be in the other table. */
static bool
convert(Datum *value, Oid from, Oid to)
{
	int64 number;

	if (from == to)
		return true;
	number = from == INT2OID ? DatumGetInt16(*value) : (from == INT4OID ? DatumGetInt32(*value) : DatumGetInt64(*value));
	*value = to == INT8OID ? Int64GetDatum(number) : Int32GetDatum((int32) number);
	return to == INT8OID || number == (to == INT4OID ? (int32) number : (int16) number);
}

static bool
is_in_other(const Exclusion *exclusion, const Datum *key, Ledger *other)
{
	Datum other_key[INDEX_MAX_KEYS];

	for (int i = 0; i < other->nkeys; i++)
	{
		other_key[i] = key[i];
		if (!convert(&other_key[i], exclusion->types[i], exclusion->other_types[i]))
			return false;
	}
	return ledger_find(other, other_key, AS_GUARD) != NULL;
}

/* A partition's statement trigger is its own, and so does wait for its data. */
static bool
is_being_restored(Relation rel)
{
	ListCell *lc;

	if (!restore_is_loading(rel))
		return false;
	foreach(lc, guard_triggers(rel, LEDGER_GUARD))
		if (!TRIGGER_FOR_ROW(((Trigger *) lfirst(lc))->tgtype))
			return false;
	return true;
}

IDEM_FUNCTION(exclusion_guard, 0)
{
	TriggerData *data = guard_called(fcinfo);
	TriggerEvent event = data->tg_event;
	const Exclusion *exclusion;
	const Ledger *ledger;
	Ledger *other;
	Datum key[INDEX_MAX_KEYS] = {0};
	ListCell *lc;

	if (!TRIGGER_FIRED_AFTER(event) || !TRIGGER_FIRED_FOR_ROW(event) || !TRIGGER_FIRED_BY_INSERT(event) ||
		!OidIsValid(data->tg_trigger->tgconstrrelid) || data->tg_trigger->tgqual != NULL)
		guard_misfired(data->tg_trigger);
	if (is_being_restored(data->tg_relation))
		return PointerGetDatum(NULL);

	/* Locking the other table brings in any news of it, so that comes first. */
	other = ledger_get(data->tg_trigger->tgconstrrelid);
	exclusion = guard_cached(data->tg_relation, data->tg_trigger, build_exclusion);
	ledger = ledger_get(exclusion->table);
	for (int i = 0; i < ledger->nkeys; i++)
	{
		bool isnull;

		key[i] = slot_getattr(data->tg_trigslot, exclusion->columns[i], &isnull);
		if (isnull)
			guard_misfired(data->tg_trigger);
	}

	foreach(lc, exclusion->locks)
		lock_key(hash_key(ledger, exclusion, key), ledger->relid, lfirst_oid(lc));
	if (is_in_other(exclusion, key, other))
	{
		char *described = ledger_describe_key(ledger, key);

		guard_count_refusal("exclusion", "exclusive_fact", data->tg_relation, described);
		ereport(ERROR,
				errcode(ERRCODE_EXCLUSIVE_FACT),
				errmsg("exclusive_fact: the key is already in ledger table \"%s\"", get_rel_name(other->relid)),
				errdetail("Key %s cannot also be in \"%s\".", described, get_rel_name(ledger->relid)),
				errhint("Do not retry.  An exclusion allows a key in only one of its tables."),
				guard_errtable(data->tg_relation, InvalidAttrNumber));
	}
	return PointerGetDatum(NULL);
}

static void
check_sees_all(Oid relid)
{
	if (check_enable_rls(relid, InvalidOid, true) == RLS_ENABLED)
		ereport(ERROR,
				errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
				errmsg("row security hides rows of \"%s\" from the check of an exclusion", get_rel_name(relid)),
				errhint("Run the command as a role that owns both tables."));
}

/*
 * Raises exclusive_fact if "part", which is the ledger table or a partition of
 * it, shares a key with the other.  The caller has locked writers out of both.
 */
void
exclusion_check_tables(Oid relid, Oid other_id, Oid part)
{
	const Ledger *ledger = ledger_get(relid);
	const Ledger *other = ledger_get(other_id);
	Datum key[INDEX_MAX_KEYS] = {0};
	StringInfoData sql;
	SPIPlanPtr plan;
	SavedUser saved_user;

	check_comparable(ledger, other);
	exclusion_check_colocated(ledger, other);
	initStringInfo(&sql);
	appendStringInfo(&sql,
					 "SELECT %s FROM %s p WHERE EXISTS (SELECT FROM %s t",
					 guard_column_names(ledger->relid, ledger->keys, ledger->nkeys),
					 guard_table_name(part),
					 other->name);
	for (int i = 0; i < ledger->nkeys; i++)
	{
		Oid collation = ledger_key_column(other, i)->attcollation;
		const char *column = psprintf("p.%s", quote_identifier(NameStr(ledger_key_column(ledger, i)->attname)));

		if (is_integer(key_type(ledger, i)))
			appendStringInfo(&sql,
							 " %s t.%s OPERATOR(pg_catalog.=) %s",
							 i == 0 ? "WHERE" : "AND",
							 quote_identifier(NameStr(ledger_key_column(other, i)->attname)),
							 column);
		else
			ledger_append_equal(&sql, other, i, column, ledger_key_column(ledger, i)->atttypid);
		if (OidIsValid(collation))
			appendStringInfo(&sql, " COLLATE %s", generate_collation_name(collation));
	}
	appendStringInfoChar(&sql, ')');

	SPI_connect();
	saved_user = switch_user(GetUserId(), SECURITY_NOFORCE_RLS);
	check_sees_all(part);
	check_sees_all(other_id);
	plan = SPI_prepare(sql.data, 0, NULL);
	if (SPI_execute_snapshot(plan, NULL, NULL, GetLatestSnapshot(), NULL, false, false, 1) < 0)
		elog(ERROR, "SPI_execute_snapshot failed");
	if (SPI_processed > 0)
	{
		bool nulls[INDEX_MAX_KEYS];

		heap_deform_tuple(SPI_tuptable->vals[0], SPI_tuptable->tupdesc, key, nulls);
		ereport(ERROR,
				errcode(ERRCODE_EXCLUSIVE_FACT),
				errmsg("exclusive_fact: tables \"%s\" and \"%s\" share a key", get_rel_name(part), get_rel_name(other_id)),
				errdetail("Key %s is in both tables.", ledger_describe_key(ledger, key)),
				errhint("Delete the incorrect row from one of the tables first."));
	}
	restore_user(saved_user);
	SPI_finish();
}

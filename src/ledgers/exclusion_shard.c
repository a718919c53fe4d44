/*-------------------------------------------------------------------------
 *
 * exclusion_shard.c
 *	  Exclusions between tables that Citus distributes.
 *
 * Citus copies a trigger to each shard, but its FROM still names the whole other
 * table.  If both tables are colocated by the same part of their keys, equal keys
 * are in two shards on one node, and the exclusion is a local one between those.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "guard/guard.h"
#include "ledgers/exclusion_shard.h"
#include "store/citus.h"
#include "store/latest.h"

/* The queries run as the owner of this table. */
static StoreTable lock_table = {.name = "exclusion_store"};

static StoreQuery distribution_query = {
	.table = &lock_table,
	.sql = "SELECT colocationid, CASE partmethod WHEN 'h' THEN column_to_column_name(logicalrelid, partkey) END "
		   "FROM pg_dist_partition WHERE logicalrelid = $1",
	.argtypes = {REGCLASSOID},
};

/* If $1 is a shard: its table, and the shard of $2 for the same values, if that is on this node. */
static StoreQuery shard_query = {
	.table = &lock_table,
	.sql = "SELECT s.logicalrelid, "
		   "  (SELECT to_regclass(shard_name(o.logicalrelid, o.shardid, false)) FROM pg_dist_shard o "
		   "   WHERE o.logicalrelid = $2 AND o.shardminvalue = s.shardminvalue) "
		   "FROM pg_dist_shard s "
		   "WHERE s.shardid = substring($1::text FROM '_([0-9]{1,18})\"?$')::bigint "
		   "  AND to_regclass(shard_name(s.logicalrelid, s.shardid, false)) = $1",
	.argtypes = {REGCLASSOID, REGCLASSOID},
};

static const Row *
first_row(StoreQuery *query, Oid a, Oid b)
{
	List *rows = store_query_latest(query, (NullableDatum[]){VALUE(ObjectIdGetDatum(a)), VALUE(ObjectIdGetDatum(b))});

	return rows == NIL ? NULL : linitial(rows);
}

/* The same for two tables exactly if they keep equal keys together.  Zero if Citus does not manage it. */
static int64
placement_of(const Ledger *ledger)
{
	const Row *row = first_row(&distribution_query, ledger->relid, InvalidOid);

	if (row == NULL)
		return 0;
	for (int i = 0; !row_is_null(row, 1) && i < ledger->nkeys; i++)
		if (namestrcmp(&ledger_key_column(ledger, i)->attname, text_to_cstring(row_bytes(row, 1))) == 0)
			return (int64) row_int(row, 0) * INDEX_MAX_KEYS + i;
	return -(int64) ledger->relid;
}

static void
report_not_colocated(Oid a, Oid b)
{
	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("an exclusion requires tables \"%s\" and \"%s\" to be colocated", get_rel_name(a), get_rel_name(b)),
			errhint("Distribute both tables by corresponding key columns, with colocate_with."));
}

void
exclusion_check_colocated(const Ledger *a, const Ledger *b)
{
	if (citus_is_installed() && placement_of(a) != placement_of(b))
		report_not_colocated(a->relid, b->relid);
}

/* The tables may have been distributed since the exclusion was added, so we check again. */
Partner
exclusion_partner(Relation rel, Oid other)
{
	Partner partner = {other, guard_table(rel)};
	const Row *shard;

	if (!citus_is_installed())
		return partner;
	shard = first_row(&shard_query, partner.self, partner.other);
	if (shard != NULL)
		partner.self = DatumGetObjectId(shard->columns[0].value);
	exclusion_check_colocated(ledger_get(partner.self), ledger_get(partner.other));

	if (shard != NULL && row_is_null(shard, 1))
		report_not_colocated(partner.self, partner.other);
	if (shard != NULL)
		partner.other = DatumGetObjectId(shard->columns[1].value);
	return partner;
}

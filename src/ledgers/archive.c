/*-------------------------------------------------------------------------
 *
 * archive.c
 *	  Keeps a ledger table from accepting the facts of a detached or dropped partition again.
 *
 * Once a partition has left, a duplicate of one of its facts fits no partition, and its
 * INSERT fails.  To keep it so, the parent gets a marker with the partition's bound, and
 * may get no partition that overlaps it.  A marker is a trigger that does nothing, so
 * that it is dumped and dropped with its table.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/partition.h"
#include "catalog/pg_inherits.h"
#include "optimizer/optimizer.h"
#include "parser/parse_utilcmd.h"
#include "parser/parser.h"
#include "partitioning/partbounds.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "call/function.h"
#include "guard/install.h"
#include "ledgers/archive.h"
#include "util/compat.h"
#include "util/settings.h"

#define MARKER_FUNCTION "_archive_marker"

static List *
get_markers(Oid relid)
{
	return guard_installed(&(Guard){.table = relid, .function = MARKER_FUNCTION});
}

/* Returns the partition's bound as SQL that any session reads alike, or NULL if it has none. */
char *
archive_format_bound(Oid partition)
{
	HeapTuple tuple = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(partition));
	bool isnull = true;
	Datum bound = tuple ? SysCacheGetAttr(RELOID, tuple, Anum_pg_class_relpartbound, &isnull) : 0;
	int guc_level;

	if (isnull)
		return NULL;
	guc_level = NewGUCNestLevel();
	pin_setting("DateStyle", "ISO");
	pin_setting("IntervalStyle", "iso_8601");
	pin_setting("extra_float_digits", "1");
	bound = OidFunctionCall2(F_PG_GET_EXPR_PG_NODE_TREE_OID, bound, ObjectIdGetDatum(InvalidOid));
	AtEOXact_GUC(true, guc_level);
	return TextDatumGetCString(bound);
}

static PartitionBoundSpec *
parse_bound(Relation parent, const char *bound)
{
	char *sql = psprintf("CREATE TABLE t PARTITION OF t %s", bound);
	const RawStmt *parsed = linitial(raw_parser(sql, RAW_PARSE_DEFAULT));

	return transformPartitionBound(
		make_parsestate(NULL), parent, castNode(CreateStmt, parsed->stmt)->partbound);
}

static PartitionBoundSpec *
get_marker_bound(Relation parent, const Trigger *marker)
{
	if (marker->tgnargs != 1)
		guard_misfired(marker);
	return parse_bound(parent, marker->tgargs[0]);
}

void
archive_add_marker(Oid parent, const char *bound)
{
	const char *name;
	int number = 0;

	do
		name = psprintf("idem_archive_%d", ++number);
	while (OidIsValid(get_trigger_oid(parent, name, true)));
	guard_create_trigger(psprintf("CREATE TRIGGER %s BEFORE TRUNCATE ON t EXECUTE FUNCTION f(%s)",
								  name,
								  quote_literal_cstr(bound)),
						 parent,
						 guard_function(MARKER_FUNCTION));
}

bool
archive_has_markers(Oid relid)
{
	return get_markers(relid) != NIL;
}

/* Covers the partitions too. */
void
archive_remove_markers(Oid relid)
{
	ListCell *table;
	ListCell *marker;

	foreach(table, find_all_inheritors(relid, NoLock, NULL))
	{
		foreach(marker, get_markers(lfirst_oid(table)))
			guard_delete_trigger(lfirst(marker));
	}
}

/* Returns true unless the bounds are provably disjoint. */
static bool
may_overlap(Relation parent, PartitionBoundSpec *a, PartitionBoundSpec *b)
{
	return a->is_default || b->is_default ||
		   !predicate_refuted_by(get_qual_from_partbound(parent, a), get_qual_from_partbound(parent, b), false);
}

/*
 * Raises 0A000 if a partition that was just created or attached could accept an archived
 * fact.  One that has facts, and the bound of a marker, is that archive coming back.
 */
void
archive_check_partition(Oid partition, Oid parent_id, bool has_facts)
{
	List *markers = get_markers(parent_id);
	Relation parent = table_open(parent_id, NoLock);
	PartitionBoundSpec *bound = parse_bound(parent, archive_format_bound(partition));
	bool is_archive = false;
	ListCell *lc;

	foreach(lc, markers)
	{
		if (has_facts && equal(bound, get_marker_bound(parent, lfirst(lc))))
		{
			guard_delete_trigger(lfirst(lc));
			markers = foreach_delete_current(markers, lc);
			is_archive = true;
		}
	}
	foreach(lc, is_archive && !bound->is_default ? NIL : markers)
	{
		const Trigger *marker = lfirst(lc);

		if (may_overlap(parent, bound, get_marker_bound(parent, marker)))
			ereport(ERROR,
					errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("partition \"%s\" could accept facts that were archived from ledger table \"%s\"",
						   get_rel_name(partition),
						   RelationGetRelationName(parent)),
					errdetail("The archived partition had the bound %s.", marker->tgargs[0]),
					errhint("Attach the archived partition again.  To allow its keys to be stored "
							"again, drop trigger \"%s\" on \"%s\".",
							marker->tgname,
							RelationGetRelationName(parent)));
	}
	table_close(parent, NoLock);
}

/*
 * Raises 0A000 for a new default partition while DETACH CONCURRENTLY hides another, which
 * gets its marker only when that command completes.  PostgreSQL rejects any other overlap.
 */
void
archive_check_pending_detach(Oid partition, Oid parent)
{
	bool has_pending = false;

	if (get_default_partition_oid(parent) != partition)
		return;
	(void) find_inheritance_children_extended(parent, false, NoLock, &has_pending, NULL);
	if (has_pending)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot add default partition \"%s\" to ledger table \"%s\"",
					   get_rel_name(partition),
					   get_rel_name(parent)),
				errdetail("It would accept the facts of a partition that is pending detach."),
				errhint("Use a partition with a bound instead."));
}

IDEM_FUNCTION(archive_marker, 0)
{
	(void) guard_called(fcinfo);
	return PointerGetDatum(NULL);
}

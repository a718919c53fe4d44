/*-------------------------------------------------------------------------
 *
 * scan.c
 *	  Ordered scans of an index, on both of the store's routes.
 *
 * The direct route jumps over dead entries with a bookmark.  SQL cannot see the
 * uncommitted rows that a bookmark must keep, so that route relies on VACUUM.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/relation.h"
#include "access/subtrans.h"
#include "access/table.h"
#include "access/tableam.h"
#include "access/xact.h"
#include "catalog/pg_collation_d.h"
#include "common/hashfn.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "queue/bookmark.h"
#include "queue/scan.h"
#include "store/route.h"
#include "util/compat.h"

#define FIRST_PAGE_ROWS 4

typedef struct OrderedScan
{
	StoreIndex *index;
	const Row *prefix;
	ScanDirection direction;
	int64 up_to;
	ScanVisitor visit;
	void *arg;
	int64 greatest; /* of the values that it has met */

	/* The direct route only */
	BookmarkId id;
	IndexScanDesc desc;
	TupleTableSlot *slot;
	Snapshot latest;
	Extent alive; /* what it has passed that is, or may yet be, a row */
} OrderedScan;

typedef struct LastEntry
{
	const StoreIndex *index;
	Row *row;
	bool found;
} LastEntry;

static BookmarkId
bookmark_id(const StoreIndex *index, const Row *row)
{
	uint64 hash = hash_bytes_extended((const unsigned char *) index->name, strlen(index->name), MyDatabaseId);

	for (int i = 0; i < index->nprefix; i++)
	{
		text *value = row_bytes(row, index->columns[i]);

		hash = hash_bytes_extended((const unsigned char *) VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value), hash);
	}
	return (BookmarkId){index->nprefix - 1, hash};
}

/* In an index with no tiebreak column, the value is its own tiebreak. */
static int
get_tiebreak_column(const StoreIndex *index)
{
	return index->tiebreak == NO_TIEBREAK ? index->columns[index->nprefix] : index->tiebreak;
}

static Position
get_row_position(const StoreIndex *index, const Row *row)
{
	return (Position){row_bigint(row, index->columns[index->nprefix]),
					  row_bigint(row, get_tiebreak_column(index))};
}

static Position
get_slot_position(const StoreIndex *index, TupleTableSlot *slot)
{
	bool isnull;
	Datum value = slot_getattr(slot, index->columns[index->nprefix] + 1, &isnull);
	Datum tiebreak = slot_getattr(slot, get_tiebreak_column(index) + 1, &isnull);

	return (Position){DatumGetInt64(value), DatumGetInt64(tiebreak)};
}

/* Its parameters are the prefix, the two bounds and the limit. */
static StoreQuery *
page_query(StoreIndex *index, bool descending)
{
	StoreQuery *query = &index->queries[descending];
	const StoreColumn *columns = index->table->columns;
	int n = index->nprefix;
	const char *order = quote_identifier(columns[index->columns[n]].name);
	const char *direction = descending ? "DESC" : "ASC";
	StringInfoData sql;

	if (query->sql != NULL)
		return query;

	initStringInfo(&sql);
	appendStringInfo(&sql, "SELECT %s, %s FROM idem.%s WHERE %s",
					 columns[index->key].name, order, index->table->name, index->predicate);
	for (int i = 0; i < n; i++)
	{
		appendStringInfo(&sql, " AND %s = $%d", columns[index->columns[i]].name, i + 1);
		query->argtypes[i] = TEXTOID;
	}
	appendStringInfo(&sql, " AND %s BETWEEN $%d AND $%d ORDER BY 2 %s",
					 order, n + 1, n + 2, direction);
	if (index->tiebreak != NO_TIEBREAK)
		appendStringInfo(&sql, ", %s %s", columns[index->tiebreak].name, direction);
	appendStringInfo(&sql, " LIMIT $%d", n + 3);
	query->argtypes[n] = query->argtypes[n + 1] = columns[index->columns[n]].type;
	query->argtypes[n + 2] = INT8OID;
	query->table = index->table;
	query->sql = MemoryContextStrdup(TopMemoryContext, sql.data);
	return query;
}

/* A page gives only keys, since most of its rows may not be needed.  False if the visitor has had enough. */
static bool
visit_entry(OrderedScan *scan, const Row *entry)
{
	const StoreIndex *index = scan->index;
	bool all_key = index->table->nkeys == index->table->state->ncolumns;
	Row row;

	row_init(&row, index->table);
	for (int i = 0; i < index->nprefix; i++)
		row.columns[index->columns[i]] = scan->prefix->columns[index->columns[i]];
	row.columns[index->key] = entry->columns[0];
	row.columns[index->columns[index->nprefix]] = entry->columns[1];
	scan->greatest = Max(scan->greatest, row_bigint(entry, 1));
	return !(all_key || store_fetch(&row, STORE_READ)) || scan->visit(&row, scan->arg);
}

/* Each page starts at the last one's last value, and is longer, so ties cannot hold it up. */
static void
scan_by_sql(OrderedScan *scan, Relation rel)
{
	bool descending = ScanDirectionIsBackward(scan->direction);
	StoreQuery *query = page_query(scan->index, descending);
	int n = scan->index->nprefix;
	NullableDatum args[SCAN_MAX_PREFIX + 3];

	for (int i = 0; i < n; i++)
		args[i] = scan->prefix->columns[scan->index->columns[i]];
	args[n] = BIGINT_VALUE(PG_INT64_MIN);
	args[n + 1] = BIGINT_VALUE(scan->up_to);

	for (int64 limit = FIRST_PAGE_ROWS;; limit *= 2)
	{
		List *page;
		ListCell *lc;

		args[n + 2] = BIGINT_VALUE(limit);
		page = run_query(rel, query, args, GetLatestSnapshot());
		foreach(lc, page)
		{
			const Row *entry = lfirst(lc);

			if (!visit_entry(scan, entry))
				return;
			args[n + descending] = entry->columns[1];
		}
		if (list_length(page) < limit)
			return;
	}
}

/*
 * Is the row version in the slot one to visit?  If not, this notes it in the next
 * bookmark, should a commit or a rollback still be able to make it one.
 */
static bool
classify_version(OrderedScan *scan, Relation rel, Position position)
{
	HeapTupleHeader tuple = ExecFetchSlotHeapTuple(scan->slot, false, NULL)->t_data;
	bool visible = table_tuple_satisfies_snapshot(rel, scan->slot, scan->latest);
	SnapshotData dirty;

	if (visible)
		scan->greatest = Max(scan->greatest, position.value);
	if (visible && (!scan->index->eager || (tuple->t_infomask & HEAP_XMAX_INVALID)))
		return true;

	InitDirtySnapshot(dirty);
	if (!table_tuple_satisfies_snapshot(rel, scan->slot, &dirty))
	{
		/* It is gone for good, unless we deleted it ourselves. */
		if (!TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetUpdateXid(tuple)))
			return false;
		bookmark_rewind_on_abort(scan->id, position);
		if (!scan->index->eager)
			extent_add_pending(&scan->alive, (Pending){GetTopTransactionId(), true, position});
	}
	else if (TransactionIdIsValid(dirty.xmin))
		extent_add_pending(&scan->alive,
						   (Pending){SubTransGetTopmostTransaction(dirty.xmin), false, position});
	else if (!visible)
		extent_add(&scan->alive, position);
	else if (TransactionIdIsValid(dirty.xmax)) /* a savepoint's rollback also brings it back */
		extent_add_pending(&scan->alive, (Pending){dirty.xmax, false, position});
	else
		return true;
	return false;
}

/*
 * Can many entries share the value of this bound?  A value that equals its tiebreak
 * came from the clock.
 */
static bool
is_among_ties(Position bound)
{
	return bound.tiebreak != bound.value && bound.tiebreak != PG_INT64_MIN &&
		   bound.tiebreak != PG_INT64_MAX;
}

/*
 * Restarts the index scan on a range that contains the given one.  A B-tree applies
 * bounds on the tiebreak only under an equality on the value.
 */
static void
start_range(OrderedScan *scan, Span range)
{
	ScanKeyData keys[SCAN_MAX_PREFIX + 3];
	int n = scan->index->nprefix;
	bool is_time = scan->index->table->columns[scan->index->columns[n]].type == TIMESTAMPTZOID;

	for (int i = 0; i < n; i++)
		ScanKeyInit(&keys[i], i + 1, BTEqualStrategyNumber, F_TEXTEQ,
					scan->prefix->columns[scan->index->columns[i]].value);
	if (is_among_ties(range.first) || is_among_ties(range.last))
	{
		Assert(is_time && range.first.value == range.last.value);
		ScanKeyInit(&keys[n], n + 1, BTEqualStrategyNumber, F_TIMESTAMPTZ_EQ,
					Int64GetDatum(range.first.value));
		ScanKeyInit(&keys[n + 1], n + 2, BTGreaterEqualStrategyNumber, F_TIMESTAMPTZ_GE,
					Int64GetDatum(range.first.tiebreak));
		ScanKeyInit(&keys[n + 2], n + 2, BTLessEqualStrategyNumber, F_TIMESTAMPTZ_LE,
					Int64GetDatum(range.last.tiebreak));
	}
	else
	{
		ScanKeyInit(&keys[n], n + 1, BTGreaterEqualStrategyNumber,
					is_time ? F_TIMESTAMPTZ_GE : F_INT8GE, Int64GetDatum(range.first.value));
		ScanKeyInit(&keys[n + 1], n + 1, BTLessEqualStrategyNumber,
					is_time ? F_TIMESTAMPTZ_LE : F_INT8LE, Int64GetDatum(range.last.value));
		keys[n + 2] = keys[n + 1]; /* the number of keys cannot change in a rescan */
	}
	index_rescan(scan->desc, keys, n + 3, NULL, 0);
}

/* Returns false if the visitor ended the scan.  The slot keeps the row's page pinned meanwhile. */
static bool
visit_version(OrderedScan *scan, Relation rel)
{
	Row row;

	row_init(&row, scan->index->table);
	row_from_tuple(&row, ExecFetchSlotHeapTuple(scan->slot, false, NULL), RelationGetDescr(rel));
	row.tid = scan->slot->tts_tid;
	return scan->visit(&row, scan->arg);
}

/* Returns false if the visitor ended the scan. */
static bool
scan_range(OrderedScan *scan, Relation rel, Span range)
{
	if (position_precedes(range.last, range.first))
		return true;

	start_range(scan, range);
	while (index_getnext_slot(scan->desc, scan->direction, scan->slot))
	{
		Position position = get_slot_position(scan->index, scan->slot);

		CHECK_FOR_INTERRUPTS();
		if (position_precedes(position, range.first) || position_precedes(range.last, position) ||
			!classify_version(scan, rel, position))
			continue;
		if (!visit_version(scan, rel))
		{
			scan->alive.frontier = position;
			return false;
		}
		extent_add(&scan->alive, position);
	}
	return true;
}

/* Scans the ties at either end of the span as ranges of their own. */
static bool
scan_span(OrderedScan *scan, Relation rel, Span span)
{
	if (span.last.value > scan->up_to)
		span.last = (Position){scan->up_to, PG_INT64_MAX};

	if (span.first.value < span.last.value && is_among_ties(span.first))
	{
		Assert(ScanDirectionIsForward(scan->direction));
		if (!scan_range(scan, rel, (Span){span.first, {span.first.value, PG_INT64_MAX}}))
			return false;
		span.first = (Position){span.first.value + 1, PG_INT64_MIN};
	}
	if (span.first.value < span.last.value && is_among_ties(span.last))
	{
		if (!scan_range(scan, rel, (Span){span.first, {span.last.value - 1, PG_INT64_MAX}}))
			return false;
		span.first = (Position){span.last.value, PG_INT64_MIN};
	}
	return scan_range(scan, rel, span);
}

static void
scan_extent(OrderedScan *scan, Relation rel, const Extent *extent)
{
	Span tail = {extent->frontier, LAST_POSITION};

	for (int i = 0; i <= extent->nspans; i++)
	{
		int n = ScanDirectionIsForward(scan->direction) ? i : extent->nspans - i;

		if (!scan_span(scan, rel, n < extent->nspans ? extent->spans[n] : tail))
			return;
	}
	scan->alive.frontier = (Position){scan->up_to, PG_INT64_MIN};
}

/*
 * The index gives every version that is not yet dead to all, and we judge each.
 * That also takes no predicate lock, which would make neighbors conflict.
 */
static void
scan_directly(OrderedScan *scan, Relation rel, Relation index)
{
	bool forward = ScanDirectionIsForward(scan->direction);
	SnapshotData not_dead;
	Bookmark bookmark;

	scan->id = bookmark_id(scan->index, scan->prefix);
	bookmark_open(&bookmark, scan->id, rel->rd_rel->relfilenode, forward);

	scan->latest = RegisterSnapshot(GetLatestSnapshot());
	extent_review_pending(&bookmark.extent, &scan->alive);
	InitNonVacuumableSnapshot(not_dead, GlobalVisTestFor(rel));
	scan->slot = table_slot_create(rel, NULL);
	scan->desc = index_beginscan(rel, index, &not_dead, NULL, scan->index->nprefix + 3, 0, SO_NONE);

	scan_extent(scan, rel, &bookmark.extent);
	if (forward)
		bookmark_save(&bookmark, &scan->alive);

	index_endscan(scan->desc);
	ExecDropSingleTupleTableSlot(scan->slot);
	UnregisterSnapshot(scan->latest);
}

/* NULL unless the index is there as we declared it. */
static Relation
open_index(const StoreIndex *index, Relation rel)
{
	Relation found = try_relation_open(get_relname_relid(index->name, RelationGetNamespace(rel)), AccessShareLock);
	Form_pg_index form = found ? found->rd_index : NULL;
	bool fit = form != NULL && form->indisvalid && form->indrelid == RelationGetRelid(rel) &&
			   form->indnkeyatts > index->nprefix;

	for (int i = 0; fit && i <= index->nprefix; i++)
		fit = form->indkey.values[i] == index->columns[i] + 1 && found->rd_indoption[i] == 0 &&
			  (i == index->nprefix || found->rd_indcollation[i] == C_COLLATION_OID);
	if (fit && index->tiebreak != NO_TIEBREAK)
		fit = form->indnkeyatts > index->nprefix + 1 && found->rd_indoption[index->nprefix + 1] == 0 &&
			  form->indkey.values[index->nprefix + 1] == index->tiebreak + 1;
	if (found != NULL && !fit)
		relation_close(found, AccessShareLock);
	return fit ? found : NULL;
}

static void
run_scan(OrderedScan *scan)
{
	StoreTable *table = scan->index->table;
	Relation rel = table_open_checked(table, AccessShareLock);
	Relation index = table_is_direct(table) ? open_index(scan->index, rel) : NULL;

	scan->greatest = PG_INT64_MIN;
	if (index != NULL)
	{
		scan_directly(scan, rel, index);
		relation_close(index, NoLock);
	}
	else
		scan_by_sql(scan, rel);
	table_close(rel, NoLock);
}

/*
 * Visits the rows with this prefix in ascending order, as far as a value.  Returns
 * the greatest value that it met, even in a row that another has just taken.
 */
int64
store_scan(StoreIndex *index, const Row *prefix, int64 up_to, ScanVisitor visit, void *arg)
{
	OrderedScan scan = {index, prefix, ForwardScanDirection, up_to, visit, arg};

	run_scan(&scan);
	return scan.greatest;
}

static bool
keep_entry(Row *row, void *arg)
{
	LastEntry *last = arg;
	int value = last->index->columns[last->index->nprefix];

	last->row->columns[last->index->key] = POINTER_VALUE(DatumGetTextPCopy(row->columns[last->index->key].value));
	last->row->columns[value] = row->columns[value];
	last->found = true;
	return false;
}

/* Gives the row the key and the value of the last one with its prefix, if there is any. */
bool
store_scan_last(StoreIndex *index, Row *row)
{
	LastEntry last = {index, row, false};

	run_scan(&(OrderedScan){index, row, BackwardScanDirection, PG_INT64_MAX, keep_entry, &last});
	return last.found;
}

void
store_scan_note(const StoreIndex *index, const Row *row)
{
	bookmark_rewind(bookmark_id(index, row), get_row_position(index, row));
}

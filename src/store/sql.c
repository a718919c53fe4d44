/*-------------------------------------------------------------------------
 *
 * sql.c
 *	  The store's SQL route, for a table that is distributed, partitioned or has triggers.
 *
 * Every statement has equality on the whole primary key, which contains the
 * distribution column, so Citus sends it to a single shard.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "store/route.h"
#include "txn/wait.h"

#define MAX_INSERT_TRIES 100

/* The bits of a fetch's "how" that change its statement. */
#define FETCH_VARIANT (STORE_LOCK_MASK | STORE_SKIP_LOCKED)

/* In each statement, $n is the table's nth column. */
typedef struct RowQueries
{
	StoreQuery fetch[FETCH_VARIANT + 1];
	StoreQuery insert_if_absent;
	StoreQuery insert;
	StoreQuery update;
	StoreQuery remove;
} RowQueries;

typedef struct LockingFetch
{
	Relation rel;
	const Row *key;
	int how;
	Row *found;
} LockingFetch;

typedef enum ListStyle
{
	NAMES,		/* a, b */
	PARAMETERS, /* $1, $2 */
	EQUATIONS,	/* a = $1, b = $2 */
} ListStyle;

static char *
list_columns(const StoreTable *table, int from, int to, ListStyle style, const char *separator)
{
	StringInfoData buf;

	initStringInfo(&buf);
	for (int i = from; i < to; i++)
	{
		if (i > from)
			appendStringInfoString(&buf, separator);
		if (style != PARAMETERS)
			appendStringInfoString(&buf, quote_identifier(table->columns[i].name));
		if (style != NAMES)
			appendStringInfo(&buf, "%s$%d", style == EQUATIONS ? " = " : "", i + 1);
	}
	return buf.data;
}

static void
define_query(StoreQuery *query, StoreTable *table, int nargs, const char *sql)
{
	query->table = table;
	query->sql = MemoryContextStrdup(TopMemoryContext, sql);
	for (int i = 0; i < nargs; i++)
		query->argtypes[i] = table->columns[i].type;
}

static RowQueries *
define_queries(StoreTable *table)
{
	static const char *const locks[] = {
		[STORE_READ] = "",
		[STORE_KEY_SHARE] = "FOR KEY SHARE",
		[STORE_LOCK] = "FOR NO KEY UPDATE",
		[STORE_EXCLUSIVE] = "FOR UPDATE",
	};
	RowQueries *queries = MemoryContextAllocZero(TopMemoryContext, sizeof(RowQueries));
	int nkeys = table->nkeys;
	int ncolumns = table->state->ncolumns;
	const char *name = quote_qualified_identifier("idem", table->name);
	const char *columns = list_columns(table, 0, ncolumns, NAMES, ", ");
	const char *by_key = list_columns(table, 0, nkeys, EQUATIONS, " AND ");
	const char *changes = list_columns(table, nkeys, ncolumns, EQUATIONS, ", ");
	const char *values = list_columns(table, 0, ncolumns, PARAMETERS, ", ");
	const char *insert = psprintf("INSERT INTO %s (%s) VALUES (%s)", name, columns, values);

	for (int how = 0; how <= FETCH_VARIANT; how++)
		define_query(&queries->fetch[how],
					 table,
					 nkeys,
					 psprintf("SELECT %s FROM %s WHERE %s %s %s",
							  columns,
							  name,
							  by_key,
							  locks[how & STORE_LOCK_MASK],
							  (how & STORE_SKIP_LOCKED) ? "SKIP LOCKED" : ""));

	/* With no conflict target, the key's copy during REINDEX CONCURRENTLY is an arbiter too. */
	define_query(&queries->insert_if_absent,
				 table,
				 ncolumns,
				 psprintf("%s ON CONFLICT DO NOTHING RETURNING true", insert));
	define_query(&queries->insert, table, ncolumns, psprintf("%s RETURNING true", insert));
	define_query(&queries->update,
				 table,
				 ncolumns,
				 psprintf("UPDATE %s SET %s WHERE %s RETURNING true", name, changes, by_key));
	define_query(&queries->remove,
				 table,
				 nkeys,
				 psprintf("DELETE FROM %s WHERE %s RETURNING true", name, by_key));
	return queries;
}

static RowQueries *
queries_of(const Row *row)
{
	TableState *state = row->table->state;

	if (state->queries == NULL)
		state->queries = define_queries(row->table);
	return state->queries;
}

/* Runs on the latest committed state, whatever the isolation level, and gives its row or NULL. */
static Row *
run_on_latest(Relation rel, StoreQuery *query, const Row *row)
{
	Snapshot snapshot = IsolationUsesXactSnapshot() ? GetLatestSnapshot() : InvalidSnapshot;
	List *rows = run_query(rel, query, row->columns, snapshot);

	return rows == NIL ? NULL : linitial(rows);
}

static Row *
fetch_latest(Relation rel, const Row *key, int how)
{
	return run_on_latest(rel, &queries_of(key)->fetch[how & FETCH_VARIANT], key);
}

static bool
try_locking_fetch(void *arg)
{
	LockingFetch *fetch = arg;

	fetch->found = fetch_latest(fetch->rel, fetch->key, fetch->how);
	return true;
}

static bool
same_version(const Row *a, const Row *b)
{
	for (int i = 0; i < a->table->state->ncolumns; i++)
	{
		int16 length;
		bool byval;

		get_typlenbyval(a->table->columns[i].type, &length, &byval);
		if (row_is_null(a, i) != row_is_null(b, i) ||
			(!row_is_null(a, i) &&
			 !datumIsEqual(a->columns[i].value, b->columns[i].value, byval, length)))
			return false;
	}
	return true;
}

/* A fetch under REPEATABLE READ or SERIALIZABLE.  citus_run() refuses those for a distributed table. */
static Row *
fetch_checked(Relation rel, const Row *key, int how)
{
	LockingFetch fetch = {rel, key, how, NULL};
	ListCell *lc;

	/*
	 * SQL raises 40001 if the row is deleted while we wait for it.  But clean-up
	 * must abort nobody, so we look again, and judge for ourselves.
	 */
	if ((how & STORE_LOCK_MASK) == STORE_READ ||
		!attempt_unless(ERRCODE_T_R_SERIALIZATION_FAILURE, try_locking_fetch, &fetch))
		(void) try_locking_fetch(&fetch);
	if (fetch.found == NULL)
		return NULL;

	foreach(lc, run_query(rel, &queries_of(key)->fetch[STORE_READ], key->columns, InvalidSnapshot))
		if (same_version(fetch.found, lfirst(lc)))
			return fetch.found;
	report_invisible_row(rel);
	return NULL;
}

static bool
sql_fetch(Relation rel, Row *row, int how)
{
	Row *found = IsolationUsesXactSnapshot() ? fetch_checked(rel, row, how) :
											   fetch_latest(rel, row, how);

	if (found != NULL)
		*row = *found;
	return found != NULL;
}

/* A trigger that skips a row would void a guarantee in silence. */
static void
write_one_row(Relation rel, StoreQuery *query, const Row *row)
{
	if (run_on_latest(rel, query, row) == NULL)
		ereport(ERROR,
				errcode(ERRCODE_TRIGGERED_ACTION_EXCEPTION),
				errmsg("a write to table idem.%s was skipped", RelationGetRelationName(rel)),
				errhint("A trigger on one of idem's tables must not return NULL."),
				errtable(rel));
}

static void
sql_insert(Relation rel, Row *row)
{
	write_one_row(rel, &queries_of(row)->insert, row);
}

/*
 * If nothing was inserted and no row is there, then it was deleted just now.  Or
 * else a trigger or another index refuses ours, and a plain insert will say which.
 */
static bool
sql_insert_if_absent(Relation rel, Row *row)
{
	for (int tries = 0; tries < MAX_INSERT_TRIES; tries++)
	{
		if (run_on_latest(rel, &queries_of(row)->insert_if_absent, row) != NULL)
			return true;
		if (fetch_latest(rel, row, STORE_READ) != NULL)
			return false;
	}
	sql_insert(rel, row);
	return true;
}

static void
sql_insert_all(Relation rel, Row *rows, int count)
{
	AttrNumber key_columns[STORE_MAX_COLUMNS];
	int *order;

	for (int i = 0; i < rows->table->nkeys; i++)
		key_columns[i] = (AttrNumber) (i + 1);
	order = sort_rows(rows, count, key_columns, rows->table->nkeys);
	for (int i = 0; i < count; i++)
		sql_insert(rel, &rows[order[i]]);
}

static void
sql_update(Relation rel, Row *row)
{
	write_one_row(rel, &queries_of(row)->update, row);
}

static void
sql_delete(Relation rel, Row *row)
{
	write_one_row(rel, &queries_of(row)->remove, row);
}

const StoreRoute sql_route = {
	.fetch = sql_fetch,
	.insert_if_absent = sql_insert_if_absent,
	.insert = sql_insert,
	.insert_all = sql_insert_all,
	.update = sql_update,
	.remove = sql_delete,
};

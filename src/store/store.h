/*-------------------------------------------------------------------------
 *
 * store.h
 *	  How features reach the rows of idem's own tables.
 *
 * A feature describes a table once, with its key's columns first.  It then
 * fetches, inserts, updates and deletes single rows by that key, and scans with
 * SQL in a kept plan.  The caller needs no rights on the table.
 *
 * A fetch finds the latest committed version of a row, or this transaction's
 * own.  Under REPEATABLE READ and SERIALIZABLE it raises 40001 if the snapshot
 * cannot see that version.  Every write is visible to the next call at once.
 * Locking or writing in a read-only transaction raises 25006.
 *
 * A "twin" is another transaction that is at work on the same key.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_STORE_H
#define IDEM_STORE_H

#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "storage/itemptr.h"

#include "txn/wait.h"
#include "util/value.h"

#define STORE_MAX_COLUMNS 26

typedef struct StoreColumn
{
	const char *name;
	Oid type;
} StoreColumn;

typedef struct StoreTable
{
	const char *name; /* in schema idem */
	int nkeys;		  /* the first columns are the primary key, in any order */
	StoreColumn columns[STORE_MAX_COLUMNS];

	/*
	 * Its rows are updated again and again, and a key is inserted only after a look
	 * found no trace of a committed row.  The direct route takes shortcuts for these.
	 */
	bool long_lived;
	struct TableState *state; /* private to the store */
} StoreTable;

typedef struct Row
{
	StoreTable *table;
	NullableDatum columns[STORE_MAX_COLUMNS];
	ItemPointerData tid; /* private to the store */

	/*
	 * After a fetch that found nothing: is it certain that no transaction had
	 * begun to insert this key either?  Only the direct route can tell.
	 */
	bool unseen;
} Row;

/*
 * How to fetch: one of the first four, to which the flags may be added.
 *
 * STORE_KEY_SHARE can be lost: heap_update() unlocks the page while it looks for space on another,
 * and then overwrites a key-share lock that was taken meanwhile.  So use it only to wait, or on
 * rows that are never updated.  No guarantee may rest on it otherwise.
 */
#define STORE_READ 0	  /* takes no lock and never waits */
#define STORE_KEY_SHARE 1 /* FOR KEY SHARE: keeps out STORE_EXCLUSIVE and deletion */
#define STORE_LOCK 2	  /* FOR NO KEY UPDATE: enough to update or delete the row */
#define STORE_EXCLUSIVE 3 /* FOR UPDATE */
#define STORE_LOCK_MASK 3
#define STORE_SKIP_LOCKED 0x04 /* a row that we would have to wait for counts as absent */
#define STORE_WILL_INSERT 0x08 /* a miss needs no predicate lock: the unique index will judge */

/* A statement on idem's tables.  It runs as their owner, with only pg_catalog in the search path. */
typedef struct StoreQuery
{
	StoreTable *table; /* the main one */
	const char *sql;
	Oid argtypes[STORE_MAX_COLUMNS];
	bool forbid_sort; /* an index has its ORDER BY, and the statistics may not show the gain */
	SPIPlanPtr plan;  /* private to the store */
} StoreQuery;

extern void row_init(Row *row, StoreTable *table);

extern void store_await_table(const Row *row);
extern bool store_fetch(Row *row, int how);
extern bool store_seems_absent(Row *row);
extern bool store_lock_or_insert(Row *row);
extern bool store_insert_if_absent(Row *row);
extern void store_insert(Row *row);
extern void store_insert_all(Row *rows, int count);
extern void store_update(Row *row);
extern void store_update_all(Row **rows, int count);
extern bool store_try_change(Row *row, Attempt change, void *arg);
extern void store_delete(Row *row);
extern bool store_is_distributed(const Row *row);

extern List *store_query(StoreQuery *query, const NullableDatum *args);

static inline bool
row_is_null(const Row *row, int column)
{
	return row->columns[column].isnull;
}

/* The getters give zero, false or a null pointer for NULL. */
static inline bool
row_bool(const Row *row, int column)
{
	return !row_is_null(row, column) && DatumGetBool(row->columns[column].value);
}

static inline int32
row_int(const Row *row, int column)
{
	return row_is_null(row, column) ? 0 : DatumGetInt32(row->columns[column].value);
}

/* A bigint or a timestamptz. */
static inline int64
row_bigint(const Row *row, int column)
{
	return row_is_null(row, column) ? 0 : DatumGetInt64(row->columns[column].value);
}

/* A text or a bytea, detoasted. */
static inline struct varlena *
row_bytes(const Row *row, int column)
{
	return row_is_null(row, column) ? NULL : PG_DETOAST_DATUM_PACKED(row->columns[column].value);
}

#endif /* IDEM_STORE_H */

/*-------------------------------------------------------------------------
 *
 * store.c
 *	  Single rows of idem's own tables, by whichever route fits the table.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/table.h"
#include "miscadmin.h"

#include "store/expiry.h"
#include "store/route.h"
#include "txn/transaction.h"

typedef struct Change
{
	Row *row;
	Attempt change;
	void *arg;
	bool done;
} Change;

/* Starts a row with every column NULL. */
void
row_init(Row *row, StoreTable *table)
{
	row->table = table;
	for (int i = 0; i < STORE_MAX_COLUMNS; i++)
		row->columns[i] = NULL_VALUE;
	ItemPointerSetInvalid(&row->tid);
	row->unseen = false;
}

/* The row will point into the tuple. */
void
row_from_tuple(Row *row, HeapTuple tuple, TupleDesc desc)
{
	Datum values[STORE_MAX_COLUMNS];
	bool nulls[STORE_MAX_COLUMNS];

	Assert(desc->natts <= STORE_MAX_COLUMNS);
	heap_deform_tuple(tuple, desc, values, nulls);
	for (int i = 0; i < desc->natts; i++)
		row->columns[i] = (NullableDatum){values[i], nulls[i]};
}

void
report_invisible_row(Relation rel)
{
	ereport(ERROR,
			errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
			errmsg("could not serialize access due to concurrent update"),
			errdetail("Another transaction wrote the row in table idem.%s after the snapshot was taken.",
					  RelationGetRelationName(rel)),
			errhint("Retry the transaction."),
			errtable(rel));
}

static inline bool
has_key(const Row *row)
{
	for (int i = 0; i < row->table->nkeys; i++)
		if (row_is_null(row, i))
			return false;
	return true;
}

static Relation
open_for_write(const Row *row)
{
	require_writable();
	return table_open_checked(row->table, RowExclusiveLock);
}

/* Clean-up learns here when there will be something to delete. */
static void
note_expiry(Relation rel, const Row *row)
{
	int column = row->table->state->keep_until;

	if (column >= 0 && !row_is_null(row, column))
		expiry_note(row->table->name, RelationGetRelid(rel), row_bigint(row, column));
}

/* Makes the write visible to the next call. */
static void
close_after_write(Relation rel)
{
	table_close(rel, NoLock);
	CommandCounterIncrement();
}

/* Waits for any DDL on the table to end.  A timed wait for a row would otherwise blame the delay on a twin. */
void
store_await_table(const Row *row)
{
	table_close(open_for_write(row), NoLock);
}

static const StoreRoute *
route_of(const Row *row)
{
	Assert(has_key(row));
	return table_is_direct(row->table) ? &direct_route : &sql_route;
}

/*
 * Fills in the row whose key columns are set, or returns false and leaves it as
 * it is.  A row that another transaction is still inserting is absent.
 */
bool
store_fetch(Row *row, int how)
{
	Relation rel = (how & STORE_LOCK_MASK) == STORE_READ ?
					   table_open_checked(row->table, AccessShareLock) :
					   open_for_write(row);
	bool found;

	Assert((how & STORE_LOCK_MASK) != STORE_READ || !(how & STORE_SKIP_LOCKED));
	row->unseen = false;
	found = route_of(row)->fetch(rel, row, how);
	table_close(rel, NoLock);
	return found;
}

/*
 * The look before an insert.  If this returns false the row is fetched, with no
 * lock.  If true, call store_insert_if_absent(), and start over should that fail.
 */
bool
store_seems_absent(Row *row)
{
	return !store_fetch(row, STORE_READ | STORE_WILL_INSERT);
}

/*
 * Inserts the row, unless its key is taken.  If a twin is inserting it, waits to
 * see whether the twin commits.  False can leave a dead tuple, so look first.
 */
bool
store_insert_if_absent(Row *row)
{
	Relation rel = open_for_write(row);
	bool inserted = route_of(row)->insert_if_absent(rel, row);

	note_expiry(rel, row);
	close_after_write(rel);
	return inserted;
}

/*
 * Fetches and locks the row with this key and returns false, or else inserts it
 * as it is given and returns true.  Either way it is ours to update.
 */
bool
store_lock_or_insert(Row *row)
{
	while (!store_fetch(row, STORE_LOCK | STORE_WILL_INSERT))
	{
		if (store_insert_if_absent(row))
			return true;
		CHECK_FOR_INTERRUPTS();
	}
	return false;
}

/* A cheaper insert, for a caller whose lock keeps twins out.  If the key is taken after all, it raises 23505. */
void
store_insert(Row *row)
{
	Relation rel = open_for_write(row);

	route_of(row)->insert(rel, row);
	note_expiry(rel, row);
	close_after_write(rel);
}

/*
 * As store_insert() for each, but cheaper.  There is at least one, and all are of one table.  The
 * keys enter the primary key in byte order, so that two callers cannot deadlock on them.
 */
void
store_insert_all(Row *rows, int count)
{
	Relation rel = open_for_write(rows);

	route_of(rows)->insert_all(rel, rows, count);
	for (int i = 0; i < count; i++)
		note_expiry(rel, &rows[i]);
	close_after_write(rel);
}

/* Writes back a row that we locked or inserted.  Its key must not change. */
void
store_update(Row *row)
{
	store_update_all(&row, 1);
}

/*
 * The same for different rows of one table, as one command.  PostgreSQL keeps a
 * few dozen bytes for each pair of commands that wrote and then replaced a row in
 * one transaction, and so memory would otherwise grow with the number of rows.
 */
void
store_update_all(Row **rows, int count)
{
	Relation rel = open_for_write(rows[0]);

	for (int i = 0; i < count; i++)
	{
		route_of(rows[i])->update(rel, rows[i]);
		note_expiry(rel, rows[i]);
	}
	close_after_write(rel);
}

static bool
wait_and_change(void *arg)
{
	Change *call = arg;

	call->done = store_fetch(call->row, STORE_LOCK | STORE_WILL_INSERT) && call->change(call->arg);
	return call->done;
}

/*
 * Fetches the row with STORE_LOCK, and lets change() write it or decline.  False
 * if it declines or the row is gone.  A lock that was waited for is then given up,
 * or each loser of a race would wait for the whole transaction of the one before.
 */
bool
store_try_change(Row *row, Attempt change, void *arg)
{
	Change call = {row, change, arg};

	if (store_fetch(row, STORE_LOCK | STORE_SKIP_LOCKED | STORE_WILL_INSERT))
		return change(arg);
	attempt_run(wait_and_change, &call);
	return call.done;
}

/* Deletes a row that we locked or inserted. */
void
store_delete(Row *row)
{
	Relation rel = open_for_write(row);

	route_of(row)->remove(rel, row);
	close_after_write(rel);
}

/* For a row that this call has fetched, or looked for. */
bool
store_is_distributed(const Row *row)
{
	return row->table->state->distributed;
}

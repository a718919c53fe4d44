/*-------------------------------------------------------------------------
 *
 * route.h
 *	  What the store's two routes have in common.  Not for features.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_ROUTE_H
#define IDEM_ROUTE_H

#include "utils/rel.h"
#include "utils/tuplestore.h"

#include "store/store.h"
#include "util/catalog.h"

/* What this backend knows about a table. */
typedef struct TableState
{
	MemoryContext context; /* of the watch, and of what the direct route keeps */
	Watch *watch;		   /* NULL until the rest is filled in */
	Oid relid;
	int ncolumns;
	int keep_until;	  /* that column, or -1 */
	bool distributed; /* by Citus */
	bool plain;		  /* fit for the direct route */

	struct DirectState *direct;
	struct RowQueries *queries;
} TableState;

/*
 * The relation is open and locked.  A row to update or delete was locked or inserted
 * by us.  After a write, the caller advances the command counter.
 */
typedef struct StoreRoute
{
	bool (*fetch)(Relation rel, Row *row, int how);
	bool (*insert_if_absent)(Relation rel, Row *row);
	void (*insert)(Relation rel, Row *row);
	void (*insert_all)(Relation rel, Row *rows, int count);
	void (*update)(Relation rel, Row *row);
	void (*remove)(Relation rel, Row *row);
} StoreRoute;

extern const StoreRoute direct_route;
extern const StoreRoute sql_route;

extern Relation table_open_checked(StoreTable *table, LOCKMODE lockmode);
extern bool table_is_direct(const StoreTable *table);
extern List *run_query(Relation rel, StoreQuery *query, const NullableDatum *args, Snapshot snapshot);
extern TupleDesc spool_query(Relation rel, StoreQuery *query, const NullableDatum *args, Tuplestorestate *spool);
extern void row_from_tuple(Row *row, HeapTuple tuple, TupleDesc desc);
extern int *sort_rows(const Row *rows, int count, const AttrNumber *columns, int column_count);
extern void report_invisible_row(Relation rel);

extern void recent_remember(Relation rel, const StoreTable *table, TupleTableSlot *slot);
extern void recent_remember_root(Relation rel, const Row *row, ItemPointerData root);
extern bool recent_fetch(Relation rel, const Row *row, TupleTableSlot *slot);

#endif /* IDEM_ROUTE_H */

/*-------------------------------------------------------------------------
 *
 * latest.h
 *	  Reads rows as last committed, and locks the very version that was read.
 *
 * The reads take no lock and never raise 40001, whatever the isolation level.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_LATEST_H
#define IDEM_LATEST_H

#include "store/store.h"

typedef void (*RowVisitor)(Row *row, void *arg);

extern List *store_query_latest(StoreQuery *query, const NullableDatum *args);
extern void store_visit_latest(StoreQuery *query, const NullableDatum *args, RowVisitor visit, void *arg);
extern List *store_rows_of(StoreQuery *query, const text *name);
extern bool store_lock_unchanged(Row *row, int how);
extern bool store_is_being_written(Row *row);

#endif /* IDEM_LATEST_H */

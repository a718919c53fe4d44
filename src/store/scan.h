/*-------------------------------------------------------------------------
 *
 * scan.h
 *	  Reads by primary key that store_fetch() cannot do: ranges, and uncommitted versions.
 *
 * The table's primary key must have its columns in table order, and start with text.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_STORE_SCAN_H
#define IDEM_STORE_SCAN_H

#include "store/latest.h"

extern int store_scan_range(StoreQuery *query,
							const NullableDatum *args,
							Snapshot snapshot,
							RowVisitor visit,
							void *arg);
extern bool store_can_scan_uncommitted(StoreTable *table);
extern TransactionId store_scan_uncommitted(const Row *key, RowVisitor visit, void *arg);

#endif /* IDEM_STORE_SCAN_H */

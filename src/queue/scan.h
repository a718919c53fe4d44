/*-------------------------------------------------------------------------
 *
 * scan.h
 *	  Walks an index that is consumed in order, at a cost that its dead entries
 *	  do not add to.
 *
 * A scan reads the latest committed rows and this transaction's own, whatever
 * the isolation level, and locks nothing.  So lock a row and judge it again before
 * changing it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_SCAN_H
#define IDEM_SCAN_H

#include "store/store.h"

#define SCAN_MAX_PREFIX 2
#define NO_TIEBREAK (-1)

/* An index that starts with one or two text columns (the prefix) and then a bigint or a timestamptz. */
typedef struct StoreIndex
{
	StoreTable *table;
	const char *name;
	const char *predicate; /* as in its definition */
	int nprefix;
	int columns[SCAN_MAX_PREFIX + 1];
	int key; /* the text column that completes the primary key */

	/* The index's next column, a timestamptz that orders equal values, or NO_TIEBREAK. */
	int tiebreak;

	/*
	 * May scans overlook a row as soon as a transaction has taken it out of the
	 * index, before that commits?  If so, a long transaction slows nobody down.
	 */
	bool eager;

	StoreQuery queries[2]; /* private to the store: ascending and descending */
} StoreIndex;

/* Returns whether to go on.  It may be shown a row twice.  The row's values last only for the visit. */
typedef bool (*ScanVisitor)(Row *row, void *arg);

/* In each, a row supplies the prefix. */
extern int64 store_scan(StoreIndex *index, const Row *prefix, int64 up_to, ScanVisitor visit, void *arg);
extern bool store_scan_last(StoreIndex *index, Row *row);

/* Must follow every insert or update that leaves the row in the index. */
extern void store_scan_note(const StoreIndex *index, const Row *row);

#endif /* IDEM_SCAN_H */

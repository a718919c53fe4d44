/*-------------------------------------------------------------------------
 *
 * scan_key.h
 *	  Scan keys for the columns of a B-tree index.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_SCAN_KEY_H
#define IDEM_SCAN_KEY_H

#include "access/skey.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

/* The "=" of the index's column i, counted from 0. */
static inline Oid
index_equality(Relation index, int i)
{
	Oid type = index->rd_opcintype[i];

	return get_opfamily_member(index->rd_opfamily[i], type, type, BTEqualStrategyNumber);
}

/* One key for each of the index's key columns, that it equals the sk_argument which the caller sets. */
static inline void
init_equality_keys(ScanKey keys, Relation index)
{
	for (int i = 0; i < IndexRelationGetNumberOfKeyAttributes(index); i++)
	{
		ScanKeyInit(&keys[i], i + 1, BTEqualStrategyNumber, get_opcode(index_equality(index, i)), (Datum) 0);
		keys[i].sk_collation = index->rd_indcollation[i];
	}
}

#endif /* IDEM_SCAN_KEY_H */

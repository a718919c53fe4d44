/*-------------------------------------------------------------------------
 *
 * tracked_table.h
 *	  The columns of a table whose reads are tracked, and digests of their values.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_TRACKED_TABLE_H
#define IDEM_TRACKED_TABLE_H

#include "common/hashfn.h"
#include "executor/tuptable.h"
#include "utils/relcache.h"

#define NULL_DIGEST UINT64CONST(0x9e3779b97f4a7c15)

/* A column that two guards cover is tracked once for each, so that they are independent. */
typedef struct TrackedColumn
{
	AttrNumber attnum;
	bool is_varlena;
	Oid guard;	/* the trigger function */
	uint64 id;	/* the same in every partition */
	uint64 bit; /* in a mask of columns; several columns can share one */
} TrackedColumn;

typedef struct TrackedTable
{
	Oid table; /* as guard_table() returns it */
	int key_count;
	AttrNumber key[INDEX_MAX_KEYS];
	int column_count; /* 0 if nothing is guarded, or the table cannot be tracked */
	TrackedColumn *columns;
} TrackedTable;

extern const TrackedTable *get_tracked_table(Relation rel);

extern uint64 digest_by_reference(Datum value, int type_length);

/* Values with the same binary representation have the same digest, however they are toasted. */
static inline uint64
digest_column(TupleTableSlot *row, AttrNumber attnum)
{
	Form_pg_attribute attribute = TupleDescAttr(row->tts_tupleDescriptor, attnum - 1);
	bool isnull;
	Datum value = slot_getattr(row, attnum, &isnull);

	if (isnull)
		return NULL_DIGEST;
	if (attribute->attbyval)
		return attribute->attlen == 8 ? DatumGetUInt64(value) : DatumGetUInt32(value);
	return digest_by_reference(value, attribute->attlen);
}

/* Unlike the digest of one column, the result is uniformly distributed. */
static inline uint64
digest_columns(TupleTableSlot *row, const AttrNumber *attnums, int count)
{
	uint64 digest = 0;

	for (int i = 0; i < count; i++)
	{
		uint64 column_digest = digest_column(row, attnums[i]);

		digest = hash_bytes_extended((unsigned char *) &column_digest, sizeof(uint64), digest);
	}
	return digest;
}

/* Identifies one column of one row.  key_digest is digest_columns() of the primary key. */
static inline uint64
get_cell_id(uint64 key_digest, const TrackedColumn *column)
{
	return key_digest ^ column->id;
}

#endif /* IDEM_TRACKED_TABLE_H */

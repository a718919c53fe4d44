/*-------------------------------------------------------------------------
 *
 * value.h
 *	  Shorthand for values that may be NULL.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_VALUE_H
#define IDEM_VALUE_H

#include "common/hashfn.h"
#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "util/compat.h"

#define VALUE(datum) ((NullableDatum){.value = (datum), .isnull = false})
#define NULL_VALUE ((NullableDatum){.value = (Datum) 0, .isnull = true})

#define BOOL_VALUE(x) VALUE(BoolGetDatum(x))
#define INT_VALUE(x) VALUE(Int32GetDatum(x))
#define BIGINT_VALUE(x) VALUE(Int64GetDatum(x))
#define TIME_VALUE(x) VALUE(TimestampTzGetDatum(x))
#define STRING_VALUE(x) VALUE(CStringGetTextDatum(x))
#define POINTER_VALUE(x) pointer_value(x)

/* A text, bytea or jsonb, where a null pointer is NULL. */
static inline NullableDatum
pointer_value(const void *pointer)
{
	return pointer ? VALUE(PointerGetDatum(pointer)) : NULL_VALUE;
}

/* Compares two jsonb values.  NULL equals only NULL. */
static inline bool
same_json(NullableDatum a, NullableDatum b)
{
	if (a.isnull || b.isnull)
		return a.isnull == b.isnull;
	return DatumGetBool(DirectFunctionCall2(jsonb_eq, a.value, b.value));
}

/* A fast hash of a detoasted value, which is not safe against chosen collisions. */
static inline uint64
hash_text(const text *value, uint64 seed)
{
	return hash_bytes_extended((const unsigned char *) VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value), seed);
}

/* Compares two detoasted values in byte order, as the collation "C" does. */
static inline int
compare_bytes(const struct varlena *a, const struct varlena *b)
{
	int a_length = VARSIZE_ANY_EXHDR(a);
	int b_length = VARSIZE_ANY_EXHDR(b);
	int order = memcmp(VARDATA_ANY(a), VARDATA_ANY(b), Min(a_length, b_length));

	return order != 0 ? order : a_length - b_length;
}

#endif /* IDEM_VALUE_H */

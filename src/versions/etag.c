/*-------------------------------------------------------------------------
 *
 * etag.c
 *	  A strong entity tag for any value.
 *
 * The tag is the first half of the SHA-256 of an encoding that depends on the
 * value alone: not on settings, storage, OIDs or the machine's byte order.  Every
 * part of the encoding tells where it ends, so different values of a type never
 * share one.  Clients keep tags, so it must not change.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <math.h>

#include "access/htup_details.h"
#include "catalog/pg_type_d.h"
#include "port/pg_bswap.h"
#include "utils/array.h"
#include "utils/arrayaccess.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/rangetypes.h"
#include "utils/typcache.h"
#include "utils/uuid.h"

#include "call/function.h"
#include "util/compat.h"
#include "util/digest.h"
#include "util/output.h"

#define TAG_BYTES 16

typedef struct Encoder Encoder;
typedef void (*Encode)(Digest *digest, Encoder *encoder, Datum value);

/* How to encode one type.  It is kept for the calls of a query. */
struct Encoder
{
	Oid declared; /* InvalidOid until the first value comes */
	Oid type;	  /* under any domains */
	int16 length;
	Encode encode;
	MemoryContext context;
	FmgrInfo *send;
	Encoder *parts; /* for the columns, the elements or the bounds */
	int nparts;
};

static void add_value(Digest *digest, Encoder *encoder, Oid type, Datum value, bool isnull);

static void
add_count(Digest *digest, uint32 count)
{
	count = pg_hton32(count);
	digest_add_bytes(digest, &count, sizeof(count));
}

static void
add_bits(Digest *digest, uint64 bits)
{
	bits = pg_hton64(bits);
	digest_add_bytes(digest, &bits, sizeof(bits));
}

static Encoder *
parts_of(Encoder *encoder, int count)
{
	if (encoder->nparts < count)
	{
		encoder->parts = MemoryContextAllocZero(encoder->context, count * sizeof(Encoder));
		encoder->nparts = count;
		for (int i = 0; i < count; i++)
			encoder->parts[i].context = encoder->context;
	}
	return encoder->parts;
}

/* At one width, so that widening a column keeps its tags. */
static void
encode_integer(Digest *digest, Encoder *encoder, Datum value)
{
	if (encoder->length == 8)
		add_bits(digest, DatumGetInt64(value));
	else if (encoder->length == 4)
		add_bits(digest, DatumGetInt32(value));
	else
		add_bits(digest, encoder->length == 2 ? DatumGetInt16(value) : DatumGetUInt8(value));
}

/* There are many NaNs, and a dump turns them all into one. */
static void
encode_float(Digest *digest, Encoder *encoder, Datum value)
{
	float8 number = encoder->length == 8 ? DatumGetFloat8(value) : DatumGetFloat4(value);
	uint64 bits = PG_UINT64_MAX;

	if (!isnan(number))
		memcpy(&bits, &number, sizeof(bits));
	add_bits(digest, bits);
}

static void
encode_uuid(Digest *digest, Encoder *encoder, Datum value)
{
	digest_add_bytes(digest, DatumGetUUIDP(value)->data, UUID_LEN);
}

static void
encode_bytes(Digest *digest, Encoder *encoder, Datum value)
{
	const bytea *bytes = DatumGetByteaPP(value);

	add_count(digest, VARSIZE_ANY_EXHDR(bytes));
	digest_add_bytes(digest, VARDATA_ANY(bytes), VARSIZE_ANY_EXHDR(bytes));
}

/* Text cannot contain a zero byte. */
static void
encode_text(Digest *digest, Encoder *encoder, Datum value)
{
	digest_add_text(digest, DatumGetTextPP(value));
	digest_add_bytes(digest, "", 1);
}

static void
encode_enum(Digest *digest, Encoder *encoder, Datum value)
{
	encode_text(digest, encoder, CStringGetTextDatum(DatumGetCString(DirectFunctionCall1(enum_out, value))));
}

/* Not for any type: some send functions write OIDs, or text in the client's encoding. */
static void
encode_sent(Digest *digest, Encoder *encoder, Datum value)
{
	if (encoder->send == NULL)
	{
		FmgrInfo *send = MemoryContextAlloc(encoder->context, sizeof(FmgrInfo));
		Oid function;
		bool varlena;

		getTypeBinaryOutputInfo(encoder->type, &function, &varlena);
		fmgr_info_cxt(function, send, encoder->context);
		encoder->send = send;
	}
	encode_bytes(digest, encoder, PointerGetDatum(SendFunctionCall(encoder->send, value)));
}

static void
encode_output(Digest *digest, Encoder *encoder, Datum value)
{
	encode_text(digest, encoder, CStringGetTextDatum(canonical_output(value, encoder->type)));
}

/* Not digest_add_json(), to which 1.0 is 1.00: a strong tag changes with whatever a client can see. */
static void
encode_jsonb(Digest *digest, Encoder *encoder, Datum value)
{
	Jsonb *json = DatumGetJsonbP(value);
	JsonbIterator *it = JsonbIteratorInit(&json->root);
	JsonbIteratorToken token;
	JsonbValue item;

	add_count(digest, JB_ROOT_IS_SCALAR(json));
	while ((token = JsonbIteratorNext(&it, &item, false)) != WJB_DONE)
	{
		if (token == WJB_END_ARRAY || token == WJB_END_OBJECT)
			digest_add_bytes(digest, ")", 1);
		else if (item.type == jbvArray || item.type == jbvObject)
			digest_add_bytes(digest, item.type == jbvArray ? "[" : "{", 1);
		else if (item.type == jbvString)
		{
			digest_add_bytes(digest, "s", 1);
			encode_text(
				digest, encoder, PointerGetDatum(cstring_to_text_with_len(item.val.string.val, item.val.string.len)));
		}
		else if (item.type == jbvNumeric)
			add_value(digest, parts_of(encoder, 1), NUMERICOID, NumericGetDatum(item.val.numeric), false);
		else
			digest_add_bytes(digest, item.type == jbvNull ? "n" : (item.val.boolean ? "t" : "f"), 1);
	}
}

static void
encode_record(Digest *digest, Encoder *encoder, Datum value)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(value);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	TupleDesc desc = lookup_rowtype_tupdesc(HeapTupleHeaderGetTypeId(header), HeapTupleHeaderGetTypMod(header));
	Encoder *columns = parts_of(encoder, desc->natts);
	Datum *values = palloc(desc->natts * sizeof(Datum));
	bool *nulls = palloc(desc->natts * sizeof(bool));

	check_stack_depth();
	heap_deform_tuple(&tuple, desc, values, nulls);
	digest_add_bytes(digest, "(", 1);
	for (int i = 0; i < desc->natts; i++)
		if (!TupleDescAttr(desc, i)->attisdropped)
			add_value(digest, &columns[i], TupleDescAttr(desc, i)->atttypid, values[i], nulls[i]);
	digest_add_bytes(digest, ")", 1);
	ReleaseTupleDesc(desc);
}

static void
encode_array(Digest *digest, Encoder *encoder, Datum value)
{
	AnyArrayType *array = DatumGetAnyArrayP(value);
	const TypeCacheEntry *element = lookup_type_cache(AARR_ELEMTYPE(array), 0);
	int count = ArrayGetNItems(AARR_NDIM(array), AARR_DIMS(array));
	array_iter it;

	/* An empty oidvector has one dimension. */
	add_count(digest, count > 0 ? AARR_NDIM(array) : 0);
	for (int i = 0; count > 0 && i < AARR_NDIM(array); i++)
	{
		add_count(digest, AARR_LBOUND(array)[i]);
		add_count(digest, AARR_DIMS(array)[i]);
	}

	array_iter_setup(&it, array, element->typlen, element->typbyval, element->typalign);
	for (int i = 0; i < count; i++)
	{
		bool isnull;
		Datum item = array_iter_next_element(&it, &isnull, i, element);

		CHECK_FOR_INTERRUPTS();
		add_value(digest, parts_of(encoder, 1), element->type_id, item, isnull);
	}
}

static void
encode_range(Digest *digest, Encoder *encoder, Datum value)
{
	TypeCacheEntry *type = lookup_type_cache(encoder->type, TYPECACHE_RANGE_INFO);
	RangeBound bounds[2];
	bool empty;

	range_deserialize(type, DatumGetRangeTypeP(value), &bounds[0], &bounds[1], &empty);
	add_count(digest, empty);
	for (int i = 0; !empty && i < 2; i++)
	{
		add_count(digest, bounds[i].inclusive);
		add_value(digest, parts_of(encoder, 1), type->rngelemtype->type_id, bounds[i].val, bounds[i].infinite);
	}
}

/* Any other type goes through its output function, which is slower and as safe. */
static Encode
choose_encoding(Oid type)
{
	switch (type)
	{
		case BOOLOID:
		case INT2OID:
		case INT4OID:
		case INT8OID:
		case DATEOID:
		case TIMEOID:
		case TIMESTAMPOID:
		case TIMESTAMPTZOID:
		case MONEYOID:
			return encode_integer;
		case FLOAT4OID:
		case FLOAT8OID:
			return encode_float;
		case TEXTOID:
		case VARCHAROID:
		case BPCHAROID:
		case JSONOID:
			return encode_text;
		case NUMERICOID:
		case INTERVALOID:
		case TIMETZOID:
		case INETOID:
		case CIDROID:
			return encode_sent;
		case BYTEAOID:
			return encode_bytes;
		case UUIDOID:
			return encode_uuid;
		case JSONBOID:
			return encode_jsonb;
	}
	if (type_is_rowtype(type))
		return encode_record;
	if (type_is_array(type))
		return encode_array;
	if (type_is_range(type))
		return encode_range;
	return type_is_enum(type) ? encode_enum : encode_output;
}

/* The type is checked each time, since records that reach one call can differ in shape. */
static void
add_value(Digest *digest, Encoder *encoder, Oid type, Datum value, bool isnull)
{
	digest_add_bytes(digest, isnull ? "0" : "1", 1);
	if (isnull)
		return;

	if (encoder->declared != type)
	{
		encoder->declared = InvalidOid;
		encoder->type = getBaseType(type);
		encoder->length = get_typlen(encoder->type);
		encoder->encode = choose_encoding(encoder->type);
		encoder->send = NULL;
		encoder->declared = type;
	}
	encoder->encode(digest, encoder, value);
}

IDEM_FUNCTION(etag, 1)
{
	Encoder *encoder = fcinfo->flinfo->fn_extra;
	char tag[2 * TAG_BYTES + 2];
	Digest *digest = digest_start();

	if (encoder == NULL)
	{
		encoder = fcinfo->flinfo->fn_extra = MemoryContextAllocZero(fcinfo->flinfo->fn_mcxt, sizeof(Encoder));
		encoder->context = fcinfo->flinfo->fn_mcxt;
	}

	add_value(digest, encoder, get_fn_expr_argtype(fcinfo->flinfo, 0), PG_GETARG_DATUM(0), false);

	tag[0] = tag[sizeof(tag) - 1] = '"';
	hex_encode(VARDATA(digest_finish(digest)), TAG_BYTES, tag + 1);
	PG_RETURN_TEXT_P(cstring_to_text_with_len(tag, sizeof(tag)));
}

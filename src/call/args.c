/*-------------------------------------------------------------------------
 *
 * args.c
 *	  Checks of SQL arguments.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/relation.h"
#include "catalog/pg_type_d.h"
#include "common/int.h"
#include "utils/array.h"
#include "utils/fmgrprotos.h"
#include "utils/lsyscache.h"
#include "utils/timestamp.h"

#include "call/args.h"
#include "call/numbers.h"
#include "call/errors.h"
#include "util/compat.h"

#define USECS_PER_YEAR ((int64) SECS_PER_YEAR * USECS_PER_SEC)
#define MAX_YEARS 10000

/* Returns an argument's name for an error message, such as "ttl of idem.claim()". */
char *
describe_argument(FunctionCallInfo fcinfo, const char *name)
{
	return psprintf("%s of idem.%s()", name, get_func_name(fcinfo->flinfo->fn_oid));
}

static Datum
check_not_null(FunctionCallInfo fcinfo, NullableDatum value, const char *name)
{
	if (value.isnull)
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be null", describe_argument(fcinfo, name)),
				errhint("Pass a value for %s.", name));
	return value.value;
}

Datum
arg_required(FunctionCallInfo fcinfo, int n, const char *name)
{
	return check_not_null(fcinfo, fcinfo->args[n], name);
}

void
check_size(Size size, Size limit, const char *name)
{
	if (size > limit)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s is too long", name),
				errdetail("It has %zu bytes, and the limit is %zu.", size, limit),
				errhint("Pass a shorter value, such as an id or idem.fingerprint()."));
}

/* Detoasts a value, having rejected an oversized one by its header alone. */
static struct varlena *
detoast_at_most(FunctionCallInfo fcinfo, Datum value, Size limit, const char *name)
{
	Size size = toast_raw_datum_size(value) - VARHDRSZ;

	if (unlikely(size > limit))
		check_size(size, limit, describe_argument(fcinfo, name));
	return PG_DETOAST_DATUM_PACKED(value);
}

text *
check_name(FunctionCallInfo fcinfo, NullableDatum value, const char *name)
{
	text *result = detoast_at_most(fcinfo, check_not_null(fcinfo, value, name), MAX_NAME_BYTES, name);

	if (VARSIZE_ANY_EXHDR(result) == 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must not be empty", describe_argument(fcinfo, name)),
				errhint("Pass a value for %s.", name));
	return result;
}

text *
arg_name(FunctionCallInfo fcinfo, int n, const char *name)
{
	return check_name(fcinfo, fcinfo->args[n], name);
}

text *
arg_name_or_null(FunctionCallInfo fcinfo, int n, const char *name)
{
	return PG_ARGISNULL(n) ? NULL : arg_name(fcinfo, n, name);
}

text **
arg_names(FunctionCallInfo fcinfo, int n, const char *name, const char *item, int max, int *count)
{
	ArrayType *array = DatumGetArrayTypeP(arg_required(fcinfo, n, name));
	Datum *values;
	bool *nulls;
	text **names;

	*count = ArrayGetNItems(ARR_NDIM(array), ARR_DIMS(array));
	if (*count > max)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s has too many elements", describe_argument(fcinfo, name)),
				errdetail("There are %d, and the limit is %d.", *count, max),
				errhint("Split the work into several transactions."));

	deconstruct_array(array, TEXTOID, -1, false, TYPALIGN_INT, &values, &nulls, count);
	names = palloc(*count * sizeof(text *));
	for (int i = 0; i < *count; i++)
		names[i] = check_name(fcinfo, (NullableDatum){values[i], nulls[i]}, item);
	return names;
}

Relation
arg_relation(FunctionCallInfo fcinfo, int n, const char *name)
{
	Oid relid = DatumGetObjectId(arg_required(fcinfo, n, name));
	Relation rel = try_relation_open(relid, AccessShareLock);

	if (rel == NULL)
		report_no_relation(relid);
	return rel;
}

NullableDatum
arg_body(FunctionCallInfo fcinfo, int n, const char *name)
{
	NullableDatum body = fcinfo->args[n];
	Oid type = get_fn_expr_argtype(fcinfo->flinfo, n); /* the array's, for an item of a batch */

	if (!body.isnull)
		body.value = PointerGetDatum(detoast_at_most(fcinfo, body.value, MAX_BODY_BYTES, name));
	if (!body.isnull && (type == JSONBOID || type == JSONBARRAYOID))
		body.value = JsonbPGetDatum(check_numbers(DatumGetJsonbP(body.value), name));
	return body;
}

static int64
check_range(FunctionCallInfo fcinfo, int64 value, int64 min, int64 max, const char *name)
{
	if (value < min || value > max)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s is out of range", describe_argument(fcinfo, name)),
				errdetail("It is %lld.", (long long) value),
				errhint("Pass a value from %lld to %lld.", (long long) min, (long long) max));
	return value;
}

int32
arg_int(FunctionCallInfo fcinfo, int n, const char *name, int32 min, int32 max)
{
	return (int32) check_range(fcinfo, DatumGetInt32(arg_required(fcinfo, n, name)), min, max, name);
}

int64
arg_bigint(FunctionCallInfo fcinfo, int n, const char *name, int64 min, int64 max)
{
	return check_range(fcinfo, DatumGetInt64(arg_required(fcinfo, n, name)), min, max, name);
}

bool
arg_bool(FunctionCallInfo fcinfo, int n, const char *name)
{
	return DatumGetBool(arg_required(fcinfo, n, name));
}

/*
 * Counts as extract(epoch) does, with days of 24 hours, months of 30 days and
 * years of 365.25, so that no deadline depends on the session's time zone.
 * Infinite intervals overflow.
 */
static int64
arg_interval(FunctionCallInfo fcinfo, int n, const char *name, int64 min)
{
	Interval *span = DatumGetIntervalP(arg_required(fcinfo, n, name));
	int64 days = (int64) (span->month % MONTHS_PER_YEAR) * DAYS_PER_MONTH + span->day;
	int64 seconds = (int64) (span->month / MONTHS_PER_YEAR) * SECS_PER_YEAR + days * SECS_PER_DAY;
	int64 usecs;

	if (pg_mul_s64_overflow(seconds, USECS_PER_SEC, &usecs) ||
		pg_add_s64_overflow(usecs, span->time, &usecs) || usecs < min ||
		usecs > MAX_YEARS * USECS_PER_YEAR)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s is out of range", describe_argument(fcinfo, name)),
				errdetail("It is %s.",
						  DatumGetCString(DirectFunctionCall1(interval_out, IntervalPGetDatum(span)))),
				min > 0 ? errhint("Pass an interval above zero, of at most %d years.", MAX_YEARS) : errhint("Pass an interval from zero to %d years.", MAX_YEARS));
	return usecs;
}

int64
arg_duration(FunctionCallInfo fcinfo, int n, const char *name)
{
	return arg_interval(fcinfo, n, name, 1);
}

int64
arg_delay(FunctionCallInfo fcinfo, int n, const char *name)
{
	return arg_interval(fcinfo, n, name, 0);
}

/* Compares two detoasted values, as names and keys are compared.  NULL equals only NULL. */
bool
same_bytes(const struct varlena *a, const struct varlena *b)
{
	if (a == NULL || b == NULL)
		return a == b;
	return VARSIZE_ANY_EXHDR(a) == VARSIZE_ANY_EXHDR(b) &&
		   memcmp(VARDATA_ANY(a), VARDATA_ANY(b), VARSIZE_ANY_EXHDR(a)) == 0;
}

/*-------------------------------------------------------------------------
 *
 * batch.c
 *	  The arguments of a function that takes parallel arrays, one item at a time.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/array.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/batch.h"

static int
read_array(BatchArray *array, FunctionCallInfo fcinfo, int max)
{
	ArrayType *elements = DatumGetArrayTypeP(arg_required(fcinfo, array->n, array->name));
	int count = ArrayGetNItems(ARR_NDIM(elements), ARR_DIMS(elements));
	int16 length;
	bool byval;
	char align;

	if (count > max)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("%s has too many elements", describe_argument(fcinfo, array->name)),
				errdetail("There are %d, and the limit is %d.", count, max),
				errhint("Split the work into several calls."));
	get_typlenbyvalalign(ARR_ELEMTYPE(elements), &length, &byval, &align);
	deconstruct_array(elements, ARR_ELEMTYPE(elements), length, byval, align, &array->values, &array->nulls, &count);
	return count;
}

void
batch_start(Batch *batch, FunctionCallInfo fcinfo, int max)
{
	Size size = SizeForFunctionCallInfo(PG_NARGS());

	Assert(!batch->arrays[0].optional);
	batch->item = memcpy(palloc(size), fcinfo, size);
	for (BatchArray *array = batch->arrays; array->name != NULL; array++)
	{
		int count;

		array->values = NULL;
		if (array->optional && PG_ARGISNULL(array->n))
			continue;
		count = read_array(array, fcinfo, max);
		if (array == batch->arrays)
			batch->count = count;
		else if (count != batch->count)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("%s and %s differ in length", batch->arrays[0].name, describe_argument(fcinfo, array->name)),
					errdetail("They have %d and %d elements.", batch->count, count),
					errhint("Pass one element of each array for each item."));
	}
}

FunctionCallInfo
batch_item(Batch *batch, int i)
{
	Assert(i >= 0 && i < batch->count);
	for (BatchArray *array = batch->arrays; array->name != NULL; array++)
	{
		if (array->values != NULL)
			batch->item->args[array->n] = (NullableDatum){array->values[i], array->nulls[i]};
	}
	return batch->item;
}

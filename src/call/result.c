/*-------------------------------------------------------------------------
 *
 * result.c
 *	  The result rows of functions with OUT parameters.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/hsearch.h"
#include "utils/memutils.h"

#include "call/function.h"
#include "call/result.h"
#include "util/compat.h"

typedef struct CachedResultType
{
	Oid function;
	TupleDesc desc;
} CachedResultType;

/*
 * Building the descriptor costs as much as a replay, and fn_extra would last
 * for one statement only.  A function cannot change its OUT parameters without
 * changing its OID, so these never go stale.
 */
static TupleDesc
result_type(FunctionCallInfo fcinfo)
{
	static HTAB *types = NULL;
	CachedResultType *type;

	if (types == NULL)
	{
		HASHCTL ctl = {.keysize = sizeof(Oid), .entrysize = sizeof(CachedResultType)};

		types = hash_create("idem result types", 32, &ctl, HASH_ELEM | HASH_BLOBS);
	}

	type = hash_search(types, &fcinfo->flinfo->fn_oid, HASH_FIND, NULL);
	if (type == NULL)
	{
		TupleDesc desc;
		MemoryContext caller;

		if (get_call_result_type(fcinfo, NULL, &desc) != TYPEFUNC_COMPOSITE)
			report_wrong_declaration(fcinfo);

		caller = MemoryContextSwitchTo(TopMemoryContext);
		desc = CreateTupleDescCopy(BlessTupleDesc(desc));
		MemoryContextSwitchTo(caller);

		type = hash_search(types, &fcinfo->flinfo->fn_oid, HASH_ENTER, NULL);
		type->desc = desc;
	}
	return type->desc;
}

static HeapTuple
form_tuple(FunctionCallInfo fcinfo, TupleDesc desc, const NullableDatum *columns, int ncolumns)
{
	Datum values[FUNC_MAX_ARGS];
	bool nulls[FUNC_MAX_ARGS];

	if (desc->natts != ncolumns)
		report_wrong_declaration(fcinfo);
	for (int i = 0; i < ncolumns; i++)
	{
		values[i] = columns[i].value;
		nulls[i] = columns[i].isnull;
	}
	return heap_form_tuple(desc, values, nulls);
}

Datum
result_row_from(FunctionCallInfo fcinfo, const NullableDatum *columns, int ncolumns)
{
	return HeapTupleGetDatum(form_tuple(fcinfo, result_type(fcinfo), columns, ncolumns));
}

void
result_start_set(FunctionCallInfo fcinfo)
{
	InitMaterializedSRF(fcinfo, 0);
}

void
result_add_row_from(FunctionCallInfo fcinfo, const NullableDatum *columns, int ncolumns)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	HeapTuple tuple = form_tuple(fcinfo, rsinfo->setDesc, columns, ncolumns);

	tuplestore_puttuple(rsinfo->setResult, tuple);
	heap_freetuple(tuple);
}

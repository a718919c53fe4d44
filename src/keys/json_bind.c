/*-------------------------------------------------------------------------
 *
 * json_bind.c
 *	  Turns the elements of a JSON array into the parameters of a statement.
 *
 * The rules are those of jsonb_populate_record(): null is NULL, a json or jsonb
 * parameter gets the element as it is, an array or a row is filled from a JSON
 * array or object, and any other type reads the element's text.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "funcapi.h"
#include "nodes/makefuncs.h"
#include "optimizer/optimizer.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"

#include "keys/json_bind.h"
#include "util/compat.h"

/* Asks jsonb_populate_record() itself, by way of a row with one column. */
static Datum
populate(JsonbValue *element, Oid type)
{
	JsonbValue name = {.type = jbvString, .val.string = {.len = 1, .val = "v"}};
	JsonbInState state = {0};
	TupleDesc desc = CreateTemplateTupleDesc(1);
	Datum value = (Datum) 0;
	bool isnull = true;
	Datum empty_row;
	Jsonb *json;
	Expr *call;

	TupleDescInitEntry(desc, 1, "v", type, -1, 0);
	TupleDescFinalize(desc);
	empty_row = HeapTupleGetDatum(heap_form_tuple(BlessTupleDesc(desc), &value, &isnull));

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	pushJsonbValue(&state, WJB_KEY, &name);
	pushJsonbValue(&state, WJB_VALUE, element);
	pushJsonbValue(&state, WJB_END_OBJECT, NULL);
	json = JsonbValueToJsonb(state.result);

	call = (Expr *) makeFuncExpr(
		F_JSONB_POPULATE_RECORD,
		RECORDOID,
		list_make2(makeConst(RECORDOID, -1, InvalidOid, -1, empty_row, false, false),
				   makeConst(JSONBOID, -1, InvalidOid, -1, JsonbPGetDatum(json), false, false)),
		InvalidOid,
		InvalidOid,
		COERCE_EXPLICIT_CALL);
	value = castNode(Const, evaluate_expr(call, RECORDOID, -1, InvalidOid))->constvalue;
	return GetAttributeByNum(DatumGetHeapTupleHeader(value), 1, &isnull);
}

static char *
element_text(JsonbValue *element, Oid type)
{
	Oid base_type;

	if (element->type == jbvNull)
		return NULL;
	if (element->type == jbvString && (base_type = getBaseType(type)) != JSONBOID && base_type != JSONOID)
		return pnstrdup(element->val.string.val, element->val.string.len);
	if (element->type == jbvNumeric)
		return DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(element->val.numeric)));
	return JsonbToCString(NULL, &JsonbValueToJsonb(element)->root, 0);
}

static Datum
element_value(JsonbValue *element, Oid type)
{
	Oid input;
	Oid ioparam;

	if (element->type == jbvBinary && get_typtype(type) != TYPTYPE_PSEUDO)
		return populate(element, type);

	/* NULL too goes through the input function, for a domain to check. */
	getTypeInputInfo(type, &input, &ioparam);
	return OidInputFunctionCall(input, element_text(element, type), ioparam, -1);
}

ParamListInfo
bind_json_array(SPIPlanPtr plan, Jsonb *array)
{
	int nargs = SPI_getargcount(plan);
	ParamListInfo params = makeParamList(nargs);

	if (JB_ROOT_COUNT(array) != nargs)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("args of idem.run() has length %u, but the statement's parameter count is %d",
					   JB_ROOT_COUNT(array),
					   nargs),
				errhint("Pass one element for each of $1, $2 and so on."));

	for (int i = 0; i < nargs; i++)
	{
		JsonbValue *element = getIthJsonbValueFromContainer(&array->root, i);
		ParamExternData *param = &params->params[i];

		param->ptype = SPI_getargtypeid(plan, i);
		param->pflags = PARAM_FLAG_CONST;
		param->isnull = (element->type == jbvNull);
		param->value = element_value(element, param->ptype);
	}
	return params;
}

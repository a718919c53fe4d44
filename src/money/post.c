/*-------------------------------------------------------------------------
 *
 * post.c
 *	  Several legs under one key, given as JSON.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/jsonb.h"

#include "call/function.h"
#include "call/result.h"
#include "money/arguments.h"
#include "money/operation.h"
#include "money/overdraw.h"

static void
report_bad_legs(const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid legs in idem.post()"),
			errdetail_internal("%s", detail),
			errhint("Pass a JSON array such as [{\"from\": \"a\", \"to\": \"b\", \"amount\": 100}]."));
}

static JsonbValue *
leg_field(JsonbContainer *object, int number, const char *name, enum jbvType type)
{
	JsonbValue *value = getKeyJsonValueFromContainer(object, name, (int) strlen(name), NULL);

	if (value == NULL || value->type != type)
		report_bad_legs(psprintf(
			"Leg %d needs a %s in \"%s\".", number, type == jbvString ? "string" : "number", name));
	return value;
}

static text *
leg_account(FunctionCallInfo fcinfo, JsonbContainer *object, int number, const char *name)
{
	const JsonbValue *value = leg_field(object, number, name, jbvString);

	return check_name(fcinfo,
					  POINTER_VALUE(cstring_to_text_with_len(value->val.string.val, value->val.string.len)),
					  "account");
}

static int64
leg_amount(JsonbContainer *object, int number)
{
	int64 amount;

	if (!whole_number(leg_field(object, number, "amount", jbvNumeric)->val.numeric, &amount) || amount < 0)
		report_bad_legs(psprintf("Leg %d needs a non-negative integer in \"amount\".", number));
	return amount;
}

static Leg
parse_leg(FunctionCallInfo fcinfo, const JsonbValue *element, int number)
{
	JsonbContainer *object;
	text *from;
	text *to;
	int64 amount;

	if (element->type != jbvBinary || !JsonContainerIsObject(element->val.binary.data))
		report_bad_legs(psprintf("Leg %d is not an object.", number));
	object = element->val.binary.data;

	from = leg_account(fcinfo, object, number, "from");
	to = leg_account(fcinfo, object, number, "to");
	amount = leg_amount(object, number);
	if (JsonContainerSize(object) != 3)
		report_bad_legs(psprintf("Leg %d has a field other than \"from\", \"to\" and \"amount\".", number));
	return checked_leg(fcinfo, from, to, amount);
}

static void
parse_legs(FunctionCallInfo fcinfo, Posting *posting, JsonbContainer *array)
{
	if (!JsonContainerIsArray(array) || JsonContainerIsScalar(array) || JsonContainerSize(array) == 0)
		report_bad_legs("legs must be an array with at least one element.");

	posting->nlegs = JsonContainerSize(array);
	if (posting->nlegs > MAX_LEGS)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("too many legs in idem.post()"),
				errdetail("legs has %d elements, and the limit is %d.", posting->nlegs, MAX_LEGS),
				errhint("Post several times in one transaction, after idem.lock_accounts()."));

	posting->legs = palloc(posting->nlegs * sizeof(Leg));
	for (int i = 0; i < posting->nlegs; i++)
		posting->legs[i] = parse_leg(fcinfo, getIthJsonbValueFromContainer(array, i), i + 1);
}

IDEM_FUNCTION(post, 7)
{
	Operation op;
	Accounts accounts;
	bool must_succeed;

	operation_start(&op, KIND_POST, fcinfo);
	(void) arg_required(fcinfo, 2, "legs");
	parse_legs(fcinfo, &op.posting, &DatumGetJsonbP(arg_body(fcinfo, 2, "legs").value)->root);
	op.posting.metadata = arg_body(fcinfo, 3, "metadata");
	must_succeed = arg_bool(fcinfo, 4, "must_succeed");
	op.posting.overdraw = parse_overdraw_argument(fcinfo, 5);
	op.posting.effective_at = arg_effective_at(fcinfo, 6);

	if (operation_is_new(&op))
	{
		operations_lock(&op, 1, &accounts);
		if (operation_check_accounts(&op) && operation_move(&op) && operation_record(&op))
			accounts_write(&accounts);
	}
	return result_row(fcinfo, operation_finish(&op, must_succeed), op.refusal == NULL ? TIME_VALUE(op.posting.legs->posted_at) : NULL_VALUE);
}

/*-------------------------------------------------------------------------
 *
 * resolve.c
 *	  Giving an external step its outcome from outside its run.
 *
 * It locks the run's key as the owner does, so either this outcome or the owner's is
 * stored first, and the other is then told the stored one.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/stats.h"
#include "txn/standby.h"
#include "util/clock.h"
#include "workflows/step.h"

static StoreQuery find_scope = {
	.table = &step_table,
	.sql = "SELECT scope FROM idem.step_store WHERE reference = $1",
	.argtypes = {UUIDOID},
};

/* A webhook carries other systems' references too, so text that is no UUID is no error. */
static bool
is_uuid(const char *string)
{
	static const char pattern[] = "xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx";

	for (int i = 0; i < sizeof(pattern); i++)
		if (pattern[i] == 'x' ? !isxdigit((unsigned char) string[i]) : string[i] != pattern[i])
			return false;
	return true;
}

/* Fetches the step without a lock.  False if there is none, or it has expired. */
static bool
find_step(Row *step, const char *reference)
{
	NullableDatum id;
	List *scopes;

	if (!is_uuid(reference))
		return false;
	id = VALUE(DirectFunctionCall1(uuid_in, CStringGetDatum(reference)));
	scopes = store_query(&find_scope, &id);
	if (scopes == NIL)
		return false;

	row_init(step, &step_table);
	step->columns[STEP_SCOPE] = ((Row *) linitial(scopes))->columns[0];
	step->columns[STEP_REFERENCE] = id;
	return store_fetch(step, STORE_READ) &&
		   (row_is_null(step, STEP_KEEP_UNTIL) || row_bigint(step, STEP_KEEP_UNTIL) > clock_now());
}

/* May the step still get an outcome?  keep_until is set when its run ends. */
static bool
is_step_open(const Row *step)
{
	return !step_has_outcome(step) && row_is_null(step, STEP_KEEP_UNTIL);
}

/* Stores the outcome and makes the run due, if the step is still open once the run is locked. */
static bool
store_outcome(Row *step, StepState outcome, NullableDatum result, NullableDatum error)
{
	Row run;

	key_row_init(&run, row_bytes(step, STEP_SCOPE), row_bytes(step, STEP_KEY));
	if (!store_fetch(&run, STORE_LOCK) || !store_fetch(step, STORE_LOCK) || !is_step_open(step))
		return false;

	set_step_state(step, outcome, result, error);
	store_update(step);
	run.columns[KEY_LEASE_UNTIL] = TIME_VALUE(Min(row_bigint(&run, KEY_LEASE_UNTIL), clock_now()));
	store_update(&run);
	return true;
}

IDEM_FUNCTION(resolve_step, 3)
{
	char *reference = TextDatumGetCString(arg_required(fcinfo, 0, "reference"));
	NullableDatum result = arg_body(fcinfo, 1, "result");
	NullableDatum error = arg_error(fcinfo, 2);
	StepState outcome = error.isnull ? STATE_DONE : STATE_DECLINED;
	Row step;

	/* A NULL that was meant as a result, or as a message, must not pass for the other outcome. */
	if (result.isnull == error.isnull)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("idem.resolve_step() requires exactly one of result and declined"));
	if (!result.isnull)
		result = STRING_VALUE(DatumGetCString(DirectFunctionCall1(jsonb_out, result.value)));

	if (!find_step(&step, reference))
		PG_RETURN_TEXT_P(cstring_to_text("unknown"));
	if (is_step_open(&step) && store_outcome(&step, outcome, result, error))
	{
		stats_count("workflows", "resolved");
		PG_RETURN_TEXT_P(cstring_to_text("new"));
	}
	if (!step_has_outcome(&step))
		PG_RETURN_TEXT_P(cstring_to_text("ended"));

	if ((outcome == STATE_DONE) != (get_step_state(&step) == STATE_DONE))
		ereport(ERROR,
				errcode(ERRCODE_KEY_MISMATCH),
				errmsg("key_mismatch: cannot resolve step %s as %s, because its outcome is %s",
					   quoted(row_bytes(&step, STEP_NAME)),
					   get_outcome_name(outcome),
					   get_outcome_name(get_step_state(&step))),
				errdetail("The step has reference %s, and its run has key %s in scope %s.",
						  reference,
						  quoted(row_bytes(&step, STEP_KEY)),
						  quoted(row_bytes(&step, STEP_SCOPE))),
				errhint("The workflow has acted on the stored outcome.  Reconcile this call with the provider."));
	confirm_earlier_work();
	PG_RETURN_TEXT_P(cstring_to_text("replay"));
}

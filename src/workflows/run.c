/*-------------------------------------------------------------------------
 *
 * run.c
 *	  Starting, finishing and suspending a run of a workflow.
 *
 * A run is a leased key, so claim.c decides who starts it, and duplicates replay
 * its response.  Its owner is whoever has the key's attempt.  Each function of the
 * owner locks the key's row and compares the attempt, which is all that keeps a
 * former owner from committing a step or starting a call.
 *
 * lease_until is also when an unfinished run is next due for recovery.  To suspend
 * a run is to set that time, under an attempt that nobody has.
 *
 * Lock order: the key's row, then its steps.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "http/headers.h"
#include "http/http.h"
#include "http/request.h"
#include "util/clock.h"
#include "workflows/name.h"
#include "workflows/run.h"

/* Locks the run that the arguments scope, key and attempt name.  False unless the caller owns it. */
bool
try_lock_run(Row *run, FunctionCallInfo fcinfo)
{
	int64 attempt = DatumGetInt64(arg_required(fcinfo, 2, "attempt"));

	key_row_init(run, arg_name(fcinfo, 0, "scope"), arg_name(fcinfo, 1, "key"));
	return store_fetch(run, STORE_LOCK) && !row_is_null(run, KEY_RUN_ID) &&
		   !row_is_null(run, KEY_LEASE_UNTIL) && row_bigint(run, KEY_ATTEMPT) == attempt;
}

/* As try_lock_run(), but raises claim_lost. */
void
lock_run(Row *run, FunctionCallInfo fcinfo)
{
	if (!try_lock_run(run, fcinfo))
		report_claim_lost(row_bytes(run, KEY_SCOPE), row_bytes(run, KEY_KEY), fcinfo->args[2]);
}

/*
 * Makes the lease of a locked run last its whole duration from now, plus "extra"
 * microseconds.  A longer lease from checkpoint() is not shortened.
 */
void
renew_run_lease(Row *run, int64 extra)
{
	TimestampTz lease_until = clock_now() + row_bigint(run, KEY_LEASE) + extra;

	run->columns[KEY_LEASE_UNTIL] = TIME_VALUE(Max(lease_until, row_bigint(run, KEY_LEASE_UNTIL)));
	store_update(run);
}

/* Raises 55000 unless that step has an outcome.  Number 0 stands before the first step. */
void
require_step_outcome(const Row *run, int number)
{
	Row step;

	if (number > 0 && !(fetch_step(&step, run, number, STORE_READ) && step_has_outcome(&step)))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("step %d of workflow %s has no outcome yet", number, quoted(row_bytes(run, KEY_WORKFLOW))),
				errhint("Run one step at a time, and none after a step that is in doubt."));
}

/* "requested" says what the rerun did where the stored run has that step. */
void
report_diverged_run(const Row *run, const Row *stored, int number, const char *requested)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("workflow %s diverged from its stored steps: step %d is the %s %s, but this run %s",
				   quoted(row_bytes(run, KEY_WORKFLOW)),
				   number,
				   get_step_kind(stored) == KIND_TRANSACTION ? "transaction" : "external call",
				   quoted(row_bytes(stored, STEP_NAME)),
				   requested),
			errhint("Recover the run with the code that started it.  Give changed steps a new workflow name."));
}

/* Reads the arguments input, lease and ttl, of which the first is argument n. */
static Claim
make_run_claim(text *workflow, FunctionCallInfo fcinfo, int n)
{
	return (Claim){
		.workflow = workflow,
		.run_id = generate_run_id(),
		.input = arg_body(fcinfo, n, "input"),
		.lease = arg_duration(fcinfo, n + 1, "lease"),
		.ttl = arg_duration(fcinfo, n + 2, "ttl"),
		.state = NULL_VALUE,
		.deadline = NO_WAIT,
	};
}

static Datum
return_claim(FunctionCallInfo fcinfo, const Claim *claim, HttpResponse response)
{
	bool is_new = response.status.isnull;

	if (is_new)
		stats_count("workflows", "started");
	return result_row(fcinfo,
					  POINTER_VALUE(claim->key),
					  response.outcome,
					  response.status,
					  POINTER_VALUE(response.headers),
					  POINTER_VALUE(response.body),
					  POINTER_VALUE(claim->scope),
					  is_new ? claim->row.columns[KEY_ATTEMPT] : NULL_VALUE,
					  is_new ? format_reference(make_reference(&claim->row, 1)) : NULL_VALUE);
}

IDEM_FUNCTION(start_workflow, 6)
{
	Claim claim = make_run_claim(arg_workflow(fcinfo, 0), fcinfo, 2);
	text *empty = cstring_to_text("");
	text *input = claim.input.isnull ? cstring_to_text("null") : DatumGetTextPP(claim.input.value);

	claim.key = arg_name(fcinfo, 1, "key");
	claim.scope = make_workflow_scope(claim.workflow, PG_ARGISNULL(5) ? NULL : arg_caller(fcinfo, 5));
	claim.request = request_digest(empty, empty, VARLENA_SPAN(input), VARLENA_SPAN(cstring_to_text("application/json")));
	key_claim(&claim);
	return return_claim(fcinfo, &claim, make_key_response(claim.outcome, &claim.row));
}

IDEM_FUNCTION(start_workflow_http, 10)
{
	Claim claim = make_run_claim(arg_workflow(fcinfo, 0), fcinfo, 7);

	claim.scope = make_route_scope(claim.workflow, arg_caller(fcinfo, 1));
	return return_claim(fcinfo, &claim, claim_request_key(&claim, fcinfo, 2));
}

static Datum
return_response(FunctionCallInfo fcinfo, HttpResponse response)
{
	return result_row(
		fcinfo, response.outcome, response.status, POINTER_VALUE(response.headers), POINTER_VALUE(response.body));
}

static HttpResponse
make_final_response(StepState outcome, int32 status, NullableDatum result, NullableDatum error)
{
	Problem declined = {"declined", 402, "Payment Required", "The request was declined."};
	Problem not_sent = {"not_sent", 503, "Service Unavailable", "The provider could not be reached."};

	if (outcome == STATE_DONE)
		return (HttpResponse){
			STRING_VALUE("done"),
			INT_VALUE(status),
			headers_with(NULL, "Content-Type", "application/json"),
			encode_body(result.isnull ? "null" : TextDatumGetCString(result.value)),
		};

	/* A decline is meant for the client.  A connection error names hosts. */
	if (!error.isnull && VARSIZE_ANY_EXHDR(DatumGetTextPP(error.value)) > 0)
		declined.detail = TextDatumGetCString(error.value);
	return make_problem_response(outcome == STATE_DECLINED ? &declined : &not_sent, NULL_VALUE);
}

IDEM_FUNCTION(finish_workflow, 9)
{
	int32 step_count = arg_int(fcinfo, 3, "step_count", 0, MAX_STEP_COUNT);
	StepState outcome = arg_outcome(fcinfo, 4);
	NullableDatum result = arg_body(fcinfo, 5, "result");
	int32 status = arg_int(fcinfo, 7, "status", 200, 202); /* the successes that have a body */
	bool forget = arg_bool(fcinfo, 8, "forget");
	HttpResponse response = make_final_response(outcome, status, result, arg_error(fcinfo, 6));
	Row run;
	Row extra_step;

	lock_run(&run, fcinfo);
	if (fetch_step(&extra_step, &run, step_count + 1, STORE_READ))
		report_diverged_run(&run, &extra_step, step_count + 1, "ended before it");
	require_step_outcome(&run, step_count);

	if (forget)
		key_abandon(row_bytes(&run, KEY_SCOPE), row_bytes(&run, KEY_KEY), fcinfo->args[2], true);
	else
		key_complete(row_bytes(&run, KEY_SCOPE),
					 row_bytes(&run, KEY_KEY),
					 fcinfo->args[2],
					 DatumGetInt32(response.status.value),
					 KEY_BODY,
					 POINTER_VALUE(response.body),
					 POINTER_VALUE(response.headers));
	stats_count("workflows", get_outcome_name(outcome));
	return return_response(fcinfo, response);
}

/*
 * How long a suspended run waits, which depends on its last stored step.  A provider
 * is asked only after a whole lease, because until then it may still act on the call.
 * inquiry_delay replaces that, unless it is negative.
 */
static int64
get_retry_delay(const Row *run, int64 inquiry_delay)
{
	int64 delay = get_backoff(row_int(run, KEY_TRIES));
	Row step;

	for (int number = 1; fetch_step(&step, run, number, STORE_READ); number++)
	{
		if (get_step_state(&step) == STATE_WAITING)
			delay = get_backoff(row_int(&step, STEP_TRIES));
		else if (get_step_state(&step) == STATE_CALLING && get_step_kind(&step) == KIND_EXTERNAL)
			delay = inquiry_delay >= 0 ? inquiry_delay : row_bigint(run, KEY_LEASE);
	}
	return delay;
}

IDEM_FUNCTION(suspend_workflow, 5)
{
	static const Problem in_doubt = {
		"in_doubt", 504, "Gateway Timeout", "The result is not known yet. Retry with the same Idempotency-Key."};
	NullableDatum error = arg_error(fcinfo, 3);
	int64 inquiry_delay = PG_ARGISNULL(4) ? -1 : arg_delay(fcinfo, 4, "inquire_after");
	Row run;

	if (try_lock_run(&run, fcinfo))
	{
		TimestampTz now = clock_now();

		/* A run that is due stays due: resolve_step() may just have given it its result. */
		if (row_bigint(&run, KEY_LEASE_UNTIL) > now)
			run.columns[KEY_LEASE_UNTIL] = TIME_VALUE(now + get_retry_delay(&run, inquiry_delay));
		if (row_is_null(&run, KEY_DOUBTED_AT))
			run.columns[KEY_DOUBTED_AT] = TIME_VALUE(now);
		run.columns[KEY_ATTEMPT] = BIGINT_VALUE(clock_next_fence(row_bigint(&run, KEY_ATTEMPT), now));
		run.columns[KEY_CLAIMED_IN] = NULL_VALUE;
		run.columns[KEY_ERROR] = error;
		store_update(&run);
		stats_count("workflows", "suspended");
	}
	return return_response(fcinfo, make_problem_response(&in_doubt, INT_VALUE(1)));
}

/*-------------------------------------------------------------------------
 *
 * execute.c
 *	  The owner's calls around each step: begin, renew and finish.
 *
 * A transaction step is stored by finish_step(), in the transaction of its writes.
 * begin_step() has locked the run by then, so no takeover can come in between.
 *
 * An external step is stored, and flushed, before its call.  From then on it is in
 * doubt until somebody gives it an outcome, and the first outcome is final.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "txn/transaction.h"
#include "util/clock.h"
#include "workflows/run.h"

/* The owner sleeps through a backoff up to this long.  A longer one is left to recovery. */
#define MAX_OWNER_BACKOFF (2 * USECS_PER_SEC)

#define RENEWALS_PER_LEASE 3

#define SECONDS_VALUE(usecs) VALUE(Float8GetDatum((double) (usecs) / USECS_PER_SEC))

static StepKind
arg_kind(FunctionCallInfo fcinfo, int n)
{
	char *name = text_to_cstring(arg_name(fcinfo, n, "kind"));

	if (strcmp(name, "transaction") == 0)
		return KIND_TRANSACTION;
	if (strcmp(name, "external") == 0)
		return KIND_EXTERNAL;
	if (strcmp(name, "idempotent") == 0)
		return KIND_IDEMPOTENT;
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("kind must be transaction, external or idempotent, not %s", quoted_cstring(name)));
}

static int32
arg_step_number(FunctionCallInfo fcinfo, int n)
{
	int32 number = arg_int(fcinfo, n, "step", 1, PG_INT32_MAX);

	if (number > MAX_STEP_COUNT)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("step %d exceeds the limit of %d steps in a run", number, MAX_STEP_COUNT),
				errhint("Enqueue a message for each part of the work."));
	return number;
}

/* Skips the write while half of the lease is left, as it is between the steps of most runs. */
static void
renew_lease_if_short(Row *run)
{
	if (row_bigint(run, KEY_LEASE_UNTIL) - clock_now() < row_bigint(run, KEY_LEASE) / 2)
		renew_run_lease(run, 0);
}

/* A step may get another pooled connection, where it must not write to another tenant's tables. */
static void
require_schema_of_run(const Row *run, const text *name)
{
	if (key_outcome(run) == KEY_MISMATCH)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("step %s of workflow %s must run in schema %s, not %s",
					   quoted(name),
					   quoted(row_bytes(run, KEY_WORKFLOW)),
					   quoted(row_bytes(run, KEY_SCHEMA_NAME)),
					   quoted(binding_get_schema())),
				errhint("Set the tenant's search_path for each connection or transaction."));
}

/* Starts another try of a stored external step, and returns what the owner must do. */
static const char *
restart_step(Row *step, StepKind kind)
{
	bool in_doubt = get_step_state(step) == STATE_CALLING;
	bool inquires = in_doubt && kind == KIND_EXTERNAL;

	if (!inquires)
		step->columns[STEP_TRIES] = INT_VALUE(Min(row_int(step, STEP_TRIES), PG_INT32_MAX - 1) + 1);
	step->columns[STEP_REPEATED] = BOOL_VALUE(in_doubt && !inquires);
	step->columns[STEP_KIND] = VALUE(CharGetDatum(kind));
	step->columns[STEP_STATE] = VALUE(CharGetDatum(STATE_CALLING));
	step->columns[STEP_STARTED_AT] = TIME_VALUE(clock_now());
	store_update(step);
	return inquires ? "inquire" : "run";
}

IDEM_FUNCTION(begin_step, 7)
{
	int32 number = arg_step_number(fcinfo, 3);
	text *name = arg_name(fcinfo, 4, "name");
	StepKind kind = arg_kind(fcinfo, 5);
	const char *outcome = "run";
	Row run;
	Row step;
	bool is_stored;

	lock_run(&run, fcinfo);
	is_stored = fetch_step(&step, &run, number, STORE_LOCK);
	if (!is_stored)
		require_step_outcome(&run, number - 1);
	else if (!same_bytes(name, row_bytes(&step, STEP_NAME)) ||
			 (kind == KIND_TRANSACTION) != (get_step_kind(&step) == KIND_TRANSACTION))
		report_diverged_run(&run,
							&step,
							number,
							psprintf("began the %s %s", kind == KIND_TRANSACTION ? "transaction" : "external call", quoted(name)));

	if (is_stored && step_has_outcome(&step))
	{
		outcome = get_outcome_name(get_step_state(&step));
		renew_lease_if_short(&run);
	}
	else if (kind == KIND_TRANSACTION)
		require_schema_of_run(&run, name);
	else
	{
		require_own_commit(fcinfo, 6);
		require_flush_at_commit();
		if (is_stored)
			outcome = restart_step(&step, kind);
		else
		{
			init_step(&step, &run, number, name, kind);
			store_insert(&step);
		}
		renew_run_lease(&run, 0);
	}

	return result_row(fcinfo,
					  STRING_VALUE(outcome),
					  format_reference(make_reference(&run, number)),
					  step.columns[STEP_RESULT],
					  step.columns[STEP_ERROR],
					  SECONDS_VALUE((double) row_bigint(&run, KEY_LEASE) / RENEWALS_PER_LEASE));
}

IDEM_FUNCTION(renew_step, 5)
{
	int32 number = arg_step_number(fcinfo, 3);
	int64 timeout = arg_duration(fcinfo, 4, "timeout");
	Row run;
	Row step;

	if (!try_lock_run(&run, fcinfo) || !fetch_step(&step, &run, number, STORE_READ) ||
		step_has_outcome(&step) || clock_now() - row_bigint(&step, STEP_STARTED_AT) >= timeout)
		PG_RETURN_BOOL(false);
	renew_run_lease(&run, 0);
	require_flush_at_commit();
	PG_RETURN_BOOL(true);
}

/* A run with no input is described by its first result, which the views of keys then show as its state. */
static void
store_run_state(Row *run, NullableDatum result)
{
	if (result.isnull)
		return;
	run->columns[KEY_STATE] = VALUE(DirectFunctionCall1(jsonb_in, CStringGetDatum(TextDatumGetCString(result.value))));
	store_update(run);
}

/* The state of an external step after a try that had no effect. */
static StepState
get_state_after_not_sent(const Row *step, int32 max_tries)
{
	if (row_bool(step, STEP_REPEATED))
		return STATE_CALLING;
	return row_int(step, STEP_TRIES) < max_tries ? STATE_WAITING : STATE_NOT_SENT;
}

/* resolve_step() came first, and the run has to go on with one outcome.  A person must know of the other. */
static void
warn_of_conflicting_outcome(const Row *run, const Row *step, StepState reported)
{
	if (reported != STATE_NOT_SENT && (reported == STATE_DONE) != (get_step_state(step) == STATE_DONE))
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("step %s of workflow %s was resolved as %s, but its call ended as %s",
					   quoted(row_bytes(step, STEP_NAME)),
					   quoted(row_bytes(run, KEY_WORKFLOW)),
					   get_outcome_name(get_step_state(step)),
					   get_outcome_name(reported)),
				errdetail("The step has reference %s.",
						  TextDatumGetCString(format_reference(DatumGetUUIDP(step->columns[STEP_REFERENCE].value)).value)));
}

IDEM_FUNCTION(finish_step, 9)
{
	int32 number = arg_step_number(fcinfo, 3);
	text *name = arg_name(fcinfo, 4, "name");
	StepState reported = arg_outcome(fcinfo, 5);
	NullableDatum result = arg_body(fcinfo, 6, "result");
	NullableDatum error = arg_error(fcinfo, 7);
	int32 max_tries = arg_int(fcinfo, 8, "max_tries", 1, PG_INT32_MAX);
	int64 backoff;
	Row run;
	Row step;

	lock_run(&run, fcinfo);
	if (!fetch_step(&step, &run, number, STORE_LOCK))
	{
		if (reported == STATE_NOT_SENT)
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("the outcome of transaction step %s cannot be not_sent", quoted(name)));
		require_step_outcome(&run, number - 1);
		init_step(&step, &run, number, name, KIND_TRANSACTION);
		set_step_state(&step, reported, result, error);
		store_insert(&step);
		if (number == 1 && row_is_null(&run, KEY_INPUT))
			store_run_state(&run, step.columns[STEP_RESULT]);
	}
	else if (get_step_kind(&step) == KIND_TRANSACTION || !same_bytes(name, row_bytes(&step, STEP_NAME)))
		report_diverged_run(&run, &step, number, psprintf("finished %s without having begun it", quoted(name)));
	else if (step_has_outcome(&step))
		warn_of_conflicting_outcome(&run, &step, reported);
	else
	{
		set_step_state(&step, reported == STATE_NOT_SENT ? get_state_after_not_sent(&step, max_tries) : reported, result, error);
		store_update(&step);
	}

	if (step_has_outcome(&step))
	{
		renew_lease_if_short(&run);
		return result_row(fcinfo,
						  STRING_VALUE(get_outcome_name(get_step_state(&step))),
						  step.columns[STEP_RESULT],
						  step.columns[STEP_ERROR],
						  NULL_VALUE);
	}

	backoff = get_backoff(row_int(&step, STEP_TRIES));
	if (backoff > MAX_OWNER_BACKOFF)
		return result_row(fcinfo, STRING_VALUE("suspend"), NULL_VALUE, error, NULL_VALUE);
	renew_run_lease(&run, backoff);
	return result_row(fcinfo, STRING_VALUE("retry"), NULL_VALUE, error, SECONDS_VALUE(backoff));
}

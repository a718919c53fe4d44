/*-------------------------------------------------------------------------
 *
 * takeover.c
 *	  Taking over the runs of a workflow that are due.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/xid8.h"

#include "call/args.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "keys/recover.h"
#include "workflows/name.h"
#include "workflows/step.h"

/*
 * A run's steps write to its tenant's tables, so only a worker with that schema takes it.
 * The one-call shorthand passes no schema: its callbacks choose the tenant by their state.
 */
static StoreQuery due_runs_page = {
	.table = &key_table,
	.sql = "SELECT lease_until, scope, key FROM idem.key_store "
		   "WHERE workflow = $1 AND ($2 IS NULL OR schema_name = $2) AND " KEY_PAGE_SQL,
	.argtypes = KEY_PAGE_ARGTYPES,
	.forbid_sort = true,
};

/*
 * Turns a leased key of claim_http() into a run of a package's one-call shorthand, whose
 * call is in doubt.  That is what the packages of 2.0 stored for an external call.
 */
static void
convert_to_run(Row *run, const text *workflow)
{
	NullableDatum state = run->columns[KEY_STATE];
	Row step;

	run->columns[KEY_WORKFLOW] = POINTER_VALUE(workflow);
	run->columns[KEY_RUN_ID] = POINTER_VALUE(generate_run_id());
	if (!state.isnull)
		state = STRING_VALUE(DatumGetCString(DirectFunctionCall1(jsonb_out, state.value)));

	init_step(&step, run, 1, cstring_to_text("prepare"), KIND_TRANSACTION);
	set_step_state(&step, STATE_DONE, state, NULL_VALUE);
	store_insert(&step);
	init_step(&step, run, 2, cstring_to_text("call"), KIND_EXTERNAL);
	store_insert(&step);
}

IDEM_FUNCTION(recover_workflow, 3)
{
	text *workflow = arg_workflow(fcinfo, 0);
	int64 lease = arg_duration(fcinfo, 1, "lease");
	bool one_call = arg_bool(fcinfo, 2, "one_call");
	List *runs = NIL;
	Row *run;

	result_start_set(fcinfo);
	if (one_call)
		runs = key_lock_oldest_in_doubt(NULL, make_route_scope(workflow, cstring_to_text("")), 1);
	if (runs != NIL)
		convert_to_run(linitial(runs), workflow);
	else
		runs = key_lock_oldest(&due_runs_page, workflow, one_call ? NULL : binding_get_schema(), workflow, 1);
	if (runs == NIL)
		return (Datum) 0;

	run = linitial(runs);
	run->columns[KEY_LEASE] = BIGINT_VALUE(lease);
	run->columns[KEY_CLAIMED_IN] = VALUE(FullTransactionIdGetDatum(GetTopFullTransactionId()));
	key_take_over(run, lease);
	stats_count("workflows", "recovered");
	result_add_row(fcinfo,
				   run->columns[KEY_SCOPE],
				   run->columns[KEY_KEY],
				   run->columns[KEY_ATTEMPT],
				   run->columns[KEY_INPUT],
				   run->columns[KEY_TRIES],
				   run->columns[KEY_STEP],
				   run->columns[KEY_STATE]);
	return (Datum) 0;
}

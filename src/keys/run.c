/*-------------------------------------------------------------------------
 *
 * run.c
 *	  Claim, one SQL statement and complete, in a single call.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "tcop/dest.h"
#include "utils/memutils.h"

#include "call/args.h"
#include "call/function.h"
#include "call/plan_cache.h"
#include "call/result.h"
#include "keys/json_bind.h"
#include "keys/keys.h"
#include "txn/wait.h"
#include "util/compat.h"
#include "util/digest.h"

#define MAX_STATEMENT_BYTES (1024 * 1024)

/* Receives the statement's rows, and writes them as the elements of a JSON array. */
typedef struct Work
{
	DestReceiver receiver;
	const text *statement;
	Jsonb *args;
	StringInfoData response; /* a text under construction */
	TupleDesc row_type;
	MemoryContext row_context;
} Work;

static void
start_rows(DestReceiver *self, int operation, TupleDesc desc)
{
	Work *work = (Work *) self;

	work->row_type = CreateTupleDescCopy(desc);
	work->row_type->tdtypeid = RECORDOID;
	work->row_type->tdtypmod = -1;
	BlessTupleDesc(work->row_type);
	work->row_context = AllocSetContextCreate(CurrentMemoryContext, "idem run", ALLOCSET_DEFAULT_SIZES);
}

/* An oversized response is refused as soon as it is one, and the statement stops there. */
static bool
receive_row(TupleTableSlot *slot, DestReceiver *self)
{
	Work *work = (Work *) self;
	StringInfo response = &work->response;
	MemoryContext caller = MemoryContextSwitchTo(work->row_context);
	HeapTuple row;
	text *json;

	slot_getallattrs(slot);
	row = heap_form_tuple(work->row_type, slot->tts_values, slot->tts_isnull);
	json = DatumGetTextPP(DirectFunctionCall1(row_to_json, HeapTupleGetDatum(row)));

	if (response->data[response->len - 1] != '[')
		appendStringInfoChar(response, ',');
	check_size(response->len - VARHDRSZ + VARSIZE_ANY_EXHDR(json) + 1, MAX_BODY_BYTES, "response");
	appendBinaryStringInfo(response, VARDATA_ANY(json), VARSIZE_ANY_EXHDR(json));

	MemoryContextSwitchTo(caller);
	MemoryContextReset(work->row_context);
	return true;
}

static void
do_nothing(DestReceiver *self)
{
}

static void
execute(SPIPlanPtr plan, void *arg)
{
	Work *work = arg;
	SPIExecuteOptions options = {.params = bind_json_array(plan, work->args), .dest = &work->receiver};

	/* These are the only failures that SPI does not raise itself. */
	if (SPI_execute_plan_extended(plan, &options) < 0)
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("idem.run() cannot control the transaction or copy to or from the client"),
				errhint("Use idem.claim() and idem.complete() around such work."));
}

static void
plan_and_execute(void *arg)
{
	with_callers_plan(text_to_cstring(((Work *) arg)->statement), execute, arg);
}

/* Runs the statement of an open claim, completes the claim, and returns the rows as JSON. */
static text *
do_work(const Claim *claim, const text *statement, Jsonb *args)
{
	Work work = {
		.receiver = {receive_row, start_rows, do_nothing, do_nothing, DestTuplestore},
		.statement = statement,
		.args = args,
	};
	Dependencies dependencies;

	initStringInfo(&work.response);
	appendStringInfoSpaces(&work.response, VARHDRSZ);
	appendStringInfoChar(&work.response, '[');
	dependencies = binding_record_dependencies(plan_and_execute, &work);
	appendStringInfoChar(&work.response, ']');

	SET_VARSIZE(work.response.data, work.response.len);
	key_complete_run(claim, (text *) work.response.data, dependencies);
	return (text *) work.response.data;
}

/* No text has a zero byte, so no other statement, nor any request of claim(), has this digest. */
static bytea *
digest_request(const text *statement, Jsonb *args)
{
	Digest *digest = digest_start();

	digest_add_text(digest, statement);
	digest_add_bytes(digest, "", 1);
	digest_add_json(digest, args);
	return digest_finish(digest);
}

static Jsonb *
arg_json_array(FunctionCallInfo fcinfo, int n, const char *name)
{
	Jsonb *array;

	(void) arg_required(fcinfo, n, name);
	array = DatumGetJsonbP(arg_body(fcinfo, n, name).value);
	if (!JB_ROOT_IS_ARRAY(array) || JB_ROOT_IS_SCALAR(array))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s must be a JSON array", name),
				errhint("Build it with jsonb_build_array()."));
	return array;
}

IDEM_FUNCTION(run, 6)
{
	Claim claim = {.state = NULL_VALUE};
	text *statement;
	Jsonb *args;
	KeyAnswer answer;

	claim.scope = arg_name(fcinfo, 0, "scope");
	claim.key = arg_name(fcinfo, 1, "key");
	statement = DatumGetTextPP(arg_required(fcinfo, 2, "statement"));
	check_size(VARSIZE_ANY_EXHDR(statement), MAX_STATEMENT_BYTES, "statement");
	args = arg_json_array(fcinfo, 3, "args");
	claim.ttl = arg_duration(fcinfo, 4, "ttl");
	claim.deadline = wait_deadline(arg_delay(fcinfo, 5, "wait"));
	claim.request = digest_request(statement, args);

	key_claim(&claim);
	answer = key_answer(claim.outcome, &claim.row);
	if (claim.outcome == KEY_NEW)
	{
		answer.status = INT_VALUE(200);
		answer.response = POINTER_VALUE(do_work(&claim, statement, args));
	}
	return result_row(fcinfo, answer.outcome, answer.status, answer.response, answer.retry_after);
}

/*-------------------------------------------------------------------------
 *
 * step.c
 *	  The stored steps of a run, and their references.
 *
 * A run's id is a UUID of version 7 whose last two bytes are zero, and a step's
 * reference has the step's number there.  So one index finds a step by either its
 * run or its reference, and new entries go to that index's last page.
 *
 * Whoever writes a step holds the row lock of the run's key.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "port/pg_bswap.h"

#include "call/args.h"
#include "call/errors.h"
#include "util/clock.h"
#include "workflows/step.h"

#define RUN_ID_BYTES (UUID_LEN - sizeof(uint16))

#define MAX_ERROR_BYTES 2000
#define FIRST_BACKOFF (USECS_PER_SEC / 4)
#define MAX_BACKOFF (10 * USECS_PER_MINUTE)

StoreTable step_table = {
	.name = "step_store",
	.nkeys = 2,
	.columns = {
		[STEP_SCOPE] = {"scope", TEXTOID},
		[STEP_REFERENCE] = {"reference", UUIDOID},
		[STEP_KEY] = {"key", TEXTOID},
		[STEP_NAME] = {"name", TEXTOID},
		[STEP_KIND] = {"kind", CHAROID},
		[STEP_STATE] = {"state", CHAROID},
		[STEP_TRIES] = {"tries", INT4OID},
		[STEP_REPEATED] = {"repeated", BOOLOID},
		[STEP_STARTED_AT] = {"started_at", TIMESTAMPTZOID},
		[STEP_ENDED_AT] = {"ended_at", TIMESTAMPTZOID},
		[STEP_KEEP_UNTIL] = {"keep_until", TIMESTAMPTZOID},
		[STEP_RESULT] = {"result", JSONOID},
		[STEP_ERROR] = {"error", TEXTOID},
	},
};

/* 48 bits of Unix time in milliseconds (RFC 9562), and 58 random bits. */
pg_uuid_t *
generate_run_id(void)
{
	pg_uuid_t *id = palloc0(sizeof(pg_uuid_t));
	uint64 timestamp = pg_hton64((uint64) clock_next_fence(0, clock_now()) / 1000 << 16);

	if (!pg_strong_random(id->data, RUN_ID_BYTES))
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not generate random bytes"));
	memcpy(id->data, &timestamp, 6);
	id->data[6] = (id->data[6] & 0x0f) | 0x70;
	id->data[8] = (id->data[8] & 0x3f) | 0x80;
	return id;
}

pg_uuid_t *
make_reference(const Row *run, int number)
{
	pg_uuid_t *reference = palloc(sizeof(pg_uuid_t));
	uint16 suffix = pg_hton16(number);

	memcpy(reference->data, DatumGetUUIDP(run->columns[KEY_RUN_ID].value), RUN_ID_BYTES);
	memcpy(reference->data + RUN_ID_BYTES, &suffix, sizeof(suffix));
	return reference;
}

NullableDatum
format_reference(const pg_uuid_t *reference)
{
	return STRING_VALUE(DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(reference))));
}

static void
set_step_key(Row *step, const Row *run, int number)
{
	row_init(step, &step_table);
	step->columns[STEP_SCOPE] = run->columns[KEY_SCOPE];
	step->columns[STEP_REFERENCE] = POINTER_VALUE(make_reference(run, number));
}

/* As store_fetch().  The run's lock protects a step's absence, so that needs no predicate lock. */
bool
fetch_step(Row *step, const Row *run, int number, int how)
{
	set_step_key(step, run, number);
	return store_fetch(step, how | STORE_WILL_INSERT);
}

/* Fills in a step at its first try.  The caller inserts it. */
void
init_step(Row *step, const Row *run, int number, const text *name, StepKind kind)
{
	set_step_key(step, run, number);
	step->columns[STEP_KEY] = run->columns[KEY_KEY];
	step->columns[STEP_NAME] = POINTER_VALUE(name);
	step->columns[STEP_KIND] = VALUE(CharGetDatum(kind));
	step->columns[STEP_STATE] = VALUE(CharGetDatum(STATE_CALLING));
	step->columns[STEP_TRIES] = INT_VALUE(1);
	step->columns[STEP_REPEATED] = BOOL_VALUE(false);
	step->columns[STEP_STARTED_AT] = TIME_VALUE(clock_now());
}

/* Ends the current try.  Only a step that is done has a result, and only another has an error. */
void
set_step_state(Row *step, StepState state, NullableDatum result, NullableDatum error)
{
	step->columns[STEP_STATE] = VALUE(CharGetDatum(state));
	step->columns[STEP_ENDED_AT] = TIME_VALUE(clock_now());
	step->columns[STEP_RESULT] = state == STATE_DONE ? result : NULL_VALUE;
	step->columns[STEP_ERROR] = state == STATE_DONE ? NULL_VALUE : error;
}

/*
 * Lets cleanup delete the steps of a run that has ended.  The caller has locked the run.
 * redact() finds steps through their run, so if its key is freed, their data is erased now.
 */
void
expire_steps(const Row *run, TimestampTz keep_until, bool is_key_freed)
{
	Row step;

	for (int number = 1; fetch_step(&step, run, number, STORE_LOCK); number++)
	{
		step.columns[STEP_KEEP_UNTIL] = TIME_VALUE(keep_until);
		if (is_key_freed)
			step.columns[STEP_RESULT] = step.columns[STEP_ERROR] = NULL_VALUE;
		store_update(&step);
	}
}

const char *
get_outcome_name(StepState state)
{
	return state == STATE_DONE ? "done" : (state == STATE_DECLINED ? "declined" : "not_sent");
}

/* Parses argument n, "outcome". */
StepState
arg_outcome(FunctionCallInfo fcinfo, int n)
{
	static const StepState outcomes[] = {STATE_DONE, STATE_DECLINED, STATE_NOT_SENT};
	char *name = text_to_cstring(arg_name(fcinfo, n, "outcome"));

	for (int i = 0; i < lengthof(outcomes); i++)
		if (strcmp(name, get_outcome_name(outcomes[i])) == 0)
			return outcomes[i];
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("outcome must be done, declined or not_sent, not %s", quoted_cstring(name)));
}

/* An error message.  It is truncated, because rejecting it would lose the outcome that it explains. */
NullableDatum
arg_error(FunctionCallInfo fcinfo, int n)
{
	text *message = PG_ARGISNULL(n) ? NULL : PG_GETARG_TEXT_PP(n);

	if (message == NULL)
		return NULL_VALUE;
	return POINTER_VALUE(cstring_to_text_with_len(
		VARDATA_ANY(message),
		pg_mbcliplen(VARDATA_ANY(message), VARSIZE_ANY_EXHDR(message), MAX_ERROR_BYTES)));
}

/* The delay in microseconds after that many failed tries of a step or a run. */
int64
get_backoff(int32 tries)
{
	return Min(FIRST_BACKOFF << Min(Max(tries, 1) - 1, 20), MAX_BACKOFF);
}

/*-------------------------------------------------------------------------
 *
 * step.h
 *	  The stored steps of a run, and their references.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_STEP_H
#define IDEM_STEP_H

#include "utils/uuid.h"

#include "keys/keys.h"

/* A step's number is the last two bytes of its reference.  The first step is 1. */
#define MAX_STEP_COUNT 10000 /* also in SQL */

/* The columns of idem.step_store. */
enum
{
	STEP_SCOPE,
	STEP_REFERENCE,
	STEP_KEY,
	STEP_NAME,
	STEP_KIND,
	STEP_STATE,
	STEP_TRIES,
	STEP_REPEATED,
	STEP_STARTED_AT,
	STEP_ENDED_AT,
	STEP_KEEP_UNTIL,
	STEP_RESULT,
	STEP_ERROR,
};

typedef enum StepKind
{
	KIND_TRANSACTION = 't',
	KIND_EXTERNAL = 'e',   /* in doubt, the provider is asked */
	KIND_IDEMPOTENT = 'i', /* in doubt, it is called again */
} StepKind;

/* The last three are outcomes, and never change. */
typedef enum StepState
{
	STATE_CALLING = 'c', /* the call may have had its effect */
	STATE_WAITING = 'w', /* the last try had no effect, and another follows */
	STATE_DONE = 'd',
	STATE_DECLINED = 'x',
	STATE_NOT_SENT = 'n',
} StepState;

extern StoreTable step_table;

extern pg_uuid_t *generate_run_id(void);
extern pg_uuid_t *make_reference(const Row *run, int number);
extern NullableDatum format_reference(const pg_uuid_t *reference);

extern bool fetch_step(Row *step, const Row *run, int number, int how);
extern void init_step(Row *step, const Row *run, int number, const text *name, StepKind kind);
extern void set_step_state(Row *step, StepState state, NullableDatum result, NullableDatum error);
extern void expire_steps(const Row *run, TimestampTz keep_until, bool is_key_freed);

extern const char *get_outcome_name(StepState state);
extern StepState arg_outcome(FunctionCallInfo fcinfo, int n);
extern NullableDatum arg_error(FunctionCallInfo fcinfo, int n);
extern int64 get_backoff(int32 tries);

static inline StepState
get_step_state(const Row *step)
{
	return DatumGetChar(step->columns[STEP_STATE].value);
}

static inline StepKind
get_step_kind(const Row *step)
{
	return DatumGetChar(step->columns[STEP_KIND].value);
}

static inline bool
step_has_outcome(const Row *step)
{
	return get_step_state(step) != STATE_CALLING && get_step_state(step) != STATE_WAITING;
}

#endif /* IDEM_STEP_H */

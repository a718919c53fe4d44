/*-------------------------------------------------------------------------
 *
 * keys.h
 *	  Idempotency keys: the table, and the two steps that run() shares.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_KEYS_H
#define IDEM_KEYS_H

#include "utils/uuid.h"

#include "keys/binding.h"
#include "store/store.h"

/* The columns of idem.key_store, which tables.sql explains. */
enum
{
	KEY_SCOPE,
	KEY_KEY,
	KEY_REQUEST,
	KEY_RESPONSE,
	KEY_HEADERS,
	KEY_STATUS,
	KEY_ATTEMPT,
	KEY_KEEP_UNTIL,
	KEY_LEASE_UNTIL,
	KEY_TTL,
	KEY_CLAIMED_IN,
	KEY_TRIES,
	KEY_STEP,
	KEY_STATE,
	KEY_BODY,
	KEY_CLAIMED_AT,
	KEY_DOUBTED_AT,
	KEY_SHOWN_TO,
	KEY_SCHEMA_NAME,
	KEY_DEPENDS_ON,
	KEY_RELATED_KEYS,
	KEY_WORKFLOW,
	KEY_RUN_ID,
	KEY_LEASE,
	KEY_INPUT,
	KEY_ERROR,
	KEY_COLUMN_COUNT,
};

/* In order of precedence. */
typedef enum KeyOutcome
{
	KEY_MISMATCH,
	KEY_REPLAY,
	KEY_IN_PROGRESS,
	KEY_IN_DOUBT,
	KEY_NEW,
} KeyOutcome;

typedef struct Claim
{
	/* The question */
	text *scope;
	text *key;
	bytea *request; /* its digest, or NULL */
	int64 ttl;
	int64 lease; /* 0 for a claim that ends with its transaction */
	NullableDatum state;
	TimestampTz deadline;

	/* Only if the key is a run of a workflow */
	text *workflow;
	pg_uuid_t *run_id;
	NullableDatum input;

	/* The answer */
	KeyOutcome outcome;
	Row row; /* as stored, or as we now own it */
} Claim;

/* What a caller is told. */
typedef struct KeyAnswer
{
	NullableDatum outcome;
	NullableDatum status;
	NullableDatum response;
	NullableDatum headers;
	NullableDatum retry_after;
} KeyAnswer;

/* keys.c */
extern StoreTable key_table;
extern void key_row_init(Row *row, const text *scope, const text *key);
extern void key_row_clear(Row *row);
extern void key_set_lease(Row *row, TimestampTz now, int64 lease);
extern bool key_claimed_here(const Row *row);
extern KeyOutcome key_get_state(const Row *row);
extern KeyOutcome key_outcome(const Row *row);
extern KeyAnswer key_answer(KeyOutcome outcome, const Row *row);
extern void key_count(KeyOutcome outcome, const text *scope, const text *key);

/* claim.c */
extern void key_claim_options(Claim *claim, FunctionCallInfo fcinfo, int n);
extern void key_claim(Claim *claim);

/* finish.c */
extern void key_complete(const text *scope,
						 const text *key,
						 NullableDatum attempt,
						 int32 status,
						 int response_column,
						 NullableDatum response,
						 NullableDatum headers);
extern void key_abandon(const text *scope, const text *key, NullableDatum attempt, bool forget);
extern void report_claim_lost(const text *scope, const text *key, NullableDatum attempt) __attribute__((noreturn));
extern void key_complete_run(const Claim *claim, text *response, Dependencies dependencies);

#endif /* IDEM_KEYS_H */

/*-------------------------------------------------------------------------
 *
 * keys.c
 *	  Idempotency keys: what a stored key means, and what its callers are told.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "utils/xid8.h"

#include "call/args.h"
#include "call/stats.h"
#include "keys/keys.h"
#include "txn/standby.h"
#include "util/clock.h"

StoreTable key_table = {
	.name = "key_store",
	.nkeys = 2,
	.columns = {
		[KEY_SCOPE] = {"scope", TEXTOID},
		[KEY_KEY] = {"key", TEXTOID},
		[KEY_REQUEST] = {"request", BYTEAOID},
		[KEY_RESPONSE] = {"response", TEXTOID},
		[KEY_HEADERS] = {"headers", JSONBOID},
		[KEY_STATUS] = {"status", INT4OID},
		[KEY_ATTEMPT] = {"attempt", INT8OID},
		[KEY_KEEP_UNTIL] = {"keep_until", TIMESTAMPTZOID},
		[KEY_LEASE_UNTIL] = {"lease_until", TIMESTAMPTZOID},
		[KEY_TTL] = {"ttl", INT8OID},
		[KEY_CLAIMED_IN] = {"claimed_in", XID8OID},
		[KEY_TRIES] = {"tries", INT4OID},
		[KEY_STEP] = {"step", TEXTOID},
		[KEY_STATE] = {"state", JSONBOID},
		[KEY_BODY] = {"body", BYTEAOID},
		[KEY_CLAIMED_AT] = {"claimed_at", TIMESTAMPTZOID},
		[KEY_DOUBTED_AT] = {"doubted_at", TIMESTAMPTZOID},
		[KEY_SHOWN_TO] = {"shown_to", TEXTOID},
		[KEY_SCHEMA_NAME] = {"schema_name", TEXTOID},
		[KEY_DEPENDS_ON] = {"depends_on", JSONBOID},
		[KEY_RELATED_KEYS] = {"related_keys", TEXTARRAYOID},
		[KEY_WORKFLOW] = {"workflow", TEXTOID},
		[KEY_RUN_ID] = {"run_id", UUIDOID},
		[KEY_LEASE] = {"lease", INT8OID},
		[KEY_INPUT] = {"input", JSONOID},
		[KEY_ERROR] = {"error", TEXTOID},
	},
};

static const char *const outcome_names[] = {
	[KEY_MISMATCH] = "mismatch",
	[KEY_REPLAY] = "replay",
	[KEY_IN_PROGRESS] = "in_progress",
	[KEY_IN_DOUBT] = "in_doubt",
	[KEY_NEW] = "new",
};

void
key_row_init(Row *row, const text *scope, const text *key)
{
	row_init(row, &key_table);
	row->columns[KEY_SCOPE] = POINTER_VALUE(scope);
	row->columns[KEY_KEY] = POINTER_VALUE(key);
}

/* Leaves only what a key has in every state: its name, its request and its attempt. */
void
key_row_clear(Row *row)
{
	for (int column = KEY_RESPONSE; column < KEY_COLUMN_COUNT; column++)
		if (column != KEY_ATTEMPT)
			row->columns[column] = NULL_VALUE;
}

/* Replaces the lease of a leased key, and remembers when the first one ran out, if any has. */
void
key_set_lease(Row *row, TimestampTz now, int64 lease)
{
	TimestampTz end = row_bigint(row, KEY_LEASE_UNTIL);

	Assert(!row_is_null(row, KEY_LEASE_UNTIL));
	if (end <= now && row_is_null(row, KEY_DOUBTED_AT))
		row->columns[KEY_DOUBTED_AT] = TIME_VALUE(end);
	row->columns[KEY_LEASE_UNTIL] = TIME_VALUE(now + lease);
}

/* Is this a leased claim that the current transaction made? */
bool
key_claimed_here(const Row *row)
{
	return !row_is_null(row, KEY_CLAIMED_IN) &&
		   FullTransactionIdEquals(DatumGetFullTransactionId(row->columns[KEY_CLAIMED_IN].value),
								   GetTopFullTransactionIdIfAny());
}

/* Returns the state of a stored key, whoever the caller is.  It is never KEY_MISMATCH. */
KeyOutcome
key_get_state(const Row *row)
{
	if (!row_is_null(row, KEY_KEEP_UNTIL))
		return row_bigint(row, KEY_KEEP_UNTIL) > clock_now() ? KEY_REPLAY : KEY_NEW;
	if (!row_is_null(row, KEY_LEASE_UNTIL) && row_bigint(row, KEY_LEASE_UNTIL) <= clock_now())
		return KEY_IN_DOUBT;
	return KEY_IN_PROGRESS;
}

/* Returns the outcome of a stored key for this session, given the same request. */
KeyOutcome
key_outcome(const Row *row)
{
	KeyOutcome state = key_get_state(row);
	Dependencies dependencies = {.role = row_bytes(row, KEY_SHOWN_TO)};

	if (state == KEY_NEW)
		return state;
	if (!row_is_null(row, KEY_DEPENDS_ON))
		dependencies.entries = DatumGetJsonbP(row->columns[KEY_DEPENDS_ON].value);
	return binding_matches_caller(row_bytes(row, KEY_SCHEMA_NAME), dependencies) ? state : KEY_MISMATCH;
}

/* Only a replay reveals anything that is stored. */
KeyAnswer
key_answer(KeyOutcome outcome, const Row *row)
{
	KeyAnswer answer = {
		STRING_VALUE(outcome_names[outcome]), NULL_VALUE, NULL_VALUE, NULL_VALUE, NULL_VALUE};

	if (outcome == KEY_MISMATCH)
		answer.status = INT_VALUE(422);
	else if (outcome == KEY_REPLAY)
	{
		confirm_earlier_work();
		answer.status = row->columns[KEY_STATUS];
		answer.response = row->columns[KEY_RESPONSE];
		answer.headers = row->columns[KEY_HEADERS];
	}
	else if (outcome != KEY_NEW)
	{
		int32 lease_left = clock_seconds(row_bigint(row, KEY_LEASE_UNTIL) - clock_now());

		answer.status = INT_VALUE(409);
		answer.retry_after = INT_VALUE(Max(lease_left, 1));
	}
	return answer;
}

void
key_count(KeyOutcome outcome, const text *scope, const text *key)
{
	if (outcome == KEY_NEW)
		stats_count("keys", outcome_names[outcome]);
	else
		stats_duplicate("keys", outcome_names[outcome], scope, key);
}

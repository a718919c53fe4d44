/*-------------------------------------------------------------------------
 *
 * finish.c
 *	  What the owner of an idempotency key can do: complete, abandon, checkpoint.
 *
 * The owner of a claim without a lease is the transaction that made it.  The
 * owner of a leased one is whoever has its current attempt, whether or not the
 * lease has run out.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "keys/open_claims.h"
#include "txn/related.h"
#include "txn/transaction.h"
#include "util/clock.h"
#include "workflows/step.h"

/* A key in the hands of its owner. */
typedef struct OwnedKey
{
	OpenClaim *open; /* NULL if it is leased */
	Row row;
	bool stored; /* then the row is locked; else it is yet to be inserted */
	int64 ttl;
} OwnedKey;

void
report_claim_lost(const text *scope, const text *key, NullableDatum attempt)
{
	ereport(ERROR,
			errcode(ERRCODE_CLAIM_LOST),
			errmsg("claim_lost: the caller does not own key %s in scope %s", quoted(key), quoted(scope)),
			attempt.isnull ?
				errdetail("The current transaction has no open claim of the key.") :
				errdetail("The key is finished, or its current attempt is not %lld.",
						  (long long) DatumGetInt64(attempt.value)),
			attempt.isnull ?
				errhint("Finish a claim once, in the transaction that made it.  "
						"For a leased claim, pass its attempt.") :
				errhint("Roll back the transaction.  Another process may have taken over the key."));
}

/* Raises claim_lost unless the caller owns the key. */
static void
own_key(OwnedKey *owned, const text *scope, const text *key, NullableDatum attempt)
{
	OpenClaim *open = open_claim_find(scope, key);
	Row *row = &owned->row;

	owned->open = open;
	key_row_init(row, scope, key);
	if (open != NULL)
	{
		owned->stored = open->stored && store_fetch(row, STORE_LOCK);
		owned->ttl = open->ttl;
		row->columns[KEY_REQUEST] = POINTER_VALUE(open->request);
		row->columns[KEY_ATTEMPT] = BIGINT_VALUE(open->attempt);
		row->columns[KEY_SCHEMA_NAME] = POINTER_VALUE(open->schema_name);
	}
	else
	{
		require_writable();
		if (attempt.isnull || !store_fetch(row, STORE_LOCK) || row_is_null(row, KEY_LEASE_UNTIL))
			report_claim_lost(scope, key, attempt);
		owned->stored = true;
		owned->ttl = row_bigint(row, KEY_TTL);
	}

	if (!attempt.isnull && DatumGetInt64(attempt.value) != row_bigint(row, KEY_ATTEMPT))
		report_claim_lost(scope, key, attempt);
}

/* Writes the row of an owned key as completed.  The caller has set its response. */
static void
store_completed_key(OwnedKey *owned, int32 status)
{
	Row *row = &owned->row;

	/* A leased key retains its history, for idem.trace().  Any other has none. */
	row->columns[KEY_LEASE_UNTIL] = row->columns[KEY_CLAIMED_IN] = NULL_VALUE;
	row->columns[KEY_STATUS] = INT_VALUE(status);
	row->columns[KEY_RELATED_KEYS] = related_remove_keys(row_bigint(row, KEY_ATTEMPT));
	row->columns[KEY_KEEP_UNTIL] = TIME_VALUE(clock_now() + owned->ttl);
	if (!row_is_null(row, KEY_RUN_ID))
		expire_steps(row, row_bigint(row, KEY_KEEP_UNTIL), false);
	if (owned->stored)
		store_update(row);
	else
		store_insert(row);

	if (owned->open != NULL)
		open_claim_finish(owned->open);
}

/* The response is text in KEY_RESPONSE, or bytes in KEY_BODY. */
void
key_complete(const text *scope,
			 const text *key,
			 NullableDatum attempt,
			 int32 status,
			 int response_column,
			 NullableDatum response,
			 NullableDatum headers)
{
	OwnedKey owned;
	Row *row = &owned.row;

	own_key(&owned, scope, key, attempt);
	if (key_claimed_here(row))
		ereport(WARNING,
				errcode(ERRCODE_WARNING),
				errmsg("leased claim of key %s in scope %s was completed in the transaction that made it",
					   quoted(key),
					   quoted(scope)),
				errdetail("An uncommitted lease protects no external call."),
				errhint("Commit the claim before the external call, or claim without a lease."));

	row->columns[response_column] = response;
	row->columns[KEY_HEADERS] = headers;
	store_completed_key(&owned, status);
}

/* Completes the claim of run() with status 200, and binds the response to its dependencies. */
void
key_complete_run(const Claim *claim, text *response, Dependencies dependencies)
{
	OwnedKey owned;

	own_key(&owned, claim->scope, claim->key, claim->row.columns[KEY_ATTEMPT]);
	owned.row.columns[KEY_RESPONSE] = POINTER_VALUE(response);
	owned.row.columns[KEY_SHOWN_TO] = POINTER_VALUE(dependencies.role);
	owned.row.columns[KEY_DEPENDS_ON] = POINTER_VALUE(dependencies.entries);
	store_completed_key(&owned, 200);
}

IDEM_FUNCTION(complete, 6)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *key = arg_name(fcinfo, 1, "key");
	NullableDatum response = arg_body(fcinfo, 2, "response");
	int32 status = arg_int(fcinfo, 3, "status", 100, 599);
	NullableDatum headers = arg_body(fcinfo, 4, "headers");

	key_complete(scope, key, fcinfo->args[5], status, KEY_RESPONSE, response, headers);
	PG_RETURN_BOOL(true);
}

void
key_abandon(const text *scope, const text *key, NullableDatum attempt, bool forget)
{
	OwnedKey owned;
	Row *row = &owned.row;

	own_key(&owned, scope, key, attempt);
	if (!forget && !(row_is_null(row, KEY_STEP) && row_is_null(row, KEY_RUN_ID)))
	{
		/* Something did happen.  The key is in doubt, under an attempt that nobody has. */
		TimestampTz now = clock_now();

		key_set_lease(row, now, 0);
		row->columns[KEY_ATTEMPT] = BIGINT_VALUE(clock_next_fence(row_bigint(row, KEY_ATTEMPT), now));
	}
	else
	{
		if (!row_is_null(row, KEY_RUN_ID))
			expire_steps(row, clock_now() + owned.ttl, true);

		/* Expired rather than deleted, which only clean-up may do (see contend_for_row). */
		key_row_clear(row);
		row->columns[KEY_KEEP_UNTIL] = TIME_VALUE(DT_NOBEGIN);
	}

	if (owned.stored)
		store_update(row);
	if (owned.open != NULL)
		open_claim_finish(owned.open);
}

IDEM_FUNCTION(abandon, 4)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *key = arg_name(fcinfo, 1, "key");

	key_abandon(scope, key, fcinfo->args[2], arg_bool(fcinfo, 3, "forget"));
	PG_RETURN_BOOL(true);
}

IDEM_FUNCTION(checkpoint, 6)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *key = arg_name(fcinfo, 1, "key");
	NullableDatum attempt = VALUE(arg_required(fcinfo, 2, "attempt"));
	text *step = arg_name_or_null(fcinfo, 3, "step");
	NullableDatum state = arg_body(fcinfo, 4, "state");
	int64 lease = PG_ARGISNULL(5) ? 0 : arg_duration(fcinfo, 5, "lease");
	OwnedKey owned;
	Row *row = &owned.row;

	own_key(&owned, scope, key, attempt);
	if (owned.open != NULL)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("idem.checkpoint() requires a leased claim"),
				errdetail("Key %s in scope %s was claimed without a lease.", quoted(key), quoted(scope)),
				errhint("Pass a lease to idem.claim()."));

	if (step != NULL)
		row->columns[KEY_STEP] = POINTER_VALUE(step);
	if (!state.isnull)
		row->columns[KEY_STATE] = state;
	if (lease > 0)
		key_set_lease(row, clock_now(), lease);
	store_update(row);
	require_flush_at_commit();
	PG_RETURN_BOOL(true);
}

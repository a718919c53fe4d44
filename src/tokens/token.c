/*-------------------------------------------------------------------------
 *
 * token.c
 *	  One-time tokens.
 *
 * Only a token's hash is stored, and it is the primary key.  The time that a
 * search takes can thus tell an attacker about hashes, but not about tokens.
 * Racing consumers take turns on the row's lock.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/detoast.h"
#include "common/base64.h"

#include "call/args.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "store/latest.h"
#include "txn/standby.h"
#include "txn/transaction.h"
#include "util/clock.h"
#include "util/compat.h"
#include "util/digest.h"

#define RANDOM_BYTES 32
#define TOKEN_CHARS 43 /* in base64url, without the one "=" of padding */

/* How long after its expiry a token is still known. */
#define GRACE USECS_PER_DAY

enum
{
	TOKEN_HASH,
	TOKEN_PURPOSE,
	TOKEN_SUBJECT,
	TOKEN_PAYLOAD,
	TOKEN_USED,
	TOKEN_KEEP_UNTIL,
};

static StoreTable token_table = {
	.name = "token_store",
	.nkeys = 1,
	.columns = {
		[TOKEN_HASH] = {"hash", BYTEAOID},
		[TOKEN_PURPOSE] = {"purpose", TEXTOID},
		[TOKEN_SUBJECT] = {"subject", TEXTOID},
		[TOKEN_PAYLOAD] = {"payload", JSONBOID},
		[TOKEN_USED] = {"used", BOOLOID},
		[TOKEN_KEEP_UNTIL] = {"keep_until", TIMESTAMPTZOID},
	},
};

/*
 * In one order, so that two revokers cannot deadlock.  It is that of an expression,
 * or a plan made for an empty table would read the whole primary key to get it.
 * Rows that are left to clean-up stay out.
 */
static StoreQuery unused_tokens = {
	.table = &token_table,
	.sql = "SELECT hash FROM idem.token_store "
		   "WHERE purpose = $1 AND subject = $2 AND NOT used AND keep_until > $3 ORDER BY hash || ''",
	.argtypes = {TEXTOID, TEXTOID, TIMESTAMPTZOID},
};

/* In order of precedence. */
typedef enum TokenOutcome
{
	OUTCOME_UNKNOWN,
	OUTCOME_USED,
	OUTCOME_EXPIRED,
	OUTCOME_OK,
} TokenOutcome;

static const char *const outcome_names[] = {
	[OUTCOME_UNKNOWN] = "unknown",
	[OUTCOME_USED] = "used",
	[OUTCOME_EXPIRED] = "expired",
	[OUTCOME_OK] = "ok",
};

static text *
random_token(void)
{
	uint8 bytes[RANDOM_BYTES];
	char token[TOKEN_CHARS + 1];

	if (!pg_strong_random(bytes, sizeof(bytes)))
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not generate random bytes"));
	if (pg_b64_encode((const void *) bytes, sizeof(bytes), token, sizeof(token)) < 0)
		elog(ERROR, "could not encode a token");
	for (int i = 0; i < TOKEN_CHARS; i++)
		if (token[i] == '+' || token[i] == '/')
			token[i] = token[i] == '+' ? '-' : '_';
	return cstring_to_text_with_len(token, TOKEN_CHARS);
}

static NullableDatum
hash_of(const text *token)
{
	return POINTER_VALUE(digest_bytes(VARDATA_ANY(token), TOKEN_CHARS));
}

IDEM_FUNCTION(issue_token, 4)
{
	text *token = random_token();
	int64 ttl = arg_duration(fcinfo, 2, "ttl");
	Row row;

	row_init(&row, &token_table);
	row.columns[TOKEN_HASH] = hash_of(token);
	row.columns[TOKEN_PURPOSE] = POINTER_VALUE(arg_name(fcinfo, 0, "purpose"));
	row.columns[TOKEN_SUBJECT] = POINTER_VALUE(arg_name(fcinfo, 1, "subject"));
	row.columns[TOKEN_PAYLOAD] = arg_body(fcinfo, 3, "payload");
	row.columns[TOKEN_USED] = BOOL_VALUE(false);
	store_await_table(&row);
	row.columns[TOKEN_KEEP_UNTIL] = TIME_VALUE(clock_now() + ttl + GRACE);
	store_insert(&row);

	stats_count("tokens", "issued");
	PG_RETURN_TEXT_P(token);
}

static TokenOutcome
judge(const Row *row)
{
	int64 kept_for = row_bigint(row, TOKEN_KEEP_UNTIL) - clock_now();

	if (kept_for <= 0)
		return OUTCOME_UNKNOWN;
	if (row_bool(row, TOKEN_USED))
		return OUTCOME_USED;
	return kept_for <= GRACE ? OUTCOME_EXPIRED : OUTCOME_OK;
}

/* Fetches a token's row and judges it.  A NULL subject stands for any. */
static TokenOutcome
fetch_token(Row *row, int how, const text *purpose, const text *subject)
{
	if (!store_fetch(row, how) || !same_bytes(row_bytes(row, TOKEN_PURPOSE), purpose) ||
		(subject != NULL && !same_bytes(row_bytes(row, TOKEN_SUBJECT), subject)))
		return OUTCOME_UNKNOWN;
	return judge(row);
}

/* An Attempt on a locked row. */
static bool
use_if_good(void *arg)
{
	Row *row = arg;

	if (judge(row) != OUTCOME_OK)
		return false;
	row->columns[TOKEN_USED] = BOOL_VALUE(true);
	store_update(row);
	return true;
}

/* Only a token that looks good is locked, so a replay or a guess writes nothing. */
static Datum
present_token(FunctionCallInfo fcinfo, bool consume)
{
	text *purpose = arg_name(fcinfo, 0, "purpose");
	text *subject = PG_NARGS() > 2 ? arg_name(fcinfo, 2, "subject") : NULL;
	TokenOutcome outcome = OUTCOME_UNKNOWN;
	bool reveal;
	Row row;

	/* A standby may not have the token yet, and must not call it unknown. */
	if (consume)
		require_writable();

	row_init(&row, &token_table);
	if (!PG_ARGISNULL(1) && toast_raw_datum_size(PG_GETARG_DATUM(1)) == VARHDRSZ + TOKEN_CHARS)
	{
		row.columns[TOKEN_HASH] = hash_of(PG_GETARG_TEXT_PP(1));
		outcome = fetch_token(&row, STORE_READ, purpose, subject);
	}
	while (consume && outcome == OUTCOME_OK && !store_try_change(&row, use_if_good, &row))
	{
		CHECK_FOR_INTERRUPTS();
		outcome = fetch_token(&row, STORE_READ, purpose, subject);
	}

	if (outcome == OUTCOME_USED)
		confirm_earlier_work();

	if (!consume)
		stats_count("tokens", "checked");
	else if (outcome == OUTCOME_USED)
		stats_duplicate("tokens", outcome_names[outcome], purpose, NULL);
	else
		stats_count("tokens", outcome_names[outcome]);

	/* A spent link may be in anybody's hands, so it tells only a caller who knows its subject. */
	reveal = outcome == OUTCOME_OK || (outcome == OUTCOME_USED && subject != NULL);
	return result_row(fcinfo,
					  STRING_VALUE(outcome_names[outcome]),
					  reveal ? row.columns[TOKEN_SUBJECT] : NULL_VALUE,
					  reveal ? row.columns[TOKEN_PAYLOAD] : NULL_VALUE);
}

IDEM_FUNCTION(consume_token, 2)
{
	return present_token(fcinfo, true);
}

IDEM_FUNCTION(consume_token_of, 3)
{
	return present_token(fcinfo, true);
}

IDEM_FUNCTION(check_token, 2)
{
	return present_token(fcinfo, false);
}

IDEM_FUNCTION(check_token_of, 3)
{
	return present_token(fcinfo, false);
}

/* Expired tokens go too, lest a clock that steps back revive them.  They are not counted. */
static void
revoke_token(Row *row, void *revoked)
{
	TokenOutcome outcome = store_fetch(row, STORE_LOCK) ? judge(row) : OUTCOME_UNKNOWN;

	if (outcome == OUTCOME_OK || outcome == OUTCOME_EXPIRED)
		store_delete(row);
	if (outcome == OUTCOME_OK)
	{
		stats_count("tokens", "revoked");
		(*(int64 *) revoked)++;
	}
}

IDEM_FUNCTION(revoke_tokens, 2)
{
	text *purpose = arg_name(fcinfo, 0, "purpose");
	text *subject = arg_name(fcinfo, 1, "subject");
	NullableDatum args[] = {POINTER_VALUE(purpose), POINTER_VALUE(subject), TIME_VALUE(clock_now())};
	int64 revoked = 0;

	require_writable();
	store_visit_latest(&unused_tokens, args, revoke_token, &revoked);

	/* Finding none confirms an earlier revocation. */
	if (revoked == 0)
		confirm_earlier_work();
	PG_RETURN_INT64(revoked);
}

/*-------------------------------------------------------------------------
 *
 * response.c
 *	  The HTTP responses that the server makes: replays and problems.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "utils/json.h"

#include "http/headers.h"
#include "http/response.h"

static const Problem key_problems[] = {
	[KEY_MISMATCH] = {"mismatch", 422, "Unprocessable Content", "This Idempotency-Key was used for a different request."},
	[KEY_IN_PROGRESS] = {"in_progress", 409, "Conflict", "A request with this Idempotency-Key is still being processed."},
	[KEY_IN_DOUBT] = {"in_doubt", 409, "Conflict", "The result of the request with this Idempotency-Key is not known yet."},
};

/* Converts a string from the database's encoding to UTF-8. */
bytea *
encode_body(const char *string)
{
	if (GetDatabaseEncoding() != PG_SQL_ASCII)
		string = pg_server_to_any(string, (int) strlen(string), PG_UTF8);
	return cstring_to_text(string);
}

/* Stripe's SDKs take a body without the member "error" for a success, whatever its status. */
HttpResponse
make_problem_response(const Problem *problem, NullableDatum retry_after)
{
	Jsonb *headers = headers_with(NULL, "Content-Type", "application/problem+json");
	StringInfoData detail;
	char *body;

	initStringInfo(&detail);
	escape_json(&detail, problem->detail);
	body = psprintf("{\"type\":\"about:blank\",\"title\":\"%s\",\"status\":%d,\"detail\":%s,\"code\":\"%s\","
					"\"error\":{\"code\":\"%s\",\"message\":%s}}",
					problem->title, problem->status, detail.data, problem->outcome, problem->outcome, detail.data);

	if (!retry_after.isnull)
		headers = headers_with(headers, "Retry-After", psprintf("%d", DatumGetInt32(retry_after.value)));
	return (HttpResponse){STRING_VALUE(problem->outcome), INT_VALUE(problem->status), headers, encode_body(body)};
}

/* The key may have been finished by complete(), whose response is text. */
static bytea *
get_stored_body(const Row *row)
{
	if (!row_is_null(row, KEY_BODY))
		return row_bytes(row, KEY_BODY);
	return encode_body(row_is_null(row, KEY_RESPONSE) ? "" : text_to_cstring(row_bytes(row, KEY_RESPONSE)));
}

/* The response to a claim that had this outcome and found this row. */
HttpResponse
make_key_response(KeyOutcome outcome, const Row *row)
{
	KeyAnswer result = key_answer(outcome, row);
	Jsonb *headers = result.headers.isnull ? NULL : DatumGetJsonbP(result.headers.value);

	if (outcome == KEY_NEW)
		return (HttpResponse){result.outcome, NULL_VALUE};
	if (outcome == KEY_REPLAY)
		return (HttpResponse){
			result.outcome, result.status, headers_with(headers, REPLAYED_HEADER, "true"), get_stored_body(row)};
	return make_problem_response(&key_problems[outcome], result.retry_after);
}

/*-------------------------------------------------------------------------
 *
 * request.c
 *	  What makes two HTTP requests the same, and whose key they carry.
 *
 * Scopes and digests are stored, so a change to either would turn the retries
 * that span an upgrade into second requests, or into mismatches.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "port/pg_bswap.h"
#include "utils/builtins.h"

#include "call/args.h"
#include "call/numbers.h"
#include "http/request.h"
#include "txn/wait.h"
#include "util/compat.h"
#include "util/digest.h"

#define SCOPE_PREFIX "http:"
#define MAX_PLAIN_CALLER 180

/* RFC 2046 allows 70. */
#define MAX_BOUNDARY_BYTES 255

/*
 * Larger JSON counts as bytes.  The parser itself would stop only when its stack ran out,
 * which depends on the session, and it needs some 100 bytes of memory for each item.
 */
#define MAX_JSON_DEPTH 1000
#define MAX_JSON_ITEMS 1000000

/*
 * The scope is the caller, under a prefix.  A long caller keeps its start, for recover()
 * to select by, and gains its digest.  That makes it longer than any caller that is
 * kept whole, so nobody can choose a name that has another's scope.
 */
text *
request_scope(const text *caller)
{
	int length = VARSIZE_ANY_EXHDR(caller);
	text *scope = palloc(VARHDRSZ + MAX_NAME_BYTES);
	char *end = stpcpy(VARDATA(scope), SCOPE_PREFIX);
	int kept = length <= MAX_PLAIN_CALLER ? length : pg_mbcliplen(VARDATA_ANY(caller), length, MAX_PLAIN_CALLER);

	StaticAssertStmt(sizeof(SCOPE_PREFIX) + MAX_PLAIN_CALLER + 2 * DIGEST_BYTES <= MAX_NAME_BYTES,
					 "a scope must be a name");
	memcpy(end, VARDATA_ANY(caller), kept);
	end += kept;
	if (kept < length)
	{
		*end++ = '#';
		end += hex_encode(VARDATA(digest_text(caller)), DIGEST_BYTES, end);
	}
	SET_VARSIZE(scope, end - (char *) scope);
	return scope;
}

/*
 * Starts a digest with the request line and the way in which the body is compared.
 * No text has a zero byte, so the fields cannot run into each other.
 */
static Digest *
start_request(const text *method, const text *target, char form)
{
	Digest *digest = digest_start();

	digest_add_text(digest, method);
	digest_add_bytes(digest, "", 1);
	digest_add_text(digest, target);
	digest_add_bytes(digest, (char[]){'\0', form}, 2);
	return digest;
}

static void
add_part(Digest *digest, Span part)
{
	uint32 length = pg_hton32(span_length(part));

	CHECK_FOR_INTERRUPTS();
	digest_add_bytes(digest, &length, sizeof(length));
	digest_add_bytes(digest, part.at, span_length(part));
}

/* NULL unless the body is multipart. */
static bytea *
digest_multipart(const text *method, const text *target, Span body, Span content_type)
{
	char buffer[MAX_BOUNDARY_BYTES];
	Span boundary = span_of(buffer, http_parse_boundary(content_type, buffer, sizeof(buffer)));
	Digest *digest;
	Span part;

	if (span_length(boundary) == 0 || !http_next_part(&body, boundary, &part))
		return NULL;

	digest = start_request(method, target, 'm');
	do
		add_part(digest, part);
	while (http_next_part(&body, boundary, &part));
	add_part(digest, body);
	return digest_finish(digest);
}

typedef struct JsonBody
{
	Span body;
	Digest *digest;
} JsonBody;

static bool
add_json(void *arg)
{
	JsonBody *json = arg;
	int length = (int) span_length(json->body);
	char *string = pg_any_to_server(json->body.at, length, PG_UTF8);
	Jsonb *value;

	if (string == json->body.at)
		string = pnstrdup(string, length);
	value = DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(string)));
	digest_add_json(json->digest, check_numbers(value, "body"));
	return true;
}

/*
 * NULL unless the body is valid jsonb that has a fingerprint.  Before PostgreSQL 16
 * the only way to ask is to catch the error.  One that is not the body's fault, such
 * as a cancel, is raised again: the same body must always get the same digest.
 */
static bytea *
digest_json_body(const text *method, const text *target, Span body)
{
	JsonBody json = {.body = body};
	ErrorData *error;

	if (span_length(body) > MAX_BODY_BYTES || !http_may_be_json(body, MAX_JSON_DEPTH, MAX_JSON_ITEMS))
		return NULL;

	json.digest = start_request(method, target, 'j');
	error = attempt_catch(add_json, &json);
	if (error == NULL)
		return digest_finish(json.digest);

	switch (ERRCODE_TO_CATEGORY(error->sqlerrcode))
	{
		case ERRCODE_DATA_EXCEPTION:
		case ERRCODE_PROGRAM_LIMIT_EXCEEDED:
		case ERRCODE_FEATURE_NOT_SUPPORTED: /* a Unicode escape in an SQL_ASCII database */
			return NULL;
		default:
			ReThrowError(error);
	}
}

bytea *
request_digest(const text *method, const text *target, Span body, Span content_type)
{
	bytea *result = digest_multipart(method, target, body, content_type);
	Digest *digest;

	if (result == NULL)
		result = digest_json_body(method, target, body);
	if (result != NULL)
		return result;

	digest = start_request(method, target, 'b');
	digest_add_bytes(digest, body.at, span_length(body));
	return digest_finish(digest);
}

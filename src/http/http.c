/*-------------------------------------------------------------------------
 *
 * http.c
 *	  The Idempotency-Key protocol, on top of ordinary idempotency keys.
 *
 * It follows draft-ietf-httpapi-idempotency-key-header.  Whatever an HTTP client
 * sends gets a response and never an error, so an error is always the fault of
 * the application.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "http/headers.h"
#include "http/http.h"
#include "http/request.h"
#include "keys/import.h"
#include "util/compat.h"

static const Problem missing_key = {
	"missing_key", 400, "Bad Request", "This request needs an Idempotency-Key header."};

static const Problem invalid_key = {
	"invalid_key",
	400,
	"Bad Request",
	"The Idempotency-Key header must be one key of 1 to " CppAsString2(MAX_NAME_BYTES) " ASCII characters, such as a UUID."};

text *
arg_caller(FunctionCallInfo fcinfo, int n)
{
	text *caller = PG_ARGISNULL(n) ? NULL : PG_GETARG_TEXT_PP(n);

	if (caller == NULL || VARSIZE_ANY_EXHDR(caller) == 0)
		ereport(ERROR,
				errcode(caller ? ERRCODE_INVALID_PARAMETER_VALUE : ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("%s must not be %s", describe_argument(fcinfo, "caller"), caller ? "empty" : "null"),
				errdetail("Keys are scoped by caller, so that no client receives another's response."),
				errhint("Authenticate the request first, and pass the client's ID, such as 'user:42'."));
	return caller;
}

/* A header or a body.  One that is absent is empty. */
static Span
arg_span(FunctionCallInfo fcinfo, int n)
{
	struct varlena *value = PG_ARGISNULL(n) ? NULL : PG_GETARG_VARLENA_PP(n);

	return value ? VARLENA_SPAN(value) : span_of("", 0);
}

/* NULL if the header holds no valid key. */
static text *
parse_key(Span header)
{
	char key[MAX_NAME_BYTES];
	Size length = http_parse_key(header, key, sizeof(key));

	return length > 0 ? cstring_to_text_with_len(key, (int) length) : NULL;
}

/*
 * Claims the key of a request.  The caller has set the claim's scope and options.  Reads the
 * arguments method, target, idempotency_key, body and content_type, of which the first is argument n.
 */
HttpResponse
claim_request_key(Claim *claim, FunctionCallInfo fcinfo, int n)
{
	text *method = DatumGetTextPP(arg_required(fcinfo, n, "method"));
	text *target = DatumGetTextPP(arg_required(fcinfo, n + 1, "target"));
	Span header = arg_span(fcinfo, n + 2);

	claim->key = parse_key(header);
	if (claim->key == NULL)
	{
		const Problem *problem = span_length(header) == 0 ? &missing_key : &invalid_key;

		stats_count("keys", problem->outcome);
		return make_problem_response(problem, NULL_VALUE);
	}
	claim->request = request_digest(method, target, arg_span(fcinfo, n + 3), arg_span(fcinfo, n + 4));
	key_claim(claim);
	return make_key_response(claim->outcome, &claim->row);
}

IDEM_FUNCTION(claim_http, 11)
{
	Claim claim = {.scope = request_scope(arg_caller(fcinfo, 0))};
	HttpResponse response;

	key_claim_options(&claim, fcinfo, 6);
	response = claim_request_key(&claim, fcinfo, 1);
	return result_row(fcinfo,
					  response.outcome,
					  response.status,
					  POINTER_VALUE(response.headers),
					  POINTER_VALUE(response.body),
					  POINTER_VALUE(claim.scope),
					  POINTER_VALUE(claim.key),
					  response.status.isnull ? claim.row.columns[KEY_ATTEMPT] : NULL_VALUE);
}

/* Reads the headers of a response, and omits those that must not be replayed. */
static NullableDatum
arg_headers(FunctionCallInfo fcinfo, int n)
{
	NullableDatum headers = arg_body(fcinfo, n, "headers");

	if (headers.isnull)
		return headers;
	return POINTER_VALUE(headers_to_store(DatumGetJsonbP(headers.value), fcinfo->flinfo->fn_oid));
}

IDEM_FUNCTION(complete_http, 6)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *key = arg_name(fcinfo, 1, "key");
	int32 status = arg_int(fcinfo, 2, "status", 100, 599);
	NullableDatum headers = arg_headers(fcinfo, 3);
	NullableDatum body = arg_body(fcinfo, 4, "body");

	key_complete(scope, key, fcinfo->args[5], status, KEY_BODY, body, headers);
	PG_RETURN_BOOL(true);
}

IDEM_FUNCTION(import_http, 6)
{
	ImportedKey imported = {.scope = request_scope(arg_caller(fcinfo, 0)), .response_column = KEY_BODY};
	text *header = DatumGetTextPP(arg_required(fcinfo, 1, "idempotency_key"));

	imported.key = parse_key(VARLENA_SPAN(header));
	if (imported.key == NULL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("idem.import_http() cannot import idempotency_key %s", quoted(header)),
				errdetail("It is not a valid Idempotency-Key header, so a request with it gets status 400."));
	imported.status = arg_int(fcinfo, 2, "status", 100, 599);
	imported.headers = arg_headers(fcinfo, 3);
	imported.response = arg_body(fcinfo, 4, "body");
	imported.ttl = arg_ttl_until(fcinfo, 5, "expires_at");
	PG_RETURN_BOOL(import_key(&imported));
}

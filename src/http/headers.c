/*-------------------------------------------------------------------------
 *
 * headers.c
 *	  The headers of a response, as a JSON object.
 *
 * The object maps each name to a value, or to an array of values for a header
 * that is sent on several lines.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/errors.h"
#include "http/headers.h"
#include "http/syntax.h"
#include "util/compat.h"

/* Every header is looked for in the values of Connection, so their size needs a limit. */
#define MAX_CONNECTION_BYTES 1024

/* A cookie may be a credential, and the rest describe one connection (RFC 9110, 7.6.1) or one replay. */
static const char *const never_stored[] = {
	"Connection",
	REPLAYED_HEADER,
	"Keep-Alive",
	"Proxy-Authenticate",
	"Proxy-Authentication-Info",
	"Proxy-Authorization",
	"Proxy-Connection",
	"Set-Cookie",
	"Set-Cookie2",
	"TE",
	"Trailer",
	"Transfer-Encoding",
	"Upgrade",
};

typedef struct Header
{
	JsonbValue name;
	JsonbValue value;
} Header;

static Span
string_span(const JsonbValue *string)
{
	return span_of(string->val.string.val, string->val.string.len);
}

/* Raises 22023 for the argument "headers" of a function.  A value may be secret, so none is shown. */
static void
report_bad_headers(Oid function, const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid headers for idem.%s()", get_func_name(function)),
			errdetail_internal("%s", detail),
			errhint("Pass an object such as {\"Location\": \"/orders/1\", \"Vary\": [\"Accept\", \"Origin\"]}."));
}

/* Returns the members of an object, and sets *count.  It leaves room for one more. */
static Header *
read_headers(Jsonb *object, int *count)
{
	Header *headers = palloc((JB_ROOT_COUNT(object) + 1) * sizeof(Header));
	JsonbIterator *it = JsonbIteratorInit(&object->root);
	JsonbValue start;

	Assert(JB_ROOT_IS_OBJECT(object));
	*count = JB_ROOT_COUNT(object);
	JsonbIteratorNext(&it, &start, true);
	for (int i = 0; i < *count; i++)
	{
		JsonbIteratorNext(&it, &headers[i].name, true);
		JsonbIteratorNext(&it, &headers[i].value, true);
	}
	return headers;
}

static Jsonb *
write_headers(Header *headers, int count)
{
	JsonbInState state = {0};

	pushJsonbValue(&state, WJB_BEGIN_OBJECT, NULL);
	for (int i = 0; i < count; i++)
	{
		pushJsonbValue(&state, WJB_KEY, &headers[i].name);
		pushJsonbValue(&state, WJB_VALUE, &headers[i].value);
	}
	pushJsonbValue(&state, WJB_END_OBJECT, NULL);
	return JsonbValueToJsonb(state.result);
}

/*
 * Returns what is wrong with one line of a header, or NULL.  Appends a valid line to the
 * comma-separated list, if one is given.
 */
static const char *
find_line_error(const JsonbValue *value, StringInfo list)
{
	Span line;

	if (value->type == jbvNumeric)
		return NULL;
	if (value->type != jbvString)
		return "is not a string, a number or an array of those";

	line = string_span(value);
	if (memchr(line.at, '\n', span_length(line)) || memchr(line.at, '\r', span_length(line)))
		return "contains a line break";
	if (list != NULL)
	{
		appendBinaryStringInfo(list, line.at, (int) span_length(line));
		appendStringInfoChar(list, ',');
	}
	return NULL;
}

/* Returns what is wrong with a header, or NULL.  Appends the values of Connection to "connection". */
static const char *
find_header_error(const Header *header, StringInfo connection)
{
	StringInfo list = span_is(string_span(&header->name), "Connection") ? connection : NULL;
	JsonbContainer *array = header->value.type == jbvBinary ? header->value.val.binary.data : NULL;
	const char *error = NULL;
	JsonbIterator *it;
	JsonbValue element;

	if (!http_is_token(string_span(&header->name)))
		return "has a name that is not an HTTP token";
	if (array == NULL || !JsonContainerIsArray(array))
		return find_line_error(&header->value, list);

	it = JsonbIteratorInit(array);
	JsonbIteratorNext(&it, &element, true);
	while (error == NULL && JsonbIteratorNext(&it, &element, true) == WJB_ELEM)
		error = find_line_error(&element, list);
	return error;
}

static bool
is_stored(Span name, Span connection)
{
	for (int i = 0; i < lengthof(never_stored); i++)
		if (span_is(name, never_stored[i]))
			return false;
	return !http_list_has(connection, name);
}

/* Validates the headers that were passed to a function, and omits those that must not be replayed. */
Jsonb *
headers_to_store(Jsonb *object, Oid function)
{
	StringInfoData connection;
	Header *headers;
	int count;
	int kept = 0;

	if (!JB_ROOT_IS_OBJECT(object))
		report_bad_headers(function, "The argument is not a JSON object.");

	headers = read_headers(object, &count);
	initStringInfo(&connection);
	for (int i = 0; i < count; i++)
	{
		const char *error = find_header_error(&headers[i], &connection);
		Span name = string_span(&headers[i].name);

		if (error != NULL)
			report_bad_headers(function, psprintf("Header %s %s.", quoted_cstring(pnstrdup(name.at, span_length(name))), error));
	}
	check_size(connection.len, MAX_CONNECTION_BYTES, "the Connection header");

	for (int i = 0; i < count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		if (is_stored(string_span(&headers[i].name), span_of(connection.data, connection.len)))
			headers[kept++] = headers[i];
	}
	return kept == count ? object : write_headers(headers, kept);
}

static JsonbValue
json_string(const char *string)
{
	return (JsonbValue){.type = jbvString, .val.string = {.len = (int) strlen(string), .val = (char *) string}};
}

/* Adds a header.  Anything but an object counts as no headers: complete() stores any JSON, or NULL. */
Jsonb *
headers_with(Jsonb *object, const char *name, const char *value)
{
	int count = 0;
	Header *headers = object && JB_ROOT_IS_OBJECT(object) ? read_headers(object, &count) : palloc(sizeof(Header));

	headers[count] = (Header){json_string(name), json_string(value)};
	return write_headers(headers, count + 1);
}

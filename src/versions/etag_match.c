/*-------------------------------------------------------------------------
 *
 * etag_match.c
 *	  The If-Match and If-None-Match headers of RFC 9110.
 *
 * 	header     = "*" / [ entity-tag ] *( OWS "," OWS [ entity-tag ] )
 * 	entity-tag = [ "W/" ] DQUOTE *( %x21 / %x23-7E / %x80-FF ) DQUOTE
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "utils/builtins.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/stats.h"

#define WHITESPACE " \t"
#define MAX_QUOTED_BYTES 100

typedef struct Tag
{
	bool weak;
	const char *opaque; /* what is between the quotes */
	size_t length;
} Tag;

typedef bool (*Comparison)(Tag sent, Tag current);

static bool
match_weakly(Tag sent, Tag current)
{
	return sent.length == current.length && memcmp(sent.opaque, current.opaque, sent.length) == 0;
}

static bool
match_strongly(Tag sent, Tag current)
{
	return !sent.weak && !current.weak && match_weakly(sent, current);
}

static bool
match_with_suffix(Tag sent, Tag current, const char *suffix)
{
	return sent.length == current.length + strlen(suffix) &&
		   memcmp(sent.opaque, current.opaque, current.length) == 0 &&
		   memcmp(sent.opaque + current.length, suffix, strlen(suffix)) == 0;
}

/* On compressing a response, nginx makes its tag weak, and Apache appends the coding. */
static bool
match_leniently(Tag sent, Tag current)
{
	return !current.weak && (match_weakly(sent, current) || match_with_suffix(sent, current, "-gzip") ||
							 match_with_suffix(sent, current, "-br"));
}

/* Returns what follows the tag, or NULL if no tag starts here. */
static const char *
parse_tag(const char *next, Tag *tag)
{
	tag->weak = strncmp(next, "W/", 2) == 0;
	if (tag->weak)
		next += 2;
	if (*next++ != '"')
		return NULL;

	tag->opaque = next;
	while ((unsigned char) *next > ' ' && *next != '"' && *next != '\x7f')
		next++;
	tag->length = next - tag->opaque;
	return *next == '"' ? next + 1 : NULL;
}

static const char *
string_arg(FunctionCallInfo fcinfo, int n, const char *name)
{
	return TextDatumGetCString(arg_body(fcinfo, n, name).value);
}

/* Quotes the start of a value, for an error message. */
static char *
quote_prefix(const char *value)
{
	int length = pg_mbcliplen(value, (int) strlen(value), MAX_QUOTED_BYTES);

	return psprintf("%s%s", quoted_cstring(pnstrdup(value, length)), value[length] ? "..." : "");
}

/* Returns false if there is no such resource. */
static bool
current_tag(FunctionCallInfo fcinfo, Tag *tag)
{
	const char *rest;

	if (PG_ARGISNULL(1))
		return false;
	rest = parse_tag(string_arg(fcinfo, 1, "etag"), tag);
	if (rest == NULL || *rest != '\0')
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("etag is not an entity tag"),
				errdetail("etag is %s.", quote_prefix(string_arg(fcinfo, 1, "etag"))),
				errhint("Pass the result of idem.etag(), or a tag of your own in double quotes."));
	return true;
}

/* Reads to the end even after a match, so that a malformed header is refused whatever is stored. */
static bool
header_matches(FunctionCallInfo fcinfo, const char *name, Comparison matches)
{
	const char *next = string_arg(fcinfo, 0, "header");
	Tag current = {0};
	bool exists = current_tag(fcinfo, &current);
	bool found = false;

	next += strspn(next, WHITESPACE);
	if (*next == '*' && next[1 + strspn(next + 1, WHITESPACE)] == '\0')
		return exists;

	while (*(next += strspn(next, WHITESPACE ",")) != '\0')
	{
		Tag sent;

		next = parse_tag(next, &sent);
		if (next != NULL)
			next += strspn(next, WHITESPACE);
		if (next == NULL || (*next != ',' && *next != '\0'))
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("malformed %s header", name),
					errdetail("header is %s.", quote_prefix(string_arg(fcinfo, 0, "header"))),
					errhint("Respond with 400.  The header must be *, or a comma-separated list of quoted tags."));
		found |= exists && matches(sent, current);
	}
	return found;
}

static Datum
answer(const char *feature, bool proceed)
{
	stats_count(feature, proceed ? "ok" : "failed");
	PG_RETURN_BOOL(proceed);
}

IDEM_FUNCTION(if_match, 3)
{
	bool lenient = arg_bool(fcinfo, 2, "lenient");

	if (PG_ARGISNULL(0))
	{
		stats_count("if_match", "precondition_required");
		ereport(ERROR,
				errcode(ERRCODE_PRECONDITION_REQUIRED),
				errmsg("precondition_required: the request has no If-Match header"),
				errhint("Respond with 428.  The client must send the ETag that it read."));
	}
	return answer("if_match", header_matches(fcinfo, "If-Match", lenient ? match_leniently : match_strongly));
}

IDEM_FUNCTION(if_none_match, 2)
{
	return answer("if_none_match", PG_ARGISNULL(0) || !header_matches(fcinfo, "If-None-Match", match_weakly));
}

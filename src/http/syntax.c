/*-------------------------------------------------------------------------
 *
 * syntax.c
 *	  Parsers for what an HTTP client sends.
 *
 * The grammars are those of RFC 9110 (tokens, lists and media types), RFC 9651
 * (the Idempotency-Key header) and RFC 2046 (multipart bodies).
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "http/syntax.h"

#define DIGITS "0123456789"
#define LOWER "abcdefghijklmnopqrstuvwxyz"
#define ALPHA LOWER "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
#define TOKEN ALPHA DIGITS "-!#$%&'*+.^_`|~"
#define BLANK " \t"

static bool
next_is(Span span, const char *set)
{
	return span.at < span.end && *span.at != '\0' && strchr(set, *span.at) != NULL;
}

/* Consumes one character if it is in the set. */
static bool
take_one(Span *span, const char *set)
{
	if (!next_is(*span, set))
		return false;
	span->at++;
	return true;
}

/* Consumes and returns the longest run of characters from the set. */
static Span
take_run(Span *span, const char *set)
{
	const char *start = span->at;

	while (next_is(*span, set))
		span->at++;
	return (Span){start, span->at};
}

static Span
trimmed(Span span)
{
	take_run(&span, BLANK);
	while (span.at < span.end && (span.end[-1] == ' ' || span.end[-1] == '\t'))
		span.end--;
	return span;
}

/* Consumes everything up to and including the separator, and returns what came before it. */
static Span
take_until(Span *span, char separator)
{
	const char *found = memchr(span->at, separator, span_length(*span));
	Span before = {span->at, found ? found : span->end};

	span->at = found ? found + 1 : span->end;
	return before;
}

static bool
same_name(Span a, Span b)
{
	return span_length(a) == span_length(b) && pg_strncasecmp(a.at, b.at, span_length(a)) == 0;
}

/* Compares as HTTP compares names, without regard to case. */
bool
span_is(Span span, const char *word)
{
	return same_name(span, span_of(word, strlen(word)));
}

bool
http_is_token(Span span)
{
	return span_length(take_run(&span, TOKEN)) > 0 && span.at == span.end;
}

/* Is the name in a comma-separated list, such as the value of Connection? */
bool
http_list_has(Span list, Span name)
{
	while (list.at < list.end)
		if (same_name(trimmed(take_until(&list, ',')), name))
			return true;
	return false;
}

/*
 * Consumes a quoted string of printable ASCII, in which a backslash escapes a quote
 * or a backslash.  *length is that of its value, of which "room" bytes are copied.
 */
static bool
take_string(Span *span, char *value, Size room, Size *length)
{
	*length = 0;
	if (!take_one(span, "\""))
		return false;
	while (span->at < span->end && *span->at != '"')
	{
		if (*span->at == '\\' && (span->at++, !next_is(*span, "\"\\")))
			return false;
		if (*span->at < ' ' || *span->at > '~')
			return false;
		if (*length < room)
			value[*length] = *span->at;
		(*length)++;
		span->at++;
	}
	return take_one(span, "\"");
}

static bool
skip_integer(Span *span)
{
	Size digit_count;

	take_one(span, "-");
	digit_count = span_length(take_run(span, DIGITS));
	return digit_count >= 1 && digit_count <= 15;
}

/* Consumes the quoted part of a display string: percent-encoded UTF-8, in lowercase hex. */
static bool
skip_display_string(Span *span)
{
	unsigned char sequence[4]; /* the bytes so far of one character */
	int length = 0;

	if (!take_one(span, "\""))
		return false;
	while (span->at < span->end && *span->at != '"')
	{
		unsigned char byte = *span->at++;

		if (byte < ' ' || byte > '~')
			return false;
		if (byte == '%')
		{
			for (int digit = 0; digit < 2; digit++)
				if (!take_one(span, DIGITS "abcdef"))
					return false;
			byte = strtol((char[]){span->at[-2], span->at[-1], '\0'}, NULL, 16);
		}
		sequence[length++] = byte;
		if (length < pg_utf_mblen(sequence))
			continue;
		if (!pg_utf8_islegal(sequence, length))
			return false;
		length = 0;
	}
	return length == 0 && take_one(span, "\"");
}

static bool
skip_number(Span *span)
{
	Size whole;
	Size fraction;

	take_one(span, "-");
	whole = span_length(take_run(span, DIGITS));
	if (!take_one(span, "."))
		return whole >= 1 && whole <= 15;
	fraction = span_length(take_run(span, DIGITS));
	return whole >= 1 && whole <= 12 && fraction >= 1 && fraction <= 3;
}

/* A "bare item" of RFC 9651: a string, display string, date, boolean, byte sequence, token or number. */
static bool
skip_bare_item(Span *span)
{
	Size length;

	if (next_is(*span, "\""))
		return take_string(span, NULL, 0, &length);
	if (take_one(span, "%"))
		return skip_display_string(span);
	if (take_one(span, "@"))
		return skip_integer(span);
	if (take_one(span, "?"))
		return take_one(span, "01");
	if (take_one(span, ":"))
	{
		take_run(span, ALPHA DIGITS "+/=");
		return take_one(span, ":");
	}
	if (take_one(span, ALPHA "*"))
	{
		take_run(span, TOKEN ":/");
		return true;
	}
	return skip_number(span);
}

/* Any structured item may have parameters.  None is defined for this header, so they are ignored. */
static bool
skip_parameters(Span *span)
{
	while (take_one(span, ";"))
	{
		take_run(span, " ");
		if (!take_one(span, LOWER "*"))
			return false;
		take_run(span, LOWER DIGITS "_-.*");
		if (take_one(span, "=") && !skip_bare_item(span))
			return false;
	}
	return true;
}

/* Copies a value that is not quoted.  Returns its length, or 0 if it does not fit. */
static Size
copy_bare(Span span, char *value, Size room)
{
	if (span_length(span) > room)
		return 0;
	memcpy(value, span.at, span_length(span));
	return span_length(span);
}

/*
 * Copies the key out of an Idempotency-Key header.  Returns its length, or 0 if it
 * is malformed, empty or longer than "room".
 *
 * The standard form is a quoted string, but most clients send the key bare.  A bare
 * key has no comma, since that is how servers join a header that was sent twice.
 */
Size
http_parse_key(Span header, char *key, Size room)
{
	Span span = trimmed(header);
	Size length;

	if (span.at < span.end && *span.at == '"')
	{
		bool valid = take_string(&span, key, room, &length) && skip_parameters(&span);

		return valid && span.at == span.end && length <= room ? length : 0;
	}

	for (const char *c = span.at; c < span.end; c++)
		if (*c <= ' ' || *c > '~' || *c == '"' || *c == ',')
			return 0;
	return copy_bare(span, key, room);
}

/*
 * Copies the boundary out of a Content-Type header.  Returns its length, or 0 if the
 * type is not multipart, or has no boundary that fits.
 *
 * A value that is not quoted runs to the next semicolon, because clients leave
 * boundaries such as ----=_Part_1 bare, and servers accept them.
 */
Size
http_parse_boundary(Span content_type, char *boundary, Size room)
{
	Span span = trimmed(content_type);

	if (!span_is(take_until(&span, '/'), "multipart"))
		return 0;
	take_until(&span, ';');

	while (span.at < span.end)
	{
		bool wanted;
		Size length;

		take_run(&span, BLANK);
		wanted = span_is(take_run(&span, TOKEN), "boundary");
		wanted &= take_one(&span, "=");
		if (!next_is(span, "\""))
			length = copy_bare(trimmed(take_until(&span, ';')), boundary, room);
		else if (take_string(&span, boundary, room, &length))
			take_until(&span, ';');
		else
			return 0;

		if (wanted)
			return length <= room ? length : 0;
	}
	return 0;
}

/* Is the line two hyphens and the boundary, then perhaps two more, and then only white space? */
static bool
is_delimiter(Span line, Span boundary)
{
	Size length = span_length(boundary);

	if (span_length(line) < 2 + length || memcmp(line.at, "--", 2) != 0 ||
		memcmp(line.at + 2, boundary.at, length) != 0)
		return false;

	line.at += 2 + length;
	if (span_length(line) >= 2 && memcmp(line.at, "--", 2) == 0)
		line.at += 2;
	take_run(&line, BLANK "\r");
	return line.at == line.end;
}

/*
 * Consumes a multipart body up to the end of the boundary in its next delimiter line,
 * and sets *part to all that came before that boundary.  So the parts, with what is
 * left when this returns false, are the whole body except for its boundaries.
 */
bool
http_next_part(Span *body, Span boundary, Span *part)
{
	Span rest = *body;

	while (rest.at < rest.end)
	{
		Span line = take_until(&rest, '\n');

		if (is_delimiter(line, boundary))
		{
			*part = (Span){body->at, line.at + 2};
			body->at = part->end + span_length(boundary);
			return true;
		}
	}
	return false;
}

/*
 * False if the body is certainly not JSON, is nested deeper than max_depth, or has more
 * than max_items elements and members.  An empty array or object counts as having one.
 */
bool
http_may_be_json(Span body, int max_depth, int max_items)
{
	bool in_string = false;
	int depth = 0;
	int items = 0;

	take_run(&body, BLANK "\r\n");
	if (!next_is(body, "{[\"tfn-" DIGITS))
		return false;

	for (; body.at < body.end; body.at++)
	{
		char c = *body.at;

		if (c == '"')
			in_string = !in_string;
		else if (c == '\\' && body.at + 1 < body.end)
			body.at++;
		else if (!in_string)
		{
			bool opens = (c == '{' || c == '[');

			depth += opens - (c == '}' || c == ']');
			items += opens || c == ',';
			if (depth < 0 || depth > max_depth || items > max_items)
				return false;
		}
	}
	return depth == 0 && !in_string;
}

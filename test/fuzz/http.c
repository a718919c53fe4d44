/*-------------------------------------------------------------------------
 *
 * http.c
 *	  A libFuzzer target for the parsers in src/http/syntax.c.
 *
 * An input's first line is a header, and the rest is a body.  Each is copied to a
 * block of its exact size, so that ASan sees a read past either end.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres_fe.h"

#include "http/syntax.h"

/* Small, so that short inputs reach the limit. */
#define ROOM 12

#define check(condition) ((condition) ? (void) 0 : abort())

extern int LLVMFuzzerTestOneInput(const char *data, size_t size);

static Span
exact_copy(const char *data, size_t size)
{
	return span_of(memcpy(malloc(size), data, size), size);
}

/* A key is printable, and is the same key again when it is quoted. */
static void
check_key(Span header)
{
	char key[ROOM];
	char again[ROOM];
	char quoted[2 * ROOM + 2] = "\"";
	char *end = quoted + 1;
	Size length = http_parse_key(header, key, ROOM);

	check(length <= ROOM);
	for (Size i = 0; i < length; i++)
	{
		check(key[i] >= ' ' && key[i] <= '~');
		if (key[i] == '"' || key[i] == '\\')
			*end++ = '\\';
		*end++ = key[i];
	}
	*end++ = '"';
	check(http_parse_key((Span){quoted, end}, again, ROOM) == length && memcmp(key, again, length) == 0);
}

/* The parts leave out nothing but boundaries, each after two hyphens at the start of a line. */
static void
check_multipart(Span content_type, Span body)
{
	char buffer[ROOM];
	Size length = http_parse_boundary(content_type, buffer, ROOM);
	Span rest = body;
	Span part;

	check(length <= ROOM);
	for (const char *covered = body.at; length > 0 && http_next_part(&rest, span_of(buffer, length), &part);
		 covered = rest.at)
	{
		check(part.at == covered && part.end + length == rest.at && rest.at <= body.end && rest.end == body.end);
		check(span_length(part) >= 2 && memcmp(part.end - 2, "--", 2) == 0);
		check(memcmp(part.end, buffer, length) == 0);
		check(part.end - 2 == body.at || part.end[-3] == '\n');
	}
}

int
LLVMFuzzerTestOneInput(const char *data, size_t size)
{
	const char *newline = memchr(data, '\n', size);
	size_t split = newline ? newline - data : size;
	size_t skip = newline ? split + 1 : size;
	Span header = exact_copy(data, split);
	Span body = exact_copy(data + skip, size - skip);

	check_key(header);
	check_multipart(header, body);
	check(!http_may_be_json(body, 3, 8) || http_may_be_json(body, 4, 9));
	check(!http_is_token(header) || http_list_has(header, header));
	(void) http_list_has(header, body);

	free((void *) header.at);
	free((void *) body.at);
	return 0;
}

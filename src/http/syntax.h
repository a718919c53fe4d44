/*-------------------------------------------------------------------------
 *
 * syntax.h
 *	  Parsers for what an HTTP client sends.
 *
 * They allocate nothing and raise nothing, and take time in proportion to their
 * input.  That lets test/fuzz/http.c run them outside a server.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_SYNTAX_H
#define IDEM_SYNTAX_H

/* Bytes that need not end in a zero.  A parser moves "at" towards "end". */
typedef struct Span
{
	const char *at;
	const char *end;
} Span;

static inline Span
span_of(const char *start, Size length)
{
	return (Span){start, start + length};
}

static inline Size
span_length(Span span)
{
	return span.end - span.at;
}

/* The span of a detoasted text or bytea. */
#define VARLENA_SPAN(value) span_of(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value))

extern bool span_is(Span span, const char *word);
extern bool http_is_token(Span span);
extern bool http_list_has(Span list, Span name);
extern Size http_parse_key(Span header, char *key, Size room);
extern Size http_parse_boundary(Span content_type, char *boundary, Size room);
extern bool http_next_part(Span *body, Span boundary, Span *part);
extern bool http_may_be_json(Span body, int max_depth, int max_items);

#endif /* IDEM_SYNTAX_H */

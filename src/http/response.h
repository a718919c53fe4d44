/*-------------------------------------------------------------------------
 *
 * response.h
 *	  The HTTP responses that the server makes: replays and problems.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_RESPONSE_H
#define IDEM_RESPONSE_H

#include "keys/keys.h"

/* Only the outcome "new" has a NULL status, and then no headers and no body. */
typedef struct HttpResponse
{
	NullableDatum outcome;
	NullableDatum status;
	Jsonb *headers;
	bytea *body;
} HttpResponse;

/* An RFC 9457 problem.  Its type is about:blank, so its title is the phrase of its status. */
typedef struct Problem
{
	const char *outcome;
	int status;
	const char *title;
	const char *detail;
} Problem;

extern bytea *encode_body(const char *string);
extern HttpResponse make_problem_response(const Problem *problem, NullableDatum retry_after);
extern HttpResponse make_key_response(KeyOutcome outcome, const Row *row);

#endif /* IDEM_RESPONSE_H */

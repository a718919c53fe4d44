/*-------------------------------------------------------------------------
 *
 * request.h
 *	  What makes two HTTP requests the same, and whose key they carry.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_REQUEST_H
#define IDEM_REQUEST_H

#include "http/syntax.h"

extern text *request_scope(const text *caller);
extern bytea *request_digest(const text *method, const text *target, Span body, Span content_type);

#endif /* IDEM_REQUEST_H */

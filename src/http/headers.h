/*-------------------------------------------------------------------------
 *
 * headers.h
 *	  The headers of a response, as a JSON object.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_HEADERS_H
#define IDEM_HEADERS_H

#include "utils/jsonb.h"

extern Jsonb *headers_to_store(Jsonb *headers, Oid function);
extern Jsonb *headers_with(Jsonb *headers, const char *name, const char *value);

#define REPLAYED_HEADER "Idempotent-Replayed"

#endif /* IDEM_HEADERS_H */

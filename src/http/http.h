/*-------------------------------------------------------------------------
 *
 * http.h
 *	  The Idempotency-Key protocol, for other features that serve requests.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_HTTP_H
#define IDEM_HTTP_H

#include "http/response.h"

/* Argument n, "caller", which must be neither NULL nor empty. */
extern text *arg_caller(FunctionCallInfo fcinfo, int n);
extern HttpResponse claim_request_key(Claim *claim, FunctionCallInfo fcinfo, int n);

#endif /* IDEM_HTTP_H */

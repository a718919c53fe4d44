/*-------------------------------------------------------------------------
 *
 * executor.h
 *	  Checks, when a statement ends, that each side effect belongs to one of its rows.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_EXECUTOR_H
#define IDEM_EXECUTOR_H

#include "fmgr.h"

extern void executor_init(void);

/* Calls the body of an SQL function, and records any side effect for its statement. */
extern Datum invoke_function(FunctionCallInfo fcinfo, PGFunction body);

#endif /* IDEM_EXECUTOR_H */

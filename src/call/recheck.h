/*-------------------------------------------------------------------------
 *
 * recheck.h
 *	  Detects that the recheck of a row repeated a call inside a user's function.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_RECHECK_H
#define IDEM_RECHECK_H

#include "fmgr.h"

extern void recheck_init(void);
extern Datum invoke_nested_function(FunctionCallInfo fcinfo, PGFunction body);
extern int get_trigger_depth(void);
extern uint64 hash_call_key(FunctionCallInfo fcinfo);
extern void report_repeated_call(Oid function);

#endif /* IDEM_RECHECK_H */

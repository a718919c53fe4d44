/*-------------------------------------------------------------------------
 *
 * call_sites.h
 *	  Rejects the call sites whose harm the executor's check cannot see.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_CALL_SITES_H
#define IDEM_CALL_SITES_H

#include "call/sources.h"

/* "sources" is the result of SEARCH_TEXT for the statement. */
extern void check_copied_calls(const Query *statement, const Sources *sources);
extern void check_lock_calls(Query *statement, const Sources *sources);
extern void check_join_conditions(Query *query);
extern void check_skipped_calls(Query *statement);

#endif /* IDEM_CALL_SITES_H */

/*-------------------------------------------------------------------------
 *
 * run.h
 *	  What the functions of a run's owner share.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_RUN_H
#define IDEM_RUN_H

#include "workflows/step.h"

extern bool try_lock_run(Row *run, FunctionCallInfo fcinfo);
extern void lock_run(Row *run, FunctionCallInfo fcinfo);
extern void renew_run_lease(Row *run, int64 extra);
extern void require_step_outcome(const Row *run, int number);
extern void report_diverged_run(const Row *run, const Row *stored, int number, const char *requested)
	__attribute__((noreturn));

#endif /* IDEM_RUN_H */

/*-------------------------------------------------------------------------
 *
 * wait.h
 *	  Waiting with a deadline: for a lock, for a row, or for time to pass.
 *
 * A wait leaves the caller's lock_timeout as it was, takes part in deadlock
 * detection, and still ends on a cancel or a statement_timeout.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_WAIT_H
#define IDEM_WAIT_H

#include "datatype/timestamp.h"

#include "txn/attempt.h"

/* The deadline of a call that does not wait. */
#define NO_WAIT DT_NOBEGIN

extern TimestampTz wait_deadline(int64 wait);
extern int milliseconds_until(TimestampTz deadline);
extern bool wait_sleep(TimestampTz deadline, int max_ms);
extern bool wait_attempt(TimestampTz deadline, Attempt work, void *arg);
extern void wait_reach_other_nodes(void);

#endif /* IDEM_WAIT_H */

/*-------------------------------------------------------------------------
 *
 * line.h
 *	  Waiting in arrival order for something that the lock manager cannot grant.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_LINE_H
#define IDEM_LINE_H

#include "txn/advisory.h"

/* Tries to take what the line is waiting for, and says whether it did. */
typedef bool (*TakeTurn)(void *arg);

extern int lock_count_conflicts(const LOCKTAG *tag, LOCKMODE mode);
extern bool line_is_empty(const LOCKTAG *line);
extern bool line_wait(const LOCKTAG *line, TimestampTz deadline, TakeTurn take, void *arg);

#endif /* IDEM_LINE_H */

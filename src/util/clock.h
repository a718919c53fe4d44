/*-------------------------------------------------------------------------
 *
 * clock.h
 *	  The wall clock, and the numbers that are derived from it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_CLOCK_H
#define IDEM_CLOCK_H

#include "utils/timestamp.h"

/* Read it after any wait, and again after the next. */
static inline TimestampTz
clock_now(void)
{
	return GetCurrentTimestamp();
}

/* An insert cannot tell whether it waited for a twin, but one that took a millisecond may have. */
static inline bool
clock_waited_since(TimestampTz start)
{
	return clock_now() - start > 1000;
}

/* A span as retry_after gives it: whole seconds, rounded up. */
static inline int32
clock_seconds(int64 usecs)
{
	return usecs <= 0 ? 0 : (int32) Min((usecs - 1) / USECS_PER_SEC + 1, PG_INT32_MAX);
}

/*
 * The attempt or fence that follows a stored one (0 if there is none).  Unlike
 * a sequence, the clock does not go back after a purge, a crash or a restore.
 * Microseconds since 1970 stay below 2^53, where JavaScript loses count, until
 * the year 2255.
 */
static inline int64
clock_next_fence(int64 stored, TimestampTz now)
{
	return Max(stored + 1, now + (POSTGRES_EPOCH_JDATE - UNIX_EPOCH_JDATE) * USECS_PER_DAY);
}

#endif /* IDEM_CLOCK_H */

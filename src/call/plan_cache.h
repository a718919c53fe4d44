/*-------------------------------------------------------------------------
 *
 * plan_cache.h
 *	  Kept plans for statements that run with the caller's own rights.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_PLAN_CACHE_H
#define IDEM_PLAN_CACHE_H

#include "executor/spi.h"

#define MAX_STATEMENT_ARGS 65535

/* Called inside SPI.  SPI_getargtypeid() gives the types that the statement implies for $1 and on. */
typedef void (*PlanUser)(SPIPlanPtr plan, void *arg);

extern void with_callers_plan(const char *sql, PlanUser use, void *arg);

#endif /* IDEM_PLAN_CACHE_H */

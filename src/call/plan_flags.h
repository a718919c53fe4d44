/*-------------------------------------------------------------------------
 *
 * plan_flags.h
 *	  What the planner tells the executor about the calls of a plan.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_PLAN_FLAGS_H
#define IDEM_PLAN_FLAGS_H

#include "nodes/plannodes.h"

/* A plan has no field for extensions, so its flags are a dependency on a nonexistent cache. */
#define PLAN_FLAGS_CACHE_ID (-0x1DE3)

/* The flags of a plan */
#define PLAN_HAS_CALLS 0x01				 /* it calls a function with a side effect */
#define PLAN_TRACKS_EFFECTS 0x02		 /* the executor must follow its rows */
#define PLAN_DOES_WORK 0x04				 /* it writes, or calls something that could */
#define PLAN_HAS_SEVERAL_ONCE_CALLS 0x08 /* two of its calls could use one key */
#define PLAN_NEGATES_ONCE 0x10			 /* it has a condition that holds for a used key */
#define PLAN_CONVERTS_ONCE 0x20			 /* it may have one, behind a CASE, a cast or a function */

/*
 * The planner numbers the CALL_ONCE calls of a plan from 0, and classifies them, in two fields
 * that survive the copies for partitions, UNION ALL and rechecks.  To PostgreSQL, any negative
 * location is unknown.  Keys are compared as bytes, so inputcollid is free.
 */
#define SITE_TO_LOCATION(site) (-2 - (site))
#define LOCATION_TO_SITE(location) (-2 - (location))
#define ONCE_PER_ROW ((Oid) 1)
#define ONCE_PER_STATEMENT ((Oid) 2)

extern PlanInvalItem *find_plan_flags(const List *dependencies);
extern int get_plan_flags(const PlannedStmt *plan);
extern bool plan_only_guards(const PlannedStmt *plan, Oid guard);

#endif /* IDEM_PLAN_FLAGS_H */

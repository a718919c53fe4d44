/*-------------------------------------------------------------------------
 *
 * plan_flags.c
 *	  What the planner tells the executor about the calls of a plan.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/syscache.h"

#include "call/plan_flags.h"

/* Returns the item that holds the flags, or NULL. */
pg_attribute_hot PlanInvalItem *
find_plan_flags(const List *dependencies)
{
	ListCell *lc;

	foreach(lc, dependencies)
		if (lfirst_node(PlanInvalItem, lc)->cacheId == PLAN_FLAGS_CACHE_ID)
			return lfirst(lc);
	return NULL;
}

pg_attribute_hot int
get_plan_flags(const PlannedStmt *plan)
{
	const PlanInvalItem *item = find_plan_flags(plan->invalItems);

	return item != NULL ? (int) item->hashValue : 0;
}

/* Does the plan itself call this guard, and neither write nor call anything that could? */
bool
plan_only_guards(const PlannedStmt *plan, Oid guard)
{
	uint32 hash = GetSysCacheHashValue1(PROCOID, ObjectIdGetDatum(guard));
	ListCell *lc;

	if ((get_plan_flags(plan) & (PLAN_HAS_CALLS | PLAN_DOES_WORK)) != PLAN_HAS_CALLS)
		return false;
	foreach(lc, plan->invalItems)
		if (lfirst_node(PlanInvalItem, lc)->cacheId == PROCOID &&
			lfirst_node(PlanInvalItem, lc)->hashValue == hash)
			return true;
	return false;
}

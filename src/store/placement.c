/*-------------------------------------------------------------------------
 *
 * placement.c
 *	  Keeps a worker of Citus from answering out of an empty table of its own.
 *
 * Each node creates all of idem's tables for itself, at installation and in an
 * update.  Until distribute() has joined them, only the coordinator's count.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/extension.h"
#include "optimizer/pathnode.h"
#include "optimizer/plancat.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "call/function.h"
#include "store/citus.h"
#include "store/placement.h"
#include "store/registry.h"
#include "util/compat.h"
#include "util/settings.h"

static build_simple_rel_hook_type next_hook = NULL;

static bool
awaits_distribution(Oid relid)
{
	const TableProperties *table = get_table_properties(relid);

	return table != NULL && !table->node_local && !citus_manages(relid);
}

IDEM_FUNCTION(awaits_distribution, 1)
{
	PG_RETURN_BOOL(!PG_ARGISNULL(0) && awaits_distribution(PG_GETARG_OID(0)));
}

static void
refuse_own_copy(Oid relid)
{
	if (citus_is_worker() && awaits_distribution(relid))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table idem.%s is not distributed, so this worker does not have its rows", get_rel_name(relid)),
				errhint("Call idem.distribute() on the coordinator, or make this call there."));
}

void
placement_check(Oid relid, Watch *watch)
{
	const TableProperties *table = get_table_properties(relid);

	if (table == NULL || !citus_is_installed())
		return;
	watch_relation(watch, citus_node_catalog());
	refuse_own_copy(relid);
	if (table->node_local && citus_manages(relid))
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("table idem.%s must not be distributed", get_rel_name(relid)),
				errhint("Call undistribute_table() on it."));
}

/* Views do not go through the store.  An index build comes here too, with no join tree. */
static void
before_planning_scan(BUILD_SIMPLE_REL_PARAMETERS)
{
	const RangeTblEntry *scanned = planner_rt_fetch(rel->relid, root);

	if (scanned->rtekind == RTE_RELATION && idem_check_placement && !creating_extension && root->parse->jointree != NULL)
		refuse_own_copy(scanned->relid);
	if (next_hook != NULL)
		next_hook(BUILD_SIMPLE_REL_ARGUMENTS);
}

/* A server without Citus is spared the hook. */
void
placement_init(void)
{
	if (!citus_is_loaded())
		return;
	next_hook = build_simple_rel_hook;
	build_simple_rel_hook = before_planning_scan;
}

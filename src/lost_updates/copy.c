/*-------------------------------------------------------------------------
 *
 * copy.c
 *	  Records "COPY table TO", which reads a table without the executor.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "catalog/namespace.h"
#include "commands/copy.h"
#include "tcop/utility.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "lost_updates/read_set.h"
#include "lost_updates/scans.h"
#include "lost_updates/tracked_table.h"

static ProcessUtility_hook_type next_process_utility = NULL;

/* The command has succeeded, so it has locked the table, and its snapshot is still active. */
static void
record_copy(const CopyStmt *copy)
{
	ReadSource source = {guard_assign_statement_number(), GetActiveSnapshot(), "COPY"};
	Relation rel = relation_openrv(copy->relation, AccessShareLock);
	const TrackedTable *table = guard_may_be_present(rel) ? get_tracked_table(rel) : NULL;
	List *attnums = table ? CopyGetAttnums(RelationGetDescr(rel), rel, copy->attlist) : NIL;

	for (int i = 0; table != NULL && i < table->column_count; i++)
		if (list_member_int(attnums, table->columns[i].attnum))
			record_table_read(&source, table->table, table->columns[i].bit);
	relation_close(rel, NoLock);
}

static void
process_utility(PlannedStmt *statement,
				const char *query,
				bool is_read_only_tree,
				ProcessUtilityContext context,
				ParamListInfo parameters,
				QueryEnvironment *environment,
				DestReceiver *destination,
				QueryCompletion *completion)
{
	const CopyStmt *copy = IsA(statement->utilityStmt, CopyStmt) ? (CopyStmt *) statement->utilityStmt : NULL;

	(next_process_utility ? next_process_utility : standard_ProcessUtility)(
		statement, query, is_read_only_tree, context, parameters, environment, destination, completion);

	if (copy != NULL && !copy->is_from && copy->relation != NULL && read_set_is_enabled())
		record_copy(copy);
}

void
install_copy_hook(void)
{
	next_process_utility = ProcessUtility_hook;
	ProcessUtility_hook = process_utility;
}

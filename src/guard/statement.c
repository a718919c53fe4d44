/*-------------------------------------------------------------------------
 *
 * statement.c
 *	  The executing statements that use a guarded table.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "executor/executor.h"

#include "call/recheck.h"
#include "guard/guard.h"
#include "guard/statement.h"

static ExecutorStart_hook_type next_executor_start = NULL;
static StatementObserver statement_observer = NULL;

/* Newest first.  An entry is removed when its executor's memory is freed, also after an error. */
static dlist_head statements = DLIST_STATIC_INIT(statements);

/*
 * A filter that needs no catalog access.  Each guard that uses the executor hook has
 * a row trigger on UPDATE with one argument.
 */
pg_attribute_hot bool
guard_may_be_present(Relation rel)
{
	for (int i = 0; rel->trigdesc != NULL && i < rel->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &rel->trigdesc->triggers[i];

		if (trigger->tgnargs == 1 && TRIGGER_FOR_ROW(trigger->tgtype) &&
			TRIGGER_FOR_UPDATE(trigger->tgtype))
			return true;
	}
	return false;
}

static bool
may_use_guarded_table(const EState *estate)
{
	for (Index i = 0; i < estate->es_range_table_size; i++)
		if (estate->es_relations[i] != NULL && guard_may_be_present(estate->es_relations[i]))
			return true;
	return false;
}

uint64
guard_assign_statement_number(void)
{
	static uint64 last_number = 0;

	return ++last_number;
}

static void
add_target(GuardStatement *statement, ModifyTableState *node)
{
	StatementTarget *target = palloc(sizeof(StatementTarget));

	target->node = node;
	target->table = guard_table(node->rootResultRelInfo->ri_RelationDesc);
	target->can_update = node->operation == CMD_INSERT ?
							 ((ModifyTable *) node->ps.plan)->onConflictAction == ONCONFLICT_UPDATE :
							 node->operation != CMD_DELETE;
	statement->targets = lappend(statement->targets, target);
}

static void
remove_statement(void *statement)
{
	dlist_delete(&((GuardStatement *) statement)->link);
}

static void
add_statement(QueryDesc *query)
{
	EState *estate = query->estate;
	MemoryContext caller = MemoryContextSwitchTo(estate->es_query_cxt);
	GuardStatement *statement = palloc(sizeof(GuardStatement));
	ListCell *lc;

	*statement = (GuardStatement){
		.query = query,
		.trigger_depth = get_trigger_depth(),
		.estate = estate,
		.number = guard_assign_statement_number(),
		.subtransaction = GetCurrentSubTransactionId(),
		.at_end = {.func = remove_statement, .arg = statement},
	};
	if (IsA(query->planstate, ModifyTableState) && ((ModifyTableState *) query->planstate)->canSetTag)
		add_target(statement, (ModifyTableState *) query->planstate);
	foreach(lc, estate->es_auxmodifytables)
		add_target(statement, lfirst(lc));

	dlist_push_head(&statements, &statement->link);
	MemoryContextRegisterResetCallback(estate->es_query_cxt, &statement->at_end);
	statement_observer(statement);
	MemoryContextSwitchTo(caller);
}

/* "Hot" places the functions that run for every statement on one page of code. */
static pg_attribute_hot void
start_executor(QueryDesc *query, int flags)
{
	if (next_executor_start != NULL)
		next_executor_start(query, flags);
	else
		standard_ExecutorStart(query, flags);

	if ((flags & EXEC_FLAG_EXPLAIN_ONLY) == 0 &&
		(query->plannedstmt->parallelModeNeeded || may_use_guarded_table(query->estate)))
		add_statement(query);
}

/*
 * The memory of a failed statement can outlive its subtransaction, as when PL/pgSQL catches an
 * error from a SQL function.  Such a statement must no longer count as a writer.
 */
static void
handle_subxact_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent, void *arg)
{
	dlist_iter iter;

	if (event != SUBXACT_EVENT_ABORT_SUB)
		return;
	dlist_foreach(iter, &statements)
	{
		GuardStatement *statement = dlist_container(GuardStatement, link, iter.cur);

		if (statement->subtransaction < id)
			break;
		statement->targets = NIL;
	}
}

void
guard_install_executor_hook(StatementObserver observer)
{
	RegisterSubXactCallback(handle_subxact_event, NULL);
	statement_observer = observer;
	next_executor_start = ExecutorStart_hook;
	ExecutorStart_hook = start_executor;
}

/* Returns the statement that the observer received for this executor. */
GuardStatement *
guard_find_statement(const EState *estate)
{
	dlist_iter iter;

	dlist_foreach(iter, &statements)
	{
		GuardStatement *statement = dlist_container(GuardStatement, link, iter.cur);

		if (statement->estate == estate)
			return statement;
	}
	elog(ERROR, "executor state has no guard statement");
	pg_unreachable();
}

/*
 * Returns the innermost executing statement that writes the table.  Returns NULL for
 * COPY, for the action of a foreign key, whose triggers fire after it has ended, and
 * for a statement that started before the library was loaded.
 */
GuardStatement *
guard_find_writer(Oid table, bool update_only)
{
	dlist_iter iter;
	ListCell *lc;

	dlist_foreach(iter, &statements)
	{
		GuardStatement *statement = dlist_container(GuardStatement, link, iter.cur);

		foreach(lc, statement->targets)
		{
			const StatementTarget *target = lfirst(lc);

			if (target->table == table && (target->can_update || !update_only))
				return statement;
		}
	}
	return NULL;
}

/* Returns the statement's part of the query string.  It is not null-terminated. */
const char *
guard_get_statement_text(const GuardStatement *statement, int *length)
{
	const PlannedStmt *plan = statement->estate->es_plannedstmt;
	const char *source = statement->estate->es_sourceText ? statement->estate->es_sourceText : "";
	size_t start = strnlen(source, Max(plan->stmt_location, 0));

	*length = (int) strnlen(source + start, plan->stmt_len > 0 ? plan->stmt_len : PG_INT32_MAX);
	return source + start;
}

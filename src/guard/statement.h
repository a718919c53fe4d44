/*-------------------------------------------------------------------------
 *
 * statement.h
 *	  The executing statements that use a guarded table.
 *
 * A trigger receives the old and the new row, but not the statement.  An
 * ExecutorStart hook records the statements, so that a guard can inspect their plans.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_GUARD_STATEMENT_H
#define IDEM_GUARD_STATEMENT_H

#include "executor/execdesc.h"
#include "lib/ilist.h"

/* A table that a ModifyTable node writes. */
typedef struct StatementTarget
{
	ModifyTableState *node;
	Oid table;		 /* as guard_table() returns it */
	bool can_update; /* UPDATE, MERGE or ON CONFLICT DO UPDATE */
} StatementTarget;

/* Allocated in the executor's memory context, and valid until ExecutorEnd. */
typedef struct GuardStatement
{
	QueryDesc *query;
	int trigger_depth;
	uint64 number;		  /* increases with each statement of the session; never 0 */
	List *targets;		  /* of StatementTarget */
	List *update_columns; /* cache of guard_get_update_columns() */
	void *observer_state;

	/* Private to statement.c */
	const EState *estate;
	SubTransactionId subtransaction;
	dlist_node link;
	MemoryContextCallback at_end;
} GuardStatement;

/* Called before a statement that may use a guarded table, or a parallel one, starts to run. */
typedef void (*StatementObserver)(GuardStatement *statement);

extern void guard_install_executor_hook(StatementObserver observer);
extern bool guard_may_be_present(Relation rel);
extern uint64 guard_assign_statement_number(void);

extern GuardStatement *guard_find_statement(const EState *estate);
extern GuardStatement *guard_find_writer(Oid table, bool update_only);
extern const char *guard_get_statement_text(const GuardStatement *statement, int *length);

/* How a statement uses the columns of the rows that it updates, as sets of attribute numbers. */
typedef struct UpdateColumns
{
	Oid relid;
	Bitmapset *read;		  /* in a condition, a SET expression or RETURNING */
	Bitmapset *returned;	  /* to the client */
	Bitmapset *blind;		  /* assigned without being read */
	Bitmapset *self_assigned; /* assigned only as "SET c = c" */
} UpdateColumns;

/* In update_columns.c */
extern const UpdateColumns *guard_get_update_columns(GuardStatement *statement,
													 Oid table,
													 Relation rel);

#endif /* IDEM_GUARD_STATEMENT_H */

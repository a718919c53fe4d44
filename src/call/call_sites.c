/*-------------------------------------------------------------------------
 *
 * call_sites.c
 *	  Rejects the call sites whose harm the executor's check cannot see.
 *
 * Each of the four checks examines a query tree, so its result does not depend on the plan.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "call/call_sites.h"

/* "hint" has one %s, for the function's name. */
static void
reject_call(const CallSite *site, const char *clause, const char *detail, const char *hint)
{
	const char *name = get_func_name(site->call->funcid);

	ereport(ERROR,
			errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("idem.%s() is not allowed %s", name, clause),
			errdetail_internal("%s", detail),
			errhint(hint, name));
}

/* Drivers that bind on the server send one value as several parameters. */
static Node *
clear_parameter_numbers(Node *node, void *context)
{
	node = expression_tree_mutator(node, clear_parameter_numbers, context);
	if (node != NULL && IsA(node, Param))
		((Param *) node)->paramid = 0;
	return node;
}

/*
 * The parser's copies of a call have one location.  A view stores no locations, so there we
 * take equal calls that return a row for copies.
 */
static bool
is_same_call(const CallSite *a, const CallSite *b)
{
	bool is_copy = a->origin->location == b->origin->location &&
				   (a->origin->location >= 0 || a->call->funcresulttype == RECORDOID);

	return a != b && a->host == b->host && (is_copy || a->condition_depth != b->condition_depth) &&
		   equal(clear_parameter_numbers((Node *) a->call, NULL), clear_parameter_numbers((Node *) b->call, NULL));
}

/* Rejects a call that PostgreSQL would make twice for one row. */
void
check_copied_calls(const Query *statement, const Sources *sources)
{
	bool is_rule = statement->querySource == QSRC_NON_INSTEAD_RULE || statement->querySource == QSRC_QUAL_INSTEAD_RULE;
	Bitmapset *locations = NULL;
	ListCell *lc;

	foreach(lc, sources->calls)
	{
		const CallSite *site = lfirst(lc);
		int location = site->origin->location;
		bool is_unique = location >= 0 ? !bms_is_member(location, locations) : site->call->funcresulttype != RECORDOID;
		ListCell *other;

		if (site->kind < CALL_ONCE)
			continue;

		/* A rule's action has locations only in what it copied from the statement. */
		if (is_rule && location >= 0)
			reject_call(site,
						"in a statement whose table has a rule",
						"PostgreSQL would call it for the statement, and again for the rule.",
						"Make the call in a statement of its own, in the same transaction: SELECT * FROM idem.%s(...).");

		/* is_unique keeps this linear for a long VALUES list. */
		foreach(other, is_unique && site->condition_depth == 0 ? NIL : sources->calls)
			if (is_same_call(site, lfirst(other)))
				reject_call(site,
							"twice with the same arguments",
							"PostgreSQL would call it for each occurrence in WHERE and in the select list, "
							"each column of (...).*, and each comparison of BETWEEN or IN.",
							"Make the call in FROM, and use its columns: SELECT * FROM ..., idem.%s(...).");
		if (location >= 0)
			locations = bms_add_member(locations, location);
		CHECK_FOR_INTERRUPTS();
	}
}

/* A statement that takes a lock may read a table only for the lock's name, or FOR UPDATE. */
void
check_lock_calls(Query *statement, const Sources *sources)
{
	const CallSite *lock = NULL;
	List *name_columns = NIL;
	bool reads_other_data = sources->writes_table;
	ListCell *lc;

	foreach(lc, sources->reads_table ? sources->calls : NIL)
	{
		const CallSite *site = lfirst(lc);

		if (site->kind != CALL_LOCK)
			continue;
		lock = site;
		reads_other_data |= !depends_on_row((Node *) lock->call);
		name_columns = list_concat(name_columns, get_sources(lock->call, lock->scope, SEARCH_VALUE).columns);
	}
	if (lock == NULL)
		return;

	foreach(lc, statement->rowMarks == NIL ? statement->targetList : NIL)
		if (!lfirst_node(TargetEntry, lc)->resjunk &&
			list_difference(get_sources(lfirst(lc), &(QueryScope){statement}, SEARCH_VALUE).columns, name_columns))
			reads_other_data = true;
	if (reads_other_data)
		reject_call(lock,
					"in a statement that also reads a table",
					"The statement reads rows as they were before the lock, and would miss the last holder's writes.",
					"Take the lock in a statement of its own, and read in the next: SELECT idem.%s(...).");
}

/*
 * Counts the FROM items that a plan can scan repeatedly, in any order.  That leaves out lateral
 * ones, a function that returns one row, and the subqueries of EXISTS and IN that contain no call.
 */
static int
count_joined_items(Node *node, const QueryScope *scope)
{
	int count = 0;
	ListCell *lc;

	check_stack_depth();
	if (IsA(node, RangeTblRef))
	{
		RangeTblEntry *item = rt_fetch(((RangeTblRef *) node)->rtindex, scope->query->rtable);
		Node *functions = (Node *) item->functions;

		return item->rtekind != RTE_RESULT && !depends_on_row((Node *) item->subquery) &&
			   (functions == NULL || (expression_returns_set(functions) && !depends_on_row(functions)));
	}
	if (IsA(node, JoinExpr))
	{
		JoinExpr *join = (JoinExpr *) node;
		bool is_filter = (join->jointype == JOIN_SEMI || join->jointype == JOIN_ANTI) &&
						 get_sources(join->rarg, scope, SEARCH_PER_ROW).calls == NIL;

		return count_joined_items(join->larg, scope) + (is_filter ? 0 : count_joined_items(join->rarg, scope));
	}
	foreach(lc, castNode(FromExpr, node)->fromlist)
		count += count_joined_items(lfirst(lc), scope);
	return count;
}

/*
 * Rejects a call that depends on a row, and whose result decides which rows a join returns.  A
 * repeated CALL_ONCE call would return false wherever it is tested, so it is rejected in FROM too.
 * The planner has already merged views and subqueries into the query.
 */
void
check_join_conditions(Query *query)
{
	QueryScope scope = {query};
	List *calls;
	int condition_count;
	ListCell *lc;

	if (count_joined_items((Node *) query->jointree, &scope) < 2)
		return;
	calls = get_sources(query->jointree, &scope, SEARCH_PER_ROW).calls;
	condition_count = list_length(calls);
	foreach(lc, query->rtable)
	{
		RangeTblEntry *item = lfirst(lc);

		calls = list_concat(calls, get_sources(list_make2(item->subquery, item->functions), &scope, SEARCH_PER_ROW).calls);
	}

	foreach(lc, calls)
	{
		const CallSite *site = lfirst(lc);
		bool in_condition = foreach_current_index(lc) < condition_count;

		if ((in_condition ? site->kind >= CALL_LOCK : site->kind == CALL_ONCE) && is_made_per_row(site->call))
			reject_call(site,
						in_condition ? "in the conditions of a join" : "in a FROM item of a join",
						"Its arguments depend on a row, and the plan decides how often it is called for that row.",
						"Join first, and make the calls last: "
						"WITH chosen AS MATERIALIZED (SELECT ... JOIN ...) SELECT * FROM chosen, idem.%s(...).");
	}
}

/* Rejects the calls in "node", except those whose origin is in the list "executed". */
static void
reject_skipped_calls(void *node, const List *executed, const char *clause)
{
	ListCell *lc;

	foreach(lc, get_sources(node, NULL, SEARCH_TEXT).calls)
		if (((CallSite *) lfirst(lc))->kind >= CALL_LOCK && !list_member_ptr(executed, ((CallSite *) lfirst(lc))->origin))
			reject_call(lfirst(lc),
						clause,
						"PostgreSQL would skip the call, and run the rest of the statement.",
						"Make the call in FROM or in WHERE: SELECT ... FROM idem.%s(...).");
}

/* A tree walker that checks each EXISTS, and sets *has_unread_query. */
static bool
find_skipped_clauses(Node *node, bool *has_unread_query)
{
	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, find_skipped_clauses, has_unread_query, QTW_IGNORE_JOINALIASES);

	if (IsA(node, CommonTableExpr) && ((CommonTableExpr *) node)->cterefcount == 0)
		*has_unread_query |= castNode(Query, ((CommonTableExpr *) node)->ctequery)->commandType == CMD_SELECT;
	else if (IsA(node, SubLink) && ((SubLink *) node)->subLinkType == EXISTS_SUBLINK)
	{
		Query *subquery = castNode(Query, ((SubLink *) node)->subselect);

		if (!subquery->hasAggs && !subquery->hasTargetSRFs)
			reject_skipped_calls(subquery->targetList, NIL, "in the select list of EXISTS");
	}
	return expression_tree_walker(node, find_skipped_clauses, has_unread_query);
}

/* Rejects a call in the select list of EXISTS, or in a WITH query that nothing reads. */
void
check_skipped_calls(Query *statement)
{
	bool has_subquery = statement->hasSubLinks || statement->cteList != NIL;
	bool has_unread_query = false;
	List *executed = NIL;
	ListCell *lc;

	foreach(lc, statement->rtable)
		has_subquery |= lfirst_node(RangeTblEntry, lc)->rtekind == RTE_SUBQUERY;
	if (has_subquery)
		(void) find_skipped_clauses((Node *) statement, &has_unread_query);
	if (!has_unread_query || !contain_volatile_functions((Node *) statement))
		return;

	foreach(lc, get_sources(statement, NULL, SEARCH_VALUE).calls)
		executed = lappend(executed, (void *) ((CallSite *) lfirst(lc))->origin);
	reject_skipped_calls(statement, executed, "in a WITH query that the statement does not read");
}

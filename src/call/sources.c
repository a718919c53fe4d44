/*-------------------------------------------------------------------------
 *
 * sources.c
 *	  Lists the calls and the columns from which a statement or an expression is computed.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_class_d.h"
#include "catalog/pg_language_d.h"
#include "nodes/makefuncs.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/optimizer.h"
#include "parser/parsetree.h"
#include "utils/fmgroids.h"

#include "call/plan_flags.h"
#include "call/sources.h"

static bool search_node(Node *node, Sources *sources);

static const QueryScope *
make_scope(Query *query, const QueryScope *outer)
{
	QueryScope *scope = palloc(sizeof(QueryScope));

	*scope = (QueryScope){query, outer};
	return scope;
}

static const QueryScope *
get_outer_scope(const QueryScope *scope, Index levels_up)
{
	for (; levels_up > 0 && scope != NULL; levels_up--)
		scope = scope->outer;
	return scope;
}

/* Returns the query that a FROM item of *scope reads, or NULL, and moves *scope to its owner. */
static Query *
get_item_query(const RangeTblEntry *entry, const QueryScope **scope, SearchMode mode)
{
	ListCell *lc;

	if (entry->rtekind != RTE_CTE || entry->self_reference || mode != SEARCH_VALUE)
		return entry->subquery;
	*scope = get_outer_scope(*scope, entry->ctelevelsup);
	foreach(lc, *scope != NULL ? (*scope)->query->cteList : NIL)
		if (strcmp(lfirst_node(CommonTableExpr, lc)->ctename, entry->ctename) == 0)
			return (Query *) lfirst_node(CommonTableExpr, lc)->ctequery;
	return NULL;
}

/*
 * Returns what computes a column, an expression or a List of them, and moves *scope there.
 * For a table's column it returns the RangeTblEntry, and for any other NULL.
 */
static Node *
get_column_definition(const Var *column, const QueryScope **scope, SearchMode mode)
{
	RangeTblEntry *entry;
	List *targets;
	List *inputs = NIL;
	TargetEntry *target;
	Query *query;

	*scope = get_outer_scope(*scope, column->varlevelsup);
	if (*scope == NULL || IS_SPECIAL_VARNO(column->varno))
		return NULL;
	entry = rt_fetch(column->varno, (*scope)->query->rtable);

	if (entry->rtekind == RTE_RELATION)
		return (Node *) entry;
	if (entry->rtekind == RTE_FUNCTION)
		return (Node *) entry->functions;
	if (column->varattno > 0 && column->varattno <= list_length(entry->joinaliasvars))
		return list_nth(entry->joinaliasvars, column->varattno - 1);

	query = get_item_query(entry, scope, mode);
	if (query == NULL)
		return NULL;
	*scope = make_scope(query, *scope);
	targets = query->returningList ? query->returningList : query->targetList;

	/* Each entry of a set operation is one of its inputs. */
	for (int i = 1; query->setOperations != NULL && i <= list_length(query->rtable); i++)
		inputs = lappend(inputs, makeVar(i, column->varattno, 0, 0, 0, 0));
	if (inputs != NIL || column->varattno <= 0)
		return (Node *) (inputs != NIL ? inputs : targets);
	target = get_tle_by_resno(targets, column->varattno);
	return target != NULL ? (Node *) target->expr : NULL;
}

static bool
find_outer_column(Node *node, int *depth)
{
	bool found;

	if (node == NULL)
		return false;
	if (IsA(node, Var))
		return (int) ((Var *) node)->varlevelsup >= *depth;
	if (*depth == 0 && (IsA(node, Aggref) || IsA(node, GroupingFunc) || IsA(node, WindowFunc) ||
						IsA(node, PlaceHolderVar)))
		return true;
	if (!IsA(node, Query))
		return expression_tree_walker(node, find_outer_column, depth);

	(*depth)++;
	found = query_tree_walker((Query *) node, find_outer_column, depth, 0);
	(*depth)--;
	return found;
}

/* Does an expression, or a subquery, use a column of the query that contains it? */
bool
depends_on_row(Node *node)
{
	int depth = 0;

	return find_outer_column(node, &depth);
}

bool
is_made_per_row(const FuncExpr *call)
{
	return call->inputcollid != ONCE_PER_STATEMENT && depends_on_row((Node *) call->args);
}

/* An expression_tree_mutator callback that removes the columns which are a subquery's constants. */
static Node *
remove_constant_columns(Node *node, void *context)
{
	const QueryScope *scope = context;
	Node *value;
	ListCell *lc;

	if (node == NULL || IsA(node, SubLink))
		return node;
	if (!IsA(node, Var))
		return expression_tree_mutator(node, remove_constant_columns, context);

	/* An outer join can make a constant NULL. */
	for (const QueryScope *level = scope; level != NULL; level = level->outer)
		foreach(lc, level->query->rtable)
			if (lfirst_node(RangeTblEntry, lc)->jointype != JOIN_INNER)
				return node;

	value = get_column_definition((Var *) node, &scope, SEARCH_VALUE);
	if (value == NULL || IsA(value, RangeTblEntry) || IsA(value, List) ||
		contain_volatile_functions(value) || expression_returns_set(value) ||
		depends_on_row(remove_constant_columns(value, (void *) scope)))
		return node;
	return NULL;
}

/* Has the expression one value for all rows, whether or not the planner merges the subqueries? */
bool
is_constant_in_query(Node *node, Query *query)
{
	return !expression_returns_set(node) &&
		   !depends_on_row(remove_constant_columns(node, &(QueryScope){query}));
}

/* Returns 1 if a true operand can only make the node true, -1 if only false, and otherwise 0. */
static int
get_polarity(Node *node)
{
	OpExpr *comparison = (OpExpr *) node;
	Const *value;

	switch (nodeTag(node))
	{
		case T_BoolExpr:
			return is_notclause(node) ? -1 : 1;
		case T_BooleanTest:
			return ((BooleanTest *) node)->booltesttype == IS_FALSE ||
						   ((BooleanTest *) node)->booltesttype == IS_NOT_TRUE ?
					   -1 :
					   1;
		case T_DistinctExpr:
		case T_OpExpr:
			if (comparison->opfuncid != F_BOOLEQ && comparison->opfuncid != F_BOOLNE)
				return 0;
			value = IsA(linitial(comparison->args), Const) ? linitial(comparison->args) :
															 lsecond(comparison->args);
			if (!IsA(value, Const))
				return 0;
			return DatumGetBool(value->constvalue) ==
						   (IsA(node, OpExpr) && comparison->opfuncid == F_BOOLEQ) ?
					   1 :
					   -1;
		case T_FromExpr:
		case T_JoinExpr:
		case T_List:
		case T_RangeTblFunction:
		case T_SubLink:
		case T_TargetEntry:
			return 1;
		default:
			return 0;
	}
}

/* Searches the definition of a column or of a WITH query, unless it has done so before. */
static void
search_definition(Node *definition, Sources *sources)
{
	List **visited = &sources->visited[sources->site.polarity + 1];

	if (definition == NULL || list_member_ptr(*visited, definition))
		return;
	*visited = lappend(*visited, definition);
	(void) search_node(definition, sources);
}

static void
add_column(Sources *sources, Oid relation, AttrNumber number)
{
	sources->columns = lappend(sources->columns, makeVar((int) relation, number, 0, 0, 0, 0));
}

static void
search_query(Query *query, Sources *sources)
{
	const QueryScope *scope = make_scope(query, sources->site.scope);
	int flags = QTW_IGNORE_JOINALIASES | (sources->mode == SEARCH_TEXT ? 0 : QTW_IGNORE_CTE_SUBQUERIES);
	ListCell *lc;

	sources->queries = lappend(sources->queries, (void *) scope);
	sources->writes_table |= query->commandType != CMD_SELECT;
	sources->has_row_source |= query->setOperations != NULL || query->groupingSets != NIL;
	sources->site.host = sources->site.in_sublink ? sources->site.host : query;

	foreach(lc, query->rtable)
	{
		RangeTblEntry *entry = lfirst(lc);

		sources->reads_table |= entry->rtekind == RTE_RELATION && entry->relkind != RELKIND_VIEW &&
								(query->commandType != CMD_INSERT || entry->inFromCl);
		sources->has_row_source |= entry->inh || (entry->rtekind != RTE_FUNCTION &&
												  entry->rtekind != RTE_RESULT && entry->rtekind != RTE_SUBQUERY);
		sources->site.scope = scope;
		if (entry->rtekind == RTE_CTE)
			search_definition((Node *) get_item_query(entry, &sources->site.scope, sources->mode), sources);
	}

	/* A write in WITH runs even if nothing reads it. */
	sources->site.scope = scope;
	foreach(lc, sources->mode == SEARCH_VALUE ? query->cteList : NIL)
		if (castNode(Query, lfirst_node(CommonTableExpr, lc)->ctequery)->commandType != CMD_SELECT)
			search_definition(lfirst_node(CommonTableExpr, lc)->ctequery, sources);
	(void) query_tree_walker(query, search_node, sources, flags);
}

/* An expression_tree_walker callback: does the expression call this function? */
static bool
calls_function(Node *node, void *function)
{
	return (node != NULL && IsA(node, FuncExpr) && ((FuncExpr *) node)->funcid == *(Oid *) function) ||
		   expression_tree_walker(node, calls_function, function);
}

static void
search_call(FuncExpr *call, Sources *sources)
{
	CallKind kind = get_call_kind(call->funcid);
	const FuncExpr *origin = sources->site.origin ? sources->site.origin : call;
	bool reads_table = sources->reads_table;

	/* An SQL function that is a single expression, and not recursive, stands for its body. */
	if (kind == CALL_OTHER && get_function_language(call->funcid) == SQLlanguageId)
	{
		Node *body = eval_const_expressions(NULL, (Node *) call);

		if (!calls_function(body, &call->funcid))
		{
			sources->site.origin = origin;
			(void) search_node(body, sources);
			return;
		}
	}

	if (kind >= CALL_CHECK)
	{
		CallSite *site = palloc(sizeof(CallSite));

		*site = sources->site;
		site->call = call;
		site->kind = kind;
		site->origin = origin;
		sources->calls = lappend(sources->calls, site);
	}
	else if (kind == CALL_READ) /* it can read any column */
		add_column(sources, call->funcid, 0);

	sources->site.polarity = 0;
	(void) search_node((Node *) call->args, sources);
	sources->reads_table = kind == CALL_LOCK ? reads_table : sources->reads_table || kind == CALL_READ;
	sources->calls_for_work |= kind == CALL_OTHER || kind == CALL_EFFECT;
	sources->has_row_source |= call->funcretset && kind < CALL_CHECK;
}

static bool
is_working_function(Oid function, void *context)
{
	return get_call_kind(function) > CALL_READ;
}

static bool
search_node(Node *node, Sources *sources)
{
	CallSite outer = sources->site;

	if (node == NULL || (sources->mode == SEARCH_PER_ROW && IsA(node, SubLink) && !depends_on_row(node)))
		return false;
	if (outer.scope != NULL &&
		(node == (Node *) outer.scope->query->jointree || node == outer.scope->query->havingQual))
		sources->site.condition_depth++;

	if (IsA(node, Var) && sources->mode != SEARCH_TEXT)
	{
		Node *definition = get_column_definition((Var *) node, &sources->site.scope, sources->mode);

		if (definition != NULL && IsA(definition, RangeTblEntry))
			add_column(sources, ((RangeTblEntry *) definition)->relid, ((Var *) node)->varattno);
		else
			search_definition(definition, sources);
	}
	else if (IsA(node, Query))
		search_query((Query *) node, sources);
	else if (IsA(node, FuncExpr))
		search_call((FuncExpr *) node, sources);
	else
	{
		/* A subquery that has been planned already can call anything. */
		sources->calls_for_work |= IsA(node, SubPlan) || check_functions_in_node(node, is_working_function, NULL);
		sources->site.in_sublink |= IsA(node, SubLink);
		sources->site.polarity *= get_polarity(node);
		(void) expression_tree_walker(node, search_node, sources);
	}
	sources->site = outer;
	return false;
}

/* "node" is a Query, an expression or a List.  "scope" is the query that contains it, or NULL. */
Sources
get_sources(void *node, const QueryScope *scope, SearchMode mode)
{
	Sources sources = {.mode = mode, .site = {.scope = scope, .polarity = 1}};

	(void) search_node(node, &sources);
	return sources;
}

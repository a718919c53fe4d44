/*-------------------------------------------------------------------------
 *
 * plan_cache.c
 *	  Kept plans for statements that run with the caller's own rights.
 *
 * PostgreSQL's plan cache follows DDL, roles and the search path, but it holds
 * on to the parameter types, and misses a new table that hides an old one.  So
 * when it finds a plan invalid, or a table is hidden, we prepare the statement afresh.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "lib/ilist.h"
#include "nodes/nodeFuncs.h"
#include "parser/analyze.h"
#include "parser/parse_coerce.h"
#include "parser/parse_param.h"
#include "storage/lmgr.h"
#include "tcop/tcopprot.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/plancache.h"

#include "call/plan_cache.h"
#include "util/compat.h"

#define MAX_KEPT_PLANS 128
#define MAX_KEPT_SQL_BYTES 16384

typedef struct KeptPlan
{
	dlist_node node;
	uint32 hash;  /* of the statement's text */
	int nvisible; /* how many of its relations the search path found */
	Oid user;	  /* only the parser checks the rights on a schema */
	bool reusable;
	SPIPlanPtr plan;
} KeptPlan;

/* Most recently used first.  A plan in use is off the list, so a nested call cannot evict it. */
static dlist_head plans = DLIST_STATIC_INIT(plans);
static int nplans = 0;

static ParseParamRefHook infer_parameter;

static CachedPlanSource *
source_of(const KeptPlan *kept)
{
	return linitial(SPI_plan_get_plan_sources(kept->plan));
}

/* Makes an error's position refer to the statement, and not to the call that passed it. */
static void
point_into_statement(void *sql)
{
	int position = geterrposition();

	if (position > 0)
	{
		errposition(0);
		internalerrposition(position);
		internalerrquery(sql);
	}
}

/* The parser would make room for $1000000000. */
static Node *
check_parameter(ParseState *pstate, ParamRef *ref)
{
	if (ref->number > MAX_STATEMENT_ARGS)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a statement can have at most %d parameters", MAX_STATEMENT_ARGS),
				parser_errposition(pstate, ref->location));
	return infer_parameter(pstate, ref);
}

/* As PREPARE does, but a parameter that nothing gives a type is text. */
static Oid *
infer_types(const char *sql, int *ntypes)
{
	ErrorContextCallback context = {error_context_stack, point_into_statement, (void *) sql};
	ParseState *pstate = make_parsestate(NULL);
	Oid *types = NULL;
	List *statements;

	error_context_stack = &context;
	statements = pg_parse_query(sql);
	if (list_length(statements) != 1)
		ereport(ERROR,
				errcode(ERRCODE_SYNTAX_ERROR),
				errmsg("expected one SQL statement, but found %d", list_length(statements)),
				errhint("Join several statements with WITH, or put them in a function."));

	*ntypes = 0;
	pstate->p_sourcetext = sql;
	setup_parse_variable_parameters(pstate, &types, ntypes);
	infer_parameter = pstate->p_paramref_hook;
	pstate->p_paramref_hook = check_parameter;
	(void) transformTopLevelStmt(pstate, linitial(statements));
	free_parsestate(pstate);
	error_context_stack = context.previous;

	for (int i = 0; i < *ntypes; i++)
		if (types[i] == InvalidOid || types[i] == UNKNOWNOID)
			types[i] = TEXTOID;
	return types;
}

static bool
is_time_type(Oid type)
{
	Oid part = get_base_element_type(type);

	if (!OidIsValid(part))
		part = type_is_multirange(type) ? get_multirange_range(type) : get_range_subtype(type);
	return OidIsValid(part) ? is_time_type(part) : TypeCategory(type) == TYPCATEGORY_DATETIME;
}

/* The parser reads 'now', 'today' and '2027-01-01 00:00' by the clock and time zone of the moment. */
static bool
has_time_literal(Node *node, void *context)
{
	if (node == NULL)
		return false;
	if (IsA(node, Const))
		return !((Const *) node)->constisnull && is_time_type(exprType(node));
	if (IsA(node, Query))
	{
		Node *utility = ((Query *) node)->utilityStmt;

		if (utility != NULL && IsA(utility, CallStmt))
			return has_time_literal((Node *) ((CallStmt *) utility)->funcexpr, context);
		return query_tree_walker((Query *) node, has_time_literal, context, 0);
	}
	return expression_tree_walker(node, has_time_literal, context);
}

static int
count_visible(const CachedPlanSource *source)
{
	int count = 0;
	ListCell *lc;

	foreach(lc, source->relationOids)
		count += RelationIsVisible(lfirst_oid(lc));
	return count;
}

static KeptPlan *
prepare(const char *sql, uint32 hash)
{
	int ntypes;
	Oid *types = infer_types(sql, &ntypes);
	SPIPlanPtr plan = SPI_prepare(sql, ntypes, types);
	KeptPlan *kept;

	if (plan == NULL || SPI_keepplan(plan) != 0)
		elog(ERROR, "SPI_prepare failed: %s", SPI_result_code_string(SPI_result));

	kept = MemoryContextAlloc(TopMemoryContext, sizeof(KeptPlan));
	*kept = (KeptPlan){.hash = hash, .user = GetUserId(), .plan = plan};
	kept->nvisible = count_visible(source_of(kept));
	kept->reusable = strlen(sql) <= MAX_KEPT_SQL_BYTES &&
					 !has_time_literal((Node *) source_of(kept)->query_list, NULL);
	return kept;
}

static void
discard(KeptPlan *kept)
{
	SPI_freeplan(kept->plan);
	pfree(kept);
}

static KeptPlan *
check_out(KeptPlan *kept)
{
	dlist_delete(&kept->node);
	nplans--;
	return kept;
}

static void
check_in(KeptPlan *kept)
{
	dlist_push_head(&plans, &kept->node);
	nplans++;
	if (!kept->reusable)
		discard(check_out(kept));
	else if (nplans > MAX_KEPT_PLANS)
		discard(check_out(dlist_tail_element(KeptPlan, node, &plans)));
}

/* The locks bring in news of DDL, and keep out more of it. */
static bool
is_current(const KeptPlan *kept)
{
	CachedPlanSource *source = source_of(kept);
	ListCell *lc;

	if (!CachedPlanIsValid(source) ||
		(source->search_path && !SearchPathMatchesCurrentEnvironment(source->search_path)))
		return false;

	foreach(lc, source->relationOids)
		LockRelationOid(lfirst_oid(lc), AccessShareLock);
	return CachedPlanIsValid(source) && kept->nvisible == count_visible(source);
}

static KeptPlan *
find_plan(const char *sql, uint32 hash)
{
	dlist_iter iter;

	dlist_foreach(iter, &plans)
	{
		KeptPlan *kept = dlist_container(KeptPlan, node, iter.cur);

		if (kept->hash != hash || kept->user != GetUserId() ||
			strcmp(source_of(kept)->query_string, sql) != 0)
			continue;
		if (is_current(kept))
			return check_out(kept);
		discard(check_out(kept));
		break;
	}
	return prepare(sql, hash);
}

/* Connects to SPI, and calls "use" with the plan of a single statement. */
void
with_callers_plan(const char *sql, PlanUser use, void *arg)
{
	KeptPlan *kept;

	SPI_connect();
	kept = find_plan(sql, hash_bytes((const unsigned char *) sql, (int) strlen(sql)));
	PG_TRY();
	{
		use(kept->plan, arg);
	}
	PG_FINALLY();
	{
		check_in(kept);
	}
	PG_END_TRY();
	SPI_finish();
}

/*-------------------------------------------------------------------------
 *
 * sources.h
 *	  Lists the calls and the columns from which a statement or an expression is computed.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_SOURCES_H
#define IDEM_SOURCES_H

#include "nodes/parsenodes.h"

#include "call/kind.h"

/* A query, and those that contain it. */
typedef struct QueryScope
{
	Query *query;
	const struct QueryScope *outer;
} QueryScope;

typedef enum SearchMode
{
	SEARCH_TEXT,	/* what is written in the node */
	SEARCH_VALUE,	/* what computes it: follows columns, and references to WITH queries */
	SEARCH_PER_ROW, /* the same, without WITH queries and uncorrelated subqueries, which run once */
} SearchMode;

/* A call of a function with a side effect. */
typedef struct CallSite
{
	FuncExpr *call;
	CallKind kind;
	const FuncExpr *origin; /* the call, or that of the SQL function which contains it */
	const QueryScope *scope;
	const Query *host;	 /* the query in FROM or WITH, or the statement, that contains it */
	bool in_sublink;	 /* of the host */
	int condition_depth; /* the number of WHERE, ON and HAVING clauses around it */
	int polarity;		 /* 1 if its true makes the node true, -1 if false, 0 if unknown */
} CallSite;

typedef struct Sources
{
	List *calls;		 /* of CallSite */
	List *columns;		 /* a Var for each table column, with the table's OID as its varno */
	List *queries;		 /* of QueryScope */
	bool has_row_source; /* a FROM item other than a call, or a set in a select list */
	bool reads_table;	 /* other than for the name of a lock */
	bool writes_table;
	bool calls_for_work; /* a function that can change something, and is no guard */

	/* The state of the search */
	SearchMode mode;
	CallSite site;
	List *visited[3]; /* the definitions that it followed, by polarity */
} Sources;

extern Sources get_sources(void *node, const QueryScope *scope, SearchMode mode);
extern bool depends_on_row(Node *node);
extern bool is_made_per_row(const FuncExpr *call);
extern bool is_constant_in_query(Node *node, Query *query);

#endif /* IDEM_SOURCES_H */

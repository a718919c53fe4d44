/*-------------------------------------------------------------------------
 *
 * row_flow.h
 *	  Follows the rows that have side effects through a running plan.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_ROW_FLOW_H
#define IDEM_ROW_FLOW_H

#include "executor/execdesc.h"
#include "lib/ilist.h"

#include "call/effect_log.h"

typedef struct FlowNode
{
	PlanState *state;
	ExecProcNodeMtd execute; /* the function that we replaced */
	SubPlan *subplan;		 /* if the node is the root of one */
	bool is_init_plan;
	struct FlowNode *caller; /* the node that requested the latest row */
	uint64 row_count;
	EffectId output_effects; /* of the latest row */
	bool is_exhausted;
	bool has_buffered_effects;

	/* The row in progress */
	TupleTableSlot *input_row; /* until the node is done with it */
	EffectId input_effects[2]; /* of the latest outer and inner input */
	EffectId own_effects;	   /* of the calls in the node's expressions */
	Node *first_call;		   /* the first of those calls */
	uint64 processed_before;   /* es_processed when a ModifyTable received it */

	List *result_sets; /* of its calls in FROM, or of its set-returning calls */

	/* For the root of a subplan that runs once */
	EffectId result_effects;
	bool made_calls;
} FlowNode;

typedef struct RowFlow
{
	dlist_node link;
	MemoryContextCallback at_end;
	QueryDesc *query;
	EffectLog log;
	List *nodes;				/* indexed by plan_node_id */
	List *run_once_subplans;	/* their roots */
	FlowNode *current;			/* the innermost node that is executing */
	uint64 max_accepted_rows;	/* that were returned, or that one ModifyTable wrote */
	uint64 last_accepted_row;	/* es_processed at the latest returned row with an effect */
	bool has_concurrent_change; /* did another transaction cause a row to be discarded? */
} RowFlow;

extern void row_flow_start(RowFlow *flow, QueryDesc *query);
extern RowFlow *row_flow_find(MemoryContext query_context);
extern void row_flow_begin_set(RowFlow *flow, const FmgrInfo *call);
extern void row_flow_add_effect(RowFlow *flow, const FmgrInfo *set_call, EffectId effect);
extern void row_flow_read_skipped_rows(RowFlow *flow);
extern const char *row_flow_get_clause(const PlanState *holder);

#endif /* IDEM_ROW_FLOW_H */

/*-------------------------------------------------------------------------
 *
 * plan.h
 *	  Finds the table scans in a plan, and the columns that they read.
 *
 * A set of columns is a Bitmapset of attribute numbers, without system columns.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_GUARD_PLAN_H
#define IDEM_GUARD_PLAN_H

#include "nodes/execnodes.h"

/* A node and its ancestors, up to the root of its plan or subplan. */
typedef struct PlanPath
{
	PlanState *node;
	const struct PlanPath *parent;
	int varno; /* of the Vars by which the parent refers to this node's output */
} PlanPath;

typedef void (*PlanVisitor)(const PlanPath *path, void *arg);

/* Visits each node under root, parents first.  It does not descend into subplans. */
extern void plan_walk(PlanState *root, PlanVisitor visit, void *arg);

extern Relation plan_get_scanned_table(const PlanState *node);
extern Bitmapset *plan_add_columns(Bitmapset *columns, const void *expression, int varno, int count);
extern Bitmapset *plan_add_scan_columns(Bitmapset *columns, const PlanState *scan, const void *expression);
extern Bitmapset *plan_get_output_columns(const PlanPath *scan);
extern Bitmapset *plan_get_filter_columns(const PlanPath *scan);
extern AttrNumber plan_trace_output(const PlanPath *scan, const PlanPath *ancestor, int resno);

/* In plan_results.c */
extern List *plan_get_returned_entries(const PlanPath *path, const Bitmapset *root_outputs);
extern Bitmapset *plan_get_returned_columns(const PlanPath *scan, const Bitmapset *root_outputs);
extern void plan_add_subplan_outputs(Bitmapset **outputs, const PlanPath *path, List *entries);
extern Bitmapset *plan_get_returning_columns(const ModifyTable *plan, int varno, int column_count);

#endif /* IDEM_GUARD_PLAN_H */

/*-------------------------------------------------------------------------
 *
 * effect_log.h
 *	  The side effects of a statement that no row has accounted for yet.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_EFFECT_LOG_H
#define IDEM_EFFECT_LOG_H

#include "nodes/execnodes.h"

/* Identifies a side effect, or a set of them.  Ids only grow, and 0 is the empty set. */
typedef int64 EffectId;

/* One side effect, or the union of two earlier entries. */
typedef struct Effect
{
	Oid function; /* InvalidOid for a union */
	int left;	  /* for a union, the indexes of its parts */
	int right;
	bool is_pending;
	PlanState *holder; /* the last plan node that received it */
} Effect;

typedef struct EffectLog
{
	MemoryContext context;
	Effect *entries; /* emptied whenever nothing is pending, so streaming takes constant memory */
	int count;
	int capacity;
	EffectId last_removed_id;
	int pending_count; /* not counting unions */

	MemoryContext row_context;
	struct row_map_hash *rows; /* in row_context; NULL if no buffered row has an effect */
} EffectLog;

extern EffectId effect_add(EffectLog *log, Oid function, PlanState *holder);
extern Effect *effect_get_pending(const EffectLog *log, EffectId id);
extern EffectId effect_union(EffectLog *log, EffectId a, EffectId b);
extern void effect_accept(EffectLog *log, EffectId id);
extern Effect effect_find_orphan(const EffectLog *log);

extern void effect_store_row(EffectLog *log, uint64 row_hash, EffectId id, bool is_group);
extern EffectId effect_fetch_row(EffectLog *log, uint64 row_hash);

#endif /* IDEM_EFFECT_LOG_H */

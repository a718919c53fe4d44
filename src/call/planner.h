/*-------------------------------------------------------------------------
 *
 * planner.h
 *	  Plans the calls of functions that have a side effect.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_PLANNER_H
#define IDEM_PLANNER_H

extern void planner_init(void);

#endif /* IDEM_PLANNER_H */

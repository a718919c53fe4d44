/*-------------------------------------------------------------------------
 *
 * two_phase.h
 *	  Makes Citus commit in two phases where a guarantee needs it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_TWO_PHASE_H
#define IDEM_TWO_PHASE_H

#include "access/xact.h"

#include "store/store.h"

extern void two_phase_register_query(StoreQuery *query);
extern void two_phase_at_xact_event(XactEvent event);

#endif /* IDEM_TWO_PHASE_H */

/*-------------------------------------------------------------------------
 *
 * slots.h
 *	  Named locks that several transactions may hold, up to a number.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_SLOTS_H
#define IDEM_SLOTS_H

#include "txn/advisory.h"

extern bool semaphore_acquire(const text *name, const LOCKTAG *tag, int slots, TimestampTz deadline);

#endif /* IDEM_SLOTS_H */

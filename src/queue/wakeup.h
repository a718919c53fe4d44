/*-------------------------------------------------------------------------
 *
 * wakeup.h
 *	  Wakes a waiting dequeue when a message of its queue becomes due.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_WAKEUP_H
#define IDEM_WAKEUP_H

#include "datatype/timestamp.h"

extern void wakeup_at_commit(const text *queue, TimestampTz due);

extern void wakeup_subscribe(const text *queue);
extern bool wakeup_sleep_until(TimestampTz deadline);

extern void wakeup_register_callbacks(void);

#endif /* IDEM_WAKEUP_H */

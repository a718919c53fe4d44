/*-------------------------------------------------------------------------
 *
 * features.h
 *	  The features' registration functions, which _PG_init() calls.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_FEATURES_H
#define IDEM_FEATURES_H

extern void events_register(void);
extern void keys_register(void);
extern void leases_register(void);
extern void ledgers_register(void);
extern void limits_register(void);
extern void locks_register(void);
extern void lost_updates_register(void);
extern void money_register(void);
extern void old_grants_register(void);
extern void queue_register(void);
extern void states_register(void);
extern void tokens_register(void);
extern void versions_register(void);
extern void workflows_register(void);

#endif /* IDEM_FEATURES_H */

/*-------------------------------------------------------------------------
 *
 * citus.h
 *	  Detects Citus, and runs statements on the tables that it distributes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_CITUS_H
#define IDEM_CITUS_H

#include "utils/relcache.h"

#include "txn/wait.h"

extern bool citus_is_loaded(void);
extern bool citus_is_installed(void);
extern bool citus_is_worker(void);
extern bool citus_manages(Oid relid);
extern bool citus_is_shard(Oid relid);

/* For the store. */
extern Oid citus_node_catalog(void);
extern void citus_run(Relation rel, Attempt statement, void *arg);
extern bool citus_end_transaction(void);

#endif /* IDEM_CITUS_H */

/*-------------------------------------------------------------------------
 *
 * placement.h
 *	  Keeps a worker of Citus from answering out of an empty table of its own.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_PLACEMENT_H
#define IDEM_PLACEMENT_H

#include "util/catalog.h"

extern void placement_init(void);

/* Raises 55000 unless this node can use the table.  The watch goes stale if the node joins a cluster. */
extern void placement_check(Oid relid, Watch *watch);

#endif /* IDEM_PLACEMENT_H */

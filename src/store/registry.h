/*-------------------------------------------------------------------------
 *
 * registry.h
 *	  The tables that features have declared, and their properties.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_REGISTRY_H
#define IDEM_REGISTRY_H

#include "nodes/pg_list.h"

/* A table is known by name, so one that was replaced by a partitioned table still counts. */
typedef struct TableProperties
{
	const char *name; /* in schema idem */

	/* The table whose shards Citus must keep with this one's, or NULL. */
	const char *colocated_with;

	/* Triggers write it from a shard, where Citus allows no distributed query.  It is never distributed. */
	bool node_local;

	/*
	 * An SQL function in schema idem, or NULL.  Cleanup calls it with (heap regclass,
	 * tids tid[], cutoff timestamptz) before it deletes those expired rows.  It updates
	 * the rows that must stay, and returns their count and earliest keep_until.
	 */
	const char *before_cleanup;
} TableProperties;

extern void store_register_table(TableProperties properties);
extern List *get_registered_tables(void);
extern const TableProperties *get_table_properties(Oid relid);

#endif /* IDEM_REGISTRY_H */

/*-------------------------------------------------------------------------
 *
 * catalog.h
 *	  Tells whether something derived from the catalogs is stale, and keeps what is not.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_CATALOG_H
#define IDEM_CATALOG_H

#include "lib/ilist.h"
#include "nodes/pg_list.h"

/*
 * A watch goes stale when one of its relations, or the schema of one, changes.
 * Add a relation before reading about it.  Lock it before asking, since that is
 * when the news arrives.
 */
typedef struct Watch
{
	bool stale;
	MemoryContext context; /* the watch ends with it */

	/* Private to catalog.c */
	List *relations;
	List *schemas; /* their hash values in the system cache */
	dlist_node node;
	MemoryContextCallback at_end;
} Watch;

extern Watch *watch_create(MemoryContext context);
extern void watch_relation(Watch *watch, Oid relid);

/* Builds a value, and all that it points to, in the watch's context, and adds the relations that it reads. */
typedef void *(*CatalogBuilder)(void *arg, Watch *watch);

extern void *catalog_cached(Oid object, Oid kind, CatalogBuilder build, void *arg);

#endif /* IDEM_CATALOG_H */

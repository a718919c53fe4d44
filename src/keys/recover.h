/*-------------------------------------------------------------------------
 *
 * recover.h
 *	  Finding and taking over keys whose lease has expired.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_RECOVER_H
#define IDEM_RECOVER_H

#include "keys/keys.h"

/*
 * A query for key_lock_oldest() selects lease_until, scope and key, has two text
 * parameters of its own, and ends with this.  It locks nothing, which Citus could
 * not across shards.
 */
#define KEY_PAGE_SQL \
	"lease_until <= $3 AND (lease_until, scope, key) > ($4, $5, $6) " \
	"ORDER BY lease_until, scope, key LIMIT $7"
#define KEY_PAGE_ARGTYPES \
	{ \
		TEXTOID, TEXTOID, TIMESTAMPTZOID, TIMESTAMPTZOID, TEXTOID, TEXTOID, INT4OID \
	}

extern List *key_lock_oldest(StoreQuery *query, const text *first, const text *second, const text *workflow, int max_count);
extern List *key_lock_oldest_in_doubt(const text *scope, const text *prefix, int max_count);
extern void key_take_over(Row *row, int64 lease);

#endif /* IDEM_RECOVER_H */

/*-------------------------------------------------------------------------
 *
 * related.h
 *	  Records the keys that a transaction uses, so that a request can be traced to its work.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_RELATED_H
#define IDEM_RELATED_H

#include "access/xact.h"

extern void related_add_key(const char *feature, const text *scope, const text *key);
extern NullableDatum related_remove_keys(int64 attempt);

#endif /* IDEM_RELATED_H */

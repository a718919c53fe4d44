/*-------------------------------------------------------------------------
 *
 * once.h
 *	  The keys of once(), for features that build on it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_ONCE_H
#define IDEM_ONCE_H

/* Returns true if the key is stored and has not expired.  It takes no lock. */
extern bool once_has_key(const text *scope, const text *key);

/* Stores the key for ttl microseconds and returns true, or returns false for a duplicate. */
extern bool once_add_key(const text *scope, const text *key, int64 ttl);

/* Deletes a key that this transaction stored, but that guarded no row. */
extern void once_release_key(const text *scope, const text *key);

#endif /* IDEM_ONCE_H */

/*-------------------------------------------------------------------------
 *
 * loader.h
 *	  Makes the planner load the library before a statement on a guarded table runs.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_GUARD_LOADER_H
#define IDEM_GUARD_LOADER_H

/* Declares that the guard with this trigger function depends on the executor hook. */
extern void guard_require_loader(const char *function);
extern bool guard_needs_loader(const char *function);

/* These cover the table and its partitions.  The first returns whether it created any loader. */
extern bool guard_add_loaders(Oid relid, bool use_random_names);
extern void guard_restore_loaders(Oid relid, bool use_random_names);
extern void guard_drop_unused_loaders(Oid relid);

#endif /* IDEM_GUARD_LOADER_H */

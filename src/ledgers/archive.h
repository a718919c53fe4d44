/*-------------------------------------------------------------------------
 *
 * archive.h
 *	  Keeps a ledger table from accepting the facts of a detached or dropped partition again.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_ARCHIVE_H
#define IDEM_ARCHIVE_H

extern char *archive_format_bound(Oid partition);
extern void archive_add_marker(Oid parent, const char *bound);
extern bool archive_has_markers(Oid relid);
extern void archive_remove_markers(Oid relid);
extern void archive_check_partition(Oid partition, Oid parent_id, bool has_facts);
extern void archive_check_pending_detach(Oid partition, Oid parent);

#endif /* IDEM_ARCHIVE_H */

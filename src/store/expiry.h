/*-------------------------------------------------------------------------
 *
 * expiry.h
 *	  The clean-up schedule: which table of which database has expired rows, and when.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_EXPIRY_H
#define IDEM_EXPIRY_H

#include "access/xact.h"
#include "datatype/timestamp.h"
#include "nodes/pg_list.h"

typedef struct TableId
{
	Oid database;
	Oid tablespace; /* the database's */
	Oid table;
} TableId;

/* For writers: the store notes each row, and the commit reports the earliest keep_until. */
extern void expiry_note(const char *name, Oid table, TimestampTz keep_until);
extern void expiry_at_xact_event(XactEvent event);

/* For the worker, of which there is one at a time. */
extern bool expiry_become_worker(void);
extern void expiry_hand_over(void);
extern TimestampTz expiry_next_due(TableId *id);
extern void expiry_keep_only(Oid database, const List *tables);
extern bool expiry_begin_pass(Oid table);
extern void expiry_end_pass(Oid table, TimestampTz earliest, int64 rest);

/* For idem.health. */
extern TimestampTz expiry_no_slot_since(void);

/* idem.cleanup_interval, in microseconds. */
extern int64 expiry_interval(void);

#endif /* IDEM_EXPIRY_H */

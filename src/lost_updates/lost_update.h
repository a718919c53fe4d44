/*-------------------------------------------------------------------------
 *
 * lost_update.h
 *	  Detects lost updates by comparing what a transaction has read with what it replaces.
 *
 * scan_rows.c and parallel.c observe each statement's reads of guarded columns, and
 * read_set.c keeps a digest of each value until the transaction ends.  A guard's trigger
 * calls find_lost_update(), which compares those digests with the old row.
 *
 * A row is identified by its primary key, because under READ COMMITTED the version that
 * was read can be pruned between statements.  Higher isolation levels are not tracked:
 * there PostgreSQL rejects every update of a row that has changed since the snapshot.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_LOST_UPDATE_H
#define IDEM_LOST_UPDATE_H

#include "commands/trigger.h"

/* The trigger function of add_lost_update_guard(), in schema idem. */
#define LOST_UPDATE_GUARD "_lost_update_guard"

/*
 * Tracks reads for the guard with this trigger function.  Its row trigger on UPDATE has
 * one argument, and covers the columns in its WHEN clause, or all if it has none.
 */
extern void track_reads_for_guard(const char *function);

typedef struct LostUpdate
{
	AttrNumber column;
	const char *read_statement; /* NULL if its text was not kept */
	bool is_conservative;		/* the transaction may not have read this row */
} LostUpdate;

extern bool find_lost_update(const TriggerData *data, AttrNumber only_column, LostUpdate *result);

#endif /* IDEM_LOST_UPDATE_H */

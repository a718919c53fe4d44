/*-------------------------------------------------------------------------
 *
 * read_set.h
 *	  What the current transaction has read from guarded tables.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_READ_SET_H
#define IDEM_READ_SET_H

#include "access/xact.h"
#include "utils/snapshot.h"

#include "guard/statement.h"

/* A statement that reads. */
typedef struct ReadSource
{
	uint64 number; /* as in GuardStatement */
	Snapshot snapshot;
	const char *text; /* valid until the transaction ends; NULL if it was not kept */
	int trigger_depth;
	bool has_parameters;
} ReadSource;

/* One read of one column of one row. */
typedef struct ColumnRead
{
	uint64 cell_id;
	uint64 digest;
	uint64 column_bit;
	Oid table;

	/*
	 * False if the client may not have received the value, as when the column is only in a
	 * condition or a sum.  The client then still has any earlier value, so that read is not
	 * replaced.
	 */
	bool is_returned;
} ColumnRead;

/* The transaction's last read of one column of one row, and its own writes of it. */
typedef struct Cell
{
	uint64 id;
	uint64 read_digest;
	uint64 read_by; /* a statement number, or 0 if the column has only been written */
	const char *read_statement;

	/*
	 * A later read that did not replace that one.  It counts only for a write by its own
	 * statement or, if it returned the value to a trigger, for writes at that depth or deeper.
	 */
	uint64 later_digest;
	uint64 later_by;
	int16 later_depth; /* or 0 */

	int16 read_depth; /* the trigger depth of the last read */
	bool is_returned;
	bool is_conservative; /* derived from a TableRead */
	char status;		  /* for simplehash */

	/* Each of these counts only while its subtransaction has not been rolled back. */
	TransactionId row_writer;	 /* first to update the row */
	TransactionId column_writer; /* first to assign the column */
	uint64 original_digest;		 /* before the update by row_writer */
} Cell;

/* Reads that were not recorded by row.  They count as reads of every row of the table. */
typedef struct TableRead
{
	Oid table;
	uint64 column_mask;
	ReadSource oldest; /* its snapshot is registered until the transaction ends */
	uint64 last_by;	   /* a statement number */
} TableRead;

extern bool read_set_is_enabled(void);
extern bool read_set_is_empty(void);
extern ReadSource make_read_source(const GuardStatement *statement);

extern void record_column_reads(const ReadSource *source, const ColumnRead *reads, int count);
extern void record_table_read(const ReadSource *source, Oid table, uint64 column_mask);

extern Cell *find_cell(uint64 id);
extern Cell *find_or_add_cell(uint64 id);
extern const TableRead *find_table_read(Oid table);

extern void read_set_at_xact_event(XactEvent event, void *arg);

#endif /* IDEM_READ_SET_H */

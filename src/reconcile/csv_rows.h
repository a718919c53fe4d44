/*-------------------------------------------------------------------------
 *
 * csv_rows.h
 *	  The rows of a CSV text, one at a time.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_CSV_ROWS_H
#define IDEM_CSV_ROWS_H

#include "commands/copy.h"

typedef struct Rows
{
	/* The current row.  Its cells are trimmed, and never NULL. */
	int line;
	char **cells;
	int ncells;
	const char *fault; /* why the rows ended early, as reject_line() takes it */

	/* Private to csv_rows.c */
	char delimiter;
	const char *next;
	int next_line;
	Relation template;
	CopyFromState copy;
	StringInfoData record;
	MemoryContext per_row;
	MemoryContext caller;
} Rows;

/* Between rows_open() and rows_close(), memory is allocated for the current row only. */
extern void rows_open(Rows *rows, const char *text, char delimiter);
extern bool rows_next(Rows *rows);
extern void rows_close(Rows *rows);

/* A row is empty beyond its end, and at position -1. */
static inline const char *
row_cell(const Rows *rows, int position)
{
	return position >= 0 && position < rows->ncells ? rows->cells[position] : "";
}

#endif /* IDEM_CSV_ROWS_H */

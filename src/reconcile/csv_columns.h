/*-------------------------------------------------------------------------
 *
 * csv_columns.h
 *	  The delimiter and header of a CSV statement.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_CSV_COLUMNS_H
#define IDEM_CSV_COLUMNS_H

#include "reconcile/csv_rows.h"
#include "reconcile/statement.h"

typedef struct Layout
{
	char delimiter;
	int header_line;	   /* of the first header; 0 if there is none */
	int header_width;	   /* of the current header */
	bool is_standard;	   /* it has only names of the default mapping */
	List *header;		   /* its cells */
	int indexes[NCOLUMNS]; /* from 0; -1 for a column that the file does not have */

	Options *options; /* each header sets the indexes of its FileColumns */
	MemoryContext context;
} Layout;

extern bool find_layout(Statement *statement, Layout *layout);
extern void find_status_column(Layout *layout, const Rows *rows);
extern bool apply_header(Layout *layout, const Rows *rows);
extern char *format_column_key(const Layout *layout, int index);
extern char *format_column_label(const Layout *layout, int index);
extern void reject_layout(Statement *statement) __attribute__((noreturn));

#endif /* IDEM_CSV_COLUMNS_H */

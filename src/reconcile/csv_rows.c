/*-------------------------------------------------------------------------
 *
 * csv_rows.c
 *	  Splits CSV into cells, with the reader of COPY.
 *
 * COPY could lose payments in two ways.  It takes a quote anywhere for the start of a
 * quoted text, so the inch marks of two rows would swallow all rows between them.  And
 * before PostgreSQL 18 it stops at a line that has only a backslash and a dot.  So it
 * is fed one row at a time, behind a space, and with such quotes escaped.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/table.h"
#include "catalog/pg_am.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "nodes/makefuncs.h"
#include "utils/memutils.h"

#include "reconcile/csv_rows.h"
#include "reconcile/scan.h"

#define MAX_ROW_BYTES (1024 * 1024)
#define COPY_VECTOR_BYTES 16

/* COPY's callback has no argument.  This is set before each call that reaches it. */
static StringInfo source;

static int
feed_copy(void *buffer, int least, int most)
{
	int length = Min(most, source->len - source->cursor);

	memcpy(buffer, source->data + source->cursor, length);
	source->cursor += length;
	return length;
}

static DefElem *
copy_option(char *name, const char *value)
{
	return makeDefElem(name, (Node *) makeString(pstrdup(value)), -1);
}

void
rows_open(Rows *rows, const char *text, char delimiter)
{
	List *options = list_make3(copy_option("format", "csv"),
							   copy_option("delimiter", (char[]){delimiter, '\0'}),
							   copy_option("encoding", GetDatabaseEncodingName()));

	*rows = (Rows){.delimiter = delimiter, .next = text, .next_line = 1};
	initStringInfo(&rows->record);

	/* COPY requires a table, although it returns any number of raw cells.  The table is not read. */
	rows->template = table_open(AccessMethodRelationId, AccessShareLock);
	rows->copy = BeginCopyFrom(NULL, rows->template, NULL, NULL, false, feed_copy, NIL, options);
	rows->per_row = AllocSetContextCreate(CurrentMemoryContext, "idem row", ALLOCSET_DEFAULT_SIZES);
	rows->caller = MemoryContextSwitchTo(rows->per_row);
}

void
rows_close(Rows *rows)
{
	MemoryContextSwitchTo(rows->caller);
	MemoryContextDelete(rows->per_row);
	EndCopyFrom(rows->copy);
	table_close(rows->template, AccessShareLock);
	pfree(rows->record.data);
}

static bool
ends_cell(const Rows *rows, const char *text)
{
	text += strspn(text, rows->delimiter == '\t' ? " " : " \t");
	return *text == rows->delimiter || *text == '\n' || *text == '\0';
}

static bool
starts_cell(const Rows *rows)
{
	int i = rows->record.len;

	while (i > 0 && rows->record.data[i - 1] == ' ')
		i--;
	return i == 0 || rows->record.data[i - 1] == rows->delimiter;
}

/* Copies up to the next quote or line end, and steps over that.  Returns it, or 0 at the end of the text or the limit. */
static char
copy_plain_text(Rows *rows)
{
	int length = (int) strcspn(rows->next, "\"\n");
	char stop = rows->next[length];

	if (rows->record.len + length > MAX_ROW_BYTES)
	{
		rows->fault = "is longer than 1 MB, or has a quote that is never closed";
		return '\0';
	}
	appendBinaryStringInfo(&rows->record, rows->next, length);
	rows->next += length + (stop != '\0');
	rows->next_line += stop == '\n';
	return stop;
}

/* Copies a quoted cell.  If it spans lines, a misplaced quote in it shows that its closing quote is missing. */
static void
copy_quoted_cell(Rows *rows)
{
	int first_line = rows->next_line;

	appendStringInfoChar(&rows->record, '"');
	for (char stop; (stop = copy_plain_text(rows)) != '\0';)
	{
		appendStringInfoChar(&rows->record, stop);
		if (stop == '\n')
			continue;
		if (ends_cell(rows, rows->next))
			return;
		if (*rows->next == '"')
			rows->next++;
		else if (rows->next_line > first_line)
			break;
		appendStringInfoChar(&rows->record, '"');
	}
	if (rows->fault == NULL)
		rows->fault = "has a quote that is never closed";
}

static void
copy_record(Rows *rows)
{
	resetStringInfo(&rows->record);
	appendStringInfoChar(&rows->record, ' ');
	while (rows->fault == NULL && copy_plain_text(rows) == '"')
	{
		if (starts_cell(rows))
			copy_quoted_cell(rows);
		else
			appendStringInfoString(&rows->record, "\"\"\"\"");
	}

	/*
	 * From PostgreSQL 19, COPY reads ahead if less than a vector remains, and would take our
	 * empty read for the end of the file.  So the record is padded, and its last cell trimmed.
	 */
	appendStringInfoSpaces(&rows->record, COPY_VECTOR_BYTES - 1 - rows->record.len % COPY_VECTOR_BYTES);
	appendStringInfoChar(&rows->record, '\n');
}

/* Exports write ="007" to keep a spreadsheet from dropping the zeros. */
static char *
clean_cell(char *cell)
{
	char *text = trim(cell);
	size_t length = text[0] == '=' ? strlen(text) : 0;

	if (length < 3 || text[1] != '"' || text[length - 1] != '"')
		return text;
	text[length - 1] = '\0';
	return trim(text + 2);
}

/* Steps to the next row that is not an empty line.  Returns false at the end, or at a fault. */
bool
rows_next(Rows *rows)
{
	CHECK_FOR_INTERRUPTS();
	MemoryContextReset(rows->per_row);
	for (; *rows->next == '\n'; rows->next++)
		rows->next_line++;
	if (*rows->next == '\0')
		return false;

	rows->line = rows->next_line;
	copy_record(rows);
	if (rows->fault != NULL)
		return false;

	source = &rows->record;
	if (!NextCopyFromRawFields(rows->copy, &rows->cells, &rows->ncells) || source->cursor != source->len)
		elog(ERROR, "COPY did not read line %d whole", rows->line);
	for (int i = 0; i < rows->ncells; i++)
		rows->cells[i] = rows->cells[i] ? clean_cell(rows->cells[i]) : "";
	return true;
}

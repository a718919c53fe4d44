/*-------------------------------------------------------------------------
 *
 * csv_columns.c
 *	  Finds the delimiter, header and columns of a CSV statement.
 *
 * The delimiter is the one that turns an early row into the header.  If all columns are
 * given by position, it is the one that puts a date and an amount at those positions.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

#include "call/errors.h"
#include "reconcile/csv_columns.h"
#include "reconcile/words.h"

#define MAX_TITLE_ROWS 1000
#define MAX_COLUMN_KEY_BYTES 200
#define MAX_NAMED_COLUMNS 200 /* hints use positions for a wider header */

/* A comma comes last, because files with other delimiters have commas in their amounts. */
static const char delimiters[] = "\t;|,";

/* The result of comparing a row with the expected header. */
typedef struct HeaderMatch
{
	char **folded_names; /* of the row's cells */
	int cell_count;
	int found_count;
	const char *missing_name; /* the first required name that the row lacks, or NULL */
	int indexes[NCOLUMNS];
} HeaderMatch;

static int
find_name(const HeaderMatch *match, const char *folded_name, int start)
{
	CHECK_FOR_INTERRUPTS();
	for (int i = start; i < match->cell_count; i++)
		if (strcmp(match->folded_names[i], folded_name) == 0)
			return i;
	return -1;
}

static int
resolve_column(const HeaderMatch *match, const FileColumn *ref)
{
	if (ref == NULL)
		return -1;
	return ref->name ? find_name(match, ref->folded_name, 0) : ref->index;
}

/* The default mapping needs "at" or "date", "reference", and "amount" or "debit" and "credit". */
static void
complete_default_mapping(const Options *options, HeaderMatch *match)
{
	int *indexes = match->indexes;

	if (indexes[CSV_AT] < 0)
		indexes[CSV_AT] = find_name(match, "date", 0);
	if (indexes[CSV_DEBIT] >= 0 && indexes[CSV_CREDIT] >= 0)
		indexes[CSV_AMOUNT] = indexes[CSV_DIRECTION] = -1;
	else
		indexes[CSV_DEBIT] = indexes[CSV_CREDIT] = -1;

	if (indexes[CSV_AT] < 0)
		match->missing_name = "at";
	else if (indexes[CSV_REFERENCE] < 0 && !options->disabled[CSV_REFERENCE])
		match->missing_name = options->columns[CSV_REFERENCE]->name;
	else if (indexes[CSV_AMOUNT] < 0 && indexes[CSV_DEBIT] < 0)
		match->missing_name = "amount";
}

static HeaderMatch
match_header(const Options *options, const Rows *rows)
{
	HeaderMatch match = {palloc(rows->ncells * sizeof(char *)), rows->ncells};
	ListCell *lc;

	for (int i = 0; i < rows->ncells; i++)
		match.folded_names[i] = fold_name(rows->cells[i]);

	foreach(lc, options->file_columns)
	{
		const FileColumn *ref = lfirst(lc);

		if (ref->name != NULL && resolve_column(&match, ref) >= 0)
			match.found_count++;
		else if (ref->name != NULL && ref->required && match.missing_name == NULL)
			match.missing_name = ref->name;
	}

	for (Column column = 0; column < NCOLUMNS; column++)
		match.indexes[column] = resolve_column(&match, options->columns[column]);
	if (options->default_mapping)
		complete_default_mapping(options, &match);
	return match;
}

/* Does the header have only names of the default mapping? */
static bool
is_standard_header(const HeaderMatch *match)
{
	for (int i = 0; i < match->cell_count; i++)
	{
		const char *name = match->folded_names[i];

		if (*name != '\0' && strcmp(name, "date") != 0 && lookup_column(name) == NCOLUMNS)
			return false;
	}
	return true;
}

/* A status column is checked even if the caller did not map it.  The row must be a header. */
void
find_status_column(Layout *layout, const Rows *rows)
{
	for (int i = 0; i < rows->ncells && !layout->options->disabled[CSV_STATUS]; i++)
		if (layout->indexes[CSV_STATUS] < 0 && is_status_header(fold_name(rows->cells[i])))
			layout->indexes[CSV_STATUS] = i;
}

/* If the row is a header, applies it to the rows below and returns true. */
bool
apply_header(Layout *layout, const Rows *rows)
{
	const Options *options = layout->options;
	HeaderMatch match = match_header(options, rows);
	MemoryContext caller;
	ListCell *lc;

	if (match.found_count == 0 || match.missing_name != NULL)
		return false;

	foreach(lc, options->file_columns)
	{
		FileColumn *ref = lfirst(lc);

		ref->index = resolve_column(&match, ref);
		if (ref->name && ref->index >= 0 && find_name(&match, ref->folded_name, ref->index + 1) >= 0)
			reject_line(rows->line,
						"has two columns with the same name",
						ref->name,
						"In columns, give the column's position instead of its name.");
	}

	memcpy(layout->indexes, match.indexes, sizeof(match.indexes));
	find_status_column(layout, rows);
	layout->is_standard = options->default_mapping && is_standard_header(&match);
	layout->header_width = rows->ncells;
	list_free_deep(layout->header);
	layout->header = NIL;
	caller = MemoryContextSwitchTo(layout->context);
	for (int i = 0; i < rows->ncells; i++)
		layout->header = lappend(layout->header, pstrdup(rows->cells[i]));
	MemoryContextSwitchTo(caller);
	return true;
}

/* Returns a name that the header must have, or NULL if no column is given by name. */
static const char *
get_first_name(const Options *options)
{
	const char *name = options->columns[CSV_AT]->name;

	for (int i = 0; name == NULL && i < list_length(options->file_columns); i++)
		name = ((const FileColumn *) list_nth(options->file_columns, i))->name;
	return name;
}

static bool
has_date_and_amount(const Layout *layout, const Rows *rows)
{
	const char *at = row_cell(rows, layout->indexes[CSV_AT]);
	WrittenAmount amount;
	WrittenDate date;

	for (Column column = CSV_AMOUNT; column <= CSV_CREDIT; column++)
	{
		const char *text = row_cell(rows, layout->indexes[column]);

		if (scan_amount(text, &amount) || scan_amount_with_word(text, &amount) != NULL)
			return starts_like_date(at) || scan_date(at, &layout->options->calendar, &date);
	}
	return false;
}

/*
 * Returns false if the text has no header, or no payment at the mapped positions.  *layout must
 * be zeroed, or else be from an earlier call, whose delimiter is then reused.
 */
bool
find_layout(Statement *statement, Layout *layout)
{
	Options *options = &statement->options;
	bool has_header = get_first_name(options) != NULL;
	const char *candidates = layout->delimiter ? strchr(delimiters, layout->delimiter) : delimiters;
	bool found = false;

	*layout = (Layout){.options = options, .context = CurrentMemoryContext};
	for (Column column = 0; column < NCOLUMNS; column++)
		layout->indexes[column] = options->columns[column] ? options->columns[column]->index : -1;

	for (const char *delimiter = candidates; *delimiter != '\0' && !found; delimiter++)
	{
		Rows rows;

		layout->delimiter = *delimiter;
		rows_open(&rows, statement->text, *delimiter);
		for (int i = 0; i <= MAX_TITLE_ROWS && !found && rows_next(&rows); i++)
			found = has_header ? apply_header(layout, &rows) : has_date_and_amount(layout, &rows);
		layout->header_line = has_header ? rows.line : 0;
		rows_close(&rows);
	}
	return found;
}

/* Returns the column's header name if a filter can refer to it by that, and otherwise NULL. */
static const char *
get_unique_name(const Layout *layout, int index)
{
	const char *name = index >= 0 && index < layout->header_width ? list_nth(layout->header, index) : "";
	const char *folded_name = fold_name(name);
	ListCell *lc;

	if (folded_name[strspn(folded_name, "0123456789")] == '\0' ||
		strlen(name) > MAX_COLUMN_KEY_BYTES || layout->header_width > MAX_NAMED_COLUMNS)
		return NULL;
	foreach(lc, layout->header)
		if (foreach_current_index(lc) != index && strcmp(fold_name(lfirst(lc)), folded_name) == 0)
			return NULL;
	return name;
}

/* Returns the JSON key by which a filter refers to a column. */
char *
format_column_key(const Layout *layout, int index)
{
	const char *name = get_unique_name(layout, index);

	return name ? quoted_cstring(name) : psprintf("\"%d\"", index + 1);
}

/* Returns the column's name or position as JSON, for a message or a mapping. */
char *
format_column_label(const Layout *layout, int index)
{
	const char *name = get_unique_name(layout, index);

	return name ? quoted_cstring(name) : psprintf("%d", index + 1);
}

/* Explains why find_layout() failed, by the row that has most of the expected names. */
void
reject_layout(Statement *statement)
{
	const Options *options = &statement->options;
	const char *start = skip_spaces(statement->text);
	const char *detail = *start ? psprintf("The file starts with %s.", excerpt(start)) : "The file is empty.";
	const char *missing_name = NULL;
	int found_count = 0;
	int line = 0;

	for (const char *delimiter = delimiters; *delimiter != '\0'; delimiter++)
	{
		Rows rows;

		rows_open(&rows, statement->text, *delimiter);
		for (int i = 0; i <= MAX_TITLE_ROWS && rows_next(&rows); i++)
		{
			HeaderMatch match = match_header(options, &rows);

			if (match.found_count > found_count)
			{
				found_count = match.found_count;
				missing_name = match.missing_name;
				line = rows.line;
			}
		}
		rows_close(&rows);
	}

	if (found_count > 0)
		ereport(ERROR,
				errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the header in line %d of the statement has no column %s",
					   line,
					   excerpt(missing_name)),
				errdetail("%s", detail),
				errhint("Pass the header's names in columns, and check the argument encoding."));
	ereport(ERROR,
			errcode(ERRCODE_DATA_EXCEPTION),
			get_first_name(options) != NULL ?
				errmsg("the statement is not camt.053 or MT940, and has no header with column %s",
					   excerpt(get_first_name(options))) :
				errmsg("no row of the statement has a date and an amount in the mapped columns"),
			errdetail("%s", detail),
			errhint("For CSV, pass columns with the header's names, or with positions from 1 if "
					"there is no header."));
}

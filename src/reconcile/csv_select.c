/*-------------------------------------------------------------------------
 *
 * csv_select.c
 *	  Applies the caller's row filters to a CSV statement, and suggests new ones.
 *
 * A row that may or may not be a payment is neither returned nor skipped.  Such rows are
 * collected, so that one error can suggest a filter that covers all of them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "reconcile/csv.h"

#define MAX_SUGGESTED_CONDITIONS 50

static bool
matches_filter(const Csv *csv, const Filter *filter)
{
	ListCell *alternative;
	ListCell *lc;

	foreach(alternative, filter)
	{
		bool matches = true;

		foreach(lc, lfirst(alternative))
		{
			const Predicate *predicate = lfirst(lc);
			const char *text = row_cell(&csv->rows, predicate->column->index);

			matches = matches && matches_any_pattern(predicate->patterns, text);
		}
		if (matches)
			return true;
	}
	return false;
}

bool
is_included(const Csv *csv)
{
	return csv->options->include == NIL || matches_filter(csv, csv->options->include);
}

bool
is_excluded(const Csv *csv)
{
	return matches_filter(csv, csv->options->exclude);
}

/* Does "payments" say that the current row is a booked payment, whatever its text? */
bool
is_declared_payment(const Csv *csv)
{
	return matches_filter(csv, csv->options->payments);
}

/* Does the filter select on this column in each of its alternatives? */
bool
filters_on_column(const Filter *filter, int index)
{
	ListCell *alternative;
	ListCell *lc;

	foreach(alternative, filter)
	{
		bool found = false;

		foreach(lc, lfirst(alternative))
			found |= ((const Predicate *) lfirst(lc))->column->index == index;
		if (!found)
			return false;
	}
	return filter != NIL;
}

static char *
format_predicate(const Csv *csv, int index)
{
	return psprintf("%s: %s",
					format_column_key(&csv->layout, index),
					format_pattern(row_cell(&csv->rows, index)));
}

/* Returns a JSON object that matches one or two cells of the row.  other_index may be -1. */
char *
format_condition(const Csv *csv, int index, int other_index)
{
	if (other_index < 0 || other_index == index)
		return psprintf("{%s}", format_predicate(csv, index));
	return psprintf("{%s, %s}", format_predicate(csv, index), format_predicate(csv, other_index));
}

char *
suggest_exclusion(const Csv *csv, const char *conditions)
{
	return psprintf("To skip rows that are not booked payments, pass %s.",
					suggest_element(csv->options, "exclude", conditions));
}

static char *
suggest_payment(const Csv *csv, const char *condition)
{
	return psprintf("If this one is a booked payment, pass %s.",
					suggest_element(csv->options, "payments", condition));
}

/*
 * Records the current row for reject_unresolved_rows().  The error cites the cell at "index".
 * "condition" excludes the row.  "advice" ends the hint; NULL suggests "payments".
 */
void
add_unresolved_row(Csv *csv, Unresolved *unresolved, const char *cause, int index,
				   const char *condition, const char *advice)
{
	MemoryContext caller;
	ListCell *lc;

	if (list_length(unresolved->conditions) >= MAX_SUGGESTED_CONDITIONS)
		return;
	foreach(lc, unresolved->conditions)
		if (strcmp(lfirst(lc), condition) == 0)
			return;

	caller = MemoryContextSwitchTo(csv->context);
	if (unresolved->conditions == NIL)
	{
		record_evidence(csv, &unresolved->first, index);
		unresolved->cause = cause;
		unresolved->advice = advice ? advice : suggest_payment(csv, condition);
	}
	unresolved->conditions = lappend(unresolved->conditions, pstrdup(condition));
	MemoryContextSwitchTo(caller);
}

/* Raises an error for the first recorded row, if there is one. */
void
reject_unresolved_rows(const Csv *csv, const Unresolved *unresolved)
{
	StringInfoData conditions;
	ListCell *lc;

	if (unresolved->conditions == NIL)
		return;
	initStringInfo(&conditions);
	foreach(lc, unresolved->conditions)
		appendStringInfo(&conditions, "%s%s", conditions.len > 0 ? ", " : "", (char *) lfirst(lc));
	ereport(ERROR,
			errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("line %d of the statement %s", unresolved->first.line, unresolved->cause),
			errdetail("Column %s has %s.", unresolved->first.label, excerpt(unresolved->first.value)),
			errhint("%s %s", suggest_exclusion(csv, conditions.data), unresolved->advice));
}

/*
 * Returns the index of a cell that suggests that the row is not booked, or -1.  A status
 * column must have a word for "booked".  Any other column must not have one for "unbooked".
 */
static int
find_unbooked_status(const Csv *csv)
{
	const int *indexes = csv->layout.indexes;

	for (int i = 0; i < csv->rows.ncells; i++)
	{
		const char *text = csv->rows.cells[i];
		bool unbooked = i == indexes[CSV_STATUS] ?
							!is_empty(text) && !is_booked_status(text) :
							!is_digit(*text) && i != indexes[CSV_REFERENCE] && is_unbooked_status(text);

		if (unbooked && !filters_on_column(csv->options->include, i))
			return i;
	}
	return -1;
}

/* Returns true if the current row is booked.  Otherwise records it as unresolved. */
bool
check_status(Csv *csv)
{
	int index = csv->options->disabled[CSV_STATUS] ? -1 : find_unbooked_status(csv);

	if (index < 0 || is_declared_payment(csv))
		return true;
	if (csv->converting)
		add_unresolved_row(csv,
						   &csv->unresolved,
						   "has a status that may mean that it is not booked",
						   index,
						   format_condition(csv, index, -1),
						   NULL);
	return false;
}

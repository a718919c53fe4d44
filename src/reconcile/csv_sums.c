/*-------------------------------------------------------------------------
 *
 * csv_sums.c
 *	  Detects dated totals and balances in a CSV statement by arithmetic, in any language.
 *
 * Two patterns are suspect: a first or last row that equals the sum of all others, and rows
 * with one label that differ by the sum of the rows between them.  Either can be a
 * coincidence, so no row is skipped here.  The error asks the caller to decide.
 *
 * A single balance with an unknown label fits no equation, and cannot be detected.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "reconcile/csv.h"
#include "util/compat.h"

/* An opening balance, a payment and a closing balance. */
#define MIN_ROW_COUNT 3

/* Limits on the cells that can be the label of a series. */
#define MAX_LABEL_INDEX 64
#define MIN_LABEL_BYTES 3

/* The first or the last row. */
typedef struct EdgeRow
{
	Numeric amount; /* NULL if its reference identifies a payment */
	Unresolved unresolved;
} EdgeRow;

/* The rows that have one label in one column, while they can all be balances. */
typedef struct Series
{
	int index;
	char *label; /* the cell's text before any digit, since a date may follow */
	Unresolved unresolved;

	Numeric amount; /* of the latest row */
	Numeric sum;	/* of the file's rows up to and including that one */
	bool fits_oldest_first;
	bool fits_newest_first;
	bool has_changed; /* two of its rows have different amounts */
} Series;

typedef struct SumChecks
{
	EdgeRow edges[2];
	List *series;
} SumChecks;

/* Does the text have a number other than a date? */
static bool
has_identifier(const char *text)
{
	return has_digit(text) && !starts_like_date(strpbrk(text, "0123456789"));
}

static void
record_edge_row(Csv *csv, EdgeRow *edge, Numeric amount)
{
	const int *indexes = csv->layout.indexes;
	int index = indexes[CSV_REFERENCE] >= 0 ? indexes[CSV_REFERENCE] : indexes[CSV_DETAIL];
	int other_index = -1;

	if (has_identifier(row_cell(&csv->rows, index)))
		return;
	if (*row_cell(&csv->rows, index) == '\0')
	{
		index = indexes[CSV_AT];
		other_index = find_amount_index(csv);
	}
	store_amount(&edge->amount, amount, csv->context);
	add_unresolved_row(csv,
					   &edge->unresolved,
					   "equals the sum of the other lines, and may be a total or a balance",
					   index,
					   format_condition(csv, index, other_index),
					   NULL);
}

/* Starts a series for each text cell of the current row. */
static void
start_series(Csv *csv, Numeric amount)
{
	MemoryContext caller = MemoryContextSwitchTo(csv->context);

	for (int i = 0; i < Min(csv->rows.ncells, MAX_LABEL_INDEX); i++)
	{
		const char *text = csv->rows.cells[i];
		size_t length = strcspn(text, "0123456789");
		const char *pattern;
		Series *series;

		if (length < MIN_LABEL_BYTES)
			continue;
		series = palloc(sizeof(Series));
		*series = (Series){i, pnstrdup(text, length), .fits_oldest_first = true, .fits_newest_first = true};
		store_amount(&series->amount, amount, csv->context);
		store_amount(&series->sum, csv->sums[CSV_AMOUNT], csv->context);

		pattern = format_pattern(text[length] ? psprintf("%s*", series->label) : text);
		add_unresolved_row(csv,
						   &series->unresolved,
						   "may be a balance: the lines with its text differ by the sum of the lines between them",
						   i,
						   psprintf("{%s: %s}", format_column_key(&csv->layout, i), pattern),
						   NULL);
		csv->sum_checks->series = lappend(csv->sum_checks->series, series);
	}
	MemoryContextSwitchTo(caller);
}

/* Adds the current row to the series if it has the label.  Returns false if that disproves it. */
static bool
extend_series(const Csv *csv, Series *series, Numeric amount)
{
	const char *text = row_cell(&csv->rows, series->index);
	size_t length = strlen(series->label);
	Numeric sum_between;
	Numeric change;

	if (strncmp(text, series->label, length) != 0 || is_letter(text[length]))
		return true;

	sum_between = numeric_sub_safe(csv->sums[CSV_AMOUNT], series->sum, NULL);
	sum_between = numeric_sub_safe(sum_between, amount, NULL);
	change = numeric_sub_safe(amount, series->amount, NULL);
	series->fits_oldest_first &= same_amount(change, sum_between);
	series->fits_newest_first &= same_amount(change, negate_amount(sum_between));
	series->has_changed |= !same_amount(amount, series->amount);
	store_amount(&series->amount, amount, csv->context);
	store_amount(&series->sum, csv->sums[CSV_AMOUNT], csv->context);
	return series->fits_oldest_first || series->fits_newest_first;
}

void
start_sum_checks(Csv *csv)
{
	csv->sum_checks = palloc0(sizeof(SumChecks));
}

/* Call this for a row that is read as a payment, after adding it to csv->sums. */
void
add_to_sum_checks(Csv *csv, Numeric amount)
{
	SumChecks *checks = csv->sum_checks;
	bool is_first = csv->payment_count == 1;
	ListCell *lc;

	if (is_first || csv->rows.line == csv->last_line)
		record_edge_row(csv, &checks->edges[!is_first], amount);

	foreach(lc, checks->series)
		if (!extend_series(csv, lfirst(lc), amount))
			checks->series = foreach_delete_current(checks->series, lc);

	/* Daily balances are above or below each day's payments. */
	if (is_first || csv->rows.line == csv->first_day_last_line)
		start_series(csv, amount);
}

/* A closing balance equals the sum of the other rows if the opening balance is one of them. */
static void
reject_edge_row(const Csv *csv, EdgeRow *edge, const EdgeRow *other)
{
	Unresolved *unresolved = &edge->unresolved;

	if (other->amount != NULL)
	{
		const char *conditions = psprintf("%s, %s",
										  (char *) linitial(unresolved->conditions),
										  (char *) linitial(other->unresolved.conditions));

		unresolved->advice = psprintf("If line %d is a balance too, pass %s. %s",
									  other->unresolved.first.line,
									  suggest_element(csv->options, "exclude", conditions),
									  unresolved->advice);
	}
	reject_unresolved_rows(csv, unresolved);
}

/* Raises an error if the file's rows fit either pattern. */
void
finish_sum_checks(const Csv *csv)
{
	SumChecks *checks = csv->sum_checks;
	Numeric sum = csv->sums[CSV_AMOUNT];
	ListCell *lc;

	foreach(lc, checks->series)
		if (((const Series *) lfirst(lc))->has_changed)
			reject_unresolved_rows(csv, &((const Series *) lfirst(lc))->unresolved);

	for (int i = 0; i < 2 && csv->payment_count >= MIN_ROW_COUNT; i++)
	{
		Numeric amount = checks->edges[i].amount;

		if (amount != NULL && !same_amount(amount, sum) &&
			same_amount(numeric_add_safe(amount, amount, NULL), sum))
			reject_edge_row(csv, &checks->edges[i], &checks->edges[!i]);
	}
}

/*-------------------------------------------------------------------------
 *
 * csv_summary.c
 *	  Classifies the rows of a CSV statement that may not be payments: notes, totals, balances.
 *
 * A lost payment would later be reported as missing, and a balance that is read as a payment
 * corrupts every sum.  So a row with a date and an amount is skipped only if its label and
 * the file's arithmetic agree.  Where only one of them suggests a summary, the caller decides.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "reconcile/csv.h"
#include "util/compat.h"

#define DATE_ADVICE "Valid dates include 2026-03-01 09:15:00+01:00, 01.03.2026 and 3/1/2026."

typedef struct Summary
{
	/* The current statement.  A file may have several. */
	Balances balances;
	bool enclosing;			/* it has one balance so far, which preceded its payments */
	bool several_balances;	/* it has two of a kind, as with several currencies */
	Unresolved unverified;	/* its dated balances, until they are found to add up */
	bool has_inner_balance; /* one of those is neither the first nor the last row */

	Balances verified; /* the last statement that had both balances */
	int verified_count;
} Summary;

void
start_summary(Csv *csv)
{
	csv->summary = palloc0(sizeof(Summary));
	start_sum_checks(csv);
}

/*
 * Returns the row's label, and sets *index to its cell.  "Total" can be a payee, so outside
 * the date column it counts only if that column is empty or has a date, and not "Pending".
 */
static Label
find_label(const Csv *csv, bool dated, int *index)
{
	const char *at = get_cell(csv, CSV_AT);

	for (*index = 0; *index < csv->rows.ncells; (*index)++)
	{
		const char *text = csv->rows.cells[*index];
		bool in_date_column = *index == csv->layout.indexes[CSV_AT];
		Label label = is_digit(*text) ? LABEL_NONE : lookup_label(text, in_date_column);

		if (label == LABEL_TOTAL && !(dated || in_date_column || *at == '\0' || starts_like_date(at)))
			continue;
		if (label != LABEL_NONE)
			return label;
	}
	return LABEL_NONE;
}

/* Checks the current statement, which has both balances, and starts the next. */
static void
verify_balances(Csv *csv)
{
	Summary *summary = csv->summary;

	if (summary->has_inner_balance && !do_balances_add_up(&summary->balances))
		reject_unresolved_rows(csv, &summary->unverified);

	/* An unresolved row is the more likely cause of a difference, and is reported instead. */
	if (csv->unresolved.conditions == NIL)
		check_balances(csv->statement, &summary->balances, "in the statement");
	summary->verified = summary->balances;
	summary->verified_count++;
	summary->balances = (Balances){0};
	summary->unverified = (Unresolved){0};
	summary->has_inner_balance = false;
}

/* A statement is checked at the second of two balances that enclose its payments. */
static void
record_balance(Csv *csv, Label label, Numeric amount)
{
	Summary *summary = csv->summary;
	Balances *balances = &summary->balances;
	Numeric *balance = label == LABEL_OPENING ? &balances->opening : &balances->closing;

	Assert(label == LABEL_OPENING || label == LABEL_CLOSING);
	summary->several_balances |= *balance != NULL && !same_amount(*balance, amount);
	store_amount(balance, amount, csv->context);

	if (balances->opening == NULL || balances->closing == NULL)
		summary->enclosing = balances->sum == NULL;
	else if (summary->enclosing && balances->sum != NULL && !summary->several_balances)
		verify_balances(csv);
	else
		summary->enclosing = false;
}

/* Returns the index of the cell that has the row's amount. */
int
find_amount_index(const Csv *csv)
{
	Column column = CSV_AMOUNT;

	while (column < CSV_CREDIT && is_empty(get_cell(csv, column)))
		column++;
	return csv->layout.indexes[column];
}

/*
 * Classifies a row that has a date and an amount.  Returns true if it is, or may be, a total
 * or a balance.  Otherwise adds it to the sums as a payment.
 */
bool
read_dated_summary(Csv *csv, Numeric amount)
{
	Summary *summary = csv->summary;
	bool declared = is_declared_payment(csv);
	int index;
	Label label = declared ? LABEL_NONE : find_label(csv, true, &index);

	if (label == LABEL_NONE)
	{
		csv->payment_count++;
		add_to_sum(&csv->sums[CSV_AMOUNT], amount, csv->context);
		add_to_sum(&summary->balances.sum, amount, csv->context);

		/* A running balance is a better check of its row. */
		if (!declared && !has_digit(get_cell(csv, CSV_BALANCE)))
			add_to_sum_checks(csv, amount);
		return false;
	}

	if (label == LABEL_TOTAL && csv->rows.line == csv->last_line && csv->payment_count >= 2 &&
		same_amount(amount, csv->sums[CSV_AMOUNT]))
		return true;

	add_unresolved_row(csv,
					   label == LABEL_TOTAL ? &csv->unresolved : &summary->unverified,
					   "may be a payment, or a total or balance",
					   index,
					   format_condition(csv, index, -1),
					   NULL);
	if (label != LABEL_TOTAL)
	{
		summary->has_inner_balance |= csv->payment_count > 0 && csv->rows.line != csv->last_line;
		record_balance(csv, label, amount);
	}
	return true;
}

/* Returns the cell's value, or NULL if it is not an amount in the file's format. */
static Numeric
parse_summary_amount(const Csv *csv, Column column, bool apply_sign)
{
	WrittenAmount amount;

	if (!scan_amount(get_cell(csv, column), &amount) || (amount.marks & csv->marks.possible) == 0)
		return NULL;
	if (apply_sign && is_negated(csv, column, &amount))
		amount.sign = -amount.sign;
	return amount_value(&amount, csv->marks.possible);
}

/* The same for a balance.  A row with both a debit and a credit has their totals instead. */
static Numeric
parse_summary_balance(const Csv *csv)
{
	Numeric debit = parse_summary_amount(csv, CSV_DEBIT, true);
	Numeric credit = parse_summary_amount(csv, CSV_CREDIT, true);

	if (debit == NULL)
		return credit ? credit : parse_summary_amount(csv, CSV_AMOUNT, true);
	return credit ? NULL : debit;
}

/* Is this a total in any language: below the payments, without a reference, and with their sums? */
static bool
repeats_sums(const Csv *csv)
{
	const char *at = get_cell(csv, CSV_AT);
	const char *reference = get_cell(csv, CSV_REFERENCE);
	int min_payment_count = *at == '\0' && *reference == '\0' ? 1 : 2;

	if (csv->rows.line < csv->last_line || csv->payment_count < min_payment_count ||
		has_digit(at) || has_digit(reference))
		return false;
	for (Column column = CSV_AMOUNT; column <= CSV_CREDIT; column++)
	{
		Numeric sum = csv->sums[column] ? csv->sums[column] : int64_to_numeric(0);
		Numeric amount = parse_summary_amount(csv, column, column == CSV_AMOUNT);

		if (!is_empty(get_cell(csv, column)) && (amount == NULL || !same_amount(amount, sum)))
			return false;
	}
	return true;
}

/*
 * A row with another delimiter, or with shifted cells, has a date and an amount outside
 * their columns.  Returns the index of the cell with the date, or -1.
 */
static int
find_shifted_payment(const Csv *csv)
{
	int date_index = -1;
	bool has_amount = false;

	for (int i = 0; i < csv->rows.ncells; i++)
	{
		for (char *part = pstrdup(csv->rows.cells[i]); part != NULL;)
		{
			char *end = strpbrk(part, "\t;|,");
			WrittenAmount amount;

			if (end != NULL)
				*end++ = '\0';
			part += strspn(part, " \"");
			if (starts_like_date(part))
				date_index = i;
			else
				has_amount |= scan_amount(part, &amount);
			part = end;
		}
	}
	return has_amount ? date_index : -1;
}

/* Is it a number with a fraction and at most three letters, such as "5,00 S"? */
static bool
resembles_money(const char *text)
{
	bool has_fraction = false;
	int letter_count = 0;

	for (const char *c = text; *c != '\0'; c++)
	{
		letter_count += is_letter(*c);
		has_fraction |= is_digit(c[0]) && (c[1] == '.' || c[1] == ',') && is_digit(c[2]);
	}
	return has_fraction && letter_count <= 3 && !starts_like_date(strpbrk(text, "0123456789"));
}

/* Does an amount column have a number?  "Page 2" counts only if the date column has a digit. */
static bool
has_number(const Csv *csv)
{
	WrittenAmount amount;

	for (Column column = CSV_AMOUNT; column <= CSV_CREDIT; column++)
	{
		const char *text = get_cell(csv, column);

		if (scan_amount(text, &amount))
			return true;
		if (!has_digit(text) || starts_like_date(text))
			continue;
		if (has_digit(get_cell(csv, CSV_AT)) || resembles_money(text) ||
			text[strspn(text, "0123456789+-.,() ")] == '\0')
			return true;
	}
	return false;
}

static void
add_unresolved_cells(Csv *csv, const char *cause, int index, int other_index, const char *advice)
{
	const char *condition = format_condition(csv, index, other_index);

	add_unresolved_row(csv, &csv->unresolved, cause, index, condition, advice);
}

/* Classifies a row that lacks a date or an amount, or that is above the header. */
void
read_incomplete_row(Csv *csv, bool dated)
{
	const int *indexes = csv->layout.indexes;
	bool above_header = csv->rows.line < csv->layout.header_line;
	bool date_like = dated || starts_like_date(get_cell(csv, CSV_AT));
	int index;
	Label label = find_label(csv, dated, &index);

	/* Among the payments, one with an invalid date is not a total, whoever its payee is. */
	if (label == LABEL_TOTAL && date_like && has_number(csv) && !above_header &&
		csv->rows.line < csv->last_line)
		label = LABEL_NONE;

	if (label != LABEL_NONE)
	{
		Numeric balance = label != LABEL_TOTAL ? parse_summary_balance(csv) : NULL;

		if (balance != NULL)
			record_balance(csv, label, balance);
	}
	else if (above_header)
	{
		if (dated && has_number(csv))
			add_unresolved_cells(csv,
								 "has a date and an amount, but is above the header",
								 indexes[CSV_AT],
								 find_amount_index(csv),
								 "A payment must be below the header.");
	}
	else if (dated)
		add_unresolved_cells(csv,
							 "has a date, but no amount",
							 indexes[has_column(csv, CSV_AMOUNT) ? CSV_AMOUNT : CSV_DEBIT],
							 indexes[CSV_CREDIT],
							 "If the amount is in another column, correct the mapping.");
	else if (date_like || (has_number(csv) && !repeats_sums(csv)))
		add_unresolved_cells(csv, "has no valid date", indexes[CSV_AT], -1, DATE_ADVICE);
	else if (!has_number(csv) && (index = find_shifted_payment(csv)) >= 0)
		add_unresolved_cells(csv,
							 "has a date and an amount, but not in their columns",
							 index,
							 indexes[CSV_AT],
							 "If this one is a payment, correct its delimiters.");
}

/* Runs the checks that need the whole file.  Returns its balances, if it is one statement. */
Balances
finish_summary(Csv *csv)
{
	Summary *summary = csv->summary;
	const Balances *balances = &summary->balances;
	Numeric sum = csv->sums[CSV_AMOUNT];

	/* Balances that follow the last of several statements, with no payments, summarize the file. */
	if (balances->opening != NULL && balances->closing != NULL && !summary->several_balances &&
		(balances->sum != NULL || sum == NULL))
		verify_balances(csv);
	reject_unresolved_rows(csv, &summary->unverified);

	if (summary->verified_count == 0)
		finish_sum_checks(csv);
	return summary->verified_count == 1 ? summary->verified : (Balances){0};
}

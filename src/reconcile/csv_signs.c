/*-------------------------------------------------------------------------
 *
 * csv_signs.c
 *	  Determines whether an amount in a CSV statement is a debit or a credit.
 *
 * A word beside the digits, such as DR, decides.  Otherwise a debit or credit column, or a
 * direction column, gives the side.  A minus there means a reversal at some banks and an
 * ordinary payment at others, and no number of rows can tell which.  So it requires
 * debit_sign or "credit_sign".
 *
 * In a lone amount column, banks write debits with a minus, and card issuers without one.
 * Most rows of a card's statement are charges.  So unsigned amounts require debit_sign, unless
 * negative ones outnumber them, or another column confirms the signs.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "reconcile/csv.h"

/* Cells to the right of this are not searched for directions. */
#define MAX_DIRECTION_INDEX 256

/* The caller's words take precedence over the built-in ones. */
Direction
get_direction(const Csv *csv, const char *text)
{
	if (matches_any_pattern(csv->options->debit_values, text))
		return DIRECTION_DEBIT;
	if (matches_any_pattern(csv->options->credit_values, text))
		return DIRECTION_CREDIT;
	return lookup_direction(text);
}

/* Returns the side that the amount's column or its row's direction cell gives, if any. */
static Direction
get_side(const Csv *csv, Column column)
{
	if (column != CSV_AMOUNT)
		return column == CSV_DEBIT ? DIRECTION_DEBIT : DIRECTION_CREDIT;
	return has_column(csv, CSV_DIRECTION) ? get_direction(csv, get_cell(csv, CSV_DIRECTION)) : DIRECTION_UNKNOWN;
}

/* Must the amount as written be negated, so that money that leaves is negative? */
bool
is_negated(const Csv *csv, Column column, const WrittenAmount *amount)
{
	Direction side = get_side(csv, column);

	if (amount->worded)
		return false;
	if (side == DIRECTION_DEBIT)
		return csv->statement->debit_sign != SIGN_MINUS;
	if (side == DIRECTION_CREDIT)
		return csv->options->credit_sign == SIGN_MINUS;

	/* Beside amounts without a sign, a plus marks a credit, as CR does. */
	if (amount->has_plus && csv->unsigned_count > 0)
		return false;
	return csv->statement->debit_sign == SIGN_PLUS || csv->options->credit_sign == SIGN_MINUS;
}

static void
reject_direction(const Csv *csv)
{
	const Options *options = csv->options;
	const char *pattern = format_pattern(get_cell(csv, CSV_DIRECTION));

	reject_cell(csv,
				CSV_DIRECTION,
				"has an unknown direction",
				psprintf("For a debit, pass %s. For a credit, pass %s. If the amounts are signed, pass %s.",
						 suggest_element(options, "debit_values", pattern),
						 suggest_element(options, "credit_values", pattern),
						 suggest_option(options, "direction", "null")));
}

/* Raises an error for a negative debit or credit, unless the caller said what it means. */
static void
check_negative_amount(const Csv *csv, Column column, Direction side)
{
	if (side == DIRECTION_DEBIT && csv->statement->debit_sign == SIGN_UNSPECIFIED)
		reject_cell(csv,
					column,
					"has a negative debit",
					"If it is an ordinary debit, and money left the account, pass debit_sign => '-'. "
					"If it reverses a debit, and money arrived, pass debit_sign => '+'.");
	if (side == DIRECTION_CREDIT && csv->options->credit_sign == SIGN_UNSPECIFIED)
		reject_cell(csv,
					column,
					"has a negative credit",
					psprintf("If it is an ordinary credit, and money arrived, pass %s. "
							 "If it reverses a credit, and money left the account, pass %s.",
							 suggest_option(csv->options, "credit_sign", "\"-\""),
							 suggest_option(csv->options, "credit_sign", "\"+\"")));
}

/* Banks' transaction types are often mapped as the detail, so that column can still be a direction. */
static bool
has_other_meaning(const Csv *csv, int index)
{
	for (Column column = 0; column < NCOLUMNS; column++)
		if (column != CSV_DETAIL && csv->layout.indexes[column] == index)
			return true;
	return false;
}

/* Compares the sign that a lone amount will get with any direction words in its row. */
static void
record_directions(Csv *csv, const WrittenAmount *amount)
{
	int sign = is_negated(csv, CSV_AMOUNT, amount) ? -amount->sign : amount->sign;

	if (csv->directions == NULL)
		csv->directions =
			MemoryContextAllocZero(csv->context, MAX_DIRECTION_INDEX * sizeof(DirectionEvidence));

	for (int i = 0; i < Min(csv->rows.ncells, MAX_DIRECTION_INDEX); i++)
	{
		DirectionEvidence *column = &csv->directions[i];
		const char *text = csv->rows.cells[i];
		Direction direction;

		if (has_other_meaning(csv, i))
			continue;
		direction = is_digit(*text) ? DIRECTION_UNKNOWN : get_direction(csv, text);
		column->has_debit |= direction == DIRECTION_DEBIT;
		column->has_credit |= direction == DIRECTION_CREDIT;
		column->has_other_text |= direction == DIRECTION_UNKNOWN && *text != '\0';
		column->has_negative_debit |= direction == DIRECTION_DEBIT && amount->sign < 0 && !is_empty(text);
		if (direction == -sign)
			record_evidence(csv, &column->conflict, i);
	}
}

/* Validates the sign of an amount in the first pass. */
void
check_sign(Csv *csv, Column column, const WrittenAmount *amount)
{
	int index = csv->layout.indexes[column];
	Direction side = get_side(csv, column);

	if (amount->sign == 0)
		return;
	if (side != DIRECTION_UNKNOWN)
	{
		if (amount->sign < 0 && !amount->worded)
			check_negative_amount(csv, column, side);
		return;
	}
	if (has_column(csv, CSV_DIRECTION))
		reject_direction(csv);

	csv->negative_count += amount->sign < 0;
	csv->unsigned_count += amount->sign > 0 && !amount->worded && !amount->has_plus;
	if (amount->sign > 0 && !amount->has_plus)
		record_evidence(csv, amount->worded ? &csv->marked_credit : &csv->unsigned_amount, index);
	if (!csv->options->disabled[CSV_DIRECTION])
		record_directions(csv, amount);
}

/*
 * Raises an error if a column that is not mapped has both directions and nothing else, and
 * contradicts an amount.  In a file without negative amounts, one contradiction suffices,
 * unless it is a dash, which also means "empty".
 */
void
check_unmapped_directions(const Csv *csv)
{
	for (int i = 0; csv->directions != NULL && i < MAX_DIRECTION_INDEX; i++)
	{
		const DirectionEvidence *column = &csv->directions[i];
		const Evidence *conflict = &column->conflict;
		bool has_both = column->has_debit && column->has_credit && !column->has_other_text;

		if (conflict->line == 0 || (!has_both && (csv->negative_count > 0 || is_empty(conflict->value))))
			continue;
		reject_line(conflict->line,
					psprintf("may have its direction in column %s, which is not mapped", conflict->label),
					conflict->value,
					psprintf("If that column gives the direction, pass %s. If it does not, pass %s.",
							 suggest_option(csv->options, "direction", conflict->label),
							 suggest_option(csv->options, "direction", "null")));
	}
}

/* Does anything but debit_sign show that a lone amount column writes a debit with a minus? */
static bool
is_sign_confirmed(const Csv *csv)
{
	for (int i = 0; csv->directions != NULL && i < MAX_DIRECTION_INDEX; i++)
		if (csv->directions[i].has_negative_debit && csv->directions[i].conflict.line == 0)
			return true;

	/* The manual defines the signs under a standard header.  Two balances check an amount. */
	return csv->layout.is_standard || csv->options->credit_sign != SIGN_UNSPECIFIED ||
		   (csv->balance_count >= 2 && csv->statement->check_balances);
}

/* Raises an error if the unsigned amounts of a lone amount column can be debits or credits. */
void
check_unsigned_amounts(const Csv *csv)
{
	const Evidence *amount = &csv->unsigned_amount;
	const Evidence *credit = &csv->marked_credit;
	const char *reason = "negative amounts do not outnumber unsigned ones";

	if (csv->statement->debit_sign != SIGN_UNSPECIFIED || csv->unsigned_count == 0)
		return;
	if (credit->line != 0)
		reason = psprintf("line %d marks a credit with %s", credit->line, excerpt(credit->value));
	else if (csv->negative_count > csv->unsigned_count || is_sign_confirmed(csv))
		return;
	ereport(ERROR,
			errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the sign in column %s of the statement is ambiguous", amount->label),
			errdetail("The amount %s in line %d is unsigned, and %s.", excerpt(amount->value), amount->line, reason),
			errhint("If unsigned amounts are credits, as on a bank account, pass debit_sign => '-'. "
					"If they are debits, as on a card, pass debit_sign => '+'. "
					"If another column gives each line's direction, map it as \"direction\" instead."));
}

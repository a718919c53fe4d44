/*-------------------------------------------------------------------------
 *
 * csv.c
 *	  Reads the payments of a CSV statement.
 *
 * The file is read twice.  In the first pass each payment narrows down the formats that
 * the file may have.  The second converts the payments with the formats that remain.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "reconcile/csv.h"
#include "util/compat.h"

void
reject_cell(const Csv *csv, Column column, const char *cause, const char *hint)
{
	const char *label = format_column_label(&csv->layout, csv->layout.indexes[column]);

	reject_line(csv->rows.line, psprintf("%s in column %s", cause, label), get_cell(csv, column), hint);
}

/* Records a cell of the current row, unless an earlier one was recorded. */
void
record_evidence(const Csv *csv, Evidence *evidence, int index)
{
	MemoryContext caller;

	if (evidence->line != 0)
		return;
	caller = MemoryContextSwitchTo(csv->context);
	evidence->line = csv->rows.line;
	evidence->label = format_column_label(&csv->layout, index);
	evidence->value = pstrdup(row_cell(&csv->rows, index));
	MemoryContextSwitchTo(caller);
}

/* Returns the row's net amount, with debits negative, or NULL in the first pass. */
static Numeric
read_net_amount(Csv *csv)
{
	Numeric total = NULL;

	for (Column column = CSV_AMOUNT; column <= CSV_CREDIT; column++)
	{
		WrittenAmount amount;
		Numeric value;

		if (!has_column(csv, column) || !read_amount(csv, column, &amount))
			continue;
		if (!csv->converting)
		{
			check_sign(csv, column, &amount);
			continue;
		}

		value = amount_value(&amount, csv->marks.possible);
		if (column != CSV_AMOUNT)
			add_to_sum(&csv->sums[column], value, csv->context);
		if (is_negated(csv, column, &amount))
			value = negate_amount(value);
		total = total ? numeric_add_safe(total, value, NULL) : value;
	}
	return total;
}

/* Returns NULL for an empty cell, and in the first pass. */
static Numeric
read_fee(Csv *csv)
{
	WrittenAmount fee;

	if (!read_amount(csv, CSV_FEE, &fee) || !csv->converting)
		return NULL;
	return amount_value(&fee, csv->marks.possible);
}

/* The same for the running balance.  Text without a digit, such as "n/a", is no balance. */
static Numeric
read_balance(Csv *csv)
{
	WrittenAmount balance;

	if (!has_column(csv, CSV_BALANCE) || !has_digit(get_cell(csv, CSV_BALANCE)) ||
		!read_amount(csv, CSV_BALANCE, &balance) || !csv->converting)
		return NULL;
	if (csv->options->balance_sign == SIGN_MINUS && !balance.worded)
		balance.sign = -balance.sign;
	return amount_value(&balance, csv->marks.possible);
}

/* Is an amount cell followed by another amount, which a stray delimiter may have shifted? */
static bool
is_crowded(const Csv *csv)
{
	WrittenAmount amount;

	for (Column column = CSV_AMOUNT; column <= CSV_CREDIT; column++)
		if (scan_amount(get_cell(csv, column), &amount) &&
			scan_amount(row_cell(&csv->rows, csv->layout.indexes[column] + 1), &amount))
			return true;
	return false;
}

/*
 * An unquoted delimiter makes its row too wide, and shifts the cells after it.  Amounts
 * themselves contain commas.  With another delimiter, some banks merely vary the number of
 * empty cells that end a row, so there the wider row must be crowded too.
 */
static void
check_width(Csv *csv)
{
	const Rows *rows = &csv->rows;
	int width = csv->layout.header_width;
	bool shifted;

	if (csv->first_width == 0)
	{
		csv->first_width = rows->ncells;
		csv->first_crowded = is_crowded(csv);
	}
	shifted = rows->ncells != csv->first_width && Max(rows->ncells, csv->first_width) > width &&
			  (csv->layout.delimiter == ',' ||
			   (rows->ncells > csv->first_width ? is_crowded(csv) : csv->first_crowded));
	for (int i = width; width > 0 && i < rows->ncells; i++)
		shifted |= rows->cells[i][0] != '\0';
	if (shifted)
		reject_line(rows->line,
					width > 0 && rows->ncells > width ?
						psprintf("has %d cells, and the header has %d", rows->ncells, width) :
						psprintf("has %d cells, and earlier lines have %d", rows->ncells, csv->first_width),
					NULL,
					"Enclose a cell that contains the delimiter in double quotes.");
}

/*
 * Returns the values, besides the standard ones, that go into the digest of an id.  A column
 * counts only if the caller mapped it, so that the same arguments always give the same ids.
 */
static const char *
format_id_input(const Csv *csv, Numeric balance)
{
	const char *input = NULL;
	ListCell *lc;

	if (balance != NULL && is_mapped_explicitly(csv, CSV_BALANCE))
		input = numeric_normalize(balance);
	foreach(lc, csv->options->id_columns)
		input = psprintf("%s/%s",
						 input ? input : "",
						 row_cell(&csv->rows, ((const FileColumn *) lfirst(lc))->index));
	return input;
}

static void
add_payment(Csv *csv, Payment *payment)
{
	Booking *booking = &payment->booking;
	const char *id = get_cell(csv, CSV_ID);

	booking->reference = get_cell(csv, CSV_REFERENCE);
	booking->currency = get_cell(csv, CSV_CURRENCY);
	booking->batch = get_cell(csv, CSV_BATCH);
	booking->detail = get_cell(csv, CSV_DETAIL);
	booking->account = is_mapped_explicitly(csv, CSV_ACCOUNT) ? get_cell(csv, CSV_ACCOUNT) : NULL;
	booking->bank_reference = format_id_input(csv, payment->balance);

	if (*id == '\0')
		add_booking(csv->statement, booking);
	else if (!add_booking_with_id(csv->statement, booking, id))
	{
		const char *label = format_column_label(&csv->layout, csv->layout.indexes[CSV_ID]);

		reject_cell(csv,
					CSV_ID,
					"repeats the id of an earlier line",
					psprintf("To compute ids from that column and the line's other values, pass %s.",
							 suggest_option(csv->options, "id", psprintf("[%s]", label))));
	}
}

/* Records a row that has a date and an amount, in the first pass. */
static void
count_dated_row(Csv *csv, const WrittenDate *date)
{
	if (csv->row_count++ == 0)
		csv->first_date = *date;
	if (memcmp(date->days, csv->first_date.days, sizeof(date->days)) == 0)
		csv->first_day_last_line = csv->rows.line;
	csv->last_line = csv->rows.line;
	csv->balance_count += has_digit(get_cell(csv, CSV_BALANCE));
}

/* Reads a row that has a date, and an amount or a running balance. */
static void
read_dated_row(Csv *csv, const WrittenDate *date, bool has_amount)
{
	Payment payment = {.booking.date = *date};
	Booking *booking = &payment.booking;

	booking->order = get_date_order(csv, date);
	booking->amount = read_net_amount(csv);
	booking->fee = read_fee(csv);
	payment.balance = read_balance(csv);

	if (!csv->converting && has_amount)
		count_dated_row(csv, date);
	else if (csv->converting && !has_amount)
		add_to_account(csv, &payment);
	else if (csv->converting && !read_dated_summary(csv, booking->amount))
	{
		add_to_account(csv, &payment);
		add_payment(csv, &payment);
	}
}

/* Converts full-width characters in the cells that we parse.  Users' text stays as it is. */
static void
narrow_cells(Csv *csv)
{
	for (Column column = 0; column <= CSV_CURRENCY; column++)
		if (*get_cell(csv, column) != '\0')
			narrow_characters(csv->rows.cells[csv->layout.indexes[column]]);
}

static void
read_row(Csv *csv)
{
	WrittenDate date;
	bool dated;
	bool has_amount;
	bool has_balance;
	bool is_dated_row;

	narrow_cells(csv);
	dated = scan_date(get_cell(csv, CSV_AT), &csv->options->calendar, &date);
	has_amount = !is_empty(get_cell(csv, CSV_AMOUNT)) || !is_empty(get_cell(csv, CSV_DEBIT)) ||
				 !is_empty(get_cell(csv, CSV_CREDIT));

	/* The running balance shows whether a row without an amount moved money. */
	has_balance = !has_amount && csv->statement->check_balances && has_digit(get_cell(csv, CSV_BALANCE));
	is_dated_row = dated && (has_amount || has_balance) && csv->rows.line > csv->layout.header_line;

	/* A file whose columns are given by position can have a header too. */
	if (!dated && has_amount && csv->layout.header_line == 0 && !has_digit(get_cell(csv, CSV_AT)))
		find_status_column(&csv->layout, &csv->rows);

	/* Shifted cells could make a payment fail "include", so this precedes it. */
	if (is_dated_row && !csv->converting && !is_excluded(csv))
		check_width(csv);

	if (!dated && csv->rows.line >= csv->layout.header_line && apply_header(&csv->layout, &csv->rows))
	{
		csv->first_width = 0;
		csv->header_count++;
	}
	else if (!is_included(csv) || is_excluded(csv))
	{
		if (csv->converting && has_digit(get_cell(csv, CSV_BALANCE)))
			restart_running_balance(csv);
	}
	else if (is_dated_row)
	{
		if (check_status(csv))
			read_dated_row(csv, &date, has_amount);
	}
	else if (csv->converting)
		read_incomplete_row(csv, dated && (has_amount || !date.lacks_year));
}

/* Runs one pass.  Returns false if the text is not CSV with the mapped columns. */
static bool
read_rows(Csv *csv)
{
	if (!find_layout(csv->statement, &csv->layout))
		return false;

	rows_open(&csv->rows, csv->statement->text, csv->layout.delimiter);
	while (rows_next(&csv->rows))
		read_row(csv);
	if (csv->rows.fault != NULL)
		reject_line(csv->rows.line,
					csv->rows.fault,
					NULL,
					"Correct the line, or get the file again from the bank.");
	rows_close(&csv->rows);
	return true;
}

bool
read_csv(Statement *statement)
{
	Csv csv = {
		.statement = statement,
		.options = &statement->options,
		.context = CurrentMemoryContext,
		.orders = {.possible = statement->orders, .given = statement->orders != ANY_ORDER},
		.marks = {.possible = statement->marks, .given = statement->marks != ANY_MARK},
	};
	Balances stated_balances;

	if (!read_rows(&csv))
		return false;
	resolve_formats(&csv);
	check_unmapped_directions(&csv);

	csv.converting = true;
	reserve_bookings(statement, csv.row_count);
	start_summary(&csv);
	read_rows(&csv);

	reject_unresolved_rows(&csv, &csv.unresolved);
	stated_balances = finish_summary(&csv);
	check_unsigned_amounts(&csv);
	finish_accounts(&csv, &stated_balances);
	return true;
}

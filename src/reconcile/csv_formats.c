/*-------------------------------------------------------------------------
 *
 * csv_formats.c
 *	  Determines the order of a CSV statement's dates, and its decimal mark.
 *
 * Each value eliminates the formats that it does not fit.  Several formats may remain at
 * the end, as long as they read every value alike.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "utils/datetime.h"
#include "utils/formatting.h"

#include "reconcile/csv.h"

static const char *const order_names[] = {
	[ORDER_DMY] = "DMY", [ORDER_MDY] = "MDY", [ORDER_YMD] = "YMD"};

static void
record_ambiguity(const Csv *csv, Format *format, Column column, int pair)
{
	record_evidence(csv, &format->ambiguities[pair], csv->layout.indexes[column]);
}

/* Returns the first value that two remaining formats read differently, or NULL. */
static const Evidence *
find_ambiguity(const Format *format)
{
	for (int pair = 0; pair < (int) lengthof(format->ambiguities); pair++)
		if (format->ambiguities[pair].line != 0 && (format->possible & pair) == pair)
			return &format->ambiguities[pair];
	return NULL;
}

/* Returns a hint that gives the argument for each of the orders, with the date that it yields. */
static char *
suggest_date_orders(const Csv *csv, const WrittenDate *date, int orders)
{
	StringInfoData hint;
	int year = 0;
	int month;
	int day;

	initStringInfo(&hint);
	for (int order = ORDER_DMY; order <= ORDER_YMD; order <<= 1)
	{
		if ((orders & order) == 0)
			continue;
		j2date(date->days[order], &year, &month, &day);
		appendStringInfo(&hint,
						 "%s %04d-%02d-%02d, pass date_order => '%s'.",
						 hint.len > 0 ? " For" : "For",
						 year,
						 month,
						 day,
						 order_names[order]);
	}
	if ((orders & ORDER_YMD) && year > 2000 && year < 2020 && csv->options->calendar.era_offset == 0)
		appendStringInfo(&hint,
						 " For year %d of the Japanese era, pass %s.",
						 year - 2000,
						 suggest_option(csv->options, "era", "\"reiwa\""));
	return hint.data;
}

/* Returns the date's order, which is meaningful only in the second pass. */
int
get_date_order(Csv *csv, const WrittenDate *date)
{
	Format *format = &csv->orders;
	int orders = format->given ? date->orders : date->default_orders;

	if (date->lacks_year)
		reject_cell(csv,
					CSV_AT,
					"has a date without a year",
					psprintf("Give the month in which the statement ends. For December 2026, pass %s.",
							 suggest_option(csv->options, "last_month", "\"2026-12\"")));
	if (format->given && (orders & format->possible) != 0)
		return format->possible;
	if (date->self_describing && date->default_orders != 0)
		return date->default_orders;

	if (format->given || orders == 0)
		reject_cell(csv,
					CSV_AT,
					format->given ? "has a date that does not match date_order" : "has a date that requires date_order",
					suggest_date_orders(csv, date, date->orders));
	if ((format->possible & orders) == 0)
		reject_cell(csv,
					CSV_AT,
					"has a different order of day, month and year than earlier lines",
					"Correct the line, or get the file again from the bank.");
	format->possible &= orders;

	for (int a = ORDER_DMY; a < ORDER_YMD; a <<= 1)
		for (int b = a << 1; b <= ORDER_YMD; b <<= 1)
			if ((format->possible & (a | b)) == (a | b) && date->days[a] != date->days[b])
				record_ambiguity(csv, format, CSV_AT, a | b);
	return format->possible;
}

/* Parses an amount beside a word that is a direction, or a currency that ISO 4217 lacks. */
static void
read_amount_with_word(const Csv *csv, Column column, WrittenAmount *amount)
{
	const Options *options = csv->options;
	const char *text = get_cell(csv, column);
	const char *word = scan_amount_with_word(text, amount);
	const char *pattern;
	Direction direction;

	if (word == NULL)
		reject_cell(csv,
					column,
					"has no valid amount",
					psprintf("Valid amounts include -1234.50, 1.234,50 and (12.00), without an exponent. %s",
							 suggest_exclusion(csv, format_condition(csv, csv->layout.indexes[column], -1))));
	if (matches_any_pattern(options->currency_codes, word) ||
		(strlen(word) == 3 && is_currency_code(asc_toupper(word, 3))) ||
		pg_strcasecmp(word, get_cell(csv, CSV_CURRENCY)) == 0)
		return;

	/* A single letter before the digits can be a currency, as "S" is in Peru. */
	direction = get_direction(csv, word);
	pattern = format_pattern(word);
	if (direction == DIRECTION_UNKNOWN || (is_letter(*text) && word[1] == '\0' && lookup_direction(word) &&
										   !options->debit_values && !options->credit_values))
		reject_cell(csv,
					column,
					"has an amount with an unknown word",
					psprintf("If it marks a debit, pass %s. If it marks a credit, pass %s. "
							 "If it is a currency, pass %s.",
							 suggest_element(options, "debit_values", pattern),
							 suggest_element(options, "credit_values", pattern),
							 suggest_element(options, "currency_codes", pattern)));
	if (amount->worded || amount->sign < 0)
		reject_cell(csv, column, "has an amount with two signs", "Get the file again from the bank.");
	amount->sign *= direction;
	amount->worded = true;
}

/* Parses the cell and narrows the decimal marks.  Returns false if the cell is empty. */
bool
read_amount(Csv *csv, Column column, WrittenAmount *amount)
{
	Format *format = &csv->marks;

	if (is_empty(get_cell(csv, column)))
		return false;
	if (!scan_amount(get_cell(csv, column), amount))
		read_amount_with_word(csv, column, amount);

	if ((format->possible & amount->marks) == 0 && format->given)
		reject_cell(csv,
					column,
					"has an amount that does not match decimal_mark",
					psprintf("Pass decimal_mark => '%c'.", amount->marks == MARK_DOT ? '.' : ','));
	if ((format->possible & amount->marks) == 0)
		reject_cell(csv,
					column,
					"has a different decimal mark than earlier lines",
					"Correct the line, or get the file again from the bank.");
	format->possible &= amount->marks;
	if (amount->ambiguous)
		record_ambiguity(csv, format, column, ANY_MARK);
	return true;
}

static void __attribute__((noreturn))
reject_ambiguity(const char *subject, const Evidence *evidence, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the %s in column %s of the statement is ambiguous", subject, evidence->label),
			errdetail("Line %d has %s, and no other line determines the format.",
					  evidence->line,
					  excerpt(evidence->value)),
			errhint("%s", hint));
}

/* Picks the formats for the second pass, or raises an error if the choice affects a value. */
void
resolve_formats(Csv *csv)
{
	const Evidence *evidence;
	WrittenAmount amount;
	WrittenDate date;

	if ((evidence = find_ambiguity(&csv->orders)) != NULL)
	{
		scan_date(evidence->value, &csv->options->calendar, &date);
		reject_ambiguity("order of day, month and year",
						 evidence,
						 suggest_date_orders(csv, &date, csv->orders.possible));
	}
	if ((evidence = find_ambiguity(&csv->marks)) != NULL)
	{
		if (!scan_amount(evidence->value, &amount))
			scan_amount_with_word(evidence->value, &amount);
		reject_ambiguity("decimal mark",
						 evidence,
						 psprintf("For %s, pass decimal_mark => '.'. For %s, pass decimal_mark => ','.",
								  show_amount(amount_value(&amount, MARK_DOT)),
								  show_amount(amount_value(&amount, MARK_COMMA))));
	}
	csv->orders.possible &= -csv->orders.possible;
	csv->marks.possible &= -csv->marks.possible;
}

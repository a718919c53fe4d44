/*-------------------------------------------------------------------------
 *
 * mt940.c
 *	  Reads SWIFT MT940.
 *
 * A file has one or more statements.  Each is a series of fields, which start with a
 * tag such as :61: and may go on over several lines.  What lies between statements is
 * an envelope, and is passed over.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/datetime.h"
#include "utils/memutils.h"

#include "reconcile/statement.h"

/* German banks cut the text of :86: into subfields of this length, each after a mark such as ?21. */
#define SUBFIELD_LENGTH 27

/* Text can wrap so that a line starts with ":12:", so only these tags start a field. */
static const char *const tags[] = {
	":20:", ":21:", ":25:", ":25p:", ":28:", ":28c:", ":13d:", ":34f:", ":60f:", ":60m:", ":61:", ":86:", ":62f:", ":62m:",
	":64:", ":65:", ":90c:", ":90d:", ":ns:", NULL};

typedef struct Mt940
{
	Statement *statement;
	int line; /* where the current field starts */

	MemoryContext per_statement;
	const char *account;
	const char *currency;
	Balances balances;
	DayRange days;

	/* A :61: waits here for the :86: fields that describe it. */
	MemoryContext per_entry;
	bool waiting;
	Booking booking;
	StringInfoData information;
} Mt940;

static void __attribute__((noreturn))
reject_field(const Mt940 *mt, const char *cause, const char *value)
{
	reject_line(mt->line, cause, value, "Get the MT940 file again from the bank.");
}

static Numeric
take_amount(const Mt940 *mt, const char **text, bool negative)
{
	size_t length = strspn(*text, "0123456789,.");
	bool bare_mark = length > 0 && !is_digit((*text)[length - 1]);
	char *digits = pnstrdup(*text, length - bare_mark);
	int mark = strchr(digits, '.') && !strchr(digits, ',') && !bare_mark ? MARK_DOT : MARK_COMMA;
	WrittenAmount amount;

	if (!scan_amount(digits, &amount) || (amount.marks & mark) == 0)
		reject_field(mt, "has an MT940 field without a valid amount", *text);
	*text += length;
	amount.sign = negative ? -1 : 1;
	return amount_value(&amount, mark);
}

/* C or D, a date, a currency (which some banks leave out) and an amount. */
static Numeric
read_balance(Mt940 *mt, const char *field)
{
	const char *text = field;
	bool negative = skip_word(&text, "d");
	int date;

	if ((!negative && !skip_word(&text, "c")) || parse_digits(&text, 6, &date) != 6)
		reject_field(mt, "has a malformed balance", field);
	extend_day_range(&mt->days, make_julian_day(expand_year(date / 10000), date / 100 % 100, date % 100));
	if (is_letter(text[0]) && is_letter(text[1]) && is_letter(text[2]))
	{
		mt->currency = pnstrdup(text, 3);
		text += 3;
	}
	return take_amount(mt, &text, negative);
}

/*
 * The value date, and perhaps the booking date, which we prefer.  That has no year, and
 * may lie across New Year.  Banks that reckon with months of 30 days write February 30.
 */
static bool
take_dates(const char **text, WrittenDate *date)
{
	int year;
	int month;
	int day;

	if (parse_digits(text, 2, &year) + parse_digits(text, 2, &month) + parse_digits(text, 2, &day) != 6)
		return false;
	year = expand_year(year);
	if (is_digit(**text))
	{
		int value_month = month;

		if (parse_digits(text, 2, &month) + parse_digits(text, 2, &day) != 4)
			return false;
		year += (value_month - month > 6) - (month - value_month > 6);
	}
	if (month == 2 && day <= 30)
		day = Min(day, day_tab[isleap(year)][1]);

	*date = (WrittenDate){.days[ORDER_YMD] = make_julian_day(year, month, day)};
	return date->days[ORDER_YMD] != 0;
}

/* These stand where there is no reference, or where it is in :86:. */
static const char *
real_reference(char *text)
{
	static const char *const fillers[] = {"nonref", "notprovided", "eref", "kref+", "kref", "mref", "pref", "marf", NULL};
	const char *reference = trim(text);
	const char *rest = reference;

	skip_any(&rest, fillers);
	return *rest == '\0' ? NULL : reference;
}

/* Dates, C or D, perhaps a letter of the currency, the amount, a type, our reference, //theirs, and a line of details. */
static void
read_entry(Mt940 *mt, char *field)
{
	Booking *booking = &mt->booking;
	const char *text = field;
	bool reversal;
	bool debit;
	char *references;
	char *rest;

	*booking = (Booking){.order = ORDER_YMD, .account = mt->account, .currency = mt->currency};
	if (!take_dates(&text, &booking->date))
		reject_field(mt, "has a :61: field without a valid date", field);

	text = skip_spaces(text);
	reversal = skip_word(&text, "r");
	debit = skip_word(&text, "d");
	if (!debit && !skip_word(&text, "c"))
		reject_field(mt, "has a :61: field without a debit or credit mark", field);
	text = skip_spaces(text + is_letter(*text));
	booking->amount = take_amount(mt, &text, debit != reversal);

	if (!is_letter(*text))
		reject_field(mt, "has a :61: field without a transaction type", field);
	for (int i = 0; i < 4 && *text >= ' ' && !IS_HIGHBIT_SET(*text); i++)
		text++;

	references = pstrdup(text);
	if ((rest = strchr(references, '\n')) != NULL)
	{
		*rest = '\0';
		booking->detail = trim(rest + 1);
	}
	if ((rest = strstr(references, "//")) != NULL)
	{
		*rest = '\0';
		booking->bank_reference = trim(rest + 2);
	}

	/* Some banks pad the reference to its 16 characters, and add a name. */
	if (strlen(references) > 16 && references[15] == ' ')
		references[15] = '\0';
	booking->reference = real_reference(references);

	initStringInfo(&mt->information);
	mt->waiting = true;
}

static bool
is_subfield_mark(const char *text)
{
	return text[0] == '?' && is_digit(text[1]) && is_digit(text[2]);
}

static bool
starts_with_keyword(const char *text)
{
	static const char *const keywords[] = {
		"eref+", "kref+", "mref+", "cred+", "debt+", "svwz+",
		"abwa+", "abwe+", "coam+", "oamt+", "iban+", "bic+", NULL};

	return skip_any(&text, keywords);
}

/* The value after a German keyword such as "EREF+".  It goes on in the next subfield only if it fills its own. */
static char *
german_value(const char *keyword)
{
	const char *subfield = keyword;
	StringInfoData value;

	initStringInfo(&value);
	for (const char *c = keyword + strlen("EREF+"); *c != '\0';)
	{
		if (is_subfield_mark(c))
		{
			if (c[1] != '2' || c - subfield < SUBFIELD_LENGTH)
				break;
			subfield = c += 3;
		}
		else if (starts_with_keyword(c))
			break;
		else
			appendStringInfoChar(&value, *c++);
	}
	return value.data;
}

/* The value after a code such as "/EREF/".  It may have slashes itself, so it ends only at another code. */
static char *
coded_value(const char *code)
{
	static const char *const codes[] = {
		"/eref/", "/pref/", "/kref/", "/iref/", "/marf/", "/mref/", "/csid/", "/cntp/", "/remi/", "/benm/", "/ordp/", "/name/", "/addr/",
		"/iban/", "/bic/", "/accw/", "/purp/", "/ultc/", "/ultd/", "/ultb/", "/rtrn/", "/isdt/", "/trtp/", "/trcd/", "/ocmt/", "/chgs/",
		"/exch/", "/nrtx/", "/svcl/", NULL};
	const char *start = code + strlen("/EREF/");
	const char *end = start;

	for (const char *ahead = end; *end != '\0' && !skip_any(&ahead, codes);)
		ahead = ++end;
	return pnstrdup(start, end - start - (end > start && end[-1] == '/'));
}

static const char *
tagged_value(const char *information, const char *keyword, const char *code)
{
	const char *found = strstr(information, keyword);

	if (found != NULL)
		return real_reference(german_value(found));
	found = strstr(information, code);
	return found ? real_reference(coded_value(found)) : NULL;
}

/* Lines wrap at a fixed width, even within a word.  One space at the end may be the text's own, but more are padding. */
static char *
unwrap(const char *text)
{
	char *joined = pstrdup(text);
	char *end = joined;

	for (int spaces = 0; *text != '\0'; spaces = *text++ == ' ' ? spaces + 1 : 0)
	{
		if (*text != '\n')
			*end++ = *text;
		else if (spaces > 1)
			end -= spaces;
	}
	*end = '\0';
	return joined;
}

/* Subfields 20 to 29 and 60 to 63 are one message, and 32 and 33 are one name. */
static bool
is_continuation(int subfield_number)
{
	return (subfield_number > 20 && subfield_number <= 29) || subfield_number == 33 ||
		   (subfield_number >= 60 && subfield_number <= 63);
}

/*
 * Replaces the subfield marks of a structured :86: with spaces.  A full subfield was cut at
 * an arbitrary character, so it is joined to its continuation without one.
 */
static const char *
remove_subfield_marks(const char *information)
{
	const char *c = information + strspn(information, "0123456789");
	StringInfoData result;
	const char *subfield = information;

	if (!is_subfield_mark(skip_spaces(c)))
		return information;

	initStringInfo(&result);
	for (c = information; *c != '\0';)
	{
		if (is_subfield_mark(c))
		{
			int length = pg_mbstrlen_with_len(subfield, (int) (c - subfield));
			bool was_cut = length >= SUBFIELD_LENGTH && !starts_with_keyword(c + 3) &&
						   is_continuation((c[1] - '0') * 10 + c[2] - '0');

			if (!was_cut && result.len > 0 && result.data[result.len - 1] != ' ')
				appendStringInfoChar(&result, ' ');
			subfield = c += 3;
		}
		else
			appendStringInfoChar(&result, *c++);
	}
	return result.data;
}

/* The reference in :61: has only 16 characters, so the end-to-end one in :86: is better. */
static void
finish_entry(Mt940 *mt)
{
	Booking *booking = &mt->booking;
	const char *bank_reference = booking->bank_reference ? booking->bank_reference : "";
	const char *details = booking->detail ? booking->detail : "";
	const char *information;
	const char *end_to_end;

	if (!mt->waiting)
		return;
	information = trim(unwrap(mt->information.data));
	end_to_end = tagged_value(information, "EREF+", "/EREF/");
	booking->batch = tagged_value(information, "KREF+", "/PREF/");
	if (end_to_end != NULL || booking->batch != NULL)
		booking->reference = end_to_end ? end_to_end : booking->batch;
	booking->bank_reference = psprintf("%s/%s %s", bank_reference, details, information);
	booking->detail = trim(psprintf("%s %s", details, remove_subfield_marks(information)));

	add_to_sum(&mt->balances.sum, booking->amount, mt->per_statement);
	if (select_account(mt->statement, booking->account))
		add_booking(mt->statement, booking);
	mt->waiting = false;
	MemoryContextReset(mt->per_entry);
}

/* Lines that no two balances enclose may be part of a file that was cut short. */
static void
check_complete(const Mt940 *mt)
{
	if (mt->statement->check_balances && (mt->balances.opening != NULL || mt->balances.sum != NULL))
		reject_line(mt->line,
					mt->balances.opening ? "ends a statement that has no closing balance" : "ends a statement that has no opening balance",
					NULL,
					INCOMPLETE_FILE_HINT);
}

static void
finish_statement(Mt940 *mt)
{
	StatementPeriod period = {
		.account = mt->account,
		.currency = mt->currency,
		.days = mt->days,
		.opening_balance = mt->balances.opening,
		.closing_balance = mt->balances.closing,
	};

	if (select_account(mt->statement, mt->account))
	{
		check_balances(mt->statement, &mt->balances, psprintf("in line %d of the statement", mt->line));
		add_period(mt->statement, &period);
	}
	mt->balances = (Balances){0};
	mt->days = (DayRange){0};
}

/* MT942 has the same entries as MT940, but no balances. */
static void
reject_mt942(void)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the statement is an MT942 interim report, not an MT940 statement"),
			errdetail("An MT942 report has no balances, and may omit entries or list ones that are not booked."),
			errhint("Export the statement as MT940. To read the report's entries anyway, "
					"pass check_balances => false."));
}

static void
read_field(Mt940 *mt, char *field)
{
	char *value = trim(strchr(field + 1, ':') + 1);
	const char *tag = field;

	MemoryContextSwitchTo(mt->per_entry);
	if (skip_word(&tag, ":86:") || skip_word(&tag, ":ns:"))
	{
		if (mt->waiting)
			appendStringInfo(&mt->information, " %s", value);
		return;
	}

	finish_entry(mt);
	if (skip_word(&tag, ":61:"))
	{
		read_entry(mt, value);
		return;
	}

	MemoryContextSwitchTo(mt->per_statement);
	if (skip_word(&tag, ":25"))
		mt->account = value;
	else if (skip_word(&tag, ":34f"))
	{
		if (mt->statement->check_balances && mt->balances.opening == NULL)
			reject_mt942();
	}
	else if (skip_word(&tag, ":60"))
	{
		check_complete(mt);
		mt->balances = (Balances){0};
		MemoryContextReset(mt->per_statement);
		mt->currency = NULL;
		mt->days = (DayRange){0};
		mt->balances.opening = read_balance(mt, value);
	}
	else if (skip_word(&tag, ":62"))
	{
		if (mt->balances.opening == NULL)
			check_complete(mt);
		mt->balances.closing = read_balance(mt, value);
		finish_statement(mt);
	}
}

/* Where a field starts in this line, or NULL.  Spaces and control characters may stand before its tag. */
static char *
field_start(char *line)
{
	const char *rest;

	while (*line != '\0' && *line != '\n' && (unsigned char) *line <= ' ')
		line++;
	rest = line;
	return *line == ':' && skip_any(&rest, tags) ? line : NULL;
}

static char *
next_line(char *line)
{
	char *end = line + strcspn(line, "\n");

	return *end == '\0' ? end : end + 1;
}

/* Does an entry start further on in this line, as when line ends were lost, or written as "@@"? */
static bool
hides_entry(const char *line)
{
	for (; *line != '\0' && *line != '\n'; line++)
		if (*line == ':' && strncmp(line, ":61:", 4) == 0 && strspn(line + 4, "0123456789") >= 6)
			return true;
	return false;
}

/* A hyphen alone, or before the brace of an envelope, ends a statement. */
static bool
ends_statement(const char *line)
{
	return line[0] == '-' && (line[1] == '}' || (unsigned char) line[1 + strspn(line + 1, " ")] < ' ');
}

/* Its first field says which statement or account it is.  An envelope has no quotes, unlike CSV with a tag in a cell. */
static bool
is_mt940(char *text)
{
	for (char *line = text; *line != '\0'; line = next_line(line))
	{
		const char *field = field_start(line);

		if (field != NULL)
			return skip_word(&field, ":2") && (strstr(field, ":60") != NULL || strstr(field, ":61:") != NULL || strstr(field, ":34F:") != NULL);
		if (line[strcspn(line, "\"\n")] == '"')
			return false;
	}
	return false;
}

bool
read_mt940(Statement *statement)
{
	MemoryContext caller = CurrentMemoryContext;
	Mt940 mt = {.statement = statement};
	char *field = NULL;
	int number = 1;

	if (!is_mt940(statement->text))
		return false;
	mt.per_statement = AllocSetContextCreate(caller, "idem MT940 statement", ALLOCSET_DEFAULT_SIZES);
	mt.per_entry = AllocSetContextCreate(caller, "idem MT940 entry", ALLOCSET_DEFAULT_SIZES);

	for (char *line = statement->text; *line != '\0'; line = next_line(line), number++)
	{
		char *start = field_start(line);
		const char *current = start ? start : field;

		CHECK_FOR_INTERRUPTS();

		/* A payer can write anything in :86:.  An entry that is lost there shows in the balances. */
		if ((current == NULL || strncmp(current, ":86:", 4) != 0) && hides_entry(start ? start + 1 : line))
			reject_line(number, "has a :61: tag that is not at the start of the line", NULL, "Restore the line endings, or get the file again from the bank.");
		if (start == NULL && !ends_statement(line))
			continue;
		if (field != NULL)
		{
			line[-1] = '\0';
			read_field(&mt, field);
		}
		field = start;
		mt.line = number;
	}
	if (field != NULL)
		read_field(&mt, field);

	MemoryContextSwitchTo(mt.per_entry);
	finish_entry(&mt);
	check_complete(&mt);
	MemoryContextSwitchTo(caller);
	check_account_selection(statement);
	return true;
}

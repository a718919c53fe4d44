/*-------------------------------------------------------------------------
 *
 * amount.c
 *	  Reads an amount, such as 1.234,50 or ($12.00).
 *
 * Only known signs and currencies may stand around the digits.  Anything else might
 * change the meaning, as the "S" of a German debit or the "k" of a thousand does.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/fmgrprotos.h"

#include "reconcile/scan.h"
#include "reconcile/words.h"

#define MAX_AMOUNT_BYTES 100

/* Japanese accounts write a triangle for minus. */
static const char *const minus_signs[] = {"-", "−", "–", "△", "▲", NULL};

/* Shift JIS has its yen sign where ASCII has the backslash. */
static const char *const currency_signs[] = {
	"$", "€", "£", "¥", "￥", "\\", "円", "₹", "₩", "₽", "₺", "₪", "us$", "r$", "a$", "c$", "kr.", "kr", "fr.", "zł", "kč", "ft", NULL};

static const char *const apostrophes[] = {"'", "’", NULL};

typedef struct Affixes
{
	int signs; /* how many were seen */
	bool negative;
	bool worded;
	int currencies;
} Affixes;

/* Steps over the signs and currencies on one side of the digits. */
static const char *
skip_affixes(const char *text, Affixes *affixes)
{
	for (;;)
	{
		bool letter;

		text = skip_spaces(text);
		letter = is_letter(*text);
		if (*text == '\0' || is_digit(*text) || affixes->signs > 1 || affixes->currencies > 2)
			return text;

		if (is_currency_code(text))
		{
			text += 3;
			affixes->currencies++;
		}
		else if (skip_any(&text, minus_signs) || skip_word(&text, "dr"))
		{
			affixes->signs++;
			affixes->negative = true;
			affixes->worded = letter;
		}
		else if (skip_word(&text, "+") || skip_word(&text, "cr"))
		{
			affixes->signs++;
			affixes->worded = letter;
		}
		else if (skip_any(&text, currency_signs))
			affixes->currencies++;
		else
			return text;
	}
}

/* The bytes of the separator that the text starts with, or 0 if there is none or no digit follows. */
static int
separator_length(const char *text)
{
	const char *rest = text;

	if (*rest == '\0')
		return 0;
	if (*rest == '.' || *rest == ',')
		rest++;
	else if (!skip_any(&rest, apostrophes))
		rest += space_length(rest);
	return is_digit(*rest) ? (int) (rest - text) : 0;
}

/* Is it a number with this decimal mark?  Thousands come in threes, but India's higher groups in twos. */
static bool
fits_mark(const WrittenAmount *amount, char mark)
{
	const char *text = amount->digits;
	const char *end = text + amount->length;
	char separator = '\0';
	int run = (int) strspn(text, "0123456789");

	for (text += run; text < end && *text != mark; text += run)
	{
		if (separator == '\0' ? run < 1 || run > 3 || amount->digits[0] == '0' : *text != separator || run < 2 || run > 3)
			return false;
		separator = *text;
		text += separator_length(text);
		run = (int) strspn(text, "0123456789");
	}
	if (separator != '\0' && run != 3)
		return false;
	return text == end || text + 1 + strspn(text + 1, "0123456789") == end;
}

bool
scan_amount(const char *text, WrittenAmount *amount)
{
	Affixes affixes = {0};
	bool bracketed;
	bool marked = false;
	bool zero = true;

	text = skip_affixes(text, &affixes);
	bracketed = skip_word(&text, "(");
	if (bracketed)
		text = skip_affixes(text, &affixes);

	for (amount->digits = text; text - amount->digits <= MAX_AMOUNT_BYTES;)
	{
		int length = is_digit(*text) ? 1 : separator_length(text);

		if (length == 0)
			break;
		marked |= *text == '.' || *text == ',';
		zero &= *text < '1' || *text > '9';
		text += length;
	}
	amount->length = (int) (text - amount->digits);
	if (amount->length == 0 || amount->length > MAX_AMOUNT_BYTES)
		return false;

	text = skip_affixes(text, &affixes);
	if (bracketed && !skip_word(&text, ")"))
		return false;
	text = skip_affixes(text, &affixes);
	if (*text != '\0' || affixes.signs + bracketed > 1 || affixes.currencies > 2)
		return false;

	amount->sign = zero ? 0 : (affixes.negative || bracketed ? -1 : 1);
	amount->worded = affixes.worded;
	amount->has_plus = affixes.signs > 0 && !affixes.negative && !affixes.worded;
	amount->marks = (fits_mark(amount, '.') ? MARK_DOT : 0) | (fits_mark(amount, ',') ? MARK_COMMA : 0);
	amount->ambiguous = marked && amount->marks == ANY_MARK;
	return amount->marks != 0;
}

/*
 * Parses an amount that has one unknown word before or after it, as in "80,00 S".  Returns
 * the word, for the caller to interpret, or NULL if the text has another form.
 */
char *
scan_amount_with_word(const char *text, WrittenAmount *amount)
{
	size_t length = strlen(text);
	size_t start = 0;
	size_t end = length;

	while (is_letter(text[start]) || IS_HIGHBIT_SET(text[start]))
		start++;
	if (start > 0 && scan_amount(text + start, amount))
		return trim(pnstrdup(text, start));

	while (end > 0 && (is_letter(text[end - 1]) || IS_HIGHBIT_SET(text[end - 1])))
		end--;
	if (end < length && scan_amount(pnstrdup(text, end), amount))
		return trim(pstrdup(text + end));
	return NULL;
}

Numeric
amount_value(const WrittenAmount *amount, int mark)
{
	char plain[MAX_AMOUNT_BYTES + 2];
	int length = 0;

	Assert(amount->length <= MAX_AMOUNT_BYTES && (amount->marks & mark) == mark);
	if (amount->sign < 0)
		plain[length++] = '-';
	for (int i = 0; i < amount->length; i++)
	{
		if (is_digit(amount->digits[i]))
			plain[length++] = amount->digits[i];
		else if (amount->digits[i] == (mark == MARK_DOT ? '.' : ','))
			plain[length++] = '.';
	}
	plain[length] = '\0';
	return DatumGetNumeric(DirectFunctionCall3(numeric_in, CStringGetDatum(plain), ObjectIdGetDatum(InvalidOid), Int32GetDatum(-1)));
}

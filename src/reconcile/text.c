/*-------------------------------------------------------------------------
 *
 * text.c
 *	  Small steps through the text of a statement.
 *
 * None depends on the locale.  Characters outside ASCII are known only as UTF-8, so in
 * a database with another encoding a value that has them is refused, and not misread.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"

#include "call/errors.h"
#include "reconcile/scan.h"

#define EXCERPT_BYTES 80
#define WIDE_ASCII 0xFEE0 /* from an ASCII character to its full-width form */

bool
has_digit(const char *text)
{
	return strpbrk(text, "0123456789") != NULL;
}

/* The bytes of the space that the text starts with, or 0. */
int
space_length(const char *text)
{
	/* No-break, narrow no-break, thin and ideographic spaces, and the byte order mark of a joined file. */
	static const char *const wide[] = {"\xc2\xa0", "\xe2\x80\xaf", "\xe2\x80\x89", "\xe3\x80\x80", "\xef\xbb\xbf", NULL};
	const char *rest = text;

	if (!IS_HIGHBIT_SET(*text))
		return *text == ' ' || *text == '\t' || *text == '\n';
	return GetDatabaseEncoding() == PG_UTF8 && skip_any(&rest, wide) ? (int) (rest - text) : 0;
}

const char *
skip_spaces(const char *text)
{
	for (int length; (length = space_length(text)) > 0;)
		text += length;
	return text;
}

/* Steps over the first of the words that fits.  The list ends with NULL. */
bool
skip_any(const char **text, const char *const *words)
{
	for (; *words != NULL; words++)
		if (skip_word(text, *words))
			return true;
	return false;
}

/* Reads up to "most" digits, and returns how many there were. */
int
parse_digits(const char **text, int most, int *value)
{
	int count = 0;

	Assert(most <= 9);
	for (*value = 0; count < most && is_digit(**text); count++)
		*value = *value * 10 + (*(*text)++ - '0');
	return count;
}

/* Cuts the spaces off both ends, in place. */
char *
trim(char *text)
{
	char *start = unconstify(char *, skip_spaces(text));
	char *end = start + strlen(start);

	/* Most values end in a visible ASCII character. */
	if (end == start || (end[-1] > ' ' && !IS_HIGHBIT_SET(end[-1])))
		return start;

	end = start;
	for (char *c = start; *c != '\0';)
	{
		int length = (unsigned char) *c > ' ' && !IS_HIGHBIT_SET(*c) ? 0 : space_length(c);

		c += Max(length, 1);
		if (length == 0)
			end = c;
	}
	*end = '\0';
	return start;
}

/* Turns the full-width digits, letters and signs of Japanese text into ASCII, in place. */
void
narrow_characters(char *text)
{
	char *c = GetDatabaseEncoding() == PG_UTF8 ? strchr(text, '\xef') : NULL;
	char *end = c;

	if (c == NULL)
		return;
	while (*c != '\0')
	{
		pg_wchar code = *c == '\xef' ? utf8_to_unicode((const unsigned char *) c) : 0;
		bool wide = code >= WIDE_ASCII + '!' && code <= WIDE_ASCII + '~';

		*end++ = wide ? (char) (code - WIDE_ASCII) : *c;
		c += wide ? 3 : 1;
	}
	*end = '\0';
}

/* The start of a text, quoted for a message. */
char *
excerpt(const char *text)
{
	int length = pg_mbcliplen(text, (int) strnlen(text, EXCERPT_BYTES + 1), EXCERPT_BYTES);

	return quoted_cstring(psprintf("%s%s", pnstrdup(text, length), text[length] != '\0' ? "..." : ""));
}

/* Joins two parts of a "detail" column, either of which may be NULL. */
const char *
join_details(const char *first, const char *second)
{
	if (first == NULL || second == NULL)
		return first ? first : second;
	return psprintf("%s; %s", first, second);
}

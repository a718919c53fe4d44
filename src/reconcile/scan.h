/*-------------------------------------------------------------------------
 *
 * scan.h
 *	  Dates and amounts as banks and spreadsheets write them.
 *
 * One value may have several readings, as "03/04/2026" and "1,250" do.  Scanning it
 * gives the set of formats that it fits, and converting it takes one of them.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_SCAN_H
#define IDEM_SCAN_H

#include "pgtime.h"
#include "utils/numeric.h"
#include "utils/timestamp.h"

/* The orders of a date's three numbers, as bits. */
#define ORDER_DMY 1
#define ORDER_MDY 2
#define ORDER_YMD 4
#define ANY_ORDER (ORDER_DMY | ORDER_MDY | ORDER_YMD)

/* What the caller says about years that a date abbreviates or omits.  0 means unspecified. */
typedef struct Calendar
{
	int era_offset; /* added to a year of one or two digits */
	int last_year;	/* a date without a year is in the 12 months that end with this month */
	int last_month;
} Calendar;

typedef struct WrittenDate
{
	int orders;				 /* those in which it is a date */
	int default_orders;		 /* those that apply if the caller passes no date_order */
	int days[ORDER_YMD + 1]; /* the Julian day in each of "orders" */
	bool self_describing;	 /* its format shows the order, independently of other dates */
	bool lacks_year;		 /* the calendar supplies none either, so "days" is meaningless */
	int64 time;				 /* microseconds since midnight */
	bool has_offset;
	int offset; /* seconds east of UTC */
} WrittenDate;

/* date.c */
extern bool scan_date(const char *text, const Calendar *calendar, WrittenDate *date);
extern bool starts_like_date(const char *text);
extern int parse_era(const char **text);
extern int expand_year(int year);
extern int make_julian_day(int year, int month, int day);
extern Timestamp get_midnight(int julian_day);
extern Timestamp get_written_time(const WrittenDate *date, int order);
extern TimestampTz convert_local_time(Timestamp local, pg_tz *zone);

/* The decimal marks, as bits. */
#define MARK_DOT 1
#define MARK_COMMA 2
#define ANY_MARK (MARK_DOT | MARK_COMMA)

typedef struct WrittenAmount
{
	const char *digits; /* with the separators between them */
	int length;
	int sign;		/* -1, 0 or 1 */
	bool worded;	/* its sign is DR or CR */
	bool has_plus;	/* its sign is "+" */
	int marks;		/* those with which it is a number */
	bool ambiguous; /* it is another number with each */
} WrittenAmount;

/* amount.c */
extern bool scan_amount(const char *text, WrittenAmount *amount);
extern char *scan_amount_with_word(const char *text, WrittenAmount *amount);
extern Numeric amount_value(const WrittenAmount *amount, int mark);

static inline bool
is_digit(char c)
{
	return c >= '0' && c <= '9';
}

static inline bool
is_letter(char c)
{
	return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

/* Steps over the word, which is in lower case, if the text starts with it in any case. */
static inline bool
skip_word(const char **text, const char *word)
{
	const char *rest = *text;

	for (; *word != '\0'; word++, rest++)
		if (*word != (is_letter(*rest) ? (*rest | 0x20) : *rest))
			return false;
	*text = rest;
	return true;
}

/* text.c */
extern bool has_digit(const char *text);
extern int space_length(const char *text);
extern const char *skip_spaces(const char *text);
extern bool skip_any(const char **text, const char *const *words);
extern int parse_digits(const char **text, int most, int *value);
extern char *trim(char *text);
extern void narrow_characters(char *text);
extern char *excerpt(const char *text);
extern const char *join_details(const char *first, const char *second);

#endif /* IDEM_SCAN_H */

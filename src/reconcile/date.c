/*-------------------------------------------------------------------------
 *
 * date.c
 *	  Parses a date, with an optional weekday, time and UTC offset.
 *
 * PostgreSQL's parser follows DateStyle, accepts words such as "today", and cannot report
 * that a value has two readings.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/datetime.h"

#include "reconcile/scan.h"

#define DAYS_IN_WEEK 7
#define REIWA_OFFSET 2018
#define ANY_LEAP_YEAR 2024

static const char *const month_names[] = {
	"january", "february", "march", "april", "may", "june",
	"july", "august", "september", "october", "november", "december", NULL};

/* In the order of j2day(). */
static const char *const weekday_names[] = {
	"sunday", "monday", "tuesday", "wednesday", "thursday", "friday", "saturday", NULL};
static const char *const japanese_weekdays[] = {"日", "月", "火", "水", "木", "金", "土"};

/* The Japanese eras.  Year 1 of an era is the Gregorian year offset + 1. */
static const struct
{
	const char *const *names;
	int offset;
} eras[] = {
	{(const char *const[]){"reiwa", "令和", "r", NULL}, REIWA_OFFSET},
	{(const char *const[]){"heisei", "平成", "h", NULL}, 1988},
	{(const char *const[]){"showa", "昭和", "s", NULL}, 1925},
};

/* The two or three fields of a date, as written. */
typedef struct DateFields
{
	int count;
	int values[3];
	int widths[3];	/* in digits; 0 for the name of a month */
	int era_offset; /* 0 unless the text names an era */
	bool dotted;
	bool has_units; /* 年 and 月 follow the year and the month */
} DateFields;

/* Expands a two-digit year as PostgreSQL does. */
int
expand_year(int year)
{
	return year >= 100 ? year : year + (year < 70 ? 2000 : 1900);
}

/* Returns the Julian day number, or 0 if the date does not exist. */
int
make_julian_day(int year, int month, int day)
{
	if (month < 1 || month > MONTHS_PER_YEAR || day < 1 || day > day_tab[isleap(year)][month - 1])
		return 0;
	return date2j(year, month, day);
}

/* Consumes the name of an era and returns its offset.  Returns 0 if there is none. */
int
parse_era(const char **text)
{
	for (size_t i = 0; i < lengthof(eras); i++)
	{
		const char *rest = *text;

		if (skip_any(&rest, eras[i].names) && !is_letter(*rest))
		{
			*text = rest;
			return eras[i].offset;
		}
	}
	return 0;
}

/* Consumes an English name, or three or more of its first letters.  Returns its index, or -1. */
static int
parse_name(const char **text, const char *const *names)
{
	int length = 0;

	while (is_letter((*text)[length]))
		length++;
	for (int i = 0; length >= 3 && names[i] != NULL; i++)
	{
		if (pg_strncasecmp(*text, names[i], length) == 0)
		{
			*text += length;
			return i;
		}
	}
	return -1;
}

/* Consumes a weekday such as "Thu,", "(木)" or "木曜日", and returns its number, or -1. */
static int
parse_weekday(const char **text)
{
	const char *rest = *text;
	bool parenthesized;
	int weekday;

	if (*rest == '\0' || is_digit(*rest))
		return -1;
	parenthesized = skip_word(&rest, "(");
	weekday = parse_name(&rest, weekday_names);
	for (int i = 0; weekday < 0 && i < DAYS_IN_WEEK; i++)
		if (skip_word(&rest, japanese_weekdays[i]))
			weekday = i;
	skip_any(&rest, (const char *const[]){"曜日", "曜", ".,", ".", ",", NULL});
	if (weekday < 0 || (parenthesized && !skip_word(&rest, ")")))
		return -1;
	*text = skip_spaces(rest);
	return weekday;
}

/* Consumes the next field and the separator before it.  The hour of a time is not a field. */
static bool
parse_field(const char **text, DateFields *fields)
{
	static const char *const separators[] = {"-", "/", ".", ",", NULL};
	const char *rest = *text;
	int *value = &fields->values[fields->count];
	int *width = &fields->widths[fields->count];
	bool dotted = *rest == '.';
	bool has_unit = false;

	if (fields->count > 0 && !skip_any(&rest, separators))
		has_unit = skip_word(&rest, "年") || skip_word(&rest, "月");
	rest = skip_spaces(rest);

	*width = parse_digits(&rest, 4, value);
	if (*width == 0 && fields->count == 0 && fields->era_offset != 0 && skip_word(&rest, "元"))
		*value = *width = 1;
	else if (*width == 0 && (*value = parse_name(&rest, month_names) + 1) == 0)
		return false;
	if (is_digit(*rest) || *rest == ':')
		return false;

	fields->count++;
	fields->dotted = dotted;
	fields->has_units |= has_unit;
	*text = rest;
	return true;
}

static void
parse_fields(const char **text, DateFields *fields)
{
	*fields = (DateFields){0};
	if (strspn(*text, "0123456789") == 8)
	{
		for (int i = 0; i < 3; i++)
			fields->widths[i] = parse_digits(text, i == 0 ? 4 : 2, &fields->values[i]);
		fields->count = fields->values[0] >= 1900 && fields->values[0] < 2200 ? 3 : 0;
		return;
	}

	if (!is_digit(**text) && (fields->era_offset = parse_era(text)) != 0)
		skip_word(text, ".");
	while (fields->count < 3 && parse_field(text, fields))
		;
}

/* The indexes of the year, month and day among the fields.  A missing year has index 2. */
static const int *
get_field_indexes(const DateFields *fields, int order)
{
	static const int indexes[][3] = {
		[ORDER_DMY] = {2, 1, 0}, [ORDER_MDY] = {2, 0, 1}, [ORDER_YMD] = {0, 1, 2}};

	return indexes[order == ORDER_YMD && fields->count == 2 ? ORDER_MDY : order];
}

/* Can the fields be in this order, by their widths alone? */
static bool
fits_order(const DateFields *fields, int order)
{
	const int *indexes = get_field_indexes(fields, order);
	int year_width = fields->widths[indexes[0]];
	int day_width = fields->widths[indexes[2]];

	if (fields->widths[indexes[1]] > 2 || day_width < 1 || day_width > 2)
		return false;
	if ((fields->era_offset != 0 || fields->has_units) && order != ORDER_YMD)
		return false;
	if (fields->count < 3)
		return fields->count == 2 && fields->era_offset == 0;
	if (year_width == 4)
		return fields->era_offset == 0 && fields->values[indexes[0]] >= 1000;
	return year_width == 2 || (year_width == 1 && order == ORDER_YMD);
}

static int
compute_julian_day(const DateFields *fields, int order, const Calendar *calendar)
{
	const int *indexes = get_field_indexes(fields, order);
	int year = fields->values[indexes[0]];
	int year_width = fields->widths[indexes[0]];
	int month = fields->values[indexes[1]];

	if (fields->count == 2 && calendar->last_year == 0)
		year = ANY_LEAP_YEAR;
	else if (fields->count == 2)
		year = calendar->last_year - (month > calendar->last_month);
	else if (fields->era_offset != 0)
		year += fields->era_offset;
	else if (year_width <= 2 && calendar->era_offset != 0)
		year += calendar->era_offset;
	else if (year_width == 1) /* no Gregorian format has one digit */
		year += REIWA_OFFSET;
	else
		year = expand_year(year);
	return make_julian_day(year, month, fields->values[indexes[2]]);
}

/* Consumes H:MM, with optional seconds, fraction, and AM or PM. */
static bool
parse_time(const char **text, WrittenDate *date)
{
	int hour;
	int minute;
	int second = 0;
	int fraction = 0;
	bool pm;

	if (parse_digits(text, 2, &hour) == 0 || !skip_word(text, ":") ||
		parse_digits(text, 2, &minute) != 2)
		return false;
	if (skip_word(text, ":") && parse_digits(text, 2, &second) != 2)
		return false;
	if (skip_word(text, ".") || skip_word(text, ","))
	{
		for (int count = parse_digits(text, 6, &fraction); count < 6; count++)
			fraction *= 10;
		*text += strspn(*text, "0123456789");
	}

	*text = skip_spaces(*text);
	pm = skip_word(text, "pm");
	if (pm || skip_word(text, "am"))
	{
		if (hour > 12)
			return false;
		hour = hour % 12 + (pm ? 12 : 0);
	}
	date->time = hour * USECS_PER_HOUR + minute * USECS_PER_MINUTE + second * USECS_PER_SEC + fraction;
	return minute < MINS_PER_HOUR && second <= SECS_PER_MINUTE && date->time <= USECS_PER_DAY;
}

/* Consumes an optional Z, UTC or +01:00.  An abbreviation such as CST names several zones. */
static bool
parse_offset(const char **text, WrittenDate *date)
{
	static const char *const utc[] = {"z", "utc", "gmt", NULL};
	int sign;
	int hours;
	int minutes = 0;

	date->has_offset = skip_any(text, utc);
	if (**text != '+' && **text != '-')
		return true;

	sign = *(*text)++ == '-' ? -1 : 1;
	if (parse_digits(text, 2, &hours) == 0)
		return false;
	if ((skip_word(text, ":") || is_digit(**text)) && parse_digits(text, 2, &minutes) != 2)
		return false;
	date->has_offset = true;
	date->offset = sign * (hours * SECS_PER_HOUR + minutes * SECS_PER_MINUTE);
	return hours <= MAX_TZDISP_HOUR && minutes < MINS_PER_HOUR;
}

/* Sets the orders that apply when the caller passes no date_order. */
static void
set_default_orders(WrittenDate *date, const DateFields *fields, const Calendar *calendar)
{
	bool has_month_name = fields->widths[0] == 0 || fields->widths[1] == 0;

	/* "08年" can be 2008 or Reiwa 8, so it is not self-describing. */
	bool unclear_era = fields->count == 3 && fields->widths[0] == 2 && fields->values[0] < 20;

	date->self_describing = has_month_name || fields->widths[0] == 4 || fields->era_offset != 0 ||
							(fields->has_units && !unclear_era);
	date->default_orders = date->orders;
	if (has_month_name && date->orders != ORDER_YMD)
		date->default_orders &= fields->widths[0] == 0 ? ORDER_MDY : ORDER_DMY;
	else if (calendar->era_offset != 0 && fields->count == 3 && fields->widths[2] <= 2)
		date->default_orders &= ORDER_YMD;
	else if (fields->has_units && unclear_era)
		date->default_orders = 0;
	else if (!date->self_describing)
	{
		if (fields->dotted)
			date->default_orders &= ~ORDER_MDY;

		/* Passbooks that write a one-digit Reiwa year pad the month, as in 8.01.08. */
		if (fields->count == 3 && fields->widths[0] == 1 && fields->widths[1] == 1)
			date->default_orders &= ~ORDER_YMD;
	}
}

/* Parses the whole text.  Returns false unless it is a date in at least one order. */
bool
scan_date(const char *text, const Calendar *calendar, WrittenDate *date)
{
	static const char *const endings[] = {".", ",", "日", NULL};
	int weekday = parse_weekday(&text);
	DateFields fields;

	*date = (WrittenDate){0};
	parse_fields(&text, &fields);
	if (fields.count < 2)
		return false;

	if ((*text == 'T' || *text == 't') && is_digit(text[1]))
		text++;
	else
		skip_any(&text, endings);
	text = skip_spaces(text);
	if (weekday < 0)
		weekday = parse_weekday(&text);
	if (is_digit(*text) && !parse_time(&text, date))
		return false;
	text = skip_spaces(text);
	if (!parse_offset(&text, date) || *text != '\0')
		return false;

	date->lacks_year = fields.count == 2 && calendar->last_year == 0;
	for (int order = ORDER_DMY; order <= ORDER_YMD; order <<= 1)
	{
		int day = fits_order(&fields, order) ? compute_julian_day(&fields, order, calendar) : 0;

		if (day == 0 || (weekday >= 0 && !date->lacks_year && j2day(day) != weekday))
			continue;
		date->days[order] = day;
		date->orders |= order;
	}
	set_default_orders(date, &fields, calendar);
	return date->orders != 0;
}

/* Also true for a day that does not exist, and for a date that unknown text follows. */
bool
starts_like_date(const char *text)
{
	DateFields fields;

	parse_fields(&text, &fields);
	return fields.count == 3 && (fits_order(&fields, ORDER_DMY) || fits_order(&fields, ORDER_MDY) ||
								 (fits_order(&fields, ORDER_YMD) && fields.widths[0] > 1));
}

Timestamp
get_midnight(int julian_day)
{
	return (julian_day - POSTGRES_EPOCH_JDATE) * USECS_PER_DAY;
}

/* Returns UTC if the date has an offset, and otherwise the local time as written. */
Timestamp
get_written_time(const WrittenDate *date, int order)
{
	Assert(date->days[order] != 0);
	return get_midnight(date->days[order]) + date->time - date->offset * USECS_PER_SEC;
}

TimestampTz
convert_local_time(Timestamp local, pg_tz *zone)
{
	struct pg_tm tm;
	fsec_t fraction;

	if (timestamp2tm(local, NULL, &tm, &fraction, NULL, NULL) != 0)
		elog(ERROR, "timestamp out of range");
	return local + DetermineTimeZoneOffset(&tm, zone) * USECS_PER_SEC;
}

/*-------------------------------------------------------------------------
 *
 * read.c
 *	  read_statement(): decodes a bank's file, and hands the text to the reader of its format.
 *
 * Nothing here or in a reader opens a file.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/detoast.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"

#include "call/args.h"
#include "call/function.h"
#include "reconcile/csv_columns.h"
#include "reconcile/statement.h"
#include "util/compat.h"

#define MAX_FILE_BYTES (100 * 1024 * 1024)
#define ENCODING_HINT "Pass the file's encoding, such as encoding => 'WIN1252' or 'SJIS'."

/* Turns CR LF, and CR alone, into LF.  No encoding that PostgreSQL knows has these bytes inside a character. */
static char *
copy_with_line_feeds(const char *bytes, int *length)
{
	char *copy = palloc(*length + 1);
	int copied = 0;

	for (int i = 0; i < *length; i++)
	{
		if (bytes[i] != '\r')
			copy[copied++] = bytes[i];
		else if (i + 1 == *length || bytes[i + 1] != '\n')
			copy[copied++] = '\n';
	}
	copy[copied] = '\0';
	*length = copied;
	return copy;
}

static void
reject_encoding(const char *bytes, int valid, int encoding)
{
	int line = 1;
	const char *hint = ENCODING_HINT;

	for (int i = 0; i < valid; i++)
		line += bytes[i] == '\n';
	if (bytes[valid] == '\0' || strncmp(bytes, "\xff\xfe", 2) == 0 || strncmp(bytes, "\xfe\xff", 2) == 0)
		hint = "The file may be UTF-16 or binary. Save it as CSV in UTF-8.";
	ereport(ERROR,
			errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
			errmsg("line %d of the statement is not valid in encoding %s", line, pg_encoding_to_char(encoding)),
			errhint("%s", hint));
}

static void
explain_conversion_error(void *arg)
{
	if (geterrcode() == ERRCODE_UNTRANSLATABLE_CHARACTER)
		errhint(ENCODING_HINT);
}

static char *
decode_file(Datum value, int encoding)
{
	Size size = toast_raw_datum_size(value) - VARHDRSZ;
	int length = (int) size;
	const char *bytes;
	char *text;
	int valid;
	ErrorContextCallback hint = {error_context_stack, explain_conversion_error, NULL};

	if (size > MAX_FILE_BYTES)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("file is too large"),
				errdetail("The file has %zu bytes, and the limit is %d.", size, MAX_FILE_BYTES),
				errhint("Export the statement in shorter periods."));
	value = PointerGetDatum(DatumGetByteaPP(value));
	bytes = VARDATA_ANY(DatumGetPointer(value));

	if (length >= 3 && memcmp(bytes, "\xef\xbb\xbf", 3) == 0)
	{
		if (encoding != PG_UTF8)
			ereport(ERROR,
					errcode(ERRCODE_CHARACTER_NOT_IN_REPERTOIRE),
					errmsg("the statement starts with the byte order mark of UTF8, but encoding is %s", pg_encoding_to_char(encoding)),
					errhint("Omit the argument encoding."));
		bytes += 3;
		length -= 3;
	}

	reject_unsupported_format(bytes, length);

	/* Some programs end a file with Ctrl-Z, or pad it with zero bytes. */
	while (length > 0 && (bytes[length - 1] == '\x1a' || bytes[length - 1] == '\0'))
		length--;

	text = copy_with_line_feeds(bytes, &length);
	valid = pg_encoding_verifymbstr(encoding, text, length);
	if (valid < length)
		reject_encoding(text, valid, encoding);

	error_context_stack = &hint;
	text = (char *) pg_do_encoding_conversion((unsigned char *) text, length, encoding, GetDatabaseEncoding());
	error_context_stack = hint.previous;
	return text;
}

static void __attribute__((noreturn))
reject_argument(const char *name, const char *value, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for argument %s: %s", name, excerpt(value)),
			errhint("%s", hint));
}

/* The bit of the choice that an argument names, or the bits of all choices if it is NULL. */
static int
arg_choice(FunctionCallInfo fcinfo, int n, const char *name, const char *const *choices, const char *hint)
{
	const char *value = PG_ARGISNULL(n) ? NULL : text_to_cstring(arg_name(fcinfo, n, name));
	int bits = 0;

	for (int i = 0; choices[i] != NULL; i++)
		if (value == NULL || pg_strcasecmp(value, choices[i]) == 0)
			bits |= 1 << i;
	if (bits == 0)
		reject_argument(name, value, hint);
	return bits;
}

static int
arg_encoding(FunctionCallInfo fcinfo, int n)
{
	const char *name = NameStr(*DatumGetName(arg_required(fcinfo, n, "encoding")));
	int encoding = pg_char_to_encoding(name);

	if (encoding < 0)
		reject_argument("encoding", name, "Pass one of PostgreSQL's encodings, such as 'UTF8', 'WIN1252' or 'SJIS'.");
	return encoding;
}

/* PostgreSQL would take "+01" and "UTC+1" as POSIX does, for an hour west of Greenwich, so they are refused. */
static pg_tz *
arg_time_zone(FunctionCallInfo fcinfo, int n)
{
	const char *name;
	pg_tz *zone;

	if (PG_ARGISNULL(n))
		return session_timezone;
	name = text_to_cstring(arg_name(fcinfo, n, "time_zone"));
	zone = has_digit(name) && strchr(name, '/') == NULL ? NULL : pg_tzset(name);
	if (zone == NULL)
		reject_argument("time_zone", name, "Pass a name from pg_timezone_names, such as 'Europe/Berlin'.");
	return zone;
}

static Sign
parse_debit_sign(FunctionCallInfo fcinfo, int n)
{
	static const char *const signs[] = {"+", "-", NULL};

	if (PG_ARGISNULL(n))
		return SIGN_UNSPECIFIED;
	return arg_choice(fcinfo, n, "debit_sign", signs, "Pass '+' or '-'.") == 1 ? SIGN_PLUS : SIGN_MINUS;
}

/* Names the function in every error, including those of the XML parser and of conversions. */
static void
add_error_context(void *function_name)
{
	errcontext("reading a bank statement in idem.%s()", (const char *) function_name);
}

/* Both SQL functions take the same arguments. */
static void
parse_file(FunctionCallInfo fcinfo, bool returns_periods)
{
	static const char *const orders[] = {"DMY", "MDY", "YMD", NULL};
	static const char *const marks[] = {".", ",", NULL};
	Statement statement = {
		.orders = arg_choice(fcinfo, 3, "date_order", orders, "Pass 'DMY', 'MDY' or 'YMD'."),
		.marks = arg_choice(fcinfo, 4, "decimal_mark", marks, "Pass '.' or ','."),
		.debit_sign = parse_debit_sign(fcinfo, 5),
		.zone = arg_time_zone(fcinfo, 6),
		.check_balances = arg_bool(fcinfo, 7, "check_balances"),
		.returns_periods = returns_periods,
	};
	NullableDatum columns = arg_body(fcinfo, 1, "columns");

	parse_options(&statement.options, columns.isnull ? NULL : DatumGetJsonbP(columns.value));
	statement.text = decode_file(arg_required(fcinfo, 0, "file"), arg_encoding(fcinfo, 2));
	start_result(&statement, fcinfo);

	/* CSV precedes MT940, or a payer's message in a quoted cell could be read as an MT940 file. */
	if (!read_camt(&statement) && !read_csv(&statement) && !read_mt940(&statement))
		reject_layout(&statement);
}

static void
read_file(FunctionCallInfo fcinfo, bool returns_periods)
{
	char *function_name = returns_periods ? "read_statement_periods" : "read_statement";
	ErrorContextCallback context = {error_context_stack, add_error_context, function_name};

	error_context_stack = &context;
	parse_file(fcinfo, returns_periods);
	error_context_stack = context.previous;
}

IDEM_FUNCTION(read_statement, 8)
{
	read_file(fcinfo, false);
	return (Datum) 0;
}

IDEM_FUNCTION(read_statement_periods, 8)
{
	read_file(fcinfo, true);
	return (Datum) 0;
}

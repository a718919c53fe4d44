/*-------------------------------------------------------------------------
 *
 * options.c
 *	  Parses the "columns" argument of read_statement(), and formats amended ones for hints.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_collation_d.h"
#include "mb/pg_wchar.h"
#include "utils/builtins.h"
#include "utils/formatting.h"

#include "call/errors.h"
#include "reconcile/options.h"
#include "util/compat.h"

#define MAX_POSITION 10000
#define MAX_FILE_COLUMNS 1000
#define MAX_SUGGESTED_PATTERN_BYTES 200

static const char *const column_keys[NCOLUMNS] = {
	[CSV_AT] = "at",
	[CSV_AMOUNT] = "amount",
	[CSV_DEBIT] = "debit",
	[CSV_CREDIT] = "credit",
	[CSV_FEE] = "fee",
	[CSV_BALANCE] = "balance",
	[CSV_DIRECTION] = "direction",
	[CSV_CURRENCY] = "currency",
	[CSV_REFERENCE] = "reference",
	[CSV_BATCH] = "batch",
	[CSV_DETAIL] = "detail",
	[CSV_ID] = "id",
	[CSV_STATUS] = "status",
	[CSV_ACCOUNT] = "account",
};

/* Returns the column that has this key in a mapping, or NCOLUMNS. */
Column
lookup_column(const char *key)
{
	Column column = 0;

	while (column < NCOLUMNS && strcmp(column_keys[column], key) != 0)
		column++;
	return column;
}

/* Returns a header name in lower case, without spaces or underscores. */
char *
fold_name(const char *name)
{
	char *narrow = pstrdup(name);
	char *folded;
	char *end;

	narrow_characters(narrow);
	end = folded = str_tolower(narrow, strlen(narrow), DEFAULT_COLLATION_OID);
	for (const char *c = skip_spaces(folded); *c != '\0'; c = skip_spaces(c + 1))
		if (*c != '_')
			*end++ = *c;
	*end = '\0';
	return folded;
}

static void __attribute__((noreturn))
reject_options(const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid value for argument columns"),
			errdetail("%s", detail),
			errhint("Map at, amount (or debit and credit) and any other columns to header names or "
					"positions, as in {\"at\": \"Date\", \"amount\": \"Net\", \"id\": 1}."));
}

static void __attribute__((noreturn))
reject_member(const char *key, const char *expected)
{
	reject_options(psprintf("The value of \"%s\" must be %s.", key, expected));
}

/* Returns the text of a string or number, and NULL for any other value. */
static char *
get_scalar_text(const JsonbValue *value)
{
	if (value->type == jbvNumeric)
		return numeric_normalize(value->val.numeric);
	return value->type == jbvString ? pnstrdup(value->val.string.val, value->val.string.len) : NULL;
}

static bool
is_object(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsObject(value->val.binary.data);
}

static bool
is_array(const JsonbValue *value)
{
	return value->type == jbvBinary && JsonContainerIsArray(value->val.binary.data);
}

/* Returns the elements of an array.  Any other value is a list of one. */
static List *
get_elements(JsonbValue *value)
{
	List *elements = NIL;

	if (!is_array(value))
		return list_make1(value);
	for (uint32 i = 0; i < JsonContainerSize(value->val.binary.data); i++)
		elements = lappend(elements, getIthJsonbValueFromContainer(value->val.binary.data, i));
	return elements;
}

/* Returns the key of an object's next member and sets *value, or returns NULL at the end. */
static char *
get_next_member(JsonbIterator **iterator, JsonbValue *value)
{
	JsonbIteratorToken token;
	JsonbValue key;

	while ((token = JsonbIteratorNext(iterator, &key, true)) == WJB_BEGIN_OBJECT)
		;
	if (token != WJB_KEY)
		return NULL;
	JsonbIteratorNext(iterator, value, true);
	return get_scalar_text(&key);
}

static FileColumn *
add_file_column(Options *options, const char *key, const char *text, bool is_position)
{
	FileColumn *ref = palloc0(sizeof(FileColumn));
	int position = 0;
	bool valid = text != NULL;

	if (valid && is_position)
	{
		parse_digits(&text, 9, &position);
		valid = *text == '\0' && position >= 1 && position <= MAX_POSITION;
	}
	else if (valid)
	{
		ref->name = text;
		ref->folded_name = fold_name(text);
		valid = *ref->folded_name != '\0';
	}
	if (!valid)
		reject_member(key, psprintf("a header name, or a position from 1 to %d", MAX_POSITION));
	if (list_length(options->file_columns) >= MAX_FILE_COLUMNS)
		reject_options(psprintf("The value has more than %d references to columns.", MAX_FILE_COLUMNS));

	ref->required = true;
	ref->index = position - 1;
	options->file_columns = lappend(options->file_columns, ref);
	return ref;
}

static FileColumn *
parse_file_column(Options *options, const char *key, const JsonbValue *value)
{
	return add_file_column(options, key, get_scalar_text(value), value->type == jbvNumeric);
}

/* The reader converts full-width characters in some cells, so each pattern has both forms. */
static List *
parse_patterns(const char *key, JsonbValue *value)
{
	List *patterns = NIL;
	ListCell *lc;

	foreach(lc, get_elements(value))
	{
		char *pattern = get_scalar_text(lfirst(lc));
		char *narrow;

		if (pattern == NULL)
			reject_member(key, "a string, or an array of strings");
		pattern = trim(pattern);
		narrow = pstrdup(pattern);
		narrow_characters(narrow);
		patterns = lappend(patterns, pattern);
		if (strcmp(narrow, pattern) != 0)
			patterns = lappend(patterns, narrow);
	}
	return patterns;
}

static Filter *
parse_filter(Options *options, const char *key, JsonbValue *value)
{
	static const char expected[] = "an object of columns and their values, or an array of those";
	Filter *filter = NIL;
	ListCell *lc;

	foreach(lc, get_elements(value))
	{
		JsonbValue *object = lfirst(lc);
		List *predicates = NIL;
		JsonbIterator *iterator;
		JsonbValue member;

		if (!is_object(object) || JsonContainerSize(object->val.binary.data) == 0)
			reject_member(key, expected);
		iterator = JsonbIteratorInit(object->val.binary.data);
		for (char *name; (name = get_next_member(&iterator, &member)) != NULL;)
		{
			Predicate *predicate = palloc(sizeof(Predicate));
			bool is_position = name[strspn(name, "0123456789")] == '\0';

			predicate->column = add_file_column(options, key, name, is_position);
			predicate->patterns = parse_patterns(name, &member);
			predicates = lappend(predicates, predicate);
		}
		filter = lappend(filter, predicates);
	}
	if (filter == NIL)
		reject_member(key, expected);
	return filter;
}

static Sign
parse_sign(const char *key, const char *text)
{
	if (text == NULL || (strcmp(text, "+") != 0 && strcmp(text, "-") != 0))
		reject_member(key, "\"+\" or \"-\"");
	return *text == '+' ? SIGN_PLUS : SIGN_MINUS;
}

static void
parse_last_month(Calendar *calendar, const char *key, const char *text)
{
	if (text == NULL || parse_digits(&text, 4, &calendar->last_year) != 4 || !skip_word(&text, "-") ||
		parse_digits(&text, 2, &calendar->last_month) != 2 || *text != '\0' ||
		calendar->last_year < 1000 || !make_julian_day(calendar->last_year, calendar->last_month, 1))
		reject_member(key, "a year and month, such as \"2026-03\"");
}

static void
parse_mapping(Options *options, const char *key, JsonbValue *value)
{
	Column column = lookup_column(key);
	ListCell *lc;

	if (column == NCOLUMNS)
		reject_options(psprintf("The key %s is unknown.", excerpt(key)));

	if (value->type == jbvNull && column > CSV_CREDIT)
		options->disabled[column] = true;
	else if (column != CSV_ID || !is_array(value))
		options->columns[column] = parse_file_column(options, key, value);
	else
		foreach(lc, get_elements(value))
			options->id_columns =
				lappend(options->id_columns, parse_file_column(options, key, lfirst(lc)));
}

static void
parse_member(Options *options, const char *key, JsonbValue *value)
{
	const char *text = get_scalar_text(value);

	if (strcmp(key, "include") == 0)
		options->include = parse_filter(options, key, value);
	else if (strcmp(key, "exclude") == 0)
		options->exclude = parse_filter(options, key, value);
	else if (strcmp(key, "payments") == 0)
		options->payments = parse_filter(options, key, value);
	else if (strcmp(key, "debit_values") == 0)
		options->debit_values = parse_patterns(key, value);
	else if (strcmp(key, "credit_values") == 0)
		options->credit_values = parse_patterns(key, value);
	else if (strcmp(key, "currency_codes") == 0)
		options->currency_codes = parse_patterns(key, value);
	else if (strcmp(key, "credit_sign") == 0)
		options->credit_sign = parse_sign(key, text);
	else if (strcmp(key, "balance_sign") == 0)
		options->balance_sign = parse_sign(key, text);
	else if (strcmp(key, "last_month") == 0)
		parse_last_month(&options->calendar, key, text);
	else if (strcmp(key, "era") != 0)
		parse_mapping(options, key, value);
	else if (text == NULL || (options->calendar.era_offset = parse_era(&text)) == 0 || *text != '\0')
		reject_member(key, "\"reiwa\", \"heisei\" or \"showa\"");
}

/* Maps each remaining key to a header of the same name.  "id" is left out: it would change ids. */
static void
add_default_mapping(Options *options)
{
	for (Column column = 0; column < NCOLUMNS; column++)
	{
		const char *key = column_keys[column];

		if (column == CSV_ID || options->columns[column] != NULL || options->disabled[column])
			continue;
		options->columns[column] = add_file_column(options, key, key, false);
		options->columns[column]->required = false;
	}
}

/* json may be NULL.  Raises 22023 if it is malformed. */
void
parse_options(Options *options, Jsonb *json)
{
	FileColumn **columns = options->columns;

	*options = (Options){.json = json};
	if (json != NULL)
	{
		JsonbIterator *iterator = JsonbIteratorInit(&json->root);
		JsonbValue value;

		if (!JB_ROOT_IS_OBJECT(json))
			reject_options("The value is not a JSON object.");
		for (char *key; (key = get_next_member(&iterator, &value)) != NULL;)
			parse_member(options, key, &value);
	}

	options->default_mapping =
		!columns[CSV_AT] && !columns[CSV_AMOUNT] && !columns[CSV_DEBIT] && !columns[CSV_CREDIT];
	if (options->default_mapping)
		add_default_mapping(options);
	else if (!columns[CSV_AT])
		reject_options("The key \"at\" is missing.");
	else if (!columns[CSV_DEBIT] != !columns[CSV_CREDIT] || !columns[CSV_AMOUNT] == !columns[CSV_DEBIT])
		reject_options("Either \"amount\", or both \"debit\" and \"credit\", are required.");
	else if (columns[CSV_DIRECTION] && !columns[CSV_AMOUNT])
		reject_options("The key \"direction\" requires \"amount\".");
}

/* Ignores spaces and the case of ASCII letters.  A final "*" matches any suffix. */
static bool
matches_pattern(const char *pattern, const char *text)
{
	for (;; pattern++, text++)
	{
		pattern = skip_spaces(pattern);
		text = skip_spaces(text);
		if (pattern[0] == '*' && pattern[1] == '\0')
			return true;
		if (pg_ascii_tolower(*pattern) != pg_ascii_tolower(*text))
			return false;
		if (*pattern == '\0')
			return true;
	}
}

bool
matches_any_pattern(const List *patterns, const char *text)
{
	ListCell *lc;

	foreach(lc, patterns)
		if (matches_pattern(lfirst(lc), text))
			return true;
	return false;
}

/* Returns a pattern that matches the text, as a JSON string of limited length. */
char *
format_pattern(const char *text)
{
	int length = pg_mbcliplen(text, (int) strlen(text), MAX_SUGGESTED_PATTERN_BYTES);

	return quoted_cstring(text[length] == '\0' ? text : psprintf("%s*", pnstrdup(text, length)));
}

static Datum
parse_json(const char *json)
{
	return DirectFunctionCall1(jsonb_in, CStringGetDatum(json));
}

static char *
format_json(Datum json)
{
	return DatumGetCString(DirectFunctionCall1(jsonb_out, json));
}

static JsonbValue *
get_member(const Options *options, const char *key)
{
	if (options->json == NULL)
		return NULL;
	return getKeyJsonValueFromContainer(&options->json->root, key, (int) strlen(key), NULL);
}

/* Returns the caller's whole "columns" argument as SQL, with one member set to a JSON value. */
char *
suggest_option(const Options *options, const char *key, const char *json)
{
	Datum result = parse_json(psprintf("{\"%s\": %s}", key, json));

	if (options->json != NULL)
		result = DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(options->json), result);
	return psprintf("columns => %s", quote_literal_cstr(format_json(result)));
}

/* The same, but appends JSON values, separated by commas, to those that the member has. */
char *
suggest_element(const Options *options, const char *key, const char *json)
{
	Datum array = parse_json(psprintf("[%s]", json));
	JsonbValue *existing = get_member(options, key);

	if (existing != NULL)
		array = DirectFunctionCall2(jsonb_concat, JsonbPGetDatum(JsonbValueToJsonb(existing)), array);
	return suggest_option(options, key, format_json(array));
}

/* The same, but sets a predicate in every alternative of "include".  Both arguments are JSON. */
char *
suggest_restriction(const Options *options, const char *column_key, const char *pattern)
{
	const char *predicate = psprintf("{%s: %s}", column_key, pattern);
	JsonbValue *include = get_member(options, "include");
	StringInfoData array;
	ListCell *lc;

	if (include == NULL)
		return suggest_option(options, "include", predicate);

	initStringInfo(&array);
	foreach(lc, get_elements(include))
	{
		Datum alternative = JsonbPGetDatum(JsonbValueToJsonb(lfirst(lc)));

		alternative = DirectFunctionCall2(jsonb_concat, alternative, parse_json(predicate));
		appendStringInfo(&array, "%s%s", array.len > 0 ? ", " : "", format_json(alternative));
	}
	return suggest_option(options, "include", psprintf("[%s]", array.data));
}

/*-------------------------------------------------------------------------
 *
 * options.h
 *	  The "columns" argument of read_statement(): a column mapping, row filters and formats.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_OPTIONS_H
#define IDEM_OPTIONS_H

#include "nodes/pg_list.h"
#include "utils/jsonb.h"

#include "reconcile/scan.h"

/* The sign with which a file writes an ordinary debit, credit or balance. */
typedef enum Sign
{
	SIGN_MINUS = -1,
	SIGN_UNSPECIFIED = 0,
	SIGN_PLUS = 1,
} Sign;

typedef enum Column
{
	/* The reader parses these. */
	CSV_AT,
	CSV_AMOUNT,
	CSV_DEBIT,
	CSV_CREDIT,
	CSV_FEE,
	CSV_BALANCE,
	CSV_DIRECTION,
	CSV_CURRENCY,

	/* These are text. */
	CSV_REFERENCE,
	CSV_BATCH,
	CSV_DETAIL,
	CSV_ID,
	CSV_STATUS,
	CSV_ACCOUNT,
	NCOLUMNS,
} Column;

/* A column of the file, by header name or by position. */
typedef struct FileColumn
{
	const char *name; /* NULL if it is given by position */
	const char *folded_name;
	bool required; /* the caller named it, so the header must have it */
	int index;	   /* from 0; -1 if the current header lacks it */
} FileColumn;

/* True for a row whose cell matches one of the patterns. */
typedef struct Predicate
{
	FileColumn *column;
	List *patterns;
} Predicate;

/* A list of alternatives, each a list of Predicates that must all be true. */
typedef List Filter;

typedef struct Options
{
	Jsonb *json;		  /* the argument, or NULL */
	bool default_mapping; /* it maps neither the date nor an amount */

	FileColumn *columns[NCOLUMNS]; /* NULL if not mapped */
	bool disabled[NCOLUMNS];	   /* mapped to null */
	List *id_columns;			   /* FileColumns that are added to the digest of an id */
	List *file_columns;			   /* every FileColumn */

	Filter *include;
	Filter *exclude;
	Filter *payments;

	List *debit_values;
	List *credit_values;
	List *currency_codes;
	Sign credit_sign;
	Sign balance_sign;
	Calendar calendar;
} Options;

extern void parse_options(Options *options, Jsonb *json);
extern Column lookup_column(const char *key);
extern char *fold_name(const char *name);
extern bool matches_any_pattern(const List *patterns, const char *text);
extern char *format_pattern(const char *text);
extern char *suggest_option(const Options *options, const char *key, const char *json);
extern char *suggest_element(const Options *options, const char *key, const char *json);
extern char *suggest_restriction(const Options *options, const char *column_key, const char *pattern);

#endif /* IDEM_OPTIONS_H */

/*-------------------------------------------------------------------------
 *
 * csv.h
 *	  The state of reading a CSV statement.
 *
 * A value is read in the one way that the file and the arguments allow.  Otherwise the
 * error names the line, the readings and the argument that decides.
 *
 * 	csv.c			the two passes over the rows
 * 	csv_formats.c	the order of dates, and the decimal mark
 * 	csv_signs.c		debits and credits
 * 	csv_select.c	row filters, statuses, and hints that amend the filters
 * 	csv_summary.c	rows that are not payments: notes, totals and balances
 * 	csv_sums.c		totals and balances that only arithmetic reveals
 * 	csv_balance.c	the running balance, and each account's period
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_CSV_H
#define IDEM_CSV_H

#include "utils/hsearch.h"

#include "reconcile/csv_columns.h"
#include "reconcile/words.h"

/* A cell that an error will cite, if later rows do not explain it. */
typedef struct Evidence
{
	int line;	 /* 0 if there is none */
	char *label; /* of its column, under the header that applied then */
	char *value;
} Evidence;

/* A format that the values of some columns narrow down. */
typedef struct Format
{
	int possible; /* as bits */
	bool given;	  /* by the caller */

	/* The first value that two formats read differently, indexed by their bits. */
	Evidence ambiguities[ANY_ORDER];
} Format;

/* What the first pass saw in a column that is not mapped. */
typedef struct DirectionEvidence
{
	bool has_debit;
	bool has_credit;
	bool has_other_text;
	bool has_negative_debit; /* a word for "debit" beside a negative amount */
	Evidence conflict;		 /* a direction that contradicts its row's amount */
} DirectionEvidence;

/* Rows that may or may not be payments.  They are reported together, at the end. */
typedef struct Unresolved
{
	Evidence first;
	const char *cause;
	const char *advice; /* ends the hint, and applies to the first row */
	List *conditions;	/* JSON objects for "exclude"; NIL if there is no such row */
} Unresolved;

typedef struct Csv
{
	Statement *statement;
	const Options *options;
	MemoryContext context;
	Format orders;
	Format marks;

	/* The current pass */
	bool converting;
	Layout layout;
	Rows rows;
	int header_count;
	int first_width;
	bool first_crowded;

	/* Set by the first pass */
	int last_line; /* of a row with a date and an amount */
	int row_count; /* of such rows */
	WrittenDate first_date;
	int first_day_last_line;
	int balance_count;	/* of those rows that have a running balance */
	int negative_count; /* of the amounts in a lone amount column */
	int unsigned_count;
	Evidence unsigned_amount;
	Evidence marked_credit;
	DirectionEvidence *directions; /* for each cell */

	/* Set by the second pass */
	int payment_count;
	Numeric sums[NCOLUMNS]; /* that of CSV_AMOUNT is net, even with debits and credits */
	Unresolved unresolved;
	struct Summary *summary;
	struct SumChecks *sum_checks;
	HTAB *accounts;
	List *account_list;
} Csv;

/* The values of a row that has a date and an amount.  The first pass leaves numerics NULL. */
typedef struct Payment
{
	Booking booking;
	Numeric balance;
} Payment;

static inline const char *
get_cell(const Csv *csv, Column column)
{
	return row_cell(&csv->rows, csv->layout.indexes[column]);
}

static inline bool
has_column(const Csv *csv, Column column)
{
	return csv->layout.indexes[column] >= 0;
}

/* Did the caller map the column, as opposed to the default mapping? */
static inline bool
is_mapped_explicitly(const Csv *csv, Column column)
{
	return csv->options->columns[column] != NULL && csv->options->columns[column]->required;
}

/* Statements put a dash where there is no amount. */
static inline bool
is_empty(const char *text)
{
	return text[0] == '\0' || strcmp(text, "-") == 0;
}

/* csv.c */
extern void reject_cell(const Csv *csv, Column column, const char *cause, const char *hint)
	__attribute__((noreturn));
extern void record_evidence(const Csv *csv, Evidence *evidence, int index);

/* csv_formats.c */
extern int get_date_order(Csv *csv, const WrittenDate *date);
extern bool read_amount(Csv *csv, Column column, WrittenAmount *amount);
extern void resolve_formats(Csv *csv);

/* csv_signs.c */
extern Direction get_direction(const Csv *csv, const char *text);
extern bool is_negated(const Csv *csv, Column column, const WrittenAmount *amount);
extern void check_sign(Csv *csv, Column column, const WrittenAmount *amount);
extern void check_unmapped_directions(const Csv *csv);
extern void check_unsigned_amounts(const Csv *csv);

/* csv_select.c */
extern bool is_included(const Csv *csv);
extern bool is_excluded(const Csv *csv);
extern bool is_declared_payment(const Csv *csv);
extern bool filters_on_column(const Filter *filter, int index);
extern bool check_status(Csv *csv);
extern char *format_condition(const Csv *csv, int index, int other_index);
extern char *suggest_exclusion(const Csv *csv, const char *conditions);
extern void add_unresolved_row(Csv *csv, Unresolved *unresolved, const char *cause, int index,
							   const char *condition, const char *advice);
extern void reject_unresolved_rows(const Csv *csv, const Unresolved *unresolved);

/* csv_summary.c */
extern void start_summary(Csv *csv);
extern int find_amount_index(const Csv *csv);
extern bool read_dated_summary(Csv *csv, Numeric amount);
extern void read_incomplete_row(Csv *csv, bool dated);
extern Balances finish_summary(Csv *csv);

/* csv_sums.c */
extern void start_sum_checks(Csv *csv);
extern void add_to_sum_checks(Csv *csv, Numeric amount);
extern void finish_sum_checks(const Csv *csv);

/* csv_balance.c */
extern void add_to_account(Csv *csv, const Payment *payment);
extern void restart_running_balance(Csv *csv);
extern void finish_accounts(Csv *csv, const Balances *stated_balances);

#endif /* IDEM_CSV_H */

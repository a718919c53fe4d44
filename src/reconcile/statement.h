/*-------------------------------------------------------------------------
 *
 * statement.h
 *	  What read_statement() shares with the reader of each format.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_STATEMENT_H
#define IDEM_STATEMENT_H

#include "reconcile/options.h"

#define INCOMPLETE_FILE_HINT \
	"Lines may be missing, so export the statement again. " \
	"To read the file anyway, pass check_balances => false."

typedef struct Statement
{
	/*
	 * In the database's encoding, without a byte order mark.  Lines end in a line feed.
	 * Readers may modify it.
	 */
	char *text;

	/* The caller's arguments.  An unspecified format has all its bits set. */
	Options options;
	int orders;
	int marks;
	Sign debit_sign;
	pg_tz *zone;
	bool check_balances;
	bool returns_periods; /* the function is read_statement_periods() */

	/* Private to statement.c and accounts.c */
	FunctionCallInfo fcinfo;
	MemoryContext context;
	MemoryContext per_booking;
	struct seen_hash *seen;
	List *accounts; /* the first few distinct names */
	bool has_selected_account;
} Statement;

/* A line of the result.  Any text may be NULL or empty. */
typedef struct Booking
{
	WrittenDate date;
	int order;
	Numeric amount;
	Numeric fee;
	const char *reference;
	const char *currency;
	const char *batch;
	const char *detail;

	/* These only distinguish it from other bookings, in the digest of its id. */
	const char *account;
	const char *bank_reference;
} Booking;

/* A statement's balances, either of which may be unknown, and the sum of its lines. */
typedef struct Balances
{
	Numeric opening;
	Numeric sum;
	Numeric closing;
} Balances;

/* An inclusive range of Julian days.  It is empty while both are 0. */
typedef struct DayRange
{
	int first;
	int last;
} DayRange;

/* A row of read_statement_periods(). */
typedef struct StatementPeriod
{
	const char *account;
	const char *currency;
	DayRange days;
	Numeric opening_balance;
	Numeric closing_balance;
} StatementPeriod;

/* Extends the range to contain the day, unless that is 0. */
static inline void
extend_day_range(DayRange *range, int day)
{
	if (day == 0)
		return;
	range->first = range->first == 0 ? day : Min(range->first, day);
	range->last = Max(range->last, day);
}

/* statement.c */
extern void start_result(Statement *statement, FunctionCallInfo fcinfo);
extern void reserve_bookings(Statement *statement, int line_count);
extern void add_booking(Statement *statement, const Booking *booking);
extern bool add_booking_with_id(Statement *statement, const Booking *booking, const char *id);
extern void add_period(Statement *statement, const StatementPeriod *period);
extern void add_to_sum(Numeric *sum, Numeric amount, MemoryContext context);
extern void store_amount(Numeric *target, Numeric amount, MemoryContext context);
extern Numeric negate_amount(Numeric amount);
extern bool same_amount(Numeric a, Numeric b);
extern char *show_amount(Numeric amount);
extern bool do_balances_add_up(const Balances *balances);
extern void check_balances(const Statement *statement, const Balances *balances, const char *where);
extern void reject_line(int line, const char *cause, const char *value, const char *hint)
	__attribute__((noreturn));

/* accounts.c */
extern void record_account(Statement *statement, const char *account);
extern bool select_account(Statement *statement, const char *account);
extern void check_single_account(const Statement *statement, const char *column_key);
extern void check_account_selection(const Statement *statement);

/* unsupported.c */
extern void reject_format(int sqlstate, const char *format, const char *hint)
	__attribute__((noreturn));
extern void reject_unsupported_format(const char *bytes, int length);

/* Each reader returns false, having added nothing, if the file is not in its format. */
extern bool read_camt(Statement *statement);
extern bool read_csv(Statement *statement);
extern bool read_mt940(Statement *statement);

#endif /* IDEM_STATEMENT_H */

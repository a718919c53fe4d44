/*-------------------------------------------------------------------------
 *
 * csv_balance.c
 *	  Checks the running balance of a CSV statement, and computes each account's period.
 *
 * In a file that lists the oldest payment first, each balance minus the sum of the amounts
 * so far is the opening balance.  With the newest first, each balance plus the sum of the
 * amounts above it is the closing balance.  So each way to read the column has an invariant,
 * and a reading is eliminated at the first row that changes its value.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/hashfn.h"
#include "utils/fmgrprotos.h"

#include "reconcile/csv.h"
#include "util/compat.h"

#define MAX_ACCOUNTS 10000

/* A reading is a combination of these bits. */
#define READING_NEWEST_FIRST 1
#define READING_DEDUCTS_FEES 2
#define READING_INVERTED 4 /* a debit raises the balance; tracked only for the error's hint */
#define READING_COUNT 8

typedef struct Reading
{
	Numeric first_invariant;
	Numeric invariant; /* since the last restart */

	/* The row that eliminated the reading; failed_line is 0 if none has. */
	int failed_line;
	Numeric actual_balance;
	Numeric expected_balance;
} Reading;

/* The rows of one account in one currency. */
typedef struct Account
{
	uint64 hash; /* of the name and the currency; must be first */
	StatementPeriod period;
	int first_row_day;
	int last_row_day;

	Numeric sums[2]; /* of the amounts so far, and of the amounts less their fees */
	bool restart;	 /* the next balance need not follow from the previous one */
	int header_count;
	Reading readings[READING_COUNT];
} Account;

static Account *
lookup_account(Csv *csv, HASHACTION action)
{
	const char *name = get_cell(csv, CSV_ACCOUNT);
	const char *currency = get_cell(csv, CSV_CURRENCY);
	uint64 hash = hash_bytes_extended((const unsigned char *) name, (int) strlen(name), 0);
	MemoryContext caller;
	Account *account;
	bool found;

	if (csv->accounts == NULL)
	{
		HASHCTL control = {.keysize = sizeof(uint64), .entrysize = sizeof(Account), .hcxt = csv->context};

		csv->accounts = hash_create("idem accounts", 8, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	}
	hash = hash_bytes_extended((const unsigned char *) currency, (int) strlen(currency), hash);
	account = hash_search(csv->accounts, &hash, action, &found);
	if (found || action == HASH_FIND)
		return account;

	if (list_length(csv->account_list) >= MAX_ACCOUNTS)
		reject_line(csv->rows.line,
					psprintf("has more than %d combinations of account and currency above it", MAX_ACCOUNTS),
					NULL,
					"Check the mapping of \"account\" and \"currency\".");
	caller = MemoryContextSwitchTo(csv->context);
	*account = (Account){.hash = hash, .period = {pstrdup(name), pstrdup(currency)}};
	account->sums[0] = int64_to_numeric(0);
	account->sums[1] = int64_to_numeric(0);
	csv->account_list = lappend(csv->account_list, account);
	MemoryContextSwitchTo(caller);
	record_account(csv->statement, name);
	return account;
}

/* Call this for a row that has a balance but is not selected, since it may have moved money. */
void
restart_running_balance(Csv *csv)
{
	Account *account = lookup_account(csv, HASH_FIND);

	if (account != NULL)
		account->restart = true;
}

/* Checks the row's balance against the readings with this order, given the sums so far. */
static void
check_readings(const Csv *csv, Account *account, int order, Numeric balance)
{
	for (int bits = order; bits < READING_COUNT; bits += 2)
	{
		Reading *reading = &account->readings[bits];
		bool deducts_fees = (bits & READING_DEDUCTS_FEES) != 0;
		bool adds = (order == READING_NEWEST_FIRST) != ((bits & READING_INVERTED) != 0);
		Numeric invariant;

		if (reading->failed_line != 0 || (deducts_fees && !has_column(csv, CSV_FEE)))
			continue;
		invariant = (adds ? numeric_add_safe : numeric_sub_safe)(balance, account->sums[deducts_fees], NULL);

		if (reading->first_invariant == NULL)
			store_amount(&reading->first_invariant, invariant, csv->context);
		if (reading->invariant == NULL || account->restart)
			store_amount(&reading->invariant, invariant, csv->context);
		else if (!same_amount(invariant, reading->invariant))
		{
			Numeric excess = numeric_sub_safe(invariant, reading->invariant, NULL);

			reading->failed_line = csv->rows.line;
			store_amount(&reading->actual_balance, balance, csv->context);
			store_amount(&reading->expected_balance, numeric_sub_safe(balance, excess, NULL), csv->context);
		}
	}
}

/* Adds a row to its account.  The amount is NULL for a row that has only a balance. */
void
add_to_account(Csv *csv, const Payment *payment)
{
	const Booking *booking = &payment->booking;
	Account *account = lookup_account(csv, HASH_ENTER);
	int day = booking->date.days[booking->order];

	extend_day_range(&account->period.days, day);
	account->first_row_day = account->first_row_day ? account->first_row_day : day;
	account->last_row_day = day;
	if (!has_column(csv, CSV_BALANCE))
		return;

	/* A repeated header may start another file, which need not continue this one. */
	account->restart |= account->header_count != csv->header_count;
	account->header_count = csv->header_count;

	if (payment->balance != NULL)
		check_readings(csv, account, READING_NEWEST_FIRST, payment->balance);
	if (booking->amount != NULL)
		add_to_sum(&account->sums[0], booking->amount, csv->context);
	if (booking->amount != NULL && has_column(csv, CSV_FEE))
		add_to_sum(&account->sums[1], booking->amount, csv->context);
	if (booking->fee != NULL)
	{
		Datum fee = DirectFunctionCall1(numeric_abs, NumericGetDatum(booking->fee));

		add_to_sum(&account->sums[1], negate_amount(DatumGetNumeric(fee)), csv->context);
	}
	if (payment->balance != NULL)
	{
		check_readings(csv, account, 0, payment->balance);
		account->restart = false;
	}
}

/*
 * Returns the bits of the reading that held for the most rows, among those that the dates
 * allow.  "inverted" is 0 or READING_INVERTED.
 */
static int
choose_reading(const Account *account, int inverted)
{
	int order = account->first_row_day > account->last_row_day ? READING_NEWEST_FIRST : 0;
	int best = inverted | order;

	for (int bits = inverted; bits < inverted + READING_INVERTED; bits++)
	{
		const Reading *reading = &account->readings[bits];
		int best_line = account->readings[best].failed_line;

		/* Equal amounts fit the opposite order with the opposite sign, so the dates decide. */
		if ((bits & READING_NEWEST_FIRST) != order && account->first_row_day != account->last_row_day &&
			account->readings[bits ^ READING_NEWEST_FIRST ^ READING_INVERTED].failed_line == 0)
			continue;
		if (reading->invariant != NULL && best_line != 0 &&
			(reading->failed_line == 0 || reading->failed_line > best_line))
			best = bits;
	}
	return best;
}

static void
reject_running_balance(const Csv *csv, const Account *account, const Reading *reading)
{
	const Options *options = csv->options;
	const char *hint = "A line may be missing, or a sign or fee may be mapped incorrectly. "
					   "Skip a row that is not a payment with \"exclude\" in columns. "
					   "To read the file anyway, pass check_balances => false.";

	if (account->readings[choose_reading(account, READING_INVERTED)].failed_line == 0)
	{
		const char *sign = options->balance_sign == SIGN_MINUS ? "\"+\"" : "\"-\"";

		hint = psprintf("The balance moves against the amounts. If it is a debt, as on a card, pass %s.",
						suggest_option(options, "balance_sign", sign));
		if (has_column(csv, CSV_AMOUNT) && !has_column(csv, CSV_DIRECTION))
			hint = psprintf("%s If the amounts have the wrong sign, pass debit_sign => '%c'.",
							hint,
							csv->statement->debit_sign == SIGN_PLUS ? '-' : '+');
	}
	ereport(ERROR,
			errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("the running balance does not add up in line %d of the statement", reading->failed_line),
			errdetail("The balance is %s, and the previous balance and the amounts give %s.",
					  show_amount(reading->actual_balance),
					  show_amount(reading->expected_balance)),
			errhint("%s", hint));
}

/* Sets the period's balances from the running balance, or raises an error if it is inconsistent. */
static void
finish_running_balance(const Csv *csv, Account *account)
{
	int bits = choose_reading(account, 0);
	const Reading *reading = &account->readings[bits];
	Numeric sum = account->sums[(bits & READING_DEDUCTS_FEES) != 0];
	StatementPeriod *period = &account->period;

	if (reading->failed_line != 0 && csv->statement->check_balances)
		reject_running_balance(csv, account, reading);
	if (reading->failed_line != 0 || reading->invariant == NULL)
		return;

	if (bits & READING_NEWEST_FIRST)
	{
		period->opening_balance = numeric_sub_safe(reading->invariant, sum, NULL);
		period->closing_balance = reading->first_invariant;
	}
	else
	{
		period->opening_balance = reading->first_invariant;
		period->closing_balance = numeric_add_safe(reading->invariant, sum, NULL);
	}
}

/* Checks each account, and adds its period.  stated_balances come from the summary rows. */
void
finish_accounts(Csv *csv, const Balances *stated_balances)
{
	int index = csv->layout.indexes[CSV_ACCOUNT];
	ListCell *lc;

	if (index >= 0 && !filters_on_column(csv->options->include, index))
		check_single_account(csv->statement, format_column_key(&csv->layout, index));

	foreach(lc, csv->account_list)
	{
		Account *account = lfirst(lc);

		if (list_length(csv->account_list) == 1)
		{
			account->period.opening_balance = stated_balances->opening;
			account->period.closing_balance = stated_balances->closing;
		}
		finish_running_balance(csv, account);
		add_period(csv->statement, &account->period);
	}
}

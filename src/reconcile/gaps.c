/*-------------------------------------------------------------------------
 *
 * gaps.c
 *	  Finds the times that an account's statements do not cover.
 *
 * Dates alone cannot tell: a bank issues no statement for a day without payments, and
 * MT940 dates an opening balance with the day of the previous, perhaps missing, statement.
 * So where two statements have balances, those decide whether one continues the other.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "utils/rel.h"

#include "call/args.h"
#include "call/errors.h"
#include "reconcile/report.h"
#include "util/compat.h"

/* The columns of the query, from 0. */
enum
{
	PERIOD_SINCE,
	PERIOD_UNTIL,
	PERIOD_OPENING,
	PERIOD_CLOSING,
	PERIOD_ACCOUNT,
	PERIOD_COLUMN_COUNT,
};

/* The statements that have been added so far, in order of time. */
typedef struct Chain
{
	Coverage *coverage;
	List *closing_balances; /* of those that end at coverage->until; there can be several pages */
	const text *account;
} Chain;

static bool
has_closing_balance(const Chain *chain, Datum balance)
{
	ListCell *lc;

	foreach(lc, chain->closing_balances)
		if (DatumGetBool(DirectFunctionCall2(numeric_eq, PointerGetDatum(lfirst(lc)), balance)))
			return true;
	return false;
}

static TimestampTz
add_days(TimestampTz time, int days)
{
	return TIMESTAMP_NOT_FINITE(time) ? time : time + days * USECS_PER_DAY;
}

/* Records a gap if a statement that starts at or after the end of the chain does not continue it. */
static void
check_continuity(Chain *chain, TimestampTz since, NullableDatum opening)
{
	Coverage *coverage = chain->coverage;
	bool comparable = !opening.isnull && chain->closing_balances != NIL;
	bool continues = comparable && has_closing_balance(chain, opening.value);
	CoverageGap *gap;

	/* An account that is swept every night has equal balances around any gap. */
	if (continues && DatumGetBool(DirectFunctionCall2(numeric_eq, opening.value, NumericGetDatum(int64_to_numeric(0)))))
		comparable = false;
	if (comparable ? continues : since == coverage->until)
		return;

	/* If the balances differ, the missing lines can also be on the days next to the gap. */
	gap = palloc(sizeof(CoverageGap));
	gap->since = add_days(coverage->until, comparable ? -1 : 0);
	gap->until = add_days(since, comparable ? 1 : 0);
	coverage->gaps = lappend(coverage->gaps, gap);
}

static void
check_account(Chain *chain, Relation periods, NullableDatum value)
{
	const text *account = value.isnull ? NULL : DatumGetTextPP(value.value);

	if (account != NULL && chain->account != NULL && !same_bytes(account, chain->account))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("relation \"%s\" has the periods of more than one account", RelationGetRelationName(periods)),
				errdetail("Column \"account\" has %s and %s.", quoted(chain->account), quoted(account)),
				errhint("Pass a view that selects the account to reconcile."));
	chain->account = chain->account ? chain->account : account;
}

static void
add_statement(Chain *chain, const NullableDatum *row, bool is_first)
{
	Coverage *coverage = chain->coverage;
	TimestampTz since = DatumGetTimestampTz(row[PERIOD_SINCE].value);
	TimestampTz until = DatumGetTimestampTz(row[PERIOD_UNTIL].value);

	if (is_first)
		coverage->since = since;
	else if (since >= coverage->until)
		check_continuity(chain, since, row[PERIOD_OPENING]);

	if (until > coverage->until)
	{
		coverage->until = until;
		chain->closing_balances = NIL;
	}
	if (until == coverage->until && !row[PERIOD_CLOSING].isnull)
		chain->closing_balances = lappend(chain->closing_balances, DatumGetPointer(row[PERIOD_CLOSING].value));
}

/* Reads the relation with the caller's privileges.  Rows without both times cover nothing. */
Coverage *
read_coverage(Relation periods)
{
	MemoryContext caller = CurrentMemoryContext;
	Chain chain = {.coverage = palloc(sizeof(Coverage))};
	char *query = psprintf("SELECT %s, %s, %s, %s, %s FROM %s"
						   " WHERE since OPERATOR(pg_catalog.<) until ORDER BY 1, 2, 3, 4",
						   format_column(periods, "since", TIMESTAMPTZOID, true),
						   format_column(periods, "until", TIMESTAMPTZOID, true),
						   format_column(periods, "opening_balance", NUMERICOID, false),
						   format_column(periods, "closing_balance", NUMERICOID, false),
						   format_column(periods, "account", TEXTOID, false),
						   format_relation(periods));

	*chain.coverage = (Coverage){.since = DT_NOEND, .until = DT_NOBEGIN};
	SPI_connect();
	if (SPI_execute(query, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute failed");

	MemoryContextSwitchTo(caller);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		NullableDatum row[PERIOD_COLUMN_COUNT];

		CHECK_FOR_INTERRUPTS();
		for (int j = 0; j < PERIOD_COLUMN_COUNT; j++)
			row[j].value = SPI_getbinval(SPI_tuptable->vals[i], SPI_tuptable->tupdesc, j + 1, &row[j].isnull);
		check_account(&chain, periods, row[PERIOD_ACCOUNT]);
		add_statement(&chain, row, i == 0);
	}
	SPI_finish();
	return chain.coverage;
}

/* Returns the first gap that ends after the given time, or NULL. */
const CoverageGap *
find_next_gap(const Coverage *coverage, TimestampTz time)
{
	int low = 0;
	int high = list_length(coverage->gaps);

	while (low < high)
	{
		int middle = low + (high - low) / 2;

		if (((const CoverageGap *) list_nth(coverage->gaps, middle))->until > time)
			high = middle;
		else
			low = middle + 1;
	}
	return low < list_length(coverage->gaps) ? list_nth(coverage->gaps, low) : NULL;
}

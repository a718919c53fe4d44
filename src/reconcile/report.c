/*-------------------------------------------------------------------------
 *
 * report.c
 *	  Decides the outcomes of reconcile(), and adds the rows that belong in the period.
 *
 * People pay again when they read "missing_theirs", so that outcome comes last.  It requires
 * that they lack the reference, and that their statements cover the line's whole grace.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/errors.h"
#include "call/result.h"
#include "reconcile/report.h"
#include "reconcile/scan.h"
#include "util/compat.h"

/* An outcome and its detail.  The first difference is the outcome, and the detail has them all. */
typedef struct Outcome
{
	const char *name;
	const char *detail;
} Outcome;

/* A line without a time is in every period. */
static bool
is_in_period(const Report *report, const Line *line)
{
	return line != NULL &&
		   (!line->dated || (line->at >= report->period.since && line->at < report->period.until));
}

static TimestampTz
get_end_of_grace(const Report *report, TimestampTz at)
{
	return shift_by_grace(&report->period, at, timestamptz_pl_interval);
}

static NullableDatum
get_field_value(const Line *line, Field field)
{
	return line ? POINTER_VALUE(line_field(line, field)) : NULL_VALUE;
}

static NullableDatum
get_time_value(const Line *line)
{
	return line && line->dated ? TIME_VALUE(line->at) : NULL_VALUE;
}

static char *
format_number(const struct varlena *number)
{
	return number ? DatumGetCString(DirectFunctionCall1(numeric_out, PointerGetDatum(number))) : "null";
}

static char *
format_field(const Line *line, Field field)
{
	struct varlena *value = line_field(line, field);

	return value == NULL || field == FIELD_AMOUNT || field == FIELD_FEE ? format_number(value) : quoted(value);
}

char *
format_time(TimestampTz time)
{
	return DatumGetCString(DirectFunctionCall1(timestamptz_out, TimestampTzGetDatum(time)));
}

char *
describe_batch(const Line *line)
{
	return psprintf("batch %s", format_field(line, FIELD_BATCH));
}

/* Names a line in another line's detail: by its id, or else by its reference. */
char *
describe_line(const Line *line)
{
	const char *side = line->side == OURS ? "our" : "their";

	if (line_field(line, FIELD_ID) != NULL)
		return psprintf("%s line %s", side, format_field(line, FIELD_ID));
	return psprintf("%s line with reference %s", side, format_field(line, FIELD_REFERENCE));
}

/* Applies a numeric operator.  Returns NULL if an operand is NULL. */
static struct varlena *
apply_operator(PGFunction operator, const struct varlena * a, const struct varlena *b)
{
	if (a == NULL || b == NULL)
		return NULL;
	return (struct varlena *) DatumGetPointer(DirectFunctionCall2(operator, PointerGetDatum(a), PointerGetDatum(b)));
}

/*
 * Returns a line with the sums of these lines of one side, and the other values of the last
 * that has a time.  The fees of a batch are deducted from its amount.  Reorders the lines.
 */
Line *
make_total(Line **lines, int line_count)
{
	struct varlena *amount = (struct varlena *) int64_to_numeric(0);
	struct varlena *fees = NULL;
	struct varlena *values[NFIELDS];
	const Line *last;

	Assert(line_count > 0);
	sort_by_time(lines, line_count);
	last = lines[0];
	for (int i = 0; i < line_count; i++)
	{
		struct varlena *fee = line_field(lines[i], FIELD_FEE);

		amount = apply_operator(numeric_add, amount, line_field(lines[i], FIELD_AMOUNT));
		if (fee != NULL)
			fees = fees ? apply_operator(numeric_add, fees, fee) : fee;
		if (lines[i]->dated)
			last = lines[i];
	}

	for (Field field = 0; field < NFIELDS; field++)
		values[field] = line_field(last, field);
	values[FIELD_AMOUNT] = fees && is_in_batch(last) ? apply_operator(numeric_sub, amount, fees) : amount;
	values[FIELD_FEE] = is_in_batch(last) ? NULL : fees;
	return make_line(last->side, get_time_value(last), values);
}

static void
add_row(const Report *report, const Pair *pair, const char *outcome, const char *detail)
{
	const Line *ours = pair->lines[OURS];
	const Line *theirs = pair->lines[THEIRS];

	result_add_row(report->fcinfo,
				   STRING_VALUE(outcome),
				   get_field_value(ours ? ours : theirs, FIELD_REFERENCE),
				   get_field_value(ours, FIELD_AMOUNT),
				   get_field_value(theirs, FIELD_AMOUNT),
				   get_time_value(ours),
				   get_time_value(theirs),
				   get_field_value(ours, FIELD_ID),
				   get_field_value(theirs, FIELD_ID),
				   detail ? STRING_VALUE(detail) : NULL_VALUE);
}

/* Adds a row for each pair that has a line in the period. */
void
report_pairs(const Report *report, const Match *match, const char *outcome, const char *detail)
{
	detail = join_details(match->description, detail);
	for (int i = 0; i < match->pair_count; i++)
	{
		const Pair *pair = &match->pairs[i];

		CHECK_FOR_INTERRUPTS();
		if (is_in_period(report, pair->lines[OURS]) || is_in_period(report, pair->lines[THEIRS]))
			add_row(report, pair, outcome, detail);
	}
}

/* Adds the row of an unpaired line, or of each member of a batch, if it is in the period or carried. */
static void
report_single(const Report *report, Line *line, bool carried, const char *outcome, const char *detail)
{
	Line **lines = is_in_batch(line) ? report->members : &line;
	int line_count = is_in_batch(line) ? report->member_count : 1;

	if (is_in_batch(line))
		detail = join_details(describe_batch(line), detail);
	for (int i = 0; i < line_count; i++)
	{
		Pair pair = {{NULL, NULL}};

		CHECK_FOR_INTERRUPTS();
		pair.lines[line->side] = lines[i];
		if (carried || is_in_period(report, lines[i]))
			add_row(report, &pair, outcome, detail);
	}
}

static void
add_difference(Outcome *outcome, const char *name, const char *detail)
{
	if (outcome->detail == NULL)
		outcome->name = name;
	outcome->detail = join_details(outcome->detail, detail);
}

static char *
describe_difference(const Pair *pair, Field field)
{
	return psprintf("%s: ours %s, theirs %s",
					field_name(field),
					format_field(pair->lines[OURS], field),
					format_field(pair->lines[THEIRS], field));
}

/* The currency and the status must agree in every pair. */
static void
compare_texts(Outcome *outcome, const Match *match, Field field, const char *name)
{
	for (int i = 0; i < match->pair_count; i++)
	{
		const Pair *pair = &match->pairs[i];

		if (compare_field(pair->lines[OURS], pair->lines[THEIRS], field) != 0)
		{
			add_difference(outcome, name, describe_difference(pair, field));
			return;
		}
	}
}

/* An amount that is NULL or NaN matches nothing. */
static void
compare_amounts(Outcome *outcome, const Match *match)
{
	Line *const *totals = match->totals.lines;
	struct varlena *amount = line_field(totals[OURS], FIELD_AMOUNT);
	struct varlena *excess;
	const char *detail;

	if (amount != NULL && !numeric_is_nan((Numeric) amount) &&
		compare_field(totals[OURS], totals[THEIRS], FIELD_AMOUNT) == 0)
		return;

	detail = describe_difference(&match->totals, FIELD_AMOUNT);
	excess = apply_operator(numeric_sub, line_field(totals[THEIRS], FIELD_AMOUNT), amount);
	if (excess != NULL && match->description != NULL)
		detail = psprintf("%s, difference %s", detail, format_number(excess));

	for (int side = THEIRS; side >= OURS && excess != NULL; side--)
	{
		struct varlena *fee = line_field(totals[side], FIELD_FEE);

		if (fee != NULL && !numeric_is_nan((Numeric) fee) && compare_magnitudes(fee, excess) == 0)
		{
			detail = psprintf("%s; %s fee of %s explains the difference",
							  detail,
							  side == OURS ? "our" : "their",
							  format_number(fee));
			break;
		}
	}
	add_difference(outcome, "amount_mismatch", detail);
}

/* Processors write a fee with either sign.  A NULL fee is unknown, and is not compared. */
static void
compare_fees(Outcome *outcome, const Pair *totals)
{
	struct varlena *our_fee = line_field(totals->lines[OURS], FIELD_FEE);
	struct varlena *their_fee = line_field(totals->lines[THEIRS], FIELD_FEE);

	if (our_fee != NULL && their_fee != NULL && compare_magnitudes(our_fee, their_fee) != 0)
		add_difference(outcome, "fee_mismatch", describe_difference(totals, FIELD_FEE));
}

static void
compare_times(Outcome *outcome, const Report *report, const Line *ours, const Line *theirs)
{
	if (ours->dated && theirs->dated && time_between(ours, theirs) > report->min_grace &&
		Max(ours->at, theirs->at) > get_end_of_grace(report, Min(ours->at, theirs->at)))
		add_difference(outcome,
					   "date_mismatch",
					   psprintf("at: theirs is %s by more than grace",
								ours->at < theirs->at ? "later" : "earlier"));
}

static const char *
get_return_outcome(const Line *return_line)
{
	return return_line->partial_return ? "partially_returned" : "returned";
}

static char *
describe_return(const Line *return_line)
{
	return psprintf("%s returns %s", describe_line(return_line), format_field(return_line, FIELD_AMOUNT));
}

void
report_match(const Report *report, const Match *match)
{
	Outcome outcome = {"matched", NULL};

	if (match->returned != NULL)
		add_difference(&outcome, get_return_outcome(match->returned), describe_return(match->returned));
	compare_texts(&outcome, match, FIELD_CURRENCY, "currency_mismatch");
	compare_amounts(&outcome, match);
	compare_texts(&outcome, match, FIELD_STATUS, "status_mismatch");
	compare_fees(&outcome, &match->totals);
	if (!match->manual)
		compare_times(&outcome, report, match->totals.lines[OURS], match->totals.lines[THEIRS]);
	report_pairs(report, match, outcome.name, outcome.detail);
}

/* Reports their unpaired line that is a return, or that was returned. */
void
report_return(const Report *report, Line *line)
{
	if (line->is_return)
		report_single(report,
					  line,
					  false,
					  get_return_outcome(line),
					  psprintf("reverses %s", describe_line(line->reversal)));
	else
		report_single(report, line, false, "returned", describe_return(line->reversal));
}

void
report_duplicate(const Report *report, Line *line)
{
	const char *outcome = line->side == OURS ? "duplicate_ours" : "duplicate_theirs";

	report_single(report, line, false, outcome, "another line has this reference");
}

/* Our line from before the period is carried into it if it may still have been in transit. */
static bool
is_carried(const Report *report, const Line *line)
{
	return line->side == OURS && !is_blank(line_key(line)) &&
		   line->at >= report->period.carry_from && line->at < report->period.until;
}

bool
is_unmatched_line_reported(const Report *report, const Line *line)
{
	return is_in_period(report, line) || is_carried(report, line);
}

/* Classifies our line that has a key, but no partner. */
static Outcome
classify_open_line(const Report *report, const Line *line)
{
	const Period *period = &report->period;
	const Coverage *coverage = report->coverage;
	TimestampTz end_of_grace = get_end_of_grace(report, line->at);
	const CoverageGap *gap = NULL;
	const char *warning = NULL;

	if (coverage != NULL && line->at < coverage->since)
		return (Outcome){"in_transit", "no statement covers its time"};

	/* The bank may have booked it before our time, as well as after. */
	if (coverage != NULL)
		gap = find_next_gap(coverage, shift_by_grace(period, line->at, timestamptz_mi_interval));
	if (gap != NULL)
		warning = psprintf("statements are missing between %s and %s",
						   format_time(gap->since),
						   format_time(gap->until));
	if (gap != NULL && gap->since <= end_of_grace)
		return (Outcome){"in_transit", warning};

	if (!TIMESTAMP_IS_NOEND(period->reach) && period->reach <= end_of_grace)
		return (Outcome){"in_transit", line->dated ? NULL : "it has no time"};
	if (line->at < period->since)
		warning = join_details("was in transit, and never arrived", warning);
	return (Outcome){"missing_theirs", warning};
}

/* Reports a line that has no partner and is not a duplicate.  suggestion may be NULL. */
void
report_unmatched_line(const Report *report, Line *line, const char *suggestion)
{
	Outcome outcome = {"missing_ours", NULL};

	if (is_blank(line_key(line)))
		outcome = (Outcome){"no_reference", line->side == OURS ? "our line" : "their line"};
	else if (line->side == OURS)
		outcome = classify_open_line(report, line);
	report_single(report, line, is_carried(report, line), outcome.name, join_details(outcome.detail, suggestion));
}

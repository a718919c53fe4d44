/*-------------------------------------------------------------------------
 *
 * reconcile.c
 *	  Compares our records with a bank's statement.
 *
 * 	sides.c		reads the lines of both sides
 * 	spool.c		groups them by key
 * 	pair.c		pairs the lines of a group
 * 	returns.c	finds their lines that reverse another
 * 	matches.c	applies manual matches
 * 	gaps.c		finds the times that no statement covers
 * 	suggest.c	suggests partners for unmatched lines
 * 	report.c	decides each outcome, and adds the rows
 *
 * This file runs those steps for each group.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/lsyscache.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "reconcile/report.h"
#include "util/compat.h"

static void
receive_keyless_line(Line **lines, int line_count, void *report)
{
	Assert(line_count == 1);
	defer_unmatched_line(report, lines[0]);
}

/* Replaces the members of the group's batch, if it has one, with their total.  Returns the new count. */
static int
fold_batch(Report *report, Line **lines, int line_count)
{
	int kept_count = 0;

	report->member_count = 0;
	for (int i = 0; i < line_count; i++)
	{
		if (!is_in_batch(lines[i]))
		{
			lines[kept_count++] = lines[i];
			continue;
		}
		if (report->member_count == 0)
			report->members = palloc(line_count * sizeof(Line *));
		report->members[report->member_count++] = lines[i];
	}
	if (report->member_count > 0)
		lines[kept_count++] = make_total(report->members, report->member_count);
	return kept_count;
}

/* Reports our line, or each member of our batch, with its partner. */
static void
report_pair(const Report *report, Line *ours)
{
	Pair pair = {{ours, ours->partner}};
	Match match = {.pairs = &pair, .pair_count = 1, .totals = pair, .returned = ours->partner->reversal};

	if (is_in_batch(ours))
	{
		match.pair_count = report->member_count;
		match.pairs = palloc(match.pair_count * sizeof(Pair));
		match.description = describe_batch(ours);
		for (int i = 0; i < match.pair_count; i++)
			match.pairs[i] = (Pair){{report->members[i], ours->partner}};
	}
	report_match(report, &match);
}

/*
 * Reports the group as one match, and returns true, if one side has a single line and the
 * other side's lines are parts of it: installments, or the legs of a posting.
 */
static bool
report_parts(const Report *report, Line **lines, int line_count)
{
	Line **sides[2] = {palloc(line_count * sizeof(Line *)), palloc(line_count * sizeof(Line *))};
	int counts[2] = {0, 0};
	int sign = get_amount_sign(lines[0]);
	Match match = {0};
	Side split_side;

	for (int i = 0; i < line_count; i++)
	{
		if (lines[i]->manual || is_in_batch(lines[i]) || sign == 0 || get_amount_sign(lines[i]) != sign ||
			compare_field(lines[i], lines[0], FIELD_CURRENCY) != 0 ||
			compare_field(lines[i], lines[0], FIELD_STATUS) != 0)
			return false;
		sides[lines[i]->side][counts[lines[i]->side]++] = lines[i];
	}
	if (Min(counts[OURS], counts[THEIRS]) != 1)
		return false;

	for (Side side = OURS; side <= THEIRS; side++)
		match.totals.lines[side] = make_total(sides[side], counts[side]);
	if (compare_field(match.totals.lines[OURS], match.totals.lines[THEIRS], FIELD_AMOUNT) != 0)
		return false;

	split_side = counts[OURS] > 1 ? OURS : THEIRS;
	match.pair_count = counts[split_side];
	match.pairs = palloc(match.pair_count * sizeof(Pair));
	match.description =
		psprintf("sum of %d of %s lines", match.pair_count, split_side == OURS ? "our" : "their");
	for (int i = 0; i < match.pair_count; i++)
		for (Side side = OURS; side <= THEIRS; side++)
			match.pairs[i].lines[side] = sides[side][side == split_side ? i : 0];
	report_match(report, &match);
	return true;
}

static void
report_group(Line **lines, int line_count, void *arg)
{
	Report *report = arg;
	bool has_key[2] = {false, false}; /* on a line that is paired, or earlier */
	int single_count = 0;

	line_count = fold_batch(report, lines, line_count);
	if (line_count > 2 && report_parts(report, lines, line_count))
		return;
	pair_lines(lines, line_count);

	for (int i = 0; i < line_count; i++)
	{
		Line *line = lines[i];

		if (line->manual && line->reversal != NULL)
			record_manual_return(report->matches, line);
		else if (line->partner != NULL && line->side == OURS)
			report_pair(report, line);
		else if (line->partner == NULL && line->reversal != NULL)
			report_return(report, line);

		if (line->manual || line->partner != NULL)
			has_key[line->side] = true;
		else if (line->reversal == NULL)
			lines[single_count++] = line;
	}

	if (single_count > 1)
		sort_by_time(lines, single_count);
	for (int i = 0; i < single_count; i++)
	{
		if (has_key[lines[i]->side])
			report_duplicate(report, lines[i]);
		else
			defer_unmatched_line(report, lines[i]);
		has_key[lines[i]->side] = true;
	}
}

/* "periods" and "matches" may be NULL.  The other arguments are those of reconcile(). */
static void
reconcile_sides(FunctionCallInfo fcinfo, Relation periods, Relation matches)
{
	Relation ours = arg_relation(fcinfo, 0, "ours");
	Relation theirs = arg_relation(fcinfo, 1, "theirs");
	Report report = {.fcinfo = fcinfo};
	Period *period = &report.period;
	Spool *spool;

	period->since = DatumGetTimestampTz(arg_required(fcinfo, 2, "since"));
	period->until = DatumGetTimestampTz(arg_required(fcinfo, 3, "until"));
	report.min_grace = arg_delay(fcinfo, 4, "grace") / 2;
	period->grace = PG_GETARG_DATUM(4);
	period->complete_until = fcinfo->args[5];
	if (period->since >= period->until)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("until must be later than since in idem.%s()", get_func_name(fcinfo->flinfo->fn_oid)),
				errdetail("since is %s and until is %s.", format_time(period->since), format_time(period->until)),
				errhint("The period excludes until. For one day, pass the start of the next day."));

	result_start_set(fcinfo);
	report.coverage = periods ? read_coverage(periods) : NULL;
	report.matches = matches ? read_manual_matches(matches, ours, theirs) : NULL;
	report.unmatched = spool_create(FIELD_AMOUNT);
	spool = read_sides(ours, theirs, period, report.matches, receive_keyless_line, &report);
	relation_close(ours, NoLock);
	relation_close(theirs, NoLock);
	if (report.coverage != NULL && period->complete_until.isnull)
		period->reach = report.coverage->until;

	spool_drain(spool, report_group, &report);
	spool_drain(report.unmatched, report_with_suggestions, &report);
	if (report.matches != NULL)
		report_manual_matches(&report);
}

IDEM_FUNCTION(reconcile, 6)
{
	reconcile_sides(fcinfo, NULL, NULL);
	return (Datum) 0;
}

IDEM_FUNCTION(reconcile_account, 8)
{
	Relation periods = PG_ARGISNULL(6) ? NULL : arg_relation(fcinfo, 6, "periods");
	Relation matches = PG_ARGISNULL(7) ? NULL : arg_relation(fcinfo, 7, "matches");

	reconcile_sides(fcinfo, periods, matches);
	if (periods != NULL)
		relation_close(periods, NoLock);
	if (matches != NULL)
		relation_close(matches, NoLock);
	return (Datum) 0;
}

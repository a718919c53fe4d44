/*-------------------------------------------------------------------------
 *
 * report.h
 *	  The result of reconcile(), and the steps that add rows to it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_REPORT_H
#define IDEM_REPORT_H

#include "reconcile/lines.h"

/* A time that no statement covers.  It excludes "until". */
typedef struct CoverageGap
{
	TimestampTz since;
	TimestampTz until;
} CoverageGap;

/* The time that their statements cover. */
typedef struct Coverage
{
	TimestampTz since;
	TimestampTz until;
	List *gaps; /* between those two, in order of time */
} Coverage;

typedef struct Report
{
	FunctionCallInfo fcinfo;
	Period period;
	uint64 min_grace;		/* microseconds that are within grace in any calendar */
	Coverage *coverage;		/* NULL unless the caller passed periods */
	ManualMatches *matches; /* NULL unless the caller passed matches */
	Spool *unmatched;		/* grouped by amount, for suggestions */

	/* The lines of the current group's batch.  Their total is paired instead. */
	Line **members;
	int member_count;
} Report;

/* The lines of one row, by Side.  Either may be NULL. */
typedef struct Pair
{
	Line *lines[2];
} Pair;

/* Lines that share one outcome.  Each pair is a row. */
typedef struct Match
{
	Pair *pairs;
	int pair_count;
	Pair totals;			 /* the sum of each side */
	const char *description; /* NULL for two single lines */
	const Line *returned;	 /* their line that reverses one of these, or NULL */
	bool manual;
} Match;

/* report.c */
extern Line *make_total(Line **lines, int line_count);
extern char *format_time(TimestampTz time);
extern char *describe_batch(const Line *line);
extern char *describe_line(const Line *line);
extern bool is_unmatched_line_reported(const Report *report, const Line *line);
extern void report_pairs(const Report *report, const Match *match, const char *outcome, const char *detail);
extern void report_match(const Report *report, const Match *match);
extern void report_return(const Report *report, Line *line);
extern void report_duplicate(const Report *report, Line *line);
extern void report_unmatched_line(const Report *report, Line *line, const char *suggestion);

/* suggest.c */
extern void defer_unmatched_line(Report *report, Line *line);
extern void report_with_suggestions(Line **lines, int line_count, void *report);

/* gaps.c */
extern Coverage *read_coverage(Relation periods);
extern const CoverageGap *find_next_gap(const Coverage *coverage, TimestampTz time);

/* matches.c */
extern void report_manual_matches(const Report *report);

#endif /* IDEM_REPORT_H */

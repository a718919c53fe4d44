/*-------------------------------------------------------------------------
 *
 * pair.c
 *	  Pairs our lines with theirs, within a group.
 *
 * Lines that agree in most are paired first, and among those the two that are
 * nearest in time, again and again.  Nothing here knows the period, or depends on
 * the order of reading, so a line has the same partner in every report.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/pairingheap.h"
#include "miscadmin.h"
#include "utils/numeric.h"

#include "reconcile/lines.h"
#include "util/compat.h"

#define ALIKE(field) (1 << (field))

#define ALIKE_SIGN (1 << NFIELDS)

/*
 * The fields that must agree in each round.  Lines that agree in them are "alike".  Returns
 * are set aside before FIRST_LOOSE_ROUND, which could pair a payment with one.
 */
static const int rounds[] = {
	ALIKE(FIELD_CURRENCY) | ALIKE(FIELD_AMOUNT) | ALIKE(FIELD_STATUS),
	ALIKE(FIELD_CURRENCY) | ALIKE(FIELD_AMOUNT),
	ALIKE(FIELD_CURRENCY) | ALIKE_SIGN,
	ALIKE(FIELD_CURRENCY),
	ALIKE(FIELD_AMOUNT),
	0,
};
#define FIRST_LOOSE_ROUND 3

/* Returns -1 or 1, and 0 for an amount that is zero, NULL or NaN. */
int
get_amount_sign(const Line *line)
{
	Numeric amount = (Numeric) line_field(line, FIELD_AMOUNT);
	Numeric zero;
	int order;

	if (amount == NULL || numeric_is_nan(amount))
		return 0;
	zero = int64_to_numeric(0);
	order = DatumGetInt32(DirectFunctionCall2(numeric_cmp, NumericGetDatum(amount), NumericGetDatum(zero)));
	pfree(zero);
	return (order > 0) - (order < 0);
}

/* Compares the absolute values of two numerics. */
int
compare_magnitudes(const struct varlena *a, const struct varlena *b)
{
	Datum x = DirectFunctionCall1(numeric_abs, PointerGetDatum(a));
	Datum y = DirectFunctionCall1(numeric_abs, PointerGetDatum(b));
	int order = DatumGetInt32(DirectFunctionCall2(numeric_cmp, x, y));

	pfree(DatumGetPointer(x));
	pfree(DatumGetPointer(y));
	return order;
}

/* Amounts by value and the rest as bytes, in no useful order.  NULL equals only NULL. */
int
compare_field(const Line *a, const Line *b, Field field)
{
	const struct varlena *x = line_field(a, field);
	const struct varlena *y = line_field(b, field);

	if (x == NULL || y == NULL)
		return (x != NULL) - (y != NULL);
	if (field == FIELD_AMOUNT || field == FIELD_FEE)
		return DatumGetInt32(DirectFunctionCall2(numeric_cmp, PointerGetDatum(x), PointerGetDatum(y)));
	if (VARSIZE(x) != VARSIZE(y))
		return VARSIZE(x) < VARSIZE(y) ? -1 : 1;
	return memcmp(x, y, VARSIZE(x));
}

static int
compare_fields(const Line *a, const Line *b, int fields)
{
	int order = 0;

	for (Field field = 0; field < NFIELDS && order == 0; field++)
		if (fields & ALIKE(field))
			order = compare_field(a, b, field);
	return order == 0 && (fields & ALIKE_SIGN) ? get_amount_sign(a) - get_amount_sign(b) : order;
}

/* By the given fields, then by time, and then so that the order of reading does not matter. */
static int
compare_lines(const void *left, const void *right, void *fields)
{
	const Line *a = *(Line *const *) left;
	const Line *b = *(Line *const *) right;
	int order = compare_fields(a, b, *(int *) fields);

	CHECK_FOR_INTERRUPTS();
	if (order != 0)
		return order;
	if (a->at != b->at)
		return a->at < b->at ? -1 : 1;
	if (a->side != b->side)
		return a->side - b->side;
	order = compare_field(a, b, FIELD_ID);
	return order != 0 ? order : compare_fields(a, b, ~ALIKE_SIGN);
}

/* A total order that does not depend on the order of reading. */
int
compare_by_time(const Line *a, const Line *b)
{
	return compare_lines(&a, &b, &(int){0});
}

static void
sort_lines(Line **lines, int nlines, int fields)
{
	qsort_arg(lines, nlines, sizeof(Line *), compare_lines, &fields);
}

void
sort_by_time(Line **lines, int nlines)
{
	sort_lines(lines, nlines, 0);
}

static void
pair(Line *a, Line *b)
{
	Assert(a->side != b->side && a->partner == NULL && b->partner == NULL);
	a->partner = b;
	b->partner = a;
}

/*
 * A "moment" is the unpaired lines that one side has at one time.  The moments of
 * alike lines form a list in order of time, in which the nearest two of different
 * sides are always neighbours.
 */
typedef struct Moment
{
	Line **lines;
	int nlines;
	struct Moment *previous;
	struct Moment *next;
} Moment;

/* Two moments of different sides that became neighbours.  Either may have run out of lines since. */
typedef struct Gap
{
	pairingheap_node node; /* must be first */
	uint64 width;
	Moment *earlier;
	Moment *later;
} Gap;

/* The heap gives the narrowest gap first, and the earliest among equals. */
static int
compare_gaps(const pairingheap_node *left, const pairingheap_node *right, void *arg)
{
	const Gap *a = (const Gap *) left;
	const Gap *b = (const Gap *) right;

	if (a->width != b->width)
		return a->width < b->width ? 1 : -1;
	return (a->earlier < b->earlier) - (a->earlier > b->earlier);
}

static void
link_moments(pairingheap *gaps, Moment *earlier, Moment *later)
{
	Gap *gap;

	if (earlier != NULL)
		earlier->next = later;
	if (later != NULL)
		later->previous = earlier;
	if (earlier == NULL || later == NULL || earlier->lines[0]->side == later->lines[0]->side)
		return;

	gap = palloc(sizeof(Gap));
	*gap = (Gap){.width = time_between(earlier->lines[0], later->lines[0]), .earlier = earlier, .later = later};
	pairingheap_add(gaps, &gap->node);
}

/* Pairs alike lines, which are sorted by time, until one side has none left. */
static void
pair_nearest(Line **lines, int nlines)
{
	pairingheap gaps = {.ph_compare = compare_gaps};
	Moment *moments = MemoryContextAllocHuge(CurrentMemoryContext, nlines * sizeof(Moment));
	Moment *last = NULL;

	for (int i = 0, n = 0; i < nlines; i++)
	{
		if (last == NULL || lines[i]->at != last->lines[0]->at || lines[i]->side != last->lines[0]->side)
		{
			moments[n] = (Moment){.lines = &lines[i]};
			link_moments(&gaps, last, &moments[n]);
			last = &moments[n++];
		}
		last->nlines++;
	}

	while (!pairingheap_is_empty(&gaps))
	{
		Gap *gap = (Gap *) pairingheap_remove_first(&gaps);
		Moment *a = gap->earlier;
		Moment *b = gap->later;

		CHECK_FOR_INTERRUPTS();
		pfree(gap);
		if (a->nlines == 0 || b->nlines == 0)
			continue;
		Assert(a->next == b && b->previous == a);
		for (; a->nlines > 0 && b->nlines > 0; a->nlines--, b->nlines--)
			pair(*a->lines++, *b->lines++);
		link_moments(&gaps, a->nlines > 0 ? a : a->previous, b->nlines > 0 ? b : b->next);
	}
	pfree(moments);
}

/* Moves the unpaired lines to the front, and counts them.  Gives 0 unless both sides have some. */
static int
gather_unpaired(Line **lines, int nlines)
{
	int count[2] = {0, 0};

	for (int i = 0; i < nlines; i++)
	{
		Line *line = lines[i];
		int front = count[OURS] + count[THEIRS];

		if (line->partner != NULL || line->manual || line->is_return)
			continue;
		lines[i] = lines[front];
		lines[front] = line;
		count[line->side]++;
	}
	return count[OURS] > 0 && count[THEIRS] > 0 ? count[OURS] + count[THEIRS] : 0;
}

static void
run_round(Line **lines, int line_count, int fields)
{
	line_count = gather_unpaired(lines, line_count);
	sort_lines(lines, line_count, fields);
	for (int start = 0, end = 1; end <= line_count; end++)
	{
		if (end < line_count && compare_fields(lines[start], lines[end], fields) == 0)
			continue;
		pair_nearest(lines + start, end - start);
		start = end;
	}
}

/* Sets the partners and the returns in a group, and reorders it. */
void
pair_lines(Line **lines, int nlines)
{
	/* Nearly every group has one line, or one of each side. */
	if (nlines == 2 && gather_unpaired(lines, nlines) == 2)
		pair(lines[0], lines[1]);
	if (nlines == 1 || (nlines == 2 && lines[0]->partner != NULL))
		return;

	for (size_t round = 0; round < lengthof(rounds); round++)
	{
		if (round == FIRST_LOOSE_ROUND)
			find_returns(lines, nlines);
		run_round(lines, nlines, rounds[round]);
	}
}

/*-------------------------------------------------------------------------
 *
 * returns.c
 *	  Finds their lines that reverse another of their lines with the same reference.
 *
 * Only a line without a partner can be a return.  Once we have recorded a return too, it is
 * paired with our line like any payment, and both sides agree again.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

#include "reconcile/lines.h"
#include "reconcile/words.h"
#include "util/compat.h"

/* What a return may reverse, in order of preference. */
typedef enum Pass
{
	PASS_UNPAIRED, /* a line with the opposite amount and no partner, such as a double charge */
	PASS_PAIRED,   /* a paired line with the opposite amount */
	PASS_PARTIAL,  /* a paired line with the opposite sign and a greater magnitude */
} Pass;

static bool
is_paired(const Line *line)
{
	return line->partner != NULL || line->manual;
}

static int
compare_line_magnitudes(const Line *a, const Line *b)
{
	return compare_magnitudes(line_field(a, FIELD_AMOUNT), line_field(b, FIELD_AMOUNT));
}

/* Returns 0 if one of the lines can reverse the other in this pass, given opposite signs. */
static int
compare_classes(const Line *a, const Line *b, Pass pass)
{
	int order = compare_field(a, b, FIELD_CURRENCY);

	return order != 0 || pass == PASS_PARTIAL ? order : compare_line_magnitudes(a, b);
}

/* By class and time.  At one time, as with dates alone, a paired line precedes its return. */
static int
compare_candidates(const void *left, const void *right, void *pass)
{
	const Line *a = *(Line *const *) left;
	const Line *b = *(Line *const *) right;
	int order = compare_classes(a, b, *(Pass *) pass);

	CHECK_FOR_INTERRUPTS();
	if (order == 0 && a->at == b->at)
		order = (int) is_paired(b) - (int) is_paired(a);
	return order != 0 ? order : compare_by_time(a, b);
}

/* Links each return to the latest earlier line that it can reverse. */
static void
link_returns(Line **lines, int line_count, Pass pass)
{
	List *originals[2] = {NIL, NIL}; /* stacks of debits and of credits */

	qsort_arg(lines, line_count, sizeof(Line *), compare_candidates, &pass);
	for (int i = 0; i < line_count; i++)
	{
		Line *line = lines[i];
		int is_credit = get_amount_sign(line) > 0;
		Line *original;

		if (i > 0 && compare_classes(lines[i - 1], line, pass) != 0)
			originals[0] = originals[1] = NIL;
		if (line->reversal != NULL)
			continue;

		original = !is_paired(line) && originals[!is_credit] ? llast(originals[!is_credit]) : NULL;
		if (original != NULL && (pass != PASS_PARTIAL || compare_line_magnitudes(line, original) < 0))
		{
			line->is_return = true;
			line->partial_return = pass == PASS_PARTIAL;
			line->reversal = original;
			original->reversal = line;
			if (pass != PASS_PARTIAL)
				originals[!is_credit] = list_delete_last(originals[!is_credit]);
		}
		else if (is_paired(line) == (pass != PASS_UNPAIRED))
			originals[is_credit] = lappend(originals[is_credit], line);
	}
}

/* Sets "reversal" in each return of the group, and in the line that it reverses. */
void
find_returns(Line *const *lines, int line_count)
{
	Line **candidates = palloc(line_count * sizeof(Line *));
	int candidate_count = 0;
	bool has_sign[2] = {false, false};

	for (int i = 0; i < line_count; i++)
	{
		struct varlena *status = line_field(lines[i], FIELD_STATUS);
		int sign = lines[i]->side == THEIRS ? get_amount_sign(lines[i]) : 0;

		if (sign == 0 || (status != NULL && is_unbooked_status(text_to_cstring(status))))
			continue;
		candidates[candidate_count++] = lines[i];
		has_sign[sign > 0] = true;
	}

	for (Pass pass = PASS_UNPAIRED; has_sign[0] && has_sign[1] && pass <= PASS_PARTIAL; pass++)
		link_returns(candidates, candidate_count, pass);
	pfree(candidates);
}

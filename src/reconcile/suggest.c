/*-------------------------------------------------------------------------
 *
 * suggest.c
 *	  Suggests a partner for an unmatched line: an unmatched line of the other side, with the
 *	  same amount, if the text of one contains the reference of the other.
 *
 * Unmatched lines are spooled again, by amount.  Thousands may share one amount, so the
 * references of a group are sorted by hash, and each text's substrings are looked up.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

#include "reconcile/report.h"
#include "reconcile/scan.h"
#include "util/compat.h"

#define MAX_REFERENCE_BYTES 255

typedef struct IndexEntry
{
	uint64 hash; /* of the reference */
	Line *line;
} IndexEntry;

/* The references of one side. */
typedef struct ReferenceIndex
{
	IndexEntry *entries;
	int entry_count;
	int max_length;
	bool has_length[MAX_REFERENCE_BYTES + 1];
} ReferenceIndex;

void
defer_unmatched_line(Report *report, Line *line)
{
	if (is_in_batch(line) || get_amount_sign(line) == 0)
		report_unmatched_line(report, line, NULL);
	else if (is_unmatched_line_reported(report, line))
		spool_add(report->unmatched, line);
}

/* One step of FNV-1a, ignoring ASCII case.  Unlike hash_bytes(), it yields the hash of each prefix. */
static uint64
extend_hash(uint64 hash, char c)
{
	return (hash ^ (unsigned char) (is_letter(c) ? c | 0x20 : c)) * UINT64CONST(0x100000001b3);
}

static int
compare_hashes(const void *left, const void *right)
{
	uint64 a = ((const IndexEntry *) left)->hash;
	uint64 b = ((const IndexEntry *) right)->hash;

	return (a > b) - (a < b);
}

/* Indexes the references of one side.  The lines are sorted, so the index is deterministic. */
static void
build_index(ReferenceIndex *index, Line **lines, int line_count, Side side)
{
	*index = (ReferenceIndex){.entries = palloc(line_count * sizeof(IndexEntry))};
	for (int i = 0; i < line_count; i++)
	{
		struct varlena *reference = line_field(lines[i], FIELD_REFERENCE);
		int length = is_blank(reference) ? 0 : (int) VARSIZE_ANY_EXHDR(reference);
		uint64 hash = 0;

		if (lines[i]->side != side || length == 0 || length > MAX_REFERENCE_BYTES)
			continue;
		for (int j = 0; j < length; j++)
			hash = extend_hash(hash, VARDATA(reference)[j]);
		index->entries[index->entry_count++] = (IndexEntry){hash, lines[i]};
		index->max_length = Max(index->max_length, length);
		index->has_length[length] = true;
	}
	qsort(index->entries, index->entry_count, sizeof(IndexEntry), compare_hashes);
}

/* A reference cannot start or end within a word or number: "INV-1" is not in "INV-10". */
static bool
is_boundary(const char *text, int length, int offset)
{
	if (offset == 0 || offset == length)
		return true;
	return !(is_digit(text[offset - 1]) && is_digit(text[offset])) &&
		   !(is_letter(text[offset - 1]) && is_letter(text[offset]));
}

static void
suggest_pair(Line *a, Line *b)
{
	if (compare_field(a, b, FIELD_CURRENCY) != 0)
		return;
	a->partner = a->partner ? a->partner : b;
	b->partner = b->partner ? b->partner : a;
}

/* Suggests the line to each indexed line whose reference occurs in one of its fields. */
static void
search_field(const ReferenceIndex *index, Line *line, Field field)
{
	struct varlena *value = line_field(line, field);
	const char *text = value ? VARDATA(value) : "";
	int length = value ? (int) VARSIZE_ANY_EXHDR(value) : 0;

	for (int start = 0; start < length; start++)
	{
		IndexEntry key = {0};

		if (!is_boundary(text, length, start))
			continue;
		CHECK_FOR_INTERRUPTS();
		for (int end = start + 1; end <= Min(length, start + index->max_length); end++)
		{
			const IndexEntry *entry;

			key.hash = extend_hash(key.hash, text[end - 1]);
			if (!index->has_length[end - start] || !is_boundary(text, length, end))
				continue;
			entry = bsearch(&key, index->entries, index->entry_count, sizeof(IndexEntry), compare_hashes);
			if (entry != NULL)
				suggest_pair(line, entry->line);
		}
	}
}

/* Reports the unmatched lines that have one amount.  "partner" holds each line's suggestion. */
void
report_with_suggestions(Line **lines, int line_count, void *report)
{
	bool has_both_sides = false;

	for (int i = 1; i < line_count; i++)
		has_both_sides |= lines[i]->side != lines[0]->side;
	if (has_both_sides)
		sort_by_time(lines, line_count);

	for (Side side = OURS; has_both_sides && side <= THEIRS; side++)
	{
		ReferenceIndex index;

		build_index(&index, lines, line_count, side);
		for (int i = 0; i < line_count; i++)
		{
			if (lines[i]->side == side)
				continue;
			search_field(&index, lines[i], FIELD_REFERENCE);
			search_field(&index, lines[i], FIELD_DETAIL);
		}
	}

	for (int i = 0; i < line_count; i++)
	{
		const Line *partner = lines[i]->partner;

		report_unmatched_line(report,
							  lines[i],
							  partner ? psprintf("possible match: %s", describe_line(partner)) : NULL);
	}
}

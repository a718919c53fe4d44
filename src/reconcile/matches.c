/*-------------------------------------------------------------------------
 *
 * matches.c
 *	  Applies the matches that a person recorded.
 *
 * Each row of the caller's table links one of our ids to one of theirs.  The lines that are
 * linked, directly or through others, form a component, which is compared by its sums.  They
 * take no part in automatic pairing, but a return can still reverse one of them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "utils/array.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "call/args.h"
#include "call/errors.h"
#include "reconcile/report.h"
#include "util/compat.h"

typedef struct MatchedId MatchedId;

/* A set of linked ids. */
typedef struct Component
{
	List *ids;
	List *links; /* two MatchedIds for each row: ours, then theirs */
	bool needed; /* the report has read one of its lines */
	Line *returned;
} Component;

struct MatchedId
{
	Side side;
	const text *id;
	Component *component;
	Line *line; /* NULL until it is read */
};

typedef struct IdEntry
{
	MatchedId *key;
	char status;
} IdEntry;

#define SH_PREFIX ids
#define SH_ELEMENT_TYPE IdEntry
#define SH_KEY_TYPE MatchedId *
#define SH_KEY key
#define SH_HASH_KEY(table, key) ((uint32) hash_text((key)->id, (key)->side))
#define SH_EQUAL(table, a, b) ((a)->side == (b)->side && same_bytes((a)->id, (b)->id))
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

struct ManualMatches
{
	MemoryContext context;
	const char *relation_name;
	ids_hash *ids;
	List *components; /* one that was merged into another is empty */
};

static MatchedId *
find_id(const ManualMatches *matches, Side side, const text *id)
{
	IdEntry *entry = id ? ids_lookup(matches->ids, &(MatchedId){side, id}) : NULL;

	return entry ? entry->key : NULL;
}

static MatchedId *
add_id(ManualMatches *matches, Side side, const text *id)
{
	MatchedId *matched = find_id(matches, side, id);
	bool found;

	if (matched != NULL)
		return matched;
	matched = palloc(sizeof(MatchedId));
	*matched = (MatchedId){side, id, palloc0(sizeof(Component))};
	matched->component->ids = list_make1(matched);
	matches->components = lappend(matches->components, matched->component);
	ids_insert(matches->ids, matched, &found);
	return matched;
}

/* Merges the smaller component into the larger, so that no id moves more than log(n) times. */
static void
link_ids(MatchedId *ours, MatchedId *theirs)
{
	bool ours_is_larger = list_length(ours->component->ids) >= list_length(theirs->component->ids);
	Component *target = ours_is_larger ? ours->component : theirs->component;
	Component *source = ours_is_larger ? theirs->component : ours->component;
	ListCell *lc;

	if (source != target)
	{
		foreach(lc, source->ids)
			((MatchedId *) lfirst(lc))->component = target;
		target->ids = list_concat(target->ids, source->ids);
		target->links = list_concat(target->links, source->links);
		*source = (Component){0};
	}
	target->links = lappend(lappend(target->links, ours), theirs);
}

static text *
get_linked_id(Relation rel, uint64 row, Side side)
{
	bool isnull;
	Datum id = SPI_getbinval(SPI_tuptable->vals[row], SPI_tuptable->tupdesc, (int) side + 1, &isnull);

	if (isnull)
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("column \"%s\" of relation \"%s\" must not be null",
					   side == OURS ? "our_id" : "their_id",
					   RelationGetRelationName(rel)));
	return DatumGetTextPCopy(id);
}

/* Reads the relation with the caller's privileges. */
ManualMatches *
read_manual_matches(Relation rel, Relation ours, Relation theirs)
{
	ManualMatches *matches = palloc0(sizeof(ManualMatches));
	char *query = psprintf("SELECT DISTINCT %s, %s FROM %s ORDER BY 1, 2",
						   format_column(rel, "our_id", TEXTOID, true),
						   format_column(rel, "their_id", TEXTOID, true),
						   format_relation(rel));

	/* These raise an error if a side has no ids. */
	format_column(ours, "id", TEXTOID, true);
	format_column(theirs, "id", TEXTOID, true);

	matches->context = CurrentMemoryContext;
	matches->relation_name = pstrdup(RelationGetRelationName(rel));
	matches->ids = ids_create(CurrentMemoryContext, 64, NULL);
	SPI_connect();
	if (SPI_execute(query, true, 0) != SPI_OK_SELECT)
		elog(ERROR, "SPI_execute failed");

	MemoryContextSwitchTo(matches->context);
	for (uint64 i = 0; i < SPI_processed; i++)
	{
		MatchedId *our_id = add_id(matches, OURS, get_linked_id(rel, i, OURS));

		CHECK_FOR_INTERRUPTS();
		link_ids(our_id, add_id(matches, THEIRS, get_linked_id(rel, i, THEIRS)));
	}
	SPI_finish();
	return matches;
}

/* Is the id in a manual match?  If "needed" is set, get_needed_ids() will list its component. */
bool
lookup_manual_match(ManualMatches *matches, Side side, const text *id, bool needed)
{
	MatchedId *matched = find_id(matches, side, id);

	if (matched != NULL && needed)
		matched->component->needed = true;
	return matched != NULL;
}

/* Returns a text array of one side's ids in the requested components, or NULL if it is empty. */
NullableDatum
get_needed_ids(const ManualMatches *matches, Side side)
{
	ArrayBuildState *ids = NULL;
	ListCell *component;
	ListCell *lc;

	foreach(component, matches->components)
	{
		foreach(lc, ((const Component *) lfirst(component))->ids)
		{
			const MatchedId *matched = lfirst(lc);

			if (matched->component->needed && matched->side == side)
				ids = accumArrayResult(ids, PointerGetDatum(matched->id), false, TEXTOID, CurrentMemoryContext);
		}
	}
	return ids ? VALUE(makeArrayResult(ids, CurrentMemoryContext)) : NULL_VALUE;
}

static Line *
copy_line(const ManualMatches *matches, const Line *line)
{
	return memcpy(MemoryContextAlloc(matches->context, line->size), line, line->size);
}

/* Stores a copy of a line whose id is in a manual match. */
void
store_manual_line(ManualMatches *matches, const Line *line)
{
	MatchedId *matched = find_id(matches, line->side, line_field(line, FIELD_ID));

	Assert(matched != NULL);
	if (matched->line != NULL)
		ereport(ERROR,
				errcode(ERRCODE_CARDINALITY_VIOLATION),
				errmsg("relation \"%s\" refers to an id that is not unique", matches->relation_name),
				errdetail("More than one row of %s has the id %s.",
						  line->side == OURS ? "ours" : "theirs",
						  quoted(matched->id)));
	matched->line = copy_line(matches, line);
}

/* Records that a return reverses this manually matched line. */
void
record_manual_return(ManualMatches *matches, const Line *line)
{
	Component *component = find_id(matches, line->side, line_field(line, FIELD_ID))->component;

	if (component->returned == NULL || compare_by_time(line->reversal, component->returned) < 0)
		component->returned = copy_line(matches, line->reversal);
}

static void
report_component(const Report *report, const Component *component)
{
	Match match = {.description = "manual match", .returned = component->returned, .manual = true};
	int id_count = list_length(component->ids);
	Line **sides[2] = {palloc(id_count * sizeof(Line *)), palloc(id_count * sizeof(Line *))};
	int counts[2] = {0, 0};
	const MatchedId *absent = NULL;
	ListCell *lc;

	match.pair_count = list_length(component->links) / 2;
	match.pairs = palloc(match.pair_count * sizeof(Pair));
	foreach(lc, component->links)
	{
		const MatchedId *matched = lfirst(lc);

		match.pairs[foreach_current_index(lc) / 2].lines[matched->side] = matched->line;
	}

	foreach(lc, component->ids)
	{
		const MatchedId *matched = lfirst(lc);

		if (matched->line != NULL)
			sides[matched->side][counts[matched->side]++] = matched->line;
		else
			absent = matched;
	}
	if (absent != NULL)
	{
		const char *side = absent->side == OURS ? "our" : "their";

		report_pairs(report,
					 &match,
					 "amount_mismatch",
					 psprintf("%s line %s does not exist", side, quoted(absent->id)));
		return;
	}

	for (Side side = OURS; side <= THEIRS; side++)
		match.totals.lines[side] = make_total(sides[side], counts[side]);
	report_match(report, &match);
}

/* Call this after every group has been reported, so that the returns are known. */
void
report_manual_matches(const Report *report)
{
	MemoryContext per_component =
		AllocSetContextCreate(CurrentMemoryContext, "idem manual match", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(per_component);
	ListCell *lc;

	foreach(lc, report->matches->components)
	{
		if (((const Component *) lfirst(lc))->needed)
			report_component(report, lfirst(lc));
		MemoryContextReset(per_component);
	}
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(per_component);
}

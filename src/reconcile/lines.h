/*-------------------------------------------------------------------------
 *
 * lines.h
 *	  The lines that reconcile() reads, groups by key, and pairs.
 *
 * A line's "key" is what its partner must have too: its batch if it is ours and
 * has one, and otherwise its reference.  A "group" is all lines with one key.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_LINES_H
#define IDEM_LINES_H

#include "utils/relcache.h"

#include "util/value.h"

typedef enum Side
{
	OURS,
	THEIRS,
} Side;

typedef enum Field
{
	FIELD_REFERENCE,
	FIELD_AMOUNT,
	FIELD_ID,
	FIELD_CURRENCY,
	FIELD_STATUS,
	FIELD_BATCH,
	FIELD_FEE,
	FIELD_DETAIL,
	NFIELDS,
} Field;

/* One piece of memory, which can be copied to a file and back. */
typedef struct Line
{
	struct Line *partner;
	struct Line *reversal; /* the line that returns this one, or that this one returns */
	TimestampTz at;		   /* DT_NOEND unless dated */
	uint32 size;
	uint32 hash;			 /* of the key */
	uint32 offsets[NFIELDS]; /* of the values that follow the struct; 0 for NULL */
	uint8 side;
	bool dated : 1;
	bool manual : 1; /* its id is in a manual match */
	bool is_return : 1;
	bool partial_return : 1;
} Line;

/* A text or a numeric, or a null pointer. */
static inline struct varlena *
line_field(const Line *line, Field field)
{
	return line->offsets[field] ? (struct varlena *) ((char *) line + line->offsets[field]) : NULL;
}

static inline struct varlena *
line_key(const Line *line)
{
	return line_field(line, line->offsets[FIELD_BATCH] ? FIELD_BATCH : FIELD_REFERENCE);
}

/* True for a member of our batch, and for its total. */
static inline bool
is_in_batch(const Line *line)
{
	return line->offsets[FIELD_BATCH] != 0;
}

/* The microseconds between two lines.  Unsigned, so that infinite times do not overflow. */
static inline uint64
time_between(const Line *a, const Line *b)
{
	return (uint64) Max(a->at, b->at) - (uint64) Min(a->at, b->at);
}

typedef struct Period
{
	TimestampTz since;
	TimestampTz until;
	Datum grace;
	NullableDatum complete_until;

	/* read_sides() works these out. */
	TimestampTz reach;		/* how far their statements go */
	TimestampTz carry_from; /* our lines from here on may have been in transit at "since" */
} Period;

/* Adds or subtracts the grace.  Days and months are those of the session's time zone, as in SQL. */
static inline TimestampTz
shift_by_grace(const Period *period, TimestampTz time, PGFunction operator)
{
	return DatumGetTimestampTz(DirectFunctionCall2(operator, TimestampTzGetDatum(time), period->grace));
}

/* spool.c */
typedef struct Spool Spool;
typedef void (*GroupUser)(Line **lines, int nlines, void *arg);

extern Spool *spool_create(Field group_by);
extern void spool_add(Spool *spool, Line *line);
extern void spool_drain(Spool *spool, GroupUser use, void *arg);

/* matches.c */
typedef struct ManualMatches ManualMatches;

extern ManualMatches *read_manual_matches(Relation rel, Relation ours, Relation theirs);
extern bool lookup_manual_match(ManualMatches *matches, Side side, const text *id, bool needed);
extern NullableDatum get_needed_ids(const ManualMatches *matches, Side side);
extern void store_manual_line(ManualMatches *matches, const Line *line);
extern void record_manual_return(ManualMatches *matches, const Line *line);

/* sides.c */
extern const char *field_name(Field field);
extern char *format_column(Relation rel, const char *name, Oid type, bool required);
extern char *format_relation(Relation rel);
extern bool is_blank(const struct varlena *value);
extern Line *make_line(Side side, NullableDatum at, struct varlena *const *values);
extern Spool *read_sides(Relation ours, Relation theirs, Period *period, ManualMatches *matches,
						 GroupUser use_keyless, void *arg);

/* pair.c */
extern int get_amount_sign(const Line *line);
extern int compare_magnitudes(const struct varlena *a, const struct varlena *b);
extern int compare_field(const Line *a, const Line *b, Field field);
extern int compare_by_time(const Line *a, const Line *b);
extern void pair_lines(Line **lines, int nlines);
extern void sort_by_time(Line **lines, int nlines);

/* returns.c */
extern void find_returns(Line *const *lines, int line_count);

#endif /* IDEM_LINES_H */

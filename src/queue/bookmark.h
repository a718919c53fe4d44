/*-------------------------------------------------------------------------
 *
 * bookmark.h
 *	  Remembers which parts of an index hold nothing but dead entries.
 *	  For scan.c, not for features.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_BOOKMARK_H
#define IDEM_BOOKMARK_H

#include "access/xact.h"
#include "datatype/timestamp.h"

#define MAX_SPANS 8
#define MAX_PENDING 16

/* An entry's position in the index.  The tiebreak orders the entries that share a value. */
typedef struct Position
{
	int64 value;
	int64 tiebreak;
} Position;

#define FIRST_POSITION ((Position){PG_INT64_MIN, PG_INT64_MIN})
#define LAST_POSITION ((Position){PG_INT64_MAX, PG_INT64_MAX})

static inline bool
position_precedes(Position a, Position b)
{
	return a.value < b.value || (a.value == b.value && a.tiebreak < b.tiebreak);
}

/* Positions from first to last, inclusive. */
typedef struct Span
{
	Position first;
	Position last;
} Span;

/*
 * Entries, none before "first", that scans can skip while transaction xid is open.
 * If skipped_by_owner, only that transaction can skip them.  Otherwise only the others can.
 */
typedef struct Pending
{
	TransactionId xid;
	bool skipped_by_owner;
	Position first;
} Pending;

/* Where entries may be alive: in a few ascending spans, from the frontier on, and where they are pending. */
typedef struct Extent
{
	int nspans;
	int npending;
	Position frontier;
	Span spans[MAX_SPANS];
	Pending pending[MAX_PENDING];
} Extent;

/* Each kind has room of its own, so that many of one cannot crowd out the other. */
#define BOOKMARK_KINDS 2

typedef struct BookmarkId
{
	int kind;
	uint64 hash;
} BookmarkId;

/* One scan's copy of a bookmark. */
typedef struct Bookmark
{
	Extent extent;

	/* Private to bookmark.c */
	BookmarkId id;
	uint64 version;
	TimestampTz opened_at;
} Bookmark;

extern void extent_add(Extent *extent, Position position);
extern void extent_add_pending(Extent *extent, Pending entry);
extern void extent_review_pending(Extent *extent, Extent *next);

extern void bookmark_open(Bookmark *bookmark, BookmarkId id, Oid file, bool will_save);
extern void bookmark_save(const Bookmark *bookmark, const Extent *extent);
extern void bookmark_rewind(BookmarkId id, Position position);
extern void bookmark_rewind_on_abort(BookmarkId id, Position position);

extern void bookmark_at_xact_event(XactEvent event);
extern void bookmark_at_subxact_event(SubXactEvent event);

#endif /* IDEM_BOOKMARK_H */

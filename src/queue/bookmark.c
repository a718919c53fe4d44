/*-------------------------------------------------------------------------
 *
 * bookmark.c
 *	  Remembers which parts of an index hold nothing but dead entries.
 *
 * An index that is consumed from one end collects dead entries there until
 * VACUUM comes, and for as long as any old snapshot lasts.  A bookmark lets a
 * scan jump over them, and over the entries of transactions that are still open.
 * It never hides a live entry, because
 *
 * - a scan keeps in it every entry that is alive, or that a commit or a rollback
 *   may yet bring to life, and
 * - after making an entry, which a scan may have just passed, a writer "rewinds"
 *   the bookmark: it makes the next scan read on from that entry.
 *
 * Rows can also arrive by COPY or logical replication, which rewind nothing.  So
 * a bookmark expires, and one scan starts from the beginning again.  Losing a
 * bookmark costs no more than that.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/xact.h"
#include "storage/procarray.h"
#include "storage/spin.h"

#include "queue/bookmark.h"
#include "util/clock.h"
#include "util/shared.h"

#define SETS_PER_KIND 256
#define NUM_SETS (BOOKMARK_KINDS * SETS_PER_KIND)
#define SET_SIZE 4

/* Values are microseconds.  Entries this close are not worth another descent of the index. */
#define SPAN_GAP 10000

/* A bookmark lasts so many times as long as the scan that made it, within these bounds. */
#define LIFE_FACTOR 100
#define MIN_LIFE USECS_PER_SEC
#define MAX_LIFE USECS_PER_MINUTE

#define NO_REWIND LAST_POSITION

typedef struct Slot
{
	uint64 hash;
	Oid file;		/* of the table, which TRUNCATE replaces */
	uint64 version; /* of the extent */
	TimestampTz expires_at;
	Extent extent;
	Position rewind; /* the first position written since the extent was */
} Slot;

typedef struct Set
{
	slock_t mutex;
	uint64 last_version;
	Slot slots[SET_SIZE];
} Set;

static Set *sets = NULL;

/* How far to rewind each set if this transaction's deletions come undone. */
static Position undo[NUM_SETS];
static bool have_undo = false;

static void
lower_position(Position *position, Position limit)
{
	if (position_precedes(limit, *position))
		*position = limit;
}

static void
init_sets(void *area, Size size)
{
	for (int i = 0; i < NUM_SETS; i++)
		SpinLockInit(&((Set *) area)[i].mutex);
}

static void
rewind_for_undo(void)
{
	for (int i = 0; have_undo && i < NUM_SETS; i++)
	{
		if (!position_precedes(undo[i], NO_REWIND))
			continue;
		SpinLockAcquire(&sets[i].mutex);
		for (Slot *slot = sets[i].slots; slot < sets[i].slots + SET_SIZE; slot++)
			lower_position(&slot->rewind, undo[i]);
		SpinLockRelease(&sets[i].mutex);
	}
}

/* We will not hear how a prepared transaction ends, but scans see that it is in progress. */
void
bookmark_at_xact_event(XactEvent event)
{
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		rewind_for_undo();
	if (event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE || event == XACT_EVENT_COMMIT)
		have_undo = false;
}

void
bookmark_at_subxact_event(SubXactEvent event)
{
	if (event == SUBXACT_EVENT_ABORT_SUB)
		rewind_for_undo();
}

static int
set_number(BookmarkId id)
{
	return id.kind * SETS_PER_KIND + (int) (id.hash % SETS_PER_KIND);
}

static Set *
lock_set(BookmarkId id)
{
	Set *set;

	if (sets == NULL)
		sets = shared_attach("bookmarks", sizeof(Set), NUM_SETS * sizeof(Set), init_sets);
	set = &sets[set_number(id)];
	SpinLockAcquire(&set->mutex);
	return set;
}

/* The bookmark's slot, or else the one to take for it. */
static Slot *
find_slot(Set *set, BookmarkId id)
{
	Slot *oldest = set->slots;

	for (Slot *slot = set->slots; slot < set->slots + SET_SIZE; slot++)
	{
		if (slot->hash == id.hash)
			return slot;
		if (slot->expires_at < oldest->expires_at)
			oldest = slot;
	}
	return oldest;
}

static bool
is_within_gap(Position earlier, Position later)
{
	if (earlier.value == later.value)
		return (uint64) later.tiebreak - (uint64) earlier.tiebreak < SPAN_GAP;
	return (uint64) later.value - (uint64) earlier.value < SPAN_GAP;
}

/* Adds a position, which must not precede any that was added before. */
void
extent_add(Extent *extent, Position position)
{
	int n = extent->nspans;

	if (n == MAX_SPANS || (n > 0 && is_within_gap(extent->spans[n - 1].last, position)))
		extent->spans[n - 1].last = position;
	else
		extent->spans[extent->nspans++] = (Span){position, position};
}

/* Moves the frontier back, over any span that reaches it. */
static void
extent_rewind(Extent *extent, Position position)
{
	lower_position(&extent->frontier, position);
	while (extent->nspans > 0 &&
		   !position_precedes(extent->spans[extent->nspans - 1].last, extent->frontier))
	{
		extent->nspans--;
		lower_position(&extent->frontier, extent->spans[extent->nspans].first);
	}
}

/* Adds an entry that depends on an open transaction.  Beyond MAX_PENDING, it counts as alive. */
void
extent_add_pending(Extent *extent, Pending entry)
{
	for (Pending *pending = extent->pending; pending < extent->pending + extent->npending; pending++)
	{
		if (TransactionIdEquals(pending->xid, entry.xid) &&
			pending->skipped_by_owner == entry.skipped_by_owner)
		{
			lower_position(&pending->first, entry.first);
			return;
		}
	}
	if (extent->npending < MAX_PENDING)
		extent->pending[extent->npending++] = entry;
	else
		extent_add(extent, entry.first);
}

/*
 * Rewinds the extent to the pending entries that this transaction cannot skip, and
 * copies the others to the next extent.  The caller takes the scan's snapshot first,
 * so that it sees no work of a transaction that is found to be in progress here.
 */
void
extent_review_pending(Extent *extent, Extent *next)
{
	for (Pending *pending = extent->pending; pending < extent->pending + extent->npending; pending++)
	{
		bool is_owner = TransactionIdIsCurrentTransactionId(pending->xid);

		if (is_owner == pending->skipped_by_owner && TransactionIdIsInProgress(pending->xid))
			next->pending[next->npending++] = *pending;
		else
			extent_rewind(extent, pending->first);
	}
}

/* Only a scan that will save the bookmark may push another out to make it. */
void
bookmark_open(Bookmark *bookmark, BookmarkId id, Oid file, bool will_save)
{
	TimestampTz now = clock_now();
	Set *set = lock_set(id);
	Slot *slot = find_slot(set, id);
	Slot unshared;

	if (slot->hash != id.hash || slot->file != file || slot->expires_at < now ||
		slot->expires_at > now + 2 * MAX_LIFE)
	{
		if (!will_save)
			slot = &unshared;
		*slot = (Slot){.hash = id.hash,
					   .file = file,
					   .version = ++set->last_version,
					   .expires_at = now + MAX_LIFE,
					   .extent.frontier = FIRST_POSITION,
					   .rewind = NO_REWIND};
	}

	*bookmark = (Bookmark){slot->extent, id, slot->version, now};
	extent_rewind(&bookmark->extent, slot->rewind);
	SpinLockRelease(&set->mutex);
}

/*
 * Stores what a scan found.  Of overlapping scans only the first to end may,
 * since that forgets the rewinds which the others would need.
 */
void
bookmark_save(const Bookmark *bookmark, const Extent *extent)
{
	TimestampTz now = clock_now();
	int64 life = Min(Max((now - bookmark->opened_at) * LIFE_FACTOR, MIN_LIFE), MAX_LIFE);
	Set *set = lock_set(bookmark->id);
	Slot *slot = find_slot(set, bookmark->id);

	if (slot->hash == bookmark->id.hash && slot->version == bookmark->version)
	{
		if (slot->extent.frontier.value == PG_INT64_MIN)
			slot->expires_at = now + life;
		slot->extent = *extent;
		extent_rewind(&slot->extent, slot->rewind);
		slot->rewind = NO_REWIND;
		slot->version = ++set->last_version;
	}
	SpinLockRelease(&set->mutex);
}

void
bookmark_rewind(BookmarkId id, Position position)
{
	Set *set = lock_set(id);
	Slot *slot = find_slot(set, id);

	if (slot->hash == id.hash)
		lower_position(&slot->rewind, position);
	SpinLockRelease(&set->mutex);
}

/* For an entry that this transaction deleted, and that it leaves out of an open bookmark. */
void
bookmark_rewind_on_abort(BookmarkId id, Position position)
{
	for (int i = 0; !have_undo && i < NUM_SETS; i++)
		undo[i] = NO_REWIND;
	have_undo = true;
	lower_position(&undo[set_number(id)], position);
}

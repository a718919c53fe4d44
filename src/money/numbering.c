/*-------------------------------------------------------------------------
 *
 * numbering.c
 *	  Gives each entry its time and its page in the account's statement.
 *
 * Both only ever grow within an account, whatever the clock does.  An ordinary
 * account's row lock sees to that.  The transactions of a busy account share no
 * lock, so they draw from a counter in shared memory.  Like a sequence it is not
 * rolled back, and so a page of such an account can have gaps.
 *
 * A counter only orders transactions that are open at the same time.  Each stripe stores the
 * last position that it drew, and every transaction starts from the highest committed one.  So a
 * counter can be lost, or be stale after another server wrote the book, and no balance changes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/spin.h"

#include "money/numbering.h"
#include "util/shared.h"

#define ENTRIES_PER_PAGE 50 /* also in SQL */
#define COUNTERS 16384

typedef struct SharedCounters
{
	slock_t mutex;
	Numbering counters[COUNTERS];
} SharedCounters;

static void
init_counters(void *area, Size size)
{
	SharedCounters *shared = area;

	SpinLockInit(&shared->mutex);
}

static SharedCounters *
lock_counters(void)
{
	static SharedCounters *shared = NULL;

	if (shared == NULL)
		shared = shared_attach("numbering", sizeof(Numbering), sizeof(SharedCounters), init_counters);
	SpinLockAcquire(&shared->mutex);
	return shared;
}

void
progress_merge(Progress *progress, Progress other)
{
	progress->position = Max(progress->position, other.position);
	progress->changed_at = Max(progress->changed_at, other.changed_at);
}

/* Leaves the numbering and its counter with the further progress of the two. */
static void
meet_counter(SharedCounters *shared, Numbering *numbering)
{
	Numbering *counter = &shared->counters[numbering->id % COUNTERS];

	if (numbering->id == 0)
		return;
	if (counter->id == numbering->id)
		progress_merge(&numbering->progress, counter->progress);
	*counter = *numbering;
}

static TimestampTz
advance(Progress *payer, Progress *payee, TimestampTz now)
{
	TimestampTz at = Max(now, Max(payer->changed_at, payee->changed_at) + 1);

	*payer = (Progress){payer->position + 1, at};
	*payee = (Progress){payee->position + 1, at};
	return at;
}

/* Adds the two entries of a leg, and returns their time. */
TimestampTz
numbering_advance(Numbering *payer, Numbering *payee, TimestampTz now)
{
	SharedCounters *shared;
	TimestampTz at;

	if (payer->id == 0 && payee->id == 0)
		return advance(&payer->progress, &payee->progress, now);

	shared = lock_counters();
	meet_counter(shared, payer);
	meet_counter(shared, payee);
	at = advance(&payer->progress, &payee->progress, now);
	meet_counter(shared, payer);
	meet_counter(shared, payee);
	SpinLockRelease(&shared->mutex);
	return at;
}

/* Returns the page of an account's entry.  Both count from 1. */
int32
get_position_page(int64 position)
{
	Assert(position > 0);
	return (int32) ((position - 1) / ENTRIES_PER_PAGE + 1);
}

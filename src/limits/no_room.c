/*-------------------------------------------------------------------------
 *
 * no_room.c
 *	  Remembers the names for which the throttle has lately had no room, for the log and for idem.health.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/spin.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "limits/no_room.h"
#include "util/clock.h"
#include "util/compat.h"
#include "util/shared.h"

#define MAX_SHORTAGES 32

/* A shortage is over when no key has been denied for this long. */
#define SHORTAGE_ENDS USECS_PER_MINUTE

typedef struct Shortage
{
	Oid database;
	char name[MAX_NAME_BYTES + 1];
	int64 denied;
	TimestampTz since;
	TimestampTz last;
	TimestampTz logged_at;
} Shortage;

typedef struct Shortages
{
	slock_t mutex;
	Shortage entries[MAX_SHORTAGES];
} Shortages;

static void
init_shortages(void *area, Size size)
{
	SpinLockInit(&((Shortages *) area)->mutex);
}

static Shortages *
lock_shortages(void)
{
	static Shortages *shortages = NULL;

	if (shortages == NULL)
		shortages = shared_attach("no room", sizeof(Shortage), sizeof(Shortages), init_shortages);
	SpinLockAcquire(&shortages->mutex);
	return shortages;
}

static bool
is_current(const Shortage *shortage, TimestampTz now)
{
	return shortage->database == MyDatabaseId && shortage->last > now - SHORTAGE_ENDS;
}

/* The name's entry, which if need be takes the place of the one that was used longest ago. */
static Shortage *
shortage_of(Shortages *shortages, const char *name, TimestampTz now)
{
	Shortage *oldest = shortages->entries;

	for (Shortage *entry = shortages->entries; entry < shortages->entries + MAX_SHORTAGES; entry++)
	{
		if (is_current(entry, now) && strcmp(entry->name, name) == 0)
			return entry;
		if (entry->last < oldest->last)
			oldest = entry;
	}
	*oldest = (Shortage){.database = MyDatabaseId, .since = now, .logged_at = oldest->logged_at};
	strlcpy(oldest->name, name, sizeof(oldest->name));
	return oldest;
}

/* The flood must not move to the log, so a name is reported once a second. */
void
no_room_note(const text *name)
{
	char *string = text_to_cstring(name);
	TimestampTz now = clock_now();
	Shortages *shortages = lock_shortages();
	Shortage *shortage = shortage_of(shortages, string, now);
	bool report = now - shortage->logged_at >= USECS_PER_SEC;

	shortage->denied++;
	shortage->last = now;
	if (report)
		shortage->logged_at = now;
	SpinLockRelease(&shortages->mutex);

	if (report)
		ereport(LOG,
				errcode(ERRCODE_CONFIGURATION_LIMIT_EXCEEDED),
				errmsg("idem.throttle() denied a new key of name %s, because its shared memory is full", quoted(name)),
				errhint("Unless this is an attack, raise idem.throttle_keys and restart the server."),
				errhidestmt(true),
				errhidecontext(true));
}

void
no_room_reset_database(void)
{
	Shortages *shortages = lock_shortages();

	for (int i = 0; i < MAX_SHORTAGES; i++)
		if (shortages->entries[i].database == MyDatabaseId)
			shortages->entries[i].last = 0;
	SpinLockRelease(&shortages->mutex);
}

IDEM_FUNCTION(throttle_shortages, 0)
{
	TimestampTz now = clock_now();
	Shortages *shortages = lock_shortages();
	Shortages copy = *shortages;

	SpinLockRelease(&shortages->mutex);
	result_start_set(fcinfo);
	for (Shortage *entry = copy.entries; entry < copy.entries + MAX_SHORTAGES; entry++)
		if (is_current(entry, now))
			result_add_row(fcinfo, STRING_VALUE(entry->name), BIGINT_VALUE(entry->denied), TIME_VALUE(entry->since));
	return (Datum) 0;
}

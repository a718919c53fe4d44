/*-------------------------------------------------------------------------
 *
 * buckets.c
 *	  The throttle's table in shared memory, with a bucket for each key that is not full.
 *
 * The table has two levels of fixed size.  The first is small, and the second is
 * only made when a key finds no room in the first, so that few servers pay for it.
 *
 * In each level a key may be in either of two sets of entries, one in each half,
 * which keeps the sets evenly filled.  A name may take an entry only while it uses
 * fewer of that set than are free.  So a flood under one name stops at half of the
 * table, the next at half of the rest, and so on, with no counters to keep.  Keys
 * are hashed with a secret, so that nobody can aim at a set.
 *
 * Lock order: the first level's sets by address, and then the second's.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <time.h>

#include "common/hashfn.h"
#include "lib/qunique.h"
#include "storage/lwlock.h"

#include "limits/buckets.h"
#include "util/compat.h"
#include "util/digest.h"
#include "util/settings.h"
#include "util/shared.h"

#define SET_ENTRIES 32

/* One name can have 16 entries of a set.  At an average of 12, none of its keys finds both sets full. */
#define KEYS_PER_SET 12

/* The first level is for this share of idem.throttle_keys, and the second for the rest. */
#define FIRST_LEVEL_SHARE 16

/* An array for each field, so that a search reads few cache lines. */
typedef struct Set
{
	LWLock lock;
	uint64 key[SET_ENTRIES]; /* hash of database, name and key */
	int64 full_at[SET_ENTRIES];
	uint32 name[SET_ENTRIES]; /* hash of database and name */
	Oid database[SET_ENTRIES];
	float4 unit[SET_ENTRIES];
} Set;

typedef struct Level
{
	uint8 secret[16];
	int keys;	 /* idem.throttle_keys when it was made */
	bool grown;	 /* of the first level: does the second exist? */
	uint32 half; /* the number of sets in each half */
	Set sets[FLEXIBLE_ARRAY_MEMBER];
} Level;

/* The levels that this backend has mapped. */
static Level *levels[NUM_LEVELS];
static int nlevels = 0;

static Set *locked[NUM_LEVELS * 2 * MAX_PLACES];
static int nlocked = 0;

static void
init_level(void *area, Size size)
{
	Level *level = area;
	int tranche = LWLockNewTrancheId("idem");

	if (!pg_strong_random(level->secret, sizeof(level->secret)))
		ereport(ERROR, errcode(ERRCODE_SYSTEM_ERROR), errmsg("could not generate random bytes"));
	level->keys = idem_throttle_keys;
	level->half = (size - offsetof(Level, sets)) / (2 * sizeof(Set));
	for (uint32 s = 0; s < 2 * level->half; s++)
		LWLockInitialize(&level->sets[s].lock, tranche);
}

/* PostgreSQL reports a full /dev/shm as a full disk. */
static void
attach_level(const char *name, int keys)
{
	Size size = offsetof(Level, sets) + 2 * (keys / (2 * KEYS_PER_SET) + 1) * sizeof(Set);
	MemoryContext caller = CurrentMemoryContext;

	PG_TRY();
	{
		levels[nlevels] = shared_attach(name, sizeof(Set), size, init_level);
	}
	PG_CATCH();
	{
		ErrorData *error;

		MemoryContextSwitchTo(caller);
		error = CopyErrorData();
		if (error->sqlerrcode != ERRCODE_DISK_FULL && error->sqlerrcode != ERRCODE_OUT_OF_MEMORY)
			PG_RE_THROW();
		FlushErrorState();
		ereport(ERROR,
				errcode(ERRCODE_OUT_OF_MEMORY),
				errmsg("out of shared memory for idem.throttle(), which needs %zu MB more", (size >> 20) + 1),
				errdetail_internal("%s", error->message),
				errhint("Make /dev/shm larger (Docker gives 64 MB without --shm-size), "
						"or lower idem.throttle_keys and restart the server."));
	}
	PG_END_TRY();
	nlevels++;
}

static void
attach_first_level(void)
{
	if (nlevels == 0)
		attach_level("throttle", idem_throttle_keys / FIRST_LEVEL_SHARE);
}

bool
buckets_can_grow(void)
{
	return nlevels < NUM_LEVELS;
}

void
buckets_grow(void)
{
	Assert(nlevels == 1 && nlocked == 0);
	attach_level("throttle, grown", levels[0]->keys - levels[0]->keys / FIRST_LEVEL_SHARE);
	levels[0]->grown = true;
}

Place
buckets_place(const text *name, const text *key)
{
	uint8 name_bytes = VARSIZE_ANY_EXHDR(name);
	uint64 hash[DIGEST_BYTES / sizeof(uint64)];
	Digest *digest = digest_start();

	attach_first_level();
	digest_add_bytes(digest, levels[0]->secret, sizeof(levels[0]->secret));
	digest_add_bytes(digest, &MyDatabaseId, sizeof(Oid));
	digest_add_bytes(digest, &name_bytes, 1);
	digest_add_bytes(digest, VARDATA_ANY(name), name_bytes);
	digest_add_bytes(digest, VARDATA_ANY(key), VARSIZE_ANY_EXHDR(key));
	memcpy(hash, VARDATA(digest_finish(digest)), sizeof(hash));

	return (Place){{hash[0], hash[1]}, hash[2], hash_bytes_extended((const uint8 *) VARDATA_ANY(name), name_bytes, MyDatabaseId)};
}

/* A place has two sets in each level that is mapped, numbered from 0. */
static Set *
set_of(const Place *place, int n)
{
	Level *level = levels[n / 2];

	return &level->sets[n % 2 * level->half + place->hash[n % 2] % level->half];
}

static int
compare_sets(const void *a, const void *b)
{
	const Set *x = *(Set *const *) a;
	const Set *y = *(Set *const *) b;

	return (x > y) - (x < y);
}

static void
lock_level(int level, const Place *places, int count)
{
	Set **sets = &locked[nlocked];
	int nsets = 2 * count;

	for (int i = 0; i < nsets; i++)
		sets[i] = set_of(&places[i / 2], 2 * level + i % 2);
	qsort(sets, nsets, sizeof(Set *), compare_sets);
	nsets = (int) qunique(sets, nsets, sizeof(Set *), compare_sets);
	for (int i = 0; i < nsets; i++)
		LWLockAcquire(&sets[i]->lock, LW_EXCLUSIVE);
	nlocked += nsets;
}

/*
 * Whoever puts a key in the second level holds its sets in the first, and has set
 * "grown" before.  So with those locked, we cannot overlook an entry of our key.
 */
int64
buckets_lock(const Place *places, int count)
{
	struct timespec now;

	Assert(nlocked == 0 && count <= MAX_PLACES);
	lock_level(0, places, count);
	if (levels[0]->grown && buckets_can_grow())
	{
		buckets_unlock();
		buckets_grow();
		lock_level(0, places, count);
	}
	if (nlevels > 1)
		lock_level(1, places, count);

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * NSECS_PER_SEC + now.tv_nsec;
}

void
buckets_unlock(void)
{
	while (nlocked > 0)
		LWLockRelease(&locked[--nlocked]->lock);
}

/* The key's entry, if it has one that is not refilled. */
Bucket
buckets_find(const Place *place, int64 now)
{
	for (int n = 0; n < 2 * nlevels; n++)
	{
		Set *set = set_of(place, n);

		Assert(LWLockHeldByMe(&set->lock));
		for (int e = 0; e < SET_ENTRIES; e++)
			if (set->key[e] == place->key && set->full_at[e] > now)
				return (Bucket){&set->full_at[e], &set->unit[e]};
	}
	return (Bucket){0};
}

/* The free entries of a set at some time, less those that the name uses. */
static int
room_in(const Set *set, uint32 name, int64 time)
{
	int room = 0;

	for (int e = 0; e < SET_ENTRIES; e++)
		room += set->full_at[e] <= time ? 1 : -(set->name[e] == name);
	return room;
}

/* A free entry for a key that has none, if there is room.  It stays free until its full_at is set. */
Bucket
buckets_add(const Place *place, int64 now)
{
	for (int n = 0; n < 2 * nlevels; n += 2)
	{
		int left = room_in(set_of(place, n), place->name, now);
		int right = room_in(set_of(place, n + 1), place->name, now);
		Set *set = set_of(place, n + (right > left));
		int e = 0;

		if (Max(left, right) <= 0)
			continue;
		while (set->full_at[e] > now)
			e++;
		set->key[e] = place->key;
		set->name[e] = place->name;
		set->database[e] = MyDatabaseId;
		return (Bucket){&set->full_at[e], &set->unit[e]};
	}
	return (Bucket){0};
}

/* When buckets_add() will succeed, if nobody else comes first. */
int64
buckets_time_of_room(const Place *place)
{
	int64 soonest = PG_INT64_MAX;

	for (int n = 0; n < 2 * nlevels; n++)
	{
		const Set *set = set_of(place, n);

		for (int e = 0; e < SET_ENTRIES; e++)
			if (set->full_at[e] < soonest && room_in(set, place->name, set->full_at[e]) > 0)
				soonest = set->full_at[e];
	}
	return soonest;
}

/* Fills a key's bucket.  Returns whether anything was missing from it. */
bool
buckets_reset_key(const text *name, const text *key)
{
	Place place = buckets_place(name, key);
	Bucket bucket = buckets_find(&place, buckets_lock(&place, 1));

	if (bucket.full_at != NULL)
		*bucket.full_at = 0;
	buckets_unlock();
	return bucket.full_at != NULL;
}

void
buckets_reset_database(void)
{
	attach_first_level();
	if (levels[0]->grown && buckets_can_grow())
		buckets_grow();

	for (int level = 0; level < nlevels; level++)
	{
		for (Set *set = levels[level]->sets; set < levels[level]->sets + 2 * levels[level]->half; set++)
		{
			LWLockAcquire(&set->lock, LW_EXCLUSIVE);
			for (int e = 0; e < SET_ENTRIES; e++)
				if (set->database[e] == MyDatabaseId)
					set->full_at[e] = 0;
			LWLockRelease(&set->lock);
		}
	}
}

/*-------------------------------------------------------------------------
 *
 * stats.c
 *	  Counts calls by feature and outcome, and logs duplicates.
 *
 * Each backend counts in a tally of its own, so counting takes no lock and
 * shares no cache line.  The tally outlives the backend, and the next one with
 * its process number carries on in it.  If that one serves another database, it
 * first moves the counts to the old database's total.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "storage/lwlock.h"
#include "storage/shmem.h"
#include "utils/syscache.h"

#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "util/compat.h"
#include "util/settings.h"
#include "util/shared.h"

#define MAX_COUNTERS 127
#define MAX_DATABASES 256
#define COUNTER_NAME_BYTES 32

typedef struct Tally
{
	Oid database;
	pg_atomic_uint64 calls[MAX_COUNTERS];
} Tally;

typedef struct CounterName
{
	char feature[COUNTER_NAME_BYTES];
	char outcome[COUNTER_NAME_BYTES];
} CounterName;

typedef struct SharedStats
{
	LWLock lock; /* guards everything but a backend's counting in its own tally */
	int ncounters;
	CounterName names[MAX_COUNTERS];
	Tally tallies[FLEXIBLE_ARRAY_MEMBER]; /* MAX_DATABASES totals, then one for each backend */
} SharedStats;

#define NUM_TALLIES (MAX_DATABASES + MaxBackends)

static SharedStats *shared = NULL;

static void
init_stats(void *area, Size size)
{
	SharedStats *stats = area;

	LWLockInitialize(&stats->lock, LWLockNewTrancheId("idem"));
	for (int t = 0; t < NUM_TALLIES; t++)
		for (int c = 0; c < MAX_COUNTERS; c++)
			pg_atomic_init_u64(&stats->tallies[t].calls[c], 0);
}

static void
attach(void)
{
	if (shared == NULL)
		shared = shared_attach("stats",
							   sizeof(Tally),
							   offsetof(SharedStats, tallies) + NUM_TALLIES * sizeof(Tally),
							   init_stats);
}

/* Empties a tally, into another if there is one. */
static void
move_counts(Tally *from, Tally *to)
{
	for (int c = 0; c < MAX_COUNTERS; c++)
	{
		uint64 calls = pg_atomic_exchange_u64(&from->calls[c], 0);

		if (to != NULL)
			pg_atomic_fetch_add_u64(&to->calls[c], (int64) calls);
	}
}

/* The total of a database, or NULL if there is no room for another. */
static Tally *
find_total(Oid database)
{
	Tally *total = NULL;

	for (int t = MAX_DATABASES - 1; t >= 0; t--)
	{
		if (shared->tallies[t].database == database)
			return &shared->tallies[t];
		if (!OidIsValid(shared->tallies[t].database))
			total = &shared->tallies[t];
	}
	if (total != NULL)
		total->database = database;
	return total;
}

/* Frees the totals of dropped databases.  The catalog must not be read under the lock. */
static void
forget_dropped_databases(void)
{
	for (int t = 0; t < MAX_DATABASES; t++)
	{
		Tally *total = &shared->tallies[t];
		Oid database = total->database;

		if (!OidIsValid(database) || SearchSysCacheExists1(DATABASEOID, ObjectIdGetDatum(database)))
			continue;

		LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
		if (total->database == database)
		{
			move_counts(total, NULL);
			total->database = InvalidOid;
		}
		LWLockRelease(&shared->lock);
	}
}

static Tally *
own_tally(void)
{
	Tally *tally = &shared->tallies[MAX_DATABASES + MyProcNumber];

	if (tally->database != MyDatabaseId)
	{
		if (OidIsValid(shared->tallies[MAX_DATABASES - 1].database))
			forget_dropped_databases();

		LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
		if (OidIsValid(tally->database))
			move_counts(tally, find_total(tally->database));
		tally->database = MyDatabaseId;
		LWLockRelease(&shared->lock);
	}
	return tally;
}

static int
find_counter(const char *feature, const char *outcome)
{
	int ncounters = shared->ncounters;

	pg_read_barrier();
	for (int c = 0; c < ncounters; c++)
		if (strcmp(shared->names[c].outcome, outcome) == 0 && strcmp(shared->names[c].feature, feature) == 0)
			return c;
	return -1;
}

/* A name is complete before it is counted in ncounters, and never changes, so finding one takes no lock. */
static int
add_counter(const char *feature, const char *outcome)
{
	int c;

	Assert(strlen(feature) < COUNTER_NAME_BYTES && strlen(outcome) < COUNTER_NAME_BYTES);
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	c = find_counter(feature, outcome);
	if (c < 0)
	{
		c = shared->ncounters;
		if (c == MAX_COUNTERS)
			elog(ERROR, "too many counters");
		strlcpy(shared->names[c].feature, feature, COUNTER_NAME_BYTES);
		strlcpy(shared->names[c].outcome, outcome, COUNTER_NAME_BYTES);
		pg_write_barrier();
		shared->ncounters++;
	}
	LWLockRelease(&shared->lock);
	return c;
}

void
stats_count(const char *feature, const char *outcome)
{
	pg_atomic_uint64 *calls;
	int c;

	attach();
	c = find_counter(feature, outcome);
	calls = &own_tally()->calls[c >= 0 ? c : add_counter(feature, outcome)];
	pg_atomic_write_u64(calls, pg_atomic_read_u64(calls) + 1);
}

void
stats_duplicate(const char *feature, const char *outcome, const text *scope, const text *key)
{
	stats_count(feature, outcome);

	/* The statement and the context are left out, since they may hold a request or a token. */
	if (idem_log_duplicates)
		ereport(LOG,
				errmsg("idem stopped a duplicate: feature=%s outcome=%s scope=%s key=%s",
					   feature,
					   outcome,
					   quoted(scope),
					   key ? quoted(key) : "null"),
				errhidestmt(true),
				errhidecontext(true));
}

/* The rows of the stats view, for the current database. */
IDEM_FUNCTION(read_stats, 0)
{
	int64 calls[MAX_COUNTERS] = {0};
	int ncounters;

	attach();
	LWLockAcquire(&shared->lock, LW_SHARED);
	ncounters = shared->ncounters;
	for (int t = 0; t < NUM_TALLIES; t++)
		for (int c = 0; c < ncounters && shared->tallies[t].database == MyDatabaseId; c++)
			calls[c] += (int64) pg_atomic_read_u64(&shared->tallies[t].calls[c]);
	LWLockRelease(&shared->lock);

	result_start_set(fcinfo);
	for (int c = 0; c < ncounters; c++)
		if (calls[c] > 0)
			result_add_row(fcinfo,
						   STRING_VALUE(shared->names[c].feature),
						   STRING_VALUE(shared->names[c].outcome),
						   BIGINT_VALUE(calls[c]));
	return (Datum) 0;
}

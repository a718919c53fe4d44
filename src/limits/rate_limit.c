/*-------------------------------------------------------------------------
 *
 * rate_limit.c
 *	  An exact, durable rate limit: a log of the times of recent hits.
 *
 * A log has one time for each unit of cost, oldest first.  A key has one row,
 * with a log for each period that it is limited by, so that a request which is
 * checked against two rules counts once in each.
 *
 * Calls that pass take turns on the row's lock.  Since other transactions can only
 * add hits, a key that is full can be denied without locking or writing anything.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/array.h"

#include "call/args.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "limits/buckets.h"
#include "store/store.h"
#include "util/clock.h"
#include "util/compat.h"

#define MAX_QUOTA 1000
#define MAX_PERIODS 8

enum
{
	LIMIT_NAME,
	LIMIT_KEY,
	LIMIT_HITS,
	LIMIT_KEEP_UNTIL,
	LIMIT_LOGS,
};

static StoreTable limit_table = {
	.name = "limit_store",
	.nkeys = 2,
	.columns = {
		[LIMIT_NAME] = {"name", TEXTOID},
		[LIMIT_KEY] = {"key", VARCHAROID},
		[LIMIT_HITS] = {"hits", TIMESTAMPTZARRAYOID},
		[LIMIT_KEEP_UNTIL] = {"keep_until", TIMESTAMPTZOID},
		[LIMIT_LOGS] = {"logs", INT8ARRAYOID},
	},
};

/* The hits of one period that still count. */
typedef struct HitLog
{
	int64 period;
	const TimestampTz *hits;
	int count;
} HitLog;

/* A key's logs, as seen at one moment.  None is empty, but perhaps the last. */
typedef struct Logs
{
	TimestampTz now;
	int count;
	HitLog logs[MAX_PERIODS];
} Logs;

typedef struct Request
{
	int32 quota;
	int64 period;
	int32 cost;
	Row row;
	Logs logs;
	HitLog *log; /* the one of this period */
} Request;

static void
init_limit_row(Row *row, FunctionCallInfo fcinfo)
{
	row_init(row, &limit_table);
	row->columns[LIMIT_NAME] = POINTER_VALUE(arg_name(fcinfo, 0, "name"));
	row->columns[LIMIT_KEY] = POINTER_VALUE(arg_name(fcinfo, 1, "key"));
}

static void
check_well_formed(bool well_formed)
{
	if (!well_formed)
		ereport(ERROR,
				errcode(ERRCODE_DATA_CORRUPTED),
				errmsg("table idem.limit_store has a malformed list of hits"),
				errhint("Delete the row of this name and key."));
}

/* The elements of a bigint[] or a timestamptz[]. */
static const int64 *
read_array(const Row *row, int column, int *count)
{
	ArrayType *array = DatumGetArrayTypeP(row->columns[column].value);

	check_well_formed(ARR_NDIM(array) == 1 && !ARR_HASNULL(array));
	*count = ARR_DIMS(array)[0];
	return (const int64 *) ARR_DATA_PTR(array);
}

static NullableDatum
array_value(Datum *elements, int count, Oid type)
{
	return POINTER_VALUE(construct_array(elements, count, type, sizeof(int64), FLOAT8PASSBYVAL, TYPALIGN_DOUBLE));
}

static void
keep_recent_hits(Logs *logs, HitLog log)
{
	while (log.count > 0 && log.hits[0] <= logs->now - log.period)
		log = (HitLog){log.period, log.hits + 1, log.count - 1};
	if (log.count > 0)
		logs->logs[logs->count++] = log;
}

/* A row that was not found, or that clean-up may delete, has no logs. */
static void
read_logs(Logs *logs, const Row *row)
{
	TimestampTz keep_until = row_bigint(row, LIMIT_KEEP_UNTIL);
	const TimestampTz *hits;
	const int64 *pairs;
	int nhits;
	int n;

	logs->now = clock_now();
	logs->count = 0;
	if (keep_until <= logs->now)
		return;

	hits = read_array(row, LIMIT_HITS, &nhits);
	if (row_is_null(row, LIMIT_LOGS))
	{
		keep_recent_hits(logs, (HitLog){keep_until - hits[nhits - 1], hits, nhits});
		return;
	}

	pairs = read_array(row, LIMIT_LOGS, &n);
	check_well_formed(n % 2 == 0 && n <= 2 * MAX_PERIODS);
	for (const int64 *pair = pairs; pair < pairs + n; pair += 2)
	{
		check_well_formed(pair[1] > 0 && pair[1] <= nhits);
		keep_recent_hits(logs, (HitLog){pair[0], hits, (int) pair[1]});
		hits += pair[1];
		nhits -= (int) pair[1];
	}
}

static void
write_logs(const Logs *logs, Row *row)
{
	Datum pairs[2 * MAX_PERIODS];
	TimestampTz keep_until = DT_NOBEGIN;
	Datum *hits;
	int nhits = 0;

	for (int i = 0; i < logs->count; i++)
		nhits += logs->logs[i].count;
	hits = palloc(nhits * sizeof(Datum));

	for (int i = 0, n = 0; i < logs->count; i++)
	{
		const HitLog *log = &logs->logs[i];

		Assert(log->count > 0 && log->count <= MAX_QUOTA);
		for (int h = 0; h < log->count; h++)
			hits[n++] = TimestampTzGetDatum(log->hits[h]);
		pairs[2 * i] = Int64GetDatum(log->period);
		pairs[2 * i + 1] = Int64GetDatum(log->count);
		keep_until = Max(keep_until, log->hits[log->count - 1] + log->period);
	}
	row->columns[LIMIT_HITS] = array_value(hits, nhits, TIMESTAMPTZOID);
	row->columns[LIMIT_LOGS] = logs->count > 1 ? array_value(pairs, 2 * logs->count, INT8OID) : NULL_VALUE;
	row->columns[LIMIT_KEEP_UNTIL] = TIME_VALUE(keep_until);
}

/* A period that is worked out anew for each call would limit nothing, so their number has a limit. */
static HitLog *
log_of_period(Logs *logs, int64 period)
{
	for (int i = 0; i < logs->count; i++)
		if (logs->logs[i].period == period)
			return &logs->logs[i];

	if (logs->count == MAX_PERIODS)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("idem.rate_limit() allows at most %d periods for one name and key", MAX_PERIODS),
				errhint("Pass the same period each time.  For a calendar day, put the date in the key."));
	logs->logs[logs->count] = (HitLog){.period = period};
	return &logs->logs[logs->count++];
}

static bool
has_room(Request *request)
{
	read_logs(&request->logs, &request->row);
	request->log = log_of_period(&request->logs, request->period);
	return request->log->count + request->cost <= request->quota;
}

/* After has_room() has said yes.  The log stays in order even if the clock steps back. */
static void
add_hits(Request *request)
{
	HitLog *log = request->log;
	TimestampTz *hits = palloc((log->count + request->cost) * sizeof(TimestampTz));
	TimestampTz time = log->count > 0 ? Max(request->logs.now, log->hits[log->count - 1]) : request->logs.now;

	for (int i = 0; i < log->count + request->cost; i++)
		hits[i] = i < log->count ? log->hits[i] : time;
	*log = (HitLog){log->period, hits, log->count + request->cost};
	write_logs(&request->logs, &request->row);
}

static void
set_first_hits(Request *request)
{
	request->row.columns[LIMIT_KEEP_UNTIL] = NULL_VALUE;
	(void) has_room(request);
	add_hits(request);
}

static bool
insert_first_hits(Request *request)
{
	set_first_hits(request);
	if (!store_insert_if_absent(&request->row))
		return false;

	/* A hit counts from the end of any wait. */
	if (clock_waited_since(request->logs.now))
	{
		set_first_hits(request);
		store_update(&request->row);
	}
	return true;
}

static bool
write_hits_if_room(void *arg)
{
	Request *request = arg;

	if (!has_room(request))
		return false;
	add_hits(request);
	store_update(&request->row);
	return true;
}

/* A key that is full is denied before it is locked.  We go round again if it changed in between. */
static bool
take_quota(Request *request)
{
	Row *row = &request->row;

	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (store_seems_absent(row))
		{
			if (insert_first_hits(request))
				return true;
		}
		else if (!has_room(request))
			return false;
		else if (store_try_change(row, write_hits_if_room, request))
			return true;
	}
}

/* Seconds until no more than so many hits count. */
static int32
seconds_until_at_most(const Request *request, int hits)
{
	const HitLog *log = request->log;

	if (log->hits == NULL || log->count <= hits)
		return 0;
	return clock_seconds(log->hits[log->count - hits - 1] + log->period - request->logs.now);
}

IDEM_FUNCTION(rate_limit, 5)
{
	Request request;
	Row *row = &request.row;
	bool allowed = true;

	request.quota = arg_int(fcinfo, 2, "quota", 1, MAX_QUOTA);
	request.period = arg_duration(fcinfo, 3, "period");
	request.cost = arg_int(fcinfo, 4, "cost", 0, request.quota);
	init_limit_row(row, fcinfo);

	if (request.cost == 0)
	{
		(void) store_fetch(row, STORE_READ);
		(void) has_room(&request);
	}
	else if ((allowed = take_quota(&request)))
		stats_count("rate_limit", "allowed");
	else
		stats_duplicate("rate_limit", "denied", row_bytes(row, LIMIT_NAME), row_bytes(row, LIMIT_KEY));

	return result_row(fcinfo,
					  BOOL_VALUE(allowed),
					  INT_VALUE(Max(request.quota - request.log->count, 0)),
					  INT_VALUE(allowed ? 0 : seconds_until_at_most(&request, request.quota - request.cost)),
					  INT_VALUE(seconds_until_at_most(&request, 0)));
}

/* Looks before it locks, so that a standby can reset its throttle. */
IDEM_FUNCTION(reset_limit, 2)
{
	Row row;
	bool found;

	init_limit_row(&row, fcinfo);
	found = store_fetch(&row, STORE_READ) && row_bigint(&row, LIMIT_KEEP_UNTIL) > clock_now() && store_fetch(&row, STORE_LOCK);
	if (found)
		store_delete(&row);

	/* This comes last, since an error could not undo it. */
	found |= buckets_reset_key(row_bytes(&row, LIMIT_NAME), row_bytes(&row, LIMIT_KEY));
	PG_RETURN_BOOL(found);
}

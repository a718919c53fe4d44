/*-------------------------------------------------------------------------
 *
 * throttle.c
 *	  A rate limiter in shared memory: the generic cell rate algorithm (GCRA).
 *
 * What is kept of a key is the time at which its bucket will be full again.  Each
 * call that passes moves that time on by what its cost takes to refill.  The time
 * that is left until then is the key's "debt".
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/int.h"

#include "call/args.h"
#include "call/batch.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "limits/buckets.h"
#include "limits/no_room.h"
#include "util/clock.h"
#include "util/compat.h"

/* An int64 holds 292 years of nanoseconds. */
#define NSECS_PER_USEC 1000
#define MAX_REFILL_YEARS 250
#define MAX_REFILL (NSECS_PER_SEC * SECS_PER_YEAR * MAX_REFILL_YEARS)

typedef struct Rate
{
	int32 count;
	int64 period;
} Rate;

/* One rule, applied to one key. */
typedef struct Charge
{
	text *name;
	text *key;
	Rate rate;
	int32 burst;
	int32 cost;

	Bucket bucket;
	int64 debt;	  /* before this call */
	int64 wait;	  /* how long until this charge would pass */
	bool no_room; /* for its bucket */
} Charge;

/* How long so many units take to refill, rounded down.  The most is PG_INT64_MAX. */
static int64
refill_time(Rate rate, int64 units)
{
	int64 time;

	if (pg_mul_s64_overflow(rate.period / rate.count, units, &time) ||
		pg_add_s64_overflow(time, rate.period % rate.count * units / rate.count, &time))
		return PG_INT64_MAX;
	return time;
}

/* The inverse: how many whole units refill in this time. */
static int32
units_in(Rate rate, int64 time, int32 most)
{
	double nearest = (double) Max(time + 1, 0) * rate.count / rate.period + 0.5;
	int32 units = (int32) Min(nearest, most);

	return units > 0 && refill_time(rate, units) > time ? units - 1 : units;
}

static Rate
check_rate(int32 count, int64 period_usecs, int32 burst)
{
	Rate rate = {.count = count};

	if (pg_mul_s64_overflow(period_usecs, NSECS_PER_USEC, &rate.period) ||
		rate.period > MAX_REFILL || refill_time(rate, burst) > MAX_REFILL)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("period of idem.throttle() is out of range"),
				errdetail("period is %lld microseconds, rate is %lld and burst is %lld.", (long long) period_usecs, (long long) count, (long long) burst),
				errhint("Keep period, and period * burst / rate, within %d years.", MAX_REFILL_YEARS));
	return rate;
}

static NullableDatum
seconds_value(int64 nsecs)
{
	return INT_VALUE(clock_seconds((nsecs + NSECS_PER_USEC - 1) / NSECS_PER_USEC));
}

static Charge
read_charge(FunctionCallInfo fcinfo)
{
	Charge charge = {.name = arg_name(fcinfo, 0, "name"), .key = arg_name(fcinfo, 1, "key")};
	int32 count = arg_int(fcinfo, 2, "rate", 1, PG_INT32_MAX);
	int64 period = arg_duration(fcinfo, 3, "period");

	charge.burst = PG_ARGISNULL(4) ? count : arg_int(fcinfo, 4, "burst", 1, PG_INT32_MAX);
	charge.cost = arg_int(fcinfo, 5, "cost", 0, charge.burst);
	charge.rate = check_rate(count, period, charge.burst);
	return charge;
}

static float4
unit_of(Rate rate)
{
	return (float4) ((double) rate.period / rate.count);
}

/*
 * If the rate has changed, the debt is what the units that are still in use take
 * to refill at the new one.  A unit is stored to seven digits, so we round down.
 */
static int64
debt_of(Bucket bucket, Rate rate, int64 now)
{
	int64 debt = bucket.full_at != NULL ? *bucket.full_at - now : 0;

	if (debt == 0 || *bucket.unit == unit_of(rate))
		return debt;
	return (int64) Min((double) debt / *bucket.unit * unit_of(rate) * (1 - 1e-6), (double) MAX_REFILL);
}

static void
set_debt(const Charge *charge, int64 debt, int64 now)
{
	if (charge->bucket.full_at == NULL || charge->cost == 0)
		return;
	*charge->bucket.full_at = now + debt;
	*charge->bucket.unit = unit_of(charge->rate);
}

/* Takes the cost if the bucket has it.  Either way, the bucket refills at this charge's rate from now on. */
static void
try_charge(Charge *charge, const Place *place, int64 now)
{
	int64 price = refill_time(charge->rate, charge->cost);

	charge->bucket = buckets_find(place, now);
	charge->debt = debt_of(charge->bucket, charge->rate, now);
	if (charge->cost == 0)
		return;
	if (charge->bucket.full_at == NULL)
		charge->bucket = buckets_add(place, now);

	charge->no_room = (charge->bucket.full_at == NULL);
	if (charge->no_room)
		charge->debt = charge->wait = buckets_time_of_room(place) - now;
	else
		charge->wait = Max(charge->debt - (refill_time(charge->rate, charge->burst) - price), 0);
	set_debt(charge, charge->debt + (charge->wait == 0 ? price : 0), now);
}

/* Makes every charge or none, and says which.  Nobody else can see those that are taken back. */
static bool
charge_all(Charge *charges, int count)
{
	Place places[MAX_PLACES];

	for (int i = 0; i < count; i++)
		places[i] = buckets_place(charges[i].name, charges[i].key);

	for (;;)
	{
		int64 now = buckets_lock(places, count);
		bool allowed = true;
		bool no_room = false;

		for (int i = 0; i < count; i++)
		{
			try_charge(&charges[i], &places[i], now);
			allowed &= (charges[i].wait == 0);
			no_room |= charges[i].no_room;
		}
		for (int i = count - 1; i >= 0 && !allowed; i--)
			set_debt(&charges[i], charges[i].debt, now);
		buckets_unlock();

		if (!no_room || !buckets_can_grow())
			return allowed;
		buckets_grow();
	}
}

static int64
debt_after(const Charge *charge, bool allowed)
{
	return charge->debt + (allowed ? refill_time(charge->rate, charge->cost) : 0);
}

/* The bounds keep rounding from contradicting the answer. */
static int32
remaining_after(const Charge *charge, bool allowed)
{
	int32 most = charge->wait > 0 ? charge->cost - 1 : charge->burst - (allowed ? charge->cost : 0);

	if (charge->no_room)
		return 0;
	return units_in(charge->rate, refill_time(charge->rate, charge->burst) - debt_after(charge, allowed), most);
}

static void
count_charge(const Charge *charge, bool allowed)
{
	if (charge->no_room)
		no_room_note(charge->name);
	if (charge->wait > 0)
		stats_duplicate("throttle", charge->no_room ? "no_room" : "denied", charge->name, charge->key);
	else if (allowed && charge->cost > 0)
		stats_count("throttle", "allowed");
}

IDEM_FUNCTION(throttle, 6)
{
	Charge charge = read_charge(fcinfo);
	bool allowed = charge_all(&charge, 1);

	count_charge(&charge, allowed);
	return result_row(fcinfo,
					  BOOL_VALUE(allowed),
					  INT_VALUE(remaining_after(&charge, allowed)),
					  seconds_value(charge.wait),
					  seconds_value(debt_after(&charge, allowed)));
}

/* Two rules for one bucket would each take the other for a change of rate. */
static void
check_distinct(const Charge *charges, int last)
{
	for (int i = 0; i < last; i++)
		if (same_bytes(charges[i].name, charges[last].name) && same_bytes(charges[i].key, charges[last].key))
			ereport(ERROR,
					errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("idem.throttle_all() has two throttles named %s with the same key", quoted(charges[i].name)),
					errhint("Give each throttle a distinct name."));
}

/* A row for each throttle would let a caller read only the first, so the answer is that of the tightest. */
IDEM_FUNCTION(throttle_all, 6)
{
	Batch batch = {{{0, "names"}, {1, "keys"}, {2, "rates"}, {3, "periods"}, {4, "bursts", true}, {5, "costs", true}}};
	Charge charges[MAX_PLACES];
	const Charge *slowest = charges;
	int32 remaining = PG_INT32_MAX;
	int64 debt = 0;
	bool allowed;

	batch_start(&batch, fcinfo, MAX_PLACES);
	if (batch.count < 1)
	{
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("names of idem.throttle_all() must not be empty"),
				errhint("Pass at least one throttle."));
		pg_unreachable();
	}
	for (int i = 0; i < batch.count; i++)
	{
		FunctionCallInfo item = batch_item(&batch, i);

		if (PG_ARGISNULL(5))
			item->args[5] = INT_VALUE(1);
		charges[i] = read_charge(item);
		check_distinct(charges, i);
	}

	allowed = charge_all(charges, batch.count);
	for (const Charge *charge = charges; charge < charges + batch.count; charge++)
	{
		count_charge(charge, allowed);
		remaining = Min(remaining, remaining_after(charge, allowed));
		debt = Max(debt, debt_after(charge, allowed));
		if (charge->wait > slowest->wait)
			slowest = charge;
	}
	return result_row(fcinfo,
					  BOOL_VALUE(allowed),
					  INT_VALUE(remaining),
					  seconds_value(slowest->wait),
					  seconds_value(debt),
					  allowed ? NULL_VALUE : POINTER_VALUE(slowest->name));
}

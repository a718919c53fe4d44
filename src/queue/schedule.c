/*-------------------------------------------------------------------------
 *
 * schedule.c
 *	  Recurring jobs, with no background process.
 *
 * A schedule always has its next occurrence in the queue, as an ordinary delayed message.
 * The transaction that first delivers or cancels that message enqueues the one after it.
 * So each occurrence is enqueued once, and a backlog is delivered in order.
 *
 * Lock order: the next occurrence's message, and then the schedule's row.
 *
 * A removed schedule keeps its row, so that adding it again cannot repeat the occurrences
 * whose keys have expired.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <ctype.h>

#include "common/int.h"
#include "miscadmin.h"
#include "pgtime.h"
#include "utils/datetime.h"
#include "utils/datum.h"

#include "call/args.h"
#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "queue/message.h"
#include "txn/standby.h"
#include "txn/transaction.h"

enum
{
	SCHEDULE_QUEUE,
	SCHEDULE_NAME,
	SCHEDULE_EVERY,
	SCHEDULE_FIRST_AT,
	SCHEDULE_NEXT_INDEX,
	SCHEDULE_NEXT_AT,
	SCHEDULE_TIME_ZONE,
	SCHEDULE_PAYLOAD,
};

static StoreTable schedule_table = {
	.name = "schedule_store",
	.nkeys = 2,
	.columns = {
		[SCHEDULE_QUEUE] = {"queue", TEXTOID},
		[SCHEDULE_NAME] = {"name", TEXTOID},
		[SCHEDULE_EVERY] = {"every", INTERVALOID},
		[SCHEDULE_FIRST_AT] = {"first_at", TIMESTAMPTZOID},
		[SCHEDULE_NEXT_INDEX] = {"next_index", INT8OID},
		[SCHEDULE_NEXT_AT] = {"next_at", TIMESTAMPTZOID},
		[SCHEDULE_TIME_ZONE] = {"time_zone", TEXTOID},
		[SCHEDULE_PAYLOAD] = {"payload", JSONBOID},
	},
};

typedef struct Removal
{
	Row schedule;
	bool is_done;
} Removal;

static void
init_schedule(Row *schedule, const text *queue, const text *name)
{
	row_init(schedule, &schedule_table);
	schedule->columns[SCHEDULE_QUEUE] = POINTER_VALUE(queue);
	schedule->columns[SCHEDULE_NAME] = POINTER_VALUE(name);
}

static bool
is_removed(const Row *schedule)
{
	return row_is_null(schedule, SCHEDULE_NEXT_AT);
}

/* UTC by default.  A bare offset is rejected, because PostgreSQL reads "+09" as west of Greenwich. */
static pg_tz *
get_time_zone(const Row *schedule)
{
	text *name = row_bytes(schedule, SCHEDULE_TIME_ZONE);
	const char *string = name == NULL ? "GMT" : text_to_cstring(name);
	pg_tz *zone = isalpha((unsigned char) string[0]) ? pg_tzset(string) : NULL;

	if (zone == NULL || !pg_tz_acceptable(zone))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("time_zone of idem.add_schedule() is not a known time zone"),
				errdetail("It is %s.", quoted_cstring(string)),
				errhint("Pass a name from pg_timezone_names, such as Europe/Paris."));
	return zone;
}

static void
check_time_range(bool is_in_range)
{
	if (!is_in_range)
		ereport(ERROR,
				errcode(ERRCODE_DATETIME_VALUE_OUT_OF_RANGE),
				errmsg("next occurrence of the schedule is out of range for type timestamptz"),
				errhint("Pass an earlier first_at or a shorter every to idem.add_schedule()."));
}

/* Adds months and days to the local time in a zone. */
static TimestampTz
add_calendar_interval(TimestampTz time, const Interval *interval, pg_tz *zone)
{
	struct pg_tm fields;
	fsec_t fraction;
	int offset;
	Timestamp local;

	check_time_range(timestamp2tm(time, &offset, &fields, &fraction, NULL, zone) == 0);
	check_time_range(tm2timestamp(&fields, fraction, NULL, &local) == 0);
	local = DatumGetTimestamp(DirectFunctionCall2(
		timestamp_pl_interval, TimestampGetDatum(local), IntervalPGetDatum(interval)));
	check_time_range(timestamp2tm(local, NULL, &fields, &fraction, NULL, NULL) == 0);
	offset = DetermineTimeZoneOffset(&fields, zone);
	check_time_range(tm2timestamp(&fields, fraction, &offset, &time) == 0);
	return time;
}

/* Each occurrence is computed from first_at, so that a short month does not move the later ones. */
static TimestampTz
get_occurrence_time(const Row *schedule, int64 index)
{
	Interval *every = DatumGetIntervalP(schedule->columns[SCHEDULE_EVERY].value);
	TimestampTz time = row_bigint(schedule, SCHEDULE_FIRST_AT);
	int64 months = 0;
	int64 days = 0;
	int64 elapsed = 0;

	check_time_range(!pg_mul_s64_overflow(every->month, index, &months) && months <= PG_INT32_MAX &&
					 !pg_mul_s64_overflow(every->day, index, &days) && days <= PG_INT32_MAX &&
					 !pg_mul_s64_overflow(every->time, index, &elapsed));
	if (months > 0 || days > 0)
		time = add_calendar_interval(
			time, &(Interval){.month = (int32) months, .day = (int32) days}, get_time_zone(schedule));
	check_time_range(!pg_add_s64_overflow(time, elapsed, &time) && IS_VALID_TIMESTAMP(time));
	return time;
}

/* The index of the first occurrence at or after this time, by bisection. */
static int64
find_occurrence(const Row *schedule, TimestampTz time)
{
	int64 low = 0;
	int64 high = 0;

	while (get_occurrence_time(schedule, high) < time)
	{
		low = high + 1;
		high = 2 * high + 1;
	}
	while (low < high)
	{
		int64 middle = low + (high - low) / 2;

		if (get_occurrence_time(schedule, middle) < time)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Starts the message of the next occurrence.  Its key is the name, "@" and the time in ISO 8601. */
static void
init_occurrence(Row *message, const Row *schedule)
{
	char *name = text_to_cstring(row_bytes(schedule, SCHEDULE_NAME));
	char time[MAXDATELEN + 1];
	struct pg_tm fields;
	fsec_t fraction;

	check_time_range(timestamp2tm(
						 row_bigint(schedule, SCHEDULE_NEXT_AT), NULL, &fields, &fraction, NULL, NULL) == 0);
	EncodeDateTime(&fields, fraction, false, 0, NULL, USE_XSD_DATES, time);
	message_init(message,
				 row_bytes(schedule, SCHEDULE_QUEUE),
				 cstring_to_text(psprintf("%s@%sZ", name, time)));
}

/* Enqueues the first occurrence from this index on whose key is free.  The schedule is locked. */
static void
enqueue_occurrence(Row *schedule, int64 index)
{
	EnqueueRequest request = {.payload = schedule->columns[SCHEDULE_PAYLOAD],
							  .max_tries = DEFAULT_MAX_TRIES,
							  .schedule = row_bytes(schedule, SCHEDULE_NAME)};
	Row message;

	do
	{
		request.run_at = TIME_VALUE(get_occurrence_time(schedule, index));
		schedule->columns[SCHEDULE_NEXT_AT] = request.run_at;
		schedule->columns[SCHEDULE_NEXT_INDEX] = BIGINT_VALUE(index++);
		init_occurrence(&message, schedule);
	} while (!message_enqueue(&message, &request));
	store_update(schedule);
}

static bool
is_next_occurrence(const Row *schedule, const Row *message)
{
	Row next;

	if (is_removed(schedule))
		return false;
	init_occurrence(&next, schedule);
	return same_bytes(row_bytes(&next, MSG_KEY), row_bytes(message, MSG_KEY));
}

/* If this locked message is the next occurrence of a schedule, enqueues the one after it. */
void
schedule_advance(const Row *message)
{
	Row schedule;

	if (row_is_null(message, MSG_SCHEDULE))
		return;

	init_schedule(&schedule, row_bytes(message, MSG_QUEUE), row_bytes(message, MSG_SCHEDULE));
	if (store_fetch(&schedule, STORE_READ) && is_next_occurrence(&schedule, message) &&
		store_fetch(&schedule, STORE_LOCK) && is_next_occurrence(&schedule, message))
		enqueue_occurrence(&schedule, row_bigint(&schedule, SCHEDULE_NEXT_INDEX) + 1);
}

static void
read_schedule(Row *schedule, FunctionCallInfo fcinfo)
{
	text *queue = arg_name(fcinfo, 0, "queue");
	Interval *every;

	init_schedule(schedule, queue, arg_key_prefix(fcinfo, 1, "name"));
	(void) arg_duration(fcinfo, 2, "every");
	every = PG_GETARG_INTERVAL_P(2);
	if (every->month < 0 || every->day < 0 || every->time < 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("every of idem.add_schedule() must not have a negative part"),
				errdetail("It is \"%s\".", DatumGetCString(DirectFunctionCall1(interval_out, PG_GETARG_DATUM(2)))),
				errhint("For the last day of each month, pass '1 month' and a first_at on a 31st."));

	schedule->columns[SCHEDULE_EVERY] = POINTER_VALUE(every);
	schedule->columns[SCHEDULE_FIRST_AT] = TIME_VALUE(arg_finite_time(fcinfo, 3, "first_at"));
	schedule->columns[SCHEDULE_NEXT_INDEX] = BIGINT_VALUE(0);
	schedule->columns[SCHEDULE_TIME_ZONE] = POINTER_VALUE(arg_name_or_null(fcinfo, 4, "time_zone"));
	schedule->columns[SCHEDULE_PAYLOAD] = arg_body(fcinfo, 5, "payload");

	/* An error in these would otherwise be raised by each dequeue of the queue. */
	(void) get_time_zone(schedule);
	(void) get_occurrence_time(schedule, 1);
}

/* first_at is not compared, because each replica may derive it from its own clock. */
static void
check_same_schedule(const Row *stored, const Row *requested)
{
	const char *argument = NULL;

	if (!datumIsEqual(stored->columns[SCHEDULE_EVERY].value,
					  requested->columns[SCHEDULE_EVERY].value,
					  false,
					  sizeof(Interval)))
		argument = "every";
	else if (!same_bytes(row_bytes(stored, SCHEDULE_TIME_ZONE), row_bytes(requested, SCHEDULE_TIME_ZONE)))
		argument = "time_zone";
	else if (!same_json(stored->columns[SCHEDULE_PAYLOAD], requested->columns[SCHEDULE_PAYLOAD]))
		argument = "payload";

	if (argument != NULL)
		ereport(ERROR,
				errcode(ERRCODE_KEY_MISMATCH),
				errmsg("key_mismatch: idem.add_schedule() was given an existing name with a different value of %s", argument),
				errdetail("The schedule is %s, in queue %s.",
						  quoted(row_bytes(stored, SCHEDULE_NAME)),
						  quoted(row_bytes(stored, SCHEDULE_QUEUE))),
				errhint("To change a schedule, call idem.remove_schedule() first."));
}

static bool
is_still_removed(void *schedule)
{
	return is_removed(schedule);
}

IDEM_FUNCTION(add_schedule, 6)
{
	Row schedule;

	read_schedule(&schedule, fcinfo);
	for (;;)
	{
		Row stored = schedule;

		CHECK_FOR_INTERRUPTS();
		if (store_seems_absent(&stored))
		{
			if (!store_insert_if_absent(&schedule))
				continue;
			enqueue_occurrence(&schedule, 0);
			break;
		}
		if (!is_removed(&stored))
		{
			check_same_schedule(&stored, &schedule);
			confirm_earlier_work();
			return result_row(fcinfo, STRING_VALUE("replay"), stored.columns[SCHEDULE_NEXT_AT]);
		}
		if (store_try_change(&stored, is_still_removed, &stored))
		{
			memcpy(stored.columns, schedule.columns, sizeof(stored.columns));
			schedule = stored;
			enqueue_occurrence(&schedule, find_occurrence(&schedule, GetCurrentTransactionStartTimestamp()));
			break;
		}
	}
	return result_row(fcinfo, STRING_VALUE("new"), schedule.columns[SCHEDULE_NEXT_AT]);
}

/* Returns false, to release the message's lock, if a worker took the occurrence first. */
static bool
try_remove(void *arg)
{
	Removal *removal = arg;
	Row *schedule = &removal->schedule;
	Row message;
	bool has_message;

	init_occurrence(&message, schedule);
	has_message = store_fetch(&message, STORE_LOCK);
	if (!store_fetch(schedule, STORE_READ) || !is_next_occurrence(schedule, &message) ||
		!store_fetch(schedule, STORE_LOCK) || !is_next_occurrence(schedule, &message))
		return false;

	if (has_message && message_state(&message) == MESSAGE_WAITING)
		message_discard(&message);
	schedule->columns[SCHEDULE_NEXT_AT] = schedule->columns[SCHEDULE_PAYLOAD] = NULL_VALUE;
	store_update(schedule);
	removal->is_done = true;
	return true;
}

IDEM_FUNCTION(remove_schedule, 2)
{
	text *queue = arg_name(fcinfo, 0, "queue");
	Removal removal = {.is_done = false};

	init_schedule(&removal.schedule, queue, arg_name(fcinfo, 1, "name"));
	require_writable();
	while (!removal.is_done && store_fetch(&removal.schedule, STORE_READ) &&
		   !is_removed(&removal.schedule))
	{
		CHECK_FOR_INTERRUPTS();
		attempt_run(try_remove, &removal);
	}
	PG_RETURN_BOOL(removal.is_done);
}

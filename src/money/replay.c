/*-------------------------------------------------------------------------
 *
 * replay.c
 *	  The aggregate with which verify() replays an account's entries.
 *
 * Its input is one account's events in order of time.  An event is an entry, or the end of a set
 * of limits and state: each change of the account ends one, and a last event ends the current one.
 * Its state has a constant size, so that a hash aggregate can keep one for each account.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "common/int.h"

#include "call/function.h"
#include "call/result.h"
#include "money/numbering.h"

/* The arguments of the transition function.  Only an entry has an amount. */
enum
{
	ARG_STATE,
	ARG_TIME,
	ARG_AMOUNT,
	ARG_FLAGS,
	ARG_PAGE,
	ARG_BALANCE,
	ARG_MIN_BALANCE,
	ARG_MAX_BALANCE,
	ARG_COUNT,
};

/* The flags of an entry, and then those of the other events. */
#define REPLAY_DEBIT 1	  /* also in SQL */
#define REPLAY_CAPTURE 2  /* also in SQL */
#define REPLAY_OVERDRAW 4 /* also in SQL */
#define REPLAY_BUSY 8	  /* also in SQL */
#define REPLAY_FROZEN 16  /* also in SQL */
#define REPLAY_CLOSED 32  /* also in SQL */

/* The entries since the limits or the state last changed. */
typedef struct Segment
{
	int64 lowest_balance;	   /* after a debit that min_balance applies to */
	int64 highest_balance;	   /* after a credit that max_balance applies to */
	TimestampTz no_balance_at; /* the first entry without a balance, or DT_NOEND */
	bool has_entries;
	bool has_debits; /* without overdraw */
} Segment;

/* The time of a problem is that of the first entry with it, or DT_NOEND. */
typedef struct Replay
{
	int64 balance;	  /* modulo 2^64, since corrupt amounts can overflow */
	int64 wrap_count; /* the multiple of 2^64 that balance lacks */
	int64 entry_count;
	TimestampTz last_event_at;
	TimestampTz last_entry_at;
	TimestampTz wrong_balance_at;
	TimestampTz no_page_at;
	TimestampTz wrong_page_at;
	int64 violated_min_balance; /* PG_INT64_MIN if none */
	int64 violated_max_balance; /* PG_INT64_MAX if none */
	int32 violated_states;		/* REPLAY_FROZEN and REPLAY_CLOSED */
	bool altered;
	bool overdrew;
	Segment segment;
} Replay;

static const Segment empty_segment = {PG_INT64_MAX, PG_INT64_MIN, DT_NOEND};

static void
add_to_balance(Replay *replay, int64 amount, bool is_debit)
{
	uint64 change = is_debit ? -(uint64) amount : (uint64) amount;
	int64 unused;

	if (is_debit ? pg_sub_s64_overflow(replay->balance, amount, &unused) :
				   pg_add_s64_overflow(replay->balance, amount, &unused))
		replay->wrap_count += replay->balance < 0 ? -1 : 1;
	replay->balance = (int64) ((uint64) replay->balance + change);
}

static void
replay_entry(Replay *replay, FunctionCallInfo fcinfo)
{
	TimestampTz time = PG_GETARG_TIMESTAMPTZ(ARG_TIME);
	int32 flags = PG_GETARG_INT32(ARG_FLAGS);
	bool is_debit = (flags & REPLAY_DEBIT) != 0;
	bool overdraw = (flags & REPLAY_OVERDRAW) != 0;
	Segment *segment = &replay->segment;

	add_to_balance(replay, PG_GETARG_INT64(ARG_AMOUNT), is_debit);
	replay->last_entry_at = time;
	replay->overdrew |= overdraw;
	segment->has_entries = true;
	segment->has_debits |= is_debit && !overdraw;

	if (PG_ARGISNULL(ARG_PAGE))
		replay->no_page_at = Min(replay->no_page_at, time);
	else if (PG_GETARG_INT32(ARG_PAGE) != get_position_page(replay->entry_count + 1))
		replay->wrong_page_at = Min(replay->wrong_page_at, time);
	replay->entry_count++;

	if (PG_ARGISNULL(ARG_BALANCE))
		segment->no_balance_at = Min(segment->no_balance_at, time);
	else
	{
		int64 balance = PG_GETARG_INT64(ARG_BALANCE);
		bool is_exempt = (flags & (REPLAY_CAPTURE | REPLAY_OVERDRAW)) != 0;

		if (balance != replay->balance || replay->wrap_count != 0)
			replay->wrong_balance_at = Min(replay->wrong_balance_at, time);
		if (!is_exempt && is_debit)
			segment->lowest_balance = Min(segment->lowest_balance, balance);
		else if (!is_exempt)
			segment->highest_balance = Max(segment->highest_balance, balance);
	}
}

/* Checks the segment's entries against the limits and the state in the arguments. */
static void
end_segment(Replay *replay, FunctionCallInfo fcinfo)
{
	const Segment *segment = &replay->segment;
	int32 flags = PG_GETARG_INT32(ARG_FLAGS);
	int64 min_balance =
		PG_ARGISNULL(ARG_MIN_BALANCE) ? PG_INT64_MIN : PG_GETARG_INT64(ARG_MIN_BALANCE);
	int64 max_balance =
		PG_ARGISNULL(ARG_MAX_BALANCE) ? PG_INT64_MAX : PG_GETARG_INT64(ARG_MAX_BALANCE);

	if (segment->lowest_balance < min_balance)
		replay->violated_min_balance = Max(replay->violated_min_balance, min_balance);
	if (segment->highest_balance > max_balance)
		replay->violated_max_balance = Min(replay->violated_max_balance, max_balance);
	if (segment->has_debits)
		replay->violated_states |= flags & REPLAY_FROZEN;
	if (segment->has_entries)
		replay->violated_states |= flags & REPLAY_CLOSED;
	if (!(flags & REPLAY_BUSY))
		replay->wrong_balance_at = Min(replay->wrong_balance_at, segment->no_balance_at);
	replay->altered |= PG_GETARG_TIMESTAMPTZ(ARG_TIME) != DT_NOEND;
	replay->segment = empty_segment;
}

/* This runs twice for each posting and has no side effect, so it skips invoke_function(). */
PG_FUNCTION_INFO_V1(IDEM_SYMBOL(replay_event));

Datum
IDEM_SYMBOL(replay_event)(PG_FUNCTION_ARGS)
{
	MemoryContext context;
	Replay *replay;

	if (PG_NARGS() != ARG_COUNT)
		report_wrong_declaration(fcinfo);
	if (!AggCheckCallContext(fcinfo, &context) || PG_ARGISNULL(ARG_TIME) || PG_ARGISNULL(ARG_FLAGS))
		elog(ERROR, "idem._replay_event() needs an aggregate context, a time and flags");

	if (!PG_ARGISNULL(ARG_STATE))
		replay = (Replay *) PG_GETARG_POINTER(ARG_STATE);
	else
	{
		replay = MemoryContextAlloc(context, sizeof(Replay));
		*replay = (Replay){
			.last_event_at = DT_NOBEGIN,
			.last_entry_at = DT_NOBEGIN,
			.wrong_balance_at = DT_NOEND,
			.no_page_at = DT_NOEND,
			.wrong_page_at = DT_NOEND,
			.violated_min_balance = PG_INT64_MIN,
			.violated_max_balance = PG_INT64_MAX,
			.segment = empty_segment,
		};
	}

	if (PG_GETARG_TIMESTAMPTZ(ARG_TIME) < replay->last_event_at)
		elog(ERROR, "the input of idem._replay() is not in order of time");
	replay->last_event_at = PG_GETARG_TIMESTAMPTZ(ARG_TIME);
	if (PG_ARGISNULL(ARG_AMOUNT))
		end_segment(replay, fcinfo);
	else
		replay_entry(replay, fcinfo);
	PG_RETURN_POINTER(replay);
}

/* Returns the Replay as a bytea, which is valid only within the statement. */
IDEM_FUNCTION(finish_replay, 1)
{
	bytea *result = palloc(VARHDRSZ + sizeof(Replay));

	SET_VARSIZE(result, VARHDRSZ + sizeof(Replay));
	memcpy(VARDATA(result), PG_GETARG_POINTER(0), sizeof(Replay));
	PG_RETURN_BYTEA_P(result);
}

/* For a bigint or a timestamptz. */
static NullableDatum
get_value_unless(int64 value, int64 none)
{
	return value == none ? NULL_VALUE : BIGINT_VALUE(value);
}

IDEM_FUNCTION(read_replay, 1)
{
	bytea *bytes = PG_GETARG_BYTEA_PP(0);
	Replay replay;

	if (VARSIZE_ANY_EXHDR(bytes) != sizeof(Replay))
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("argument of idem._read_replay() is not a result of idem._replay()"));
	memcpy(&replay, VARDATA_ANY(bytes), sizeof(Replay));
	return result_row(fcinfo,
					  BIGINT_VALUE(replay.balance),
					  BIGINT_VALUE(replay.wrap_count),
					  BIGINT_VALUE(replay.entry_count),
					  TIME_VALUE(replay.last_entry_at),
					  get_value_unless(replay.wrong_balance_at, DT_NOEND),
					  get_value_unless(replay.no_page_at, DT_NOEND),
					  get_value_unless(replay.wrong_page_at, DT_NOEND),
					  get_value_unless(replay.violated_min_balance, PG_INT64_MIN),
					  get_value_unless(replay.violated_max_balance, PG_INT64_MAX),
					  INT_VALUE(replay.violated_states),
					  BOOL_VALUE(replay.altered),
					  BOOL_VALUE(replay.overdrew));
}

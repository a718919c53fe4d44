/*-------------------------------------------------------------------------
 *
 * statement.c
 *	  What the readers of every format hand their lines to: ids, sums and balances.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/formatting.h"
#include "utils/memutils.h"

#include "call/errors.h"
#include "call/result.h"
#include "reconcile/statement.h"
#include "util/compat.h"
#include "util/digest.h"

/* The first half of a SHA-256. */
typedef struct ShortDigest
{
	uint32 words[4];
} ShortDigest;

/* How often the file has had a line with this digest. */
typedef struct Seen
{
	ShortDigest digest;
	int count;
	char status;
} Seen;

#define SH_PREFIX seen
#define SH_ELEMENT_TYPE Seen
#define SH_KEY_TYPE ShortDigest
#define SH_KEY digest
#define SH_HASH_KEY(table, key) ((key).words[0])
#define SH_EQUAL(table, a, b) (memcmp(&(a), &(b), sizeof(ShortDigest)) == 0)
#define SH_SCOPE static inline
#define SH_DECLARE
#define SH_DEFINE
#include "lib/simplehash.h"

void
reject_line(int line, const char *cause, const char *value, const char *hint)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("line %d of the statement %s", line, cause),
			value ? errdetail("The value is %s.", excerpt(value)) : 0,
			errhint("%s", hint));
}

/* Keeps the sum, which starts as NULL, in the given context. */
void
add_to_sum(Numeric *sum, Numeric amount, MemoryContext context)
{
	MemoryContext caller = MemoryContextSwitchTo(context);
	Numeric before = *sum ? *sum : int64_to_numeric(0);

	*sum = numeric_add_safe(before, amount, NULL);
	pfree(before);
	MemoryContextSwitchTo(caller);
}

/* Replaces *target, which may be NULL, with a copy of the amount in the given context. */
void
store_amount(Numeric *target, Numeric amount, MemoryContext context)
{
	if (*target != NULL)
		pfree(*target);
	*target = memcpy(MemoryContextAlloc(context, VARSIZE(amount)), amount, VARSIZE(amount));
}

Numeric
negate_amount(Numeric amount)
{
	return DatumGetNumeric(DirectFunctionCall1(numeric_uminus, NumericGetDatum(amount)));
}

bool
same_amount(Numeric a, Numeric b)
{
	return DatumGetBool(DirectFunctionCall2(numeric_eq, NumericGetDatum(a), NumericGetDatum(b)));
}

char *
show_amount(Numeric amount)
{
	return DatumGetCString(DirectFunctionCall1(numeric_out, NumericGetDatum(amount)));
}

/* Both balances must be known. */
bool
do_balances_add_up(const Balances *balances)
{
	Numeric sum = balances->sum ? balances->sum : int64_to_numeric(0);

	return same_amount(numeric_add_safe(balances->opening, sum, NULL), balances->closing);
}

void
check_balances(const Statement *statement, const Balances *balances, const char *where)
{
	Numeric sum = balances->sum ? balances->sum : int64_to_numeric(0);

	if (!statement->check_balances || balances->opening == NULL || balances->closing == NULL)
		return;
	if (!do_balances_add_up(balances))
		ereport(ERROR,
				errcode(ERRCODE_DATA_EXCEPTION),
				errmsg("the balances do not add up %s", where),
				errdetail("The opening balance is %s, the lines add up to %s, and the closing balance is %s.",
						  show_amount(balances->opening),
						  show_amount(sum),
						  show_amount(balances->closing)),
				errhint(INCOMPLETE_FILE_HINT));
}

static NullableDatum
text_or_null(const char *string)
{
	return string != NULL && *string != '\0' ? STRING_VALUE(string) : NULL_VALUE;
}

/* Returns the code in upper case, and "" for NULL. */
static char *
normalize_currency(const char *currency)
{
	return currency ? asc_toupper(currency, strlen(currency)) : "";
}

/* Returns how often this function has been called with the same bytes, and sets *digest. */
static int
count_occurrence(Statement *statement, const char *bytes, int length, ShortDigest *digest)
{
	Seen *seen;
	bool found;

	memcpy(digest, VARDATA(digest_text(cstring_to_text_with_len(bytes, length))), sizeof(*digest));
	seen = seen_insert(statement->seen, *digest, &found);
	seen->count = found ? seen->count + 1 : 1;
	return seen->count;
}

/*
 * An id is a digest of the line's values, and the number of lines so far with that digest.
 * Neither depends on the file's other lines, its formats or the time zone.  Spaces are
 * omitted, because line wrapping adds and removes them.  The fee and batch are omitted,
 * because a processor may fill them in later.  Users store ids, so this can never change.
 */
static char *
compute_id(Statement *statement, const Booking *booking)
{
	const char *parts[] = {numeric_normalize(booking->amount),
						   normalize_currency(booking->currency),
						   booking->reference,
						   booking->account,
						   booking->bank_reference};
	char *id = palloc(2 * sizeof(ShortDigest) + 2 + MAXINT8LEN);
	char *end = id;
	ShortDigest digest;
	StringInfoData input;
	int count;

	initStringInfo(&input);
	input.len = pg_lltoa(get_written_time(&booking->date, booking->order), input.data);
	for (size_t i = 0; i < lengthof(parts); i++)
	{
		const char *part = parts[i] ? parts[i] : "";
		char *output;

		enlargeStringInfo(&input, (int) strlen(part) + 1);
		output = input.data + input.len;
		for (*output++ = '\n'; *part != '\0'; part++)
			if ((unsigned char) *part > ' ')
				*output++ = *part;
		input.len = (int) (output - input.data);
	}
	count = count_occurrence(statement, input.data, input.len, &digest);

	end += hex_encode((const char *) &digest, sizeof(digest), end);
	*end++ = '-';
	pg_ltoa(count, end);
	return id;
}

void
start_result(Statement *statement, FunctionCallInfo fcinfo)
{
	statement->fcinfo = fcinfo;
	statement->context = CurrentMemoryContext;
	statement->seen = seen_create(CurrentMemoryContext, 64, NULL);
	statement->per_booking =
		AllocSetContextCreate(CurrentMemoryContext, "idem booking", ALLOCSET_DEFAULT_SIZES);
	result_start_set(fcinfo);
}

/* Sizes the table of digests for this many lines, so that it is not rehashed as it grows. */
void
reserve_bookings(Statement *statement, int line_count)
{
	if (!statement->returns_periods && (uint64) line_count * 5 / 4 > statement->seen->size)
		seen_grow(statement->seen, (uint64) line_count * 5 / 4);
}

/* Adds a line with the given id, or with a computed one if id is NULL. */
static void
emit_booking(Statement *statement, const Booking *booking, const char *id)
{
	MemoryContext caller;
	Timestamp at = get_written_time(&booking->date, booking->order);

	CHECK_FOR_INTERRUPTS();
	if (statement->returns_periods)
		return;

	caller = MemoryContextSwitchTo(statement->per_booking);
	result_add_row(statement->fcinfo,
				   STRING_VALUE(id ? id : compute_id(statement, booking)),
				   TIME_VALUE(booking->date.has_offset ? at : convert_local_time(at, statement->zone)),
				   text_or_null(booking->reference),
				   POINTER_VALUE(booking->amount),
				   text_or_null(normalize_currency(booking->currency)),
				   POINTER_VALUE(booking->fee),
				   text_or_null(booking->batch),
				   text_or_null(booking->detail));
	MemoryContextSwitchTo(caller);
	MemoryContextReset(statement->per_booking);
}

void
add_booking(Statement *statement, const Booking *booking)
{
	emit_booking(statement, booking, NULL);
}

/* Adds a line with the bank's own id.  Returns false instead if an earlier line has that id. */
bool
add_booking_with_id(Statement *statement, const Booking *booking, const char *id)
{
	ShortDigest digest;

	if (count_occurrence(statement, id, (int) strlen(id), &digest) > 1 && !statement->returns_periods)
		return false;
	emit_booking(statement, booking, id);
	return true;
}

static NullableDatum
get_start_of_day(const Statement *statement, int day)
{
	return TIME_VALUE(convert_local_time(get_midnight(day), statement->zone));
}

void
add_period(Statement *statement, const StatementPeriod *period)
{
	const DayRange *days = &period->days;

	if (statement->returns_periods)
		result_add_row(statement->fcinfo,
					   text_or_null(period->account),
					   text_or_null(normalize_currency(period->currency)),
					   days->first ? get_start_of_day(statement, days->first) : NULL_VALUE,
					   days->last ? get_start_of_day(statement, days->last + 1) : NULL_VALUE,
					   POINTER_VALUE(period->opening_balance),
					   POINTER_VALUE(period->closing_balance));
}

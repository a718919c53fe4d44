/*-------------------------------------------------------------------------
 *
 * numbers.c
 *	  Refuses JSON whose numbers are absurdly long when they are written out.
 *
 * jsonb keeps 1e131071 in a few bytes, but a fingerprint and the text of the value
 * have all of its zeros.  A small request could so cost gigabytes.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/numbers.h"
#include "util/compat.h"

/* No number that a float8 can hold has more zeros. */
#define ORDINARY_ZEROS 400

/* For all the other numbers of one value.  Any single number fits. */
#define MAX_ZEROS 200000

/* The start of a numeric as it is stored, which pg_upgrade keeps from ever changing.  See numeric.c. */
typedef struct StoredNumeric
{
	uint16 flags_and_scale;
	int16 weight; /* of the first digit, in base 10,000 */
} StoredNumeric;

#define NUMERIC_IS_SHORT_FORM 0x8000 /* then both weight and scale are below 64 */
#define NUMERIC_SCALE_MASK 0x3FFF

/* About how many digits the number's text has that are not stored. */
static int
implied_zeros(Numeric number)
{
	int size = VARSIZE_ANY_EXHDR(number);
	StoredNumeric head;

	if (size < sizeof(head))
		return 0;
	memcpy(&head, VARDATA_ANY(number), sizeof(head));
	if (head.flags_and_scale & NUMERIC_IS_SHORT_FORM)
		return 0;
	return 4 * Max(head.weight + 1, 0) + (head.flags_and_scale & NUMERIC_SCALE_MASK) - 2 * size;
}

Jsonb *
check_numbers(Jsonb *json, const char *name)
{
	JsonbIterator *it = JsonbIteratorInit(&json->root);
	JsonbIteratorToken token;
	JsonbValue item;
	int total = 0;

	while ((token = JsonbIteratorNext(&it, &item, false)) != WJB_DONE)
	{
		int zeros = (token == WJB_VALUE || token == WJB_ELEM) && item.type == jbvNumeric ? implied_zeros(item.val.numeric) : 0;

		if (zeros > ORDINARY_ZEROS)
			total += zeros;
		if (total > MAX_ZEROS)
			ereport(ERROR,
					errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("%s has too many numbers with huge exponents", name),
					errdetail("Numbers beyond 1e%d or 1e-%d may have %d zeros in all.", ORDINARY_ZEROS, ORDINARY_ZEROS, MAX_ZEROS),
					errhint("Send such numbers as strings."));
	}
	return json;
}

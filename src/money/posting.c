/*-------------------------------------------------------------------------
 *
 * posting.c
 *	  What a key of a book was used for, and its rows.
 *
 * A posting has a row for each leg, and these never change.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/jsonb.h"

#include "call/args.h"
#include "money/posting.h"

enum
{
	POSTING_BOOK,
	POSTING_KEY,
	POSTING_LEG,
	POSTING_LEGS,
	POSTING_KIND,
	POSTING_FROM,
	POSTING_TO,
	POSTING_FROM_PAGE,
	POSTING_TO_PAGE,
	POSTING_AMOUNT,
	POSTING_FROM_BALANCE,
	POSTING_TO_BALANCE,
	POSTING_POSTED_AT,
	POSTING_TTL,
	POSTING_ASKED,
	POSTING_ORIGIN,
	POSTING_METADATA,
	POSTING_EFFECTIVE_AT,
	POSTING_EXPIRES_AT,
	POSTING_OVERDRAW,
	POSTING_PARTIAL,
};

static StoreTable posting_table = {
	.name = "posting_store",
	.nkeys = 3,
	.columns = {
		[POSTING_BOOK] = {"book", TEXTOID},
		[POSTING_KEY] = {"key", TEXTOID},
		[POSTING_LEG] = {"leg", INT2OID},
		[POSTING_LEGS] = {"legs", INT2OID},
		[POSTING_KIND] = {"kind", CHAROID},
		[POSTING_FROM] = {"from_account", TEXTOID},
		[POSTING_TO] = {"to_account", TEXTOID},
		[POSTING_FROM_PAGE] = {"from_page", INT4OID},
		[POSTING_TO_PAGE] = {"to_page", INT4OID},
		[POSTING_AMOUNT] = {"amount", INT8OID},
		[POSTING_FROM_BALANCE] = {"from_balance", INT8OID},
		[POSTING_TO_BALANCE] = {"to_balance", INT8OID},
		[POSTING_POSTED_AT] = {"posted_at", TIMESTAMPTZOID},
		[POSTING_TTL] = {"ttl", INT8OID},
		[POSTING_ASKED] = {"asked", INT8OID},
		[POSTING_ORIGIN] = {"origin", TEXTOID},
		[POSTING_METADATA] = {"metadata", JSONBOID},
		[POSTING_EFFECTIVE_AT] = {"effective_at", TIMESTAMPTZOID},
		[POSTING_EXPIRES_AT] = {"expires_at", TIMESTAMPTZOID},
		[POSTING_OVERDRAW] = {"overdraw", BOOLOID},
		[POSTING_PARTIAL] = {"partial", BOOLOID},
	},
};

Leg
leg_between(text *from, text *to, int64 amount)
{
	return (Leg){.from = {.name = from, .balance = NULL_VALUE}, .to = {.name = to, .balance = NULL_VALUE}, .amount = amount};
}

static void
posting_row_init(Row *row, const text *book, const text *key, int index)
{
	row_init(row, &posting_table);
	row->columns[POSTING_BOOK] = POINTER_VALUE(book);
	row->columns[POSTING_KEY] = POINTER_VALUE(key);
	row->columns[POSTING_LEG] = VALUE(Int16GetDatum(index + 1));
}

static Leg
read_leg(const Row *row)
{
	Leg leg = leg_between(row_bytes(row, POSTING_FROM), row_bytes(row, POSTING_TO), row_bigint(row, POSTING_AMOUNT));

	leg.from.balance = row->columns[POSTING_FROM_BALANCE];
	leg.to.balance = row->columns[POSTING_TO_BALANCE];
	leg.posted_at = row_bigint(row, POSTING_POSTED_AT);
	return leg;
}

/* "how" is for store_fetch(), and needs no lock. */
bool
posting_fetch(Posting *posting, text *book, text *key, int how)
{
	Row row;

	posting_row_init(&row, book, key, 0);
	if (!store_fetch(&row, how))
		return false;

	*posting = (Posting){
		.book = book,
		.key = key,
		.kind = DatumGetChar(row.columns[POSTING_KIND].value),
		.nlegs = Max(DatumGetInt16(row.columns[POSTING_LEGS].value), 1),
		.ttl = row_bigint(&row, POSTING_TTL),
		.asked = row_bigint(&row, POSTING_ASKED),
		.origin = row_bytes(&row, POSTING_ORIGIN),
		.metadata = row.columns[POSTING_METADATA],
		.effective_at = row.columns[POSTING_EFFECTIVE_AT],
		.overdraw = row_bool(&row, POSTING_OVERDRAW),
		.partial = row_bool(&row, POSTING_PARTIAL),
		.expires_at = row_bigint(&row, POSTING_EXPIRES_AT),
	};
	posting->legs = palloc(posting->nlegs * sizeof(Leg));
	posting->legs[0] = read_leg(&row);

	for (int i = 1; i < posting->nlegs; i++)
	{
		posting_row_init(&row, book, key, i);
		if (!store_fetch(&row, STORE_READ))
			report_missing_row(book, key);
		posting->legs[i] = read_leg(&row);
	}
	return true;
}

/* For calls that must take turns at something that belongs to a key. */
void
posting_lock(const text *book, const text *key)
{
	Row row;

	posting_row_init(&row, book, key, 0);
	if (!store_fetch(&row, STORE_LOCK))
		report_missing_row(book, key);
}

static NullableDatum
null_if_zero(Datum value, bool zero)
{
	return zero ? NULL_VALUE : VALUE(value);
}

static void
describe_leg(Row *row, const Posting *posting, int index)
{
	const Leg *leg = &posting->legs[index];
	NullableDatum *columns = row->columns;

	posting_row_init(row, posting->book, posting->key, index);
	columns[POSTING_LEGS] = VALUE(Int16GetDatum(posting->nlegs));
	columns[POSTING_KIND] = VALUE(CharGetDatum(posting->kind));
	columns[POSTING_FROM] = POINTER_VALUE(leg->from.name);
	columns[POSTING_TO] = POINTER_VALUE(leg->to.name);
	columns[POSTING_FROM_PAGE] = null_if_zero(Int32GetDatum(leg->from.page), leg->from.page == 0);
	columns[POSTING_TO_PAGE] = null_if_zero(Int32GetDatum(leg->to.page), leg->to.page == 0);
	columns[POSTING_AMOUNT] = BIGINT_VALUE(leg->amount);
	columns[POSTING_FROM_BALANCE] = leg->from.balance;
	columns[POSTING_TO_BALANCE] = leg->to.balance;
	columns[POSTING_POSTED_AT] = TIME_VALUE(leg->posted_at);
	columns[POSTING_ORIGIN] = POINTER_VALUE(posting->origin);
	columns[POSTING_EFFECTIVE_AT] = posting->effective_at;
	columns[POSTING_OVERDRAW] = null_if_zero(BoolGetDatum(true), !posting->overdraw);
	if (index == 0)
	{
		columns[POSTING_TTL] = null_if_zero(Int64GetDatum(posting->ttl), posting->ttl == 0);
		columns[POSTING_ASKED] = null_if_zero(Int64GetDatum(posting->asked), posting->asked == 0);
		columns[POSTING_METADATA] = posting->metadata;
		columns[POSTING_EXPIRES_AT] = null_if_zero(TimestampTzGetDatum(posting->expires_at), posting->expires_at == 0);
		columns[POSTING_PARTIAL] = null_if_zero(BoolGetDatum(true), !posting->partial);
	}
}

/* False if the key is taken.  If another transaction is inserting it, this waits to see. */
bool
posting_insert_if_absent(const Posting *posting)
{
	Row row;

	describe_leg(&row, posting, 0);
	if (!store_insert_if_absent(&row))
		return false;
	for (int i = 1; i < posting->nlegs; i++)
	{
		describe_leg(&row, posting, i);
		store_insert(&row);
	}
	return true;
}

/* Inserts postings of one leg, in key order.  Raises 23505 if a key is taken. */
void
postings_insert(const Posting **postings, int count)
{
	Row *rows = palloc(count * sizeof(Row));

	for (int i = 0; i < count; i++)
		describe_leg(&rows[i], postings[i], 0);
	store_insert_all(rows, count);
	pfree(rows);
}

/* Metadata that idem.redact() has erased can no longer tell two calls apart. */
bool
same_metadata(NullableDatum given, NullableDatum stored)
{
	return same_json(given, stored) ||
		   same_json(stored, VALUE(DirectFunctionCall1(jsonb_in, CStringGetDatum("{\"redacted\": true}"))));
}

static const char *
leg_difference(const Leg *a, const Leg *b, bool accounts, bool amount)
{
	if (accounts && !same_bytes(a->from.name, b->from.name))
		return "from_account";
	if (accounts && !same_bytes(a->to.name, b->to.name))
		return "to_account";
	return amount && a->amount != b->amount ? "amount" : NULL;
}

static bool
same_legs(const Posting *a, const Posting *b, bool accounts)
{
	if (a->nlegs != b->nlegs)
		return false;
	for (int i = 0; i < a->nlegs; i++)
		if (leg_difference(&a->legs[i], &b->legs[i], accounts, true) != NULL)
			return false;
	return true;
}

/* Compares the parts of the legs that the caller gave, and not those that were worked out. */
static const char *
legs_difference(const Posting *call, const Posting *stored)
{
	switch (call->kind)
	{
		case KIND_TRANSFER:
		case KIND_HOLD:
		case KIND_SWEEP:
			return leg_difference(call->legs, stored->legs, true, call->kind != KIND_SWEEP);
		case KIND_POST:
			return same_legs(call, stored, true) ? NULL : "legs";
		case KIND_REFUND:
			return call->partial != stored->partial || (call->partial && !same_legs(call, stored, false)) ? "amounts" : NULL;
		case KIND_CAPTURE:
			return call->partial != stored->partial ? "final" : NULL;
		case KIND_ALTER:
			return same_bytes(call->legs->from.name, stored->legs->from.name) ? NULL : "account";
		case KIND_ADJUST:
			break;
	}
	return NULL;
}

/* The name of the first argument that differs, or NULL. */
const char *
posting_difference(const Posting *call, const Posting *stored)
{
	const char *argument;

	if (call->kind != stored->kind)
		return "function";
	if (!same_bytes(call->origin, stored->origin))
		return call->kind == KIND_REFUND ? "transfer_key" : "hold_key";
	if ((argument = legs_difference(call, stored)) != NULL)
		return argument;
	if (call->asked != stored->asked)
		return call->kind == KIND_SWEEP ? "max_amount" : "amount";
	if (call->ttl != stored->ttl)
		return "ttl";
	if (!same_metadata(call->metadata, stored->metadata))
		return call->kind == KIND_ALTER ? "changes" : "metadata";
	if (call->overdraw != stored->overdraw)
		return "overdraw";
	return same_bigint(call->effective_at, stored->effective_at) ? NULL : "effective_at";
}

/*-------------------------------------------------------------------------
 *
 * once.c
 *	  The inbox for webhooks and messages: true the first time, false afterwards.
 *
 * Unlike a claim this takes no lock-manager lock, so a statement can use any
 * number of keys.  A twin in flight is waited for, since it may roll back.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"

#include "call/args.h"
#include "call/function.h"
#include "call/stats.h"
#include "keys/once.h"
#include "store/store.h"
#include "txn/standby.h"
#include "txn/transaction.h"
#include "util/clock.h"

/*
 * After this many new keys in a row, a transaction inserts without a lookup, which saves one of
 * two index descents.  A duplicate then leaves a dead tuple, and ends the streak.
 */
#define MIN_STREAK_TO_SKIP_LOOKUP 16

enum
{
	ONCE_SCOPE,
	ONCE_KEY,
	ONCE_KEEP_UNTIL,
	ONCE_SEEN_AT,
};

static StoreTable once_table = {
	.name = "once_store",
	.nkeys = 2,
	.columns = {
		[ONCE_SCOPE] = {"scope", TEXTOID},
		[ONCE_KEY] = {"key", TEXTOID},
		[ONCE_KEEP_UNTIL] = {"keep_until", TIMESTAMPTZOID},
		[ONCE_SEEN_AT] = {"seen_at", TIMESTAMPTZOID},
	},
};

static bool
is_live(const Row *row)
{
	return row_bigint(row, ONCE_KEEP_UNTIL) > clock_now();
}

static void
start_ttl(Row *row, int64 ttl)
{
	TimestampTz now = clock_now();

	row->columns[ONCE_SEEN_AT] = TIME_VALUE(now);
	row->columns[ONCE_KEEP_UNTIL] = TIME_VALUE(now + ttl);
}

/* For a row that is ours. */
static void
renew(Row *row, int64 ttl)
{
	start_ttl(row, ttl);
	store_update(row);
}

static bool
insert_key(Row *row, int64 ttl)
{
	start_ttl(row, ttl);
	if (!store_insert_if_absent(row))
		return false;
	if (clock_waited_since(row_bigint(row, ONCE_SEEN_AT)))
		renew(row, ttl);
	return true;
}

/* A duplicate locks and changes nothing.  We go round again when a twin or clean-up comes between. */
static bool
is_first(Row *row, int64 ttl)
{
	for (;;)
	{
		CHECK_FOR_INTERRUPTS();
		if (store_seems_absent(row))
		{
			if (insert_key(row, ttl))
				return true;
		}
		else if (is_live(row))
			return false;
		else if (store_fetch(row, STORE_LOCK | STORE_WILL_INSERT) && !is_live(row))
		{
			renew(row, ttl);
			return true;
		}
	}
}

static void
init_key_row(Row *row, const text *scope, const text *key)
{
	row_init(row, &once_table);
	row->columns[ONCE_SCOPE] = POINTER_VALUE(scope);
	row->columns[ONCE_KEY] = POINTER_VALUE(key);
}

bool
once_has_key(const text *scope, const text *key)
{
	Row row;

	init_key_row(&row, scope, key);
	return store_fetch(&row, STORE_READ) && is_live(&row);
}

bool
once_add_key(const text *scope, const text *key, int64 ttl)
{
	static TransactionCounter counter;
	int64 *new_key_streak = transaction_counter(&counter);
	Row row;
	bool is_new;

	init_key_row(&row, scope, key);
	is_new = (*new_key_streak >= MIN_STREAK_TO_SKIP_LOOKUP && !XactReadOnly && insert_key(&row, ttl)) ||
			 is_first(&row, ttl);
	*new_key_streak = is_new ? *new_key_streak + 1 : 0;
	return is_new;
}

void
once_release_key(const text *scope, const text *key)
{
	Row row;

	init_key_row(&row, scope, key);
	if (store_fetch(&row, STORE_LOCK))
		store_delete(&row);
}

IDEM_FUNCTION(once, 3)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *key = arg_name(fcinfo, 1, "key");
	int64 ttl = arg_duration(fcinfo, 2, "ttl");
	bool first;

	require_transaction(fcinfo);

	first = once_add_key(scope, key, ttl);

	if (first)
		stats_count("once", "new");
	else
	{
		confirm_earlier_work();
		stats_duplicate("once", "replay", scope, key);
	}
	PG_RETURN_BOOL(first);
}

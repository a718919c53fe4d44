/*-------------------------------------------------------------------------
 *
 * recover.c
 *	  Taking over idempotency keys whose lease ran out.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_collation_d.h"

#include "call/args.h"
#include "call/function.h"
#include "call/result.h"
#include "call/stats.h"
#include "keys/recover.h"
#include "txn/transaction.h"
#include "util/clock.h"
#include "util/compat.h"

#define MAX_RECOVER_COUNT 10000

/* Extra candidates for each page, because other callers may have locked some. */
#define SPARE_CANDIDATES 16

enum
{
	ARG_FIRST,
	ARG_SECOND,
	ARG_NOW,
	ARG_AFTER_LEASE,
	ARG_AFTER_SCOPE,
	ARG_AFTER_KEY,
	ARG_LIMIT,
};

/* The runs of workflows are left to recover_workflow(), which knows their steps. */
static StoreQuery in_doubt_page = {
	.table = &key_table,
	.sql = "SELECT lease_until, scope, key FROM idem.key_store "
		   "WHERE ($1 IS NULL OR scope = $1) AND starts_with(scope, $2) AND workflow IS NULL AND " KEY_PAGE_SQL,
	.argtypes = KEY_PAGE_ARGTYPES,
	.forbid_sort = true,
};

/*
 * Returns the locked row of a key that is in doubt, and that belongs to this workflow,
 * or with NULL to none.  Returns NULL for any other key, and for one that is locked.
 */
static Row *
lock_if_in_doubt(const text *scope, const text *key, const text *workflow)
{
	Row *row = palloc(sizeof(Row));

	/* Read before locking, so that an owner with a valid lease is not blocked. */
	key_row_init(row, scope, key);
	if (store_fetch(row, STORE_READ) && key_get_state(row) == KEY_IN_DOUBT &&
		store_fetch(row, STORE_LOCK | STORE_SKIP_LOCKED) && key_get_state(row) == KEY_IN_DOUBT &&
		same_bytes(row_bytes(row, KEY_WORKFLOW), workflow))
		return row;
	pfree(row);
	return NULL;
}

/* Locks up to max_count of the keys that query(first, second) finds, oldest first.  Returns a list of Row. */
List *
key_lock_oldest(StoreQuery *query, const text *first, const text *second, const text *workflow, int max_count)
{
	int page_size = max_count + SPARE_CANDIDATES;
	NullableDatum args[] = {
		[ARG_FIRST] = POINTER_VALUE(first),
		[ARG_SECOND] = POINTER_VALUE(second),
		[ARG_NOW] = TIME_VALUE(clock_now()),
		[ARG_AFTER_LEASE] = TIME_VALUE(DT_NOBEGIN),
		[ARG_AFTER_SCOPE] = STRING_VALUE(""),
		[ARG_AFTER_KEY] = STRING_VALUE(""),
		[ARG_LIMIT] = INT_VALUE(page_size),
	};
	List *locked = NIL;
	List *page;

	require_writable();
	do
	{
		ListCell *lc;

		page = store_query(query, args);
		foreach(lc, page)
		{
			Row *candidate = lfirst(lc);
			Row *row = lock_if_in_doubt(row_bytes(candidate, 1), row_bytes(candidate, 2), workflow);

			if (row != NULL)
				locked = lappend(locked, row);
			if (list_length(locked) == max_count)
				return locked;
			memcpy(&args[ARG_AFTER_LEASE], candidate->columns, 3 * sizeof(NullableDatum));
		}
	} while (list_length(page) == page_size);
	return locked;
}

/* As key_lock_oldest(), for keys of no workflow whose scope has this prefix.  scope may be NULL. */
List *
key_lock_oldest_in_doubt(const text *scope, const text *prefix, int max_count)
{
	return key_lock_oldest(&in_doubt_page, scope, prefix, NULL, max_count);
}

/* Gives a locked key a new attempt, and a lease of that many microseconds. */
void
key_take_over(Row *row, int64 lease)
{
	TimestampTz now = clock_now();

	row->columns[KEY_ATTEMPT] = BIGINT_VALUE(clock_next_fence(row_bigint(row, KEY_ATTEMPT), now));
	key_set_lease(row, now, lease);
	row->columns[KEY_TRIES] = INT_VALUE(Min(row_int(row, KEY_TRIES), PG_INT32_MAX - 1) + 1);
	store_update(row);
	require_flush_at_commit();
}

IDEM_FUNCTION(recover, 6)
{
	text *key = arg_name_or_null(fcinfo, 1, "key");
	text *scope = key ? arg_name(fcinfo, 0, "scope") : arg_name_or_null(fcinfo, 0, "scope");
	text *prefix = PG_ARGISNULL(2) ? cstring_to_text("") : PG_GETARG_TEXT_PP(2);
	int64 lease = arg_duration(fcinfo, 3, "lease");
	int32 max_count = arg_int(fcinfo, 4, "max_count", 1, MAX_RECOVER_COUNT);
	List *rows = NIL;
	ListCell *lc;

	check_size(VARSIZE_ANY_EXHDR(prefix), MAX_NAME_BYTES, "scope_prefix");
	if (scope == NULL && PG_ARGISNULL(2))
		ereport(ERROR,
				errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("idem.recover() requires scope or scope_prefix"),
				errdetail("Without either, it would take over keys that belong to other workers."),
				errhint("Pass the scope_prefix of the keys that this worker can finish, or '' for every key."));
	require_writable();
	require_own_commit(fcinfo, 5);
	result_start_set(fcinfo);

	if (key == NULL)
		rows = key_lock_oldest_in_doubt(scope, prefix, max_count);
	else if (DatumGetBool(DirectFunctionCall2Coll(
				 text_starts_with, C_COLLATION_OID, PointerGetDatum(scope), PointerGetDatum(prefix))))
		rows = list_delete_ptr(list_make1(lock_if_in_doubt(scope, key, NULL)), NULL);

	foreach(lc, rows)
	{
		Row *row = lfirst(lc);

		key_take_over(row, lease);
		stats_count("keys", "recovered");
		result_add_row(fcinfo,
					   row->columns[KEY_SCOPE],
					   row->columns[KEY_KEY],
					   row->columns[KEY_ATTEMPT],
					   row->columns[KEY_STEP],
					   row->columns[KEY_STATE],
					   row->columns[KEY_TRIES]);
	}
	return (Datum) 0;
}

/*-------------------------------------------------------------------------
 *
 * alter.c
 *	  Changes an account's terms: its limits, state and metadata, and whether it is busy.
 *
 * The change's key is a posting, which also has the new metadata if there is any.
 * The rest is in a row of its own, with the terms that it replaced.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/jsonb.h"

#include "call/function.h"
#include "money/arguments.h"
#include "money/book.h"
#include "money/checks.h"
#include "money/operation.h"
#include "money/stripe.h"

enum
{
	CHANGE_BOOK,
	CHANGE_KEY,
	CHANGE_ACCOUNT,
	CHANGE_AT,
	CHANGE_BY,
	CHANGE_CHANGES,
	CHANGE_SETS_METADATA,
	CHANGE_OLD_MIN_BALANCE,
	CHANGE_OLD_MAX_BALANCE,
	CHANGE_OLD_STATE,
	CHANGE_OLD_BUSY,
};

static StoreTable change_table = {
	.name = "account_change_store",
	.nkeys = 2,
	.columns = {
		[CHANGE_BOOK] = {"book", TEXTOID},
		[CHANGE_KEY] = {"key", TEXTOID},
		[CHANGE_ACCOUNT] = {"account", TEXTOID},
		[CHANGE_AT] = {"changed_at", TIMESTAMPTZOID},
		[CHANGE_BY] = {"changed_by", TEXTOID},
		[CHANGE_CHANGES] = {"changes", JSONBOID},
		[CHANGE_SETS_METADATA] = {"sets_metadata", BOOLOID},
		[CHANGE_OLD_MIN_BALANCE] = {"old_min_balance", INT8OID},
		[CHANGE_OLD_MAX_BALANCE] = {"old_max_balance", INT8OID},
		[CHANGE_OLD_STATE] = {"old_state", TEXTOID},
		[CHANGE_OLD_BUSY] = {"old_busy", BOOLOID},
	},
};

/* A field that was left out is a null pointer. */
typedef struct Changes
{
	NullableDatum *min_balance;
	NullableDatum *max_balance;
	const char *state;
	const JsonbValue *busy;
	JsonbValue *metadata;
	NullableDatum but_metadata; /* the JSON without that field */
} Changes;

static void
report_bad_changes(const char *detail)
{
	ereport(ERROR,
			errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("invalid changes in idem.alter_account()"),
			errdetail_internal("%s", detail),
			errhint("Pass a JSON object with some of min_balance, max_balance, state, busy and metadata."));
}

static JsonbValue *
field(Jsonb *object, const char *name, int *found)
{
	JsonbValue *value = getKeyJsonValueFromContainer(&object->root, name, (int) strlen(name), NULL);

	*found += value != NULL;
	return value;
}

static NullableDatum *
parse_limit(const JsonbValue *value)
{
	NullableDatum *limit = palloc(sizeof(NullableDatum));
	int64 amount = 0;

	if (value == NULL)
		return NULL;
	if (value->type != jbvNull && (value->type != jbvNumeric || !whole_number(value->val.numeric, &amount)))
		report_bad_changes("min_balance and max_balance must be integers, or null for no limit.");
	*limit = value->type == jbvNull ? NULL_VALUE : BIGINT_VALUE(amount);
	return limit;
}

static const char *
parse_state(const JsonbValue *value)
{
	const char *state;

	if (value == NULL)
		return NULL;
	state = value->type == jbvString ? pnstrdup(value->val.string.val, value->val.string.len) : "";
	if (strcmp(state, "open") != 0 && strcmp(state, "frozen") != 0 && strcmp(state, "closed") != 0)
		report_bad_changes("state must be \"open\", \"frozen\" or \"closed\".");
	return state;
}

static Changes
parse_changes(Jsonb *object)
{
	Changes changes;
	int found = 0;

	if (!JB_ROOT_IS_OBJECT(object) || JB_ROOT_COUNT(object) == 0)
		report_bad_changes("changes must be an object with at least one field.");

	changes.min_balance = parse_limit(field(object, "min_balance", &found));
	changes.max_balance = parse_limit(field(object, "max_balance", &found));
	changes.state = parse_state(field(object, "state", &found));
	changes.busy = field(object, "busy", &found);
	changes.metadata = field(object, "metadata", &found);
	if (changes.busy != NULL && changes.busy->type != jbvBool)
		report_bad_changes("busy must be true or false.");
	if (found != (int) JB_ROOT_COUNT(object))
		report_bad_changes("changes has an unknown field.");

	changes.but_metadata = VALUE(DirectFunctionCall2(jsonb_delete, JsonbPGetDatum(object), CStringGetTextDatum("metadata")));
	return changes;
}

static bool
closes(const Changes *changes)
{
	return changes->state != NULL && strcmp(changes->state, "closed") == 0;
}

/* Do the new terms depend on the holds that the account awaits? */
static bool
tightens(const Changes *changes)
{
	return closes(changes) || (changes->max_balance != NULL && !changes->max_balance->isnull);
}

static Refusal *
check_empty(const Account *account)
{
	if (account->totals.balance == 0 && account->held == 0 && account->incoming == 0)
		return NULL;
	return refused("account is not empty",
				   psprintf("Account %s in book %s has a balance of %lld, outgoing holds of %lld, "
							"and incoming holds of %lld.",
							quoted(account->name),
							quoted(account_book(account)),
							(long long) account->totals.balance,
							(long long) account->held,
							(long long) account->incoming),
				   "Release its holds and move its money before closing it.");
}

static void
change_row_init(Row *row, const Posting *call)
{
	row_init(row, &change_table);
	row->columns[CHANGE_BOOK] = POINTER_VALUE(call->book);
	row->columns[CHANGE_KEY] = POINTER_VALUE(call->key);
}

static void
insert_change(const Posting *call, const Changes *changes, const Account *account)
{
	const NullableDatum *old = account->row.columns;
	Row row;

	change_row_init(&row, call);
	row.columns[CHANGE_ACCOUNT] = old[ACCOUNT_NAME];
	row.columns[CHANGE_AT] = TIME_VALUE(call->legs->posted_at);
	row.columns[CHANGE_BY] = STRING_VALUE(GetUserNameFromId(GetUserId(), false));
	row.columns[CHANGE_CHANGES] = changes->but_metadata;
	row.columns[CHANGE_SETS_METADATA] = BOOL_VALUE(changes->metadata != NULL);
	row.columns[CHANGE_OLD_MIN_BALANCE] = old[ACCOUNT_MIN_BALANCE];
	row.columns[CHANGE_OLD_MAX_BALANCE] = old[ACCOUNT_MAX_BALANCE];
	row.columns[CHANGE_OLD_STATE] = old[ACCOUNT_STATE];
	row.columns[CHANGE_OLD_BUSY] = BOOL_VALUE(account->has_stripes);
	store_insert(&row);
}

static void
apply_changes(Row *account, const Changes *changes, const Posting *call)
{
	if (changes->min_balance != NULL)
		account->columns[ACCOUNT_MIN_BALANCE] = *changes->min_balance;
	if (changes->max_balance != NULL)
		account->columns[ACCOUNT_MAX_BALANCE] = *changes->max_balance;
	if (changes->state != NULL)
		account->columns[ACCOUNT_STATE] = STRING_VALUE(changes->state);
	if (changes->busy != NULL)
		account_row_set_busy(account, changes->busy->val.boolean, call->legs->posted_at);
	if (changes->metadata != NULL)
		account->columns[ACCOUNT_METADATA] = changes->metadata->type == jbvNull ? NULL_VALUE : call->metadata;
	check_limits(account, "alter_account");
}

/* An account, and whether alter_account() must lock its book exclusively. */
typedef struct LockRequest
{
	Row account;
	bool becomes_busy;
	bool exists;
	bool exclusive;
} LockRequest;

static void
choose_lock_mode(LockRequest *request)
{
	request->exists = store_fetch(&request->account, STORE_READ);
	request->exclusive = request->exists && (request->becomes_busy ||
											 !row_is_null(&request->account, ACCOUNT_BUSY_SINCE));
}

/* An Attempt that retains the shared book lock, unless the account became busy during the wait. */
static bool
try_shared_lock(void *arg)
{
	LockRequest *request = arg;

	book_lock_shared(row_bytes(&request->account, ACCOUNT_BOOK));
	choose_lock_mode(request);
	return !request->exclusive;
}

/*
 * An ordinary account's row lock excludes all its calls.  A busy account's calls share only the
 * book lock.  No row is locked in the subtransaction: a transaction that waited for such a lock
 * would go on waiting after ROLLBACK TO SAVEPOINT.
 *
 * Returns false if the account does not exist.  The caller must not look it up again, because a
 * busy account that was opened meanwhile would be changed without the exclusive lock.
 */
static bool
lock_book_for_change(const Posting *call, const Changes *changes)
{
	LockRequest request = {.becomes_busy = changes->busy != NULL && changes->busy->val.boolean};

	account_row_init(&request.account, call->book, call->legs->from.name);
	choose_lock_mode(&request);
	if (!request.exclusive)
		attempt_run(try_shared_lock, &request);
	if (request.exclusive)
	{
		book_require_no_account_lock("idem.alter_account() on a busy account");
		book_lock_exclusive(call->book);
	}
	return request.exists;
}

/* The change's time lies between the entries that were judged by the old terms and by the new. */
static void
alter(Operation *op, const Changes *changes)
{
	Posting *call = &op->posting;
	Accounts accounts;
	Account *account;
	Progress *progress;

	if (!lock_book_for_change(call, changes))
	{
		(void) operation_check(op, account_unknown(call->book, call->legs->from.name));
		return;
	}
	accounts_init(&accounts, op->function, call->book, 1);
	accounts_request(&accounts, call->legs->from.name, USE_OWN_ROW | USE_GATHER, &account);
	accounts_lock(&accounts);
	accounts_must_exist(&accounts);
	if (tightens(changes))
		account_count_incoming(account, accounts.now);

	progress = &account->totals.numbering.progress;
	call->legs->posted_at = progress->changed_at = Max(accounts.now, progress->changed_at + 1);
	if (!operation_check(op, closes(changes) ? check_empty(account) : NULL) || !operation_record(op))
		return;

	insert_change(call, changes, account);
	apply_changes(&account->row, changes, call);
	account->totals.changed = true;
	accounts_write(&accounts);

	if (account->has_stripes && !account_has(account, ACCOUNT_BUSY_SINCE))
		stripes_delete(call->book, account->name);
	else if (!account->has_stripes && account_has(account, ACCOUNT_BUSY_SINCE))
		stripes_create(call->book, account->name);
}

/* The posting has agreed with the call so far. */
static void
compare_changes(Operation *op, const Changes *changes)
{
	const Posting *first = &op->posting;
	Row row;

	change_row_init(&row, first);
	if (!store_fetch(&row, STORE_READ))
		report_missing_row(first->book, first->key);
	if (!same_json(row.columns[CHANGE_CHANGES], changes->but_metadata) ||
		row_bool(&row, CHANGE_SETS_METADATA) != (changes->metadata != NULL))
		refusal_raise(mismatched("key", first->book, first->key, "changes"),
					  op->function,
					  first->book,
					  first->key);
}

IDEM_FUNCTION(alter_account, 4)
{
	Operation op;
	text *name;
	Changes changes;

	operation_start(&op, KIND_ALTER, fcinfo);
	name = arg_name(fcinfo, 2, "account");
	op.only_leg = leg_between(name, name, 0);
	(void) arg_required(fcinfo, 3, "changes");
	changes = parse_changes(DatumGetJsonbP(arg_body(fcinfo, 3, "changes").value));
	if (changes.metadata != NULL)
		op.posting.metadata = POINTER_VALUE(JsonbValueToJsonb(changes.metadata));

	if (operation_is_new(&op))
		alter(&op, &changes);
	if (op.replayed)
		compare_changes(&op, &changes);
	(void) operation_finish(&op, true);
	PG_RETURN_BOOL(op.recorded);
}

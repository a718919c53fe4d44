/*-------------------------------------------------------------------------
 *
 * accept.c
 *	  accept_event(): once() with an order for each subject.
 *
 * The subject's row is locked before the key is inserted, and until the transaction ends,
 * so the events of one subject are handled one at a time.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/function.h"
#include "call/stats.h"
#include "keys/once.h"
#include "store/store.h"
#include "txn/standby.h"
#include "txn/transaction.h"

enum
{
	SUBJECT_SCOPE,
	SUBJECT_NAME,
	SUBJECT_SEQUENCE,
};

static StoreTable subject_table = {
	.name = "event_subject_store",
	.nkeys = 2,
	.columns = {
		[SUBJECT_SCOPE] = {"scope", TEXTOID},
		[SUBJECT_NAME] = {"subject", TEXTOID},
		[SUBJECT_SEQUENCE] = {"sequence", INT8OID},
	},
};

typedef enum EventOutcome
{
	EVENT_NEW,
	EVENT_TIED,
	EVENT_REPLAY,
	EVENT_STALE,
} EventOutcome;

static const char *const outcome_names[] = {
	[EVENT_NEW] = "new",
	[EVENT_TIED] = "tied",
	[EVENT_REPLAY] = "replay",
	[EVENT_STALE] = "stale",
};

static EventOutcome
record_event(const text *scope, const text *key, const text *subject, int64 sequence, int64 ttl)
{
	Row row;
	bool is_new_subject;

	if (once_has_key(scope, key))
		return EVENT_REPLAY;

	row_init(&row, &subject_table);
	row.columns[SUBJECT_SCOPE] = POINTER_VALUE(scope);
	row.columns[SUBJECT_NAME] = POINTER_VALUE(subject);
	row.columns[SUBJECT_SEQUENCE] = BIGINT_VALUE(sequence);
	is_new_subject = store_lock_or_insert(&row);

	/* The transaction that held the lock may have accepted this key. */
	if (sequence < row_bigint(&row, SUBJECT_SEQUENCE))
		return once_has_key(scope, key) ? EVENT_REPLAY : EVENT_STALE;
	if (!once_add_key(scope, key, ttl))
	{
		if (is_new_subject)
			store_delete(&row);
		return EVENT_REPLAY;
	}
	if (is_new_subject)
		return EVENT_NEW;
	if (sequence == row_bigint(&row, SUBJECT_SEQUENCE))
		return EVENT_TIED;

	row.columns[SUBJECT_SEQUENCE] = BIGINT_VALUE(sequence);
	store_update(&row);
	return EVENT_NEW;
}

IDEM_FUNCTION(accept_event, 5)
{
	text *scope = arg_name(fcinfo, 0, "scope");
	text *key = arg_name(fcinfo, 1, "key");
	text *subject = arg_name(fcinfo, 2, "subject");
	int64 sequence = arg_bigint(fcinfo, 3, "sequence", PG_INT64_MIN, PG_INT64_MAX);
	int64 ttl = arg_duration(fcinfo, 4, "ttl");
	EventOutcome outcome;

	require_transaction(fcinfo);
	outcome = record_event(scope, key, subject, sequence, ttl);

	if (outcome == EVENT_NEW || outcome == EVENT_TIED)
		stats_count("event", outcome_names[outcome]);
	else
	{
		confirm_earlier_work();
		stats_duplicate("event", outcome_names[outcome], scope, key);
	}
	PG_RETURN_TEXT_P(cstring_to_text(outcome_names[outcome]));
}

/*-------------------------------------------------------------------------
 *
 * log_mode.c
 *	  Log mode: a guard logs and counts a violation, and lets the write pass.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "mb/pg_wchar.h"
#include "parser/scanner.h"
#include "storage/lwlock.h"
#include "utils/lsyscache.h"

#include "call/errors.h"
#include "call/function.h"
#include "call/result.h"
#include "guard/guard.h"
#include "guard/log_mode.h"
#include "guard/statement.h"
#include "util/clock.h"
#include "util/compat.h"
#include "util/shared.h"

#define MAX_COUNTERS 4096
#define MAX_LOGGED_STATEMENT_BYTES 4096

/* Token codes of the core scanner.  scanner.h declares them stable, but no header has them. */
#define TOKEN_FCONST 260
#define TOKEN_XCONST 264
#define TOKEN_ICONST 266

typedef struct CounterKey
{
	Oid database;
	Oid table;
	char feature[32];
	char condition[32];
} CounterKey;

typedef struct Counter
{
	CounterKey key;
	int64 count;
	TimestampTz first_at;
	TimestampTz last_at;
} Counter;

typedef struct SharedCounters
{
	LWLock lock;
	int counter_count;
	Counter counters[MAX_COUNTERS];
} SharedCounters;

bool
guard_parse_action(const char *action)
{
	if (strcmp(action, "raise") != 0 && strcmp(action, "log") != 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("action must be 'raise' or 'log', not %s", quoted_cstring(action)),
				errhint("Use 'log' to log violations without rejecting the writes."));
	return strcmp(action, "log") == 0;
}

static void
init_counters(void *area, Size size)
{
	LWLockInitialize(&((SharedCounters *) area)->lock, LWLockNewTrancheId("idem"));
}

static SharedCounters *
get_counters(void)
{
	static SharedCounters *shared = NULL;

	if (shared == NULL)
		shared = shared_attach("violations", sizeof(Counter), sizeof(SharedCounters), init_counters);
	return shared;
}

/* When all counters are in use, the least recently incremented one is reused. */
static Counter *
find_or_add_counter(SharedCounters *shared, const CounterKey *key, TimestampTz now)
{
	Counter *unused = &shared->counters[0];

	for (int i = 0; i < shared->counter_count; i++)
	{
		if (memcmp(&shared->counters[i].key, key, sizeof(CounterKey)) == 0)
			return &shared->counters[i];
		if (shared->counters[i].last_at < unused->last_at)
			unused = &shared->counters[i];
	}
	if (shared->counter_count < MAX_COUNTERS)
		unused = &shared->counters[shared->counter_count++];
	*unused = (Counter){.key = *key, .first_at = now};
	return unused;
}

static void
count_violation(const Violation *violation, Oid table)
{
	SharedCounters *shared = get_counters();
	CounterKey key = {.database = MyDatabaseId, .table = table};
	TimestampTz now = clock_now();
	Counter *counter;

	strlcpy(key.feature, violation->feature, sizeof(key.feature));
	strlcpy(key.condition, violation->condition, sizeof(key.condition));
	LWLockAcquire(&shared->lock, LW_EXCLUSIVE);
	counter = find_or_add_counter(shared, &key, now);
	counter->count++;
	counter->last_at = now;
	LWLockRelease(&shared->lock);
}

static bool
is_constant(int token, const char *token_text)
{
	return (token >= TOKEN_FCONST && token <= TOKEN_XCONST) || token == TOKEN_ICONST ||
		   pg_strcasecmp(token_text, "true") == 0 || pg_strcasecmp(token_text, "false") == 0;
}

/* Appends the statement's tokens, with "?" for each constant and without comments. */
static void
append_tokens(StringInfo output, const char *statement)
{
	core_yy_extra_type state;
	core_yyscan_t scanner = scanner_init(statement, &state, &ScanKeywords, ScanKeywordTokens);
	core_YYSTYPE value;
	YYLTYPE start;
	int previous_end = 0;
	int token;

	disable_escape_warnings(&state);
	while (output->len <= MAX_LOGGED_STATEMENT_BYTES &&
		   (token = core_yylex(&value, &start, scanner)) != 0)
	{
		/* The scanner terminates the current token in its buffer. */
		const char *token_text = state.scanbuf + start;

		if (start > previous_end && output->len > 0)
			appendStringInfoChar(output, ' ');
		appendStringInfoString(output, is_constant(token, token_text) ? "?" : token_text);
		previous_end = start + (int) strlen(token_text);
	}
	scanner_finish(scanner);
}

/*
 * Returns the statement without its values, quoted for the log.  Scanning can fail if a
 * setting such as backslash_quote has changed since the statement was parsed.  The
 * scanner holds no resources, so no subtransaction is needed to recover from that.
 */
static char *
redact_statement(const char *statement)
{
	MemoryContext caller = CurrentMemoryContext;
	StringInfo output = makeStringInfo();

	PG_TRY();
	{
		append_tokens(output, statement);
	}
	PG_CATCH();
	{
		MemoryContextSwitchTo(caller);
		if (geterrcode() == ERRCODE_QUERY_CANCELED)
			PG_RE_THROW();
		FlushErrorState();
	}
	PG_END_TRY();
	return quoted_cstring(
		pnstrdup(output->data, pg_mbcliplen(output->data, output->len, MAX_LOGGED_STATEMENT_BYTES)));
}

/* The message includes the row's key, which the role may not be allowed to read. */
void
guard_log_violation(const Violation *violation)
{
	Oid table = guard_table(violation->rel);
	const GuardStatement *writer = guard_find_writer(table, false);
	const char *key = guard_format_key(violation->rel, violation->row);
	StringInfoData message;

	count_violation(violation, table);

	initStringInfo(&message);
	appendStringInfo(&message,
					 "feature=%s outcome=%s table=%s key=%s",
					 violation->feature,
					 violation->condition,
					 quoted_cstring(guard_table_name(table)),
					 key ? key : "null");
	if (violation->column != InvalidAttrNumber)
		appendStringInfo(
			&message,
			" column=%s",
			quoted_cstring(get_attname(RelationGetRelid(violation->rel), violation->column, false)));
	if (violation->read_statement != NULL)
		appendStringInfo(&message, " read=%s", redact_statement(violation->read_statement));
	if (writer != NULL)
	{
		int length;
		const char *statement = guard_get_statement_text(writer, &length);

		appendStringInfo(&message, " write=%s", redact_statement(pnstrdup(statement, length)));
	}

	ereport(LOG_SERVER_ONLY,
			errmsg("idem allowed a write in log mode: %s", message.data),
			errhidestmt(true),
			errhidecontext(true));
}

/* Returns the counters of the current database's tables. */
IDEM_FUNCTION(logged_violations, 0)
{
	SharedCounters *shared = get_counters();
	Counter *counters;
	int count;

	LWLockAcquire(&shared->lock, LW_SHARED);
	count = shared->counter_count;
	counters = memcpy(palloc(count * sizeof(Counter)), shared->counters, count * sizeof(Counter));
	LWLockRelease(&shared->lock);

	result_start_set(fcinfo);
	for (const Counter *counter = counters; counter < counters + count; counter++)
		if (counter->key.database == MyDatabaseId && get_rel_name(counter->key.table) != NULL)
			result_add_row(fcinfo,
						   VALUE(ObjectIdGetDatum(counter->key.table)),
						   STRING_VALUE(counter->key.feature),
						   STRING_VALUE(counter->key.condition),
						   BIGINT_VALUE(counter->count),
						   TIME_VALUE(counter->first_at));
	return (Datum) 0;
}

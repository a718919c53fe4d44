/*-------------------------------------------------------------------------
 *
 * binding.c
 *	  Binds a stored response to the context in which it was produced.
 *
 * Tenants can share a scope and a key, and differ only in the state of their
 * sessions.  A key therefore stores that state, and is a mismatch under any other:
 *
 *	schema_name  every key: the current schema at the claim
 *	shown_to	 run(): the role, if a table had row security
 *	depends_on	 run(): {"table NAME": its schema, "setting NAME": the digest of its value}
 *
 * NULL binds to nothing, which is how keys of earlier releases replay.  Objects are
 * stored by name, because a restore changes OIDs, and a setting's value as a digest,
 * because it can be a credential.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/relation.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"

#include "call/args.h"
#include "keys/binding.h"
#include "keys/settings.h"
#include "util/value.h"

#define TABLE_PREFIX "table "
#define SETTING_PREFIX "setting "

/* Collects the dependencies of one statement, and of all that it executes in turn. */
typedef struct Recorder
{
	MemoryContext context;
	List *relation_oids;
	List *setting_names;
	bool depends_on_role;
} Recorder;

static Recorder *active_recorder = NULL;
static ExecutorStart_hook_type next_executor_start = NULL;

/* Returns the explicit search path, without the temporary schema, which differs by session. */
static List *
get_search_path(void)
{
	List *path = fetch_search_path(false);
	Oid temp_schema;
	Oid temp_toast_schema;

	GetTempNamespaceState(&temp_schema, &temp_toast_schema);
	return list_delete_oid(path, temp_schema);
}

/* Returns current_schema(), or an empty string if the search path has no schema. */
text *
binding_get_schema(void)
{
	List *path = get_search_path();
	char *name = path != NIL ? get_namespace_name(linitial_oid(path)) : NULL;

	return cstring_to_text(name != NULL ? name : "");
}

static text *
get_role_name(void)
{
	return cstring_to_text(GetUserNameFromId(GetUserId(), false));
}

/*
 * Does table_name resolve to "schema" under "path"?  The table need not exist there,
 * so that a response still replays after a migration has dropped or renamed it.
 */
static bool
resolves_to_schema(const List *path, const char *table_name, Oid schema)
{
	ListCell *lc;

	foreach(lc, path)
		if (lfirst_oid(lc) == schema || OidIsValid(get_relname_relid(table_name, lfirst_oid(lc))))
			return lfirst_oid(lc) == schema;
	return false;
}

static void
record_relation(Oid relid)
{
	if (active_recorder != NULL && relid >= FirstNormalObjectId)
	{
		MemoryContext caller = MemoryContextSwitchTo(active_recorder->context);

		active_recorder->relation_oids = list_append_unique_oid(active_recorder->relation_oids, relid);
		MemoryContextSwitchTo(caller);
	}
}

static void
record_setting(const char *name)
{
	if (active_recorder != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(active_recorder->context);

		active_recorder->setting_names = settings_add_name(active_recorder->setting_names, name);
		MemoryContextSwitchTo(caller);
	}
}

/* ExecutorStart hook.  It sees the tables behind views, functions and triggers too. */
static void
record_range_table(QueryDesc *query, int flags)
{
	ListCell *lc;

	/* A foreign key check returns no rows to the caller. */
	if (active_recorder != NULL && !InNoForceRLSOperation())
		foreach(lc, query->plannedstmt->rtable)
			record_relation(lfirst_node(RangeTblEntry, lc)->relid);
	next_executor_start(query, flags);
}

static void
push_string(JsonbInState *state, JsonbIteratorToken token, char *string)
{
	JsonbValue value = {.type = jbvString, .val.string = {.len = (int) strlen(string), .val = string}};

	pushJsonbValue(state, token, &value);
}

static void
push_entry(JsonbInState *state, const char *prefix, const char *name, char *value)
{
	if (state->parseState == NULL)
		pushJsonbValue(state, WJB_BEGIN_OBJECT, NULL);
	push_string(state, WJB_KEY, psprintf("%s%s", prefix, name));
	push_string(state, WJB_VALUE, value);
}

/* Adds the dependencies of one relation.  "path" is the search path of the caller. */
static void
add_relation(Recorder *recorder, JsonbInState *entries, const List *path, Oid relid)
{
	Relation rel = try_relation_open(relid, AccessShareLock);
	Oid schema;

	if (rel == NULL)
		return;

	/* Even if the role bypasses the policies: it then sees more rows than another role. */
	recorder->depends_on_role |= rel->rd_rel->relrowsecurity;
	recorder->setting_names = settings_add_read_by(recorder->setting_names, rel);

	/* schema_name already covers a table in the first schema of the path. */
	schema = RelationGetNamespace(rel);
	if (resolves_to_schema(path, RelationGetRelationName(rel), schema) && schema != linitial_oid(path))
		push_entry(entries, TABLE_PREFIX, RelationGetRelationName(rel), get_namespace_name(schema));
	relation_close(rel, AccessShareLock);
}

/*
 * Runs callback(arg), and returns what the statements that it executed depended on.
 * An enclosing call inherits those dependencies.
 */
Dependencies
binding_record_dependencies(void (*callback)(void *arg), void *arg)
{
	Recorder recorder = {.context = CurrentMemoryContext};
	Recorder *outer_recorder = active_recorder;
	List *path = get_search_path();
	int guc_level = NewGUCNestLevel(); /* saves the prior value of what the callback sets */
	JsonbInState entries = {0};
	Dependencies result = {0};
	ListCell *lc;

	if (next_executor_start == NULL)
	{
		next_executor_start = ExecutorStart_hook ? ExecutorStart_hook : standard_ExecutorStart;
		ExecutorStart_hook = record_range_table;
	}

	active_recorder = &recorder;
	PG_TRY();
	{
		callback(arg);
	}
	PG_FINALLY();
	{
		active_recorder = outer_recorder;
	}
	PG_END_TRY();

	foreach(lc, recorder.relation_oids)
	{
		add_relation(&recorder, &entries, path, lfirst_oid(lc));
		record_relation(lfirst_oid(lc));
	}
	foreach(lc, recorder.setting_names)
	{
		push_entry(&entries, SETTING_PREFIX, lfirst(lc), settings_get_digest(lfirst(lc), guc_level));
		record_setting(lfirst(lc));
	}
	AtEOXact_GUC(true, guc_level);

	if (entries.parseState != NULL)
	{
		pushJsonbValue(&entries, WJB_END_OBJECT, NULL);
		result.entries = JsonbValueToJsonb(entries.result);
	}
	if (recorder.depends_on_role)
	{
		result.role = get_role_name();
		if (active_recorder != NULL)
			active_recorder->depends_on_role = true;
	}
	return result;
}

/* Compares one entry of depends_on with the session. */
static bool
entry_matches(const char *key, const char *value)
{
	const char *name;
	Oid schema;

	if (strncmp(key, SETTING_PREFIX, strlen(SETTING_PREFIX)) == 0)
	{
		name = key + strlen(SETTING_PREFIX);
		record_setting(name);
		return strcmp(settings_get_digest(name, CURRENT_VALUE), value) == 0;
	}
	if (strncmp(key, TABLE_PREFIX, strlen(TABLE_PREFIX)) != 0)
		return false;

	name = key + strlen(TABLE_PREFIX);
	schema = get_namespace_oid(value, true);
	record_relation(get_relname_relid(name, schema));
	return resolves_to_schema(get_search_path(), name, schema);
}

static bool
entries_match(Jsonb *entries)
{
	JsonbIterator *iterator = JsonbIteratorInit(&entries->root);
	JsonbIteratorToken token;
	JsonbValue key;
	JsonbValue value;

	while ((token = JsonbIteratorNext(&iterator, &key, true)) != WJB_DONE)
	{
		if (token != WJB_KEY)
			continue;
		(void) JsonbIteratorNext(&iterator, &value, true);
		if (value.type != jbvString ||
			!entry_matches(pnstrdup(key.val.string.val, key.val.string.len),
						   pnstrdup(value.val.string.val, value.val.string.len)))
			return false;
	}
	return true;
}

/*
 * Is the session in the context to which a stored key is bound?  A statement that is
 * being recorded inherits the dependencies, since it can return the key's response.
 */
bool
binding_matches_caller(const text *schema, Dependencies dependencies)
{
	if (dependencies.role != NULL && active_recorder != NULL)
		active_recorder->depends_on_role = true;

	return (schema == NULL || same_bytes(schema, binding_get_schema())) &&
		   (dependencies.role == NULL || same_bytes(dependencies.role, get_role_name())) &&
		   (dependencies.entries == NULL || entries_match(dependencies.entries));
}

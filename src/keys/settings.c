/*-------------------------------------------------------------------------
 *
 * settings.c
 *	  Finds the settings that a table's policies or a view read.
 *
 * PostgreSQL has no hook on current_setting(), so we search the definitions for
 * it, and those of the functions that they call.  Where that cannot tell the name,
 * the result is ALL_SETTINGS.  That is not the default, because applications also
 * keep values in settings that change with each retry, such as a request id.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_language.h"
#include "catalog/pg_proc.h"
#include "commands/proclang.h"
#include "nodes/nodeFuncs.h"
#include "parser/scansup.h"
#include "rewrite/rewriteHandler.h"
#include "rewrite/rowsecurity.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "keys/settings.h"
#include "util/compat.h"
#include "util/digest.h"

/* Stands for every custom setting that the session has set. */
#define ALL_SETTINGS "*"

#define WHITESPACE " \t\n\r\f"

typedef struct SettingSearch
{
	List *names;
	List *visited_functions;
} SettingSearch;

static bool search_function(Oid function, void *context);

/* Appends a copy of "name" to a list of C strings, unless it is there. */
List *
settings_add_name(List *names, const char *name)
{
	ListCell *lc;

	foreach(lc, names)
		if (strcmp(lfirst(lc), name) == 0)
			return names;
	return lappend(names, pstrdup(name));
}

static bool
search_expression(Node *node, void *context)
{
	SettingSearch *search = context;

	if (node == NULL)
		return false;
	if (IsA(node, Query))
		return query_tree_walker((Query *) node, search_expression, search, 0);

	if (IsA(node, FuncExpr) && (((FuncExpr *) node)->funcid == F_CURRENT_SETTING_TEXT ||
								((FuncExpr *) node)->funcid == F_CURRENT_SETTING_TEXT_BOOL))
	{
		Const *name = linitial(((FuncExpr *) node)->args);
		bool is_literal = IsA(name, Const) && !name->constisnull;

		search->names = settings_add_name(
			search->names, is_literal ? TextDatumGetCString(name->constvalue) : ALL_SETTINGS);
	}
	(void) check_functions_in_node(node, search_function, search);
	return expression_tree_walker(node, search_expression, search);
}

static const char *
skip_whitespace(const char *source)
{
	return source + strspn(source, WHITESPACE);
}

/* Returns the name in "('name')", "('name', " or "('name'::text", and else ALL_SETTINGS. */
static const char *
parse_setting_name(const char *arguments)
{
	const char *start = skip_whitespace(arguments + 1);
	const char *end = *start == '\'' ? strchr(start + 1, '\'') : NULL;
	const char *next;

	if (end == NULL)
		return ALL_SETTINGS;
	next = skip_whitespace(end + 1);
	if (pg_strncasecmp(next, "::text", strlen("::text")) == 0)
		next = skip_whitespace(next + strlen("::text"));
	return *next == ')' || *next == ',' ? pnstrdup(start + 1, end - start - 1) : ALL_SETTINGS;
}

/* Searches every function of this name, in any schema. */
static void
search_functions_named(SettingSearch *search, const char *name)
{
	CatCList *functions = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));

	for (int i = 0; i < functions->n_members; i++)
		(void) search_function(((Form_pg_proc) GETSTRUCT(&functions->members[i]->tuple))->oid, search);
	ReleaseSysCacheList(functions);
}

static bool
is_identifier_byte(char c)
{
	return isalnum((unsigned char) c) || c == '_' || IS_HIGHBIT_SET(c);
}

/*
 * Searches the source of an SQL or PL/pgSQL function.  Comments and strings are searched
 * like code, which covers dynamic SQL and can only find too much.
 */
static void
search_source(SettingSearch *search, const char *source)
{
	for (const char *start = source; *start != '\0'; start++)
	{
		const char *end = start;
		const char *next;
		char *word;

		while (is_identifier_byte(*end))
			end++;
		if (end == start)
			continue;

		word = *end == '"' ? pnstrdup(start, Min(end - start, NAMEDATALEN - 1)) :
							 downcase_truncate_identifier(start, (int) (end - start), false);
		next = skip_whitespace(*end == '"' ? end + 1 : end);
		if (strcmp(word, "current_setting") == 0)
			search->names =
				settings_add_name(search->names, *next == '(' ? parse_setting_name(next) : ALL_SETTINGS);
		else if (strcmp(word, "show") == 0)
			search->names = settings_add_name(search->names, ALL_SETTINGS);
		else if (*next == '(')
			search_functions_named(search, word);
		start = end - 1;
	}
}

/* A check_function_callback.  Returns false, so that the walk continues. */
static bool
search_function(Oid function, void *context)
{
	SettingSearch *search = context;
	HeapTuple tuple;
	Form_pg_proc form;
	Datum body;
	bool isnull;

	if (function < FirstNormalObjectId || list_member_oid(search->visited_functions, function))
		return false;
	check_stack_depth();
	search->visited_functions = lappend_oid(search->visited_functions, function);

	tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	if (!HeapTupleIsValid(tuple))
		return false;
	form = (Form_pg_proc) GETSTRUCT(tuple);

	body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosqlbody, &isnull);
	if (!isnull)
		(void) search_expression(stringToNode(TextDatumGetCString(body)), search);
	else if (form->prolang == SQLlanguageId || form->prolang == get_language_oid("plpgsql", true))
	{
		body = SysCacheGetAttr(PROCOID, tuple, Anum_pg_proc_prosrc, &isnull);
		search_source(search, TextDatumGetCString(body));
	}
	else if (form->provolatile != PROVOLATILE_IMMUTABLE)
		search->names = settings_add_name(search->names, ALL_SETTINGS);
	ReleaseSysCache(tuple);
	return false;
}

/* Adds to "names" the settings that rel's policies read or, for a view, its query. */
List *
settings_add_read_by(List *names, Relation rel)
{
	SettingSearch search = {.names = names};
	List *definitions = NIL;
	ListCell *lc;

	if (rel->rd_rel->relkind == RELKIND_VIEW)
		definitions = list_make1(get_view_query(rel));
	foreach(lc, rel->rd_rsdesc != NULL ? rel->rd_rsdesc->policies : NIL)
	{
		RowSecurityPolicy *policy = lfirst(lc);

		definitions = lappend(lappend(definitions, policy->qual), policy->with_check_qual);
	}

	/* A copy, because a catalog lookup can rebuild the relcache entry. */
	(void) search_expression(copyObjectImpl(definitions), &search);
	return search.names;
}

/*
 * Adds the value that a setting had before nesting level guc_level began.  Unset and empty
 * are the same, because a pooled connection retains an empty value after SET LOCAL.
 */
static void
add_setting_value(Digest *digest, struct config_generic *setting, int guc_level)
{
	const char *value = GetConfigOption(setting->name, true, false);
	char *name;

	for (GucStack *saved = setting->stack; saved && saved->nest_level >= guc_level; saved = saved->prev)
		if (setting->vartype == PGC_STRING)
			value = saved->prior.val.stringval;
	if (value == NULL || value[0] == '\0')
		return;

	name = downcase_identifier(setting->name, (int) strlen(setting->name), false, false);
	digest_add_text(digest, cstring_to_text(psprintf("%s=%s", name, value)));
	digest_add_bytes(digest, "", 1);
}

/* A setting that an extension defines has a default, and exists only where that is loaded. */
static bool
is_custom_session_setting(const struct config_generic *setting)
{
	return (setting->flags & GUC_CUSTOM_PLACEHOLDER) != 0 ||
		   (strchr(setting->name, '.') != NULL && setting->source >= PGC_S_CLIENT);
}

/* Returns the digest, in hex, of the value that "name" had before guc_level began. */
char *
settings_get_digest(const char *name, int guc_level)
{
	Digest *digest = digest_start();
	char *hex = palloc0(2 * DIGEST_BYTES + 1);

	if (strcmp(name, ALL_SETTINGS) == 0)
	{
		int count;
		struct config_generic **settings = get_guc_variables(&count); /* sorted by name */

		for (int i = 0; i < count; i++)
			if (is_custom_session_setting(settings[i]))
				add_setting_value(digest, settings[i], guc_level);
	}
	else
	{
		struct config_generic *setting = find_option(name, false, true, ERROR);

		if (setting != NULL)
			add_setting_value(digest, setting, guc_level);
	}
	hex_encode(VARDATA(digest_finish(digest)), DIGEST_BYTES, hex);
	return hex;
}

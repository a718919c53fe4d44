/*-------------------------------------------------------------------------
 *
 * accounts.c
 *	  Selects accounts in a statement file, and rejects a file that would mix several.
 *
 * A line has no account column, so lines of several accounts are returned together only
 * if "include" asks for that.  camt.053 and MT940 filter on the name "account", and ignore
 * predicates on other columns, so that one loader can serve all formats.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "lib/stringinfo.h"

#include "reconcile/statement.h"

#define MAX_LISTED_ACCOUNTS 10

/* Adds the account to those that an error lists. */
void
record_account(Statement *statement, const char *account)
{
	MemoryContext caller;
	ListCell *lc;

	if (account == NULL || *account == '\0' || list_length(statement->accounts) > MAX_LISTED_ACCOUNTS)
		return;
	foreach(lc, statement->accounts)
		if (strcmp(lfirst(lc), account) == 0)
			return;

	caller = MemoryContextSwitchTo(statement->context);
	statement->accounts = lappend(statement->accounts, pstrdup(account));
	MemoryContextSwitchTo(caller);
}

/* Returns the patterns that the filter has for "account". */
static List *
get_account_patterns(const Filter *filter)
{
	List *patterns = NIL;
	ListCell *alternative;
	ListCell *lc;

	foreach(alternative, filter)
	{
		foreach(lc, lfirst(alternative))
		{
			const Predicate *predicate = lfirst(lc);
			const char *name = predicate->column->folded_name;

			if (name != NULL && strcmp(name, "account") == 0)
				patterns = list_concat(patterns, predicate->patterns);
		}
	}
	return patterns;
}

/* Is a camt.053 or MT940 statement for this account part of the result?  account may be NULL. */
bool
select_account(Statement *statement, const char *account)
{
	List *included = get_account_patterns(statement->options.include);
	const char *name = account ? account : "";

	if (matches_any_pattern(get_account_patterns(statement->options.exclude), name))
		return false;
	record_account(statement, account);
	if (included != NIL && !matches_any_pattern(included, name))
		return false;
	statement->has_selected_account = true;
	return true;
}

static void __attribute__((noreturn))
reject_accounts(const Statement *statement, const char *message, const char *column_key)
{
	const Options *options = &statement->options;
	const char *first = statement->accounts ? linitial(statement->accounts) : "";
	StringInfoData names;
	ListCell *lc;

	initStringInfo(&names);
	foreach(lc, statement->accounts)
		appendStringInfo(&names,
						 "%s%s",
						 names.len > 0 ? ", " : "",
						 foreach_current_index(lc) < MAX_LISTED_ACCOUNTS ? excerpt(lfirst(lc)) : "...");
	ereport(ERROR,
			errcode(ERRCODE_DATA_EXCEPTION),
			errmsg("%s", message),
			names.len > 0 ? errdetail("The accounts are %s.", names.data) : errdetail("The file names no account."),
			errhint("To read one account, pass %s. To read all of them together, pass %s.",
					suggest_restriction(options, column_key, format_pattern(first)),
					suggest_restriction(options, column_key, "\"*\"")));
}

/* Raises an error if several accounts were recorded.  column_key is a JSON string. */
void
check_single_account(const Statement *statement, const char *column_key)
{
	if (list_length(statement->accounts) > 1 && !statement->returns_periods)
		reject_accounts(statement, "the statement has more than one account", column_key);
}

/* To be called at the end of a camt.053 or MT940 file. */
void
check_account_selection(const Statement *statement)
{
	if (get_account_patterns(statement->options.include) == NIL)
		check_single_account(statement, "\"account\"");
	else if (!statement->has_selected_account)
		reject_accounts(statement, "the statement has no account that matches \"include\"", "\"account\"");
}

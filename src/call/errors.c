/*-------------------------------------------------------------------------
 *
 * errors.c
 *	  Errors that features share, and the quoting of users' text in them.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"
#include "utils/json.h"

#include "call/errors.h"

/* A regclass can be any number, or name a table that has been dropped since. */
void
report_no_relation(Oid relid)
{
	ereport(ERROR,
			errcode(ERRCODE_UNDEFINED_TABLE),
			errmsg("relation with OID %u does not exist", relid),
			errhint("Pass the table's name."));
}

/* The value as a JSON string, so that no quote or newline in it can pose as our own words. */
char *
quoted_cstring(const char *value)
{
	StringInfoData buf;

	initStringInfo(&buf);
	escape_json(&buf, value);
	return buf.data;
}

char *
quoted(const text *value)
{
	return quoted_cstring(text_to_cstring(value));
}

/*-------------------------------------------------------------------------
 *
 * refusal.c
 *	  Why a call cannot be made, as a value: a batch reports it, and a single call raises it.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "call/stats.h"
#include "money/refusal.h"

Refusal *
refusal_create(Refusal refusal)
{
	Refusal *copy = palloc(sizeof(Refusal));

	*copy = refusal;
	return copy;
}

Refusal *
refused(const char *reason, const char *detail, const char *hint)
{
	return refusal_create((Refusal){
		ERRCODE_TRANSFER_REFUSED, "transfer_refused", psprintf("transfer_refused: %s", reason), detail, hint});
}

/* The noun is "key" or "account". */
Refusal *
mismatched(const char *noun, const text *book, const text *name, const char *argument)
{
	return refusal_create((Refusal){
		ERRCODE_KEY_MISMATCH,
		"mismatch",
		psprintf("key_mismatch: %s differs from the first call for this %s", argument, noun),
		psprintf("In book %s, the first call for %s %s did not have the same %s.", quoted(book), noun, quoted(name), argument),
		psprintf("Repeat the first call exactly, or use another %s.", noun)});
}

/* The name is that of the call's key or account. */
void
refusal_count(const Refusal *refusal, const text *book, const text *name)
{
	if (refusal->sqlerrcode == ERRCODE_KEY_MISMATCH)
		stats_duplicate("money", refusal->outcome, book, name);
	else
		stats_count("money", refusal->outcome);
}

/* Counts the error in the statistics, and raises it in the name of an SQL function. */
void
refusal_raise(const Refusal *refusal, Oid function, const text *book, const text *name)
{
	refusal_count(refusal, book, name);
	ereport(ERROR,
			errcode(refusal->sqlerrcode),
			errmsg("%s in idem.%s()", refusal->message, get_func_name(function)),
			errdetail_internal("%s", refusal->detail),
			errhint("%s", refusal->hint));
}

void
report_missing_row(const text *book, const text *key)
{
	ereport(ERROR,
			errcode(ERRCODE_DATA_CORRUPTED),
			errmsg("book %s is corrupt", quoted(book)),
			errdetail("A row of key %s is missing or invalid.", quoted(key)),
			errhint("Run idem.verify()."));
}

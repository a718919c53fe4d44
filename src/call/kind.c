/*-------------------------------------------------------------------------
 *
 * kind.c
 *	  Classifies functions, and their results, by their side effects.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "access/transam.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_type_d.h"
#include "executor/spi.h"
#include "nodes/nodeFuncs.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"
#include "utils/typcache.h"

#include "call/kind.h"
#include "util/compat.h"

typedef struct RegisteredKind
{
	const char *function_name;
	CallKind kind;
	ReleaseKey release_key;
} RegisteredKind;

static RegisteredKind registered_kinds[16];
static int registered_kind_count = 0;

/* The outcomes of a call that changed nothing. */
static const char *unchanged_outcomes[32] = {"replay", "mismatch", "in_progress", "in_doubt"};

void
call_register_kind(const char *function_name, CallKind kind)
{
	Assert(registered_kind_count < lengthof(registered_kinds));
	registered_kinds[registered_kind_count++] = (RegisteredKind){function_name, kind};
}

void
call_register_once(const char *function_name, ReleaseKey release_key)
{
	call_register_kind(function_name, CALL_ONCE);
	registered_kinds[registered_kind_count - 1].release_key = release_key;
}

void
call_register_unchanged_outcome(const char *outcome)
{
	int i = 0;

	while (unchanged_outcomes[i] != NULL)
		i++;
	Assert(i + 1 < lengthof(unchanged_outcomes));
	unchanged_outcomes[i] = outcome;
}

static RegisteredKind
get_registered_kind(const char *function_name)
{
	for (int i = 0; i < registered_kind_count; i++)
		if (strcmp(registered_kinds[i].function_name, function_name) == 0)
			return registered_kinds[i];
	return (RegisteredKind){.kind = CALL_EFFECT};
}

/* Is this idem._plan_call(), which marks the functions that have a side effect? */
static bool
is_our_support_function(Oid function)
{
	static Oid known_oid = InvalidOid;

	if (function >= FirstNormalObjectId && function != known_oid &&
		strcmp(get_func_name(function), "_plan_call") == 0 &&
		get_func_namespace(function) == get_namespace_oid("idem", true))
		known_oid = function;
	return OidIsValid(function) && function == known_oid;
}

CallKind
get_call_kind(Oid function)
{
	HeapTuple tuple = SearchSysCache1(PROCOID, ObjectIdGetDatum(function));
	bool is_builtin = function < FirstNormalObjectId;
	CallKind kind = CALL_OTHER;
	Form_pg_proc proc;

	if (!HeapTupleIsValid(tuple))
		elog(ERROR, "cache lookup failed for function %u", function);
	proc = (Form_pg_proc) GETSTRUCT(tuple);

	if (is_our_support_function(proc->prosupport))
		kind = get_registered_kind(NameStr(proc->proname)).kind;
	else if (proc->provolatile == PROVOLATILE_STABLE && !is_builtin)
		kind = CALL_READ;
	else if (proc->provolatile != PROVOLATILE_VOLATILE ||
			 (is_builtin && (proc->proparallel == PROPARALLEL_SAFE ||
							 strcmp(NameStr(proc->proname), "random") == 0)))
		kind = CALL_PURE; /* including clock_timestamp() and the like */
	ReleaseSysCache(tuple);
	return kind;
}

Oid
get_function_language(Oid function)
{
	return GetSysCacheOid1(PROCOID, Anum_pg_proc_prolang, ObjectIdGetDatum(function));
}

ReleaseKey
get_release_callback(Oid function)
{
	return get_registered_kind(get_func_name(function)).release_key;
}

/* Returns the number of the column "outcome" of a result, or a negative number. */
int
get_outcome_column(TupleDesc desc)
{
	return SPI_fnumber(desc, "outcome");
}

/* A value reports a side effect, unless it is false, 0 or an unchanged outcome. */
static bool
value_reports_effect(Datum value, Oid type)
{
	for (int i = 0; type == TEXTOID && unchanged_outcomes[i] != NULL; i++)
		if (VARSIZE_ANY_EXHDR(DatumGetPointer(value)) == strlen(unchanged_outcomes[i]) &&
			memcmp(VARDATA_ANY(DatumGetPointer(value)), unchanged_outcomes[i], strlen(unchanged_outcomes[i])) == 0)
			return false;
	return type == BOOLOID ? DatumGetBool(value) : type != INT8OID || DatumGetInt64(value) != 0;
}

/* A row is classified by its outcome, or else by its first column if that is a boolean. */
bool
row_reports_effect(TupleTableSlot *row)
{
	int column = get_outcome_column(row->tts_tupleDescriptor);
	Oid type = TupleDescAttr(row->tts_tupleDescriptor, Max(column, 1) - 1)->atttypid;
	bool isnull;
	Datum value = slot_getattr(row, Max(column, 1), &isnull);

	return isnull || (column <= 0 && type != BOOLOID) || value_reports_effect(value, type);
}

/* Classifies the result of a call that returns no set.  NULL reports no side effect. */
bool
result_reports_effect(FunctionCallInfo fcinfo, Datum result)
{
	Oid type = exprType(fcinfo->flinfo->fn_expr);
	TupleDesc desc;
	TupleTableSlot *row;
	bool has_effect;

	if (fcinfo->isnull || type != RECORDOID)
		return !fcinfo->isnull && value_reports_effect(result, type);

	desc = lookup_rowtype_tupdesc(RECORDOID, HeapTupleHeaderGetTypMod(DatumGetHeapTupleHeader(result)));
	row = MakeSingleTupleTableSlot(desc, &TTSOpsVirtual);
	ExecStoreHeapTupleDatum(result, row);
	has_effect = row_reports_effect(row);
	ExecDropSingleTupleTableSlot(row);
	ReleaseTupleDesc(desc);
	return has_effect;
}

/*-------------------------------------------------------------------------
 *
 * compat.h
 *	  Every difference between PostgreSQL 14 and 19, under the newest names.
 *
 * A library must run on every later minor release than the one that it was built
 * on, so a condition names a major release, and no other file has one.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_COMPAT_H
#define IDEM_COMPAT_H

#include "access/genam.h"
#include "access/tableam.h"
#include "catalog/namespace.h"
#include "executor/executor.h"
#include "funcapi.h"
#include "miscadmin.h"
#include "parser/parse_relation.h"
#include "partitioning/partbounds.h"
#include "storage/lwlock.h"
#include "storage/proc.h"
#include "utils/arrayaccess.h"
#include "utils/guc.h"
#include "utils/guc_tables.h"
#include "utils/jsonb.h"
#include "utils/tuplestore.h"
#include "utils/wait_event.h"

#if PG_VERSION_NUM < 140000
#error "idem needs PostgreSQL 14 or later"
#endif

#if PG_VERSION_NUM < 150000
#define MarkGUCPrefixReserved(prefix) EmitWarningsOnPlaceholders(prefix)
#define setup_parse_variable_parameters(pstate, types, n) parse_variable_parameters(pstate, types, n)

static inline void
InitMaterializedSRF(FunctionCallInfo fcinfo, bits32 flags)
{
	ReturnSetInfo *rsinfo = (ReturnSetInfo *) fcinfo->resultinfo;
	MemoryContext caller;

	if (rsinfo == NULL || !IsA(rsinfo, ReturnSetInfo) || !(rsinfo->allowedModes & SFRM_Materialize))
		ereport(ERROR,
				errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("set-valued function called in context that cannot accept a set"));

	caller = MemoryContextSwitchTo(rsinfo->econtext->ecxt_per_query_memory);
	get_call_result_type(fcinfo, NULL, &rsinfo->setDesc);
	rsinfo->setResult =
		tuplestore_begin_heap((rsinfo->allowedModes & SFRM_Materialize_Random) != 0, false, work_mem);
	rsinfo->returnMode = SFRM_Materialize;
	MemoryContextSwitchTo(caller);
}
#endif

#if PG_VERSION_NUM < 160000
typedef bool TU_UpdateIndexes;
#define get_guc_variables(count) (*(count) = GetNumConfigOptions(), (get_guc_variables) ())

static inline struct config_generic *
find_option(const char *name, bool create_placeholders, bool skip_errors, int elevel)
{
	int count;
	struct config_generic **settings = get_guc_variables(&count);

	for (int i = 0; i < count; i++)
		if (pg_strcasecmp(settings[i]->name, name) == 0)
			return settings[i];
	return NULL;
}
#else
#include "varatt.h"
#endif

#if PG_VERSION_NUM < 170000
#define LockHeldByMe(tag, mode, orstronger) LockHeldByMe(tag, mode)
#define MyProcNumber (MyProc->pgprocno)
#define TransamVariables ShmemVariableCache
#define SearchPathMatchesCurrentEnvironment(path) OverrideSearchPathMatchesCurrent(path)
#endif

#if PG_VERSION_NUM < 180000
#define RelationGetPrimaryKeyIndex(rel, deferrable_ok) RelationGetPrimaryKeyIndex(rel)
#define ExecCheckIndexConstraints(info, slot, estate, conflict, self, arbiters) \
	((void) (self), (ExecCheckIndexConstraints) (info, slot, estate, conflict, arbiters))
#define column_has_no_nulls(desc, i) (TupleDescAttr(desc, i)->attnotnull)
#define EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count, bool execute_once
#define EXECUTOR_RUN_ARGUMENTS query, direction, count, execute_once
#else
#define EXECUTOR_RUN_PARAMETERS QueryDesc *query, ScanDirection direction, uint64 count
#define EXECUTOR_RUN_ARGUMENTS query, direction, count
#define column_has_no_nulls(desc, i) (TupleDescCompactAttr(desc, i)->attnullability == ATTNULLABLE_VALID)
#endif

#if PG_VERSION_NUM < 190000
#define LWLockNewTrancheId(name) LWLockNewTrancheId()
#define TupleDescFinalize(desc) ((void) (desc))
#define numeric_add_safe numeric_add_opt_error
#define numeric_sub_safe numeric_sub_opt_error
#define FuncnameGetCandidates(names, nargs, argnames, variadic, defaults, out_arguments, missing_ok, flags) \
	((void) (flags), (FuncnameGetCandidates) (names, nargs, argnames, variadic, defaults, out_arguments, missing_ok))
#define array_iter_setup(it, array, length, by_value, alignment) array_iter_setup(it, array)
#define array_iter_next_element(it, isnull, i, type) \
	array_iter_next(it, isnull, i, (type)->typlen, (type)->typbyval, (type)->typalign)
#define PLANNER_PARAMETERS Query *statement, const char *source, int options, ParamListInfo params
#define PLANNER_ARGUMENTS statement, source, options, params

#define SO_NONE 0
#define table_beginscan(rel, snapshot, nkeys, keys, flags) table_beginscan(rel, snapshot, nkeys, keys)
#define table_index_fetch_begin(rel, flags) table_index_fetch_begin(rel)
#if PG_VERSION_NUM < 180000
#define index_beginscan(heap, index, snapshot, instrument, nkeys, norderbys, flags) \
	index_beginscan(heap, index, snapshot, nkeys, norderbys)
#else
#define index_beginscan(heap, index, snapshot, instrument, nkeys, norderbys, flags) \
	index_beginscan(heap, index, snapshot, instrument, nkeys, norderbys)
#endif

#define EIIT_IS_UPDATE 1
#define EIIT_NO_DUPE_ERROR 2
#if PG_VERSION_NUM < 160000
#define ExecInsertIndexTuples(info, estate, flags, slot, arbiters, conflict) \
	ExecInsertIndexTuples(info, slot, estate, (flags) == EIIT_IS_UPDATE, (flags) == EIIT_NO_DUPE_ERROR, conflict, arbiters)
#else
#define ExecInsertIndexTuples(info, estate, flags, slot, arbiters, conflict) \
	ExecInsertIndexTuples(info, slot, estate, (flags) == EIIT_IS_UPDATE, (flags) == EIIT_NO_DUPE_ERROR, conflict, arbiters, false)
#endif

typedef struct JsonbInState
{
	JsonbValue *result;
	JsonbParseState *parseState;
} JsonbInState;
#define pushJsonbValue(state, token, value) \
	((void) ((state)->result = (pushJsonbValue) (&(state)->parseState, token, value)))

#define build_simple_rel_hook get_relation_info_hook
#define build_simple_rel_hook_type get_relation_info_hook_type
#define BUILD_SIMPLE_REL_PARAMETERS PlannerInfo *root, Oid relid, bool inherited, RelOptInfo *rel
#define BUILD_SIMPLE_REL_ARGUMENTS root, relid, inherited, rel
#else
#define array_iter_next_element(it, isnull, i, type) array_iter_next(it, isnull, i)
#define PLANNER_PARAMETERS Query *statement, const char *source, int options, ParamListInfo params, ExplainState *explain
#define PLANNER_ARGUMENTS statement, source, options, params, explain
#define BUILD_SIMPLE_REL_PARAMETERS PlannerInfo *root, RelOptInfo *rel, RangeTblEntry *rte
#define BUILD_SIMPLE_REL_ARGUMENTS root, rel, rte
#endif

/* Plans and the scanner, where no release has a function for what we need. */
#if PG_VERSION_NUM < 150000
typedef struct MergeAction
{
	Node *qual;
	List *targetList;
	List *updateColnos;
} MergeAction;
#define get_merge_actions(plan, index) NIL
#define get_qual_from_partbound(parent, spec) get_qual_from_partbound(NULL, parent, spec)
#else
#define get_merge_actions(plan, index) \
	((plan)->mergeActionLists != NIL ? (List *) list_nth((plan)->mergeActionLists, index) : NIL)
#endif

#if PG_VERSION_NUM < 160000
#define get_selected_columns(estate, rti) (exec_rt_fetch(rti, estate)->selectedCols)
#else
#define get_selected_columns(estate, rti) \
	(getRTEPermissionInfo((estate)->es_rteperminfos, exec_rt_fetch(rti, estate))->selectedCols)
#endif

#if PG_VERSION_NUM < 190000
#define disable_escape_warnings(scanner_state) ((scanner_state)->escape_string_warning = false)
#define selects_on_conflict(plan) false
#else
#define disable_escape_warnings(scanner_state) ((void) 0)
#define selects_on_conflict(plan) ((plan)->onConflictAction == ONCONFLICT_SELECT)
#endif

#endif /* IDEM_COMPAT_H */

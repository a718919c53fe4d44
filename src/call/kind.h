/*-------------------------------------------------------------------------
 *
 * kind.h
 *	  Classifies functions, and their results, by their side effects.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_KIND_H
#define IDEM_KIND_H

#include "executor/tuptable.h"
#include "fmgr.h"

typedef enum CallKind
{
	CALL_PURE,	 /* changes nothing */
	CALL_READ,	 /* a user's stable function, which reads with its statement's snapshot */
	CALL_OTHER,	 /* any other volatile function that is not marked as having a side effect */
	CALL_CHECK,	 /* a guard that can be called any number of times */
	CALL_LOCK,	 /* a guard that protects only later statements */
	CALL_ONCE,	 /* a guard of (scope, key) that is true only for the first call */
	CALL_EFFECT, /* any other function of idem's with a side effect */
} CallKind;

/* Undoes a call of a CALL_ONCE function that returned true in this transaction. */
typedef void (*ReleaseKey)(const text *scope, const text *key);

/* For a feature's register.c.  A function with a side effect is a CALL_EFFECT by default. */
extern void call_register_kind(const char *function_name, CallKind kind);
extern void call_register_once(const char *function_name, ReleaseKey release_key);
extern void call_register_unchanged_outcome(const char *outcome);

extern CallKind get_call_kind(Oid function);
extern Oid get_function_language(Oid function);
extern ReleaseKey get_release_callback(Oid function);
extern int get_outcome_column(TupleDesc desc);
extern bool row_reports_effect(TupleTableSlot *row);
extern bool result_reports_effect(FunctionCallInfo fcinfo, Datum result);

#endif /* IDEM_KIND_H */

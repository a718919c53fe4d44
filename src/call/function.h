/*-------------------------------------------------------------------------
 *
 * function.h
 *	  Defines the C function behind an SQL function.
 *
 * The catalog and the loaded library can be of different versions: after new
 * files are installed, and in a session that outlives ALTER EXTENSION UPDATE.  So
 * a symbol carries the version of the SQL that it was written for, and a library
 * that lacks it refuses the call.  A function reads its arguments by position, so
 * their number is checked too.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_FUNCTION_H
#define IDEM_FUNCTION_H

#include "fmgr.h"

#include "call/executor.h"
#include "call/xact_callbacks.h"
#include "util/version.h"

/* IDEM_FUNCTION(once, 3) { ... } takes three arguments.  An SQL file calls it 'idem_once'. */
#define IDEM_FUNCTION(name, nargs) IDEM_FUNCTION_AS(IDEM_SYMBOL(name), name, nargs)
#define IDEM_FUNCTION_AS(symbol, name, nargs) \
	static Datum name##_body(PG_FUNCTION_ARGS); \
	PG_FUNCTION_INFO_V1(symbol); \
	Datum symbol(PG_FUNCTION_ARGS) \
	{ \
		if (unlikely(PG_NARGS() != (nargs))) \
			report_wrong_declaration(fcinfo); \
		transaction_has_called_idem = true; \
		return invoke_function(fcinfo, name##_body); \
	} \
	static Datum name##_body(PG_FUNCTION_ARGS)

/* Raises 55000: the SQL function is not the one that this library implements. */
extern void report_wrong_declaration(FunctionCallInfo fcinfo) __attribute__((noreturn));

#endif /* IDEM_FUNCTION_H */

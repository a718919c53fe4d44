/*-------------------------------------------------------------------------
 *
 * result.h
 *	  The result rows of functions with OUT parameters.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_RESULT_H
#define IDEM_RESULT_H

#include "fmgr.h"

#include "util/value.h"

#define RESULT_COLUMNS(...) (NullableDatum[]){__VA_ARGS__}, lengthof(((NullableDatum[]){__VA_ARGS__}))

/* A function's one row, from a NullableDatum for each column.  Any other number raises 55000. */
#define result_row(fcinfo, ...) result_row_from(fcinfo, RESULT_COLUMNS(__VA_ARGS__))

/* A set-returning function starts a set, adds its rows likewise, and returns (Datum) 0. */
extern void result_start_set(FunctionCallInfo fcinfo);
#define result_add_row(fcinfo, ...) result_add_row_from(fcinfo, RESULT_COLUMNS(__VA_ARGS__))

extern Datum result_row_from(FunctionCallInfo fcinfo, const NullableDatum *columns, int ncolumns);
extern void result_add_row_from(FunctionCallInfo fcinfo, const NullableDatum *columns, int ncolumns);

#endif /* IDEM_RESULT_H */

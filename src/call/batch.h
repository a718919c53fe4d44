/*-------------------------------------------------------------------------
 *
 * batch.h
 *	  The arguments of a function that takes parallel arrays, one item at a time.
 *
 * An item is the call's own arguments with each array replaced by one of its
 * elements, so the arg_ functions, and the code of the single call, can read it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_BATCH_H
#define IDEM_BATCH_H

#include "fmgr.h"

#define MAX_BATCH_ARRAYS 8

typedef struct BatchArray
{
	int n;			  /* its position among the arguments */
	const char *name; /* NULL ends the list */
	bool optional;	  /* may the array be NULL, for NULL in every item? */

	/* Private to batch.c */
	Datum *values;
	bool *nulls;
} BatchArray;

typedef struct Batch
{
	BatchArray arrays[MAX_BATCH_ARRAYS + 1]; /* the caller sets these, and the first is not optional */
	int count;
	FunctionCallInfo item; /* private to batch.c */
} Batch;

/* Raises 22023 if the arrays differ in length, and 54000 if they have more than "max" elements. */
extern void batch_start(Batch *batch, FunctionCallInfo fcinfo, int max);

/* Valid until the next call. */
extern FunctionCallInfo batch_item(Batch *batch, int i);

#endif /* IDEM_BATCH_H */

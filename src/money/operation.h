/*-------------------------------------------------------------------------
 *
 * operation.h
 *	  A call that uses up one of a book's keys.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_MONEY_OPERATION_H
#define IDEM_MONEY_OPERATION_H

#include "money/posting.h"

typedef struct Operation
{
	Posting posting; /* the call; after a replay, the first call */
	Leg only_leg;	 /* room for the usual case */

	Oid function; /* the SQL function, for error messages */
	Accounts *accounts;
	TimestampTz closed_until;

	/* At most one of these is set, and that settles the call. */
	bool recorded;
	bool replayed;
	Refusal *refusal;
} Operation;

extern void operation_start(Operation *op, PostingKind kind, FunctionCallInfo fcinfo);
extern void operation_compare_with_first(Operation *op, const Posting *first);

/* The steps of a call.  After a false, it is settled and nothing has been written. */
extern bool operation_is_new(Operation *op);
extern void operations_lock(Operation *ops, int count, Accounts *accounts);
extern bool operation_check(Operation *op, Refusal *refusal);
extern bool operation_check_accounts(Operation *op);
extern bool operation_move(Operation *op);
extern bool operation_record(Operation *op);

extern const char *operation_count(const Operation *op);
extern NullableDatum operation_finish(const Operation *op, bool must_succeed);
extern Datum operation_answer(const Operation *op, bool must_succeed, FunctionCallInfo fcinfo);

static inline bool
operation_is_settled(const Operation *op)
{
	return op->recorded || op->replayed || op->refusal != NULL;
}

#endif /* IDEM_MONEY_OPERATION_H */

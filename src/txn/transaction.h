/*-------------------------------------------------------------------------
 *
 * transaction.h
 *	  What a call may demand of the transaction that it runs in.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_TRANSACTION_H
#define IDEM_TRANSACTION_H

#include "access/xact.h"
#include "fmgr.h"

/* A number that starts at zero in each transaction.  A savepoint does not roll it back. */
typedef struct TransactionCounter
{
	TimestampTz transaction;
	int64 value;
} TransactionCounter;

extern int64 *transaction_counter(TransactionCounter *counter);

extern void require_writable(void);
extern void require_read_committed(const char *what);
extern void require_own_commit(FunctionCallInfo fcinfo, int n);
extern void require_flush_at_commit(void);
extern bool flush_is_required(void);

/* In autocommit.c */
extern void require_transaction(FunctionCallInfo fcinfo);
extern void autocommit_at_xact_event(XactEvent event);

extern void transaction_at_xact_event(XactEvent event);

#endif /* IDEM_TRANSACTION_H */

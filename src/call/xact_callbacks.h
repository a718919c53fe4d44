/*-------------------------------------------------------------------------
 *
 * xact_callbacks.h
 *	  Transaction callbacks that run only if the transaction has called one of our C functions.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_XACT_CALLBACKS_H
#define IDEM_XACT_CALLBACKS_H

#include "access/xact.h"

/* Set by IDEM_FUNCTION, and cleared when the transaction ends. */
extern bool transaction_has_called_idem;

/*
 * Like RegisterXactCallback(), for state that only our SQL-callable functions and background
 * workers change.  Callbacks run in reverse order of registration, with a NULL argument.
 */
extern void register_call_xact_callback(XactCallback callback);

#endif /* IDEM_XACT_CALLBACKS_H */

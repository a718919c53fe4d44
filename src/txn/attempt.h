/*-------------------------------------------------------------------------
 *
 * attempt.h
 *	  Runs a callback in a subtransaction.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_ATTEMPT_H
#define IDEM_ATTEMPT_H

/* Work that runs in a subtransaction.  It returns true to commit that, and false to roll it back. */
typedef bool (*Attempt)(void *arg);

extern void attempt_run(Attempt work, void *arg);
extern ErrorData *attempt_catch(Attempt work, void *arg);
extern bool attempt_unless(int sqlerrcode, Attempt work, void *arg);

#endif /* IDEM_ATTEMPT_H */

/*-------------------------------------------------------------------------
 *
 * standby.h
 *	  Answers that must survive a failover to a synchronous standby.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_STANDBY_H
#define IDEM_STANDBY_H

/*
 * Call this after reading the rows of earlier work, and before an answer that
 * confirms it.  One call covers every row that has been read so far.
 */
extern void confirm_earlier_work(void);

#endif /* IDEM_STANDBY_H */

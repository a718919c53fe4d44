/*-------------------------------------------------------------------------
 *
 * errors.h
 *	  idem's own SQLSTATEs, and the quoting of users' text in messages.
 *
 * The message of each of these errors starts with its name and a colon, for
 * drivers that hide the SQLSTATE.  Values belong in the DETAIL, through
 * quoted(); a token, request or response belongs nowhere.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_ERRORS_H
#define IDEM_ERRORS_H

#define ERRCODE_ILLEGAL_TRANSITION MAKE_SQLSTATE('2', '3', 'I', '0', '1')
#define ERRCODE_REPEATED_TRANSITION MAKE_SQLSTATE('2', '3', 'I', '0', '2')
#define ERRCODE_STALE_WRITE MAKE_SQLSTATE('2', '3', 'I', '0', '3')
#define ERRCODE_PRECONDITION_REQUIRED MAKE_SQLSTATE('2', '3', 'I', '0', '4')
#define ERRCODE_APPEND_ONLY MAKE_SQLSTATE('2', '3', 'I', '0', '5')
#define ERRCODE_EXCLUSIVE_FACT MAKE_SQLSTATE('2', '3', 'I', '0', '6')
#define ERRCODE_KEY_MISMATCH MAKE_SQLSTATE('2', '3', 'I', '0', '7')
#define ERRCODE_CLAIM_LOST MAKE_SQLSTATE('2', '3', 'I', '0', '8')
#define ERRCODE_LEASE_LOST MAKE_SQLSTATE('2', '3', 'I', '0', '9')
#define ERRCODE_INSUFFICIENT_FUNDS MAKE_SQLSTATE('2', '3', 'I', '1', '0')
#define ERRCODE_TRANSFER_REFUSED MAKE_SQLSTATE('2', '3', 'I', '1', '1')
#define ERRCODE_CLAIM_UNFINISHED MAKE_SQLSTATE('2', '3', 'I', '1', '2')

extern void report_no_relation(Oid relid) __attribute__((noreturn));

extern char *quoted(const text *value);
extern char *quoted_cstring(const char *value);

#endif /* IDEM_ERRORS_H */

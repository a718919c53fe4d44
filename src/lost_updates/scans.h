/*-------------------------------------------------------------------------
 *
 * scans.h
 *	  Chooses the plan nodes at which a statement's reads of guarded tables are observed.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_SCANS_H
#define IDEM_SCANS_H

#include "guard/statement.h"

extern void observe_statement(GuardStatement *statement);

/* In copy.c */
extern void install_copy_hook(void);

#endif /* IDEM_SCANS_H */

/*-------------------------------------------------------------------------
 *
 * holders.h
 *	  Shows which process holds an uncommitted claim.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_HOLDERS_H
#define IDEM_HOLDERS_H

#include "access/xact.h"

extern void publish_held_key(const text *scope, const text *key);
extern void retract_held_keys(SubTransactionId first_id);

#endif /* IDEM_HOLDERS_H */

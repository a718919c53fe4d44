/*-------------------------------------------------------------------------
 *
 * open_claims.h
 *	  The claims without a lease that this transaction has yet to finish.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_OPEN_CLAIMS_H
#define IDEM_OPEN_CLAIMS_H

#include "access/xact.h"
#include "lib/ilist.h"
#include "storage/lock.h"

#include "keys/keys.h"

typedef struct OpenClaim
{
	text *scope;
	text *key;
	bytea *request;
	int64 ttl;
	int64 attempt;
	text *schema_name;
	bool stored; /* is there a row for it already? */

	/* Private to open_claims.c */
	dlist_node node;
	LOCKTAG tag;
	SubTransactionId claimed_in;
	SubTransactionId finished_in;
} OpenClaim;

extern void open_claims_check_room(void);
extern bool open_claims_may_rely_on_lock(void);
extern void open_claim_add(const Claim *claim, const LOCKTAG *tag, bool stored);
extern OpenClaim *open_claim_find(const text *scope, const text *key);
extern void open_claim_finish(OpenClaim *open);

extern void open_claims_at_xact_event(XactEvent event);
extern void open_claims_at_subxact_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent);

#endif /* IDEM_OPEN_CLAIMS_H */

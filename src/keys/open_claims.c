/*-------------------------------------------------------------------------
 *
 * open_claims.c
 *	  The claims without a lease that this transaction has yet to finish.
 *
 * Claims follow savepoints as rows do.  A rollback forgets the claims made since
 * the savepoint, whose locks go with it, and reopens those finished since.  So a
 * finished claim is kept, on a stack, until no rollback can undo its end without
 * undoing the claim too.
 *
 * Subtransaction ids only grow.  What has an id at least that of a subtransaction
 * under way was therefore done within it, and releasing one changes no entry.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/datum.h"
#include "utils/memutils.h"
#include "utils/resowner.h"

#include "call/args.h"
#include "call/errors.h"
#include "keys/holders.h"
#include "keys/open_claims.h"
#include "txn/advisory.h"
#include "txn/wait.h"

/* An open claim may hold a lock, and the server's table has room for some 13,000. */
#define MAX_OPEN_CLAIMS 1000

/* How many finished claims may go on holding their locks, for the sake of a rollback. */
#define MAX_FINISHED_LOCKS 32

/* Both newest first, in TopTransactionContext. */
static dlist_head claims = DLIST_STATIC_INIT(claims);
static dlist_head finished = DLIST_STATIC_INIT(finished);
static int nopen = 0;
static int nfinished = 0;

void
open_claims_check_room(void)
{
	if (nopen >= MAX_OPEN_CLAIMS)
		ereport(ERROR,
				errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("a transaction can have at most %d open claims", MAX_OPEN_CLAIMS),
				errhint("Call idem.complete() or idem.abandon() for each claim before the next one."));
}

/*
 * May a new claim put off writing its row?  It must then keep its lock for as long
 * as it can be reopened, and a driver that never releases its savepoints would fill
 * the lock table.
 */
bool
open_claims_may_rely_on_lock(void)
{
	return nfinished < MAX_FINISHED_LOCKS;
}

static struct varlena *
copy_bytes(const struct varlena *value)
{
	return value ? (struct varlena *) DatumGetPointer(datumCopy(PointerGetDatum(value), false, -1)) :
				   NULL;
}

/* Lists a claim that was just won, and takes charge of its lock. */
void
open_claim_add(const Claim *claim, const LOCKTAG *tag, bool stored)
{
	MemoryContext caller = MemoryContextSwitchTo(TopTransactionContext);
	OpenClaim *open = palloc(sizeof(OpenClaim));

	*open = (OpenClaim){
		.scope = copy_bytes(claim->scope),
		.key = copy_bytes(claim->key),
		.request = copy_bytes(claim->request),
		.ttl = claim->ttl,
		.attempt = row_bigint(&claim->row, KEY_ATTEMPT),
		.schema_name = copy_bytes(row_bytes(&claim->row, KEY_SCHEMA_NAME)),
		.stored = stored,
		.tag = *tag,
		.claimed_in = GetCurrentSubTransactionId(),
	};
	MemoryContextSwitchTo(caller);

	dlist_push_head(&claims, &open->node);
	nopen++;
	if (stored)
		lock_retire(tag, CurTransactionResourceOwner);
}

OpenClaim *
open_claim_find(const text *scope, const text *key)
{
	dlist_iter iter;

	dlist_foreach(iter, &claims)
	{
		OpenClaim *open = dlist_container(OpenClaim, node, iter.cur);

		if (same_bytes(open->key, key) && same_bytes(open->scope, scope))
			return open;
	}
	return NULL;
}

/* Frees a claim that is on neither list. */
static void
forget(OpenClaim *open)
{
	pfree(open->scope);
	pfree(open->key);
	if (open->request != NULL)
		pfree(open->request);
	pfree(open->schema_name);
	pfree(open);
}

/* The claim can no longer be reopened, so its row alone keeps twins out. */
static void
forget_for_good(OpenClaim *open, ResourceOwner lock_owner)
{
	if (!open->stored)
		lock_retire(&open->tag, lock_owner);
	forget(open);
}

/* Call this after the row is written.  It may free the claim. */
void
open_claim_finish(OpenClaim *open)
{
	dlist_delete(&open->node);
	nopen--;
	open->finished_in = GetCurrentSubTransactionId();
	if (open->claimed_in >= open->finished_in)
		forget_for_good(open, CurTransactionResourceOwner);
	else
	{
		dlist_push_head(&finished, &open->node);
		nfinished++;
	}
}

static OpenClaim *
last_finished(void)
{
	return nfinished > 0 ? dlist_head_element(OpenClaim, node, &finished) : NULL;
}

/* The locks of the subtransaction pass to its parent only after this. */
static void
savepoint_released(SubTransactionId id, SubTransactionId parent)
{
	OpenClaim *open;

	while ((open = last_finished()) != NULL && open->claimed_in >= parent)
	{
		dlist_delete(&open->node);
		nfinished--;
		forget_for_good(open,
						open->claimed_in >= id ? CurTransactionResourceOwner : ResourceOwnerGetParent(CurTransactionResourceOwner));
	}
}

static void
savepoint_rolled_back(SubTransactionId id)
{
	OpenClaim *open;
	dlist_mutable_iter iter;

	while ((open = last_finished()) != NULL && open->finished_in >= id)
	{
		dlist_delete(&open->node);
		nfinished--;
		dlist_push_head(&claims, &open->node);
		nopen++;
	}

	dlist_foreach_modify(iter, &claims)
	{
		open = dlist_container(OpenClaim, node, iter.cur);
		if (open->claimed_in >= id)
		{
			dlist_delete(&open->node);
			nopen--;
			forget(open);
		}
	}
}

void
open_claims_at_subxact_event(SubXactEvent event, SubTransactionId id, SubTransactionId parent)
{
	if (event == SUBXACT_EVENT_COMMIT_SUB)
		savepoint_released(id, parent);
	else if (event == SUBXACT_EVENT_ABORT_SUB)
	{
		savepoint_rolled_back(id);
		retract_held_keys(id);
	}
}

void
open_claims_at_xact_event(XactEvent event)
{
	if ((event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE) && nopen > 0)
	{
		OpenClaim *open = dlist_head_element(OpenClaim, node, &claims);

		ereport(ERROR,
				errcode(ERRCODE_CLAIM_UNFINISHED),
				errmsg("claim_unfinished: cannot commit with an open claim of key %s in scope %s",
					   quoted(open->key),
					   quoted(open->scope)),
				errdetail("Neither idem.complete() nor idem.abandon() was called for the key."),
				errhint("Call idem.claim() and idem.complete() between one BEGIN and COMMIT, "
						"or claim with a lease."));
	}

	dlist_init(&claims);
	dlist_init(&finished);
	nopen = nfinished = 0;
	if (event == XACT_EVENT_COMMIT || event == XACT_EVENT_ABORT || event == XACT_EVENT_PREPARE)
		retract_held_keys(TopSubTransactionId);
}

/*-------------------------------------------------------------------------
 *
 * exclusion_shard.h
 *	  Exclusions between tables that Citus distributes.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_EXCLUSION_SHARD_H
#define IDEM_EXCLUSION_SHARD_H

#include "commands/trigger.h"

#include "ledgers/ledger.h"

typedef struct Partner
{
	Oid other; /* where the trigger must look for the key */
	Oid self;  /* the table that the trigger over there names */
} Partner;

extern Partner exclusion_partner(Relation rel, Oid other);
extern void exclusion_check_colocated(const Ledger *a, const Ledger *b);

#endif /* IDEM_EXCLUSION_SHARD_H */

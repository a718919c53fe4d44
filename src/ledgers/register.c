/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares ledger tables to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "extension/features.h"
#include "store/registry.h"

void
ledgers_register(void)
{
	store_register_table((TableProperties){.name = "exclusion_store", .node_local = true});
}

/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares leases to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/kind.h"
#include "extension/features.h"
#include "store/registry.h"

void
leases_register(void)
{
	store_register_table((TableProperties){.name = "lease_store"});
	call_register_kind("check_lease", CALL_CHECK);
}

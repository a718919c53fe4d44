/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares workflows to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/kind.h"
#include "extension/features.h"
#include "store/registry.h"

void
workflows_register(void)
{
	store_register_table((TableProperties){.name = "step_store", .colocated_with = "key_store"});
	call_register_unchanged_outcome("ended");
	call_register_unchanged_outcome("unknown");
}

/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares one-time tokens to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/kind.h"
#include "extension/features.h"
#include "store/registry.h"

void
tokens_register(void)
{
	store_register_table((TableProperties){.name = "token_store"});
	call_register_unchanged_outcome("unknown");
	call_register_unchanged_outcome("used");
	call_register_unchanged_outcome("expired");
}

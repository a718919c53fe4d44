/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares rate limits to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "extension/features.h"
#include "store/registry.h"

void
limits_register(void)
{
	store_register_table((TableProperties){.name = "limit_store"});
}

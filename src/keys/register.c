/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares idempotency keys to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/kind.h"
#include "extension/features.h"
#include "keys/once.h"
#include "store/registry.h"
#include "store/two_phase.h"

static StoreTable once_table = {.name = "once_store"};

/* No key is empty, so it deletes nothing.  These scopes hash into the first and the last shard. */
static StoreQuery write_two_shards = {
	.table = &once_table,
	.sql = "DELETE FROM idem.once_store WHERE scope IN ('12478', '76748') AND key = ''",
};

void
keys_register(void)
{
	store_register_table((TableProperties){.name = "key_store"});
	store_register_table((TableProperties){.name = "once_store"});
	call_register_once("once", once_release_key);
	call_register_unchanged_outcome("missing_key");
	call_register_unchanged_outcome("invalid_key");
	two_phase_register_query(&write_two_shards);
}

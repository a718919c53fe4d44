/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares state machines to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "extension/features.h"
#include "lost_updates/lost_update.h"
#include "states/state.h"
#include "store/registry.h"

void
states_register(void)
{
	store_register_table((TableProperties){.name = "state_change_store", .node_local = true});
	track_reads_for_guard(STATE_GUARD);
}

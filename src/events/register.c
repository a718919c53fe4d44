/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares ordered events to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/kind.h"
#include "extension/features.h"
#include "store/registry.h"

void
events_register(void)
{
	store_register_table((TableProperties){.name = "event_subject_store", .colocated_with = "once_store"});
	call_register_unchanged_outcome("stale");
}

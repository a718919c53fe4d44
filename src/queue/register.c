/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares the queue to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "extension/features.h"
#include "queue/wakeup.h"
#include "store/registry.h"

void
queue_register(void)
{
	store_register_table((TableProperties){.name = "message_store", .before_cleanup = "_shrink_messages"});
	store_register_table((TableProperties){.name = "lane_store", .colocated_with = "message_store"});
	store_register_table((TableProperties){.name = "place_store", .colocated_with = "message_store"});
	store_register_table((TableProperties){.name = "debounce_store", .colocated_with = "message_store"});
	store_register_table((TableProperties){.name = "schedule_store", .colocated_with = "message_store"});
	wakeup_register_callbacks();
}

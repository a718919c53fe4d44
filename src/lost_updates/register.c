/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares the lost-update guard to the shared code, and installs its hooks.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "extension/features.h"
#include "lost_updates/lost_update.h"
#include "lost_updates/read_set.h"
#include "lost_updates/scans.h"

void
lost_updates_register(void)
{
	track_reads_for_guard(LOST_UPDATE_GUARD);
	guard_install_executor_hook(observe_statement);
	install_copy_hook();
	RegisterXactCallback(read_set_at_xact_event, NULL);
}

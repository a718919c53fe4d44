/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares named locks to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/kind.h"
#include "extension/features.h"

void
locks_register(void)
{
	call_register_kind("lock", CALL_LOCK);
	call_register_kind("try_lock", CALL_LOCK);
	call_register_kind("lock_all", CALL_LOCK);
}

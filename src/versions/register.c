/*-------------------------------------------------------------------------
 *
 * register.c
 *	  Declares version columns to the shared code.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "extension/features.h"
#include "guard/loader.h"
#include "versions/version.h"

void
versions_register(void)
{
	guard_require_loader(VERSION_GUARD);
}

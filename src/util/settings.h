/*-------------------------------------------------------------------------
 *
 * settings.h
 *	  The values of idem's settings, which idem.c defines, and brief changes to others.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_SETTINGS_H
#define IDEM_SETTINGS_H

#include "utils/guc.h"

extern bool idem_allow_drop;
extern bool idem_check_placement;
extern int idem_cleanup_interval;
extern bool idem_direct_access;
extern bool idem_log_duplicates;
extern bool idem_testing;
extern int idem_throttle_keys;

/* Changes a setting until the end of the caller's GUC nest level. */
static inline void
pin_setting(const char *name, const char *value)
{
	(void) set_config_option(name, value, PGC_USERSET, PGC_S_SESSION, GUC_ACTION_SAVE, true, 0, false);
}

#endif /* IDEM_SETTINGS_H */

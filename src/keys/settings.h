/*-------------------------------------------------------------------------
 *
 * settings.h
 *	  Finds the settings that a table's policies or a view read.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_KEYS_SETTINGS_H
#define IDEM_KEYS_SETTINGS_H

#include "utils/relcache.h"

/* A guc_level for settings_get_digest() that is above every nesting level. */
#define CURRENT_VALUE INT_MAX

extern List *settings_add_name(List *names, const char *name);
extern List *settings_add_read_by(List *names, Relation rel);
extern char *settings_get_digest(const char *name, int guc_level);

#endif /* IDEM_KEYS_SETTINGS_H */

/*-------------------------------------------------------------------------
 *
 * restore.h
 *	  Tells the restore of a dump from a script that has some of its settings.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_RESTORE_H
#define IDEM_RESTORE_H

#include "utils/relcache.h"

/* Has this session run the SET commands with which every dump starts? */
extern bool session_restores_dump(void);

/* Call this after a CREATE TRIGGER of a guard on a partitioned table. */
extern void restore_note_trigger(void);

/* Is this insert a restore's, which the guard was not meant to see? */
extern bool restore_is_loading(Relation rel);

#endif /* IDEM_RESTORE_H */

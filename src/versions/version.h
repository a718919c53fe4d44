/*-------------------------------------------------------------------------
 *
 * version.h
 *	  Version columns.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_VERSION_GUARD_H
#define IDEM_VERSION_GUARD_H

/* The trigger function, in schema idem. */
#define VERSION_GUARD "_version_guard"

#endif /* IDEM_VERSION_GUARD_H */

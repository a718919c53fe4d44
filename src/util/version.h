/*-------------------------------------------------------------------------
 *
 * version.h
 *	  The version of the SQL that this library implements.
 *
 * The Makefile defines IDEM_VERSION ("3.0") and IDEM_SYMBOL_SUFFIX (3_0) from
 * idem.control.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_VERSION_H
#define IDEM_VERSION_H

/* IDEM_SYMBOL(once) is idem_once_3_0.  The second macro expands the suffix before it is pasted. */
#define IDEM_SYMBOL(name) IDEM_SYMBOL_EXPAND(name, IDEM_SYMBOL_SUFFIX)
#define IDEM_SYMBOL_EXPAND(name, suffix) IDEM_SYMBOL_PASTE(name, suffix)
#define IDEM_SYMBOL_PASTE(name, suffix) idem_##name##_##suffix

extern void require_matching_version(void);

#endif /* IDEM_VERSION_H */

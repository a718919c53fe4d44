/*-------------------------------------------------------------------------
 *
 * shared.h
 *	  Shared memory that needs no preload.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_SHARED_H
#define IDEM_SHARED_H

extern void *shared_attach(const char *name, Size layout, Size size, void (*init)(void *area, Size size));

#endif /* IDEM_SHARED_H */

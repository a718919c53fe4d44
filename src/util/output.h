/*-------------------------------------------------------------------------
 *
 * output.h
 *	  Values as text that does not depend on the session's settings.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_OUTPUT_H
#define IDEM_OUTPUT_H

extern char *canonical_output(Datum value, Oid type);

#endif /* IDEM_OUTPUT_H */

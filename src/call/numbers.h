/*-------------------------------------------------------------------------
 *
 * numbers.h
 *	  Refuses JSON whose numbers are absurdly long when they are written out.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_NUMBERS_H
#define IDEM_NUMBERS_H

#include "utils/jsonb.h"

/* Returns the value, or raises 54000.  arg_body() calls this for a jsonb argument. */
extern Jsonb *check_numbers(Jsonb *json, const char *name);

#endif /* IDEM_NUMBERS_H */

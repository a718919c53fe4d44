/*-------------------------------------------------------------------------
 *
 * overdraw.h
 *	  The argument "overdraw", and the privileges that it requires.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_MONEY_OVERDRAW_H
#define IDEM_MONEY_OVERDRAW_H

#include "fmgr.h"

extern bool parse_overdraw_argument(FunctionCallInfo fcinfo, int argument_index);

#endif /* IDEM_MONEY_OVERDRAW_H */

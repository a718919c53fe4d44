/*-------------------------------------------------------------------------
 *
 * import.h
 *	  Imports the finished keys of another system.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_IMPORT_H
#define IDEM_IMPORT_H

#include "keys/keys.h"

typedef struct ImportedKey
{
	text *scope;
	text *key;
	int32 status;
	int response_column; /* KEY_RESPONSE or KEY_BODY */
	NullableDatum response;
	NullableDatum headers;
	int64 ttl;
} ImportedKey;

extern int64 arg_ttl_until(FunctionCallInfo fcinfo, int n, const char *name);
extern bool import_key(const ImportedKey *imported);

#endif /* IDEM_IMPORT_H */

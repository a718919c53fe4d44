/*-------------------------------------------------------------------------
 *
 * function.c
 *	  Refuses a call through a declaration that does not fit this library.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "call/function.h"
#include "util/version.h"

void
report_wrong_declaration(FunctionCallInfo fcinfo)
{
	ereport(ERROR,
			errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
			errmsg("function %s() is not declared as idem %s declares it",
				   get_func_name(fcinfo->flinfo->fn_oid),
				   IDEM_VERSION),
			errhint("Run ALTER EXTENSION idem UPDATE in this database."));
}

/*-------------------------------------------------------------------------
 *
 * outside.c
 *	  Runs a statement of an update script as a superuser's own.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "commands/extension.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "utils/builtins.h"

#include "call/function.h"

/* While a script runs, PostgreSQL records each GRANT as the extension's initial privileges. */
IDEM_FUNCTION(outside_extension, 1)
{
	if (!creating_extension || !superuser())
		elog(ERROR, "only an update script can call this function");

	creating_extension = false;
	PG_TRY();
	{
		SPI_connect();
		if (SPI_execute(text_to_cstring(PG_GETARG_TEXT_PP(0)), false, 0) < 0)
			elog(ERROR, "SPI_execute failed");
		SPI_finish();
	}
	PG_FINALLY();
	{
		creating_extension = true;
	}
	PG_END_TRY();
	PG_RETURN_VOID();
}

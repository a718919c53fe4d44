/*-------------------------------------------------------------------------
 *
 * registry.c
 *	  The tables that features have declared, and their properties.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"

#include "call/function.h"
#include "store/registry.h"
#include "util/compat.h"

/* A list of TableProperties, in TopMemoryContext. */
static List *tables = NIL;

/* A feature calls this for each of its tables when the library is loaded. */
void
store_register_table(TableProperties properties)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	tables = lappend(tables, memcpy(palloc(sizeof(properties)), &properties, sizeof(properties)));
	MemoryContextSwitchTo(caller);
}

List *
get_registered_tables(void)
{
	return tables;
}

/* Returns NULL unless relid is one of idem's tables. */
const TableProperties *
get_table_properties(Oid relid)
{
	const char *name = get_rel_name(relid);
	ListCell *lc;

	if (name == NULL || get_rel_namespace(relid) != get_namespace_oid("idem", true))
		return NULL;
	foreach(lc, tables)
		if (strcmp(((TableProperties *) lfirst(lc))->name, name) == 0)
			return lfirst(lc);
	return NULL;
}

IDEM_FUNCTION(registered_tables, 0)
{
	ReturnSetInfo *result = (ReturnSetInfo *) fcinfo->resultinfo;
	ListCell *lc;

	InitMaterializedSRF(fcinfo, 0);
	foreach(lc, tables)
	{
		const TableProperties *table = lfirst(lc);
		const char *columns[] = {table->name, table->colocated_with, table->before_cleanup};

		tuplestore_puttuple(result->setResult,
							BuildTupleFromCStrings(TupleDescGetAttInMetadata(result->setDesc), (char **) columns));
	}
	return (Datum) 0;
}

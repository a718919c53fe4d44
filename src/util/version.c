/*-------------------------------------------------------------------------
 *
 * version.c
 *	  Compares the version of the catalog with that of this library.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/pg_extension.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/rel.h"

#include "util/version.h"

/* Returns the version of idem in this database, or NULL if it is not installed. */
static char *
get_installed_version(void)
{
	Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
	char *version = NULL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;
	bool isnull;

	ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ, CStringGetDatum("idem"));
	scan = systable_beginscan(catalog, ExtensionNameIndexId, true, NULL, 1, &key);
	tuple = systable_getnext(scan);
	if (HeapTupleIsValid(tuple))
		version = TextDatumGetCString(
			heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(catalog), &isnull));
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return version;
}

/* Raises 55000 if the database has another version of idem.  The caller is in a transaction. */
void
require_matching_version(void)
{
	const char *installed = get_installed_version();

	if (installed != NULL && strcmp(installed, IDEM_VERSION) != 0)
		ereport(ERROR,
				errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("this session has the library of idem %s, but the database has idem %s", IDEM_VERSION, installed),
				errhint("Run ALTER EXTENSION idem UPDATE in this database, and reconnect."));
}

/*-------------------------------------------------------------------------
 *
 * output.c
 *	  Values as text that does not depend on the session's settings.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "catalog/pg_type_d.h"
#include "fmgr.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"

#include "util/output.h"
#include "util/settings.h"

static const char *const settings[][2] = {
	{"DateStyle", "ISO, MDY"},
	{"IntervalStyle", "postgres"},
	{"TimeZone", "UTC"},
	{"bytea_output", "hex"},
	{"extra_float_digits", "1"},
	{"lc_monetary", "C"},
	{"quote_all_identifiers", "off"},
	{"search_path", "pg_catalog"},
};

/* Pinning the settings takes microseconds, which the usual types of a key need not spend. */
static bool
ignores_settings(Oid type)
{
	return type == INT2OID || type == INT4OID || type == INT8OID || type == NUMERICOID ||
		   type == TEXTOID || type == VARCHAROID || type == UUIDOID;
}

/* After an error, the abort restores the settings. */
char *
canonical_output(Datum value, Oid type)
{
	Oid output;
	bool varlena;
	int guc_level;
	char *result;

	getTypeOutputInfo(type, &output, &varlena);
	if (ignores_settings(type))
		return OidOutputFunctionCall(output, value);

	guc_level = NewGUCNestLevel();
	for (int i = 0; i < lengthof(settings); i++)
		pin_setting(settings[i][0], settings[i][1]);
	result = OidOutputFunctionCall(output, value);
	AtEOXact_GUC(true, guc_level);
	return result;
}

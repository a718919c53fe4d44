/*-------------------------------------------------------------------------
 *
 * overdraw.c
 *	  The argument "overdraw", and the privileges that it requires.
 *
 * overdraw bypasses min_balance and a freeze, so EXECUTE on the called function is not
 * enough.  The caller needs the whole feature "money", with which it could change both.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/lsyscache.h"
#include "utils/syscache.h"

#include "call/args.h"
#include "money/overdraw.h"

/* Never extend this list: a role restored from a dump of 2.0 has no grant on newer functions. */
static const char *const required_functions[] = {
	"adjust_hold",
	"alter_account",
	"capture",
	"close_period",
	"hold",
	"open_account",
	"post",
	"refund",
	"release_hold",
	"sweep",
	"transfer",
	"transfer_all",
};

static bool
can_execute_function(Oid schema, const char *name)
{
	CatCList *candidates = SearchSysCacheList1(PROCNAMEARGSNSP, CStringGetDatum(name));
	bool allowed = false;

	for (int i = 0; i < candidates->n_members; i++)
	{
		Form_pg_proc function = (Form_pg_proc) GETSTRUCT(&candidates->members[i]->tuple);

		if (function->pronamespace == schema)
			allowed = DatumGetBool(DirectFunctionCall2(has_function_privilege_id,
													   ObjectIdGetDatum(function->oid),
													   CStringGetTextDatum("EXECUTE")));
	}
	ReleaseSysCacheList(candidates);
	return allowed;
}

/* Returns the argument's value.  Raises 42501 if it is true and the current user lacks a grant. */
bool
parse_overdraw_argument(FunctionCallInfo fcinfo, int argument_index)
{
	Oid schema;

	if (!arg_bool(fcinfo, argument_index, "overdraw"))
		return false;

	schema = get_namespace_oid("idem", false);
	for (size_t i = 0; i < lengthof(required_functions); i++)
	{
		if (!can_execute_function(schema, required_functions[i]))
			ereport(ERROR,
					errcode(ERRCODE_INSUFFICIENT_PRIVILEGE),
					errmsg("permission denied for overdraw in idem.%s()",
						   get_func_name(fcinfo->flinfo->fn_oid)),
					errdetail("Role \"%s\" lacks EXECUTE on idem.%s().",
							  GetUserNameFromId(GetUserId(), false),
							  required_functions[i]),
					errhint("Grant the whole feature with idem.grant_access(role, '{money}')."));
	}
	return true;
}

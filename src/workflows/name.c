/*-------------------------------------------------------------------------
 *
 * name.c
 *	  A workflow's name, and the scopes of its keys.
 *
 * A scope has the name, a space and the caller.  A name has no space, so the scopes
 * of two workflows never coincide.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "call/args.h"
#include "call/errors.h"
#include "http/request.h"
#include "util/value.h"
#include "workflows/name.h"

#define MAX_WORKFLOW_NAME_BYTES 100

/* The packages scope a plain idempotent route as if it were a workflow of this name. */
#define RESERVED_NAME "request"

text *
arg_workflow(FunctionCallInfo fcinfo, int n)
{
	text *workflow = arg_name(fcinfo, n, "workflow");
	char *name = text_to_cstring(workflow);

	check_size(strlen(name), MAX_WORKFLOW_NAME_BYTES, "workflow");
	if (strchr(name, ' ') != NULL || strcmp(name, RESERVED_NAME) == 0)
		ereport(ERROR,
				errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("invalid workflow name %s", quoted(workflow)),
				errhint("Use a name without spaces, other than \"%s\".", RESERVED_NAME));
	return workflow;
}

/* The scope of start_workflow().  caller may be NULL. */
text *
make_workflow_scope(const text *workflow, const text *caller)
{
	char *scope = psprintf("workflow:%s", text_to_cstring(workflow));

	if (caller != NULL)
		scope = psprintf("%s %s", scope, text_to_cstring(caller));
	check_size(strlen(scope), MAX_NAME_BYTES, "the scope of workflow and caller");
	return cstring_to_text(scope);
}

/* The scope of start_workflow_http().  With an empty caller, it is the prefix of all of them. */
text *
make_route_scope(const text *workflow, const text *caller)
{
	return request_scope(cstring_to_text(psprintf("%s %s", text_to_cstring(workflow), text_to_cstring(caller))));
}

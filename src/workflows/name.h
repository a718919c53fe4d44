/*-------------------------------------------------------------------------
 *
 * name.h
 *	  A workflow's name, and the scopes of its keys.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_NAME_H
#define IDEM_NAME_H

#include "fmgr.h"

extern text *arg_workflow(FunctionCallInfo fcinfo, int n);
extern text *make_workflow_scope(const text *workflow, const text *caller);
extern text *make_route_scope(const text *workflow, const text *caller);

#endif /* IDEM_NAME_H */

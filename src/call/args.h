/*-------------------------------------------------------------------------
 *
 * args.h
 *	  Checks of SQL arguments.
 *
 * Each takes the argument's position and the name by which an error calls it.
 * NULL raises 22004, a bad value 22023, and one that is too large 54000.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_ARGS_H
#define IDEM_ARGS_H

#include "fmgr.h"
#include "utils/relcache.h"

#define MAX_NAME_BYTES 255
#define MAX_BODY_BYTES (16 * 1024 * 1024)

extern char *describe_argument(FunctionCallInfo fcinfo, const char *name);

/* Any value but NULL. */
extern Datum arg_required(FunctionCallInfo fcinfo, int n, const char *name);

/* A name, scope or key: 1 to MAX_NAME_BYTES bytes. */
extern text *check_name(FunctionCallInfo fcinfo, NullableDatum value, const char *name);
extern text *arg_name(FunctionCallInfo fcinfo, int n, const char *name);
extern text *arg_name_or_null(FunctionCallInfo fcinfo, int n, const char *name);

/* An array of up to "max" names, each of which an error calls "item". */
extern text **arg_names(FunctionCallInfo fcinfo, int n, const char *name, const char *item, int max, int *count);

/* A regclass, opened with AccessShareLock. */
extern Relation arg_relation(FunctionCallInfo fcinfo, int n, const char *name);

/* A response, payload or result: NULL, or up to MAX_BODY_BYTES of any varlena type. */
extern NullableDatum arg_body(FunctionCallInfo fcinfo, int n, const char *name);
extern void check_size(Size size, Size limit, const char *name);

extern int32 arg_int(FunctionCallInfo fcinfo, int n, const char *name, int32 min, int32 max);
extern int64 arg_bigint(FunctionCallInfo fcinfo, int n, const char *name, int64 min, int64 max);
extern bool arg_bool(FunctionCallInfo fcinfo, int n, const char *name);

/*
 * An interval in microseconds, small enough to add to the clock.  A duration
 * (ttl, lease, period) is positive; a delay (wait, delay) may be zero.
 */
extern int64 arg_duration(FunctionCallInfo fcinfo, int n, const char *name);
extern int64 arg_delay(FunctionCallInfo fcinfo, int n, const char *name);

extern bool same_bytes(const struct varlena *a, const struct varlena *b);

#endif /* IDEM_ARGS_H */

/*-------------------------------------------------------------------------
 *
 * binding.h
 *	  Binds a stored response to the context in which it was produced.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_BINDING_H
#define IDEM_BINDING_H

#include "utils/jsonb.h"

/* What the rows of a statement depended on, besides the current schema. */
typedef struct Dependencies
{
	text *role;		/* for KEY_SHOWN_TO; NULL if no table had row security */
	Jsonb *entries; /* for KEY_DEPENDS_ON; NULL if there are none */
} Dependencies;

extern text *binding_get_schema(void);
extern Dependencies binding_record_dependencies(void (*callback)(void *arg), void *arg);
extern bool binding_matches_caller(const text *schema, Dependencies dependencies);

#endif /* IDEM_BINDING_H */

/*-------------------------------------------------------------------------
 *
 * json_bind.h
 *	  Turns the elements of a JSON array into the parameters of a statement.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_JSON_BIND_H
#define IDEM_JSON_BIND_H

#include "executor/spi.h"
#include "utils/jsonb.h"

extern ParamListInfo bind_json_array(SPIPlanPtr plan, Jsonb *array);

#endif /* IDEM_JSON_BIND_H */

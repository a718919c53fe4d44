/*-------------------------------------------------------------------------
 *
 * numbering.h
 *	  Gives each entry its time and its page in the account's statement.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_MONEY_NUMBERING_H
#define IDEM_MONEY_NUMBERING_H

#include "datatype/timestamp.h"

/* How far an account's statement has got. */
typedef struct Progress
{
	int64 position; /* of its last entry, counted from 1 */
	TimestampTz changed_at;
} Progress;

typedef struct Numbering
{
	Progress progress;
	uint64 id; /* of a busy account's shared counter; zero for any other account */
} Numbering;

extern void progress_merge(Progress *progress, Progress other);

extern TimestampTz numbering_advance(Numbering *payer, Numbering *payee, TimestampTz now);
extern int32 get_position_page(int64 position);

#endif /* IDEM_MONEY_NUMBERING_H */

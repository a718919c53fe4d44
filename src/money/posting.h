/*-------------------------------------------------------------------------
 *
 * posting.h
 *	  What a key of a book was used for, and its rows.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_MONEY_POSTING_H
#define IDEM_MONEY_POSTING_H

#include "money/account.h"

#define MAX_LEGS 1000

/* These letters are stored. */
typedef enum PostingKind
{
	KIND_TRANSFER = 't',
	KIND_POST = 'p',
	KIND_SWEEP = 's',
	KIND_CAPTURE = 'c',
	KIND_REFUND = 'r',

	/* These move no money. */
	KIND_HOLD = 'h',
	KIND_ADJUST = 'j',
	KIND_ALTER = 'a',
} PostingKind;

typedef struct Side
{
	text *name;
	Account *account;	   /* once it is locked */
	int32 page;			   /* zero if there is no entry */
	NullableDatum balance; /* after the leg */
} Side;

typedef struct Leg
{
	Side from;
	Side to;
	int64 amount;
	TimestampTz posted_at;
} Leg;

/* Zero or a null pointer stands for NULL. */
typedef struct Posting
{
	text *book;
	text *key;
	PostingKind kind;
	int nlegs;
	Leg *legs;

	/* The rest of the call. */
	int64 ttl;
	int64 asked;  /* the amount argument, where that is not the leg's amount */
	text *origin; /* the hold_key or transfer_key */
	NullableDatum metadata;
	NullableDatum effective_at;
	bool overdraw;
	bool partial; /* a capture that is not final, or a refund with amounts */

	TimestampTz expires_at; /* the answer of adjust_hold() */
} Posting;

extern Leg leg_between(text *from, text *to, int64 amount);

extern bool posting_fetch(Posting *posting, text *book, text *key, int how);
extern void posting_lock(const text *book, const text *key);
extern bool posting_insert_if_absent(const Posting *posting);
extern void postings_insert(const Posting **postings, int count);
extern const char *posting_difference(const Posting *call, const Posting *stored);
extern bool same_metadata(NullableDatum given, NullableDatum stored);

/* Compares two bigint or timestamptz values.  NULL equals only NULL. */
static inline bool
same_bigint(NullableDatum a, NullableDatum b)
{
	return a.isnull == b.isnull && (a.isnull || DatumGetInt64(a.value) == DatumGetInt64(b.value));
}

#endif /* IDEM_MONEY_POSTING_H */

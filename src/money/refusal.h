/*-------------------------------------------------------------------------
 *
 * refusal.h
 *	  Why a call cannot be made, as a value: a batch reports it, and a single call raises it.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_MONEY_REFUSAL_H
#define IDEM_MONEY_REFUSAL_H

#include "call/errors.h"

typedef struct Refusal
{
	int sqlerrcode;
	const char *outcome;
	const char *message;
	const char *detail;
	const char *hint;
} Refusal;

extern Refusal *refusal_create(Refusal refusal) __attribute__((returns_nonnull));
extern Refusal *refused(const char *reason, const char *detail, const char *hint) __attribute__((returns_nonnull));
extern Refusal *mismatched(const char *noun, const text *book, const text *name, const char *argument) __attribute__((returns_nonnull));

extern void refusal_count(const Refusal *refusal, const text *book, const text *name);
extern void refusal_raise(const Refusal *refusal, Oid function, const text *book, const text *name) __attribute__((noreturn));
extern void report_missing_row(const text *book, const text *key) __attribute__((noreturn));

#endif /* IDEM_MONEY_REFUSAL_H */

/*-------------------------------------------------------------------------
 *
 * user.h
 *	  Runs code as another role.  After an error, the abort restores the role.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_USER_H
#define IDEM_USER_H

#include "miscadmin.h"

typedef struct SavedUser
{
	Oid user;
	int security_context;
} SavedUser;

/* "flags" are further SECURITY_ flags, such as SECURITY_NOFORCE_RLS.  Pass the result to restore_user(). */
static inline SavedUser
switch_user(Oid user, int flags)
{
	SavedUser saved;

	GetUserIdAndSecContext(&saved.user, &saved.security_context);
	SetUserIdAndSecContext(user, saved.security_context | SECURITY_LOCAL_USERID_CHANGE | flags);
	return saved;
}

static inline void
restore_user(SavedUser saved)
{
	SetUserIdAndSecContext(saved.user, saved.security_context);
}

#endif /* IDEM_USER_H */

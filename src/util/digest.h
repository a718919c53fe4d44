/*-------------------------------------------------------------------------
 *
 * digest.h
 *	  SHA-256 of bytes, text and JSON values.
 *
 * Digests are stored, by idem and by its users, so they can never change.
 *
 *-------------------------------------------------------------------------
 */
#ifndef IDEM_DIGEST_H
#define IDEM_DIGEST_H

#include "common/sha2.h"
#include "utils/jsonb.h"

#define DIGEST_BYTES PG_SHA256_DIGEST_LENGTH

typedef struct Digest Digest;

extern Digest *digest_start(void);
extern void digest_add_bytes(Digest *digest, const void *data, Size length);
extern void digest_add_text(Digest *digest, const text *value);
extern void digest_add_json(Digest *digest, Jsonb *value);
extern bytea *digest_finish(Digest *digest);

/* The digest of a single, detoasted value. */
extern bytea *digest_bytes(const void *data, Size length);
extern bytea *digest_text(const text *value);
extern bytea *digest_json(Jsonb *value);

#endif /* IDEM_DIGEST_H */

/*-------------------------------------------------------------------------
 *
 * fingerprint.c
 *	  The digests of text, JSON and bytes, in hex, for use as keys and requests.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "call/function.h"
#include "call/numbers.h"
#include "util/compat.h"
#include "util/digest.h"

static text *
in_hex(const bytea *digest)
{
	char hex[2 * DIGEST_BYTES];

	hex_encode(VARDATA(digest), DIGEST_BYTES, hex);
	return cstring_to_text_with_len(hex, sizeof(hex));
}

IDEM_FUNCTION(fingerprint, 1)
{
	PG_RETURN_TEXT_P(in_hex(digest_text(PG_GETARG_TEXT_PP(0))));
}

IDEM_FUNCTION(fingerprint_json, 1)
{
	PG_RETURN_TEXT_P(in_hex(digest_json(check_numbers(PG_GETARG_JSONB_P(0), "the value"))));
}

IDEM_FUNCTION(fingerprint_bytes, 1)
{
	bytea *value = PG_GETARG_BYTEA_PP(0);

	PG_RETURN_TEXT_P(in_hex(digest_bytes(VARDATA_ANY(value), VARSIZE_ANY_EXHDR(value))));
}

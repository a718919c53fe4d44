/*-------------------------------------------------------------------------
 *
 * digest.c
 *	  SHA-256 of bytes, text and JSON values.
 *
 * We call libcrypto ourselves: pg_cryptohash has OpenSSL 3 look the algorithm
 * up for every digest, which takes longer than hashing a request.
 *
 *-------------------------------------------------------------------------
 */
#include "postgres.h"

#include <openssl/evp.h>

#include "mb/pg_wchar.h"
#include "port/pg_bswap.h"
#include "utils/numeric.h"

#include "util/compat.h"
#include "util/digest.h"

struct Digest
{
	EVP_MD_CTX *context;
	MemoryContextCallback at_reset; /* gives the context up if an error kept us from finishing */
};

/* A context that has been used, and so has looked SHA-256 up already. */
static EVP_MD_CTX *spare = NULL;

static void
check_openssl(bool success)
{
	if (!success)
		elog(ERROR, "could not compute SHA-256");
}

static void
free_context(void *digest)
{
	EVP_MD_CTX_free(((Digest *) digest)->context);
}

Digest *
digest_start(void)
{
	Digest *digest = palloc(sizeof(Digest));
	const EVP_MD *algorithm = spare ? NULL : EVP_sha256();

	*digest = (Digest){spare ? spare : EVP_MD_CTX_new(), {.func = free_context, .arg = digest}};
	spare = NULL;
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &digest->at_reset);
	check_openssl(digest->context != NULL && EVP_DigestInit_ex(digest->context, algorithm, NULL));
	return digest;
}

void
digest_add_bytes(Digest *digest, const void *data, Size length)
{
	check_openssl(EVP_DigestUpdate(digest->context, data, length));
}

bytea *
digest_finish(Digest *digest)
{
	bytea *result = palloc(VARHDRSZ + DIGEST_BYTES);

	SET_VARSIZE(result, VARHDRSZ + DIGEST_BYTES);
	check_openssl(EVP_DigestFinal_ex(digest->context, (unsigned char *) VARDATA(result), NULL));
	EVP_MD_CTX_free(spare);
	spare = digest->context;
	digest->context = NULL;
	return result;
}

/* Text is hashed as UTF-8, so that a digest survives a restore into another encoding. */
static const char *
to_utf8(const char *string, int *length)
{
	const char *converted;

	if (GetDatabaseEncoding() == PG_SQL_ASCII)
		return string;
	converted = pg_server_to_any(string, *length, PG_UTF8);
	if (converted != string)
		*length = (int) strlen(converted);
	return converted;
}

void
digest_add_text(Digest *digest, const text *value)
{
	int length = VARSIZE_ANY_EXHDR(value);
	const char *utf8 = to_utf8(VARDATA_ANY(value), &length);

	digest_add_bytes(digest, utf8, length);
}

/* A tag, the length in four big-endian bytes, and the string. */
static void
add_tagged(Digest *digest, char tag, const char *string, int length)
{
	uint32 prefix = pg_hton32(length);

	digest_add_bytes(digest, &tag, 1);
	digest_add_bytes(digest, &prefix, sizeof(prefix));
	digest_add_bytes(digest, string, length);
}

static void
add_scalar(Digest *digest, const JsonbValue *scalar)
{
	if (scalar->type == jbvString)
		add_tagged(digest, 's', scalar->val.string.val, scalar->val.string.len);
	else if (scalar->type == jbvNumeric)
	{
		char *number = numeric_normalize(scalar->val.numeric);

		add_tagged(digest, 'd', number, (int) strlen(number));
		pfree(number);
	}
	else if (scalar->type == jbvBool)
		digest_add_bytes(digest, scalar->val.boolean ? "t" : "f", 1);
	else
		digest_add_bytes(digest, "n", 1);
}

/* jsonb sorts an object's keys by their bytes, so in another encoding it has to be rebuilt. */
static Jsonb *
json_to_utf8(Jsonb *value)
{
	JsonbIterator *it;
	JsonbIteratorToken token;
	JsonbInState state = {0};
	JsonbValue item;

	if (GetDatabaseEncoding() == PG_UTF8 || GetDatabaseEncoding() == PG_SQL_ASCII)
		return value;

	it = JsonbIteratorInit(&value->root);
	while ((token = JsonbIteratorNext(&it, &item, false)) != WJB_DONE)
	{
		bool scalar = (token == WJB_KEY || token == WJB_VALUE || token == WJB_ELEM);
		bool wrapper = (token == WJB_BEGIN_ARRAY && item.val.array.rawScalar);

		CHECK_FOR_INTERRUPTS();
		if (scalar && item.type == jbvString)
			item.val.string.val = (char *) to_utf8(item.val.string.val, &item.val.string.len);
		pushJsonbValue(&state, token, scalar || wrapper ? &item : NULL);
	}
	return JsonbValueToJsonb(state.result);
}

/*
 * Hashes JSON by value: the brackets and scalars in jsonb's order, which sorts
 * an object's keys, with numbers stripped of trailing zeros.
 */
void
digest_add_json(Digest *digest, Jsonb *value)
{
	JsonbIterator *it = JsonbIteratorInit(&json_to_utf8(value)->root);
	JsonbIteratorToken token;
	JsonbValue item;

	while ((token = JsonbIteratorNext(&it, &item, false)) != WJB_DONE)
	{
		CHECK_FOR_INTERRUPTS();
		if (token == WJB_BEGIN_OBJECT || token == WJB_END_OBJECT)
			digest_add_bytes(digest, token == WJB_BEGIN_OBJECT ? "{" : "}", 1);
		else if (token != WJB_BEGIN_ARRAY && token != WJB_END_ARRAY)
			add_scalar(digest, &item);
		else if (!JB_ROOT_IS_SCALAR(value)) /* which jsonb wraps in an array */
			digest_add_bytes(digest, token == WJB_BEGIN_ARRAY ? "[" : "]", 1);
	}
}

bytea *
digest_bytes(const void *data, Size length)
{
	Digest *digest = digest_start();

	digest_add_bytes(digest, data, length);
	return digest_finish(digest);
}

bytea *
digest_text(const text *value)
{
	Digest *digest = digest_start();

	digest_add_text(digest, value);
	return digest_finish(digest);
}

bytea *
digest_json(Jsonb *value)
{
	Digest *digest = digest_start();

	digest_add_json(digest, value);
	return digest_finish(digest);
}

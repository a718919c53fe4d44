-- The nth key: a UUID whose 128 bits are all pseudorandom.
CREATE FUNCTION bench_key(n bigint) RETURNS text LANGUAGE sql IMMUTABLE
RETURN encode(int8send(hashtextextended(n::text, 1)) || int8send(hashtextextended(n::text, 2)), 'hex')::uuid::text;

-- A request or response of so many bytes.
CREATE FUNCTION bench_body(bytes int) RETURNS text LANGUAGE sql IMMUTABLE
RETURN (SELECT left(string_agg(md5(n::text), ''), bytes) FROM generate_series(0, bytes / 32) AS n);

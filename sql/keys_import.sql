-- Keys from another system, which stored no request.
CREATE TABLE legacy (user_id int, key text, status int, body text, created_at timestamptz);
INSERT INTO legacy VALUES
    (7, 'bare', 201, '{"id": 1}', now()),
    (7, '"quoted"', 402, 'é', now()),
    (7, 'expired', 201, '{"id": 2}', now() - interval '2 days'),
    (8, 'bare', 204, NULL, now());
CREATE FUNCTION import_legacy() RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FILTER (WHERE imported)
    FROM legacy, idem.import_http('user:' || user_id, key, status,
                                  '{"Content-Type": "application/json", "Set-Cookie": "a=1"}',
                                  convert_to(body, 'UTF8'), created_at + interval '1 day') AS imported
$$;

-- The second run finds every key in use.
SELECT import_legacy();
SELECT import_legacy();
SELECT scope, key, expires_at - now() BETWEEN '23 hours' AND '25 hours' AS expires_tomorrow
FROM idem.keys ORDER BY 1, 2;

-- Any request is replayed, but only to the key's caller.
BEGIN;
SELECT caller, header, outcome, status, headers, convert_from(body, 'UTF8') AS body
FROM (VALUES ('user:7', 'bare', '{"amount": 1}'), ('user:7', 'bare', 'another'),
             ('user:7', 'quoted', ''), ('user:7', 'expired', ''), ('user:8', 'bare', ''),
             ('user:9', 'bare', '')) AS requests (caller, header, request),
     idem.claim_http(caller, 'POST', '/orders', header, request::bytea);
ROLLBACK;

-- And only in the schema of the import.
CREATE SCHEMA tenant;
SET search_path = tenant;
SELECT outcome FROM idem.claim_http('user:7', 'POST', '/orders', 'bare', '');
RESET search_path;

-- An import replaces no key, and a key with a NULL or empty request still compares it.
BEGIN;
SELECT outcome FROM idem.claim('s', 'null', NULL);
SELECT outcome FROM idem.claim('s', 'empty', '');
SELECT idem.import_key('s', 'null', 'imported', now() + '1 day');
SELECT idem.complete('s', 'null', 'own'), idem.complete('s', 'empty', 'own');
COMMIT;
SELECT idem.import_key('s', 'null', 'imported', now() + '1 day');
SELECT idem.import_key('s', 'old', 'imported', now() + '1 day', 201, '{"a": 1}');
SELECT key, request, outcome, status, response, headers
FROM (VALUES ('null', NULL), ('null', 'other'), ('empty', NULL), ('empty', 'other'),
             ('old', NULL), ('old', 'other')) AS requests (key, request),
     idem.claim('s', key, request)
ORDER BY 1, 2;
SELECT outcome, response FROM idem.run('s', 'old', 'SELECT 1');

-- Once it has expired, the key compares requests again.
SELECT idem.import_key('s', 'brief', 'imported', clock_timestamp() + '1 hour');
UPDATE idem.key_store SET keep_until = now() - interval '1 second' WHERE key = 'brief';
SELECT outcome FROM idem.run('s', 'brief', 'SELECT 1');
SELECT outcome FROM idem.run('s', 'brief', 'SELECT 2');

-- More keys in one statement than the lock table has entries.
SELECT count(*) FILTER (WHERE imported)
FROM generate_series(1, 30000) AS n, idem.import_key('bulk', n::text, 'ok', now() + '1 day') AS imported;

SELECT idem.import_key('s', 'k', 'r', '-infinity');
SELECT idem.import_key('s', 'k', 'r', 'infinity');
SELECT idem.import_key('s', 'k', 'r', NULL);
SELECT idem.import_key('s', 'k', 'r', now() + '1 day', 99);
SELECT idem.import_http('user:7', 'two words', 200, NULL, '', now() + '1 day');
SELECT idem.import_http('user:7', NULL, 200, NULL, '', now() + '1 day');
SELECT idem.import_http(NULL, 'k', 200, NULL, '', now() + '1 day');
SELECT idem.import_http('user:7', 'k', 200, '[]', '', now() + '1 day');

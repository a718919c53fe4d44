-- Idempotency keys: what counts as the same key, request and response, and what is refused.
BEGIN;
SELECT plan(44);

-- A whole request, answered with "response" if it is new.
CREATE FUNCTION request(scope text, key text, body text, response text = 'ok') RETURNS text
LANGUAGE sql AS $$
    SELECT outcome FROM idem.claim(scope, key, body)
    WHERE CASE WHEN outcome = 'new' THEN idem.complete(scope, key, request.response) ELSE true END
$$;

SELECT is(request('ab', 'c', 'x'), 'new', 'a first request is new');
SELECT is(request('a', 'bc', 'x'), 'new', 'scope and key do not run together');
SELECT is(request('other', 'c', 'x'), 'new', 'one key in two scopes is two keys');
SELECT is(request('ab', 'C', 'x'), 'new', 'case matters');
SELECT is(request('ab', 'c ', 'x'), 'new', 'a trailing space matters');
SELECT is(request(repeat('s', 255), repeat('鍵', 85), 'x'), 'new', 'names of 255 bytes fit');

SELECT is(ARRAY[request('null', 'k', NULL), request('null', 'k', NULL), request('null', 'k', '')],
          '{new,replay,mismatch}', 'a NULL request matches only NULL');
SELECT is((SELECT request FROM idem.key_store WHERE (scope, key) = ('ab', 'c')), sha256('x'),
          'only the digest of a request is kept');

SELECT is(ARRAY[request('json', 'k', idem.fingerprint_json('{"a": 1.0, "b": [1, 2]}')),
                request('json', 'k', idem.fingerprint_json('{"b":[1,2],"a":1.00}')),
                request('json', 'k', idem.fingerprint_json('{"a": 1.0, "b": [2, 1]}'))],
          '{new,replay,mismatch}', 'JSON is compared by value');
SELECT is(count(DISTINCT idem.fingerprint_json(doc)), count(*), 'different JSON has different fingerprints')
FROM unnest(ARRAY['1', '"1"', '[1]', '[[1]]', '10', '-1', '0.1', 'null', '"null"', '[null]', 'true', 'false', '[]', '{}',
                  '[[],[]]', '[[[]]]', '["a","b"]', '["ab"]', '{"a":"b"}', '{"ab":""}', '{"a":null}']::jsonb[]) doc;
SELECT is(idem.fingerprint('abc'), 'ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad',
          'fingerprint is SHA-256');
SELECT is(idem.fingerprint_bytes('\x00ff'), encode(sha256('\x00ff'), 'hex'), 'so is fingerprint_bytes');
SELECT is(idem.fingerprint_json('{"a": [1.50, true, false, null]}'),
          encode(sha256('{s\000\000\000\001a[d\000\000\000\0031.5tfn]}'), 'hex'),
          'fingerprint_json hashes the documented form');

CREATE TABLE responses AS
SELECT n::text AS key, response
FROM unnest(ARRAY['', NULL, '0', 'false', '{ "b":1,   "a" : 1.0 }',
                  (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 163840) i),
                  repeat('x', 16 * 1024 * 1024)]) WITH ORDINALITY AS r (response, n);
SELECT is(count(*), 7::bigint, 'odd and large responses are stored')
FROM responses WHERE request('response', key, 'x', response) = 'new';
SELECT is(count(*), 7::bigint, 'and replay exactly')
FROM responses r, idem.claim('response', r.key, 'x') c
WHERE c.outcome = 'replay' AND c.status = 200 AND c.response IS NOT DISTINCT FROM r.response;

SELECT throws_ok('SELECT idem.' || call, code, NULL, call || ' raises ' || code)
FROM (VALUES
    ($$claim(NULL, 'k', 'x')$$, '22004'),
    ($$claim('s', NULL, 'x')$$, '22004'),
    ($$claim('', 'k', 'x')$$, '22023'),
    ($$claim('s', '', 'x')$$, '22023'),
    ($$claim(repeat('s', 256), 'k', 'x')$$, '54000'),
    ($$claim('s', repeat('鍵', 86), 'x')$$, '54000'),
    ($$claim('s', 'k', 'x', ttl => NULL)$$, '22004'),
    ($$claim('s', 'k', 'x', ttl => '0')$$, '22023'),
    ($$claim('s', 'k', 'x', ttl => '1 month -31 days')$$, '22023'),
    ($$claim('s', 'k', 'x', ttl => '178000000 years')$$, '22023'),
    ($$claim('s', 'k', 'x', lease => '0')$$, '22023'),
    ($$claim('s', 'k', 'x', wait => '-1 s')$$, '22023'),
    ($$complete('s', 'k', 'x', 99)$$, '22023'),
    ($$complete('s', 'k', 'x', 600)$$, '22023'),
    ($$complete('s', 'k', 'x', NULL)$$, '22004'),
    ($$complete('s', 'k', repeat('x', 16 * 1024 * 1024 + 1))$$, '54000'),
    ($$abandon('s', 'k', forget => NULL)$$, '22004'),
    ($$checkpoint('s', 'k', NULL, 'step')$$, '22004'),
    ($$checkpoint('s', 'k', 1, '')$$, '22023'),
    ($$recover(key => 'k')$$, '22004'),
    ($$recover()$$, '22004'),
    ($$recover('s', max_count => 0)$$, '22023'),
    ($$recover('s', in_transaction => NULL)$$, '22004'),
    ($$peek('s', NULL)$$, '22004'),
    ($$run('s', 'k', NULL)$$, '22004'),
    ($$run('s', 'k', 'SELECT 1', NULL)$$, '22004'),
    ($$run('s', 'k', repeat(' ', 1024 * 1024 + 1))$$, '54000'),
    ($$once('s', NULL)$$, '22004'),
    ($$once('s', 'k', '-1 day')$$, '22023')
) AS bad (call, code);

SELECT * FROM finish();
ROLLBACK;

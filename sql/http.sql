-- The Idempotency-Key protocol: claim_http and complete_http.
\set VERBOSITY sqlstate
\pset null ~
SET bytea_output = escape;

-- A whole request.  The handler answers 201.
CREATE FUNCTION post(key text, body bytea = '', content_type text = NULL,
                     caller text = 'ann', method text = 'POST', target text = '/orders')
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    c record;
BEGIN
    SELECT * INTO c FROM idem.claim_http(caller, method, target, key, body, content_type);
    IF c.outcome = 'new' THEN
        PERFORM idem.complete_http(c.scope, c.key, 201, NULL, 'done');
    END IF;
    RETURN c.outcome;
END
$$;

-- A replay is the stored response, byte for byte.
BEGIN;
SELECT outcome, status, headers, body, scope, key, attempt > 0 AS attempt
FROM idem.claim_http('user:42', 'POST', '/orders?n=5', '"k1"', '{}');
SELECT idem.complete_http('http:user:42', 'k1', 201,
                          '{"Location": "/orders/1", "Link": ["</a>", "</b>"], "Content-Length": 3}', '\x00ff0a');
COMMIT;
\x on
SELECT * FROM idem.claim_http('user:42', 'POST', '/orders?n=5', 'k1', '{}');
SELECT scope, key, outcome, status, response, headers, body FROM idem.keys;

-- The problems reveal nothing that is stored.
SELECT * FROM idem.claim_http('user:42', 'POST', '/orders?n=5000', 'k1', '{}');
SELECT * FROM idem.claim_http('user:42', 'POST', '/orders', NULL, '{}');
SELECT * FROM idem.claim_http('user:42', 'POST', '/orders', '"k1', '{}');
BEGIN;
SELECT outcome FROM idem.claim_http('user:42', 'POST', '/orders', 'k2', '{}');
SELECT * FROM idem.claim_http('user:42', 'POST', '/orders', 'k2', '{}');
ROLLBACK;
\x off

-- A key belongs to its caller, however long.
SELECT post('k', caller => NULL);
SELECT post('k', caller => '');
SELECT post(NULL, caller => NULL);
SELECT post('k', method => NULL);
SELECT post('k', target => NULL);
CREATE TABLE callers AS
SELECT repeat(c, n) || suffix AS caller
FROM unnest('{x, 請}'::text[]) c, unnest('{59, 60, 179, 180, 1000000}'::int[]) n, unnest('{a, b}'::text[]) suffix;
SELECT outcome, count(*) FROM callers, post('mine', caller => caller) outcome GROUP BY 1;
SELECT outcome, count(*) FROM callers, post('mine', caller => caller) outcome GROUP BY 1;
-- Nobody gets a long caller's keys by taking the name in its scope.
SELECT outcome, count(*)
FROM unnest(ARRAY(SELECT substr(scope, 6) FROM idem.keys WHERE scope LIKE '%#%')) name,
     post('mine', caller => name) outcome
GROUP BY 1;

-- The header.
SELECT left(header, 44) AS header, outcome, left(key, 20) AS key, length(key)
FROM unnest(ARRAY[
    'a', '"b"', '  "c" ', 'aGk+/w==', '8e03978e-40d5-43e8-bc93-6894a57f9324', 'd;v=1', 'e\f', '"g, h"', '"\"\\"',
    '"i";a;b=?1; c=-1.5;d="x;y";e=:aGk=:;*f=t/k:1', repeat('j', 255), '"' || repeat('\\', 255) || '"',
    '', ' ', '""', '"', '"a', 'a"', '"a"b', '"a\b"', '"a\', 'a b', 'a,b', '"a", "b"', 'café', '"café"', E'a\x7f',
    '"a";', '"a" ;b', '"a";B', '"a";b=', '"a";b=?2', '"a";b=1.2345', '"a";b=1234567890123456', '"a";b=:a',
    repeat('k', 256), '"' || repeat('k', 256) || '"', repeat('k', 20000000)]) header,
    idem.claim_http('headers', 'POST', '/', header, '', lease => '1 hour');

-- RFC 9651 adds dates and display strings, which may be the values of parameters.
SELECT header, outcome
FROM unnest(ARRAY[
    '"l";t=@1659578233;u=@-1', '"m";d=%"caf%c3%a9 %22\";e=%""',
    '"a";t=@', '"a";t=@1.5', '"a";t=@1234567890123456', '"a";d=%a', '"a";d=%"a', '"a";d=%"%C3%A9"',
    '"a";d=%"%c"', '"a";d=%"%c3"', '"a";d=%"%c3a"', '"a";d=%"%ff"', '"a";d=%"é"', '%"a"']) header,
    idem.claim_http('headers', 'POST', '/', header, '', lease => '1 hour');

-- What counts as the same request.
SELECT post('line'), post('line', method => 'PUT'), post('line', target => '/orders?'),
       post('line', method => 'POS', target => 'T/orders'), post('line', 's', target => '/order'),
       post('line', NULL), post('line', content_type => 'text/plain');
SELECT post('long', target => repeat('/a', 500000)), post('long', target => repeat('/a', 500000)),
       post('long', target => repeat('/a', 500000) || 'b');

CREATE FUNCTION nested(depth int, space text = '') RETURNS bytea
RETURN (repeat('[', depth) || space || repeat(']', depth))::bytea;
CREATE FUNCTION utf8(text) RETURNS bytea RETURN convert_to($1, 'UTF8');

SELECT name, post(md5(name), a) AS first, post(md5(name), a) AS again, post(md5(name), b) AS other
FROM (VALUES
    ('order and numbers', utf8('{"a": 1.0, "b": [2e0]}'), utf8(E'\r\n{"b":[2],"a":1}')),
    ('escapes', utf8('"é\/"'), utf8('"\u00e9/"')),
    ('brackets in a string', utf8('["]]\"[", "\\"]'), utf8('["]]\"[","\\"]')),
    ('1,000 levels', nested(1000), nested(1000, ' ')),
    ('order of an array', '[1, 2]', '[2, 1]'),
    ('past 2^53', '9007199254740992', '9007199254740993'),
    ('form', 'a=1&b=2', 'b=2&a=1'),
    ('1,001 levels', nested(1001), nested(1001, ' ')),
    ('a million levels', nested(1000000), nested(1000000, ' ')),
    ('too many items', utf8('[' || repeat('0,', 1000000) || '0]'), utf8('[' || repeat('0,', 1000000) || ' 0]')),
    ('not JSON', '{"a": }', '{"a":}'),
    ('\u0000', utf8('["\u0000"]'), utf8('[ "\u0000"]')),
    ('half a surrogate pair', utf8('["\ud800"]'), utf8('[ "\ud800"]')),
    ('a zero byte', '1\000a', '1\000b'),
    ('not UTF-8', '["\377"]', '[ "\377"]'),
    ('a cut character', '1\342', '1\343'),
    ('absurd numbers', '[1e131071,1e131071]', '[1e131071, 1e131071]'),
    ('overflow', '[1e1000000]', '[ 1e1000000]'),
    ('underflow', '[1e-1000000]', '[ 1e-1000000]'),
    ('over 16 MB', utf8('"' || repeat('x', 17000000) || '"'), utf8(' "' || repeat('x', 17000000) || '"'))
) pairs (name, a, b);

CREATE FUNCTION form(boundary text, content bytea = '\000\377', eol text = E'\r\n') RETURNS bytea
RETURN utf8(concat('--', boundary, eol, 'Content-Disposition: form-data; name="f"', eol, eol)) || content
       || utf8(concat(eol, '--', boundary, '--', eol));
SELECT post('upload', form('one'), 'multipart/form-data; boundary=one');
SELECT name, post('upload', body, type)
FROM (VALUES
    ('another boundary', form('another'), 'multipart/form-data; boundary=another'),
    ('quoted', form('a "b"; c'), 'Multipart/Form-Data;x="; boundary=no" ; BOUNDARY="a \"b\"; c"'),
    ('not a token', form('--=_Part'), 'multipart/form-data; boundary=--=_Part ; charset=utf-8'),
    ('a prefix of the content', form('C'), 'multipart/form-data; boundary=C'),
    ('another file', form('one', '\000\376'), 'multipart/form-data; boundary=one'),
    ('cut short', substr(form('one'), 1, 55), 'multipart/form-data; boundary=one'),
    ('an epilogue', form('one') || 'x', 'multipart/form-data; boundary=one'),
    ('the wrong boundary', form('two'), 'multipart/form-data; boundary=one'),
    ('no boundary', form('two'), 'multipart/form-data; boundary='),
    ('a long boundary', form(repeat('b', 256)), 'multipart/form-data; boundary=' || repeat('b', 256)),
    ('not multipart', form('two'), 'text/plain; boundary=two')
) uploads (name, body, type);
-- A boundary is left out only where it is a delimiter.
SELECT post(md5(around), form('one', utf8(format(around, 'one'))), 'multipart/mixed; boundary=one'),
       post(md5(around), form('two', utf8(format(around, 'two'))), 'multipart/mixed; boundary=two')
FROM unnest(ARRAY['x--%s', '--%sx', '%s']) around;
SELECT post('lf', form('one', eol => E'\n'), 'multipart/mixed; boundary=one'),
       post('lf', form('two', eol => E'\n'), 'multipart/mixed; boundary=two');

-- Digests are stored, so they must not change.
SELECT post('bytes', 'a=1'), post('json', '{"a": 1}');
SELECT key, request = sha256('POST\000/orders\000' || rest) AS as_ever
FROM (VALUES ('bytes', 'ba=1'::bytea),
             ('json', 'j{s\000\000\000\001ad\000\000\000\0011}'),
             ('lf', 'm\000\000\000\002--\000\000\000\060\012Content-Disposition: form-data; name="f"'
                    '\012\012\000\377\012--\000\000\000\003--\012')) expected (key, rest)
JOIN idem.key_store USING (key) ORDER BY key;

-- The headers that are stored.
CREATE FUNCTION replayed(given jsonb, OUT headers jsonb) LANGUAGE plpgsql AS $$
DECLARE
    key text := md5(concat(given));
BEGIN
    PERFORM idem.claim_http('ann', 'POST', '/', key, '');
    PERFORM idem.complete_http('http:ann', key, 204, given, NULL);
    SELECT c.headers INTO headers FROM idem.claim_http('ann', 'POST', '/', key, '') c WHERE body = '';
END
$$;
SELECT replayed(NULL);
SELECT replayed('{"set-cookie": ["a=1"], "SET-COOKIE2": "b", "Keep-Alive": "1", "Transfer-Encoding": "chunked",
                  "TE": "", "Trailer": "", "Upgrade": "", "Proxy-Authenticate": "", "idempotent-replayed": "false",
                  "Connection": ["close , x-a", "X-B"], "X-A": "", "x-b": "", "X-Ab": "kept", "Set-Cookies": []}');
SELECT headers FROM idem.keys WHERE headers ? 'X-Ab';
\set VERBOSITY default
\set SHOW_CONTEXT never
SELECT replayed('[]');
SELECT replayed('"a"');
SELECT replayed('{"a": null}');
SELECT replayed('{"a": {}}');
SELECT replayed('{"a": [["b"]]}');
SELECT replayed('{"a": "b\r\nSet-Cookie: c"}');
SELECT replayed('{"Set-Cookie ": "c"}');
SELECT replayed('{"": "c"}');
\set VERBOSITY sqlstate
SELECT replayed(jsonb_build_object('Connection', repeat('a,', 1000)));

-- Only the owner completes, and not with too much.
SELECT idem.complete_http('http:ann', 'nobody', 200, NULL, '');
SELECT outcome FROM idem.claim_http('ann', 'POST', '/', 'autocommit', '');
BEGIN;
SELECT outcome FROM idem.claim_http('ann', 'POST', '/', 'big', '');
SELECT idem.complete_http('http:ann', 'big', 200, NULL, utf8(repeat('x', 16 * 1024 * 1024 + 1)));
ROLLBACK;

-- A lease must be committed, whatever the client sent.
BEGIN;
SELECT outcome FROM idem.claim_http('ann', 'POST', '/', NULL, '', lease => '1 hour');
ROLLBACK;
BEGIN;
SELECT attempt FROM idem.claim_http('top-up ann', 'POST', '/', 'k', '', lease => '1 hour', state => '{"n": 1}',
                                    in_transaction => true) \gset
COMMIT;
SELECT outcome, status, (headers ->> 'Retry-After')::int BETWEEN 3000 AND 3600 AS retry_after
FROM idem.claim_http('top-up ann', 'POST', '/', 'k', '');
SELECT idem.checkpoint('http:top-up ann', 'k', :attempt, 'sent', lease => '1 us');
SELECT outcome, status, headers FROM idem.claim_http('top-up ann', 'POST', '/', 'k', '');
SELECT attempt AS second, step, state FROM idem.recover(scope_prefix => 'http:top-up ') \gset
\echo :step :state
SELECT idem.complete_http('http:top-up ann', 'k', 200, NULL, 'late', :attempt);
SELECT idem.abandon('http:top-up ann', 'k', :second, forget => true);

-- An expired key forgets its body, and complete() can finish a key too.
SELECT attempt FROM idem.claim_http('top-up ann', 'POST', '/', 'k', '', ttl => '1 us', lease => '1 hour') \gset
SELECT idem.complete_http('http:top-up ann', 'k', 200, NULL, 'old', :attempt);
SELECT attempt FROM idem.claim_http('top-up ann', 'POST', '/', 'k', '', lease => '1 hour') \gset
SELECT idem.complete('http:top-up ann', 'k', 'né', 402, '[1]', :attempt);
SELECT outcome, status, headers, body FROM idem.claim_http('top-up ann', 'POST', '/', 'k', '');

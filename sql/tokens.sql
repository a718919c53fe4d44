--
-- One-time tokens
--
\set SHOW_CONTEXT never

-- Tokens are URL-safe, differ, use all of their bits, and are stored only as hashes.
CREATE TABLE issued AS SELECT idem.issue_token('many', 'ann') AS token FROM generate_series(1, 2000);
SELECT count(DISTINCT token), bool_and(token ~ '^[A-Za-z0-9_-]{43}$') AS url_safe, count(hash) AS hashed
FROM issued LEFT JOIN idem.token_store ON hash = sha256(token::bytea);
SELECT count(DISTINCT (n, substr(token, n, 1))) AS symbols, 42 * 64 + 16 AS possible
FROM issued, generate_series(1, 43) AS n;

SELECT idem.issue_token('reset', 'ann', payload => '{"order": 7}') AS t \gset
SELECT count(*) AS in_the_clear FROM idem.token_store s WHERE strpos(s::text, :'t') > 0;

-- Nothing but the right token, purpose and subject learns anything, or writes.
BEGIN;
SELECT c.* FROM (VALUES ('login', :'t'), ('reset', NULL), ('reset', ''), ('reset', :'t' || '='),
                        ('reset', reverse(:'t')), ('reset', repeat('x', 20000000))) AS v (purpose, token),
                idem.consume_token(purpose, token) c;
SELECT * FROM idem.consume_token('reset', :'t', 'bob');
SELECT * FROM idem.check_token('reset', :'t', 'bob');
SELECT * FROM idem.check_token('reset', :'t');
SELECT pg_current_xact_id_if_assigned() AS xid;

-- Checking did not use it up, and a rollback gives it back.
SELECT * FROM idem.consume_token('reset', :'t');
SELECT * FROM idem.consume_token('reset', :'t');
ROLLBACK;
SELECT * FROM idem.consume_token(purpose => 'reset', token => :'t', subject => 'ann');

-- A used token shows its payload only with its subject.
SELECT * FROM idem.consume_token('reset', :'t', 'ann');
SELECT * FROM idem.check_token('reset', :'t', 'ann');
SELECT * FROM idem.check_token('reset', :'t');
SELECT * FROM idem.consume_token('reset', :'t', 'bob');

-- Expired for 24 hours, and then unknown with no clean-up.
SELECT idem.issue_token('reset', 'cy', '1 us', '1') AS old \gset
SELECT * FROM idem.consume_token('reset', :'old', 'cy');
UPDATE idem.token_store SET keep_until = keep_until - interval '23:59' WHERE purpose = 'reset';
SELECT (idem.check_token('reset', :'old')).outcome AS unused, (idem.check_token('reset', :'t')).outcome AS used;
UPDATE idem.token_store SET keep_until = keep_until - interval '00:02' WHERE subject = 'cy';
SELECT outcome FROM idem.check_token('reset', :'old');

-- Revoking counts the live tokens of one purpose and subject.  A used one stays used.
SELECT idem.issue_token('reset', 'ann') AS a, idem.issue_token('reset', 'ann') AS b, idem.issue_token('reset', 'ann', '1 us') AS old,
       idem.issue_token('reset', 'bob') AS bob, idem.issue_token('login', 'ann') AS login \gset
SELECT idem.revoke_tokens('reset', 'ann'), idem.revoke_tokens('reset', 'ann') AS again;
SELECT what, outcome
FROM (VALUES ('revoked', 'reset', :'a'), ('expired', 'reset', :'old'), ('used', 'reset', :'t'),
             ('other subject', 'reset', :'bob'), ('other purpose', 'login', :'login')) AS v (what, purpose, token),
     idem.check_token(purpose, token);

SELECT payload = to_jsonb(repeat('p', 5000000)) AS large_payload
FROM idem.consume_token('big', idem.issue_token('big', 'ann', payload => to_jsonb(repeat('p', 5000000))));

\set VERBOSITY sqlstate
SET default_transaction_read_only = on;
SELECT outcome FROM idem.check_token('login', :'login');
SELECT idem.consume_token('login', :'login');
SELECT idem.issue_token('login', 'ann');
SELECT idem.revoke_tokens('login', 'nobody');
RESET default_transaction_read_only;

-- Bad arguments.
SELECT idem.consume_token('login', :'login', NULL);
SELECT idem.check_token('login', :'login', NULL);
SELECT idem.consume_token(NULL, :'login');
SELECT idem.issue_token('', 'ann');
SELECT idem.issue_token('login', NULL);
SELECT idem.issue_token('login', repeat('s', 256));
SELECT idem.issue_token('login', 'ann', '0');
SELECT idem.issue_token('login', 'ann', NULL);
SELECT idem.issue_token('login', 'ann', payload => to_jsonb(repeat('p', 16 * 1024 * 1024)));
SELECT idem.revoke_tokens('login', NULL);

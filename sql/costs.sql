--
-- Work and memory that must not grow with what a call does not need
--
\set SHOW_CONTEXT never

-- Numbers that are short in JSON, and huge when they are written out.
CREATE FUNCTION many(number text, n int) RETURNS jsonb LANGUAGE sql
AS $$ SELECT ('[' || repeat(number || ',', n - 1) || number || ']')::jsonb $$;
SELECT idem.fingerprint_json(many('1e131071', 2));
\set VERBOSITY sqlstate
SELECT idem.fingerprint_json(many('-1e-16383', 20));
SELECT idem.fingerprint_json(many('0e-16383', 20));
SELECT idem.fingerprint_json(jsonb_build_object('a', jsonb_build_object('b', many('1e1000', 300))));
SELECT * FROM idem.run('s', 'k', 'SELECT $1::jsonb IS NULL', jsonb_build_array(many('1e131071', 2)));
SELECT * FROM idem.claim('s', 'k', NULL, lease => '1 hour', state => many('1e131071', 2));
SELECT * FROM idem.enqueue('q', 'k', many('1e131071', 2));
SELECT idem.issue_token('p', 's', payload => many('1e131071', 2));
CREATE TABLE facts (id int, body json);
SELECT idem.add_ledger('facts', '{id}');
SELECT * FROM idem.record('facts', jsonb_build_object('id', 1, 'body', many('1e131071', 2)));

-- Any one number, any doubles, and digits that were really sent keep their fingerprints.
SELECT idem.fingerprint_json('1e131071') = idem.fingerprint_bytes('d' || int4send(131072) || ('1' || repeat('0', 131071))::bytea) AS one,
       length(idem.fingerprint_json(many('1.7976931348623157e308, 4.9406564584124654e-324', 5000))) AS doubles,
       length(idem.fingerprint_json(many(repeat('7', 100000), 5))) AS digits;

-- A plan of revoke_tokens() that was made for an empty table reads only the subject's tokens.
VACUUM ANALYZE idem.token_store;
SELECT idem.revoke_tokens('p', 'nobody');
SELECT count(idem.issue_token('p', 'many')) FROM generate_series(1, 20000);
CREATE FUNCTION pages(statement text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) ' || statement INTO plan;
    RETURN (plan #>> '{0, Plan, Shared Hit Blocks}')::int + (plan #>> '{0, Plan, Shared Read Blocks}')::int;
END
$$;
SELECT pages($$SELECT idem.revoke_tokens('p', 'nobody')$$) < 200 AS few_pages;

-- What it has allocated is still there while its row is computed.
SET work_mem = '64kB';
CREATE FUNCTION memory() RETURNS numeric LANGUAGE sql AS 'SELECT sum(total_bytes) FROM pg_backend_memory_contexts';
SELECT memory() AS before \gset
SELECT idem.revoke_tokens('p', 'many'), memory() - :before < 2000000 AS little_memory;
RESET work_mem;

-- A driver may set a savepoint before each statement, and release none.
BEGIN;
\o /dev/null
SELECT 'SAVEPOINT s', format($$SELECT idem.claim('s', '%s', NULL)$$, n),
       format('SAVEPOINT s%s', n), format($$SELECT idem.complete('s', '%s', 'first')$$, n)
FROM generate_series(1, 100) n \set ECHO none \gexec
\set ECHO all
\o
SELECT count(*) <= 64 AS few_locks FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();

-- A rollback reopens the claim, whether or not it has kept its lock.
ROLLBACK TO s90;
SELECT key, outcome FROM unnest('{89, 90, 91}'::text[]) key, idem.peek('s', key);
SELECT idem.complete('s', '90', 'second');
ROLLBACK TO s5;
SELECT key, outcome FROM unnest('{4, 5, 6}'::text[]) key, idem.peek('s', key);
SELECT idem.complete('s', '5', 'second');
COMMIT;
SELECT response, count(*) FROM idem.keys GROUP BY 1 ORDER BY 1;

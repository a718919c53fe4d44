--
-- run()
--
\set SHOW_CONTEXT never
\pset null '(null)'
CREATE TABLE charges (id int GENERATED ALWAYS AS IDENTITY, amount int CHECK (amount > 0), note text);
\set charge 'INSERT INTO charges (amount, note) VALUES ($1, $2) RETURNING *'

SELECT * FROM idem.run('run', 'k1', :'charge', '[5, "''); DROP TABLE charges; --"]');
SELECT * FROM idem.run('run', 'k1', :'charge', '[5, "''); DROP TABLE charges; --"]');
SELECT * FROM idem.run('run', 'k1', :'charge', '[6, null]');
SELECT * FROM idem.run('run', 'k1', 'SELECT 1');
SELECT outcome, status FROM idem.peek('run', 'k1');
SELECT count(*) FROM charges;

-- A failure passes through, and keeps nothing.
SELECT * FROM idem.run('run', 'k2', :'charge', '[-1, null]');
SELECT * FROM idem.run('run', 'k2', :'charge', '[7, null]');

-- The rest need no key of their own.
CREATE FUNCTION run(statement text, args jsonb = '[]') RETURNS text
LANGUAGE sql AS 'SELECT response FROM idem.run(''run'', gen_random_uuid()::text, statement, args)';

SELECT run('SELECT amount FROM charges ORDER BY id');
SELECT run('UPDATE charges SET note = NULL');
SELECT run('SELECT 1 WHERE false');
SELECT run('SHOW default_transaction_isolation');

-- Arguments take the types that the statement implies.
SELECT run('SELECT $1 AS a, $2::numeric AS b, $3::boolean AS c, $4::date - $5::date AS d, $6 IS NULL AS e',
           '[1, 12345678901234567890.10, true, "2027-01-03", "2027-01-01", null]');
SELECT run('SELECT $1::jsonb AS a, $2::jsonb AS b, $3::int[] AS c, $4::charges AS d, $5::text AS e',
           '[{"x": [1]}, "text", [1, 2], {"amount": 3}, {"y": 1}]');
CREATE DOMAIN required AS int NOT NULL;
SELECT run('SELECT $1::required', '[null]');
SELECT run('SELECT $1::int', '[1.5]');
SELECT run('SELECT $1::int', '[1, 2]');
SELECT run('SELECT $1::int');
SELECT run('SELECT $1::int', '1');
SELECT run('SELECT $1000000000');

-- It is one statement, in the caller's transaction.
SELECT run('SELECT 1; SELECT 2');
SELECT run('');
SELECT run('SELEC 1');
SELECT run('COMMIT');
SELECT run('SELECT repeat(''x'', 1000000) FROM generate_series(1, 100)');

-- It has the caller's rights, also with a plan that another role made.
CREATE ROLE regress_runner;
SELECT idem.grant_access('regress_runner', '{keys}');
SELECT run('SELECT count(*), current_user = session_user AS me FROM charges');
SET ROLE regress_runner;
SELECT run('SELECT count(*), current_user = session_user AS me FROM charges');
SELECT run('DELETE FROM idem.key_store');
RESET ROLE;
GRANT SELECT ON charges TO regress_runner;
ALTER TABLE charges ENABLE ROW LEVEL SECURITY;
CREATE POLICY small ON charges USING (amount < 6);
SELECT run('SELECT count(*), current_user = session_user AS me FROM charges');
SET ROLE regress_runner;
SELECT run('SELECT count(*), current_user = session_user AS me FROM charges');
RESET ROLE;
CREATE SCHEMA private CREATE VIEW secret AS SELECT 1 AS one;
GRANT SELECT ON private.secret TO PUBLIC;
SELECT run('TABLE private.secret');
SET ROLE regress_runner;
SELECT run('TABLE private.secret');
RESET ROLE;
DROP OWNED BY regress_runner;
DROP ROLE regress_runner;

-- A kept plan follows DDL and the search path, down to its parameters' types.
CREATE SCHEMA tenant;
CREATE TABLE things (v int);
\set add 'INSERT INTO things VALUES ($1) RETURNING *'
SET search_path = tenant, public;
SELECT run(:'add', '["01"]');
ALTER TABLE things ALTER v TYPE text, ADD w int DEFAULT 2;
SELECT run(:'add', '["01"]');
CREATE TABLE tenant.things (hides numeric);
SELECT run(:'add', '["1.50"]');
SET search_path = public;
SELECT run(:'add', '["one"]');

-- A time in the statement's text is read anew each time.
SET timezone = 'UTC';
SELECT run($$SELECT extract(epoch FROM ('{2027-01-01}'::timestamptz[])[1])::bigint AS at$$);
SET timezone = 'Asia/Tokyo';
SELECT run($$SELECT extract(epoch FROM ('{2027-01-01}'::timestamptz[])[1])::bigint AS at$$);
SELECT run($$SELECT 'now'::timestamptz = now() AS current$$);
SELECT run($$SELECT 'now'::timestamptz = now() AS current$$);

-- The cache is bounded, and a plan in use outlives the calls that it makes.
SELECT run('SELECT count(run(''SELECT '' || n)) FROM generate_series(1, 1000) n');
SELECT count(*) BETWEEN 100 AND 128 AS bounded
FROM pg_backend_memory_contexts WHERE name = 'CachedPlanSource' AND ident ~ '^SELECT \d+$';

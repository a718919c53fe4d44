--
-- Named locks, in one session
--
\set SHOW_CONTEXT never
CREATE VIEW advisory AS
SELECT count(*) AS held FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();

-- The id is the start of the name's SHA-256, for ever.
SELECT name, idem.lock_id(name),
       idem.lock_id(name) = ('x' || left(encode(sha256(convert_to(name, 'UTF8')), 'hex'), 16))::bit(64)::bigint AS sha256
FROM unnest(ARRAY['abc', 'plumless', 'buckeroo']) AS name;
SELECT idem.lock_id(U&'\9375') = ('x' || left(idem.fingerprint(U&'\9375'), 16))::bit(64)::bigint AS utf8;

-- A lock can be taken again in any mode, follows savepoints, and ends with the transaction.
BEGIN;
SELECT idem.lock('a'), idem.try_lock('a'), idem.lock('a', shared => true), idem.lock('a', slots => 2);
SELECT pid = pg_backend_pid() AS mine, granted, shared, waiting_since FROM idem.lock_holders('a');
SAVEPOINT s;
SELECT idem.lock('b'), idem.lock('c', slots => 2), idem.lock('c', slots => 2), idem.lock('c', slots => 2);
SELECT granted, shared FROM idem.lock_holders('c');
ROLLBACK TO s;
SELECT name, (SELECT count(*) FROM idem.lock_holders(name)) FROM unnest('{a,b,c}'::text[]) AS name;
SELECT pg_current_xact_id_if_assigned() AS xid;
COMMIT;
TABLE advisory;

BEGIN READ ONLY;
SELECT idem.lock_all('{b,a,b}'), idem.lock_all('{}');
TABLE advisory;
SELECT idem.lock_all(array_agg(n::text)) FROM generate_series(1, 1000) AS n;
TABLE advisory;
COMMIT;

-- Where it would guard nothing.
SELECT idem.lock('a');
\set VERBOSITY sqlstate
SELECT idem.try_lock('a');
SELECT * FROM idem.lock_all('{a}');
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT idem.lock('a');
ROLLBACK;
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT idem.lock_all('{a}');
ROLLBACK;

-- Correct uses.
DO $$ BEGIN PERFORM idem.lock('a'); END $$;
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT idem.lock('a');
COMMIT;

-- Bad arguments.
SELECT idem.lock(NULL);
SELECT idem.lock('');
SELECT idem.lock(repeat('n', 256));
SELECT idem.lock('a', NULL);
SELECT idem.lock('a', '-1 s');
SELECT idem.try_lock('a', slots => 0);
SELECT idem.try_lock('a', slots => NULL);
SELECT idem.try_lock('a', shared => NULL);
SELECT idem.try_lock('a', slots => 2, shared => true);
SELECT idem.lock_all(NULL);
SELECT idem.lock_all('{a,NULL}');
SELECT idem.lock_all('{a,""}');
SELECT idem.lock_all(array_agg(n::text)) FROM generate_series(1, 1001) AS n;
SELECT idem.lock_id(NULL);
SELECT * FROM idem.lock_holders(NULL);

--
-- once()
--
\set SHOW_CONTEXT never
CREATE TABLE handled (event text);

-- A handler that fails has not handled the event.
BEGIN;
SELECT idem.once('webhook', 'e1');
ROLLBACK;
BEGIN;
SELECT idem.once('webhook', 'e1');
COMMIT;

-- A duplicate writes nothing, and leaves the transaction usable.
BEGIN;
SELECT idem.once('webhook', 'e1'), pg_current_xact_id_if_assigned() AS xid;
SELECT idem.once('other', 'e1') AS other_scope, idem.once('other', 'e1') AS again;
SAVEPOINT s;
SELECT idem.once('webhook', 'e2');
ROLLBACK TO s;
SELECT idem.once('webhook', 'e2');
SELECT outcome AS keys_of_its_own FROM idem.peek('webhook', 'e1');
COMMIT;

-- An expired key is new, and starts another ttl.
BEGIN;
SELECT idem.once('webhook', 'e3', '1 us'), pg_sleep(0.001), idem.once('webhook', 'e3'), idem.once('webhook', 'e3');
SELECT round(extract(epoch FROM keep_until - now()) / 86400) AS days FROM idem.once_store WHERE key = 'e3';
COMMIT;

BEGIN READ ONLY;
SELECT idem.once('webhook', 'e1');
SELECT idem.once('webhook', 'e4');
ROLLBACK;

-- By itself in autocommit it would use the key up before the work is done.
SELECT idem.once('webhook', 'e4');
\echo :LAST_ERROR_SQLSTATE
\set VERBOSITY terse
SELECT * FROM idem.once('webhook', 'e4');
SELECT NOT idem.once('webhook', gen_random_uuid()::text) AS duplicate LIMIT 1;
SELECT 1 WHERE idem.once('webhook', 'e4');
PREPARE alone(text) AS SELECT idem.once('webhook', $1);
EXECUTE alone('e4');

-- Every use that can do the work in the same transaction is allowed.
CREATE FUNCTION handle(event text) RETURNS text LANGUAGE sql AS 'INSERT INTO handled VALUES (event) RETURNING event';
CREATE FUNCTION handle_once(event text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN CASE WHEN idem.once('webhook', event) THEN handle(event) END;
END
$$;
INSERT INTO handled SELECT 'e4' WHERE idem.once('webhook', 'e4');
WITH first AS (INSERT INTO handled SELECT 'e5' WHERE idem.once('webhook', 'e5') RETURNING event) TABLE first;
SELECT handle('e6') WHERE idem.once('webhook', 'e6');
SELECT handle_once('e7');
DO $$
DECLARE
    first boolean;
BEGIN
    FOR first IN SELECT idem.once('webhook', 'e8') LOOP
        PERFORM handle('e8') WHERE first;
    END LOOP;
END
$$;
\set SHOW_ALL_RESULTS off
SELECT idem.once('webhook', 'e9') \; SELECT handle('e9');
SELECT string_agg(event, ' ' ORDER BY event) FROM handled;

-- In bulk it takes no locks.
BEGIN;
SELECT count(*) FROM generate_series(1, 30000) n WHERE idem.once('bulk', (n % 20000)::text);
SELECT count(*) < 20 AS few_locks FROM pg_locks WHERE pid = pg_backend_pid();
ROLLBACK;

-- After a streak of new keys a transaction inserts without a lookup, with the same results.
BEGIN;
SELECT idem.once('streak', 'live'), idem.once('streak', 'expired', '1 us');
COMMIT;
BEGIN;
SELECT count(*) FILTER (WHERE idem.once('streak', n::text)) FROM generate_series(1, 20) n;
SELECT idem.once('streak', 'expired'), idem.once('streak', 'live');
SELECT count(*) FILTER (WHERE idem.once('streak', n::text)) FROM generate_series(21, 40) n;
SELECT idem.once('streak', '40');
COMMIT;

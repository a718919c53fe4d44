--
-- Idempotency keys without a lease
--
\set SHOW_CONTEXT never
\pset null '(null)'

-- The first request is new; its duplicates get the stored answer.
BEGIN;
SELECT outcome, status, response, headers, retry_after,
       attempt BETWEEN extract(epoch FROM now()) * 1e6 AND 2^53 AS attempt_from_clock
FROM idem.claim('charge', 'k1', 'body');
SELECT * FROM idem.claim('charge', 'k1', 'body', wait => '1 hour');
SELECT * FROM idem.claim('charge', 'k1', 'other body');
SELECT * FROM idem.peek('charge', 'k1');
SELECT idem.complete('charge', 'k1', 'created', 201, '{"Location": "/charges/1"}');
SELECT * FROM idem.claim('charge', 'k1', 'body');
COMMIT;
SELECT * FROM idem.claim('charge', 'k1', 'body');
SELECT * FROM idem.claim('charge', 'k1', 'other body');
SELECT * FROM idem.claim('charge', 'k1', NULL);
SELECT * FROM idem.peek('charge', 'k1');
SELECT * FROM idem.peek('charge', 'no such key');
SELECT scope, key, outcome, status, response, round(extract(epoch FROM expires_at - now()) / 3600) AS hours
FROM idem.keys;

-- A replay writes nothing, so it works in a read-only transaction.  A miss does not.
BEGIN;
SELECT outcome FROM idem.claim('charge', 'k1', 'body');
SELECT pg_current_xact_id_if_assigned() AS xid,
       (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()) AS locks;
COMMIT;
BEGIN READ ONLY;
SELECT outcome FROM idem.claim('charge', 'k1', 'body');
SELECT outcome FROM idem.claim('charge', 'k2', 'body');
ROLLBACK;

-- A claim must be finished in its transaction, and only once.
SELECT outcome FROM idem.claim('charge', 'k2', 'body');
\echo :LAST_ERROR_SQLSTATE
BEGIN;
SELECT outcome FROM idem.claim('charge', 'k2', 'body');
COMMIT;
SELECT idem.complete('charge', 'k2', 'never claimed');
\echo :LAST_ERROR_SQLSTATE
SELECT idem.complete('charge', 'k1', 'again');
SELECT idem.abandon('charge', 'k1');
SELECT response FROM idem.peek('charge', 'k1');

-- After abandon, any request is new.
BEGIN;
SELECT outcome FROM idem.claim('charge', 'k2', 'body');
SELECT idem.abandon('charge', 'k2');
SELECT outcome FROM idem.claim('charge', 'k2', 'other body');
SELECT idem.abandon('charge', 'k2');
COMMIT;
SELECT outcome FROM idem.peek('charge', 'k2');

-- A claim is undone with its savepoint.
BEGIN;
SAVEPOINT s;
SELECT outcome FROM idem.claim('charge', 'k3', 'body');
ROLLBACK TO s;
SELECT count(*) AS locks FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
COMMIT;

-- So is its end, which leaves the claim open.
BEGIN;
SELECT outcome FROM idem.claim('charge', 'k3', 'body');
SAVEPOINT s;
SELECT idem.complete('charge', 'k3', 'undone');
ROLLBACK TO s;
SELECT outcome FROM idem.peek('charge', 'k3');
SELECT idem.abandon('charge', 'k3');
SELECT outcome FROM idem.claim('charge', 'k3', 'second claim');
ROLLBACK TO s;
COMMIT;

-- A claim outlives a savepoint that is released, and follows the one around it.
BEGIN;
SAVEPOINT outer_one;
SAVEPOINT inner_one;
SELECT outcome FROM idem.claim('charge', 'k3', 'body');
RELEASE inner_one;
ROLLBACK TO outer_one;
SAVEPOINT inner_one;
SELECT outcome FROM idem.claim('charge', 'k3', 'body');
RELEASE outer_one;
SAVEPOINT s;
SELECT idem.complete('charge', 'k3', 'kept');
COMMIT;
SELECT response FROM idem.peek('charge', 'k3');

-- Exception blocks are savepoints too.
DO $$
BEGIN
    PERFORM idem.claim('charge', 'k4', 'body');
    BEGIN
        PERFORM idem.complete('charge', 'k4', 'paid');
        RAISE 'card declined';
    EXCEPTION WHEN raise_exception THEN
        PERFORM idem.complete('charge', 'k4', SQLERRM, 402);
    END;
END
$$;
SELECT status, response FROM idem.peek('charge', 'k4');

-- The ttl counts from completion, and an expired key is free for any request.
BEGIN;
SELECT attempt AS first_attempt FROM idem.claim('charge', 'k5', 'body', ttl => '50 ms') \gset
SELECT pg_sleep(0.1), clock_timestamp() AS before \gset
SELECT idem.complete('charge', 'k5', 'first');
SELECT keep_until >= :'before'::timestamptz + '50 ms' AS from_completion FROM idem.key_store WHERE key = 'k5';
SELECT pg_sleep(0.06);
SELECT outcome FROM idem.peek('charge', 'k5');
SELECT count(*) FROM idem.keys WHERE key = 'k5';
SELECT outcome, response, attempt > :first_attempt AS grew FROM idem.claim('charge', 'k5', 'other body');
SELECT idem.complete('charge', 'k5', 'second');
COMMIT;
SELECT outcome, response FROM idem.claim('charge', 'k5', 'other body');

-- Open claims are capped.
BEGIN;
SELECT count(*) FROM generate_series(1, 1000) n, idem.claim('open', n::text, NULL) WHERE outcome = 'new';
SELECT outcome FROM idem.claim('open', 'one more', NULL);
\echo :LAST_ERROR_SQLSTATE
ROLLBACK;

-- Finished and leased ones are not, at any depth, and they do not keep their locks.
BEGIN;
DO $$
BEGIN
    FOR n IN 1..1500 LOOP
        PERFORM idem.claim('flat', n::text, NULL), idem.complete('flat', n::text, 'ok');
        PERFORM idem.claim('leased', n::text, NULL, lease => '1 hour', in_transaction => true);
        BEGIN
            BEGIN
                PERFORM idem.claim('deep', n::text, NULL);
            EXCEPTION WHEN raise_exception THEN
            END;
            BEGIN
                PERFORM idem.complete('deep', n::text, 'ok');
            EXCEPTION WHEN raise_exception THEN
            END;
        EXCEPTION WHEN raise_exception THEN
        END;
    END LOOP;
END
$$;
SELECT count(*) AS locks FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
SELECT scope, outcome, count(*) FROM idem.keys WHERE scope <> 'charge' GROUP BY 1, 2 ORDER BY 1;
ROLLBACK;

-- A key stays text in a message.
SELECT idem.complete('a "scope"', E'line\nERROR:  forged', NULL);

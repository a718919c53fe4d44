--
-- What guards an outside call must commit by itself
--
\set SHOW_CONTEXT never
SELECT count(*) FROM idem.claim('s', 'doubtful', NULL, lease => '1 us');
SELECT outcome FROM idem.run('s', 'done', 'SELECT');
SELECT attempt FROM idem.claim('s', 'leased', NULL, lease => '1 hour') \gset
SELECT idem.acquire_lease('held', '1 hour') AS fence \gset

\set ON_ERROR_ROLLBACK on
BEGIN;
SELECT outcome FROM idem.claim('s', 'fresh', NULL, lease => '1 hour');
\set VERBOSITY sqlstate

-- Whatever the outcome would be.
SELECT outcome FROM idem.claim('s', 'done', NULL, lease => '1 hour');
SELECT outcome FROM idem.claim('s', 'leased', NULL, lease => '1 hour');
SELECT key FROM idem.recover('s');
SELECT key FROM idem.recover('empty');
SELECT idem.acquire_lease('free', '1 hour');
SELECT idem.acquire_lease('held', '1 hour');

-- A function does not hide the block.
DO $$ BEGIN PERFORM idem.acquire_lease('free', '1 hour'); END $$;
DO $$ BEGIN PERFORM idem.acquire_lease('free', '1 hour'); EXCEPTION WHEN division_by_zero THEN END $$;

-- What follows the outside call is never refused.
SELECT idem.checkpoint('s', 'leased', :attempt, 'sent'), idem.complete('s', 'leased', 'ok', attempt => :attempt),
       idem.renew_lease('held', :fence, '1 hour'), idem.release_lease('held', :fence);

-- The caller's promise, and tests that run in one transaction.
SELECT outcome FROM idem.claim('s', 'fresh', NULL, lease => '1 hour', in_transaction => true);
SELECT key FROM idem.recover('s', in_transaction => true);
SELECT idem.acquire_lease('free', '1 hour', in_transaction => true) > 0 AS got;
SET LOCAL idem.testing = on;
SELECT idem.acquire_lease('tested', '1 hour') > 0 AS got;
ROLLBACK;

-- An EXCEPTION clause in autocommit is no transaction block.
DO $$ BEGIN PERFORM idem.acquire_lease('free', '1 hour'); EXCEPTION WHEN division_by_zero THEN END $$;
SELECT name FROM idem.leases ORDER BY 1;

-- A worker says which keys it can finish.
\set VERBOSITY default
SELECT key FROM idem.recover();
SELECT key FROM idem.recover(scope_prefix => '');

--
-- Leases, in one session
--
\set SHOW_CONTEXT never

SET idem.testing = on;  -- own_commit.sql tests without it
SELECT idem.acquire_lease('bank', '1 hour', holder => 'worker 1') AS a \gset
SELECT name, slot, fence = :a AS fence, holder, expires_at - acquired_at = '1 hour' AS ttl FROM idem.leases;
SELECT abs(:a / 1e6 - extract(epoch FROM now())) < 60 AS from_the_clock;

-- A refusal writes and holds nothing, also after a wait.
BEGIN;
SELECT idem.acquire_lease('bank', '1 hour') AS at_once, idem.acquire_lease('bank', '1 hour', '20 ms') AS waited,
       idem.release_lease('bank', :a + 1) AS wrong_fence, idem.renew_lease('Bank', :a, '1 s') AS wrong_name;
SELECT pg_current_xact_id_if_assigned() AS xid, count(*) AS locks
FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
COMMIT;

-- A renewal counts from now, and a rollback undoes a release.
SELECT idem.renew_lease('bank', :a, '2 hours'), idem.check_lease('bank', :a);
SELECT round(extract(epoch FROM expires_at - now()) / 3600) AS hours FROM idem.leases;
BEGIN;
SELECT idem.release_lease('bank', :a);
ROLLBACK;
SELECT idem.release_lease('bank', :a), idem.release_lease('bank', :a) AS again, idem.renew_lease('bank', :a, '1 s');

-- An expired lease is lost, with or without a successor, whom it cannot touch.
SELECT idem.acquire_lease('bank', '1 us') AS b \gset
SELECT idem.renew_lease('bank', :b, '1 hour'), idem.release_lease('bank', :b), count(*) AS held FROM idem.leases;
SELECT idem.acquire_lease('bank', '1 hour') AS c \gset
SELECT idem.renew_lease('bank', :b, '1 us'), idem.release_lease('bank', :b), idem.check_lease('bank', :c);
SELECT :a < :b AND :b < :c AS fences_grow;
\set VERBOSITY terse
SELECT idem.check_lease('bank', :b);
\echo :LAST_ERROR_SQLSTATE

-- A waiter gets its whole ttl.
SELECT idem.renew_lease('bank', :c, '200 ms');
SELECT expires_at AS free_at FROM idem.lease_store \gset
SELECT idem.acquire_lease('bank', '100 ms', wait => '1 minute') > :c AS acquired;
SELECT expires_at >= :'free_at'::timestamptz + '100 ms' AS whole_ttl FROM idem.lease_store;

-- Each caller comes in while fewer than its own slots are held, whichever those are.
SELECT idem.acquire_lease('pool', '1 hour', slots => 3) AS a, idem.acquire_lease('pool', '1 hour', slots => 3) AS b,
       idem.acquire_lease('pool', '1 hour', slots => 3) AS c \gset
SELECT :a < :b AND :b < :c AS fences_grow, idem.acquire_lease('pool', '1 hour', slots => 3) AS fourth;
SELECT idem.release_lease('pool', :a), idem.acquire_lease('pool', '1 hour', slots => 2) AS third_of_two;
SELECT idem.release_lease('pool', :b), idem.acquire_lease('pool', '1 hour') AS second_of_one;
SELECT idem.acquire_lease('pool', '1 hour', slots => 2) > :c AS second_of_two, idem.check_lease('pool', :c);

-- Clean-up takes a slot that has long been free, and leaves a hole that does no harm.
UPDATE idem.lease_store SET keep_until = now() WHERE name = 'pool' AND slot = 1;
SELECT idem.purge();
SELECT idem.renew_lease('pool', :c, '1 hour'), idem.acquire_lease('pool', '1 hour', slots => 3) > :c AS after_purge;
SELECT slot FROM idem.leases WHERE name = 'pool' ORDER BY fence;

-- A restored fence may be ahead of the clock.  It counts for every slot.
UPDATE idem.lease_store SET fence = 8000000000000000 WHERE name = 'pool' AND slot = 2;
SELECT idem.acquire_lease('pool', '1 hour', slots => 5) AS a, idem.acquire_lease('pool', '1 hour', slots => 5) AS b \gset
SELECT :a > 8000000000000000 AS ahead, :b - :a AS step;

-- A transaction may take more leases than the lock table could hold.
BEGIN;
SELECT count(idem.acquire_lease(n::text, '1 hour')) FROM generate_series(1, 2000) AS n;
SELECT count(*) < 50 AS few_locks FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
ROLLBACK;

\set VERBOSITY sqlstate
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT idem.acquire_lease('other', '1 hour') > 0 AS without_wait;
SELECT idem.acquire_lease('another', '1 hour', '1 s');
ROLLBACK;
SET default_transaction_read_only = on;
SELECT idem.acquire_lease('pool', '1 hour');
SELECT idem.release_lease('pool', 1);
SELECT idem.check_lease('pool', 1);
RESET default_transaction_read_only;

-- Bad arguments.
SELECT idem.acquire_lease(NULL, '1 s');
SELECT idem.acquire_lease('', '1 s');
SELECT idem.acquire_lease(repeat('n', 256), '1 s');
SELECT idem.acquire_lease('a', NULL);
SELECT idem.acquire_lease('a', '0');
SELECT idem.acquire_lease('a', '1 s', '-1 s');
SELECT idem.acquire_lease('a', '1 s', slots => 0);
SELECT idem.acquire_lease('a', '1 s', slots => 1001);
SELECT idem.acquire_lease('a', '1 s', holder => repeat('h', 256));
SELECT idem.renew_lease('a', 1, '0');
SELECT idem.renew_lease('a', NULL, '1 s');
SELECT idem.release_lease('a', NULL);
SELECT idem.check_lease('a', NULL);

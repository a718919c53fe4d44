--
-- Idempotency keys with a lease
--
\set VERBOSITY terse
\pset null '(null)'

-- A leased claim outlives its transaction, and its owner is known by the attempt.
SELECT attempt FROM idem.claim('pay', 'k1', 'body', lease => '1 hour', state => '{"amount": 5}') \gset
SELECT outcome, status, attempt, retry_after BETWEEN 3500 AND 3600 AS until_lease_ends
FROM idem.claim('pay', 'k1', 'body', wait => '30 ms');
SELECT outcome FROM idem.claim('pay', 'k1', 'other body');
SELECT count(*) FROM idem.recover('pay', 'k1');
SELECT idem.complete('pay', 'k1', 'no attempt');
SELECT idem.complete('pay', 'k1', 'wrong attempt', attempt => :attempt + 1);
SELECT idem.checkpoint('pay', 'k1', :attempt, 'sent');
SELECT outcome, step, state, tries FROM idem.keys;
SELECT idem.complete('pay', 'k1', 'paid', attempt => :attempt);
SELECT outcome, response, step, state, lease_until FROM idem.keys;
SELECT idem.complete('pay', 'k1', 'twice', attempt => :attempt);
SELECT idem.checkpoint('pay', 'k1', :attempt, 'late');

-- When the lease runs out the key is in doubt, whatever its ttl.  The owner may still finish.
SELECT attempt FROM idem.claim('pay', 'k2', 'body', ttl => '1 us', lease => '1 us') \gset
SELECT idem.purge();
SELECT * FROM idem.claim('pay', 'k2', 'body', wait => '1 hour');
SELECT * FROM idem.peek('pay', 'k2');
SELECT scope, key, tries FROM idem.in_doubt;
SELECT idem.complete('pay', 'k2', 'late', attempt => :attempt);
SELECT outcome FROM idem.peek('pay', 'k2');

-- Once someone has taken over, the old owner can do nothing.
SELECT attempt AS old FROM idem.claim('pay', 'k3', 'body', lease => '1 hour') \gset
SELECT idem.checkpoint('pay', 'k3', :old, 'sent', '{"reference": "r3"}', lease => '1 us');
SELECT * FROM idem.recover('pay', 'k3') \gset new_
SELECT :'new_key' AS key, :new_attempt > :old AS grew, :'new_step' AS step, :'new_state' AS state, :new_tries AS tries;
SELECT idem.complete('pay', 'k3', 'stale', attempt => :old);
\echo :LAST_ERROR_SQLSTATE
SELECT idem.abandon('pay', 'k3', :old, forget => true);
SELECT idem.checkpoint('pay', 'k3', :old, 'stale');
SELECT outcome, attempt = :new_attempt AS untouched, step FROM idem.keys WHERE key = 'k3';

-- After a step, abandoning leaves the key in doubt and owned by nobody, unless told to forget.
SELECT idem.abandon('pay', 'k3', :new_attempt);
SELECT outcome FROM idem.claim('pay', 'k3', 'body');
SELECT idem.complete('pay', 'k3', 'gave up', attempt => :new_attempt);
SELECT idem.abandon(scope, key, attempt, forget => true) FROM idem.recover(scope_prefix => '');
SELECT attempt FROM idem.claim('pay', 'k3', 'other body', lease => '1 hour') \gset
SELECT idem.checkpoint('pay', 'k3', :attempt, NULL, lease => '1 minute');
SELECT step, state, tries, lease_until < now() + '2 minutes' AS moved FROM idem.keys WHERE key = 'k3';
SELECT idem.abandon('pay', 'k3', :attempt);
SELECT outcome FROM idem.peek('pay', 'k3');

-- An attempt grows even if the clock steps back.
UPDATE idem.key_store SET attempt = 8000000000000000 WHERE key = 'k3';
SELECT attempt FROM idem.claim('pay', 'k3', 'body', lease => '1 us');
SELECT attempt FROM idem.recover(scope_prefix => '');

-- recover() takes the oldest first, within a scope or a prefix that is no pattern.
SELECT count(*)
FROM (VALUES ('a_1', 'z'), ('b', 'y'), ('a_2', 'x'), ('ax1', 'w'), ('a_1', 'v')) AS k (scope, key),
     idem.claim(scope, key, NULL, lease => '1 us');
SELECT scope, key FROM idem.recover('a_1', 'z', scope_prefix => 'b');
SELECT scope, key FROM idem.recover(scope_prefix => 'a_', max_count => 2);
SELECT scope, key FROM idem.recover('a_1', max_count => 10);
SELECT scope, key FROM idem.recover(scope_prefix => '', max_count => 10);
SELECT count(*) FROM idem.in_doubt;

-- A lease that never committed guarded nothing.
BEGIN;
SELECT attempt FROM idem.claim('pay', 'k4', 'body', lease => '1 hour', in_transaction => true) \gset
SELECT outcome FROM idem.claim('pay', 'k4', 'body', wait => '1 hour');
SELECT idem.complete('pay', 'k4', 'paid', attempt => :attempt);
COMMIT;

-- A claim without a lease has no steps.
SELECT idem.checkpoint('pay', 'k5', attempt, 'sent') FROM idem.claim('pay', 'k5', 'body');

BEGIN READ ONLY;
SELECT * FROM idem.recover(scope_prefix => '');
ROLLBACK;

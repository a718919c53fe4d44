\set VERBOSITY sqlstate
\pset null -
\pset format unaligned
\pset tuples_only on

-- A batch reports the messages that it has lost, and finishes the others.
SELECT count(*) FROM idem.enqueue_all('q', '{a, b, c, d}', '{1, 2, 3, 4}');
CREATE TABLE leases AS SELECT key, attempt FROM idem.dequeue('q', '1 us', 4);
SELECT array_agg(key) AS keys, array_agg(attempt) AS attempts FROM leases \gset
SELECT key FROM idem.dequeue('q', '1 hour');
SELECT idem.ack('q', key, attempt) FROM leases WHERE key = 'c';
SELECT key, attempt IN (SELECT attempt FROM leases) FROM idem.try_extend_all('q', :'keys', :'attempts', '1 day');
SELECT key FROM idem.messages WHERE lease_until > now() + interval '2 hours' ORDER BY key;
SELECT count(*) FROM idem.try_extend_all('q', :'keys', :'attempts', '1 us');   -- shortens no lease
SELECT key FROM idem.messages WHERE lease_until > now() + interval '2 hours' ORDER BY key;
SELECT key FROM idem.try_ack_all('q', :'keys', :'attempts', '{10, 20, 30, 40}');
SELECT key, state, result FROM idem.messages ORDER BY key;
SELECT key FROM idem.try_ack_all('q', '{unknown}', '{1}');
SELECT key FROM idem.try_ack_all('q', '{a}', '{NULL}');
SELECT key FROM idem.try_extend_all('q', '{a, b}', '{1}', '1 day');

-- Each way to die is delivered, and a failed handler is retried after the lease.
SELECT count(*) FROM idem.enqueue_all('dead', '{declined, exhausted, expired}', '{1, 2, 3}', max_tries => 1);
SELECT idem.nack('dead', key, attempt, 'declined', in_doubt => false, dead => true) FROM idem.dequeue('dead');
SELECT idem.nack('dead', key, attempt, 'timeout') FROM idem.dequeue('dead');
SELECT key FROM idem.dequeue('dead', '1 us');
SELECT key FROM idem.dequeue('dead');
SELECT key, payload, tries, in_doubt, error FROM idem.dequeue_dead('dead', '1 us', 10);
CREATE TABLE deaths AS SELECT key, attempt FROM idem.dequeue_dead('dead', '1 us', 10);
BEGIN;
SELECT idem.ack_dead('dead', key, attempt) FROM deaths WHERE key = 'declined';
ROLLBACK;
SELECT idem.ack_dead('dead', key, attempt + 1) FROM deaths WHERE key = 'declined';
SELECT idem.ack_dead('dead', key, attempt) FROM deaths WHERE key = 'declined';
SELECT idem.ack_dead('dead', key, attempt) FROM deaths WHERE key = 'declined';
SELECT state FROM idem.result('dead', 'declined');

-- A message that was requeued or resolved first is not dead, so there is nothing to handle.
SELECT idem.requeue('dead', 'exhausted'), idem.resolve('dead', 'expired');
SELECT idem.ack_dead('dead', key, attempt) FROM deaths WHERE key = 'exhausted';
SELECT count(*) FROM idem.dequeue_dead('dead');

-- After a second death, only the message whose first death went unhandled is delivered.
SELECT idem.requeue('dead', 'declined');
SELECT key, idem.nack('dead', key, attempt) FROM idem.dequeue('dead', max_count => 10);
SELECT key FROM idem.dequeue_dead('dead', '1 hour', 10);
SELECT count(*) FROM idem.dequeue_dead('dead');

-- The packages' workers wait only as long as the session's settings allow.
SELECT extract(epoch FROM idem._limit_wait('1 hour'))::int;
BEGIN;
SET LOCAL statement_timeout = '10min';
SELECT extract(epoch FROM idem._limit_wait('1 hour'))::int;
COMMIT;
BEGIN ISOLATION LEVEL SERIALIZABLE;
SELECT extract(epoch FROM idem._limit_wait('1 hour'))::int;
COMMIT;

-- Messages that share a run_at are delivered in the order in which they were enqueued.
SELECT count(idem.enqueue('ties', n::text, to_jsonb(n), run_at => '2020-01-01')) FROM generate_series(1, 300) n;
CREATE TABLE deliveries (position serial, number int);
DO $$
BEGIN
    FOR i IN 1..50 LOOP
        BEGIN
            PERFORM idem.dequeue('ties', '1 hour', 3, in_transaction => true);
            RAISE division_by_zero;
        EXCEPTION WHEN division_by_zero THEN NULL;
        END;
        INSERT INTO deliveries (number)
        SELECT payload::int FROM idem.dequeue('ties', '1 hour', 7, in_transaction => true);
    END LOOP;
END
$$;
SELECT count(*), bool_and(position = number) FROM deliveries;

-- The rollback of a savepoint restores the first message of a lane.
SELECT count(idem.enqueue('lane', n::text, '0', 'l')) FROM generate_series(1, 6) n;
BEGIN;
SELECT idem.cancel('lane', '1');
SAVEPOINT before_cancel;
SELECT idem.cancel('lane', '2'), idem.cancel('lane', '3'), idem.cancel('lane', '4');
ROLLBACK TO before_cancel;
SELECT key FROM idem.dequeue('lane', max_count => 10, in_transaction => true);
ROLLBACK;
SELECT key FROM idem.dequeue('lane', max_count => 10);

\set VERBOSITY sqlstate
\pset null -
\pset format unaligned

-- Dequeues, and remembers each attempt for attempt(key).
CREATE TABLE delivery (key text, attempt bigint);
CREATE FUNCTION take(queue text, n int = 100, lease interval = '1 hour')
RETURNS TABLE (key text, lane text, tries int, in_doubt boolean) LANGUAGE sql AS $$
    WITH d AS (SELECT * FROM idem.dequeue(queue, lease, n, in_transaction => true)),
         noted AS (INSERT INTO delivery SELECT key, attempt FROM d)
    SELECT key, lane, tries, in_doubt FROM d $$;
CREATE FUNCTION attempt(text) RETURNS bigint LANGUAGE sql AS
    'SELECT max(attempt) FROM delivery WHERE key = $1';

-- A key is enqueued once.  Payloads are compared by value.
SELECT * FROM idem.enqueue('mail', 'a', '{"to": "x", "n": 1}');
SELECT * FROM idem.enqueue('mail', 'a', '{"n": 1.0, "to": "x"}');
SELECT * FROM idem.enqueue('mail', 'a', '{"to": "y"}');
SELECT * FROM idem.enqueue('mail', 'a', NULL);
SELECT * FROM idem.enqueue('other', 'a', NULL);
SELECT * FROM idem.enqueue('other', 'a', NULL);
SELECT key, payload, lane, attempt < 2 ^ 53 AS safe, tries, in_doubt FROM idem.dequeue('other');
BEGIN;
SELECT * FROM idem.enqueue('mail', 'rolled back', '1');
ROLLBACK;
SELECT * FROM idem.result('mail', 'rolled back');

-- From waiting to done.  Only the running attempt may finish it, and only once.
SELECT idem.ack('mail', 'a', 0);
SELECT * FROM take('mail');
SELECT * FROM take('mail');
SELECT * FROM idem.result('mail', 'a');
SELECT idem.ack('mail', 'a', attempt('a') + 1);
SELECT idem.ack('mail', 'a', attempt('a'), '{"id": 7}');
SELECT idem.ack('mail', 'a', attempt('a'));
SELECT idem.nack('mail', 'a', attempt('a'));
SELECT idem.extend('mail', 'a', attempt('a'), '1 hour');
SELECT idem.ack('mail', 'unknown', 1);
SELECT * FROM idem.result('mail', 'a');
SELECT * FROM idem.enqueue('mail', 'a', '{"to": "x", "n": 1}');
SELECT * FROM idem.enqueue('mail', 'a', '2');

-- The ttl counts from the ack.
SELECT * FROM idem.enqueue('ttl', 't', '1', ttl => '1 ms'), pg_sleep(0.01);
SELECT * FROM idem.enqueue('ttl', 't', '1');
SELECT idem.ack('ttl', key, attempt(key)) FROM take('ttl');
SELECT pg_sleep(0.01);
SELECT * FROM idem.result('ttl', 't');
SELECT count(*) FROM idem.messages WHERE queue = 'ttl';
SELECT * FROM idem.enqueue('ttl', 't', '2');
SELECT payload, tries, attempt > attempt('t') AS grows FROM idem.dequeue('ttl');

-- Oldest first, and nothing before its delay.
SELECT * FROM idem.enqueue('order', 'later', '0', delay => '1 hour');
SELECT count(idem.enqueue('order', (10 - i)::text, '0')) FROM generate_series(1, 9) i;
SELECT string_agg(key, ' ') FROM take('order', 2);
SELECT string_agg(key, ' ') FROM take('order');
SELECT * FROM idem.enqueue('order', 'soon', '0', delay => '50 ms');
SELECT key FROM idem.dequeue('order', wait => '3 minutes');
SELECT key FROM idem.dequeue('order', wait => '30 ms');

-- A lease runs out: the message returns in doubt, and stays so until its ack.
SELECT * FROM idem.enqueue('bank', 'p', '0');
SELECT * FROM take('bank', lease => '1 microsecond');
SELECT attempt('p') AS first \gset
SELECT * FROM take('bank');
SELECT idem.ack('bank', 'p', :first);
SELECT idem.nack('bank', 'p', attempt('p'), 'no answer', '0');
SELECT * FROM idem.result('bank', 'p');
SELECT * FROM take('bank', lease => '1 microsecond');
-- A late worker may go on until another takes over.
SELECT idem.extend('bank', 'p', attempt('p'), '1 hour');
SELECT * FROM take('bank');
SELECT idem.ack('bank', 'p', attempt('p'));
SELECT state, in_doubt, error FROM idem.messages WHERE queue = 'bank';
SELECT * FROM idem.enqueue('bank', 'q', '0');
SELECT idem.nack('bank', key, attempt(key), delay => '0', in_doubt => false) FROM take('bank');
-- A nack adds doubt unless the worker says otherwise, and no later one takes it away.
SELECT in_doubt, idem.nack('bank', key, attempt(key), 'timeout', '0') FROM take('bank');
SELECT in_doubt, idem.nack('bank', key, attempt(key), delay => '0', in_doubt => false) FROM take('bank');
SELECT * FROM take('bank');

-- The back-off is in the upper half of a span that doubles from a second to an hour.
CREATE FUNCTION backoff(n int, span interval) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    q text := 'backoff ' || n;
    started timestamptz;
BEGIN
    PERFORM idem.enqueue(q, 'b', '0', max_tries => 100);
    FOR i IN 1..n LOOP
        started := clock_timestamp();
        PERFORM idem.nack(q, key, attempt, delay => CASE WHEN i < n THEN interval '0' END)
        FROM idem.dequeue(q);
    END LOOP;
    RETURN (SELECT run_at BETWEEN started + span / 2 AND clock_timestamp() + span FROM idem.messages WHERE queue = q);
END $$;
SELECT n, span, backoff(n, span)
FROM unnest('{1, 2, 3, 12, 13, 70}'::int[], '{1 s, 2 s, 4 s, 2048 s, 1 h, 1 h}'::interval[]) AS t (n, span);

-- Messages that fail together come back apart, and in another order.
SELECT count(idem.enqueue('jitter', i::text, '0')) FROM generate_series(1, 200) i;
SELECT count(idem.nack('jitter', key, attempt)) FROM idem.dequeue('jitter', max_count => 200);
SELECT max(run_at) - min(run_at) > '400 ms' AS apart, count(*) FILTER (WHERE run_at < before) > 5 AS shuffled
FROM (SELECT run_at, lag(run_at) OVER (ORDER BY key::int) AS before FROM idem.messages WHERE queue = 'jitter') AS m;

-- Tries are used up by nacks and by lost leases alike.
SELECT count(idem.enqueue('dead', k, '0', max_tries => 1)) FROM unnest('{nacked, lost}'::text[]) k;
SELECT idem.nack('dead', key, attempt(key), 'refused', in_doubt => false) FROM take('dead', 1);
SELECT * FROM take('dead', lease => '1 microsecond');
SELECT * FROM take('dead');
SELECT key, state, error, in_doubt FROM idem.messages WHERE queue = 'dead' ORDER BY key;
SELECT idem.ack('dead', 'lost', attempt('lost'));
SELECT * FROM idem.enqueue('dead', 'lost', '0');
SELECT idem.requeue('dead', 'lost'), idem.requeue('dead', 'lost'), idem.discard('dead', 'lost');
SELECT * FROM take('dead');
SELECT idem.discard('dead', 'nacked'), idem.discard('dead', 'nacked'), idem.requeue('dead', 'nacked');
SELECT * FROM idem.result('dead', 'nacked');
SELECT * FROM idem.enqueue('dead', 'nacked', '1');

-- One message of a lane at a time.  A retrying, dead or delayed one holds its lane and no other.
SELECT count(idem.enqueue('lanes', k, '0', left(k, 1))) FROM unnest('{a1, a2, b1, a3, b2}'::text[]) k;
SELECT * FROM take('lanes');
SELECT idem.nack('lanes', 'a1', attempt('a1'), delay => '0', in_doubt => false), idem.ack('lanes', 'b1', attempt('b1'));
SELECT * FROM take('lanes');
SELECT idem.nack('lanes', 'a1', attempt('a1'), dead => true), idem.nack('lanes', 'b2', attempt('b2'), delay => '1 hour');
SELECT count(idem.enqueue('lanes', k, '0', left(k, 1), CASE k WHEN 'c2' THEN interval '1 hour' ELSE '0' END))
FROM unnest('{b3, c1, c2, c3}'::text[]) k;
SELECT key, idem.ack('lanes', key, attempt(key)) FROM take('lanes');
SELECT * FROM take('lanes');
SELECT queue, depth, oldest_age > '0' AS aged, in_flight, dead FROM idem.queues WHERE queue = 'lanes';
SELECT idem.requeue('lanes', 'a1');
SELECT key, idem.nack('lanes', key, attempt(key), dead => true) FROM take('lanes');
SELECT idem.discard('lanes', 'a1', forget => true);
SELECT * FROM take('lanes');
SELECT queue, depth, in_flight, dead FROM idem.queues WHERE queue = 'lanes';

-- The clock steps back a day after the first message.
SELECT * FROM idem.enqueue('clock', 'before', '0', 'l');
UPDATE idem.message_store SET place = place + 86400e6 WHERE queue = 'clock';
UPDATE idem.place_store SET place = place + 86400e6 WHERE queue = 'clock';
SELECT * FROM idem.enqueue('clock', 'after', '0', 'l');
SELECT key, idem.ack('clock', key, attempt(key)) FROM take('clock');
SELECT key, idem.ack('clock', key, attempt(key)) FROM take('clock');

-- What a rollback gives back is found again, though later scans had passed it.
SELECT count(idem.enqueue('undo', 'u' || i, '0', CASE WHEN i > 2 THEN 'l' END)) FROM generate_series(1, 5) i;
BEGIN;
SAVEPOINT s;
SELECT key, idem.ack('undo', key, attempt(key)) FROM take('undo');
SELECT key, idem.ack('undo', key, attempt(key)) FROM take('undo');
SELECT key FROM take('undo');
SELECT key FROM take('undo');
ROLLBACK TO s;
SELECT string_agg(key, ' ') FROM take('undo');
SELECT key FROM take('undo');
SELECT key FROM take('undo');
ROLLBACK;
SELECT string_agg(key, ' ') FROM take('undo');

-- Rows that are loaded behind idem's back are found too.
SELECT * FROM take('loaded');
INSERT INTO idem.message_store (queue, key, due, enqueued_at, attempt, ttl, tries, max_tries, state, parked, in_doubt)
SELECT 'loaded', 'k' || i, '2020-01-01', '2020-01-01', 0, 1, 0, 1, 'w', false, false FROM generate_series(1, 20) i;
SELECT count(DISTINCT key), count(*) FROM idem.dequeue('loaded', '1 hour', 100, '3 minutes');

-- Large values survive the updates.
SELECT jsonb_agg(md5(i::text)) AS big FROM generate_series(1, 20000) i \gset
SELECT * FROM idem.enqueue('big', 'k', :'big');
SELECT payload = :'big' AS same, idem.ack('big', key, attempt, payload) FROM idem.dequeue('big');
SELECT result = :'big' AS same FROM idem.result('big', 'k');
SELECT * FROM idem.enqueue('big', 'k', :'big');

-- Bad input
SELECT idem.enqueue(NULL, 'k', '0');
SELECT idem.enqueue('q', '', '0');
SELECT idem.enqueue('q', repeat('k', 256), '0');
SELECT idem.enqueue('q', 'k', to_jsonb(repeat('x', 17000000)));
SELECT idem.enqueue('q', 'k', '0', lane => '');
SELECT idem.enqueue('q', 'k', '0', delay => '-1 s');
SELECT idem.enqueue('q', 'k', '0', max_tries => 0);
SELECT idem.enqueue('q', 'k', '0', ttl => '0');
SELECT idem.dequeue(NULL);
SELECT idem.dequeue('q', lease => '0');
SELECT idem.dequeue('q', max_count => 10001);
SELECT idem.ack('q', 'k', NULL);
SELECT idem.nack('q', 'k', 1, in_doubt => NULL);
SELECT idem.extend('q', 'k', 1, NULL);
SELECT idem.result('q', NULL);
BEGIN ISOLATION LEVEL REPEATABLE READ;
SELECT idem.dequeue('q', wait => '1 s');
ROLLBACK;
-- In a transaction block, dequeue needs the caller's word, even if the queue is empty.
BEGIN;
SELECT idem.dequeue('q');
ROLLBACK;
SET default_transaction_read_only = on;
SELECT idem.enqueue('q', 'k', '0');
SELECT idem.dequeue('q');
SELECT idem.ack('q', 'k', 1);
SELECT idem.requeue('q', 'k');
SELECT state FROM idem.result('mail', 'a');
RESET default_transaction_read_only;

\set VERBOSITY default
SELECT idem.enqueue('mail', 'a', '2');
SELECT idem.ack('mail', 'a', 1);
SELECT outcome, calls FROM idem.stats WHERE feature = 'queue' ORDER BY outcome COLLATE "C";

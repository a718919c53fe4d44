-- Operating a queue: batches, schedules, dead messages, retention, and what the views say.
\set VERBOSITY sqlstate
\pset null -
\pset format unaligned

CREATE FUNCTION take(queue text, n int = 100, lease interval = '1 hour') RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(key || CASE WHEN in_doubt THEN '?' ELSE '' END, ' ') FROM idem.dequeue(queue, lease, n) $$;
CREATE FUNCTION attempt(text, text) RETURNS bigint LANGUAGE sql AS
    'SELECT attempt FROM idem.messages WHERE queue = $1 AND key = $2';
CREATE FUNCTION states(text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(key || ' ' || state, ', ' ORDER BY key) FROM idem.messages WHERE queue = $1 $$;
CREATE FUNCTION put(queue text, keys text[], lane text = NULL) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(idem.enqueue(queue, key, '0', lane)) FROM unnest(keys) AS key $$;
CREATE FUNCTION pass_time(text, span interval) RETURNS void LANGUAGE sql AS $$
    UPDATE idem.message_store
    SET due = due - span, enqueued_at = enqueued_at - span, since = since - span, keep_until = keep_until - span
    WHERE queue = $1 $$;

--
-- Batches
--

-- A batch answers for each key in order, as the single calls would.
SELECT * FROM idem.enqueue('batch', 'b', '2');
SELECT * FROM idem.enqueue_all('batch', '{c, b, a, c, n}', '{3, 2, 1, 3.0, NULL}');
SELECT * FROM idem.enqueue_all('batch', '{}', '{}');
-- One bad item, and nothing is enqueued.
SELECT * FROM idem.enqueue_all('batch', '{d, b}', '{4, 0}');
SELECT * FROM idem.enqueue_all('batch', '{d, NULL}', '{4, 5}');
SELECT * FROM idem.enqueue_all('batch', '{d, e}', '{4}');
SELECT * FROM idem.enqueue_all('batch', '{d, e}', '{4, 5}', lanes => '{l}');
SELECT * FROM idem.enqueue_all('batch', '{d}', NULL);
SELECT * FROM idem.enqueue_all('batch', '{d}', ARRAY['[1e131071, 1e131071]']::jsonb[]);
SELECT count(*) FROM idem.enqueue_all('batch', array_fill('d'::text, '{10001}'), array_fill('4'::jsonb, '{10001}'));
SELECT array_agg(key) AS keys, array_agg(attempt) AS attempts, array_agg(payload) AS payloads
FROM idem.dequeue('batch', '1 hour', 10) \gset
SELECT :'keys' AS keys, :'payloads' AS payloads;

-- One lost message, or one named twice, and nothing is acked.
SELECT idem.ack_all('batch', :'keys', (:'attempts'::bigint[])[1:3] || 1::bigint);
SELECT idem.ack_all('batch', '{a, a}', ARRAY[attempt('batch', 'a'), attempt('batch', 'a')]);
SELECT idem.ack_all('batch', :'keys', '{1}');
SELECT idem.ack_all('batch', '{a}', '{NULL}');
SELECT states('batch');
SELECT idem.ack_all('batch', :'keys', :'attempts', '{20, 30, NULL, 0}'), idem.ack_all('batch', '{}', '{}');
SELECT key, state, result FROM idem.messages WHERE queue = 'batch' ORDER BY key;

-- Lanes keep the order of the array.
SELECT count(*) FROM idem.enqueue_all('batch', '{z, y, x, w}', '{0, 0, 0, 0}', '{l, l, NULL, m}');
SELECT array_agg(key), idem.ack_all('batch', array_agg(key), array_agg(attempt)) FROM idem.dequeue('batch', max_count => 9);
SELECT take('batch');

-- The largest batch.
SELECT count(*) FROM idem.enqueue_all('large', ARRAY(SELECT generate_series(1, 10000)::text), array_fill('0'::jsonb, '{10000}'));
SELECT count(*), idem.ack_all('large', array_agg(key), array_agg(attempt)) FROM idem.dequeue('large', max_count => 10000);

--
-- A message that kills its worker takes no other with it.
--

CREATE FUNCTION work_until_empty(queue text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    keys text[];
    attempts bigint[];
BEGIN
    LOOP
        PERFORM pg_sleep(0.001);
        SELECT array_agg(key), array_agg(attempt) INTO keys, attempts FROM idem.dequeue(queue, '1 hour', 5);
        EXIT WHEN keys IS NULL;
        RETURN NEXT keys::text;
        IF 'poison' = ANY (keys) THEN
            PERFORM idem.extend(queue, k, a, '1 us') FROM unnest(keys, attempts) AS m (k, a);
        ELSE
            PERFORM idem.ack_all(queue, keys, attempts);
        END IF;
    END LOOP;
END $$;
SELECT count(*) FROM idem.enqueue_all('poison', '{a, b, poison, c, d, e, f}', array_fill('0'::jsonb, '{7}'), max_tries => 3);
SELECT work_until_empty('poison');
SELECT states('poison');

-- Nor does a new message share a batch with one whose lease ran out.
SELECT put('suspect', '{lapsed}');
SELECT key FROM idem.dequeue('suspect', '1 us');
SELECT put('suspect', '{new}');
SELECT work_until_empty('suspect');
SELECT idem.delete_queue('suspect');

--
-- Postponing uses no try, and neither adds doubt nor removes it.
--

SELECT * FROM idem.enqueue('later', 'k', '0', max_tries => 2);
DO $$ BEGIN FOR i IN 1..30 LOOP PERFORM idem.postpone('later', key, attempt, '0') FROM idem.dequeue('later'); END LOOP; END $$;
SELECT state, tries, in_doubt, error FROM idem.messages WHERE queue = 'later';
SELECT tries, idem.nack('later', key, attempt, 'timeout') FROM idem.dequeue('later');
SELECT run_at <= clock_timestamp() + '1 s' AS first_backoff FROM idem.messages WHERE queue = 'later';
SELECT idem.postpone('later', 'k', attempt('later', 'k'), '0');
SELECT idem.reschedule('later', 'k', now());
SELECT tries, idem.postpone('later', key, attempt, '1 hour') FROM idem.dequeue('later');
SELECT state, tries, in_doubt, error, take('later') FROM idem.messages WHERE queue = 'later';

--
-- Calendar dates
--

SELECT outcome FROM idem.enqueue('dates', 'future', '0', run_at => '2999-01-01');
SELECT outcome FROM idem.enqueue('dates', 'now', '0');
SELECT outcome FROM idem.enqueue('dates', 'past', '0', run_at => '2001-01-01');
SELECT outcome FROM idem.enqueue('dates', 'future', '0', run_at => '2001-01-01');
SELECT run_at = '2999-01-01' AS kept FROM idem.messages WHERE queue = 'dates' AND key = 'future';
SELECT take('dates');
SELECT idem.reschedule('dates', 'now', now()) AS running, idem.reschedule('dates', 'none', now()) AS unknown,
       idem.reschedule('dates', 'future', '2001-01-01') AS waiting;
SELECT take('dates');
SELECT idem.enqueue('dates', 'k', '0', delay => '1 s', run_at => now());
SELECT idem.enqueue('dates', 'k', '0', run_at => 'infinity');
SELECT idem.reschedule('dates', 'k', '-infinity');
SELECT idem.reschedule('dates', 'k', NULL);

-- An earlier date does not jump a lane.
SELECT put('dated lane', '{a, b}', 'l'), idem.reschedule('dated lane', 'b', '2001-01-01');
SELECT take('dated lane');
SELECT idem.ack('dated lane', 'a', attempt('dated lane', 'a')), take('dated lane');

--
-- Cancelling
--

SELECT put('cancel', '{done, running, doubtful, refused, dead}'), take('cancel'), put('cancel', '{waiting}');
SELECT idem.ack('cancel', 'done', attempt('cancel', 'done')),
       idem.nack('cancel', 'doubtful', attempt('cancel', 'doubtful'), delay => '1 hour'),
       idem.nack('cancel', 'refused', attempt('cancel', 'refused'), in_doubt => false),
       idem.nack('cancel', 'dead', attempt('cancel', 'dead'), in_doubt => false, dead => true);
SELECT key, idem.cancel('cancel', key) FROM unnest('{done, running, doubtful, refused, dead, waiting, waiting, none}'::text[]) AS key;
SELECT states('cancel'), take('cancel');
SELECT * FROM idem.enqueue('cancel', 'waiting', '0');
SELECT * FROM idem.result('cancel', 'waiting');

-- In a lane: the first, one behind a running message, the last, and the holder between its tries.
SELECT put('lane', '{a, b, c, d, e, f}', 'l'), idem.cancel('lane', 'a'), take('lane');
SELECT idem.cancel('lane', 'c'), idem.cancel('lane', 'f'), take('lane');
SELECT idem.ack('lane', 'b', attempt('lane', 'b')), take('lane');
SELECT idem.postpone('lane', 'd', attempt('lane', 'd'), '1 hour'), take('lane');
SELECT idem.cancel('lane', 'd'), take('lane');
SELECT idem.ack('lane', 'e', attempt('lane', 'e')), take('lane');
SELECT count(*) AS places FROM idem.place_store WHERE queue = 'lane';

--
-- Dead messages
--

SELECT put('dead', '{a, b, c}', 'l');
SELECT idem.nack('dead', key, attempt, 'timeout', dead => true) FROM idem.dequeue('dead');
SELECT idem.discard('dead', 'a');
SELECT idem.resolve('dead', 'b') AS waiting, idem.resolve('dead', 'a', '"paid"'), idem.resolve('dead', 'a', '"again"') AS again;
SELECT state, result, error, in_doubt FROM idem.messages WHERE queue = 'dead' AND key = 'a';
SELECT * FROM idem.enqueue('dead', 'a', '0');
SELECT key, idem.nack('dead', key, attempt, dead => true) FROM idem.dequeue('dead');
SELECT idem.discard('dead', 'b', forget => true), take('dead');
SELECT * FROM idem.enqueue('dead', 'b', '1');

--
-- A key stays for 35 days, and its bodies for one.  A ttl counts for both.
--

SELECT outcome FROM idem.enqueue_all('keep', '{usual, empty, absurd}', ARRAY['{"amount": 500}', NULL, '0']::jsonb[]);
UPDATE idem.message_store SET payload = '[1e131071, 1e131071]' WHERE key = 'absurd';
SELECT outcome FROM idem.enqueue('keep', 'week', '7', ttl => '7 days');
SELECT count(idem.ack('keep', key, attempt, '"paid"')) FROM idem.dequeue('keep', max_count => 4);
CREATE VIEW kept AS
SELECT key, payload IS NOT NULL AS payload, result, round(extract(epoch FROM expires_at - now()) / 86400) AS days
FROM idem.messages WHERE queue = 'keep' ORDER BY key;
SELECT pass_time('keep', '23 hours'), idem.purge() >= 0;
TABLE kept;
SELECT pass_time('keep', '2 hours');
SELECT * FROM idem.enqueue('keep', 'usual', '{"amount": 500}');
SELECT idem.purge();
TABLE kept;
SELECT * FROM idem.result('keep', 'usual');
SELECT * FROM idem.enqueue('keep', 'usual', '{"amount": 500.0}');
SELECT * FROM idem.enqueue('keep', 'usual', '{"amount": -500}');
SELECT * FROM idem.enqueue('keep', 'usual', NULL);
SELECT * FROM idem.enqueue('keep', 'empty', NULL);
SELECT * FROM idem.enqueue('keep', 'empty', '1');
SELECT * FROM idem.enqueue('keep', 'absurd', '0');
SELECT pass_time('keep', '33 days'), idem.purge();
TABLE kept;
SELECT pass_time('keep', '1 day');
SELECT * FROM idem.enqueue('keep', 'usual', '"another"');
SELECT * FROM idem.enqueue('keep', 'usual', '"another"');
SELECT idem.purge();
SELECT key FROM idem.message_store WHERE queue = 'keep';

--
-- Redacting
--

SELECT put('redact', '{done, dead, waiting}', 'ann'), put('redact', '{running, other}');
SELECT take('redact'), idem.ack('redact', 'done', attempt('redact', 'done'), '"Ann"'),
       idem.ack('redact', 'other', attempt('redact', 'other'), '"Bob"');
SELECT key, idem.nack('redact', key, attempt, 'Ann refused', dead => true) FROM idem.dequeue('redact');
SELECT idem._redact_messages('redact', NULL, 'ann') AS lane, idem._redact_messages('redact', NULL, 'ann') AS again,
       idem._redact_messages('redact', 'running', NULL) AS running;
SELECT key, state, payload, result, error FROM idem.messages WHERE queue = 'redact' ORDER BY key;
SELECT idem._redact_messages('redact', NULL, NULL);
SELECT * FROM idem.enqueue('redact', 'done', '0');
SELECT * FROM idem.enqueue('redact', 'dead', '1');
SELECT idem.requeue('redact', 'dead');
SELECT idem.resolve('redact', 'dead'), take('redact');

-- A message that is redacted twice still knows its duplicate.
SELECT put('twice', '{k}');
SELECT idem.nack('twice', key, attempt, dead => true) FROM idem.dequeue('twice');
SELECT erased FROM idem.redact('twice');
SELECT idem.resolve('twice', 'k', '"Ann"');
SELECT erased FROM idem.redact('twice');
SELECT * FROM idem.enqueue('twice', 'k', '0');
SELECT idem.delete_queue('twice');

--
-- A lane that lost its places, as after a partial restore, goes on.
--

SELECT put('lost', '{a, b}', 'l'), take('lost');
DELETE FROM idem.place_store WHERE queue = 'lost';
SELECT idem.ack('lost', 'a', attempt('lost', 'a')), take('lost');
SELECT problem, count FROM idem._queue_health WHERE subject = 'lost';
SELECT idem.reschedule('lost', 'b', now()), put('lost', '{c}', 'l');
SELECT take('lost');
SELECT idem.ack('lost', 'b', attempt('lost', 'b')), take('lost');

--
-- What the views say
--

SET idem.testing = on;
SELECT idem.reset();
CREATE VIEW counts AS
SELECT queue, depth, round(oldest_age / 3600) AS hours, in_flight, dead, in_doubt, overdue, lapsed FROM idem.queues ORDER BY queue;
CREATE VIEW problems AS
SELECT subject, problem, severity, count, round(extract(epoch FROM now() - since) / 3600) AS hours
FROM idem._queue_health ORDER BY subject, problem;

-- All is well: messages that are fresh, running, done, or delayed by 30 days and have just become due.
SELECT outcome FROM idem.enqueue('delayed', 'k', '0', delay => '30 days');
SELECT outcome FROM idem.enqueue('ripe', 'k', '0', delay => '30 days');
SELECT pass_time('delayed', '29 days'), pass_time('ripe', '30 days');
SELECT put('well', '{a, b}', 'l'), take('well'), put('finished', '{a}'), idem.cancel('finished', 'a');
TABLE counts;
TABLE problems;

-- The only worker is dead, there is none, one keeps failing, and a lane is stuck.
SELECT put('died', '{a, b}'), take('died'), pass_time('died', '3 hours');
SELECT put('nobody', '{a, b, c}'), pass_time('nobody', '5 hours');
SELECT put('failing', '{a}'), take('failing', lease => '9 hours'), pass_time('failing', '4 hours'),
       idem.nack('failing', 'a', attempt('failing', 'a'), delay => '1 hour');
SELECT put('stuck', '{a, b, c}', 'l'), put('stuck', '{alone}', 'm');
SELECT count(idem.nack('stuck', key, attempt, in_doubt => false, dead => true)) FROM idem.dequeue('stuck', max_count => 9);
SELECT pass_time('stuck', '6 hours');
TABLE counts;
TABLE problems;

-- A key's history in every queue, in order of time.
SELECT idem.resolve('stuck', 'a');
SELECT scope, event, detail FROM idem._queue_trace WHERE key = 'a' AND scope IN ('finished', 'failing', 'well') ORDER BY scope, at;
SELECT idem.ack('well', 'a', attempt('well', 'a'));
SELECT scope, event FROM idem._queue_trace WHERE key IN ('a', 'alone') AND scope IN ('stuck', 'well') AND event !~ 'enq|deliv'
ORDER BY at;

--
-- Deleting a queue
--

SELECT idem.delete_queue('well') AS deleted, idem.delete_queue('unknown') AS unknown;
SELECT idem.delete_queue('died');
SELECT idem.delete_queue('failing');
SELECT idem.delete_queue(NULL);
SELECT idem.delete_queue('died', forget => true), idem.delete_queue('stuck');
SELECT queue FROM idem.message_store UNION SELECT queue FROM idem.place_store UNION SELECT queue FROM idem.lane_store ORDER BY 1;
SELECT put('stuck', '{a, b}', 'm'), take('stuck');

\set VERBOSITY default
SELECT idem.nack('stuck', 'a', attempt('stuck', 'a'), dead => true), idem.discard('stuck', 'a');

\set VERBOSITY sqlstate
\pset null -
\pset format unaligned
\pset tuples_only on

SET timezone = 'Asia/Tokyo';
SET datestyle = ISO;

-- Missed occurrences are each delivered, in order.  A short month does not move the later ones.
SELECT * FROM idem.add_schedule('monthly', 'bill', '1 month', '2020-01-31 23:00Z', payload => '{"plan": 1}');
SELECT key, payload FROM idem.dequeue('monthly', '1 hour', 4);
SELECT name, next_at FROM idem.schedules;

-- Adding it again changes nothing, and another definition is an error.
SELECT * FROM idem.add_schedule('monthly', 'bill', '1 month', now(), payload => '{"plan": 1.0}');
SELECT * FROM idem.add_schedule('monthly', 'bill', '30 days', now(), payload => '{"plan": 1}');
SELECT * FROM idem.add_schedule('monthly', 'bill', '1 month', now(), 'Europe/Paris', '{"plan": 1}');
SELECT * FROM idem.add_schedule('monthly', 'bill', '1 month', now());
SELECT depth, in_flight FROM idem.queues;

-- A rollback or a retry enqueues nothing twice.  Cancelling skips one occurrence.
BEGIN;
SELECT key FROM idem.dequeue('monthly', '1 hour', 2, in_transaction => true);
ROLLBACK;
SELECT key, idem.nack('monthly', key, attempt, delay => '1 hour') FROM idem.dequeue('monthly');
SELECT idem.reschedule('monthly', 'bill@2020-05-31T23:00:00Z', '2000-01-01');
SELECT key, idem.nack('monthly', key, attempt, dead => true) FROM idem.dequeue('monthly');
SELECT idem.cancel('monthly', 'bill@2020-06-30T23:00:00Z');
SELECT key, schedule FROM idem.messages WHERE state = 'waiting';

-- An occurrence whose key is taken counts as enqueued.
SELECT outcome FROM idem.enqueue('monthly', 'bill@2020-08-31T23:00:00Z', '0', delay => '1 day');
SELECT key FROM idem.dequeue('monthly', '1 hour', 2);

-- The backlog ends at the present.
SELECT count(*) > 60, count(*) = count(DISTINCT key) FROM idem.dequeue('monthly', '1 hour', 10000);
SELECT next_at BETWEEN now() AND now() + interval '32 days' FROM idem.schedules;

-- A removed schedule that is added again repeats no occurrence, even after the keys have expired.
SELECT idem.remove_schedule('monthly', 'bill');
SELECT idem.remove_schedule('monthly', 'bill'), idem.remove_schedule('monthly', 'unknown');
SELECT count(*) FROM idem.messages WHERE schedule = 'bill' AND state = 'waiting';
SELECT count(*) FROM idem.schedules;
DELETE FROM idem.message_store WHERE state = 'r';
SELECT outcome, next_at BETWEEN now() AND now() + interval '32 days'
FROM idem.add_schedule('monthly', 'bill', '1 month', '2020-01-31 23:00Z', payload => '{"plan": 2}');
SELECT payload FROM idem.messages WHERE schedule = 'bill' AND state = 'waiting';
SELECT idem.delete_queue('monthly', forget => true) > 0;
SELECT count(*) FROM idem.schedule_store;

-- Days and months follow the zone's calendar, and hours do not.
CREATE FUNCTION list_occurrences(every interval, first_at timestamptz, time_zone text) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    queue text := gen_random_uuid();
BEGIN
    PERFORM idem.add_schedule(queue, 's', every, first_at, time_zone);
    RETURN (SELECT string_agg(key, ' ') FROM idem.dequeue(queue, '1 hour', 3));
END
$$;
SELECT list_occurrences('1 day', '2021-03-27 09:00 Europe/Paris', 'Europe/Paris');
SELECT list_occurrences('24 hours', '2021-03-27 09:00 Europe/Paris', 'Europe/Paris');
SELECT list_occurrences('1 day', '2021-03-27 09:00 Europe/Paris', 'CET');
SELECT list_occurrences('1 day', '2021-03-27 02:30 Europe/Paris', 'Europe/Paris');   -- a skipped time
SELECT list_occurrences('1 day', '2021-10-30 02:30 Europe/Paris', 'Europe/Paris');   -- a repeated time
SELECT list_occurrences('1 hour', '2021-10-31 00:30Z', 'Europe/Paris');
SELECT list_occurrences('1 month', '2021-01-31 00:30 Asia/Tokyo', 'Asia/Tokyo');
SELECT list_occurrences('1 month', '2021-01-31 00:30 Asia/Tokyo', NULL);
SELECT list_occurrences('1 day', '2011-12-29 12:00 Pacific/Apia', 'Pacific/Apia');   -- a skipped day
SELECT list_occurrences('1.5 s', '2021-01-01 00:00Z', NULL);

SELECT list_occurrences('0', now(), NULL);
SELECT list_occurrences('1 month -1 day', now(), NULL);
SELECT list_occurrences('1 day', 'infinity', NULL);
SELECT list_occurrences('1 day', '294276-12-31 12:00Z', NULL);
SELECT list_occurrences('1 hour', now(), 'Europe/Nowhere');
SELECT list_occurrences('1 day', now(), '+09:00');
SELECT outcome FROM idem.add_schedule('q', repeat('n', 201), '1 day', now());

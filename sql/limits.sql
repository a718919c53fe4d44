--
-- rate_limit(), throttle() and reset_limit()
--
\set SHOW_CONTEXT never

-- Periods are days, so that the results do not depend on how long the test takes.
CREATE FUNCTION days(seconds int) RETURNS numeric LANGUAGE sql RETURN round(seconds / 86400.0, 1);

-- A denial costs nothing, so a smaller cost still passes.
SELECT cost, allowed, remaining, days(retry_after) AS retry, days(reset_after) AS reset
FROM unnest('{1,1,2,1,1}'::int[]) AS cost, idem.rate_limit('cards', 'ann', 3, '1 day', cost);
SELECT cost, allowed, remaining, days(retry_after) AS retry, days(reset_after) AS reset
FROM unnest('{1,1,2,1,1,3}'::int[]) AS cost, idem.throttle('cards', 'ann', 1, '1 day', 3, cost);

-- Names and keys stay apart, and do not run together.
SELECT name, key, (idem.rate_limit(name, key, 1, '1 day')).allowed AS rate_limit,
       (idem.throttle(name, key, 1, '1 day')).allowed AS throttle
FROM (VALUES ('ab', 'c'), ('a', 'bc'), ('x', 'c'), ('ab', 'C'), ('ab', 'c')) AS t (name, key);

-- A rollback undoes rate_limit alone.  Neither a throttle nor a denial takes a transaction id.
BEGIN;
SELECT (idem.throttle('undo', 'k', 1, '1 day')).allowed, (idem.rate_limit('cards', 'ann', 3, '1 day')).allowed,
       pg_current_xact_id_if_assigned() AS xid;
SELECT allowed FROM idem.rate_limit('undo', 'k', 1, '1 day');
ROLLBACK;
SELECT (idem.rate_limit('undo', 'k', 1, '1 day')).allowed, (idem.throttle('undo', 'k', 1, '1 day')).allowed;

SELECT idem.reset_limit('cards', 'ann'), idem.reset_limit('cards', 'ann') AS again;
SELECT (idem.rate_limit('cards', 'ann', 3, '1 day')).remaining, (idem.throttle('cards', 'ann', 1, '1 day', 3)).remaining,
       (idem.throttle('undo', 'k', 1, '1 day')).allowed AS other_key;

-- There is no window edge: hits on both sides of a second on the clock count together.
SELECT FROM pg_sleep(1.99 - extract(epoch FROM clock_timestamp()) % 1);
SELECT clock_timestamp() AS start, allowed FROM idem.rate_limit('edge', 'k', 1, '1 s') \gset
SELECT FROM pg_sleep(0.02);
SELECT :'allowed' AS before, allowed AND clock_timestamp() < :'start'::timestamptz + '1 s' AS after
FROM idem.rate_limit('edge', 'k', 1, '1 s');

-- Waiting retry_after succeeds.
SELECT allowed FROM idem.throttle('edge', 'k', 1, '1 s');
SELECT FROM pg_sleep(greatest((idem.throttle('edge', 'k', 1, '1 s')).retry_after,
                              (idem.rate_limit('edge', 'k', 1, '1 s')).retry_after, 1));
SELECT (idem.rate_limit('edge', 'k', 1, '1 s')).allowed, (idem.throttle('edge', 'k', 1, '1 s')).allowed;

-- Two rules under one name each hold as written, in either order.
CREATE FUNCTION passes(key text, quotas int[], periods interval[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    passed int := 0;
BEGIN
    FOR request IN 1 .. 30 LOOP
        BEGIN
            FOR rule IN 1 .. cardinality(quotas) LOOP
                IF NOT (idem.rate_limit('mixed', key, quotas[rule], periods[rule])).allowed THEN
                    RAISE 'denied';
                END IF;
            END LOOP;
            passed := passed + 1;
        EXCEPTION WHEN raise_exception THEN
        END;
    END LOOP;
    RETURN passed;
END $$;
SELECT passes('k', '{10, 100}', '{1 hour, 1 day}'), passes('k2', '{100, 10}', '{1 day, 1 hour}'),
       passes('k3', '{1, 20}', '{1 us, 1 day}'), passes('k4', '{25, 7, 9}', '{1 hour, 1 day, 1 year}');
SELECT period, remaining, days(reset_after) AS reset
FROM unnest('{1 hour,1 day,2 days}'::interval[]) AS period, idem.rate_limit('mixed', 'k', 100, period, cost => 0);

-- A period that differs with every call is refused before it can let much through.
SELECT count(*) FROM generate_series(1, 9) AS n, idem.rate_limit('drifting', 'k', 1, '1 day' - n * interval '1 s');

-- A throttle's burst is its rate, unless it is given.
SELECT count(*) FILTER (WHERE allowed) FROM generate_series(1, 150) AS n, idem.throttle('api', 'k', 100 + 0 * n, '1 day');

-- A changed rate applies at once, to the units that were used.
SELECT allowed, remaining FROM idem.throttle('raised', 'k', 100, '100 years');
SELECT allowed, remaining FROM idem.throttle('raised', 'k', 1000, '1 year');
SELECT allowed, remaining, days(retry_after) AS retry FROM idem.throttle('raised', 'k', 1, '1 day');
SELECT allowed, remaining FROM idem.throttle('drained', 'k', 1, '1 year');
SELECT allowed, retry_after FROM idem.throttle('drained', 'k', 1, '1 s');
SELECT FROM pg_sleep(1);
SELECT allowed FROM idem.throttle('drained', 'k', 1, '1 s');

-- A cost of 0 reads the allowance.  It takes no room, writes nothing, and changes no rate.
BEGIN READ ONLY;
SELECT key, t.allowed, t.remaining, t.retry_after, days(t.reset_after) AS reset, r.allowed, r.remaining, r.retry_after
FROM unnest('{k, k, unknown}'::text[]) AS key,
     idem.throttle('api', key, 100, '1 day', cost => 0) t, idem.rate_limit('mixed', key, 4, '1 day', cost => 0) r;
SELECT remaining FROM idem.throttle('api', 'k', 100, '1 us', cost => 0);
SELECT remaining FROM idem.throttle('api', 'k', 100, '1 day', cost => 0);
COMMIT;

-- Several throttles are charged all or none.
SELECT key, allowed, remaining, days(retry_after) AS retry, days(reset_after) AS reset, denied_by
FROM unnest('{ann, ann, ann, bob, cy, cy}'::text[]) AS key,
     idem.throttle_all('{user, site}', ARRAY[key, 'all'], '{2, 4}', '{1 day, 8 days}');
SELECT key, remaining FROM unnest('{ann, bob, cy}'::text[]) AS key, idem.throttle('user', key, 2, '1 day', cost => 0);
SELECT allowed, remaining FROM idem.throttle_all('{a, b, c}', '{k, k, k}', '{1, 1, 9}', '{1 day, 1 day, 1 day}', '{5, 7, NULL}', '{2, 0, 1}');

-- A lowered quota.  Hits that are ahead of the clock still count.
SELECT allowed, remaining FROM idem.rate_limit('mixed', 'k', 1, '1 day');
INSERT INTO idem.limit_store VALUES ('clock', 'k', ARRAY[now() + '48 hours'], now() + '72 hours');
SELECT allowed, days(retry_after) AS retry
FROM unnest('{2,2}'::int[]) AS quota, idem.rate_limit('clock', 'k', quota, '1 day');

-- The largest values.
SELECT count(*) FILTER (WHERE allowed) FROM generate_series(1, 1100) AS n, idem.rate_limit('big', 'k', 1000 + 0 * n, '1 day');
SELECT * FROM idem.rate_limit('long', 'k', 1000, '10000 years', 1000);
SELECT * FROM idem.rate_limit('month', 'k', 1, '1 month');
SELECT * FROM idem.throttle('month', 'k', 1, '1 month');
SELECT * FROM idem.throttle('long', 'k', 1, '250 years');
SELECT * FROM idem.throttle('huge', 'k', 2147483647, '1 year', 2147483647, 2147483646);
SELECT * FROM idem.throttle('fast', 'k', 2147483647, '1 us', 5);
SELECT * FROM idem.throttle('bytes', 'k', 600000000, '1 s', 1200000000, 1200000000);

\set VERBOSITY sqlstate
SET default_transaction_read_only = on;
SELECT allowed FROM idem.throttle('read only', 'k', 1, '1 day');
SELECT idem.reset_limit('read only', 'k');
SELECT idem.rate_limit('read only', 'k', 1, '1 day');
SELECT idem.reset_limit('cards', 'ann');
RESET default_transaction_read_only;

-- Bad arguments.
SELECT idem.rate_limit(NULL, 'k', 1, '1 s');
SELECT idem.rate_limit('n', '', 1, '1 s');
SELECT idem.rate_limit('n', repeat('k', 256), 1, '1 s');
SELECT idem.rate_limit('n', 'k', 0, '1 s');
SELECT idem.rate_limit('n', 'k', 1001, '1 s');
SELECT idem.rate_limit('n', 'k', 1, '0');
SELECT idem.rate_limit('n', 'k', 1, '1 month -31 days');
SELECT idem.rate_limit('n', 'k', 1, '178000000 years');
SELECT idem.rate_limit('n', 'k', 3, '1 s', 4);
SELECT idem.rate_limit('n', 'k', 3, '1 s', -1);
SELECT idem.rate_limit('n', 'k', 3, '1 s', NULL);
SELECT idem.throttle('n', NULL, 1, '1 s');
SELECT idem.throttle('', 'k', 1, '1 s');
SELECT idem.throttle(repeat('n', 256), 'k', 1, '1 s');
SELECT idem.throttle('n', 'k', 0, '1 s');
SELECT idem.throttle('n', 'k', 1, '-1 s');
SELECT idem.throttle('n', 'k', 1, '251 years');
SELECT idem.throttle('n', 'k', 1, '9000 years');
SELECT idem.throttle('n', 'k', 1, '200 years', 2147483647);
SELECT idem.throttle('n', 'k', 1, '1 s', 0);
SELECT idem.throttle('n', 'k', 100, '1 s', 3, 4);
SELECT idem.throttle('n', 'k', 1, '1 s', 3, -2147483648);
SELECT idem.throttle_all('{}', '{}', '{}', '{}');
SELECT idem.throttle_all('{a, a}', '{k, k}', '{1, 2}', '{1 s, 1 day}');
SELECT idem.throttle_all('{a, b}', '{k}', '{1, 2}', '{1 s, 1 day}');
SELECT idem.throttle_all('{a, NULL}', '{k, k}', '{1, 2}', '{1 s, 1 day}');
SELECT idem.throttle_all(array_agg(n::text), array_agg('k'::text), array_agg(1), array_agg('1 s'::interval)) FROM generate_series(1, 17) AS n;
SELECT idem.reset_limit('n', NULL);
INSERT INTO idem.limit_store VALUES ('n', 'k', '{}', 'infinity');
SELECT idem.rate_limit('n', 'k', 1, '1 s');
UPDATE idem.limit_store SET hits = ARRAY[now()], logs = '{1000000, 2}' WHERE name = 'n';
SELECT idem.rate_limit('n', 'k', 1, '1 s');

-- Infinite intervals came with PostgreSQL 17.
DO $$
BEGIN
    PERFORM idem.throttle('n', 'k', 1, 'infinity'::text::interval);
    RAISE 'accepted';
EXCEPTION WHEN invalid_parameter_value OR invalid_datetime_format THEN
END $$;

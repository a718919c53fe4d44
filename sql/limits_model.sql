--
-- Both limiters against simple models, with seeded random calls
--
\set SHOW_CONTEXT never
SELECT FROM setseed(0.42);

CREATE FUNCTION pick(choices anyarray) RETURNS anyelement LANGUAGE sql
AS 'SELECT choices[1 + floor(random() * cardinality(choices))::int]';

CREATE FUNCTION clock() RETURNS numeric LANGUAGE sql RETURN extract(epoch FROM clock_timestamp());

/*
 * rate_limit() as a list of hits.  Time passes by moving the stored hits back, by
 * multiples of a 7.3th of the period, so that no hit comes near an edge.
 */
CREATE FUNCTION check_rate_limit(key text, quota int, period interval, OUT passed int, OUT denied int)
LANGUAGE plpgsql AS $$
#variable_conflict use_variable
DECLARE
    span numeric := extract(epoch FROM period);
    start numeric := clock();
    ages numeric[] := '{}';
    step numeric;
    cost int;
    got record;
    fits boolean;
    retry numeric;
BEGIN
    passed := 0; denied := 0;
    FOR i IN 1 .. 60 LOOP
        step := round(span / 7.3 * pick('{0,0,0,1,1,2,8}'::int[]));
        UPDATE idem.limit_store s
        SET hits = ARRAY(SELECT h - step * interval '1 s' FROM unnest(hits) AS h),
            keep_until = keep_until - step * interval '1 s'
        WHERE s.name = 'model' AND s.key = key;
        ages := ARRAY(SELECT a + step FROM unnest(ages) AS a WHERE a + step < span ORDER BY 1);

        cost := pick(ARRAY[1, 1, 1 + quota / 3, quota]);
        SELECT * INTO got FROM idem.rate_limit('model', key, quota, period, cost);
        fits := cardinality(ages) + cost <= quota;
        retry := CASE WHEN fits THEN 0 ELSE span - ages[quota - cost + 1] END;
        IF fits THEN
            ages := array_fill(0::numeric, ARRAY[cost]) || ages;
        END IF;

        IF (got.allowed = fits AND got.remaining = quota - cardinality(ages)
            AND got.retry_after BETWEEN retry - (clock() - start) AND retry
            AND got.reset_after BETWEEN span - ages[1] - (clock() - start) AND span - ages[1]) IS NOT TRUE THEN
            RAISE 'call % of cost % gave %, with hits aged %', i, cost, got, ages;
        END IF;
        passed := passed + fits::int; denied := denied + (NOT fits)::int;
    END LOOP;
END $$;

SELECT count(*), bool_and(passed > 0 AND denied > 0) AS both_outcomes
FROM unnest('{1,2,7,100,1000}'::int[]) AS quota, unnest('{1 day,1 month,1 year 1 us,40 years}'::interval[]) AS span,
     LATERAL (SELECT date_trunc('second', span)) AS t (period),
     check_rate_limit(quota || ' ' || period, quota, period);

/*
 * throttle() as a bucket of tokens, in real time.  The moment of a call is known
 * only to lie between two readings of the clock, so the model keeps the least
 * and the most that the bucket can hold.
 */
CREATE FUNCTION check_throttle(key text, rate int, period interval, burst int, OUT passed int, OUT denied int)
LANGUAGE plpgsql AS $$
DECLARE
    speed numeric := rate::numeric(60, 40) / extract(epoch FROM period);
    slack numeric := speed * 0.000002;    -- the clock is read in microseconds
    low numeric := burst;
    high numeric := burst;
    last_before numeric := clock();
    last_after numeric := last_before;
    before numeric;
    after numeric;
    cost int;
    got record;
BEGIN
    passed := 0; denied := 0;
    FOR i IN 1 .. 60 LOOP
        cost := pick(ARRAY[1, 1, 1 + burst / 3, burst]);
        before := clock();
        SELECT * INTO got FROM idem.throttle('model', key, rate, period, burst, cost);
        after := clock();
        low := least(burst, low + greatest(0, (before - last_after) * speed - slack));
        high := least(burst, high + (after - last_before) * speed + slack);

        IF got.allowed AND high >= cost AND got.retry_after = 0 THEN
            low := greatest(low - cost, 0); high := high - cost;
            passed := passed + 1;
        ELSIF NOT got.allowed AND low < cost
              AND got.retry_after BETWEEN least(greatest((cost - high) / speed, 1), 2 ^ 31 - 1) AND (cost - low) / speed + 1 THEN
            denied := denied + 1;
        ELSE
            RAISE '%: cost % gave %, with % to % tokens', key, cost, got, low, high;
        END IF;
        IF got.remaining NOT BETWEEN floor(low) AND high
           OR got.reset_after NOT BETWEEN least((burst - high - slack) / speed, 2 ^ 31 - 1) AND (burst - low) / speed + 1 THEN
            RAISE '%: cost % left %, with % to % tokens', key, cost, got, low, high;
        END IF;
        last_before := before; last_after := after;
    END LOOP;
END $$;

SELECT count(*), sum(passed) > 1000 AND sum(denied) > 1000 AS both_outcomes
FROM (SELECT * FROM unnest('{1,7,6000,600000000,2147483647}'::int[]) AS rate,
                    unnest('{1 us,1 ms,1 s,1 month,100 years}'::interval[]) AS period,
                    unnest('{1,2,10,1000,2147483647}'::int[]) AS burst
      WHERE extract(epoch FROM period) * burst / rate < 250 * 365.25 * 86400 OFFSET 0) AS t,
     check_throttle(concat_ws(' ', rate, period, burst), rate, period, burst);

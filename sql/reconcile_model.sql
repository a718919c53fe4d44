-- reconcile agrees with a simple model on seeded random lines, however time is split into periods.
\set ECHO none
SET TimeZone = 'UTC';
SET jit = off;

-- The digest is the random generator, since random() differs between versions.
CREATE FUNCTION pick(n int, VARIADIC seed int[]) RETURNS int LANGUAGE sql AS
    $$SELECT ('x' || left(md5(seed::text), 7))::bit(28)::int % n$$;

CREATE TABLE ours (id int, reference text, amount int, at timestamptz, currency text, status text, batch text, fee int);
CREATE TABLE theirs (LIKE ours);

-- What is paired: a line, or a whole batch.
CREATE TABLE units (ours bool, id int, key text, amount int, at timestamptz, currency text, status text,
                    members int[], partner int);
CREATE TABLE outcomes (outcome text, our_id int, their_id int, our_at timestamptz, their_at timestamptz, open_at timestamptz);

-- The times differ in their microseconds, so that no two pairs are equally far apart.
CREATE PROCEDURE fill(seed int) LANGUAGE sql AS $$
    TRUNCATE ours, theirs;
    INSERT INTO ours
    SELECT i, nullif(pick(90, seed, i, 1), 0), 1 + pick(2, seed, i, 2),
           timestamptz '2026-03-01' + pick(40 * 24, seed, i, 3) * interval '1 hour' + pick(1e8::int, seed, i, 4) * interval '1 us',
           CASE WHEN i > 20 AND pick(6, seed, i, 5) = 0 THEN 'USD' ELSE 'EUR' END,
           CASE WHEN i > 20 AND pick(6, seed, i, 6) = 0 THEN 'open' ELSE 'paid' END,
           CASE WHEN i <= 20 THEN pick(10, seed, i, 7) + 1 END, pick(2, seed, i, 8)
    FROM generate_series(1, 150) i;
    INSERT INTO theirs
    SELECT id, CASE pick(12, seed, id, 13) WHEN 0 THEN 'x' || id % 20 ELSE coalesce(batch, reference) END,
           amount + (pick(5, seed, id, copy, 9) = 0)::int,
           at + (pick(120, seed, id, copy, 10) - 24) * interval '1 hour' + pick(1e8::int, seed, id, copy, 11) * interval '1 us',
           'EUR', 'paid'
    FROM (SELECT id * 2 + copy AS id, copy, reference, amount, at, batch FROM ours, generate_series(0, 1) copy) o
    WHERE pick(10, seed, id, 12) < CASE copy WHEN 0 THEN 6 ELSE 2 END AND at < '2026-04-03';
$$;

-- Takes the best of all possible pairs, again and again.
CREATE PROCEDURE compute_outcomes(grace interval, reach timestamptz) LANGUAGE plpgsql AS $$
DECLARE
    best record;
BEGIN
    TRUNCATE units, outcomes;
    INSERT INTO units
    SELECT true, id, reference, amount, at, currency, status, ARRAY[id] FROM ours WHERE batch IS NULL
    UNION ALL
    SELECT true, min(id), batch, sum(amount - fee), max(at), 'EUR', 'paid', array_agg(id) FROM ours WHERE batch IS NOT NULL GROUP BY batch
    UNION ALL
    SELECT false, id, reference, amount, at, currency, status, NULL FROM theirs;

    FOR best IN SELECT o.id AS o, t.id AS t FROM units o JOIN units t ON o.ours AND NOT t.ours AND o.key = t.key
                ORDER BY o.currency <> t.currency, o.amount <> t.amount,
                         (o.currency, o.amount) = (t.currency, t.amount) AND o.status <> t.status,
                         abs(extract(epoch FROM o.at - t.at))
    LOOP
        CONTINUE WHEN EXISTS (SELECT FROM units WHERE id = CASE WHEN ours THEN best.o ELSE best.t END AND partner IS NOT NULL);
        UPDATE units SET partner = CASE WHEN ours THEN best.t ELSE best.o END WHERE id = CASE WHEN ours THEN best.o ELSE best.t END;
    END LOOP;

    -- A single line matches several of the other side that add up to it.
    WITH split_keys AS (
        DELETE FROM units WHERE key IN (
            SELECT key FROM units WHERE key IS NOT NULL GROUP BY key
            HAVING count(*) > 2 AND 1 IN (count(*) FILTER (WHERE ours), count(*) FILTER (WHERE NOT ours))
               AND sum(amount) FILTER (WHERE ours) = sum(amount) FILTER (WHERE NOT ours)
               AND count(DISTINCT (currency, status)) = 1 AND NOT bool_or(ours AND id <= 20))
        RETURNING *)
    INSERT INTO outcomes
    SELECT CASE WHEN greatest(max(o.at) OVER w - max(t.at) OVER w, max(t.at) OVER w - max(o.at) OVER w) > grace
                THEN 'date_mismatch' ELSE 'matched' END, o.id, t.id, o.at, t.at
    FROM split_keys o JOIN split_keys t ON o.ours AND NOT t.ours AND o.key = t.key
    WINDOW w AS (PARTITION BY o.key);

    INSERT INTO outcomes
    SELECT outcome, m.id, CASE WHEN u.ours THEN u.partner ELSE u.id END, m.at, CASE WHEN u.ours THEN p.at ELSE u.at END,
           CASE WHEN outcome IN ('in_transit', 'missing_theirs') THEN u.at END
    FROM units u LEFT JOIN units p ON u.ours AND NOT p.ours AND p.id = u.partner LEFT JOIN ours m ON m.id = ANY (u.members),
         LATERAL (SELECT CASE WHEN u.key IS NULL THEN 'no_reference'
                              WHEN u.currency <> p.currency THEN 'currency_mismatch'
                              WHEN u.amount <> p.amount THEN 'amount_mismatch'
                              WHEN u.status <> p.status THEN 'status_mismatch'
                              WHEN greatest(u.at - p.at, p.at - u.at) > grace THEN 'date_mismatch'
                              WHEN p.id IS NOT NULL THEN 'matched'
                              WHEN EXISTS (SELECT FROM units e WHERE (e.ours, e.key) = (u.ours, u.key) AND (e.at < u.at OR e.partner IS NOT NULL))
                                  THEN CASE WHEN u.ours THEN 'duplicate_ours' ELSE 'duplicate_theirs' END
                              WHEN NOT u.ours THEN 'missing_ours'
                              WHEN coalesce(reach, (SELECT max(at) FROM theirs)) > u.at + grace THEN 'missing_theirs'
                              ELSE 'in_transit' END) AS v (outcome)
    WHERE u.ours OR u.partner IS NULL;
END
$$;

CREATE FUNCTION model(since timestamptz, until timestamptz, grace interval, reach timestamptz)
RETURNS TABLE (outcome text, our_id int, their_id int) LANGUAGE sql AS $$
    SELECT outcome, our_id, their_id FROM outcomes
    WHERE our_at <@ tstzrange(since, until) OR their_at <@ tstzrange(since, until)
       OR open_at < until AND open_at + grace >= coalesce(
              (SELECT max(at) FROM theirs
               WHERE at < since AND reach IS NULL AND EXISTS (SELECT FROM theirs WHERE at <@ tstzrange(since, until))), since)
$$;

CREATE TABLE reports (seed int, since timestamptz, from_model bool, outcome text, our_id int, their_id int);
CREATE TABLE totals (seed int, lines_left_out bigint);
DO $$
DECLARE
    grace interval;
    reach timestamptz;
    period record;
BEGIN
    FOR seed IN 1 .. 24 LOOP
        grace := ('{0, 1 hour, 1 day, 3 days}'::interval[])[1 + seed % 4];
        reach := CASE seed % 3 WHEN 0 THEN '2026-03-25' END;
        CALL fill(seed);
        CALL compute_outcomes(grace, reach);
        ANALYZE ours, theirs;

        -- Short periods are read by their keys, and long ones with all other lines.
        FOR period IN SELECT lag(cut, 1, '-infinity') OVER (ORDER BY cut) AS since, cut AS until
                      FROM (SELECT timestamptz '2026-03-01' + pick(44 * 24, seed, i) * interval '1 hour'
                            FROM generate_series(1, (ARRAY[0, 3, 10, 40, 80])[1 + seed % 5]) i
                            UNION SELECT 'infinity') AS cuts (cut)
        LOOP
            INSERT INTO reports
            SELECT seed, period.since, true, * FROM model(period.since, period.until, grace, reach)
            UNION ALL
            SELECT seed, period.since, false, outcome, our_id::int, their_id::int
            FROM idem.reconcile('ours', 'theirs', period.since, period.until, grace, reach);
        END LOOP;
        INSERT INTO totals
        SELECT seed, (SELECT count(*) FROM ours) + (SELECT count(*) FROM theirs) - count(DISTINCT our_id) - count(DISTINCT their_id)
        FROM (SELECT * FROM reports WHERE NOT from_model) r (n) WHERE n = seed;
    END LOOP;
END
$$;

\echo Rows that only one of them has:
SELECT seed, since, outcome, our_id, their_id, array_agg(from_model) AS from_model FROM reports
GROUP BY 1, 2, 3, 4, 5 HAVING count(*) <> 2 OR count(DISTINCT from_model) <> 2 ORDER BY 1, 2, 4, 5 LIMIT 10;
SELECT outcome, count(*) FROM reports WHERE NOT from_model GROUP BY 1 ORDER BY outcome COLLATE "C";
SELECT sum(lines_left_out) AS lines_left_out FROM totals;

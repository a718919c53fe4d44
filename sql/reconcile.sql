-- reconcile: every line of the period is reported once, by kind of difference.
\set VERBOSITY sqlstate
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
CREATE TABLE ours (id int, reference text, amount bigint, at timestamptz, currency char(3), status text);
CREATE TABLE theirs (id text, reference varchar, amount numeric, at timestamptz, currency text, status text);
CREATE FUNCTION report(day int, grace interval = '3 days', complete_until timestamptz = NULL)
RETURNS TABLE (outcome text, reference text, our_id text, their_id text, detail text) LANGUAGE sql AS $$
    SELECT outcome, reference, our_id, their_id, detail
    FROM idem.reconcile('ours', 'theirs', make_date(2026, 3, day), make_date(2026, 3, day + 1), grace, complete_until)
    ORDER BY reference COLLATE "C", our_id, their_id
$$;

-- Each outcome.
INSERT INTO ours VALUES
    (1, 'same', 100, '2026-03-01 06:00', 'EUR', 'paid'),
    (2, 'only ours', 100, '2026-03-01 00:00', 'EUR', 'paid'),
    (3, 'amount', 100, '2026-03-01 06:00', 'EUR', 'paid'),
    (4, 'currency', 100, '2026-03-01 06:00', 'EUR', 'paid'),
    (5, 'status', 100, '2026-03-01 06:00', 'EUR', 'paid'),
    (6, 'we twice', 100, '2026-03-01 06:00', 'EUR', 'paid'),
    (7, 'we twice', 100, '2026-03-01 06:01', 'EUR', 'paid'),
    (8, 'they twice', 100, '2026-03-01 06:00', 'EUR', 'paid'),
    (9, NULL, 100, '2026-03-01 06:00', 'EUR', 'paid'),
    (10, 'reused', 100, '2026-03-01 06:00', 'EUR', 'paid'),
    (11, 'reused', 200, '2026-03-01 07:00', 'EUR', 'paid'),
    (12, 'no amount', NULL, '2026-03-01 07:00', 'EUR', 'paid'),
    (13, 'no time', 100, NULL, 'EUR', 'paid'),
    (14, 'next day', 100, '2026-03-02 00:00', 'EUR', 'paid');
INSERT INTO theirs VALUES
    ('a', 'same', 100.00, '2026-03-01 23:59:59.999999', 'EUR', 'paid'),
    ('b', 'only theirs', 100, '2026-03-01 06:00', 'EUR', 'paid'),
    ('c', 'amount', 99.5, '2026-03-01 06:00', 'EUR', 'paid'),
    ('d', 'currency', 110, '2026-03-01 06:00', 'USD', 'paid'),
    ('e', 'status', 100, '2026-03-01 06:00', 'EUR', NULL),
    ('f', 'we twice', 100, '2026-03-01 06:05', 'EUR', 'paid'),
    ('g', 'they twice', 100, '2026-03-01 06:00', 'EUR', 'paid'),
    ('g', 'they twice', 100, '2026-03-01 06:00', 'EUR', 'paid'),
    ('h', '', 100, '2026-03-01 06:00', 'EUR', 'paid'),
    ('i', 'reused', 300, '2026-03-01 05:00', 'EUR', 'paid'),
    ('j', 'reused', 200, '2026-03-01 06:00', 'EUR', 'paid'),
    ('k', 'reused', 100, '2026-03-01 07:00', 'EUR', 'paid'),
    ('l', 'no amount', NULL, '2026-03-01 07:00', 'EUR', 'paid'),
    ('m', 'only theirs', 100, '2026-03-01 06:00', 'EUR', 'paid');
SELECT * FROM report(1, complete_until => '2026-04-01');
SELECT * FROM idem.reconcile('ours', 'theirs', '-infinity', 'infinity', '1 day') WHERE reference = 'amount';

-- Optional columns count only if both sides have them.  Names stay data.
CREATE VIEW "銀行 ""x""; --" AS SELECT reference, amount, at::date AS at FROM theirs;
SELECT outcome, reference, our_id, their_id
FROM idem.reconcile('ours', '"銀行 ""x""; --"', '2026-03-01', '2026-03-02')
WHERE reference IN ('currency', 'status') ORDER BY 2;

-- By default, a payment is matched across midnight, and is never missing just because it was booked late.
TRUNCATE ours, theirs;
INSERT INTO ours VALUES
    (1, 'midnight', 1, '2026-03-01 23:59:59'),
    (2, 'at the end of grace', 1, '2026-03-01 12:00'),
    (3, 'after grace', 1, '2026-03-01 12:00'),
    (4, 'last month', 1, '2026-03-01 12:00'),
    (5, 'charged again', 1, '2026-03-01 12:00'),
    (6, 'sent again', 1, '2026-03-01 12:00'),
    (7, 'sent again', 1, '2026-03-09 12:00'),
    (8, 'late and wrong', 1, '2026-03-01 12:00'),
    (9, 'agreeing before near', 1, '2026-03-01 12:00');
INSERT INTO theirs VALUES
    ('a', 'midnight', 1, '2026-03-02 00:00:01'),
    ('b', 'at the end of grace', 1, '2026-03-04 12:00'),
    ('c', 'after grace', 1, '2026-03-04 12:00:00.000001'),
    ('d', 'last month', 1, '2026-02-01 12:00'),
    ('e', 'charged again', 1, '2026-03-01 12:01'),
    ('f', 'charged again', 1, '2026-03-02 12:00'),
    ('g', 'charged again', 1, '2026-03-20 12:00'),
    ('h', 'sent again', 1, '2026-03-09 12:01'),
    ('i', 'late and wrong', 2, '2026-03-09 12:00'),
    ('j', 'agreeing before near', 2, '2026-03-01 12:00'),
    ('k', 'agreeing before near', 1, '2026-03-02 12:00');
SELECT outcome, reference FROM idem.reconcile('ours', 'theirs', '2026-03-01', '2026-03-02') WHERE our_id < '4' ORDER BY our_id;
SELECT day, r.* FROM generate_series(1, 30) day, report(day) r;

-- A line is missing only once their side is past its grace, or the caller says that it is.
TRUNCATE ours, theirs;
INSERT INTO ours VALUES (1, 'lost', 1, '2026-03-01 12:00');
SELECT day, outcome FROM generate_series(1, 9) day, report(day);
SELECT complete_until, outcome
FROM unnest('{2026-03-04 12:00, 2026-03-04 12:00:01, infinity}'::timestamptz[]) complete_until, report(1, '3 days', complete_until);
INSERT INTO theirs VALUES ('a', 'no time', 1, NULL), ('b', 'no end', 1, 'infinity'), ('c', 'other', 1, '2026-03-04');
SELECT day, outcome FROM generate_series(1, 9) day, report(day) WHERE our_id = '1';

-- The period that brings the evidence reports the line, though its grace ended in an earlier one.
INSERT INTO theirs VALUES ('d', NULL, 1, '2026-03-07'), ('e', 'next', 1, '2026-03-08');
SELECT day, outcome, detail FROM generate_series(1, 9) day, report(day) WHERE our_id = '1';
SELECT outcome FROM report(1, complete_until => '2026-03-02') WHERE our_id = '1';
SELECT outcome FROM idem.reconcile('ours', 'theirs', '-infinity', '2026-04-01') WHERE our_id = '1';

-- A day of grace is one of the session's time zone: this one has 23 hours.
TRUNCATE ours, theirs;
INSERT INTO ours VALUES (1, 'spring', 1, '2026-03-28 12:00Z');
INSERT INTO theirs VALUES ('a', 'spring', 1, '2026-03-29 11:30Z');
SELECT outcome FROM report(28, '1 day');
SET TimeZone = 'Europe/Berlin';
SELECT outcome FROM report(28, '1 day');
SET TimeZone = 'UTC';

-- Settlements.  A batch is as late as its last line, and only its fees are deducted.
CREATE TABLE charges (id int, reference text, amount numeric, at timestamptz, currency text, batch text, fee numeric);
CREATE TABLE payouts (LIKE charges);
INSERT INTO charges VALUES
    (1, 'c1', 100, '2026-02-01', 'EUR', 'right', 3), (2, NULL, 50, '2026-03-01', 'EUR', 'right', NULL),
    (3, 'c3', -20, '2026-03-01', 'EUR', 'right', 0.5),
    (4, 'c4', 100, '2026-03-01', 'EUR', 'short', 3), (5, 'c5', 100, '2026-03-01', 'EUR', 'short', 3),
    (6, 'c6', 10, '2026-03-01', 'USD', 'mixed', 0), (7, 'c7', 10, '2026-03-02', 'EUR', 'mixed', 0),
    (8, 'c8', 10, '2026-03-01', 'EUR', 'unpaid', 1), (9, 'c9', 10, '2026-03-09', 'EUR', 'unpaid', 1),
    (10, 'c10', 10, '2026-03-01', 'EUR', 'lost', 1),
    (11, 'alone', 10, '2026-03-01', 'EUR', ' ', 1),
    (12, 'c12', NULL, '2026-03-01', 'EUR', 'unknown', 1);
INSERT INTO payouts VALUES
    (1, 'right', 126.5, '2026-03-03', 'EUR', 'theirs is ignored', 9), (2, 'short', 190, '2026-03-03', 'EUR', NULL, NULL),
    (3, 'mixed', 20, '2026-03-03', 'EUR', NULL, NULL), (4, 'alone', 10, '2026-03-03', 'EUR', NULL, NULL),
    (5, 'unknown', 10, '2026-03-03', 'EUR', NULL, NULL), (6, 'right', 126.5, '2026-03-10', 'EUR', NULL, NULL);
SELECT outcome, reference, our_amount, their_amount, our_id, their_id, detail
FROM idem.reconcile('charges', 'payouts', '-infinity', 'infinity') ORDER BY our_id::int;
SELECT day::date, string_agg(our_id, ' ' ORDER BY our_id::int) AS reported
FROM generate_series(timestamptz '2026-02-01', '2026-03-14', '1 day') day,
     idem.reconcile('charges', 'payouts', day, day + '1 day')
GROUP BY 1 ORDER BY 1;

-- A line in another currency is noticed wherever it stands in its batch.
CREATE VIEW odd_charges AS
SELECT 'c' || odd || n AS reference, 10 AS amount, timestamptz '2026-03-01' + n * interval '1 hour' AS at,
       CASE n WHEN odd THEN 'USD' ELSE 'EUR' END AS currency, 'b' || odd AS batch
FROM generate_series(1, 3) odd, generate_series(1, 3) n;
CREATE VIEW odd_payouts AS
SELECT DISTINCT batch AS reference, 30 AS amount, timestamptz '2026-03-02' AS at, 'EUR' AS currency FROM odd_charges;
SELECT outcome, detail, count(*) FROM idem.reconcile('odd_charges', 'odd_payouts', '-infinity', 'infinity')
GROUP BY 1, 2 ORDER BY 2;

-- With indexes, a day's report reads that day's lines and few others, and still finds a partner years away.
CREATE TABLE long_ours AS
SELECT n AS id, 'r' || n AS reference, 1 AS amount, timestamptz '2020-01-01' + n * interval '1 hour' AS at, NULL AS batch
FROM generate_series(0, 29999) n;
CREATE TABLE long_theirs AS SELECT id, reference, amount, CASE id WHEN 20000 THEN '2019-01-01' ELSE at END AS at FROM long_ours;
CREATE INDEX ON long_ours (reference);
CREATE INDEX ON long_ours (batch);
CREATE INDEX ON long_ours (at);
CREATE INDEX ON long_theirs (reference);
CREATE INDEX ON long_theirs (at);
ANALYZE long_ours, long_theirs;
CREATE VIEW lines_read AS
SELECT sum(pg_stat_get_xact_tuples_returned(oid)) AS n FROM pg_class WHERE relname LIKE 'long%';
BEGIN;
SELECT n AS before FROM lines_read \gset
SELECT outcome, count(*) FROM idem.reconcile('long_ours', 'long_theirs', '2022-04-13', '2022-04-14') GROUP BY 1 ORDER BY 1;
SELECT n - :before BETWEEN 48 AND 1000 AS few FROM lines_read;
COMMIT;

-- Random lines, through temporary files, with 10,000 on one reference.
TRUNCATE ours, theirs;
SET work_mem = '64kB';
SELECT setseed(0.5);
INSERT INTO ours SELECT i, CASE WHEN i > 10000 THEN floor(random() * 9000) ELSE -1 END, 10 + random() * 3,
                        timestamptz '2026-03-01' + random() * interval '23 hours'
FROM generate_series(1, 30000) i;
INSERT INTO theirs SELECT i, CASE WHEN i > 10000 THEN floor(random() * 9000) ELSE -1 END, 10 + (random() * 3)::int,
                          timestamptz '2026-03-01' + random() * interval '23 hours'
FROM generate_series(1, 31000) i;
SELECT count(our_id) AS ours, count(DISTINCT our_id) AS once, count(their_id) AS theirs, count(DISTINCT their_id) AS once,
       count(*) FILTER (WHERE outcome = 'matched') = (
           SELECT sum(least(o.count, t.count))
           FROM (SELECT reference, amount, count(*) FROM ours GROUP BY 1, 2) o
           JOIN (SELECT reference, amount, count(*) FROM theirs GROUP BY 1, 2) t USING (reference, amount)
       ) AS all_that_can_match_do
FROM report(1);

-- The caller's rights and row security apply.  Nothing is written.
CREATE ROLE regress_clerk;
SELECT idem.grant_access('regress_clerk');
GRANT SELECT ON ours TO regress_clerk;
SET ROLE regress_clerk;
SELECT count(*) FROM report(1);
RESET ROLE;
GRANT SELECT ON theirs TO regress_clerk;
ALTER TABLE theirs ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON theirs USING (id IN ('1', '2'));
BEGIN READ ONLY;
SET LOCAL ROLE regress_clerk;
SELECT count(their_id) FROM report(1);
COMMIT;
DROP OWNED BY regress_clerk;
DROP ROLE regress_clerk;

-- Bad input.
CREATE VIEW no_time AS SELECT reference, amount FROM ours;
CREATE VIEW text_time AS SELECT reference, amount, at::text FROM ours;
CREATE VIEW real_amount AS SELECT reference, amount::real, at FROM ours;
SELECT idem.reconcile('ours', 'no_time', '2026-03-01', '2026-03-02');
SELECT idem.reconcile('ours', 'text_time', '2026-03-01', '2026-03-02');
SELECT idem.reconcile('real_amount', 'theirs', '2026-03-01', '2026-03-02');
SELECT idem.reconcile(NULL, 'theirs', '2026-03-01', '2026-03-02');
SELECT idem.reconcile(0, 'theirs', '2026-03-01', '2026-03-02');
SELECT idem.reconcile('ours', 'theirs', NULL, '2026-03-02');
SELECT idem.reconcile('ours', 'theirs', '2026-03-01', '2026-03-01');
SELECT idem.reconcile('ours', 'theirs', '2026-03-01', '2026-03-02', '-1 second');
SELECT idem.reconcile('ours', 'theirs', '2026-03-01', '2026-03-02', NULL);
CREATE VIEW text_fee AS SELECT reference, amount, at, batch, fee::text FROM charges;
SELECT idem.reconcile('text_fee', 'theirs', '2026-03-01', '2026-03-02');

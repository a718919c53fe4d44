-- Returns, fees, sums, suggestions, manual matches, and gaps between statements.
\set ECHO none
\pset format unaligned
\pset tuples_only on
\set VERBOSITY terse
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';

CREATE TABLE ours (id text, reference text, amount numeric, day int,
                   fee numeric, currency text DEFAULT 'EUR', batch text);
CREATE TABLE theirs (id text, reference text, amount numeric, day int,
                     fee numeric, currency text DEFAULT 'EUR', status text, detail text);
CREATE FUNCTION get_time(day int) RETURNS timestamptz LANGUAGE sql AS
    $$SELECT timestamptz '2026-02-28' + day * interval '1 day'$$;
CREATE VIEW our_lines AS SELECT *, get_time(day) AS at FROM ours;
CREATE VIEW their_lines AS SELECT *, get_time(day) AS at FROM theirs;
CREATE TABLE matches (our_id text, their_id text);
CREATE FUNCTION get_report(first_day int = 1, last_day int = 99)
RETURNS TABLE (reference text, outcome text, our_id text, their_id text, detail text)
LANGUAGE sql AS $$
    SELECT reference, outcome, our_id, their_id, detail
    FROM idem.reconcile_account('our_lines', 'their_lines', get_time(first_day), get_time(last_day + 1),
                                complete_until => 'infinity', matches => 'matches')
    ORDER BY reference COLLATE "C", our_id COLLATE "C", their_id COLLATE "C"
$$;

\echo -- Returns
INSERT INTO ours VALUES
    ('o1', 'returned', -80, 1), ('o2', 'same day', 80, 1), ('o3', 'less a fee', -80, 1),
    ('o4', 'recorded', -80, 1), ('o5', 'recorded', 80, 4), ('o6', 'double charge', -80, 1),
    ('o7', 'sent again', -80, 1), ('o8', 'sent again', -80, 9), ('o9', 'wrong sign', -80, 1),
    ('oa', 'earlier credit', -80, 5), ('ob', 'failed return', -80, 1),
    ('oc', 'refund differs', 100, 1), ('od', 'refund differs', -20, 4),
    ('oe', 'other currency', -80, 1), ('of', 'larger credit', -80, 1);
INSERT INTO ours VALUES ('og', 'c1', 30, 1, 1, 'EUR', 'payout'), ('oh', 'c2', 50, 1, 1, 'EUR', 'payout');
INSERT INTO theirs VALUES
    ('t1', 'returned', -80, 1), ('t2', 'returned', 80, 4),
    ('t3', 'same day', -80, 1), ('t4', 'same day', 80, 1),
    ('t5', 'less a fee', -80, 1), ('t6', 'less a fee', 75, 4),
    ('t7', 'recorded', -80, 1), ('t8', 'recorded', 80, 4),
    ('t9', 'double charge', -80, 1), ('ta', 'double charge', -80, 2), ('tb', 'double charge', 80, 3),
    ('tc', 'sent again', -80, 1), ('td', 'sent again', 80, 4), ('te', 'wrong sign', 80, 1),
    ('tf', 'earlier credit', 80, 1), ('tg', 'earlier credit', -80, 5),
    ('th', 'failed return', -80, 1), ('ti', 'refund differs', 100, 1), ('tj', 'refund differs', -25, 4),
    ('tk', 'other currency', -80, 1), ('tl', 'larger credit', -80, 1), ('tm', 'larger credit', 90, 2),
    ('tn', 'payout', 78, 2), ('to', 'payout', -78, 3);
INSERT INTO theirs VALUES ('tp', 'failed return', 80, 4, NULL, 'EUR', 'Failed'),
                          ('tq', 'other currency', 80, 4, NULL, 'USD', NULL);
SELECT * FROM get_report();
SELECT day, r.* FROM generate_series(1, 9) AS day, get_report(day, day) AS r WHERE reference = 'returned';

\echo -- Each return reverses a different payment
TRUNCATE ours, theirs;
INSERT INTO ours VALUES ('o1', 'rent', -80, 1), ('o2', 'rent', -80, 2);
INSERT INTO theirs VALUES ('t1', 'rent', -80, 1), ('t2', 'rent', -80, 2),
                          ('t3', 'rent', 80, 4), ('t4', 'rent', 80, 5);
SELECT * FROM get_report();

\echo -- Amounts in different currencies are not summed
TRUNCATE ours, theirs;
INSERT INTO ours VALUES ('o1', 'parts', 200, 1);
INSERT INTO theirs VALUES ('t1', 'parts', 150, 1, NULL, 'EUR'), ('t2', 'parts', 50, 1, NULL, 'USD');
SELECT * FROM get_report();

\echo -- A manually matched line leaves its batch
TRUNCATE ours, theirs;
INSERT INTO ours VALUES ('o1', 'c1', 30, 1, NULL, 'EUR', 'payout'), ('o2', 'c2', 50, 1, NULL, 'EUR', 'payout');
INSERT INTO theirs VALUES ('t1', 'payout', 30, 2), ('t2', 'paid separately', 50, 2);
INSERT INTO matches VALUES ('o2', 't2');
SELECT * FROM get_report();
TRUNCATE matches;

\echo -- Fees, currencies, statuses and sums
TRUNCATE ours, theirs;
INSERT INTO ours VALUES
    ('o1', 'fee differs', 100, 1, 3.20), ('o2', 'fee sign', 100, 1, 3.20),
    ('o3', 'fee unknown', 100, 1, 3.20), ('o4', 'their fee explains', 1000, 1, NULL),
    ('o5', 'our fee explains', -100, 1, 2), ('o6', 'fee does not explain', 1000, 1, NULL),
    ('o7', 'failed', 1, 1, NULL), ('o8', 'completed', 1, 1, NULL), ('o9', 'installments', 200, 1, NULL),
    ('oa', 'legs', -97, 1, NULL), ('ob', 'legs', -3, 1, NULL), ('oc', 'failed part', 200, 1, NULL);
INSERT INTO ours VALUES ('od', 'case', 1, 1, NULL, 'usd');
INSERT INTO theirs VALUES
    ('t1', 'fee differs', 100, 1, 9.99), ('t2', 'fee sign', 100, 1, -3.2),
    ('t3', 'fee unknown', 100, 1, NULL), ('t4', 'their fee explains', 985, 1, 15),
    ('t5', 'our fee explains', -102, 1, NULL), ('t6', 'fee does not explain', 984, 1, 15),
    ('t9', 'installments', 150, 1, NULL), ('ta', 'installments', 50, 2, NULL),
    ('tb', 'legs', -100, 1, NULL), ('tc', 'failed part', 150, 1, NULL);
INSERT INTO theirs VALUES
    ('t7', 'failed', 1, 1, NULL, 'EUR', 'Failed'), ('t8', 'completed', 1, 1, NULL, 'EUR', 'Completed'),
    ('td', 'case', 1, 1, NULL, 'USD', NULL), ('te', 'failed part', 50, 2, NULL, 'EUR', 'failed');
SELECT * FROM get_report();

\echo -- A status that only one side has
CREATE VIEW lines_with_status AS
SELECT status AS reference, 1 AS amount, get_time(1) AS at, status
FROM unnest('{Completed, Failed, " declined ", Pending, Rechazado}'::text[]) AS status;
CREATE VIEW lines_without_status AS SELECT reference, amount, at FROM lines_with_status;
SELECT reference, only_theirs.outcome, only_ours.outcome
FROM idem.reconcile('lines_without_status', 'lines_with_status', '-infinity', 'infinity') AS only_theirs
JOIN idem.reconcile('lines_with_status', 'lines_without_status', '-infinity', 'infinity') AS only_ours
USING (reference) ORDER BY reference COLLATE "C";

\echo -- Suggestions
TRUNCATE ours, theirs;
INSERT INTO ours VALUES
    ('o1', 'INV-1', 250, 1), ('o2', 'INV-10', 250, 1), ('o3', 'INV-3', 99, 1), ('o4', 'INV-4', 7, 1),
    ('o5', 'INV-5', 8, 1), ('o6', 'our INV-6', 9, 1), ('o7', 'INV-7', 10, 1);
INSERT INTO theirs VALUES
    ('t2', 'Thanks for INV-10.', 250.00, 1), ('t3', 'inv-3', 99, 1), ('t5', 'Paid INV-5', 8.01, 1),
    ('t6', 'INV-6', 9, 1);
INSERT INTO theirs VALUES ('t4', NULL, 7, 1, NULL, 'EUR', NULL, '請求INV-4分'),
                          ('t7', 'Paid INV-7', 10, 1, NULL, 'USD', NULL, NULL);
SELECT * FROM get_report();

\echo -- 20,000 unmatched lines of one amount, through temporary files
TRUNCATE ours, theirs;
SET work_mem = '64kB';
INSERT INTO ours SELECT n, 'INV-' || n, 9.99, 1 FROM generate_series(1, 10000) AS n;
INSERT INTO theirs SELECT n, 'Invoice inv-' || n, 9.99, 1 FROM generate_series(1, 10000) AS n;
SELECT outcome, count(*) FROM get_report()
WHERE detail LIKE format('possible match: %% line "%s"', coalesce(our_id, their_id))
GROUP BY 1 ORDER BY 1;

\echo -- Manual matches.  The 10,000 other lines make a short period read its lines by key.
TRUNCATE ours, theirs;
INSERT INTO ours SELECT 'x' || n, 'x' || n, 1, -100 FROM generate_series(1, 10000) AS n;
INSERT INTO ours VALUES
    ('o1', 'fee', -9.90, 1), ('o2', 'INV-2', 30, 1), ('o3', 'INV-3', 70, 20), ('o4', 'split', 200, 1),
    ('o5', 'short', 100, 1), ('o6', 'deleted', 1, 1), ('o7', 'returned', -80, 1),
    ('o8', 'overridden', 5, 1), ('o9', 'chain', 1, 1), ('oa', 'chain', 4, 1);
INSERT INTO theirs VALUES
    ('t1', NULL, -9.90, 30), ('t2', 'INV-2 INV-3', 100, 10), ('t3', 'a', 150, 1), ('t4', 'b', 50, 2),
    ('t5', 'c', 90, 1), ('t7', 'bank text', -80, 2), ('t8', 'bank text', 80, 40),
    ('t9', 'overridden', 5, 1), ('ta', 'd', 5, 1), ('tb', 'e', 2, 1), ('tc', 'f', 3, 1);
INSERT INTO matches VALUES
    ('o1', 't1'), ('o1', 't1'), ('o2', 't2'), ('o3', 't2'), ('o4', 't3'), ('o4', 't4'), ('o5', 't5'),
    ('o6', 't6'), ('o7', 't7'), ('o8', 'ta'), ('o9', 'tb'), ('oa', 'tc'), ('oa', 'tb');
ANALYZE ours, theirs;
SELECT * FROM get_report();
SELECT 'daily reports have the same rows', NOT EXISTS (
    (SELECT r.* FROM generate_series(1, 40) AS day, get_report(day, day) AS r EXCEPT SELECT * FROM get_report())
    UNION ALL
    (SELECT * FROM get_report() EXCEPT SELECT r.* FROM generate_series(1, 40) AS day, get_report(day, day) AS r));
SELECT 'a long period has the same rows', NOT EXISTS (SELECT * FROM get_report() EXCEPT SELECT * FROM get_report(-200));
SELECT * FROM get_report(20, 20);

\echo -- Invalid manual matches
INSERT INTO theirs VALUES ('t1', NULL, 1, 1);
SELECT count(*) FROM get_report();
INSERT INTO matches VALUES ('o1', NULL);
SELECT count(*) FROM get_report();
CREATE VIEW lines_without_id AS SELECT reference, amount, at FROM our_lines;
SELECT idem.reconcile_account('lines_without_id', 'their_lines', '-infinity', 'infinity', matches => 'matches');
SELECT idem.reconcile_account('our_lines', 'their_lines', '-infinity', 'infinity', matches => 'ours');

\echo -- Gaps: the days on which an unmatched line of ours is in transit, with a grace of one day
TRUNCATE ours, theirs;
INSERT INTO ours SELECT day, 'pay-' || day, -1, day FROM generate_series(1, 20) AS day;
INSERT INTO theirs VALUES ('t1', 'scheduled', 1, 99);
CREATE TABLE periods (since timestamptz, until timestamptz,
                      opening_balance numeric, closing_balance numeric, account text);
CREATE FUNCTION list_in_transit(statements numeric[], complete_until timestamptz = NULL)
RETURNS text LANGUAGE sql AS $$
    DELETE FROM periods;
    INSERT INTO periods
    SELECT get_time(statements[i][1]::int), get_time(statements[i][2]::int + 1),
           statements[i][3], statements[i][4]
    FROM generate_subscripts(statements, 1) AS i;
    SELECT string_agg(our_id, ' ' ORDER BY our_at)
    FROM idem.reconcile_account('our_lines', 'their_lines', '-infinity', 'infinity', '1 day',
                                complete_until, 'periods')
    WHERE outcome = 'in_transit'
$$;
SELECT name, list_in_transit(statements::numeric[]) FROM (VALUES
    ('no statement', '{}'),
    ('one statement', '{{3, 17, 5, 6}}'),
    ('adjacent', '{{1, 9, NULL, NULL}, {10, 30, NULL, NULL}}'),
    ('overlapping', '{{1, 12, 5, 6}, {10, 30, 7, 8}, {2, 3, 1, 2}}'),
    ('a missing day', '{{1, 9, NULL, NULL}, {11, 30, NULL, NULL}}'),
    ('days without payments', '{{1, 9, 5, 6}, {13, 30, 6.00, 8}}'),
    ('a swept account', '{{1, 9, 0, 0}, {13, 30, 0, 0}}'),
    ('adjacent, but the balances differ', '{{1, 9, 5, 6}, {10, 30, 7, 8}}'),
    ('pages', '{{1, 9, 5, 7}, {1, 9, 7, 6}, {13, 30, 6, 8}}')
) AS cases (name, statements);
SELECT 'complete_until', list_in_transit('{{1, 9, NULL, NULL}, {11, 15, NULL, NULL}}', 'infinity');
SELECT our_id, outcome, detail
FROM idem.reconcile_account('our_lines', 'their_lines', '-infinity', 'infinity', '1 day', periods => 'periods')
WHERE our_id IN ('2', '10', '12') ORDER BY our_at;
UPDATE periods SET account = since::date;
SELECT idem.reconcile_account('our_lines', 'their_lines', '-infinity', 'infinity', periods => 'periods');
SELECT idem.reconcile_account('our_lines', 'their_lines', '-infinity', 'infinity', periods => 'ours');

\echo -- Both relations are read with the privileges of the caller
CREATE ROLE regress_reconciler;
SELECT FROM idem.grant_access('regress_reconciler', '{money_read}');
GRANT SELECT ON our_lines, their_lines TO regress_reconciler;
SET ROLE regress_reconciler;
SELECT idem.reconcile_account('our_lines', 'their_lines', '-infinity', 'infinity', periods => 'periods');
SELECT idem.reconcile_account('our_lines', 'their_lines', '-infinity', 'infinity', matches => 'matches');
RESET ROLE;
DROP OWNED BY regress_reconciler;
DROP ROLE regress_reconciler;

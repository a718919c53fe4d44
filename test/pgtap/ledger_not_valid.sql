-- From PostgreSQL 18, a column can be NOT NULL while it has nulls.
BEGIN;
SELECT no_plan();
SELECT current_setting('server_version_num')::int >= 180000 AS possible \gset
\if :possible

CREATE TABLE facts (a int, b int);
CREATE TABLE parts (a int, b int) PARTITION BY LIST (a);
CREATE TABLE rest PARTITION OF parts DEFAULT;
INSERT INTO facts VALUES (1, NULL), (1, NULL);
INSERT INTO parts TABLE facts;
ALTER TABLE facts ADD CONSTRAINT later NOT NULL b NOT VALID;
ALTER TABLE parts ADD CONSTRAINT later NOT NULL b NOT VALID;

SELECT throws_ok(format($$SELECT idem.add_ledger(%L, '{a, b}')$$, t), '23502', NULL, 'null keys are refused in ' || t)
FROM unnest('{facts, parts}'::text[]) t;
TRUNCATE facts, parts;
SELECT ok(idem.add_ledger('facts', '{a, b}') AND idem.add_ledger('parts', '{a, b}'), 'without them, it is a ledger');
SELECT ok(bool_and(convalidated), 'whose constraint is validated') FROM pg_constraint WHERE conname = 'later';
SELECT is(idem.add_ledger('facts', '{a, b}') OR idem.add_ledger('parts', '{a, b}'), false, 'once');

\else
SELECT skip('NOT NULL cannot be NOT VALID before 18');
\endif
SELECT * FROM finish();
ROLLBACK;

--
-- The view health: each problem appears, with its subject and its age, and goes when it is mended
--
CREATE VIEW problems AS SELECT problem, severity, subject, count FROM idem.health WHERE hint <> '' ORDER BY 1, 3;

-- Finished work, work in progress and work that is not due are no problem.
CREATE TABLE orders (id int PRIMARY KEY, status text, version int);
SELECT idem.add_state_machine('orders', 'status', '{"a": ["b"]}'), idem.add_version('orders', 'version');
SELECT outcome FROM idem.run('pay', 'done', 'SELECT 1');
SELECT outcome FROM idem.claim('pay', 'working', 'r', lease => '1 hour');
SELECT idem.abandon('pay', 'given up', attempt) FROM idem.claim('pay', 'given up', 'r', lease => '1 hour');
SELECT outcome FROM idem.enqueue('mail', 'next month', '1', delay => '30 days');
TABLE problems;

-- A key is in doubt from when it first was until it is finished, however often recovery fails.
SELECT outcome FROM idem.claim('pay', 'lost', 'r', lease => '1 us');
TABLE problems;
SELECT since AS first FROM idem.health \gset
SELECT tries FROM idem.recover('pay', lease => '1 us');
SELECT since = :'first' AS same_age, lease_until > :'first' AS new_lease FROM idem.in_doubt;
SELECT attempt FROM idem.recover('pay', lease => '1 hour') \gset
SELECT problem, since = :'first' AS same_age FROM idem.health;
SELECT idem.complete('pay', 'lost', 'ok', attempt => :attempt);
TABLE problems;

-- The only worker died.
SELECT outcome FROM idem.enqueue('mail', 'held', '1');
SELECT key FROM idem.dequeue('mail', '1 us');
TABLE problems;
SELECT idem.ack('mail', key, attempt) FROM idem.dequeue('mail');

ALTER TABLE orders DISABLE TRIGGER USER;
TABLE problems;
ALTER TABLE orders ENABLE TRIGGER USER;

-- Rows that expired long ago.  In a large table their number is an estimate.
INSERT INTO idem.once_store SELECT 's', n, now() - interval '1 minute' FROM generate_series(1, 10) AS n;
TABLE problems;
UPDATE idem.once_store SET keep_until = now() - interval '1 hour';
TABLE problems;
INSERT INTO idem.once_store SELECT 'large', n, now() - interval '1 hour' FROM generate_series(1, 60000) AS n;
SELECT problem, count BETWEEN 30000 AND 120000 AS near FROM idem.health;
SELECT idem.purge(100000);

BEGIN;
UPDATE pg_extension SET extversion = '1.9' WHERE extname = 'idem';
SELECT problem, severity, replace(hint, default_version, 'N') AS hint
FROM idem.health, pg_available_extensions WHERE name = 'idem';
ROLLBACK;
TABLE problems;

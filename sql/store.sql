--
-- The store keeps working, or refuses clearly, whatever an operator does to idem's tables
--
\set VERBOSITY terse
CREATE FUNCTION request(key text) RETURNS text
LANGUAGE sql AS 'SELECT outcome FROM idem.run(''store'', key, ''SELECT 1'')';
SELECT request('a'), request('a');

-- Every index is kept up, partial or on an expression.
CREATE INDEX by_status ON idem.key_store (status) WHERE status = 200;
SELECT request('b');
CREATE INDEX by_upper ON idem.key_store (upper(key));
SELECT request('c');
SET enable_seqscan = off;
SELECT string_agg(key, ' ' ORDER BY key) FROM idem.key_store WHERE status = 200;
SELECT key FROM idem.key_store WHERE upper(key) = 'C';
RESET enable_seqscan;
DROP INDEX idem.by_status, idem.by_upper;

-- A rewrite, a new primary key index, or a constraint.
VACUUM FULL idem.key_store;
REINDEX TABLE CONCURRENTLY idem.key_store;
ALTER TABLE idem.key_store ADD CONSTRAINT no_x CHECK (key <> 'x');
SELECT request('c'), request('d');
SELECT request('x');
ALTER TABLE idem.key_store DROP CONSTRAINT no_x;

-- A trigger fires from the next call on, and may not skip a row.
CREATE FUNCTION audit() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '% %', TG_OP, NEW.key;
    RETURN CASE WHEN NEW.key <> 'skip ' || TG_OP THEN NEW END;
END
$$;
CREATE TRIGGER audit BEFORE INSERT OR UPDATE ON idem.key_store FOR EACH ROW EXECUTE FUNCTION audit();
SELECT request('e'), request('e');
SET client_min_messages = warning;
SELECT request('skip UPDATE');
SELECT request('skip INSERT');
DROP TRIGGER audit ON idem.key_store;

-- A column of the operator's own gets its default, and a changed one is refused.
BEGIN;
ALTER TABLE idem.key_store ADD origin text DEFAULT 'here';
SELECT request('f');
SELECT origin FROM idem.key_store WHERE key = 'f';
ALTER TABLE idem.once_store ALTER keep_until TYPE text;
SELECT idem.once('store', 'a');
ROLLBACK;

-- So is a table that could hold a key twice, compare it otherwise, or hide it.
BEGIN;
SAVEPOINT intact;
ALTER TABLE idem.once_store DROP CONSTRAINT once_store_pkey;
SELECT idem.once('store', 'a');
ROLLBACK TO intact;
ALTER TABLE idem.once_store DROP CONSTRAINT once_store_pkey, ADD PRIMARY KEY (key, scope) DEFERRABLE;
SELECT idem.once('store', 'a');
ROLLBACK TO intact;
ALTER TABLE idem.once_store DROP CONSTRAINT once_store_pkey, ADD PRIMARY KEY (key, scope, keep_until);
SELECT idem.once('store', 'a');
ROLLBACK TO intact;
ALTER TABLE idem.limit_store ALTER key TYPE text COLLATE "default";
SELECT allowed FROM idem.rate_limit('store', 'a', 1, '1 hour');
ROLLBACK TO intact;
ALTER TABLE idem.once_store ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SELECT idem.once('store', 'a');
\echo :LAST_ERROR_SQLSTATE
ROLLBACK;

-- A partitioned table in its place.
BEGIN;
SELECT idem.once('store', 'before');
ALTER TABLE idem.once_store RENAME TO old_store;
CREATE TABLE idem.once_store (LIKE idem.old_store INCLUDING ALL) PARTITION BY HASH (scope);
CREATE TABLE once_all PARTITION OF idem.once_store FOR VALUES WITH (MODULUS 1, REMAINDER 0);
SELECT idem.once('store', 'after'), idem.once('store', 'after');
SELECT key FROM once_all;
ROLLBACK;

-- The extension can be dropped and created again in one session.
DROP EXTENSION idem;
CREATE EXTENSION idem;
SELECT request('a'), request('a');

-- A primary key may list its columns in any order.
BEGIN;
SELECT idem.once('ab', 'cd');
ALTER TABLE idem.once_store DROP CONSTRAINT once_store_pkey, ADD PRIMARY KEY (scope, key);
SELECT idem.once('ab', 'cd') AS same, idem.once('cd', 'ab') AS swapped;
ROLLBACK;

-- Many keys in one statement, of which every 20th is a duplicate.
BEGIN;
SELECT count(*) FILTER (WHERE idem.once('run', key)) AS once,
       count(*) FILTER (WHERE (idem.enqueue('run', key, '1', lane => 'l')).outcome = 'new') AS enqueued,
       count(*) FILTER (WHERE (idem.rate_limit('run', key, 1, '1 hour')).allowed) AS allowed,
       count(*) FILTER (WHERE idem.open_account('run', key, 'EUR')) AS opened
FROM (SELECT (CASE n % 20 WHEN 0 THEN n - 5 ELSE n END)::text FROM generate_series(1, 1000) AS n) AS t (key);
SELECT (SELECT count(*) FROM idem.once_store WHERE scope = 'run') AS once,
       (SELECT count(*) FROM idem.messages) AS messages, (SELECT count(*) FROM idem.place_store) AS places,
       (SELECT count(*) FROM idem.limit_store) AS limits, (SELECT count(*) FROM idem.balances) AS accounts;

-- An expired key is new again, and a duplicate needs no right to write.
SELECT idem.once('run', 'brief', '1 us'), count(idem.once('more', n::text)) FROM generate_series(1, 20) AS n;
SELECT idem.once('run', 'brief');
SELECT count(idem.once('more', n::text)) FROM generate_series(21, 40) AS n;
SET TRANSACTION READ ONLY;
SELECT idem.once('run', 'brief');
ROLLBACK;

-- A duplicate is no error in a unique index that the user has added.
BEGIN;
CREATE UNIQUE INDEX ON idem.account_store (account, currency);
SELECT count(*) FILTER (WHERE idem.open_account('run', n::text, 'EUR')) FROM generate_series(1, 20) AS n;
SELECT idem.open_account('run', '1', 'EUR');
SELECT idem.open_account('another book', '1', 'EUR');
ROLLBACK;

-- A session that loaded this library fails once another has updated the extension.
BEGIN;
UPDATE pg_extension SET extversion = '99.0' WHERE extname = 'idem';
ALTER TABLE idem.once_store SET (fillfactor = 99);
\set VERBOSITY sqlstate
SELECT idem.once('run', 'after a later update');
ROLLBACK;

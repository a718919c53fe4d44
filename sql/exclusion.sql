-- A key may be in at most one of several ledger tables.
CREATE TABLE billed (shop text, order_id bigint);
CREATE TABLE cancelled (id int, store varchar COLLATE "C") PARTITION BY HASH (id);
CREATE TABLE cancelled_0 PARTITION OF cancelled FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE cancelled_1 (store varchar COLLATE "C", id int);
ALTER TABLE cancelled ATTACH PARTITION cancelled_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
CREATE TABLE lost (shop text, order_id smallint);
SELECT idem.add_ledger('billed', '{shop,order_id}'), idem.add_ledger('cancelled', '{store,id}'),
       idem.add_ledger('lost', '{shop,order_id}');
INSERT INTO billed VALUES ('s', 1);
BEGIN;
INSERT INTO lost VALUES ('s', 1);
SELECT idem.add_exclusion('{billed,cancelled,lost}');
ROLLBACK;
SELECT idem.add_exclusion('{billed,cancelled,lost}') AS first, idem.add_exclusion('{lost,billed}') AS again;
INSERT INTO cancelled VALUES (1, 's');
\set VERBOSITY sqlstate
INSERT INTO lost VALUES ('s', 1);
SELECT idem.record('lost', '{"shop": "s", "order_id": 1}');
INSERT INTO cancelled VALUES (1, 'other shop'), (-2, 's'), (3, 's');
INSERT INTO billed VALUES ('s', -2);
INSERT INTO billed VALUES ('s', 3);
INSERT INTO billed VALUES ('s', 4294967299);
WITH b AS (INSERT INTO billed VALUES ('s', 4)) INSERT INTO cancelled VALUES (4, 's');
COPY billed FROM stdin;
s	5
s	3
\.
SELECT count(*) AS locks_left FROM idem.exclusion_store;

-- A partition with facts cannot leave an exclusion, and one that brings a conflict is refused.
ALTER TABLE cancelled DETACH PARTITION cancelled_1;
ALTER TABLE cancelled DETACH PARTITION cancelled_1 CONCURRENTLY;
SELECT count(*) AS pending_detaches FROM pg_inherits WHERE inhdetachpending;
DROP TABLE cancelled_1;
SELECT idem.remove_exclusion('{billed,cancelled,lost}');
ALTER TABLE cancelled DETACH PARTITION cancelled_1;
SELECT idem.add_exclusion('{billed,cancelled,lost}');
INSERT INTO billed VALUES ('s', 3);
ALTER TABLE cancelled ATTACH PARTITION cancelled_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT idem.remove_ledger('cancelled_1');
UPDATE cancelled_1 SET store = 'corrected' WHERE store = 's';
ALTER TABLE cancelled ATTACH PARTITION cancelled_1 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO cancelled_1 VALUES ('s', 3);

-- Renames, forced row security, and a writer who may read nothing.
ALTER TABLE billed RENAME TO "Billed ""請求""";
ALTER TABLE "Billed ""請求""" RENAME order_id TO "Order";
CREATE ROLE regress_owner;
CREATE ROLE regress_writer;
ALTER TABLE "Billed ""請求""" OWNER TO regress_owner, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
GRANT INSERT ON lost TO regress_writer;
SET ROLE regress_writer;
\set VERBOSITY default
INSERT INTO lost VALUES ('s', 1);
\set VERBOSITY sqlstate
INSERT INTO lost VALUES ('s', 6);
RESET ROLE;
ALTER TABLE "Billed ""請求""" RENAME TO billed;

-- Nothing switches it off silently.
SELECT idem.remove_ledger('lost');
SELECT idem.add_ledger('lost', '{order_id}');
DROP TRIGGER idem_exclusion_1 ON lost;
INSERT INTO billed VALUES ('s', 7);
SELECT idem.add_exclusion('{billed,lost}');
INSERT INTO billed VALUES ('s', 6);
SELECT idem.remove_exclusion('{billed,lost}') AS first, idem.remove_exclusion('{billed,lost}') AS again;
INSERT INTO billed VALUES ('s', 6);
INSERT INTO cancelled VALUES (6, 's');
DROP TABLE cancelled;
INSERT INTO billed VALUES ('s', -2);

-- Bad input.
CREATE TABLE plain (shop text, order_id text);
SELECT idem.add_exclusion('{billed,plain}');
SELECT idem.add_ledger('plain', '{shop,order_id}');
SELECT idem.add_exclusion('{billed,plain}');
SELECT idem.add_exclusion('{billed}');
SELECT idem.add_exclusion('{billed,billed}');
SELECT idem.add_exclusion('{billed,NULL}');
SELECT idem.add_exclusion(NULL);
SELECT idem.grant_access('regress_owner');
SET ROLE regress_owner;
SELECT idem.add_exclusion('{billed,lost}');
RESET ROLE;
DROP OWNED BY regress_owner, regress_writer;
DROP ROLE regress_owner, regress_writer;

-- A temporary table would stop every other session's inserts.
CREATE TABLE lasting (id int);
CREATE TEMP TABLE passing (id int);
SELECT idem.add_ledger('lasting', '{id}'), idem.add_ledger('passing', '{id}');
SELECT idem.add_exclusion('{lasting,passing}');

-- Partitions that leave a guarded table, and come back.
BEGIN;
SELECT no_plan();

CREATE ROLE regress_partition_owner;
CREATE SCHEMA app AUTHORIZATION regress_partition_owner;
SET LOCAL search_path = app, public;
SET ROLE regress_partition_owner;
CREATE TABLE orders (id int PRIMARY KEY, status text, stage int DEFAULT 1, version int DEFAULT 1) PARTITION BY RANGE (id);
CREATE TABLE early (gone int, version int DEFAULT 1, stage int DEFAULT 1, status text, id int NOT NULL);
ALTER TABLE early DROP gone;
ALTER TABLE orders ATTACH PARTITION early FOR VALUES FROM (0) TO (10);
CREATE TABLE late PARTITION OF orders FOR VALUES FROM (10) TO (30) PARTITION BY RANGE (id);
CREATE TABLE late_1 PARTITION OF late FOR VALUES FROM (10) TO (20);
CREATE TABLE late_2 PARTITION OF late FOR VALUES FROM (20) TO (30);
CREATE TABLE facts (id int) PARTITION BY RANGE (id);
CREATE TABLE facts_1 PARTITION OF facts FOR VALUES FROM (0) TO (10);
CREATE TABLE facts_2 PARTITION OF facts FOR VALUES FROM (10) TO (20) PARTITION BY RANGE (id);
CREATE TABLE facts_2a PARTITION OF facts_2 FOR VALUES FROM (10) TO (20);
CREATE TABLE facts_empty PARTITION OF facts FOR VALUES FROM (20) TO (30);
CREATE TABLE facts_rest PARTITION OF facts DEFAULT;
RESET ROLE;
SELECT idem.add_state_machine('orders', 'status', '{"ordered": ["billed"], "billed": ["shipped"]}', '{ordered}', history => true),
       idem.add_state_machine('orders', 'stage', '{"1": [2]}'), idem.add_version('orders', 'version'),
       idem.add_ledger('facts', '{id}') \gset
INSERT INTO orders VALUES (1, 'ordered'), (11, 'ordered');
INSERT INTO facts VALUES (1), (11);
CREATE VIEW guards AS SELECT tbl::text, kind, columns, rules, enabled FROM idem.guards;
CREATE TABLE guards_before AS TABLE guards;

-- The owner has no rights on schema idem.
SET ROLE regress_partition_owner;
ALTER TABLE orders DETACH PARTITION early;
SELECT lives_ok($$UPDATE early SET status = 'billed'$$, 'a detached partition takes a legal step');
SELECT throws_ok($$UPDATE early SET status = 'billed'$$, '23I02', NULL, 'but not twice');
SELECT throws_ok($$INSERT INTO early (id, status) VALUES (2, 'billed')$$, '23I01', NULL, 'it keeps its initial states');
SELECT throws_ok('UPDATE early SET stage = 3', '23I01', NULL, 'its second machine');
SELECT throws_ok('UPDATE early SET version = 2', '23I03', NULL, 'and its version');
SELECT throws_ok('ALTER TABLE early DROP status', '2BP01', NULL, 'which are tied to their columns');

ALTER TABLE orders DETACH PARTITION late;
SELECT throws_ok($$UPDATE late SET id = 21, status = 'shipped'$$, '23I01', NULL, 'so does one with partitions of its own');
SELECT throws_ok($$UPDATE late_1 SET status = 'shipped'$$, '23I01', NULL, 'in each of those');
RESET ROLE;
SELECT set_eq($$SELECT kind, columns, rules, enabled FROM guards WHERE tbl = 'early'$$,
              $$SELECT kind, columns, rules, enabled FROM guards WHERE tbl = 'orders'$$, 'the view shows them');
SELECT is(to_state, 'billed', 'its history goes on under its own name') FROM idem.state_changes WHERE tbl = 'early'::regclass;

SET ROLE regress_partition_owner;
ALTER TABLE orders ATTACH PARTITION early FOR VALUES FROM (0) TO (10);
ALTER TABLE orders ATTACH PARTITION late FOR VALUES FROM (10) TO (30);
UPDATE orders SET status = 'shipped' WHERE id = 1;
SELECT is(version, 3, 'one that comes back is guarded once') FROM early;
SELECT throws_ok($$ALTER TABLE late DETACH PARTITION late_1; UPDATE late_1 SET status = 'ordered'$$, '23I02', NULL,
    'a partition of a partition keeps the guards of the root');
RESET ROLE;
SELECT throws_ok($$SET LOCAL session_replication_role = replica; ALTER TABLE orders DETACH PARTITION late;
                   RESET session_replication_role; UPDATE late SET status = 'ordered'$$, '23I02', NULL,
    'also when a replication tool detaches it');
SELECT throws_ok($$ALTER TABLE orders DETACH PARTITION early; SELECT idem.remove_state_machine('orders', 'stage');
                   ALTER TABLE orders ATTACH PARTITION early FOR VALUES FROM (0) TO (10)$$, '0A000', NULL,
    'attaching drops no guard that the parent lacks');
SELECT lives_ok('ALTER TABLE IF EXISTS missing DETACH PARTITION early', 'a skipped command is left alone');

-- Ledger tables
SET ROLE regress_partition_owner;
SELECT throws_ok(command, '0A000', NULL, 'beside a default partition: ' || command)
FROM unnest(ARRAY['ALTER TABLE facts DETACH PARTITION facts_1', 'ALTER TABLE facts DETACH PARTITION facts_2',
                  'DROP TABLE facts_1', 'DROP TABLE IF EXISTS missing, facts_2 CASCADE']) command;
SELECT lives_ok('DROP TABLE facts_empty', 'an empty partition can go');
SELECT throws_ok('DROP TABLE facts_2a; INSERT INTO facts VALUES (11)', '23514', NULL,
    'and one whose keys then fit nowhere');
SELECT throws_ok('DROP TABLE facts_1, facts; SELECT 1 / 0', '22012', NULL, 'or any, with its table');

ALTER TABLE facts DETACH PARTITION facts_rest;
ALTER TABLE facts DETACH PARTITION facts_1;
ALTER TABLE facts DETACH PARTITION facts_2;
SELECT throws_ok('INSERT INTO facts VALUES (1)', '23514', NULL, 'without it, an archived fact cannot be stored again');
SELECT throws_ok(command, '23I05', NULL, 'an archive is a ledger table: ' || command)
FROM unnest(ARRAY['DELETE FROM facts_1', 'TRUNCATE facts_1', 'UPDATE facts_2 SET id = 12', 'TRUNCATE facts_2a']) command;
RESET ROLE;
SELECT is(outcome, 'replay', 'that knows its key') FROM idem.record('facts_1', '{"id": 1}');
SELECT is(idem.add_ledger('facts_2', '{id}'), false, 'and lacks nothing');

ALTER TABLE facts ATTACH PARTITION facts_1 FOR VALUES FROM (0) TO (10);
ALTER TABLE facts ATTACH PARTITION facts_2 FOR VALUES FROM (10) TO (20);
ALTER TABLE facts ATTACH PARTITION facts_rest DEFAULT;
SELECT throws_ok('TRUNCATE facts_1', '23I05', NULL, 'an archive can come back');
SELECT set_eq('TABLE guards', 'TABLE guards_before', 'and then the guards are as they were');

SELECT * FROM finish();
ROLLBACK;

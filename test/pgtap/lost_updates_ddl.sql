-- Adding, changing and removing the lost-update guard, and the loader that it depends on.
BEGIN;
SELECT no_plan();

CREATE ROLE regress_card_owner;
CREATE TABLE cards (id int PRIMARY KEY, balance int, "Note %s" text, twice int GENERATED ALWAYS AS (balance * 2) STORED);
CREATE TABLE keyless (balance int);
CREATE TABLE parts (id int PRIMARY KEY, balance int) PARTITION BY LIST (id);
CREATE TABLE part_1 PARTITION OF parts FOR VALUES IN (1);
ALTER TABLE parts OWNER TO regress_card_owner;
ALTER TABLE part_1 OWNER TO regress_card_owner;
GRANT CREATE ON SCHEMA public TO regress_card_owner;
INSERT INTO cards VALUES (1, 100);
CREATE VIEW loaders AS SELECT stxname::text COLLATE "default", stxowner::regrole FROM pg_statistic_ext;

SELECT throws_ok($$SELECT idem.add_lost_update_guard($$ || arguments || ')', expected, NULL, arguments)
FROM (VALUES ($$NULL$$, '22004'), ($$'keyless'$$, '55000'), ($$'part_1'$$, '42809'), ($$'loaders'$$, '42809'),
             ($$'cards', '{}'$$, '22023'), ($$'cards', '{NULL}'$$, '22004'), ($$'cards', '{missing}'$$, '42703'),
             ($$'cards', '{ctid}'$$, '42703'), ($$'cards', '{twice}'$$, '22023'),
             ($$'cards', action => 'warn'$$, '22023'), ($$'cards', action => NULL$$, '22004')
     ) AS calls (arguments, expected);

SELECT ok(idem.add_lost_update_guard('cards'), 'adding the guard is a change');
SELECT ok(NOT idem.add_lost_update_guard('cards'), 'adding it again is none');
SELECT ok(idem.add_lost_update_guard('cards', '{"Note %s", balance}', 'log'), 'it can be replaced');
SELECT ok(NOT idem.add_lost_update_guard('cards', '{balance, "Note %s", balance}', 'log'), 'the columns are a set');
ALTER TABLE cards RENAME balance TO amount;
SELECT results_eq('SELECT kind, columns::text COLLATE "default", rules FROM idem.guards',
                  $$VALUES ('lost_update', '{amount,"Note %s"}', 'log')$$, 'guards lists it, and follows a rename');
SELECT throws_ok('ALTER TABLE cards DROP "Note %s"', '2BP01', NULL, 'a listed column cannot be dropped');
SELECT ok(idem.add_lost_update_guard('cards'), 'all columns again');
SELECT is(columns, '{}', '... are shown as no list') FROM idem.guards;

DROP STATISTICS cards_idem_loader;
SELECT results_eq('SELECT problem, subject FROM idem.health', $$VALUES ('missing_loader', 'public.cards')$$,
                  'health reports a missing loader');
SELECT ok(idem.add_lost_update_guard('cards'), 'adding the guard again restores it');
SELECT lives_ok('ANALYZE cards', 'ANALYZE skips the loader');

ALTER TABLE cards DROP CONSTRAINT cards_pkey;
SELECT throws_ok('UPDATE cards SET amount = 1', '55000', NULL, 'without its primary key the guard rejects writes');
SELECT results_eq('SELECT problem FROM idem.health', $$VALUES ('unenforceable_guard')$$, '... and health says why');
ALTER TABLE cards ADD PRIMARY KEY (id);

SELECT idem.add_version('cards', 'amount');
SELECT ok(idem.remove_lost_update_guard('cards'), 'removing the guard is a change');
SELECT ok(NOT idem.remove_lost_update_guard('cards'), 'removing it again is none');
SELECT isnt_empty('TABLE loaders', 'the loader stays for another guard');
SELECT idem.remove_version('cards');
SELECT is_empty('TABLE loaders', '... and is dropped with the last');

SELECT idem.add_lost_update_guard('parts');
SET ROLE regress_card_owner;
CREATE TABLE part_2 PARTITION OF parts FOR VALUES IN (2);
CREATE TABLE part_3 (LIKE parts INCLUDING INDEXES);
ALTER TABLE parts ATTACH PARTITION part_3 FOR VALUES IN (3);
ALTER TABLE parts DETACH PARTITION part_1;
RESET ROLE;
SELECT set_eq('TABLE loaders',
              $$SELECT name || '_idem_loader', 'regress_card_owner'::regrole
                FROM unnest('{parts, part_1, part_2, part_3}'::text[]) name$$,
              'each partition gets a loader, from a role with no privileges on idem');
SELECT set_eq('SELECT tbl::text FROM idem.guards', '{parts, part_1}'::text[], 'a detached partition keeps the guard');
ALTER TABLE parts ATTACH PARTITION part_1 FOR VALUES IN (1);
SELECT idem.remove_lost_update_guard('parts');
SELECT is_empty('TABLE loaders', 'removing the guard drops the loaders of the partitions');

SELECT * FROM finish();
ROLLBACK;

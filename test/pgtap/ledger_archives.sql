-- A ledger table never accepts the facts of a detached or dropped partition again.
BEGIN;
SELECT no_plan();

CREATE TABLE facts (day date, id int) PARTITION BY RANGE (day, id);
CREATE TABLE facts_2020 PARTITION OF facts FOR VALUES FROM ('2020-01-13', 0) TO ('2021-01-01', 0);
CREATE TABLE facts_2021 PARTITION OF facts FOR VALUES FROM ('2021-01-01', 0) TO ('2022-01-01', 0);
CREATE TABLE facts_2022 PARTITION OF facts FOR VALUES FROM ('2022-01-01', 0) TO ('2023-01-01', 0);
CREATE TABLE regions (region text, id int) PARTITION BY LIST (region);
CREATE TABLE regions_eu PARTITION OF regions FOR VALUES IN ('e''u', 'uk') PARTITION BY HASH (id);
CREATE TABLE regions_eu_0 PARTITION OF regions_eu FOR VALUES WITH (MODULUS 1, REMAINDER 0);
SELECT idem.add_ledger('facts', '{day, id}'), idem.add_ledger('regions', '{region, id}');
INSERT INTO facts VALUES ('2020-06-01', 1), ('2021-06-01', 1);
INSERT INTO regions VALUES ('uk', 1);

SET LOCAL DateStyle = 'SQL, DMY';
ALTER TABLE facts DETACH PARTITION facts_2020;
DROP TABLE facts_2021, facts_2022, regions_eu_0;
RESET DateStyle;
CREATE TABLE spare (LIKE facts);

SELECT throws_ok(command, '0A000', NULL, command) FROM unnest(ARRAY[
    $$CREATE TABLE again PARTITION OF facts DEFAULT$$,
    $$CREATE TABLE again PARTITION OF facts FOR VALUES FROM ('2020-01-13', 0) TO ('2021-01-01', 0)$$,
    $$CREATE TABLE again PARTITION OF facts FOR VALUES FROM ('2021-12-31', 0) TO ('2023-01-01', 0)$$,
    $$ALTER TABLE facts ATTACH PARTITION spare DEFAULT$$,
    $$ALTER TABLE facts ATTACH PARTITION spare FOR VALUES FROM ('2020-01-13', 0) TO ('2021-01-01', 0)$$,
    $$CREATE TABLE again PARTITION OF regions_eu FOR VALUES WITH (MODULUS 2, REMAINDER 0)$$,
    $$DROP TABLE regions_eu; CREATE TABLE again PARTITION OF regions FOR VALUES IN ('us', 'uk')$$]) command;

SELECT lives_ok(command, command) FROM unnest(ARRAY[
    $$CREATE TABLE facts_2022 PARTITION OF facts FOR VALUES FROM ('2022-01-01', 0) TO ('2023-01-01', 0)$$,
    $$CREATE TABLE facts_2019 PARTITION OF facts FOR VALUES FROM (MINVALUE, MINVALUE) TO ('2020-01-13', 0)$$,
    $$ALTER TABLE facts ATTACH PARTITION facts_2020 FOR VALUES FROM ('2020-01-13', 0) TO ('2021-01-01', 0)$$,
    $$DROP TABLE regions_eu; CREATE TABLE regions_us PARTITION OF regions FOR VALUES IN ('us')$$]) command;
SELECT is(outcome, 'replay', 'an archive that is attached again has its facts')
FROM idem.record('facts', '{"day": "2020-06-01", "id": 1}');

SELECT throws_ok('CREATE TABLE again PARTITION OF facts DEFAULT', '0A000', NULL, 'the dropped partition still counts');
DROP TRIGGER idem_archive_2 ON facts;
SELECT lives_ok('CREATE TABLE facts_rest PARTITION OF facts DEFAULT', 'until its marker is dropped');

INSERT INTO facts VALUES ('2030-01-01', 1);
ALTER TABLE facts DETACH PARTITION facts_rest;
SELECT throws_ok($$CREATE TABLE again PARTITION OF facts FOR VALUES FROM ('2030-01-01', 0) TO ('2031-01-01', 0)$$,
                 '0A000', NULL, 'an archived default partition may have had any key');
SELECT idem.remove_ledger('facts');
SELECT is_empty($$SELECT FROM pg_trigger WHERE tgrelid = 'facts'::regclass$$, 'remove_ledger drops the markers');

SELECT * FROM finish();
ROLLBACK;

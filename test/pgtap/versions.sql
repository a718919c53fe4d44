-- Version columns, in both styles.
BEGIN;
SELECT no_plan();

CREATE TABLE docs (id int PRIMARY KEY, body text, version int DEFAULT 1, other smallint);
INSERT INTO docs VALUES (1, 'a');
CREATE FUNCTION version_after(statement text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    result bigint;
BEGIN
    EXECUTE statement || ' RETURNING version' INTO STRICT result;
    RETURN result;
END $$;

SELECT is(idem.add_version('docs', 'version'), true, 'adding is a change');
SELECT is(idem.add_version('docs', 'version', 'increment'), false, 'once');
SELECT is(version_after($$UPDATE docs SET body = 'b'$$), 2::bigint, 'an update that does not name it bumps it');
SELECT throws_ok($$UPDATE docs SET body = 'c', version = 1$$, '23I03', NULL, 'version 1 over version 2');
SELECT throws_ok($$UPDATE docs SET body = 'c', version = 2$$, '23I03', NULL, 'increment: the same version');
SELECT throws_ok($$UPDATE docs SET version = NULL$$, '23I03', NULL, 'increment: NULL');
SELECT is(version_after('UPDATE docs SET version = 3'), 3::bigint, 'increment: a greater one is kept');
SELECT is(version_after($$INSERT INTO docs VALUES (1) ON CONFLICT (id) DO UPDATE SET body = 'd'$$), 4::bigint,
    'an upsert bumps the stored version');
SELECT throws_ok('INSERT INTO docs VALUES (1) ON CONFLICT (id) DO UPDATE SET version = excluded.version', '23I03', NULL,
    'and cannot reset it');

SELECT is(idem.add_version('docs', 'version', 'echo'), true, 'another style is a change');
SELECT is(version_after('UPDATE docs SET version = 4'), 5::bigint, 'echo: the stored version is bumped');
SELECT throws_ok('UPDATE docs SET version = 4', '23I03', NULL, 'echo: an older one');
SELECT throws_ok('UPDATE docs SET version = 6', '23I03', NULL, 'echo: a newer one');
SELECT is(version_after($$UPDATE docs SET body = 'e'$$), 6::bigint, 'echo: not named');

CREATE FUNCTION keep_version() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.version := OLD.version; RETURN NEW; END';
CREATE TRIGGER zzz BEFORE UPDATE ON docs FOR EACH ROW EXECUTE FUNCTION keep_version();
SELECT is(version_after($$UPDATE docs SET body = 'f'$$), 7::bigint, 'the bump comes after other triggers');
SELECT throws_ok('UPDATE docs SET version = 6', '23I03', NULL, 'echo: no trigger makes a stale version look fresh');
ALTER TRIGGER zzz ON docs RENAME TO "最後";
SELECT throws_ok($$UPDATE docs SET body = 'g'$$, '23I03', NULL, 'and a later one cannot take it back');
DROP TRIGGER "最後" ON docs;

SELECT idem.add_version('docs', 'version') \gset
CREATE FUNCTION own_bump() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.version := OLD.version + 1; RETURN NEW; END';
CREATE TRIGGER own_bump BEFORE UPDATE ON docs FOR EACH ROW EXECUTE FUNCTION own_bump();
SELECT throws_ok('UPDATE docs SET version = 7', '23I03', NULL, 'increment: nor does one that bumps it too');
DROP TRIGGER own_bump ON docs;

SELECT is(idem.add_version('docs', 'other'), true, 'another column replaces the first');
UPDATE docs SET body = 'h';
SELECT is((version, other)::text, '(7,1)', 'NULL counts as 0') FROM docs;
ALTER TABLE docs RENAME other TO "Lock %s Version";
UPDATE docs SET "Lock %s Version" = 32767;
SELECT throws_ok($$UPDATE docs SET body = 'i'$$, '22003', NULL, 'a version does not wrap around, renamed or not');
SELECT is(idem.add_version('docs', 'Lock %s Version'), false, 'a rename is no change');
SELECT throws_ok('ALTER TABLE docs DROP "Lock %s Version"', '2BP01', NULL, 'the column cannot be dropped unawares');
SELECT is(idem.remove_version('docs'), true, 'removing is a change');
SELECT is(idem.remove_version('docs'), false, 'once');
SELECT lives_ok('UPDATE docs SET "Lock %s Version" = 1', 'then the column is free');

CREATE DOMAIN small AS bigint CHECK (VALUE < 4);
CREATE TABLE parts (id int, version small) PARTITION BY LIST (id);
CREATE TABLE part_1 (version small, id int);
ALTER TABLE parts ATTACH PARTITION part_1 FOR VALUES IN (1);
CREATE TABLE part_2 PARTITION OF parts DEFAULT;
INSERT INTO parts VALUES (1, 1);
SELECT idem.add_version('parts', 'version', 'echo') \gset
SELECT throws_ok('UPDATE parts SET id = 2, version = 0', '23I03', NULL, 'a row that moves is judged');
SELECT is(version_after('UPDATE parts SET id = 2, version = 1'), 2::bigint, 'and bumped once');
CREATE FUNCTION first_version() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.version := 1; RETURN NEW; END';
CREATE TRIGGER first_version BEFORE INSERT ON parts FOR EACH ROW EXECUTE FUNCTION first_version();
SELECT throws_ok('UPDATE parts SET id = 1', '23I03', NULL, 'no trigger resets it on the way');
SELECT lives_ok('WITH gone AS (DELETE FROM parts RETURNING id) INSERT INTO parts SELECT id FROM gone',
    'a delete and an insert are no move');
DROP TRIGGER first_version ON parts;
UPDATE parts SET id = 2;
SELECT is(version_after('UPDATE parts SET id = 1'), 3::bigint, 'in either column order');
SELECT throws_ok('UPDATE parts SET id = 1', '23514', NULL, 'a bump keeps to the domain');

SELECT throws_ok(format('SELECT idem.add_version(%s)', args), code, NULL, args)
FROM (VALUES ($$NULL, 'version'$$, '22004'), ($$'docs', NULL$$, '22004'), ($$'docs', 'version', NULL$$, '22004'),
             ($$'docs', 'version', 'Echo'$$, '22023'), ($$'docs', 'nope'$$, '42703'), ($$'docs', 'body'$$, '42804')) v (args, code);

SELECT * FROM finish();
ROLLBACK;

-- State machines: the three errors, for every kind of write.
BEGIN;
SELECT no_plan();

-- 'ok', or the SQLSTATE.
CREATE FUNCTION try(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN 'ok';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE;
END $$;
CREATE FUNCTION gives(statement text, expected text, description text) RETURNS text
LANGUAGE sql AS 'SELECT is(try(statement), expected, description)';
\set flow '{"ordered": ["billed", "cancelled"], "billed": ["shipped", "cancelled"]}'

CREATE TABLE orders (id int PRIMARY KEY, status text, note text, version int DEFAULT 0);
SELECT is(idem.add_state_machine('orders', 'status', :'flow', '{ordered}'), true, 'adding is a change');
SELECT is(idem.add_state_machine('orders', 'status',
    '{"billed": ["shipped", "cancelled", "shipped"], "ordered": ["cancelled", "billed"], "shipped": []}', '{ordered}'),
    false, 'the same rules in other words are not');
INSERT INTO orders SELECT n, 'ordered' FROM generate_series(1, 9) n;

SELECT gives($$INSERT INTO orders VALUES (10, 'billed')$$, '23I01', 'insert outside initial');
SELECT gives($$INSERT INTO orders VALUES (10, NULL)$$, '23I01', 'insert of NULL');
SELECT gives($$COPY orders (id, status) FROM PROGRAM 'echo 10,billed' (FORMAT csv)$$, '23I01', 'COPY outside initial');
SELECT gives($$COPY orders (id, status) FROM PROGRAM 'echo 10,ordered' (FORMAT csv)$$, 'ok', 'COPY of an initial state');
SELECT gives($$UPDATE orders SET status = 'shipped' WHERE id = 1$$, '23I01', 'undeclared edge');
SELECT gives($$UPDATE orders SET status = 'Billed' WHERE id = 1$$, '23I01', 'states are compared as bytes');
SELECT gives($$UPDATE orders SET status = repeat('x', 1000000) WHERE id = 1$$, '23I01', 'a huge value');
SELECT gives($$UPDATE orders SET status = 'billed' WHERE id = 1$$, 'ok', 'declared edge');
SELECT gives($$UPDATE orders SET status = 'billed' WHERE id = 1$$, '23I02', 'the second save fails');
SELECT gives($$UPDATE orders SET note = 'n' WHERE id = 1$$, 'ok', 'other columns are free');
SELECT gives($$UPDATE orders SET status = 'billed'$$, '23I02', 'one repeat fails a bulk update');
SELECT is(count(*), 1::bigint, 'which then changes nothing') FROM orders WHERE status = 'billed';
UPDATE orders SET status = 'shipped' WHERE id = 1;
SELECT gives($$UPDATE orders SET status = 'billed' WHERE id = 1$$, '23I01', 'nothing leaves a final state');
SELECT is_empty($$UPDATE orders SET status = 'billed'
    WHERE id = 1 AND idem.can_transition('orders', 'status', status, 'billed') RETURNING id$$,
    'can_transition turns a late webhook into no rows');
SELECT results_eq($$SELECT idem.can_transition('orders', 'status', f, t)
    FROM (VALUES ('ordered', 'billed'), ('billed', 'billed'), ('x', 'billed'), ('billed', 'x'),
                 (NULL, 'ordered'), ('ordered', NULL)) v (f, t)$$,
    ARRAY[true, false, false, false, false, false], 'can_transition is true for declared edges only');

CREATE FUNCTION error_fields(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    s text; t text; c text;
BEGIN
    EXECUTE statement;
EXCEPTION WHEN OTHERS THEN
    GET STACKED DIAGNOSTICS s = SCHEMA_NAME, t = TABLE_NAME, c = COLUMN_NAME;
    RETURN concat_ws('.', s, t, c);
END $$;
SELECT is(error_fields($$UPDATE orders SET status = 'x'$$), 'public.orders.status', 'the error has its fields');

-- Upsert and MERGE
\set upsert 'INSERT INTO orders VALUES (%s, %L) ON CONFLICT (id) DO UPDATE SET status = excluded.status'
SELECT gives(format(:'upsert', 2, 'billed'), 'ok', 'an upsert that updates is not judged against initial');
SELECT gives(format(:'upsert', 2, 'billed'), '23I02', 'it can repeat');
SELECT gives(format(:'upsert', 2, 'ordered'), '23I01', 'an initial state is no way back');
SELECT gives(format(:'upsert', 20, 'billed'), '23I01', 'an upsert that inserts is judged against initial');
SELECT gives($$INSERT INTO orders VALUES (2, 'ordered') ON CONFLICT (id) DO UPDATE SET note = 'n'$$, 'ok',
    'an upsert of other columns is no repeat');
SELECT CASE WHEN current_setting('server_version_num')::int < 150000 THEN skip('no MERGE', 1)
       ELSE gives(format('MERGE INTO orders USING (VALUES (%s, %L)) v (id, status) ON orders.id = v.id
                          WHEN MATCHED THEN UPDATE SET status = v.status
                          WHEN NOT MATCHED THEN INSERT VALUES (v.id, v.status)', id, status),
                  expected, format('MERGE of %s into row %s', status, id)) END
FROM (VALUES (3, 'billed', 'ok'), (3, 'billed', '23I02'), (3, 'ordered', '23I01'),
             (30, 'billed', '23I01'), (30, 'ordered', 'ok')) v (id, status, expected);

SELECT CASE WHEN current_setting('server_version_num')::int < 150000 THEN skip('no MERGE', 1)
       ELSE gives($$MERGE INTO orders USING (VALUES (3)) v (id) ON orders.id = v.id
                    WHEN MATCHED AND status = 'ordered' THEN UPDATE SET status = 'billed'
                    WHEN MATCHED THEN UPDATE SET note = 'n'$$, '23I02', 'a MERGE names what any of its actions names') END;

-- Other triggers, whatever their names
CREATE FUNCTION note_to_status() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN NEW.status := coalesce(NEW.note, NEW.status); RETURN NEW; END';
CREATE TRIGGER "最後" BEFORE INSERT OR UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION note_to_status();
SELECT gives($$UPDATE orders SET note = 'shipped' WHERE id = 4$$, '23I01', 'a change by a trigger is judged');
SELECT gives($$INSERT INTO orders VALUES (40, 'ordered', 'shipped')$$, '23I01', 'on insert too');
SELECT gives($$UPDATE orders SET status = 'junk', note = 'billed' WHERE id = 4$$, 'ok', 'only the final value counts');
DROP TRIGGER "最後" ON orders;

-- Repeats
SELECT is(idem.add_state_machine('orders', 'status', :'flow', allow_repeats => true), true, 'other rules are a change');
SELECT idem.remove_state_machine('orders', 'status') \gset
SELECT idem.add_state_machine('orders', 'status', :'flow', allow_repeats => true) \gset
SELECT gives($$INSERT INTO orders VALUES (50, 'shipped')$$, 'ok', 'without initial any declared state starts');
SELECT gives($$INSERT INTO orders VALUES (51, 'x')$$, '23I01', 'but no other');
SELECT gives($$UPDATE orders SET status = 'ordered' WHERE id = 5$$, 'ok', 'allow_repeats');
SELECT is(idem.can_transition('orders', 'status', 'ordered', 'ordered'), false, 'an allowed repeat is no transition');
SELECT idem.add_version('orders', 'version') \gset
SELECT gives($$UPDATE orders SET status = 'ordered' WHERE id = 5$$, '23I02', 'a versioned repeat must name the version');
SELECT gives($$UPDATE orders SET status = 'ordered', version = 1 WHERE id = 5$$, 'ok', 'and then passes');
SELECT gives($$UPDATE orders SET status = 'ordered', version = 1 WHERE id = 5$$, '23I03', 'once');

CREATE TABLE jobs (state text);
SELECT idem.add_state_machine('jobs', 'state', '{"retry": ["retry", "done"]}') \gset
INSERT INTO jobs VALUES ('retry');
SELECT gives($$UPDATE jobs SET state = 'retry'$$, 'ok', 'a self-edge allows a repeat');
UPDATE jobs SET state = 'done';
SELECT gives($$UPDATE jobs SET state = 'done'$$, '23I02', 'for its own state only');

-- Types, and several machines on one table
CREATE TYPE mood AS ENUM ('1', '2', '-3');
CREATE DOMAIN mood_domain AS mood;
CREATE DOMAIN text_domain AS varchar(5);
CREATE TABLE typed (a varchar(9), b mood, c smallint, d int, e bigint, f mood_domain, g text_domain);
INSERT INTO typed VALUES ('1', '1', 1, 1, 1, '1', '1');
SELECT count(idem.add_state_machine('typed', col, '{"1": [2], "2": ["-3"]}')) FROM unnest('{a,b,c,d,e,f,g}'::name[]) col \gset
SELECT gives(format('UPDATE typed SET %I = %L', col, state), expected, format('column %s to %s', col, state))
FROM (SELECT * FROM unnest('{a,b,c,d,e,f,g}'::name[]) col,
                    (VALUES (1, '-3', '23I01'), (2, '2', 'ok'), (3, '2', '23I02'), (4, '-3', 'ok')) v (n, state, expected)
      ORDER BY col, n) steps;
SELECT is(idem.remove_state_machine('typed', 'a'), true, 'removing is a change');
SELECT is(idem.remove_state_machine('typed', 'a'), false, 'once');
SELECT gives($$UPDATE typed SET a = 'free'$$, 'ok', 'that column is free');
SELECT gives($$UPDATE typed SET d = 1$$, '23I01', 'the others are not');

-- Partitions: another column order, two levels, and rows that move
CREATE TABLE parts (id int, status text, region int, note text, PRIMARY KEY (id, status, region)) PARTITION BY LIST (status);
CREATE TABLE parts_open (note text, gone int, region int NOT NULL, status text NOT NULL, id int NOT NULL);
ALTER TABLE parts_open DROP gone;
ALTER TABLE parts ATTACH PARTITION parts_open FOR VALUES IN ('ordered');
SELECT idem.add_state_machine('parts', 'status', :'flow', '{ordered}', history => true) \gset
CREATE TABLE parts_rest PARTITION OF parts DEFAULT PARTITION BY LIST (region);
CREATE TABLE parts_rest_1 PARTITION OF parts_rest FOR VALUES IN (1);
CREATE TABLE parts_rest_2 PARTITION OF parts_rest DEFAULT;
INSERT INTO parts SELECT n, 'ordered', 1 FROM generate_series(1, 4) n;

SELECT gives($$UPDATE parts_open SET status = 'ordered'$$, '23I02', 'a partition with its own column order');
SELECT gives($$UPDATE parts_open SET note = 'n', region = 1$$, 'ok', 'tells the other columns apart');
SELECT gives($$UPDATE parts SET status = 'shipped'$$, '23I01', 'an illegal move');
SELECT gives($$UPDATE parts SET status = 'billed' WHERE id < 4$$, 'ok', 'a legal move is no insert');
SELECT gives($$UPDATE parts SET status = 'ordered' WHERE id = 1$$, '23I01', 'nor is a move to an initial state');
SELECT gives($$UPDATE parts SET status = 'billed', region = 2 WHERE id = 1$$, '23I02', 'a repeat that moves');
SELECT gives($$UPDATE parts_rest SET region = 2 WHERE id = 1$$, 'ok', 'a move that leaves the state alone');
SELECT gives($$WITH d AS (DELETE FROM parts WHERE id = 2 RETURNING *) INSERT INTO parts SELECT id, 'shipped', 1 FROM d$$,
    '23I01', 'a delete and an insert are no move');
SELECT gives($$INSERT INTO parts_rest_1 VALUES (9, 'billed', 1)$$, '23I01', 'a partition made later is guarded');
SELECT is(error_fields($$UPDATE parts SET status = 'x'$$), 'public.parts.status', 'errors name the partitioned table');
SELECT gives($$UPDATE parts SET region = 3, status = CASE status WHEN 'ordered' THEN 'billed' ELSE 'shipped' END$$,
    'ok', 'each row of a bulk move has its own old state');
SELECT results_eq($$SELECT from_state, to_state FROM idem.state_changes
                    WHERE tbl = 'parts'::regclass AND key LIKE '(1,%' ORDER BY changed_at$$,
    $$VALUES (NULL COLLATE "C", 'ordered' COLLATE "C"), ('ordered', 'billed'), ('billed', 'shipped')$$,
    'history has each move once');

CREATE FUNCTION drop_row() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER drop_row BEFORE INSERT ON parts_rest_1 FOR EACH ROW EXECUTE FUNCTION drop_row();
UPDATE parts SET region = 1 WHERE id = 4;
SELECT gives($$INSERT INTO parts VALUES (4, 'shipped', 2)$$, '23I01', 'a move that never arrived excuses no later insert');

-- History
CREATE TABLE trips (at timestamptz PRIMARY KEY, state text);
SELECT idem.add_state_machine('trips', 'state', '{"a": ["b"], "b": ["c"], "c": ["c"]}', history => true) \gset
CREATE FUNCTION advance() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN UPDATE trips SET state = 'c'; RETURN NULL; END$$;
CREATE TRIGGER advance AFTER UPDATE ON trips FOR EACH ROW WHEN (NEW.state = 'b') EXECUTE FUNCTION advance();
SET LOCAL timezone = 'Asia/Tokyo';
INSERT INTO trips VALUES ('2030-01-01 00:00+00', 'a');
SET LOCAL datestyle = 'German';
SELECT gives($$UPDATE trips SET state = 'b'; SELECT 1 / 0$$, '22012', 'a transition that is rolled back');
UPDATE trips SET state = 'b';
UPDATE trips SET state = 'c';
UPDATE trips SET at = at;
SELECT is(string_agg(concat(from_state, '>', to_state), ' ' ORDER BY changed_at), '>a a>b b>c c>c',
    'history has the transitions that happened, in order')
FROM idem.state_changes
WHERE tbl = 'trips'::regclass AND col = 'state' AND key = '2030-01-01 00:00:00+00'
  AND changed_by = current_user AND xact = txid_current() AND changed_at BETWEEN now() AND clock_timestamp();
SELECT is_empty($$SELECT * FROM idem.state_changes WHERE tbl = 'orders'::regclass$$, 'there is none by default');
ALTER TABLE trips DROP CONSTRAINT trips_pkey;
SELECT gives($$UPDATE trips SET state = 'c'$$, '55000', 'history does not stop silently with the primary key');
SELECT 'trips'::regclass::oid AS trips_oid \gset
DROP TABLE trips;
SELECT is(count(*), 0::bigint, 'the history of a dropped table is hidden') FROM idem.state_changes WHERE tbl = :trips_oid;

SELECT * FROM finish();
ROLLBACK;

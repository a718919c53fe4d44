-- State machines: bad input, rights, and changes to the schema.
BEGIN;
SELECT no_plan();

CREATE TABLE t (id int PRIMARY KEY, status text, n int, short varchar(2), at date, g int GENERATED ALWAYS AS (id) STORED);
CREATE TYPE mood AS ENUM ('a', 'b');
CREATE TABLE moods (mood mood);
CREATE TEMP TABLE scratch (status text PRIMARY KEY);
CREATE VIEW v AS TABLE t;
CREATE TABLE parent (status text);
CREATE TABLE child () INHERITS (parent);
CREATE TABLE parts (id int, status text) PARTITION BY LIST (id);
CREATE TABLE part PARTITION OF parts FOR VALUES IN (1);
INSERT INTO t VALUES (1, 'a');
\set ab '{"a": ["b"]}'
SELECT idem.add_state_machine('t', 'status', :'ab') \gset
CREATE TABLE guards_before AS TABLE idem.guards;

SELECT throws_ok(format('SELECT idem.add_state_machine(%s)', args), code, NULL, left(args, 80))
FROM (VALUES
    ($$NULL, 'status', '{"a": []}'$$, '22004'),
    ($$'t', NULL, '{"a": []}'$$, '22004'),
    ($$'t', '', '{"a": []}'$$, '22023'),
    ($$'t', 'status', NULL$$, '22004'),
    ($$'t', 'status', '{"a": []}', allow_repeats => NULL$$, '22004'),
    ($$'t', 'status', '{}'$$, '22023'),
    ($$'t', 'status', '["a"]'$$, '22023'),
    ($$'t', 'status', '"a"'$$, '22023'),
    ($$'t', 'status', '{"a": "b"}'$$, '22023'),
    ($$'t', 'status', '{"a": null}'$$, '22023'),
    ($$'t', 'status', '{"a": {"b": []}}'$$, '22023'),
    ($$'t', 'status', '{"a": [null]}'$$, '22023'),
    ($$'t', 'status', '{"a": [["b"]]}'$$, '22023'),
    ($$'t', 'status', '{"a": [""]}'$$, '22023'),
    ($$'t', 'status', '{"a": []}', '{typo}'$$, '22023'),
    ($$'t', 'status', '{"a": []}', '{NULL}'$$, '22023'),
    ($$'t', 'status', '{"a": []}', '{{a}}'$$, '22023'),
    ($$'t', 'status', jsonb_build_object('a', ARRAY[repeat('x', 256)])$$, '54000'),
    ($$'t', 'status', jsonb_build_object('a', ARRAY(SELECT generate_series(1, 10000)))$$, '54000'),
    ($$'t', 'status', jsonb_build_object('a', array_fill('aaaaaaaa'::text, '{100000}'))$$, '54000'),
    ($$'t', 'status', '{"b": ["c"]}'$$, '23I01'),
    ($$'t', 'n', '{"1": [2]}'$$, '23I01'),
    ($$'t', 'n', '{"01": [2]}'$$, '22023'),
    ($$'t', 'n', '{"a": []}'$$, '22P02'),
    ($$'t', 'short', '{"abc": []}'$$, '22001'),
    ($$'t', 'nope', '{"a": []}'$$, '42703'),
    ($$'t', 'xmin', '{"a": []}'$$, '42703'),
    ($$'t', 'at', '{"a": []}'$$, '42804'),
    ($$'t', 'g', '{"1": []}'$$, '42804'),
    ($$'moods', 'mood', '{"a": ["c"]}'$$, '22023'),
    ($$'moods', 'mood', '{"a": []}', history => true$$, '55000'),
    ($$'scratch', 'status', '{"a": []}', history => true$$, '0A000'),
    ($$1, 'status', '{"a": []}'$$, '42P01'),
    ($$'v', 'status', '{"a": []}'$$, '42809'),
    ($$'pg_class', 'relpages', '{"0": []}'$$, '42809'),
    ($$'idem.once_store', 'key', '{"a": []}'$$, '42809'),
    ($$'part', 'status', '{"a": []}'$$, '42809'),
    ($$'parent', 'status', '{"a": []}'$$, '0A000')) v (args, code);
SELECT results_eq('TABLE idem.guards', 'TABLE guards_before', 'bad input changed nothing');

SELECT throws_ok(format('SELECT idem.%s', call), code, NULL, call)
FROM (VALUES
    ($$remove_state_machine('t', NULL)$$, '22004'),
    ($$remove_state_machine('t', 'nope')$$, '42703'),
    ($$can_transition('t', 'n', '1', '2')$$, '42704'),
    ($$can_transition(NULL, 'n', '1', '2')$$, '22004'),
    ($$state_diagram('t', 'n')$$, '42704'),
    ($$state_diagram(1, 'n')$$, '42P01'),
    ($$_state_machine_guard()$$, '39P01'),
    ($$_version_guard()$$, '39P01'),
    ($$_watch_ddl()$$, '39P03')) v (call, code);

-- Triggers written by hand
CREATE TABLE raw (status text);
SELECT throws_ok(format($$CREATE TRIGGER mine %s; INSERT INTO raw VALUES ('a')$$, definition), code, NULL, definition)
FROM (VALUES
    ($$AFTER INSERT ON raw EXECUTE FUNCTION idem._state_machine_guard('{}')$$, '39P01'),
    ($$AFTER INSERT ON raw FOR EACH ROW EXECUTE FUNCTION idem._state_machine_guard('{}')$$, '39P01'),
    ($$AFTER INSERT ON raw FOR EACH ROW WHEN (NEW IS NOT NULL) EXECUTE FUNCTION idem._state_machine_guard('{}')$$, '39P01'),
    ($$AFTER INSERT ON raw FOR EACH ROW WHEN (NEW.status > '') EXECUTE FUNCTION idem._state_machine_guard()$$, '39P01'),
    ($$AFTER INSERT ON raw FOR EACH ROW WHEN (NEW.status > '') EXECUTE FUNCTION idem._state_machine_guard('7')$$, '22023'),
    ($$BEFORE INSERT ON raw FOR EACH ROW EXECUTE FUNCTION idem._version_guard('echo')$$, '39P01')) v (definition, code);
CREATE TRIGGER "!idem_state_1" BEFORE UPDATE ON raw FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
SELECT throws_ok($$SELECT idem.add_state_machine('raw', 'status', '{"a": []}')$$, '42710', NULL,
    'a trigger that is not ours is never replaced');

-- New rules keep "initial" and "history" unless they give them.
CREATE TABLE kept (id int PRIMARY KEY, status text);
CREATE FUNCTION kept_rules() RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' ', r -> 'initial', r -> 'history', r -> 'allow_repeats')
    FROM idem.guards, CAST(rules AS jsonb) r WHERE tbl = 'kept'::regclass $$;
SELECT idem.add_state_machine('kept', 'status', :'ab', '{a}', allow_repeats => true, history => true) \gset
SELECT idem.add_state_machine('kept', 'status', '{"0": ["a"], "a": ["b", "c"]}') \gset
SELECT is(kept_rules(), '["a"] true false', 'new transitions alone keep them');
SELECT throws_ok($$INSERT INTO kept VALUES (1, 'c')$$, '23I01', NULL, 'so a row still cannot start anywhere');
SELECT throws_ok($$SELECT idem.add_state_machine('kept', 'status', '{"b": ["c"]}')$$, '22023', NULL,
    'a kept initial state must stay declared');
SELECT idem.add_state_machine('kept', 'status', :'ab', history => false) \gset
SELECT is(kept_rules(), '["a"] false false', 'each can be changed alone');
SELECT idem.add_state_machine('kept', 'status', :'ab', '{}') \gset
SELECT is(idem.add_state_machine('kept', 'status', :'ab'), false, 'an empty list is kept too');
SELECT idem.remove_state_machine('kept', 'status') \gset
SELECT idem.add_state_machine('kept', 'status', :'ab') \gset
SELECT is(kept_rules(), 'null false false', 'a new machine starts afresh');

-- Changes to the schema
ALTER TABLE t RENAME status TO old_status;
ALTER TABLE t RENAME TO u;
ALTER TABLE u ADD status text DEFAULT 'x';
SELECT throws_ok($$UPDATE u SET old_status = 'c'$$, '23I01', NULL, 'a machine follows renames');
SELECT lives_ok($$UPDATE u SET status = 'x'$$, 'and not the old name');
SELECT idem.add_state_machine('u', 'status', '{"x": ["y"]}') \gset
SELECT set_eq($$SELECT col::text FROM idem.transitions WHERE tbl = 'u'::regclass$$, '{old_status,status}'::text[],
    'a machine on the old name leaves it alone');
SELECT throws_ok('ALTER TABLE u DROP status', '2BP01', NULL, 'the column cannot be dropped unawares');
SELECT throws_ok('ALTER TABLE u ALTER status TYPE varchar', '0A000', NULL, 'nor retyped');
SET LOCAL client_min_messages = warning;
ALTER TABLE u DROP status CASCADE;
SELECT results_eq($$SELECT columns::text COLLATE "default" FROM idem.guards WHERE tbl = 'u'::regclass$$, ARRAY['{old_status}'],
    'CASCADE takes the whole machine, and no other');

ALTER TABLE u DISABLE TRIGGER ALL;
SELECT is(enabled, false, 'a disabled guard shows') FROM idem.guards WHERE tbl = 'u'::regclass;
SELECT is(idem.add_state_machine('u', 'old_status', :'ab'), true, 'adding it again is a change');
SELECT throws_ok($$UPDATE u SET old_status = 'c'$$, '23I01', NULL, 'and switches it on');
ALTER TRIGGER "!idem_state_1" ON u RENAME TO renamed;
SELECT idem.add_state_machine('u', 'old_status', '{"a": ["c"]}') \gset
SELECT lives_ok($$UPDATE u SET old_status = 'c'$$, 'new rules replace those of a renamed trigger');

SELECT idem.add_state_machine('moods', 'mood', :'ab') \gset
INSERT INTO moods VALUES ('a');
ALTER TYPE mood RENAME VALUE 'b' TO 'c';
SELECT throws_ok($$UPDATE moods SET mood = 'c'$$, '23I01', NULL, 'a renamed label is undeclared');
ALTER TYPE mood ADD VALUE 'd';
SELECT is(idem.add_state_machine('moods', 'mood', '{"a": ["c", "d"]}'), true, 'a label can be added and declared at once');

SELECT throws_ok('CREATE TABLE heir () INHERITS (moods)', '0A000', NULL, 'no child is created');
SELECT throws_ok('CREATE SCHEMA s CREATE TABLE heir () INHERITS (public.moods)', '0A000', NULL, 'not in CREATE SCHEMA');
SELECT throws_ok('CREATE TABLE heir (LIKE moods); ALTER TABLE heir INHERIT moods', '0A000', NULL, 'nor adopted');
SELECT throws_ok('CREATE TEMP TABLE moods () INHERITS (moods)', '0A000', NULL, 'nor one that hides its parent''s name');
SELECT throws_ok('CREATE SCHEMA s; SET LOCAL search_path = s, public; CREATE TABLE moods () INHERITS (moods)', '0A000', NULL,
    'from an earlier schema');
SELECT throws_ok('CREATE TEMP TABLE heir (); CREATE TABLE heir () INHERITS (moods)', '0A000', NULL,
    'nor one whose own name is hidden');
SELECT lives_ok('CREATE SCHEMA namesakes CREATE TABLE moods () CREATE TABLE heir () INHERITS (moods)',
    'an unguarded namesake can have children');
SELECT lives_ok('CREATE TABLE IF NOT EXISTS parent () INHERITS (moods)', 'a skipped command makes no child');

CREATE TABLE loose (id int, status text);
SELECT idem.add_state_machine('loose', 'status', :'ab') \gset
SELECT throws_ok('ALTER TABLE parts ATTACH PARTITION loose DEFAULT', '0A000', NULL,
    'a guarded table does not become a partition that rows could move out of');
SELECT idem.remove_state_machine('loose', 'status'), idem.add_state_machine('parts', 'status', :'ab') \gset
INSERT INTO loose VALUES (2, 'junk');
ALTER TABLE parts ATTACH PARTITION loose DEFAULT;
SELECT throws_ok($$UPDATE parts SET status = 'b'$$, '23I01', NULL, 'an attached row cannot leave an undeclared state');
SELECT lives_ok('UPDATE parts SET id = 3', 'but its other columns can change');
DELETE FROM parts;
ALTER TABLE part DISABLE TRIGGER ALL;
SELECT is(enabled, false, 'a guard that is off on one partition shows') FROM idem.guards WHERE tbl = 'parts'::regclass;
SELECT is(idem.add_state_machine('parts', 'status', :'ab'), true, 'adding it again is a change');
SELECT throws_ok($$INSERT INTO part VALUES (1, 'junk')$$, '23I01', NULL, 'and switches it on');
SELECT idem.add_state_machine('parts', 'status', '{"junk": []}') \gset
SELECT lives_ok($$INSERT INTO part VALUES (1, 'junk')$$, 'new rules reach the partitions');

-- Rights
CREATE ROLE regress_states_owner;
CREATE ROLE regress_states_writer;
SELECT idem.grant_access('regress_states_owner', '{guards}') \gset
GRANT CREATE ON SCHEMA public TO regress_states_owner, regress_states_writer;
GRANT ALL ON u TO regress_states_owner;

SET ROLE regress_states_owner;
SELECT throws_ok(format('SELECT idem.%s', call), '42501', NULL, 'only an owner can ' || call)
FROM unnest(ARRAY[$$add_state_machine('u', 'old_status', '{"c": []}')$$, $$remove_state_machine('u', 'old_status')$$,
                  $$add_version('u', 'n')$$, $$remove_version('u')$$]) call;
CREATE TABLE hidden (id int PRIMARY KEY, status text, version int) PARTITION BY LIST (id);
CREATE TABLE hidden_1 PARTITION OF hidden FOR VALUES IN (1);
INSERT INTO hidden VALUES (1, 'a');
ALTER TABLE hidden ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
SELECT throws_ok($$SELECT idem.add_state_machine('hidden', 'status', '{"b": []}')$$, '23I01', NULL,
    'row security hides no existing row from the check');
ALTER TABLE hidden DISABLE ROW LEVEL SECURITY;
SELECT idem.add_state_machine('hidden', 'status', :'ab', history => true), idem.add_version('hidden', 'version') \gset
RESET ROLE;

ALTER TABLE hidden OWNER TO regress_states_writer;
SET ROLE regress_states_writer;
SELECT lives_ok($$UPDATE hidden SET status = 'b'$$, 'a role with no grant on idem writes');
SELECT throws_ok($$UPDATE hidden SET status = 'b'$$, '23I02', NULL, 'and is judged');
SELECT lives_ok('CREATE TABLE hidden_2 PARTITION OF hidden DEFAULT', 'and adds partitions');
RESET ROLE;
SELECT is(changed_by, 'regress_states_writer', 'and is in the history') FROM idem.state_changes;

SET ROLE regress_states_owner;
SELECT is_empty('TABLE idem.state_changes', 'history is hidden from a role that cannot read the table');
RESET ROLE;
GRANT SELECT ON hidden TO regress_states_owner;
SET ROLE regress_states_owner;
SELECT isnt_empty('TABLE idem.state_changes', 'and shown to one that can');
RESET ROLE;
ALTER TABLE hidden ENABLE ROW LEVEL SECURITY;
SET ROLE regress_states_owner;
SELECT is_empty('TABLE idem.state_changes', 'unless row security applies');
RESET ROLE;

SELECT throws_ok($$SET LOCAL transaction_read_only = on; SELECT idem.remove_version('moods')$$, '25006', NULL,
    'a read-only transaction');

SELECT * FROM finish();
ROLLBACK;

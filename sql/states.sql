--
-- State machines: what users see.  test/pgtap/states*.sql go through the rules.
--
CREATE TABLE orders (id int PRIMARY KEY, status text, note text);
SELECT idem.add_state_machine('orders', 'status', initial => '{ordered}', history => true,
    transitions => '{"ordered": ["cancelled", "billed"], "billed": ["shipped"]}');

SELECT * FROM idem.guards \gx
SELECT * FROM idem.transitions ORDER BY from_state, to_state;
SELECT idem.state_diagram('orders', 'status') AS diagram \gset
\echo :diagram

INSERT INTO orders VALUES (1, 'ordered');
INSERT INTO orders VALUES (2, 'shipped');
UPDATE orders SET status = 'shipped';
UPDATE orders SET status = NULL;
UPDATE orders SET status = 'billed';
UPDATE orders SET status = 'billed';
UPDATE orders SET status = 'shipped';
UPDATE orders SET status = 'ordered';
SELECT tbl, col, key, from_state, to_state, changed_by = current_user AS by_me
FROM idem.state_changes ORDER BY changed_at;
SELECT outcome, calls FROM idem.stats WHERE feature = 'state_machine' ORDER BY outcome;

-- Names stay data, in errors and in the diagram.
CREATE TABLE "注文 ""x""; --%s" ("Key 1" text, "%I" date, "状態's %s" text, PRIMARY KEY ("Key 1", "%I"));
SELECT idem.add_state_machine('"注文 ""x""; --%s"', '状態''s %s', initial => '{"In Review"}', transitions => $$
    {"In Review": ["出荷済み", "a\" --> b\n<i>'\\", "State", "direction LR", "7"], "State": ["State"]}$$) AS added;
INSERT INTO "注文 ""x""; --%s" VALUES (E'k\n"', 'infinity', 'In Review');
UPDATE "注文 ""x""; --%s" SET "状態's %s" = 'in review';
UPDATE "注文 ""x""; --%s" SET "状態's %s" = E'a" --> b\n<i>''\\';
SELECT idem.state_diagram('"注文 ""x""; --%s"', '状態''s %s') AS diagram \gset
\echo :diagram

-- Long lists are cut short.
CREATE TABLE steps (step int);
SELECT idem.add_state_machine('steps', 'step', jsonb_build_object('0', jsonb_agg(n))) FROM generate_series(10, 40) n;
INSERT INTO steps VALUES (0);
UPDATE steps SET step = 5;

-- Every undeclared state of the existing rows is named, with its count.
\set SHOW_CONTEXT never
CREATE TABLE legacy (gone int, id int PRIMARY KEY, status text);
ALTER TABLE legacy DROP gone;
INSERT INTO legacy VALUES (1, 'a'), (2, 'typo'), (3, NULL), (4, ''), (5, 'typo'), (6, 'A'), (7, 'null'), (8, NULL);
SELECT idem.add_state_machine('legacy', 'status', '{"a": ["b"]}');

-- Errors show no value that the role could not select.
CREATE ROLE regress_states_clerk;
GRANT UPDATE ON orders TO regress_states_clerk;
SET ROLE regress_states_clerk;
UPDATE orders SET status = 'billed';
RESET ROLE;
GRANT SELECT (id) ON orders TO regress_states_clerk;
SET ROLE regress_states_clerk;
UPDATE orders SET status = 'billed';
RESET ROLE;
GRANT SELECT ON orders TO regress_states_clerk;
SET ROLE regress_states_clerk;
UPDATE orders SET status = 'billed';
RESET ROLE;
ALTER TABLE orders ENABLE ROW LEVEL SECURITY;
CREATE POLICY blind ON orders FOR UPDATE USING (true);
SET ROLE regress_states_clerk;
UPDATE orders SET status = 'billed';
RESET ROLE;

-- Versions.  Rights on a partitioned table are enough to be shown a partition's row.
CREATE TABLE docs (id int PRIMARY KEY, version int, status text) PARTITION BY RANGE (id);
CREATE TABLE docs_1 PARTITION OF docs DEFAULT;
INSERT INTO docs VALUES (1, 2, 'draft');
SELECT idem.add_version('docs', 'version'),
       idem.add_state_machine('docs', 'status', '{"draft": ["final"]}', allow_repeats => true);
GRANT UPDATE ON docs TO regress_states_clerk;
SET ROLE regress_states_clerk;
UPDATE docs SET version = 2;
RESET ROLE;
GRANT SELECT ON docs TO regress_states_clerk;
SET ROLE regress_states_clerk;
UPDATE docs SET version = 2;
UPDATE docs SET status = 'draft';
RESET ROLE;

DROP OWNED BY regress_states_clerk;
DROP ROLE regress_states_clerk;

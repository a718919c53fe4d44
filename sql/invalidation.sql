--
-- What a session keeps about tables and statements follows changes to those, and no others
--
CREATE TABLE orders (id int PRIMARY KEY, status text, version int);
CREATE TYPE address AS (street text);
CREATE TABLE facts (id int PRIMARY KEY, places address[]);
CREATE TABLE other_facts (id int PRIMARY KEY);
SELECT idem.add_state_machine('orders', 'status', '{"a": ["b"]}', history => true), idem.add_version('orders', 'version'),
       idem.add_ledger('facts', '{id}'), idem.add_ledger('other_facts', '{id}');
SELECT idem.add_exclusion('{facts, other_facts}');

-- Unrelated DDL leaves no memory behind.
CREATE FUNCTION rounds(first int, last int) RETURNS bigint LANGUAGE plpgsql AS $$
BEGIN
    FOR n IN first .. last LOOP
        CREATE TABLE unrelated ();
        DROP TABLE unrelated;
        INSERT INTO orders VALUES (n, 'a');
        UPDATE orders SET status = 'b' WHERE id = n;
        PERFORM idem.record('facts', jsonb_build_object('id', n));
    END LOOP;
    RETURN (SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'idem catalog entry');
END
$$;
BEGIN;
SELECT rounds(1, 2) AS entries \gset
SELECT rounds(3, 100) <= 2 * :entries AS flat;
ROLLBACK;

-- Nor is a statement of run() planned again, which would call this.
CREATE FUNCTION planned() RETURNS int LANGUAGE plpgsql IMMUTABLE AS $$
BEGIN
    RAISE NOTICE 'planned';
    RETURN 1;
END
$$;
SET plan_cache_mode = force_generic_plan;
SELECT response FROM idem.run('s', '1', 'SELECT planned(), count(*) FROM other_facts');
CREATE TABLE unrelated ();
SELECT response FROM idem.run('s', '2', 'SELECT planned(), count(*) FROM other_facts');

-- But a table that hides the statement's is noticed.
CREATE SCHEMA ahead;
SET search_path = ahead, public;
SELECT response FROM idem.run('s', '3', 'SELECT count(*) FROM other_facts');
CREATE TABLE ahead.other_facts AS SELECT 1 AS id;
SELECT response FROM idem.run('s', '4', 'SELECT count(*) FROM other_facts');
RESET search_path;

-- So are a change to a type within a ledger table's row, and a new name of its schema.
SELECT fact FROM idem.record('facts', '{"id": 1, "places": [{"street": "a"}]}');
ALTER TYPE address ADD ATTRIBUTE town text;
SELECT fact FROM idem.record('facts', '{"id": 2, "places": [{"street": "a", "town": "b"}]}');
SELECT idem.add_ledger('ahead.other_facts', '{id}');
SELECT outcome FROM idem.record('ahead.other_facts', '{"id": 2}');
ALTER SCHEMA ahead RENAME TO renamed;
SELECT outcome FROM idem.record('renamed.other_facts', '{"id": 3}');

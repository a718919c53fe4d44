-- Ledger tables and record().
SET TimeZone = 'UTC';
\set SHOW_CONTEXT never
CREATE DOMAIN source AS text NOT NULL DEFAULT 'api';
CREATE TABLE payments (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, gone int, ref text, amount numeric,
                       doubled numeric GENERATED ALWAYS AS (amount * 2) STORED, source source,
                       seen timestamptz, tags text[], raw json);
ALTER TABLE payments DROP gone;
SELECT idem.add_ledger('payments', '{ref}') AS first, idem.add_ledger('payments', '{ref}') AS again;
SELECT kind, columns, enabled FROM idem.guards;

SELECT * FROM idem.record('payments', '{"ref": "a", "amount": 1.0, "seen": "2026-01-01 12:00Z", "tags": ["x"], "raw": {"n": 1}}');
SELECT outcome, fact -> 'id' AS id
FROM idem.record('payments', '{"ref": "a", "amount": "1.00", "seen": "2026-01-01 13:00+01", "raw": {"n": 1.0}}');
SELECT outcome FROM idem.record('payments', '{"ref": "a", "amount": 2}');
SELECT outcome, fact -> 'amount' AS amount FROM idem.record('payments', '{"ref": "a", "amount": 2}', ignore => '{amount}');
SELECT r.outcome, r.fact -> 'id' AS id FROM unnest('{b,b}'::text[]) ref, idem.record('payments', jsonb_build_object('ref', ref)) r;
UPDATE payments SET amount = 0;
\set VERBOSITY sqlstate
SELECT idem.record('payments', '{"ref": "a", "amount": null}');
SELECT idem.record('payments', '{"ref": "a", "raw": {"n": 2}}');
DELETE FROM payments;
TRUNCATE payments;
INSERT INTO payments (ref) VALUES ('a') ON CONFLICT (ref) DO UPDATE SET amount = 0;
INSERT INTO payments (ref) VALUES ('a');
INSERT INTO payments (ref) VALUES (NULL);

-- A replay writes nothing.
BEGIN READ ONLY;
SELECT outcome FROM idem.record('payments', '{"ref": "a"}');
SELECT outcome FROM idem.record('payments', '{"ref": "c"}');
ROLLBACK;

-- Bad input.
SELECT idem.record('payments', '{"ref": "a", "amuont": 1}');
SELECT idem.record('payments', '{"ref": "a"}', '{amuont}');
SELECT idem.record('payments', '{"ref": "a"}', '{NULL}');
SELECT idem.record('payments', '{"ref": null}');
SELECT idem.record('payments', '{}');
SELECT idem.record('payments', '[]');
SELECT idem.record('payments', '1');
SELECT idem.record('payments', NULL);
SELECT idem.record('payments', '{"ref": "c", "amount": "many"}');
SELECT idem.record('payments', jsonb_build_object('ref', repeat('x', 17000000)));
SELECT idem.record('pg_class', '{}');
SELECT idem.record(0, '{}');
SELECT idem.add_ledger('payments', '{}');
SELECT idem.add_ledger('payments', '{NULL}');
SELECT idem.add_ledger('payments', '{ctid}');
SELECT idem.add_ledger('payments', '{ref,ref}');
SELECT idem.add_ledger(NULL, '{ref}');
SELECT idem.add_ledger('payments', '{source}');

-- Schema changes are followed, or stop inserts.  add_ledger mends them.
ALTER TABLE payments RENAME TO "支払 ""x""";
ALTER TABLE "支払 ""x""" RENAME ref TO "Ref; --";
ALTER TABLE "支払 ""x""" ADD later int DEFAULT 7;
SELECT outcome, fact -> 'later' AS later FROM idem.record('"支払 ""x"""', '{"Ref; --": "a", "later": 7}');
ALTER TABLE "支払 ""x""" DROP "Ref; --";
ALTER TABLE "支払 ""x""" DROP CONSTRAINT payments_ref_key;
INSERT INTO "支払 ""x""" ("Ref; --") VALUES ('a');
ALTER TABLE "支払 ""x""" DISABLE TRIGGER idem_ledger;
SELECT idem.add_ledger('"支払 ""x"""', '{"Ref; --"}');
INSERT INTO "支払 ""x""" ("Ref; --") VALUES ('a');
DELETE FROM "支払 ""x""";
SELECT idem.remove_ledger('"支払 ""x"""') AS first, idem.remove_ledger('"支払 ""x"""') AS again;
DELETE FROM "支払 ""x""";

-- A constraint is reused in any column order, but not if it is partial or deferrable.
CREATE TABLE pairs (a int, b text, c int UNIQUE, PRIMARY KEY (b, a));
CREATE TABLE loose (a int UNIQUE DEFERRABLE);
CREATE UNIQUE INDEX ON loose (a) WHERE a > 0;
SELECT idem.add_ledger('pairs', '{a,b}'), idem.add_ledger('loose', '{a}');
SELECT indrelid::regclass, count(*) FROM pg_index WHERE indrelid IN ('pairs'::regclass, 'loose'::regclass) GROUP BY 1 ORDER BY 1;
SELECT outcome FROM generate_series(1, 2) i, idem.record('pairs', jsonb_build_object('a', i / i, 'b', 'x', 'c', 1));
SELECT outcome FROM generate_series(1, 2) i, idem.record('loose', jsonb_build_object('a', i / i));
SELECT outcome FROM idem.record('pairs', '{"a": 2, "b": "x", "c": 1}');

-- A key that defaults, triggers and generated columns make.  A duplicate leaves no side effect.
CREATE TABLE audit (email text);
CREATE TABLE signups (tenant text DEFAULT current_setting('my.tenant'), region text, email text,
                      folded text GENERATED ALWAYS AS (lower(email)) STORED);
CREATE FUNCTION place() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO audit VALUES (NEW.email);
    NEW.region := 'eu';
    RETURN CASE WHEN NEW.email <> 'skip' THEN NEW END;
END $$;
CREATE TRIGGER place BEFORE INSERT ON signups FOR EACH ROW EXECUTE FUNCTION place();
SELECT idem.add_ledger('signups', '{tenant,region,folded}');
SET my.tenant = 't';
SELECT * FROM idem.record('signups', '{"email": "Ann"}');
SELECT * FROM idem.record('signups', '{"email": "ANN"}', '{email}');
SELECT * FROM idem.record('signups', '{"email": "skip"}');
SELECT * FROM audit;
CREATE TABLE serials (id serial);
SELECT idem.add_ledger('serials', '{id}');
SELECT idem.record('serials', '{}');

-- Converting a value cannot change the table under record().
CREATE FUNCTION meddle() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN ALTER TABLE public.odd ALTER n TYPE text; RETURN true; END';
CREATE DOMAIN meddling AS int CHECK (meddle());
CREATE TABLE odd (id int, n int, m meddling);
SELECT idem.add_ledger('odd', '{id}');
SELECT idem.record('odd', '{"id": 1, "n": 1, "m": 1}');

-- Partitions, also those that come later, by an owner with no rights on schema idem.
CREATE ROLE regress_owner;
CREATE SCHEMA app AUTHORIZATION regress_owner;
SET ROLE regress_owner;
CREATE TABLE app.events (id int, note text) PARTITION BY LIST (id);
CREATE TABLE app.first PARTITION OF app.events FOR VALUES IN (1);
RESET ROLE;
SELECT idem.add_ledger('app.events', '{id}');
SET ROLE regress_owner;
CREATE TABLE app.created PARTITION OF app.events FOR VALUES IN (2);
CREATE TABLE app.attached (note text, id int NOT NULL) PARTITION BY LIST (id);
CREATE TABLE app.leaf PARTITION OF app.attached DEFAULT;
ALTER TABLE app.events ATTACH PARTITION app.attached FOR VALUES IN (3);
INSERT INTO app.events VALUES (1), (2), (3);
TRUNCATE app.first;
TRUNCATE app.created;
TRUNCATE app.leaf;
UPDATE app.leaf SET note = 'x';
UPDATE app.events SET id = 2 WHERE id = 1;
SET idem.testing = on;
ALTER TABLE app.events DETACH PARTITION app.created;
TRUNCATE app.created;
DROP TABLE app.created;
RESET ROLE;
CREATE SCHEMA more CREATE TABLE nested PARTITION OF app.events FOR VALUES IN (4);
TRUNCATE more.nested;
SELECT * FROM idem.record('app.events', '{"id": 3}');
SELECT * FROM idem.record('app.events', '{"id": 4, "note": "x"}');
ALTER SCHEMA app RENAME TO moved;
SELECT * FROM idem.record('moved.events', '{"id": 4}');
ALTER SCHEMA moved RENAME TO app;
SELECT idem.remove_ledger('app.first');
SET idem.testing = on;
DELETE FROM app.events;
TRUNCATE app.events;
RESET idem.testing;
SELECT idem.remove_ledger('app.events');
SELECT count(*) AS triggers_left FROM pg_trigger WHERE tgrelid::regclass::text ~ '^(app|more)';

-- The caller's rights and row security.  A hidden row is neither replayed nor compared.
CREATE TABLE notes (id int, who name DEFAULT current_user, secret text);
SELECT idem.add_ledger('notes', '{id}'), idem.grant_access('regress_owner');
INSERT INTO notes VALUES (1, 'other', 'hidden');
SET ROLE regress_owner;
SELECT idem.record('notes', '{"id": 1}');
SELECT idem.add_ledger('notes', '{id}');
SELECT idem.remove_ledger('notes');
RESET ROLE;
GRANT SELECT, INSERT ON notes TO regress_owner;
ALTER TABLE notes ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON notes USING (who = current_user);
SET ROLE regress_owner;
SELECT idem.record('notes', '{"id": 1, "secret": "guess"}');
SELECT idem.record('notes', '{"id": 2, "who": "other"}');
SELECT * FROM idem.record('notes', '{"id": 2}');
SELECT * FROM idem.record('notes', '{"id": 2}');
RESET ROLE;
DROP SCHEMA more CASCADE;
DROP OWNED BY regress_owner;
DROP ROLE regress_owner;

-- A key that defaults to the time would make every duplicate new.  One that defaults to the day does not.
CREATE TABLE stamped (id int, at timestamptz DEFAULT now(), day date DEFAULT current_date);
SELECT idem.add_ledger('stamped', '{id,at,day}');
BEGIN;
SELECT outcome FROM idem.record('stamped', '{"id": 1, "at": "2026-03-01 12:00Z"}');
SELECT outcome FROM idem.record('stamped', '{"id": 1, "at": "2026-03-01 12:00Z"}');
SELECT outcome FROM idem.record('stamped', '{"id": 1}');
ROLLBACK;

-- An OID is no way into a schema that the caller may not use.
CREATE SCHEMA closed;
CREATE TABLE closed.notes AS SELECT 1 AS id, text 'hidden' AS secret;
CREATE ROLE regress_outsider;
GRANT SELECT ON closed.notes TO regress_outsider;
SELECT idem.add_ledger('closed.notes', '{id}'), idem.grant_access('regress_outsider');
SELECT 'closed.notes'::regclass::oid AS notes \gset
SET ROLE regress_outsider;
SELECT * FROM idem.record(:notes, '{"id": 1}');
RESET ROLE;
DROP OWNED BY regress_outsider;
DROP ROLE regress_outsider;

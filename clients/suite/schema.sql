-- The tables of every test application.  The triggers let the suite stop a request, or fail it, at a known point.
CREATE EXTENSION idem;

CREATE TABLE orders (id serial PRIMARY KEY, note text NOT NULL);
CREATE TABLE credits (id serial PRIMARY KEY, reference text NOT NULL, amount int NOT NULL);

-- An order can be reserved for payment once.
CREATE UNIQUE INDEX ON orders (note) WHERE note LIKE 'reserved %';

-- A row here makes each insert, or each commit after an insert, raise that SQLSTATE.
CREATE TABLE faults (point text PRIMARY KEY, code text NOT NULL);

CREATE FUNCTION pass_point() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    fault text;
BEGIN
    PERFORM pg_advisory_xact_lock_shared(hashtext(TG_ARGV[0]));
    SELECT code INTO fault FROM faults WHERE point = TG_ARGV[0];
    IF FOUND THEN
        RAISE 'a fault that the suite asked for' USING ERRCODE = fault;
    END IF;
    RETURN NULL;
END
$$;

CREATE TRIGGER at_insert AFTER INSERT ON orders FOR EACH ROW EXECUTE FUNCTION pass_point('insert');
CREATE TRIGGER at_insert AFTER INSERT ON credits FOR EACH ROW EXECUTE FUNCTION pass_point('insert');
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON orders INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION pass_point('commit');
CREATE CONSTRAINT TRIGGER at_commit AFTER INSERT ON credits INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION pass_point('commit');

GRANT ALL ON ALL TABLES IN SCHEMA public TO shop;
GRANT ALL ON ALL SEQUENCES IN SCHEMA public TO shop;
SELECT idem.grant_access('shop');

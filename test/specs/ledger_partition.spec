# A twin that loses in record() leaves nothing of what a partition's own BEFORE trigger did.
setup
{
    CREATE TABLE billed (id int) PARTITION BY LIST (id);
    CREATE TABLE billed_rest PARTITION OF billed DEFAULT PARTITION BY LIST (id);
    CREATE TABLE billed_leaf PARTITION OF billed_rest DEFAULT;
    CREATE TABLE charges (id int);
    CREATE FUNCTION charge() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN INSERT INTO charges VALUES (NEW.id); RETURN NEW; END';
    SELECT idem.add_ledger('billed', ARRAY['id']) AS ready;
}
teardown { DROP TABLE billed, charges; DROP FUNCTION charge(); }

session a
step a_trigger { CREATE TRIGGER charge BEFORE INSERT ON billed_leaf FOR EACH ROW EXECUTE FUNCTION charge(); }
step a_begin { BEGIN; }
step a_record { SELECT outcome FROM idem.record('billed', jsonb_build_object('id', 1)); }
step a_commit { COMMIT; }

session b
step b_warm { SELECT outcome FROM idem.record('billed', jsonb_build_object('id', 2)); }
step b_ser { SET default_transaction_isolation = serializable; }
step b_record { SELECT outcome FROM idem.record('billed', jsonb_build_object('id', 1)); }
step b_charges { SELECT count(*) AS charges FROM charges; }

permutation b_warm a_trigger a_begin a_record b_record a_commit b_charges

# Under SERIALIZABLE it takes no race.
permutation a_trigger a_record b_ser b_record b_charges

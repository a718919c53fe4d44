# Racing twins in record(), and rivals under an exclusion, at each isolation level.
setup
{
    CREATE TABLE billed (id int, receipt int UNIQUE);
    CREATE TABLE cancelled (id int) PARTITION BY LIST (id);
    CREATE TABLE cancelled_rest PARTITION OF cancelled DEFAULT;
    CREATE FUNCTION pause() RETURNS trigger LANGUAGE plpgsql AS
        'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN NULL; END';
    CREATE TRIGGER a_pause AFTER INSERT ON billed FOR EACH ROW EXECUTE FUNCTION pause();
    SELECT idem.add_ledger('billed', ARRAY['id']) AND idem.add_ledger('cancelled', ARRAY['id'])
           AND idem.add_exclusion(ARRAY['billed', 'cancelled']::regclass[]) AS ready;
}
teardown { DROP TABLE billed, cancelled; DROP FUNCTION pause; }

session a
setup { BEGIN; }
step a_record { SELECT * FROM idem.record('billed', jsonb_build_object('id', 1, 'receipt', 1)); }
step a_bill_9 { INSERT INTO billed VALUES (9); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_rc { BEGIN; }
step b_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step b_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT 1 AS snapshot; }
step b_record { SELECT * FROM idem.record('billed', jsonb_build_object('id', 1, 'receipt', 1)); }
step b_differ { SELECT * FROM idem.record('billed', jsonb_build_object('id', 1, 'receipt', 2)); }
step b_cancel { INSERT INTO cancelled VALUES (1); }
step b_cancel_2 { INSERT INTO cancelled VALUES (2); }
step b_cancel_9 { INSERT INTO cancelled VALUES (9); }
step b_pause { SELECT pg_advisory_lock(1); }
step b_resume { SELECT pg_advisory_unlock(1); }
step b_commit { COMMIT; }

session c
step c_add { SELECT idem.add_exclusion(ARRAY['billed', 'cancelled']::regclass[]); }
step c_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1 AS snapshot; }
step c_unlink { SELECT idem.remove_exclusion(ARRAY['billed', 'cancelled']::regclass[]); }
step c_rollback { ROLLBACK; }

# A twin gets the winner's row, or its turn.
permutation a_record b_record a_commit
permutation a_record b_record a_rollback
permutation a_record b_differ a_commit
permutation b_rr a_record b_record a_commit b_commit b_record
permutation b_ser a_record a_commit b_record b_commit b_record

# A rival waits, and loses only if the first commits.  Other keys do not wait.
permutation b_rc a_record b_cancel_2 b_cancel a_commit b_commit
permutation b_rr a_record b_cancel a_commit b_commit
permutation b_ser a_record b_cancel a_commit b_commit
permutation b_rr a_record a_commit b_cancel b_commit
permutation b_rr a_record b_cancel a_rollback b_commit

# Both rows are in before either is checked: one loses, and there is no deadlock.
permutation b_pause a_bill_9 b_cancel_9 b_resume a_commit

# add_exclusion waits for writers, and sees rows that its snapshot does not.
permutation c_unlink b_cancel c_rr a_record c_add a_commit c_rollback

# In an exclusion of three tables, every pair waits for each other.

setup
{
    CREATE TABLE billed (id int);
    CREATE TABLE cancelled (id int);
    CREATE TABLE waived (id int);
    SELECT bool_and(idem.add_ledger(t, ARRAY['id'])) FROM unnest(ARRAY['billed', 'cancelled', 'waived']::regclass[]) t;
    SELECT idem.add_exclusion(ARRAY['billed', 'cancelled', 'waived']::regclass[]);
}
teardown { DROP TABLE billed, cancelled, waived; }

session a
setup { BEGIN; }
step a_bill { INSERT INTO billed VALUES (1); }
step a_cancel { INSERT INTO cancelled VALUES (1); }
step a_waive { INSERT INTO waived VALUES (1); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_bill { INSERT INTO billed VALUES (1); }
step b_cancel { INSERT INTO cancelled VALUES (1); }
step b_waive { INSERT INTO waived VALUES (1); }
step b_redeclare
{
    SELECT idem.remove_exclusion(ARRAY['billed', 'cancelled', 'waived']::regclass[]);
    SELECT idem.add_exclusion(ARRAY['cancelled', 'waived']::regclass[]);
    SELECT idem.add_exclusion(ARRAY['billed', 'cancelled', 'waived']::regclass[]);
}

permutation a_bill b_cancel a_commit
permutation a_cancel b_waive a_commit
permutation a_waive b_bill a_commit
permutation a_waive b_cancel a_rollback

# The pairs are locked in one order, whichever was declared first, so this is no deadlock.
permutation b_redeclare a_bill b_cancel a_waive a_rollback

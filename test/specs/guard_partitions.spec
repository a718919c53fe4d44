# Partitions that leave while other sessions use their table.

setup
{
    CREATE TABLE facts (id int, status text) PARTITION BY LIST (id);
    CREATE TABLE facts_1 PARTITION OF facts FOR VALUES IN (1);
    CREATE TABLE facts_2 PARTITION OF facts FOR VALUES IN (2);
    DO $$
    BEGIN
        PERFORM idem.add_ledger('facts', ARRAY['id']);
        PERFORM idem.add_state_machine('facts', 'status', jsonb_build_object('a', ARRAY['b']));
    END $$;
}
teardown { SET client_min_messages = warning; DROP TABLE IF EXISTS facts, facts_1; }

session writer
step default_partition { CREATE TABLE facts_rest PARTITION OF facts DEFAULT; }
step insert { BEGIN; INSERT INTO facts VALUES (1, 'a'); }
step commit { COMMIT; }

session a
step a_drop { DROP TABLE facts_1; }
step a_detach { ALTER TABLE facts DETACH PARTITION facts_1 CONCURRENTLY; }
step a_junk { INSERT INTO facts_1 VALUES (1, 'junk'); }
step a_delete { DELETE FROM facts_1; }

session b
step b_drop { DROP TABLE facts_2; }

# A fact that commits while the drop waits counts.
permutation default_partition insert a_drop commit

# Looking at the guards makes no deadlock out of two drops.
permutation insert a_drop b_drop(a_drop) commit

# A partition that is detached in two transactions keeps its guards too.
permutation insert a_detach commit a_delete
permutation a_detach a_junk

# Races on a column with a state machine.  Session b always starts its
# statement while a's change is uncommitted, and waits for it.

setup
{
    CREATE TABLE orders (id int PRIMARY KEY, status text, note text);
    CREATE TABLE repeats (LIKE orders INCLUDING ALL);
    CREATE TABLE keyless (LIKE orders);
    CREATE TABLE parts (LIKE orders INCLUDING ALL) PARTITION BY LIST (id);
    CREATE TABLE part_1 PARTITION OF parts FOR VALUES IN (1);
    CREATE TABLE part_2 PARTITION OF parts DEFAULT;
    CREATE TABLE plain (status text);
    DO $$
    DECLARE
        t regclass;
    BEGIN
        FOREACH t IN ARRAY ARRAY['orders', 'repeats', 'keyless', 'parts'] LOOP
            EXECUTE format('INSERT INTO %s VALUES (1, ''ordered'')', t);
            PERFORM idem.add_state_machine(t, 'status', allow_repeats => t = 'repeats'::regclass, transitions =>
                jsonb_build_object('ordered', ARRAY['billed', 'cancelled'], 'billed', ARRAY['ordered', 'cancelled']));
        END LOOP;
    END $$;
}
teardown { DROP TABLE orders, repeats, keyless, parts, plain; }

session a
setup { BEGIN; }
step a_bill { UPDATE orders SET status = 'billed'; }
step a_unbill { UPDATE orders SET status = 'ordered'; }
step a_note { UPDATE orders SET note = 'n'; }
step a_insert { INSERT INTO orders VALUES (2, 'billed'); }
step a_bill_repeats { UPDATE repeats SET status = 'billed'; }
step a_note_keyless { UPDATE keyless SET note = 'n'; }
step a_lock_keyless { SELECT status FROM keyless FOR UPDATE; }
step a_bill_parts { UPDATE parts SET status = 'billed'; }
step a_note_parts { UPDATE parts SET note = 'n'; }
step a_junk { INSERT INTO plain VALUES ('junk'); }
step a_new_rules { SELECT idem.add_state_machine('orders', 'status', jsonb_build_object('ordered', ARRAY['cancelled'])); }
step a_remove { SELECT idem.remove_state_machine('orders', 'status'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM plain; }
step b_bill { UPDATE orders SET status = 'billed'; }
step b_cancel { UPDATE orders SET status = 'cancelled'; }
step b_note { UPDATE orders SET note = 'n'; }
step b_webhook { UPDATE orders SET status = 'billed' WHERE idem.can_transition('orders', 'status', status, 'billed') RETURNING id; }
step b_upsert_1 { INSERT INTO orders VALUES (1, 'cancelled') ON CONFLICT (id) DO UPDATE SET status = excluded.status; }
step b_upsert_2 { INSERT INTO orders VALUES (2, 'cancelled') ON CONFLICT (id) DO UPDATE SET status = excluded.status; }
step b_bill_repeats { UPDATE repeats SET status = 'billed'; }
step b_bill_keyless { UPDATE keyless SET status = 'billed'; }
step b_move { UPDATE parts SET status = 'cancelled', id = 2; }
step b_add { SELECT idem.add_state_machine('plain', 'status', jsonb_build_object('a', ARRAY['b'])); }
step b_remove { SELECT idem.remove_state_machine('orders', 'status'); }
step b_end { ROLLBACK; }

# The double request, overlapping and one after the other.
permutation a_bill b_bill a_commit
permutation a_bill a_commit b_bill
permutation a_bill b_bill a_rollback
permutation a_bill b_repeatable b_bill a_commit b_end
permutation a_bill b_webhook a_commit

# Stale, though the edge is legal, repeats are allowed, or the state is back where it was.
permutation a_bill b_cancel a_commit
permutation a_bill_repeats b_bill_repeats a_commit
permutation a_bill a_unbill b_cancel a_commit
permutation a_bill b_upsert_1 a_commit
permutation a_insert b_upsert_2 a_commit
permutation a_bill_parts b_move a_commit

# Other columns are no conflict, where a primary key finds the earlier version.
permutation a_note a_note b_bill a_commit
permutation a_bill b_note a_commit
permutation a_note b_upsert_1 a_commit
permutation a_note_parts b_move a_commit
permutation a_note_keyless b_bill_keyless a_commit
permutation a_lock_keyless b_bill_keyless a_commit

# Rules and rows that change meanwhile.
permutation b_note a_new_rules b_bill a_commit
permutation a_junk b_add a_commit
permutation a_junk b_repeatable b_add a_commit b_end
permutation a_remove b_remove a_commit
permutation a_remove b_repeatable b_remove a_commit b_end

# The rule of the lost-update guard.  Session a reads and writes, and b is the other transaction.

setup
{
    CREATE TABLE cards (id int PRIMARY KEY, balance int, note text);
    INSERT INTO cards VALUES (1, 100, 'old'), (2, 100, 'old');
    CREATE TABLE orders (id int PRIMARY KEY, status text);
    INSERT INTO orders VALUES (1, 'ordered');
    DO $$
    BEGIN
        PERFORM idem.add_lost_update_guard('cards');
        PERFORM idem.add_state_machine('orders', 'status',
            jsonb_build_object('ordered', ARRAY['billed', 'cancelled'], 'billed', ARRAY['cancelled']));
    END $$;
}
teardown { DROP TABLE cards, orders; }

session a
setup { BEGIN; }
step a_read { SELECT * FROM cards WHERE id = 1; }
step a_lock { SELECT * FROM cards WHERE id = 1 FOR UPDATE; }
step a_write { UPDATE cards SET balance = 40 WHERE id = 1; }
step a_write_same { UPDATE cards SET balance = 30 WHERE id = 1; }
step a_write_second_row { UPDATE cards SET balance = 40 WHERE id = 2; }
step a_write_note { UPDATE cards SET note = 'a' WHERE id = 1; }
step a_save_row { UPDATE cards SET balance = 100, note = 'a' WHERE id = 1; }
step a_upsert { INSERT INTO cards VALUES (1, 40) ON CONFLICT (id) DO UPDATE SET balance = excluded.balance; }
step a_increment { UPDATE cards SET balance = balance + 1 WHERE id = 1 RETURNING balance; }
step a_compare_100 { UPDATE cards SET balance = 40 WHERE id = 1 AND balance = 100 RETURNING balance; }
step a_compare_30 { UPDATE cards SET balance = 40 WHERE id = 1 AND balance = 30 RETURNING balance; }
step a_write_subquery { UPDATE cards SET balance = (SELECT balance FROM cards WHERE id = 1) - 1 WHERE id = 1; }
step a_read_order { SELECT status FROM orders; }
step a_cancel_order { UPDATE orders SET status = 'cancelled'; }
teardown { ROLLBACK; }

session b
step b_begin { BEGIN; }
step b_write { UPDATE cards SET balance = 30 WHERE id = 1; }
step b_write_second_row { UPDATE cards SET balance = 30 WHERE id = 2; }
step b_write_note { UPDATE cards SET note = 'b' WHERE id = 1; }
step b_bill_order { UPDATE orders SET status = 'billed'; }
step b_commit { COMMIT; }
step b_rollback { ROLLBACK; }

# stale_write: a literal, even the same one, and also after waiting for the row lock.
permutation a_read b_write a_write
permutation a_read b_write a_write_same
permutation a_read b_begin b_write a_write b_commit

# stale_write: a save of the whole row, and an upsert.  test/t/lost_updates.pl has MERGE, which 14 lacks.
permutation a_read b_write a_save_row
permutation a_read b_write a_upsert
permutation a_read b_begin b_write a_upsert b_commit

# stale_write: a subquery is not evaluated again after a wait, and a write of another column is no read.
permutation b_begin b_write a_write_subquery b_commit
permutation a_read b_write a_write_note a_write

# stale_write: a state machine applies the rule to its column.
permutation a_read_order b_bill_order a_cancel_order

# Passes: the UPDATE reads the column.
permutation a_read b_write a_increment
permutation a_read b_begin b_write a_increment b_commit
permutation a_read b_write a_compare_100
permutation a_read b_write a_compare_30
permutation a_read b_write a_write_subquery

# Passes: the row is locked first, or read again.
permutation b_begin b_write a_lock b_commit a_write
permutation a_read b_begin b_write a_lock b_commit a_write
permutation a_read b_write a_read a_write
permutation a_read_order b_bill_order a_read_order a_cancel_order

# Passes: the other transaction changed another row or column, or rolled back.
permutation a_read b_write_second_row a_write
permutation a_read b_write_note a_write
permutation a_read b_begin b_write a_write b_rollback

# Passes: a write with no read, and a write after the transaction's own.
permutation b_begin b_write a_write b_commit
permutation a_read b_write_second_row a_write_second_row
permutation a_read a_write a_write_same
permutation a_read b_write a_increment a_write

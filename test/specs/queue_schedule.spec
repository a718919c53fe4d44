# Schedules, with concurrent replicas and workers.

teardown { SELECT idem.delete_queue('q', forget => true) >= 0 AS deleted; }

session a
step a_begin { BEGIN; }
step a_add { SELECT outcome FROM idem.add_schedule('q', 's', '1 day', '2020-01-01Z'); }
step a_dequeue { SELECT key FROM idem.dequeue('q', '1 hour', 2, in_transaction => true); }
step a_remove { SELECT idem.remove_schedule('q', 's'); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_add { SELECT outcome FROM idem.add_schedule('q', 's', '1 day', '2020-01-01Z'); }
step b_dequeue { SELECT key FROM idem.dequeue('q', '1 hour', 2); }
step b_remove { SELECT idem.remove_schedule('q', 's'); }
step b_count { SELECT count(*) FROM idem.messages WHERE state = 'waiting'; }

permutation a_begin a_add b_add a_commit b_count
permutation a_begin a_add b_add a_rollback b_count

# A replica that starts waits for no worker, and two workers get different occurrences.
permutation a_add a_begin a_dequeue b_add b_dequeue a_commit b_dequeue

# A removal also removes the occurrence that a worker enqueued meanwhile, and blocks no worker.
permutation a_add a_begin a_dequeue b_remove a_commit b_count
permutation a_add a_begin a_remove b_dequeue a_rollback b_dequeue

# Two replicas add a removed schedule again.
permutation a_add a_remove a_begin a_add b_add a_commit b_count

# Debounced messages, with open producers and workers.

setup { SELECT FROM idem.enqueue_debounced('q', 'doc', '1', '0'); }
teardown { SELECT idem.delete_queue('q', forget => true) > 0 AS deleted; }

session p
setup { BEGIN; }
step p_enqueue { SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '2', '0'); }
step p_new { SELECT outcome FROM idem.enqueue_debounced('q', 'new', '2', '0'); }
step p_commit { COMMIT; }
step p_rollback { ROLLBACK; }

session o
step o_enqueue { SELECT outcome FROM idem.enqueue_debounced('q', 'doc', '3', '0'); }
step o_new { SELECT outcome FROM idem.enqueue_debounced('q', 'new', '3', '0'); }
step o_dequeue { SELECT payload FROM idem.dequeue('q', '1 hour', 10); }

session w
step w_begin { BEGIN; }
step w_dequeue { SELECT payload FROM idem.dequeue('q', '1 hour', 10, in_transaction => true); }
step w_ack { SELECT idem.ack(queue, key, attempt) FROM idem.messages WHERE state = 'running'; }
step w_nack { SELECT idem.nack(queue, key, attempt, delay => '0') FROM idem.messages WHERE state = 'running'; }
step w_commit { COMMIT; }

# Concurrent first calls make one message, with the last payload.
permutation p_new o_new p_commit w_dequeue

# A message is not delivered while its payload is being replaced.
permutation p_enqueue w_dequeue p_commit w_dequeue
permutation p_enqueue w_dequeue p_rollback w_dequeue

# A call that loses the race with dequeue causes another run, and its open transaction blocks no ack.
permutation w_begin w_dequeue p_enqueue w_commit w_ack w_dequeue p_commit w_dequeue

# A retry that began before the next message committed does not overlap with it.
permutation w_dequeue p_enqueue w_nack w_begin w_dequeue p_commit o_dequeue w_commit o_dequeue w_ack o_dequeue

# A retry that has not begun by then is superseded.
permutation w_dequeue p_enqueue w_nack p_commit o_enqueue o_dequeue o_dequeue

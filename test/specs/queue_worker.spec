# A worker's batch beside other transactions, and two handlers of one death.

setup
{
    SELECT FROM idem.enqueue_all('q', ARRAY['a', 'b'], ARRAY['1', '2']::jsonb[]);
    CREATE TABLE leases AS SELECT key, attempt FROM idem.dequeue('q', '1 us', 2, in_transaction => true);
}
teardown { DROP TABLE leases; DELETE FROM idem.message_store; }

session o
step o_begin { BEGIN; }
step o_take_over { SELECT key FROM idem.dequeue('q', '1 hour'); }
step o_ack { SELECT idem.ack(queue, key, attempt) FROM idem.messages WHERE key = 'a'; }
step o_decline { SELECT idem.nack('q', key, attempt, dead => true) FROM leases WHERE key = 'a'; }
step o_ack_dead { SELECT idem.ack_dead('q', key, attempt) FROM leases WHERE key = 'a'; }
step o_commit { COMMIT; }
step o_rollback { ROLLBACK; }

session w
step w_ack { SELECT key FROM idem.try_ack_all('q', ARRAY(SELECT key FROM leases), ARRAY(SELECT attempt FROM leases)); }
step w_extend { SELECT key FROM idem.try_extend_all('q', ARRAY(SELECT key FROM leases), ARRAY(SELECT attempt FROM leases), '1 day'); }
step w_dequeue_dead { SELECT key FROM idem.dequeue_dead('q'); }
step w_ack_dead { SELECT idem.ack_dead('q', key, attempt) FROM leases WHERE key = 'a'; }
step w_list { SELECT key, state, lease_until > now() AS is_leased FROM idem.messages ORDER BY key; }

# A batch does not wait for a message that it has lost.
permutation o_take_over o_begin o_ack w_ack o_commit w_list

# It notices an ack that commits while it waits.
permutation o_begin o_ack w_ack o_commit

# An open ack does not delay the extension of other leases.
permutation o_begin o_ack w_extend o_commit w_list

permutation o_decline o_begin o_ack_dead w_dequeue_dead w_ack_dead o_commit w_dequeue_dead
permutation o_decline o_begin o_ack_dead w_ack_dead o_rollback w_dequeue_dead

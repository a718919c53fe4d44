# Two operators at one dead message: the one who waited finds that it is dead no longer.

setup
{
    SELECT idem.enqueue('q', 'k', '7');
    SELECT idem.nack('q', key, attempt, in_doubt => false, dead => true)
    FROM idem.dequeue('q', in_transaction => true);
}
teardown { DELETE FROM idem.message_store; }

session a
setup { BEGIN; }
step a_requeue { SELECT idem.requeue('q', 'k'); }
step a_discard { SELECT idem.discard('q', 'k'); }
step a_take { SELECT key, payload FROM idem.dequeue('q', '1 hour', in_transaction => true); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_requeue { SELECT idem.requeue('q', 'k'); }
step b_discard { SELECT idem.discard('q', 'k'); }
step b_take { SELECT key, payload FROM idem.dequeue('q', '1 hour'); }

# A requeued message is not lost, a discarded one does not run, and a running one is not delivered again.
permutation a_requeue b_discard a_commit b_take
permutation a_discard b_requeue a_commit b_take
permutation a_requeue a_take b_requeue a_commit b_take
permutation a_discard b_requeue a_rollback b_take

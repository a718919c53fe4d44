# A transaction skips the lane entries that it has cancelled.  Others must not, because it may roll back.

setup
{
    SELECT count(idem.enqueue('q', n::text, '0', 'l')) FROM generate_series(1, 6) n;
    SELECT idem.reschedule('q', '5', now());
}
teardown { SELECT idem.delete_queue('q', forget => true); }

session a
setup { BEGIN; }
step a_cancel { SELECT count(idem.cancel('q', n::text)) FROM unnest(ARRAY[1, 2, 3, 4, 6]) n; }
step a_rollback { ROLLBACK; }

session w
step w_dequeue { SELECT key FROM idem.dequeue('q', '1 hour', 10); }

permutation a_cancel w_dequeue a_rollback w_dequeue

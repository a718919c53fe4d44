# Two deliveries of one event: the second waits, since the first may roll back.

setup { CREATE TABLE moment AS SELECT now() AS at WHERE idem.once('s', 'expired', '1 us'); }
teardown { DROP TABLE moment; DELETE FROM idem.once_store; }

session first
setup { BEGIN; }
step once { SELECT idem.once('s', 'e'); }
step once_expired { SELECT idem.once('s', 'expired'); }
step purge { SELECT idem.purge(); }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session second
step begin { BEGIN; }
step begin_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step again { SELECT idem.once('s', 'e', '1 hour'); }
step again_expired { SELECT idem.once('s', 'expired'); }
step whole_ttl { SELECT keep_until > at + '1 hour' AS whole FROM idem.once_store, moment WHERE key = 'e'; }
step end { COMMIT; }

session clock
step note_time { UPDATE moment SET at = clock_timestamp() FROM pg_sleep(0.05); }

permutation once begin again commit end
permutation once begin again note_time rollback whole_ttl end
permutation once begin_rr again commit end
permutation once begin_rr again rollback end
permutation once_expired begin again_expired commit end
permutation purge begin again_expired commit end
permutation purge begin_rr again_expired commit end

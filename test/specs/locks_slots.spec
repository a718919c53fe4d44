# Semaphores.  The head of a line polls, which the tester cannot see: test/t/locks_sessions.pl has those waits.

session a
setup { BEGIN; }
step a_of_3 { SELECT idem.try_lock('n', slots => 3); }
step a_lock { SELECT idem.lock('n'); }
step a_prepare { PREPARE TRANSACTION 'slots'; }
step a_commit { COMMIT; }

session b
setup { BEGIN; }
step b_of_3 { SELECT idem.try_lock('n', slots => 3); }
step b_commit { COMMIT; }

session c
setup { BEGIN; }
step c_of_2 { SELECT idem.try_lock('n', slots => 2); }
step c_of_3 { SELECT idem.try_lock('n', slots => 3); }
step c_wait { SELECT idem.lock('n', '1 minute', slots => 2); }
step c_exclusive { SELECT idem.try_lock('n') AS exclusive, idem.try_lock('n', shared => true) AS shared; }
step c_locks { SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid(); }
step c_commit { COMMIT; }

session watch
step holders { SELECT granted, shared FROM idem.lock_holders('n'); }
step commit_prepared { COMMIT PREPARED 'slots'; }

# Each caller comes in while fewer than its own slots are held.
permutation a_of_3 b_of_3 c_of_2 c_locks c_of_3 holders a_commit b_commit c_commit
permutation a_of_3 b_of_3 b_commit c_exclusive c_of_2 a_commit c_commit
permutation a_lock c_of_2 c_wait holders a_commit c_locks b_commit c_commit
permutation a_of_3 a_prepare b_of_3 c_of_2 commit_prepared c_of_2 b_commit c_commit

# The events of one subject run one at a time, and roll back with their transaction.

setup { DO $$ BEGIN PERFORM idem.accept_event('s', 'first', 'known', 1); END $$; }
teardown { DELETE FROM idem.once_store; DELETE FROM idem.event_subject_store; }

session a
setup { BEGIN; }
step a_third { SELECT idem.accept_event('s', 'third', 'known', 3); }
step a_fourth { SELECT idem.accept_event('s', 'fourth', 'known', 4); }
step a_new_subject { SELECT idem.accept_event('s', 'created', 'unknown', 3); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { BEGIN; }
step b_first { SELECT idem.accept_event('s', 'first', 'known', 1); }
step b_second { SELECT idem.accept_event('s', 'second', 'known', 2); }
step b_third { SELECT idem.accept_event('s', 'third', 'known', 3); }
step b_tie { SELECT idem.accept_event('s', 'also third', 'known', 3); }
step b_new_subject { SELECT idem.accept_event('s', 'earlier', 'unknown', 2); }
step b_reused_key { SELECT idem.accept_event('s', 'third', 'unknown', 9); }
teardown { COMMIT; }

permutation a_third b_second a_commit
permutation a_third b_second a_rollback
permutation a_third b_third a_commit
permutation a_third b_third a_rollback
permutation a_third b_tie a_commit
permutation a_third a_fourth b_third a_commit
permutation a_new_subject b_new_subject a_commit

# A replay leaves no sequence behind.
permutation a_third b_reused_key a_commit b_new_subject

# A replay and another subject do not wait.
permutation a_third b_first b_new_subject a_commit

# Named locks between sessions.

session a
setup { BEGIN; }
step a_lock { SELECT idem.lock('n'); }
step a_share { SELECT idem.lock('n', shared => true); }
step a_plumless { SELECT idem.lock('plumless'); }
step a_advisory { SELECT FROM pg_advisory_xact_lock(idem.lock_id('n')); }
step a_other { SELECT idem.lock('other', '1 minute'); }
step a_prepare { PREPARE TRANSACTION 'locks'; }
step a_commit { COMMIT; }

session b
setup { BEGIN; SET LOCAL lock_timeout = '1 ms'; }
step b_lock { SELECT idem.lock('n', '1 minute'); }
step b_buckeroo { SELECT idem.try_lock('buckeroo'); }
step b_try { SELECT idem.try_lock('n'); }
step b_try_share { SELECT idem.try_lock('n', shared => true); }
step b_try_briefly { SELECT idem.try_lock('n', '100 ms'), clock_timestamp() >= statement_timestamp() + '100 ms' AS waited; }
step b_lock_briefly { SELECT idem.lock('n', '100 ms'); }
step b_state { SELECT current_setting('lock_timeout'), count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid(); }
step b_time_limit { SET LOCAL statement_timeout = '500 ms'; }
step b_try_long { SELECT idem.try_lock('n', '1 minute'); }
step b_all { SELECT idem.lock_all(ARRAY['n', 'other'], '1 minute'); }
step b_commit { COMMIT; }

session c
setup { BEGIN; SET LOCAL deadlock_timeout = '1min'; }
step c_share { SELECT idem.lock('n', '1 minute', shared => true); }
step c_other { SELECT idem.lock('other'); }
step c_all { SELECT idem.lock_all(ARRAY['other', 'n'], '1 minute'); }
step c_commit { COMMIT; }

session watch
step holders { SELECT granted, shared, waiting_since IS NOT NULL AS since FROM idem.lock_holders('n'); }
step cancel { SELECT pg_cancel_backend(pid) FROM idem.lock_holders('n') WHERE NOT granted; }
step commit_prepared { COMMIT PREPARED 'locks'; }

# These two names have one CRC32.
permutation a_plumless b_buckeroo a_commit b_commit c_commit

# Arrival order: a reader does not overtake a waiting writer.  The caller's lock_timeout has no say.
permutation a_share b_lock c_share holders a_commit b_state b_commit c_commit
permutation a_share b_try_share b_try a_commit b_commit c_commit
permutation a_advisory b_try a_commit b_try b_commit c_commit
permutation a_lock a_prepare b_try commit_prepared b_try b_commit c_commit

# A time-out holds nothing.  statement_timeout and a cancel are errors, not a false.
permutation a_lock b_try_briefly(*) b_state b_lock_briefly(*) b_commit a_commit c_commit
permutation a_lock b_time_limit b_try_long(*) b_commit a_commit c_commit
permutation a_lock b_try_long(cancel) cancel b_commit a_commit c_commit

# Opposite orders deadlock, but not in lock_all().
permutation a_lock c_other c_share(a_other) a_other(*) a_commit b_commit c_commit
permutation a_lock a_other b_all c_all a_commit b_commit c_commit

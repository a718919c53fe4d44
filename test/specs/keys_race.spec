# Two claims of one key: there is one owner, and the other learns what became of it.

setup { DO $$ BEGIN PERFORM idem.run('s', 'expired', 'SELECT 1', ttl => '1 us'); END $$; }
teardown { DELETE FROM idem.key_store; }

session owner
setup { BEGIN; }
step claim { SELECT outcome FROM idem.claim('s', 'k', 'body'); }
step claim_expired { SELECT outcome FROM idem.claim('s', 'expired', 'body'); }
step use_up_locks { SELECT count(*) FROM generate_series(1, 40) n, idem.run('bulk', n::text, 'SELECT 1'); }
step complete { SELECT idem.complete('s', 'k', 'paid'); }
step complete_expired { SELECT idem.complete('s', 'expired', 'paid'); }
step abandon { SELECT idem.abandon('s', 'k'); }
step purge { SELECT idem.purge(); }
step savepoint { SAVEPOINT s; }
step undo { ROLLBACK TO s; }
step commit { COMMIT; }
step rollback { ROLLBACK; }

session twin
step begin { BEGIN; SET LOCAL lock_timeout = '5 s'; }
step begin_rr { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM pg_database LIMIT 0; }
step begin_ser { BEGIN ISOLATION LEVEL SERIALIZABLE; SELECT FROM pg_database LIMIT 0; }
step try { SELECT outcome, status, retry_after FROM idem.claim('s', 'k', 'body'); }
step try_expired { SELECT outcome FROM idem.claim('s', 'expired', 'body'); }
step wait { SELECT outcome, response FROM idem.claim('s', 'k', 'body', wait => '1 minute'); }
step wait_other { SELECT outcome, response FROM idem.claim('s', 'k', 'other', wait => '1 minute'); }
step wait_briefly { SELECT outcome FROM idem.claim('s', 'k', 'body', wait => '20 ms'); }
step limit_time { SET LOCAL statement_timeout = '100 ms'; }
step usable { SHOW lock_timeout; }
step end { ROLLBACK; }

session bystander
step later { SELECT pg_sleep(0.4); }

# A twin that does not wait, or not for long enough, is told so and holds nothing.
permutation claim begin try complete try wait_briefly(*) usable commit try end

# One that waits sees a commit that came after its statement began.
permutation claim begin wait complete commit end
permutation claim begin wait_other complete commit end

# Or it becomes the owner.
permutation claim begin wait complete rollback end
permutation claim begin wait abandon commit end
permutation savepoint claim begin wait undo end commit

# A wait still ends on statement_timeout.
permutation claim begin limit_time wait(*) end rollback

# An older snapshot cannot see the winner's row.
permutation claim begin_rr wait complete commit end
permutation claim begin_ser complete commit try end
permutation claim begin_rr wait rollback end

# A bulk transaction lets go of its locks, and its rows keep twins out.
permutation use_up_locks claim complete begin try(*) usable wait commit end
permutation use_up_locks claim_expired complete_expired begin try_expired(*) end commit

# But not while a rollback could still reopen the claim.
permutation use_up_locks claim savepoint complete undo begin try end rollback

# An expired key has one new owner too.
permutation claim_expired begin try_expired end rollback

# Clean-up of an expired key is no twin and no conflict, however long it takes.
permutation purge begin try_expired later commit end
permutation purge begin try_expired later rollback end
permutation purge begin_rr try_expired commit end
permutation begin_rr purge commit try_expired end

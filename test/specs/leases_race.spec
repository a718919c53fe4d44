# Leases against open transactions.  No step may be reported as waiting unless a comment says so.

setup
{
    SET idem.testing = on;
    CREATE TABLE held AS SELECT idem.acquire_lease('held', '1 hour') AS fence;
    CREATE TABLE freed AS SELECT idem.release_lease('free', idem.acquire_lease('free', '1 hour'));
    CREATE TABLE aged AS SELECT idem.acquire_lease('old', '1 us');
    UPDATE idem.lease_store SET keep_until = now() WHERE name = 'old';
}
teardown { DROP TABLE held, freed, aged; DELETE FROM idem.lease_store; }

session a
setup { SET idem.testing = on; BEGIN; }
step a_acquire { SELECT name, idem.acquire_lease(name, '1 hour') > 0 AS got FROM unnest(ARRAY['new', 'free', 'old']) AS name; }
step a_check { SELECT idem.check_lease('held', fence) FROM held; }
step a_renew { SELECT idem.renew_lease('held', fence, '1 hour') FROM held; }
step a_release { SELECT idem.release_lease('held', fence) FROM held; }
step a_take { SELECT idem.acquire_lease('held', '1 hour') > 0 AS got; }
step a_many { SELECT count(idem.acquire_lease('many ' || n, '1 hour')) FROM generate_series(1, 40) n; }
step a_purge { SELECT idem.purge(); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { SET idem.testing = on; BEGIN; }
step b_snapshot { SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM held; }
step b_acquire { SELECT name, idem.acquire_lease(name, '1 hour') > 0 AS got FROM unnest(ARRAY['new', 'free', 'old']) AS name; }
step b_wait { SELECT name, idem.acquire_lease(name, '1 hour', '30 ms') > 0 AS got FROM unnest(ARRAY['new', 'free', 'old']) AS name; }
step b_second_slot { SELECT name, idem.acquire_lease(name, '1 hour', slots => 2) > 0 AS got FROM unnest(ARRAY['new', 'free', 'old']) AS name; }
step b_take { SELECT idem.acquire_lease('held', '1 hour', '30 ms') > 0 AS got; }
step b_old { SELECT idem.acquire_lease('old', '1 hour') > 0 AS got; }
step b_old_slots { SELECT count(idem.acquire_lease('old', '1 hour', slots => 2)) FROM generate_series(1, 3); }
step b_release { SELECT idem.release_lease('held', fence) FROM held; }
step b_check { SELECT idem.check_lease('held', fence) FROM held; }
step b_commit { COMMIT; }

session c
step c_renew { SELECT idem.renew_lease('held', fence, '1 hour') FROM held; }
step c_expire { SELECT idem.renew_lease('held', fence, '1 us') FROM held; }
step c_release { SELECT idem.release_lease('held', fence) FROM held; }
step c_release_all { SELECT name, idem.release_lease(name, fence) FROM idem.leases ORDER BY name; }
step c_age { UPDATE idem.lease_store SET keep_until = now(); }
step c_linger { SELECT FROM pg_sleep(0.7); }
step c_restore { UPDATE idem.lease_store SET fence = 8000000000000000 WHERE name = 'free'; }
step c_fences { SELECT count(DISTINCT fence), min(fence) > 8000000000000000 AS ahead FROM idem.leases WHERE name = 'free'; }

# An uncommitted holder keeps others out, and those who got NULL keep nobody out.
permutation a_acquire b_acquire b_wait a_commit b_acquire c_release_all b_commit
permutation a_acquire b_acquire a_rollback b_acquire b_commit
permutation b_take c_renew c_release a_take a_commit b_commit

# Another slot is free meanwhile, and gets another fence even when the clock is behind.
permutation c_restore a_acquire b_second_slot a_commit b_commit c_fences

# check_lease() blocks a takeover, but neither a renewal nor a release.
permutation a_check c_renew c_expire b_take a_commit b_take b_commit
permutation a_check c_release b_take a_commit b_take b_commit

# A release frees the lease when it commits.
permutation a_release b_take a_commit b_take b_commit

# A late release waits for the takeover, fails, and keeps no lock on the successor's row.
permutation a_release a_take b_release a_commit c_release_all b_commit
permutation c_release a_take a_commit b_check b_commit

# An old snapshot gets no wrong answer.
permutation b_snapshot a_acquire a_commit b_acquire b_commit
permutation b_snapshot a_renew a_commit b_release b_commit

# A caller waits for clean-up, rather than take it for a holder.
permutation a_purge b_old c_linger a_commit b_commit
permutation a_purge b_old_slots c_linger a_rollback b_commit
permutation b_snapshot a_purge b_old a_commit b_commit

# It takes neither a check for clean-up, nor a twin that holds too many leases to mark them.
permutation a_check c_expire c_age b_take a_commit b_take b_commit
permutation a_many a_acquire b_old a_commit b_commit

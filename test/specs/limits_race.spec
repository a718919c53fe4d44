# Two calls race for the last of a quota.

setup
{
    CREATE TABLE moment AS SELECT now() AS at
    FROM idem.rate_limit('n', 'used', 2, '1 hour') used, idem.rate_limit('n', 'old', 1, '1 us') old;
}
teardown { DROP TABLE moment; DELETE FROM idem.limit_store; }

session a
setup { BEGIN; }
step a_new { SELECT allowed FROM idem.rate_limit('n', 'new', 1, '1 hour'); }
step a_used { SELECT allowed FROM idem.rate_limit('n', 'used', 2, '1 hour'); }
step a_denied { SELECT allowed FROM idem.rate_limit('n', 'used', 1, '1 hour'); }
step a_reset { SELECT idem.reset_limit('n', 'used'); }
step a_purge { SELECT idem.purge(); }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { BEGIN; }
step b_snapshot { SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM moment; }
step b_new { SELECT allowed FROM idem.rate_limit('n', 'new', 1, '1 hour'); }
step b_used { SELECT allowed, remaining FROM idem.rate_limit('n', 'used', 2, '1 hour'); }
step b_old { SELECT allowed FROM idem.rate_limit('n', 'old', 1, '1 hour'); }
step b_after_wait { SELECT hits[1] > at AS after_wait FROM idem.limit_store, moment WHERE key = 'new'; }
step b_commit { COMMIT; }

session c
step c_used { SELECT allowed FROM idem.rate_limit('n', 'used', 2, '1 hour'); }

session clock
step note_time { UPDATE moment SET at = clock_timestamp() FROM pg_sleep(0.01); }

permutation a_new b_new a_commit b_commit
permutation a_new b_new note_time a_rollback b_after_wait b_commit
permutation a_used b_used a_commit b_commit
permutation a_used b_used a_rollback b_commit
permutation a_denied b_used a_commit b_commit
permutation a_reset b_used a_commit b_commit
permutation b_snapshot a_new a_commit b_new b_commit
permutation b_snapshot a_used a_commit b_used b_commit
permutation b_snapshot a_purge b_old a_commit b_commit

# A call that is denied after a wait keeps no lock for the next to wait for.
permutation a_used b_used c_used(b_used) a_commit b_commit

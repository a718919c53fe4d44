# A holder's call meets another call that was made with the same fence.

setup { CREATE TABLE held AS SELECT idem.acquire_lease('held', '1 hour') AS fence; }
teardown { DROP TABLE held; DELETE FROM idem.lease_store; }

session a
setup { BEGIN; }
step a_release { SELECT idem.release_lease('held', fence) FROM held; }
step a_renew { SELECT idem.renew_lease('held', fence, '1 hour') FROM held; }
step a_expire { SELECT idem.renew_lease('held', fence, '1 us') FROM held; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM held; }
step b_renew { SELECT idem.renew_lease('held', fence, '1 hour') FROM held; }
step b_release { SELECT idem.release_lease('held', fence) FROM held; }
step b_check { SELECT idem.check_lease('held', fence) FROM held; }
step b_take { SELECT idem.acquire_lease('held', '1 hour') IS NOT NULL AS got; }
step b_commit { COMMIT; }

# The fence still matches after the wait, but a lease that has ended does not come back.
permutation a_release b_renew a_commit b_take
permutation a_expire b_renew a_commit b_take
permutation a_release b_release a_commit b_take
permutation a_release b_renew a_rollback b_take

# The weakest row lock, too, gives 40001 for a version that the snapshot cannot see.
permutation b_snapshot a_renew a_commit b_check b_commit

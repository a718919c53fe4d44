# Under SERIALIZABLE, keys conflict as rows would, and no more.

setup { DO $$ BEGIN PERFORM idem.run('s', 'old', 'SELECT 1'); END $$; }
teardown { DELETE FROM idem.key_store; DELETE FROM idem.once_store; }

session a
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL idem.direct_access = on; }
step a_peek_b { SELECT outcome FROM idem.peek('s', 'b'); }
step a_claim { SELECT outcome, idem.once('s', 'a') FROM idem.claim('s', 'a', NULL); }
step a_complete { SELECT idem.complete('s', 'a', 'ok'); }
step a_commit { COMMIT; }

session b
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; SET LOCAL idem.direct_access = on; }
step b_peek_a { SELECT outcome FROM idem.peek('s', 'a'); }
step b_claim { SELECT outcome, idem.once('s', 'b') FROM idem.claim('s', 'b', NULL); }
step b_complete { SELECT idem.complete('s', 'b', 'ok'); }
step b_commit { COMMIT; }

# Neighbors on an index page do not abort each other.
permutation a_claim b_claim a_complete b_complete a_commit b_commit

# Each acts on the other's key being unknown, which no serial order allows.
permutation a_peek_b b_peek_a a_claim b_claim a_complete b_complete a_commit b_commit

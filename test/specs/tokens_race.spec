# Consumers of one token race each other, and its revocation.

setup { CREATE TABLE link AS SELECT idem.issue_token('form', 'ann', payload => '7') AS token; }
teardown { DROP TABLE link; DELETE FROM idem.token_store; }

session a
setup { BEGIN; }
step a_consume { SELECT c.* FROM link, idem.consume_token('form', token) c; }
step a_revoke { SELECT idem.revoke_tokens('form', 'ann'); }
step a_issue { SELECT FROM idem.issue_token('form', 'ann'); }
step a_expire { UPDATE idem.token_store SET keep_until = clock_timestamp() + '24 hours'; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
setup { BEGIN; }
step b_snapshot { SET TRANSACTION ISOLATION LEVEL REPEATABLE READ; SELECT FROM link; }
step b_consume { SELECT c.* FROM link, idem.consume_token('form', token, 'ann') c; }
step b_check { SELECT c.* FROM link, idem.check_token('form', token) c; }
step b_revoke { SELECT idem.revoke_tokens('form', 'ann'); }
step b_commit { COMMIT; }

session c
step c_consume { SELECT c.* FROM link, idem.consume_token('form', token) c; }

permutation a_consume b_check b_consume a_commit b_commit
permutation a_consume b_consume a_rollback b_commit
permutation a_revoke b_consume a_commit b_commit
permutation a_consume b_revoke a_commit b_commit
permutation a_consume b_revoke a_rollback b_commit

# A loser keeps no lock for the next to wait for.
permutation a_consume b_consume c_consume(b_consume) a_commit b_commit

# Expiry is judged after the wait.
permutation a_expire b_consume a_commit b_commit

# An old snapshot neither sees a used token as good, nor misses one that it should revoke.
permutation b_snapshot a_consume a_commit b_check b_commit
permutation b_snapshot a_consume b_consume a_commit b_commit
permutation b_snapshot a_issue a_commit b_revoke b_commit

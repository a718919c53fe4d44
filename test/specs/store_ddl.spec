# Maintenance on idem's tables changes no answer.

teardown { DELETE FROM idem.once_store; DELETE FROM idem.key_store; }

session reader
step old_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT FROM pg_database LIMIT 0; }
step lock_table { BEGIN; LOCK idem.key_store IN SHARE MODE; }
step pause { SELECT pg_sleep(0.3); }
step release { COMMIT; }

session operator
step reindex { REINDEX INDEX CONCURRENTLY idem.once_store_pkey; }

session a
step a_once { BEGIN; SELECT idem.once('s', 'e'); }
step a_commit { COMMIT; }

session b
step b_once { BEGIN; SELECT idem.once('s', 'e'); COMMIT; }
step b_run { SELECT outcome FROM idem.run('s', 'k', 'SELECT 1', wait => '0'); }

# While the primary key has a copy, a twin is still a duplicate and no error.
permutation old_snapshot reindex a_once b_once a_commit release

# A lock on the table is not somebody's claim of the key.
permutation lock_table b_run pause release

# Two writers who read the same version, or the same ETag: one wins.

setup
{
    CREATE TABLE incremented (id int PRIMARY KEY, body text, version int);
    INSERT INTO incremented VALUES (1, 'old', 1);
    CREATE TABLE echoed AS TABLE incremented;
    CREATE TABLE tagged AS TABLE incremented;
    CREATE TABLE sent AS SELECT idem.etag(t) AS header FROM tagged t;
    DO $$ BEGIN PERFORM idem.add_version('incremented', 'version'), idem.add_version('echoed', 'version', 'echo'); END $$;
}
teardown { DROP TABLE incremented, echoed, tagged, sent; }

session a
setup { BEGIN; }
step a_increment { UPDATE incremented SET body = 'a', version = 2; }
step a_blind { UPDATE incremented SET body = 'a'; }
step a_echo { UPDATE echoed SET body = 'a', version = 1; }
step a_put { UPDATE tagged t SET body = 'a' WHERE idem.if_match((TABLE sent), idem.etag(t)) RETURNING body; }
step a_commit { COMMIT; }
step a_rollback { ROLLBACK; }

session b
step b_increment { UPDATE incremented SET body = 'b', version = 2 RETURNING version; }
step b_blind { UPDATE incremented SET body = 'b' RETURNING version; }
step b_echo { UPDATE echoed SET body = 'b', version = 1 RETURNING version; }
step b_put { UPDATE tagged t SET body = 'b' WHERE idem.if_match((TABLE sent), idem.etag(t)) RETURNING body; }

permutation a_increment b_increment a_commit
permutation a_blind b_increment a_commit
permutation a_blind b_blind a_commit
permutation a_echo b_echo a_commit
permutation a_echo b_echo a_rollback
permutation a_put b_put a_commit
permutation a_put b_put a_rollback

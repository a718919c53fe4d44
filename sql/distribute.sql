-- The rest needs Citus, and is in test/t/citus.pl.
\set VERBOSITY terse
SELECT idem.distribute();

CREATE ROLE regress_distribute;
SELECT idem.grant_access('regress_distribute', '{admin}');
GRANT EXECUTE ON FUNCTION idem.distribute TO regress_distribute;
SET ROLE regress_distribute;
SELECT idem.distribute();
RESET ROLE;
DROP OWNED BY regress_distribute;
DROP ROLE regress_distribute;

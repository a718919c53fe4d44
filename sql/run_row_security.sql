--
-- run() does not replay to one role what row security showed to another
--
\set VERBOSITY terse
CREATE ROLE regress_ann;
CREATE ROLE regress_bob;
SELECT idem.grant_access('regress_ann'), idem.grant_access('regress_bob');
GRANT SELECT ON idem.keys TO regress_ann, regress_bob;

CREATE TABLE cards (owner name DEFAULT current_user, n int UNIQUE);
ALTER TABLE cards ENABLE ROW LEVEL SECURITY;
CREATE POLICY own ON cards USING (owner = current_user);
CREATE TABLE notes (n int REFERENCES cards (n));
CREATE VIEW my_cards AS SELECT * FROM cards WHERE n > 0;
ALTER VIEW my_cards OWNER TO regress_ann;
GRANT ALL ON cards, notes, my_cards TO regress_ann, regress_bob;
CREATE FUNCTION card_owners() RETURNS text LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT min(owner) FROM cards); END';

CREATE VIEW answers AS
SELECT key, outcome, response
FROM (VALUES ('table', 'INSERT INTO cards (n) VALUES (5) RETURNING *'),
             ('view', 'TABLE my_cards'),
             ('function', 'SELECT card_owners()'),
             ('kept plan', 'SELECT card_owners()'),
             ('nested', $$SELECT response FROM idem.run('s', 'inner', 'TABLE cards')$$),
             ('nested replay', $$SELECT response FROM idem.run('s', 'inner', 'TABLE cards')$$),
             ('open table', 'INSERT INTO notes VALUES (5) RETURNING *')) AS requests (key, statement),
     idem.run('s', key, statement);
GRANT SELECT ON answers TO regress_ann, regress_bob;

SET ROLE regress_ann;
TABLE answers;
SET ROLE regress_bob;
TABLE answers;
SELECT * FROM idem.peek('s', 'table');
SELECT key, response FROM idem.keys WHERE response IS NOT NULL;
SET ROLE regress_ann;
SELECT outcome, count(response) FROM answers GROUP BY 1;

-- The owner bypasses the policies, and so sees more than anybody.
RESET ROLE;
SELECT outcome FROM idem.run('s', 'all', 'TABLE cards');
SET ROLE regress_bob;
SELECT outcome FROM idem.run('s', 'all', 'TABLE cards');

-- An expired key is anybody's.
SELECT outcome FROM idem.run('s', 'brief', 'TABLE cards', ttl => '1 us');
SET ROLE regress_ann;
SELECT outcome FROM idem.run('s', 'brief', 'SELECT 1');
SET ROLE regress_bob;
SELECT outcome FROM idem.run('s', 'brief', 'SELECT 1');

RESET ROLE;
DROP OWNED BY regress_ann, regress_bob CASCADE;
DROP ROLE regress_ann, regress_bob;

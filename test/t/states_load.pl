# Random graphs and random concurrent updates, with killed backends and a crash.
# Afterwards each row's history is a legal walk, and no transition happened twice.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node run_load);
use Test::More;

my $seed = $ENV{IDEM_SEED} // 17;
my $node = start_node('states');

# Eight states.  A ring keeps the rows moving, and other edges are drawn at
# random.  Rows of "moving" change partition when "shelf" does.
$node->safe_psql('postgres', <<~"SQL");
	SELECT setseed(1.0 / $seed);
	CREATE TABLE still (id int PRIMARY KEY, state int, shelf int, n int, version int);
	CREATE TABLE moving (LIKE still, PRIMARY KEY (id, shelf)) PARTITION BY LIST (shelf);
	CREATE TABLE moving_0 PARTITION OF moving FOR VALUES IN (0);
	CREATE TABLE moving_1 PARTITION OF moving FOR VALUES IN (1);
	CREATE TABLE edges AS
	SELECT tbl, a, b FROM unnest('{still,moving}'::regclass[]) tbl, generate_series(0, 7) a, generate_series(0, 7) b
	WHERE b = (a + 1) % 8 OR a <> b AND random() + 0 * tbl::oid::bigint < 0.3;
	SELECT idem.add_state_machine(tbl, 'state', jsonb_object_agg(a, targets), '{0}', history => true)
	FROM (SELECT tbl, a, jsonb_agg(b) AS targets FROM edges GROUP BY tbl, a) e GROUP BY tbl;
	SELECT idem.add_version('still', 'version');
	INSERT INTO still SELECT id, 0, 0, 0, 0 FROM generate_series(1, 3) id;
	INSERT INTO moving TABLE still;

	CREATE TABLE accepted (tbl regclass, id int, state int);
	CREATE TABLE refused (code text);
	CREATE TABLE increments (id int);

	CREATE FUNCTION step(tbl regclass, id int, state int, shelf int) RETURNS void LANGUAGE plpgsql AS \$\$
	BEGIN
	    EXECUTE format('WITH u AS (UPDATE %s SET state = \$2, shelf = \$3 WHERE id = \$1 RETURNING id, state)
	                    INSERT INTO accepted SELECT \$4, * FROM u', tbl) USING id, state, shelf, tbl;
	    PERFORM pg_sleep(0.001);
	EXCEPTION WHEN integrity_constraint_violation OR serialization_failure THEN
	    INSERT INTO refused VALUES (SQLSTATE);
	END \$\$;

	-- Read, then write, as an ORM does.
	CREATE FUNCTION increment(row_id int) RETURNS void LANGUAGE plpgsql AS \$\$
	DECLARE
	    loaded still := (SELECT s FROM still s WHERE id = row_id);
	BEGIN
	    UPDATE still SET n = loaded.n + 1, version = loaded.version + 1 WHERE id = row_id;
	    INSERT INTO increments VALUES (row_id);
	EXCEPTION WHEN SQLSTATE '23I03' THEN
	    INSERT INTO refused VALUES ('version');
	END \$\$;
	SQL

# One seed would give every client the same numbers.
my $load = run_load($node, seconds => 4, options => ["--random-seed=$seed"], script => <<~'PGBENCH');
	\set r abs(hash(random(0, 1000000), :client))
	\set id 1 + :r % 3
	\set state :r / 3 % 8
	\set shelf :r / 24 % 2
	SELECT step('still', :id, :state, :shelf);
	SELECT step('moving', :id, :state, :shelf);
	SELECT increment(:id);
	PGBENCH
is_deeply($load->{errors}, [], "clients saw no other error (seed $seed)");

$node->safe_psql('postgres', <<~'SQL');
	CREATE VIEW walk AS
	SELECT tbl, id, from_state::int, to_state::int, lag(to_state::int) OVER w AS before, lead(1) OVER w IS NULL AS last
	FROM idem.state_changes, CAST(substring(key FROM '\d+') AS int) id
	WINDOW w AS (PARTITION BY tbl, id ORDER BY changed_at)
	SQL

sub finds_nothing
{
	my ($query, $name) = @_;
	return is($node->safe_psql('postgres', "$query LIMIT 5"), '', $name);
}

finds_nothing('SELECT * FROM walk WHERE from_state IS DISTINCT FROM before',
	'each transition starts where the last one ended');
finds_nothing('SELECT tbl, from_state, to_state FROM walk WHERE before IS NOT NULL EXCEPT TABLE edges',
	'each is an edge of the graph');
finds_nothing(<<~'SQL', 'each row is where its walk ends');
	(SELECT 'still'::regclass, id, state FROM still UNION SELECT 'moving', id, state FROM moving)
	EXCEPT SELECT tbl, id, to_state FROM walk WHERE last
	SQL
my $steps = 'SELECT tbl, id, to_state FROM walk WHERE before IS NOT NULL';
finds_nothing("(TABLE accepted EXCEPT ALL $steps) UNION ALL ($steps EXCEPT ALL TABLE accepted)",
	'each accepted update is one transition');
finds_nothing('SELECT * FROM still s WHERE n <> (SELECT count(*) FROM increments i WHERE i.id = s.id)',
	'no versioned update was lost');
is($node->safe_psql('postgres', q{SELECT string_agg(DISTINCT code, ' ') FROM refused WHERE code <> '40001'}),
	'23I01 23I02 23I03 version', 'every kind of refusal occurred');
is($node->safe_psql('postgres', 'SELECT count(DISTINCT tbl) FROM accepted'), 2, 'and both tables moved');

done_testing();

# Duplicates of a small set of keys arrive from many clients at once, while
# backends are killed and the server crashes.  No key may have two effects, and
# every key that a client saw finished must have one.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node run_load);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
$node->safe_psql('postgres', <<'SQL');
CREATE TABLE effects (id bigint GENERATED ALWAYS AS IDENTITY, scope text, key text);
CREATE TABLE answers (scope text, key text, outcome text, response text);

-- A request as an application would handle it.  It gives the effect's id, or 0 for "try again".
CREATE FUNCTION charge(scope text, key text, wait interval, pause float8 = 0) RETURNS bigint
LANGUAGE plpgsql AS $$
DECLARE
    c record := idem.claim(scope, key, 'body', wait => wait);
BEGIN
    IF c.outcome = 'new' THEN
        INSERT INTO effects (scope, key) VALUES (scope, key) RETURNING id INTO c.response;
        PERFORM pg_sleep(pause), idem.complete(scope, key, c.response);
    END IF;
    INSERT INTO answers VALUES (scope, key, c.outcome, c.response);
    RETURN coalesce(c.response::bigint, 0);
END
$$;

-- Keys that move on with the clock, so that twins keep meeting.
CREATE FUNCTION current_key() RETURNS bigint
RETURN (extract(epoch FROM clock_timestamp()) * 50)::bigint + (random() * 3)::int;
SQL

for my $level ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE')
{
	$node->pgbench(
		'--no-vacuum --client=32 --transactions=1 --max-tries=100', 0,
		[qr{processed: 32/32}], [qr/^$/], "32 claims at once, $level",
		{
			"race_$level" =~ tr/ /_/r => <<~"SQL"
				BEGIN ISOLATION LEVEL $level;
				SELECT charge('$level', 'k', '1 minute', 0.3);
				COMMIT;
				SQL
		});
	is( $node->safe_psql('postgres', <<~"SQL"), '1|31|1|1', "one new, one answer, one effect, $level");
		SELECT count(*) FILTER (WHERE outcome = 'new'), count(*) FILTER (WHERE outcome = 'replay'),
		       count(DISTINCT response), (SELECT count(*) FROM effects WHERE scope = '$level')
		FROM answers WHERE scope = '$level'
		SQL
}

my $load = run_load($node, seconds => 6, kills => 20, crashes => 2, script => <<'PGBENCH');
SELECT current_key() AS key \gset
\set way random(1, 5)
\if :way = 1
    BEGIN;
    SELECT charge('load', :key::text, '0');
    ROLLBACK;
\elif :way = 2
    SELECT charge('load', :key::text, '10 ms', 0.005) AS id \gset
    \if :id > 0
        \ack load :key :id
    \endif
\elif :way = 3
    SELECT response::jsonb->0->>'id' AS id
    FROM idem.run('run', :key::text, 'INSERT INTO effects (scope, key) VALUES (''run'', $1) RETURNING id',
                  '[":key"]', wait => '1 minute') \gset
    \ack run :key :id
\elif :way = 4
    INSERT INTO effects (scope, key) SELECT 'once', :key WHERE idem.once('once', :key::text);
    SELECT id FROM effects WHERE scope = 'once' AND key = :key::text \gset
    \ack once :key :id
\else
    SELECT idem.purge(), count(*) FROM idem.run('expiring', (:key % 2)::text, 'SELECT 1', ttl => '1 ms');
\endif
PGBENCH

is_deeply($load->{errors}, [], 'clients saw no error');
cmp_ok(scalar @{ $load->{acks} }, '>', 100, 'clients were answered');
is( $node->safe_psql('postgres', 'SELECT scope, key FROM effects GROUP BY 1, 2 HAVING count(*) > 1'),
	'', 'no key has two effects');

my %effects = map { $_ => 1 } split /\n/,
  $node->safe_psql('postgres', "SELECT concat_ws(' ', scope, key, id) FROM effects");
is_deeply([ grep { !$effects{$_} } @{ $load->{acks} } ], [], 'every answer names the one effect of its key');
is( $node->safe_psql('postgres', <<'SQL'), '', 'keys and effects were committed together');
SELECT * FROM (SELECT scope, key FROM effects WHERE scope IN ('load', 'run')) e
FULL JOIN (SELECT scope, key FROM idem.keys WHERE scope IN ('load', 'run')) k USING (scope, key)
WHERE e.key IS NULL OR k.key IS NULL
SQL

done_testing();

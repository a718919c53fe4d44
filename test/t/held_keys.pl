# A claim whose transaction stays open is visible, with its process and its start time.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use Test::More;

my $node = start_node('main');

sub run_sql { my ($query) = @_; return $node->safe_psql('postgres', $query) }
sub list_held_keys { return run_sql("SELECT string_agg(key, ' ' ORDER BY since) FROM idem.held_keys") }
sub peek_at { my ($key) = @_; return run_sql("SELECT outcome FROM idem.peek('s', '$key')") }

run_sql(<<'SQL');
CREATE DATABASE other TEMPLATE template0;
CREATE ROLE operator;
SELECT idem.grant_access('operator', '{inspect, monitor}');
SQL
$node->safe_psql('other', 'CREATE EXTENSION idem');

my $holder = $node->background_psql('postgres');
my $pid = $holder->query_safe('SELECT pg_backend_pid()');
$holder->query_safe("BEGIN; SELECT idem.claim('s', 'hung', 'request')");

is(run_sql("SELECT scope, key, pid, since < clock_timestamp() FROM idem.held_keys"), "s|hung|$pid|t",
	'held_keys has the process');
is(run_sql("SET ROLE operator; SELECT feature, scope, event, detail FROM idem.trace('hung')"),
	"keys|s|held|by process $pid, uncommitted", 'trace has it too');
is(run_sql("SELECT outcome, status FROM idem.peek('s', 'hung')"), 'in_progress|409', 'peek agrees with claim');
is(peek_at('another'), 'unknown', 'peek does not confuse keys');
is($node->safe_psql('other', 'SELECT count(*) FROM idem.held_keys'), 0, 'another database sees nothing');

$holder->query_safe(<<'SQL');
SAVEPOINT a; SELECT idem.claim('s', 'released', 'request'); RELEASE a;
SAVEPOINT b; SELECT idem.claim('s', 'undone', 'request'); ROLLBACK TO b;
SELECT idem.complete('s', 'released', 'done');
SELECT idem.claim('s', 'leased', 'request', lease => '1 hour', in_transaction => true);
SQL
is(list_held_keys(), 'hung released leased', 'the list follows savepoints, and has completed and leased keys');
is(join(' ', map { peek_at($_) } qw(released undone leased)), 'in_progress unknown in_progress', 'so does peek');

$holder->query_safe("SELECT idem.claim('s', n::text, 'request') FROM generate_series(1, 20) AS n");
is(list_held_keys(), 'hung released leased 1 2 3 4 5', 'a transaction lists its first 8 keys');

ok($node->poll_query_until('postgres', "SELECT count(*) = 1 FROM idem.health WHERE problem = 'keys_held'"),
	'health reports the claim');
is(run_sql(<<~"SQL"), 't|t', 'after 10 seconds, with its process');
	SET ROLE operator;
	SELECT since < clock_timestamp() - interval '10 seconds', hint LIKE '%Process $pid has%'
	FROM idem.health WHERE problem = 'keys_held'
	SQL

$holder->query_safe("ROLLBACK; BEGIN; SELECT idem.run('s', 'committed', 'SELECT 1'); COMMIT");
is(list_held_keys(), '', 'a rollback and a commit empty the list');

$holder->query_safe("BEGIN; SELECT idem.claim('s', 'hung', 'request')");
run_sql("SELECT pg_terminate_backend($pid, 60000)");
is(list_held_keys() . peek_at('hung'), 'unknown', 'so does the end of the process');

done_testing();

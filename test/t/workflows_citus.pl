# A run that starts on one Citus node is resolved, recovered, redacted and cleaned up on another.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemCitus qw(citus_settings add_workers);
use IdemTest qw(start_node);
use Test::More;

my $settings = citus_settings();
my @nodes = map { start_node($_, conf => $settings) } qw(coordinator worker);

sub run_as_app { my ($node, $sql) = @_; return $node->safe_psql('postgres', $sql, extra_params => [ '-U', 'app' ]) }

$_->safe_psql('postgres', 'DROP EXTENSION idem; DROP SCHEMA idem; CREATE EXTENSION citus') for @nodes;
$nodes[0]->safe_psql('postgres', 'CREATE EXTENSION idem');
add_workers(@nodes);
$nodes[0]->safe_psql('postgres', <<'SQL');
CREATE ROLE app LOGIN;
SELECT idem.distribute();
SELECT idem.grant_access('app', '{keys, inspect, monitor, admin}');
SQL

for my $pair ([@nodes], [ reverse @nodes ])
{
	my ($first, $second) = @$pair;
	my $name = $first->name;
	my ($attempt, undef, $reference) = split /\n/, run_as_app($first, <<~"SQL");
		BEGIN;
		SELECT attempt FROM idem.start_workflow('$name', '$name', '{"order": 7}', ttl => '1 hour') \\gset
		\\echo :attempt
		SELECT outcome FROM idem.finish_step('workflow:$name', '$name', :attempt, 1, 'reserve', result => '7');
		COMMIT;
		SELECT reference FROM idem.begin_step('workflow:$name', '$name', :attempt, 2, 'charge', 'external');
		SQL
	my $run = "'workflow:$name', '$name'";

	is(run_as_app($second, "SELECT outcome FROM idem.start_workflow('$name', '$name', '{\"order\": 7}')"),
		'in_progress', "$name: a duplicate on the other node");
	is(run_as_app($second, "SELECT idem.resolve_step('$reference', '\"paid\"')"), 'new', '... resolves the step');
	is(run_as_app($second, 'SELECT problem, subject, count FROM idem.health'), "unfinished_runs|$name|1", '... sees the run due');

	my $successor = run_as_app($second, "SELECT attempt FROM idem.recover_workflow('$name')");
	like(($first->psql('postgres', "SELECT idem.begin_step($run, $attempt, 3, 'refund', 'external')"))[2],
		qr/claim_lost/, '... and takes it from its owner');
	is(run_as_app($second, <<~"SQL"), qq{7\n"paid"\n200}, 'the rerun gets the stored results');
		SELECT result FROM idem.begin_step($run, $successor, 1, 'reserve');
		SELECT result FROM idem.begin_step($run, $successor, 2, 'charge', 'external');
		SELECT status FROM idem.finish_workflow($run, $successor, 2);
		SQL

	is(run_as_app($first, "SELECT string_agg(name || ' ' || state, ', ' ORDER BY step) FROM idem.workflow_steps WHERE key = '$name'"),
		'reserve done, charge done', 'the view of steps');
	is(run_as_app($first, "SELECT count(*) FROM idem.trace('$name') WHERE feature = 'workflows'"), 2, 'trace');
	is(run_as_app($first, "SELECT erased FROM idem.redact('workflow:$name')"), 3, 'redact');
}

$nodes[0]->safe_psql('postgres', "UPDATE idem.$_ SET keep_until = '2000-01-01'") for qw(key_store step_store);
is(run_as_app($nodes[0], 'SELECT idem.purge()'), 6, 'cleanup');

done_testing();

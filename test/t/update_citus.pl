# A Citus cluster of each release comes through ALTER EXTENSION UPDATE or a dump, and then distribute().
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemCitus qw(citus_settings add_workers);
use IdemFixture qw(check_calls);
use IdemTest qw(start_node);
use IdemUpdate qw(get_releases get_current_version old_installation start_old_node install_files update_extension
  fill_old old_calls catalog same_lines);
use PostgreSQL::Test::Utils;
use Test::More;

my $settings = citus_settings();
my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump.sql';

sub create_cluster
{
	my (@nodes) = @_;

	$_->safe_psql('postgres', 'SET idem.testing = on; DROP EXTENSION idem; DROP SCHEMA idem; CREATE EXTENSION citus') for @nodes;
	add_workers(@nodes);
	return;
}

sub check_cluster
{
	my ($name, $release, $coordinator, $worker) = @_;
	my $kept = $coordinator->safe_psql('postgres', 'SELECT json_agg(kept) FROM kept');

	$coordinator->safe_psql('postgres', 'SELECT idem.distribute()');
	is($_->safe_psql('postgres', "SELECT extversion FROM pg_extension WHERE extname = 'idem'"), get_current_version(),
		"$name: @{[ $_->name ]} has the current version")
	  for $coordinator, $worker;

	# The worker needs what the calls read from the user's tables.
	$worker->safe_psql('postgres', <<~"SQL");
		CREATE TABLE kept AS SELECT * FROM json_to_recordset(\$\$$kept\$\$) AS (name text, value text);
		GRANT SELECT ON kept TO app;
		SQL

	# Citus shows no view of a shard that the transaction has written through idem.
	my @calls = grep { $_->{query} !~ /; SELECT .*FROM idem\.(?!verify\()\w+( |$)/ || $_->{query} =~ /state_changes/ } old_calls($release);
	my $local_tables = join '|', split /\n/, $coordinator->safe_psql('postgres', <<~'SQL');
		SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace AND relkind IN ('r', 'p', 'v') AND relname <> 'kept'
		SQL
	check_calls($coordinator, "$name: on the coordinator, all can be replayed or finished", calls => \@calls);
	check_calls($worker, '... and on a worker', calls => [ grep { $_->{query} !~ /(?<!idem\.)\b($local_tables)|\block\b/ } @calls ]);

	is($coordinator->safe_psql('postgres', 'SELECT count(*) FROM idem._tables WHERE idem._awaits_distribution(tbl)'),
		0, "$name: new tables are distributed");
	like(($coordinator->psql('postgres', 'TRUNCATE idem.stripe_store'))[2], qr/cannot truncate/, '... and protected');

	# Apart from the shards, and the triggers by which Citus follows a TRUNCATE.
	same_lines(map({ [ grep { !/_\d{5,}\b|CREATE TRIGGER/ } catalog($_, 'postgres') ] } $coordinator, $worker),
		"$name: both nodes have the same objects and grants");
	$_->stop for $coordinator, $worker;
	return;
}

for my $release (get_releases())
{
	my $installation = old_installation($release);
	my @nodes = map { start_old_node($installation, "${_}_$release", conf => $settings) } qw(coordinator worker);

	create_cluster(@nodes);
	$nodes[0]->safe_psql('postgres', 'CREATE EXTENSION idem');
	fill_old($nodes[0], $release);
	$nodes[0]->safe_psql('postgres', 'SELECT idem.distribute()');
	$nodes[0]->command_ok([ 'pg_dump', "--file=$dump", 'postgres' ], "pg_dump of $release");

	install_files($installation);
	$_->restart for @nodes;
	update_extension($nodes[0]);
	like(($nodes[1]->psql('postgres', q{LOAD 'idem'; TABLE idem.step_store}))[2], qr/is not distributed/, 'a worker rejects a new table');
	check_cluster("updated from $release", $release, @nodes);

	@nodes = map { start_node("restored_${_}_$release" =~ tr/./_/r, conf => $settings) } qw(coordinator worker);
	create_cluster(@nodes);
	$nodes[0]->safe_psql('postgres', 'CREATE ROLE app LOGIN');
	$nodes[0]->command_ok([ qw(psql -Xq --set=ON_ERROR_STOP=1), "--file=$dump", 'postgres' ], "the dump of $release restores");
	$nodes[0]->safe_psql('postgres', "SELECT idem.grant_access('app', array_agg(feature)) FROM idem._features WHERE feature <> 'backup'");
	check_cluster("restored from $release", $release, @nodes);
}

done_testing();

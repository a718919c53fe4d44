# What idem's Perl tests share, on top of PostgreSQL::Test::Cluster.
package IdemTest;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep);

our @EXPORT_OK = qw(start_node run_load crash_and_restart check_indexes);

# start_node(NAME, conf => LINES, ...): a running node on the store route under
# test, with idem in database "postgres".  install_path goes to Cluster's new,
# and other options to its init.
sub start_node
{
	my ($name, %options) = @_;
	my $conf = delete $options{conf} // '';
	my $route = $ENV{IDEM_DIRECT_ACCESS} // 'on';
	my $node = PostgreSQL::Test::Cluster->new($name,
		install_path => delete $options{install_path});

	$node->init(%options,
		extra => [ '--encoding=UTF8', '--no-locale', @{ $options{extra} // [] } ]);
	$node->append_conf('postgresql.conf', <<~"CONF");
		idem.direct_access = $route
		log_statement = none
		max_connections = 50
		max_prepared_transactions = 10
		shared_buffers = 32MB
		$conf
		CONF
	$node->start;
	$node->safe_psql('postgres', 'CREATE EXTENSION idem');
	return $node;
}

# Stop every process with no checkpoint, so that the start replays the WAL.
sub crash_and_restart
{
	my ($node) = @_;

	$node->stop('immediate');
	$node->start;
	return;
}

# run_load(NODE, script => PGBENCH_SCRIPT, ...): run pgbench clients, reconnect
# those that lose their connection, and meanwhile kill backends and crash the
# server, at even intervals.
#
#   clients  (8)   each is a pgbench of its own; :client is its number from 0
#   seconds  (5)   how long the clients run, not counting restarts
#   kills    (10)  backends to terminate
#   crashes  (1)   crashes and restarts
#   options  ([])  more arguments for pgbench
#
# The script line "\ack :a :b" records that the client was told of a commit.
# Returns { acks => ["a b", ...], errors => [...] }: every such record, and
# every error other than a lost connection.  It ends with check_indexes.
sub run_load
{
	my ($node, %given) = @_;
	my %load = (clients => 8, seconds => 5, kills => 10, crashes => 1, options => [], %given);
	my $dir = PostgreSQL::Test::Utils::tempdir();

	# pgbench can only report through a shell, whose output outlives the server.
	append_to_file("$dir/acks", '');
	append_to_file("$dir/script", $load{script} =~ s{^\s*\\ack (.*)$}{\\shell echo $1 >> $dir/acks}mgr);

	my $start_client = sub {
		my ($client) = @_;
		return IPC::Run::start(
			[
				$node->installed_command('pgbench'), '--no-vacuum', '--time=3600',
				"--define=client=$client", "--file=$dir/script", @{ $load{options} },
				$node->connstr('postgres') . ' application_name=load'
			],
			'<', '/dev/null', '>', '/dev/null', '2>>', "$dir/errors");
	};
	my @clients = map { $start_client->($_) } 0 .. $load{clients} - 1;

	my @faults = sort { $a->[0] <=> $b->[0] } (
		_spread($load{kills}, $load{seconds}, sub { _kill_backends($node, 1) }),
		_spread($load{crashes}, $load{seconds}, sub { crash_and_restart($node) }));
	my $elapsed = 0;
	while ($elapsed < $load{seconds})
	{
		sleep 0.1;
		$elapsed += 0.1;
		(shift @faults)->[1]->() while @faults && $faults[0][0] <= $elapsed;
		for my $client (grep { _has_exited($clients[$_]) } 0 .. $#clients)
		{
			$clients[$client] = $start_client->($client);
		}
	}

	$_->kill_kill for @clients;
	_kill_backends($node, 'ALL');
	$node->poll_query_until('postgres',
		"SELECT count(*) = 0 FROM pg_stat_activity WHERE application_name = 'load'")
	  or die 'the clients did not go away';
	check_indexes($node);

	return {
		acks => [ split /\n/, slurp_file("$dir/acks") ],
		errors => [ _real_errors(slurp_file("$dir/errors")) ]
	};
}

# The direct access path writes index entries itself, so amcheck compares each of idem's B-tree
# indexes with its table.  Dies on corruption.
sub check_indexes
{
	my ($node) = @_;

	$node->safe_psql('postgres', <<~'SQL');
		BEGIN;
		SET LOCAL citus.enable_ddl_propagation = off;
		CREATE EXTENSION amcheck;
		SELECT bt_index_parent_check(c.oid, heapallindexed => true, rootdescend => true)
		FROM pg_class c JOIN pg_am a ON a.oid = c.relam
		WHERE c.relnamespace = 'idem'::regnamespace AND c.relkind = 'i' AND a.amname = 'btree';
		ROLLBACK;
		SQL
	return;
}

# COUNT pairs [time, ACTION], evenly spaced within SECONDS.
sub _spread
{
	my ($count, $seconds, $action) = @_;
	return map { [ $seconds * $_ / ($count + 1), $action ] } 1 .. $count;
}

sub _kill_backends
{
	my ($node, $limit) = @_;

	$node->safe_psql('postgres', <<~"SQL");
		SELECT pg_terminate_backend(pid)
		FROM (SELECT pid FROM pg_stat_activity WHERE application_name = 'load'
		      ORDER BY random() LIMIT $limit) AS victims
		SQL
	return;
}

sub _has_exited
{
	my ($client) = @_;

	$client->reap_nb;
	return 0 if $client->pumpable;
	$client->finish;
	return 1;
}

# SQL errors, and pgbench's complaints about the script.
sub _real_errors
{
	my ($text) = @_;
	return grep { /ERROR:|PANIC:|syntax error|undefined variable|invalid command|expected one row|meta-command/ }
	  split /\n/, $text;
}

1;

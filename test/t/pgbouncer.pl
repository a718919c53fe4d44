# Behind PgBouncer in transaction mode, where each transaction may get another backend.
# packages: pgbouncer
use strict;
use warnings FATAL => 'all';

use IdemLoad qw(prepare_load start_load check_load);
use IdemSession;
use IdemTest qw(start_node);
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my ($program) = grep { -x } map { "$_/pgbouncer" } split(/:/, $ENV{PATH}), '/usr/sbin';
plan skip_all => 'PgBouncer is not installed' unless $program;

my $node = start_node('main');
my $dir = PostgreSQL::Test::Utils::tempdir();
my $port = PostgreSQL::Test::Cluster::get_free_port();
my $pool = "host=127.0.0.1 port=$port dbname=postgres";
my $user = $node->safe_psql('postgres', 'SELECT current_user');

append_to_file("$dir/pgbouncer.ini", <<"INI");
[databases]
postgres = host=@{[ $node->host ]} port=@{[ $node->port ]} user=$user
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
INI
my $bouncer = IPC::Run::start([ $program, "$dir/pgbouncer.ini" ], '<', '/dev/null', '>&', "$dir/log");

END
{
	my $status = $?;
	$bouncer->kill_kill if $bouncer;
	$? = $status;    ## no critic (RequireLocalizedPunctuationVars)
}

sub pooled { my ($query) = @_; return $node->safe_psql('postgres', $query, connstr => $pool) }

for (1 .. 600)
{
	last if system('pg_isready', '--quiet', "--dbname=$pool") == 0;
	sleep 0.1;
}

prepare_load($node);
my $load = start_load($node, $pool, requests => 200)->();
is($load->{errors}, '', 'four clients share three backends without an error');
check_load($node, $load, 'pooled');

# Runs two statements on different backends.  The first gives a fence, for the second.
sub across_backends
{
	my ($first, $second) = @_;
	my ($pid, $fence) = split /\|/, pooled("SELECT pg_backend_pid(), ($first)");

	for (1 .. 10)
	{
		my $answer = pooled('SELECT (' . $second =~ s/:fence/$fence/r . ") WHERE pg_backend_pid() <> $pid");
		return $answer if $answer ne '';
	}
	return 'always the same backend';
}

is(across_backends("idem.acquire_lease('bank', '1 min')", "idem.release_lease('bank', :fence)"),
	't', 'a lease taken on one backend is released on another');
is( across_backends("SELECT attempt FROM idem.claim('s', 'k', 'r', lease => '1 min')",
		"idem.complete('s', 'k', 'ok', attempt => :fence)"),
	't', 'a leased claim is completed on another');
is( across_backends("SELECT attempt FROM idem.dequeue('load', in_transaction => true)", "idem.ack('load', '1', :fence)"),
	't', 'a message is acknowledged on another');
is( across_backends("SELECT 1 FROM idem.throttle('t', 'k', 1, '1 hour')",
		"SELECT allowed FROM idem.throttle('t', 'k', 1, '1 hour')"),
	'f', 'a throttle counts across backends');

my $dequeue = q{SELECT key FROM idem.dequeue('awaited', wait => '3 min')};
my $waiter = IPC::Run::start([ $node->installed_command('psql'), '-XAt', '-d', $pool, '-c', $dequeue ],
	'<', '/dev/null', '>', \my $delivered_key);
$node->poll_query_until('postgres',
	"SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'Extension' AND query LIKE 'SELECT key %'")
  or die 'the dequeue does not wait';
pooled("SELECT idem.enqueue('awaited', 'k', '0')");
$waiter->finish;
is($delivered_key, "k\n", 'a waiting dequeue gets a message from another backend');

pooled("CREATE TABLE cards (id int PRIMARY KEY, balance int); SELECT idem.add_lost_update_guard('cards')");
pooled('INSERT INTO cards VALUES (1, 100)');
my $session = IdemSession->new($node, connstr => $pool);
$session->run('BEGIN; TABLE cards');
pooled('UPDATE cards SET balance = 30');
is($session->get_sqlstate('UPDATE cards SET balance = 40'), '23I03', 'a lost update is detected');
$session->quit;

pooled("BEGIN; SELECT idem.lock('a'), idem.lock('b', slots => 2), idem.claim('s', 'open', 'r'); ROLLBACK");
pooled("BEGIN; SELECT idem.lock_all('{a, b}'); COMMIT");
is($node->safe_psql('postgres', "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'"),
	0, 'no lock stays behind in the pool');

done_testing();

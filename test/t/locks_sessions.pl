# Waiting for semaphores and leases: order, deadlines and deadlocks; then a pooler, a crash and a restore.
#
# packages: pgbouncer
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node crash_and_restart);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my $node = start_node('main', conf => "idem.testing = on\ndeadlock_timeout = 100ms\nwal_writer_delay = 10s\nautovacuum = off");

sub query
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

sub await
{
	my ($condition) = @_;

	for (1 .. 3000)
	{
		return if query("SELECT $condition") eq 't';
		sleep 0.02;
	}
	die "never true: $condition";
}

sub session
{
	my ($sql) = @_;
	my $session = $node->background_psql('postgres', on_error_stop => 0);

	$session->query_safe($sql) if $sql;
	return $session;
}

# Send statements, and return once the session waits in them.
sub block
{
	my ($session, $sql) = @_;
	my $pid = $session->query_safe('SELECT pg_backend_pid()');

	$session->query_until(qr/sent/, "\\echo sent\n$sql;\n");
	await("wait_event IN ('Extension', 'advisory', 'transactionid', 'relation') FROM pg_stat_activity WHERE pid = $pid");
	return $session;
}

# Wait for a session's statements to end, close it, and give the SQLSTATE of its last error.
sub finish
{
	my ($session) = @_;
	my ($state) = $session->query('\echo state=:LAST_ERROR_SQLSTATE') =~ /state=(\w+)/;

	$session->quit;
	return $state;
}

query('CREATE TABLE turns (n serial, what text, who int)');
my $take_slot = "BEGIN; SELECT idem.lock('pool', '1 minute', 2)";

# Arrival order, with one slot going round.  The third caller gives up, and holds nobody up.
my @holders = map { session($take_slot) } 1 .. 2;
my @waiters = map { block(session(), "$take_slot; INSERT INTO turns (what, who) VALUES ('slot', $_); COMMIT") } 1 .. 4;
is(query("SELECT granted, count(*), count(waiting_since) FROM idem.lock_holders('pool') GROUP BY 1 ORDER BY 1"),
	"f|4|4\nt|2|0", 'lock_holders shows holders and waiters');
is(query("BEGIN; SELECT idem.try_lock('pool', slots => 3)"), 'f', 'a newcomer does not jump the line');
query("SELECT pg_cancel_backend((array_agg(pid ORDER BY waiting_since))[3]) FROM idem.lock_holders('pool')");
await("count(*) = 5 FROM idem.lock_holders('pool')");
finish(shift @holders);
finish($_) for @waiters, @holders;
is(query("SELECT array_agg(who ORDER BY n) FROM turns WHERE what = 'slot'"), '{1,2,4}', 'slots go in arrival order');

# A semaphore's wait ends at its deadline with nothing held, or at a statement_timeout.
@holders = map { session($take_slot) } 1 .. 2;
is( query(<<~'SQL'), "f|t\n0", 'a time-out holds nothing');
	BEGIN;
	SELECT idem.try_lock('pool', '300 ms', 2), clock_timestamp() >= statement_timestamp() + '300 ms';
	SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid();
	SQL
like(($node->psql('postgres', "SET statement_timeout = 200; $take_slot"))[2],
	qr/statement timeout/, 'statement_timeout ends the wait');

# It is a deadlock only once every holder waits for the waiter.
my $waiter = block(session("BEGIN; SELECT idem.lock('x')"), "SELECT idem.lock('pool', '1 minute', 2)");
block($holders[0], "SELECT idem.lock('x', '1 minute', shared => true)");
sleep 0.5;
is(query("SELECT count(*) FROM idem.lock_holders('pool') WHERE NOT granted"), 1, 'one holder can still finish');
$holders[1]->query_until(qr/sent/, "\\echo sent\nSELECT idem.lock('x', '1 minute', shared => true);\n");
is_deeply([ map { finish($_) } $waiter, @holders ], [qw(40P01 00000 00000)], 'the deadlock is broken');

# Two semaphores, each held by those who wait for the other.
my @left = map { session("BEGIN; SELECT idem.lock('left', slots => 2)") } 1 .. 2;
my @right = map { session("BEGIN; SELECT idem.lock('right', slots => 2)") } 1 .. 2;
block($_, "SELECT idem.lock('right', '1 minute', 2); COMMIT") for @left;
$_->query_until(qr/sent/, "\\echo sent\nSELECT idem.lock('left', '1 minute', 2); COMMIT;\n") for @right;
my $states = join ' ', sort map { finish($_) } @left, @right;
like($states, qr/^(00000 )+(40P01 ?)+$/, 'and so is one between semaphores');

# Leases go in arrival order, from a holder whose acquire commits late.
my $holder = session("BEGIN; SELECT idem.acquire_lease('bank', '1 hour') AS fence \\gset");
@waiters = map { block(session(), <<~"SQL") } 1 .. 4;
	SELECT idem.acquire_lease('bank', '1 hour', '1 minute') AS fence \\gset
	INSERT INTO turns (what, who) VALUES ('lease', $_);
	SELECT idem.release_lease('bank', :fence)
	SQL
is(query("SELECT idem.acquire_lease('bank', '1 hour', '50 ms') IS NULL"), 't', 'a caller in the line times out');
is(query("SELECT idem.acquire_lease('bank', '1 hour', slots => 2) IS NULL"), 't', 'a newcomer does not jump it');
$holder->query_safe('COMMIT; SET lock_timeout = 1000');
is($holder->query_safe("SELECT idem.renew_lease('bank', :fence, '1 hour'), idem.release_lease('bank', :fence)"),
	't|t', 'waiters do not block the holder');
finish($_) for @waiters, $holder;
is(query("SELECT array_agg(who ORDER BY n) FROM turns WHERE what = 'lease'"), '{1,2,3,4}', 'leases go in arrival order');

# A holder that is gone keeps its lease until that ends by itself.
query("SELECT idem.acquire_lease('gone', '1 s')");
like(query("SELECT idem.acquire_lease('gone', '1 hour', '1 minute')"), qr/^\d+$/, "a dead holder's turn ends");
like(($node->psql('postgres', "SET statement_timeout = 200; SELECT idem.acquire_lease('gone', '1 s', '1 minute')"))[2],
	qr/statement timeout/, 'statement_timeout ends the wait for a lease');

# Uncommitted holders, too many to mark, delay a caller once and not for each slot.
$holder = session("BEGIN; SELECT count(idem.acquire_lease('many', '1 hour', slots => 200)) FROM generate_series(1, 200)");
is(query("SET statement_timeout = '30 s'; SELECT idem.acquire_lease('many', '1 hour', slots => 200) IS NULL"),
	't', 'a busy lease of many slots is refused in time');
finish($holder);

# A ttl counts from the end of a wait for the table.
$holder = session('BEGIN; LOCK idem.lease_store, idem.token_store IN SHARE MODE');
@waiters = map { block(session(), "SELECT idem.$_") } "acquire_lease('ddl', '1 hour')", "issue_token('ddl', 'ann', '1 hour')";
my $unlocked = query('SELECT clock_timestamp()');
finish($_) for $holder, @waiters;
is(query("SELECT acquired_at > '$unlocked' FROM idem.leases WHERE name = 'ddl'"), 't', 'a lease starts after DDL');
is(query("SELECT keep_until - interval '25 hours' > '$unlocked' FROM idem.token_store"), 't', 'and so does a token');

# Behind a transaction pooler, the first server connection is busy by the time of the release.
my $dir = PostgreSQL::Test::Utils::tempdir_short();
my $user = query('SELECT current_user');
append_to_file("$dir/users", qq{"$user" ""\n});
append_to_file("$dir/ini", <<~"INI");
	[databases]
	postgres = host=@{[ $node->host ]} port=@{[ $node->port ]}
	[pgbouncer]
	unix_socket_dir = $dir
	listen_port = 6432
	auth_type = trust
	auth_file = $dir/users
	pool_mode = transaction
	INI
{
	local $ENV{PATH} = "$ENV{PATH}:/usr/sbin";
	my $pooler = IPC::Run::start([ 'pgbouncer', "$dir/ini" ], '>&', "$dir/log");
	my @pooled = (extra_params => [ '--dbname', "host=$dir port=6432 dbname=postgres" ]);

	for (1 .. 500) { -S "$dir/.s.PGSQL.6432" or sleep 0.02 }
	my ($pid, $fence) = split /\|/,
	  $node->safe_psql('postgres', "SELECT pg_backend_pid(), idem.acquire_lease('pooled', '1 hour')", @pooled);
	my $busy = $node->background_psql('postgres', @pooled);
	$busy->query_safe('BEGIN');
	is( $node->safe_psql('postgres', "SELECT pg_backend_pid() <> $pid, idem.release_lease('pooled', $fence)", @pooled),
		't|t', 'a lease is released on another server connection');
	$busy->quit;
	$pooler->kill_kill;
}

# Acquiring and renewing are flushed, whatever synchronous_commit says.
my $fence = query("SET synchronous_commit = off; SELECT idem.acquire_lease('durable', '1 hour')");
crash_and_restart($node);
is(query("SET synchronous_commit = off; SELECT idem.renew_lease('durable', $fence, '2 days')"),
	't', 'a lease survives a crash');
crash_and_restart($node);
is(query("SELECT expires_at > now() + '1 day' FROM idem.leases WHERE name = 'durable'"), 't', 'and so does a renewal');

# A restore keeps a lease.  It forgets a later one, but does not give that fence out again.
$node->command_ok([ 'pg_dump', '--file', "$dir/dump", 'postgres' ], 'dump');
my $later = query("SELECT idem.acquire_lease('durable', '1 hour', slots => 2)");
$node->restart;
query('CREATE DATABASE restored');
$node->safe_psql('restored', slurp_file("$dir/dump"));
is( $node->safe_psql('restored',
		"SELECT idem.release_lease('durable', $fence), idem.acquire_lease('durable', '1 s') > $later"),
	't|t', 'fences go on growing after a restore');

done_testing();

# Expired rows go away by themselves, and clean-up is in nobody's way.
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node crash_and_restart);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my $node = start_node('main', conf => <<'CONF');
idem.cleanup_interval = 100ms
autovacuum = off
max_worker_processes = 4
CONF

sub sql { my ($query, $db) = @_; return $node->safe_psql($db // 'postgres', $query) }

sub eventually
{
	my ($query, $name, $db) = @_;
	return ok($node->poll_query_until($db // 'postgres', $query), $name);
}

# Statements that use COUNT keys through idem, and that store expired ones behind its back.
sub use_keys
{
	my ($scope, $count, $ttl) = @_;
	return "BEGIN; SELECT count(idem.once('$scope', g::text, '$ttl')) FROM generate_series(1, $count) g; COMMIT;";
}

sub plant_keys
{
	my ($scope, $count) = @_;
	return "INSERT INTO idem.once_store SELECT '$scope', g, '2001-01-01' FROM generate_series(1, $count) g;";
}

sub rows_are
{
	my ($scope, $count) = @_;
	return "SELECT count(*) = $count FROM idem.once_store WHERE scope = '$scope'";
}

# A session that keeps its transaction open, until the returned function ends it.
sub hold_open
{
	my ($statements) = @_;
	my ($in, $out) = ("BEGIN; $statements; SELECT 'ready';\n", '');
	my $psql = IPC::Run::start([ $node->installed_command('psql'), '-XAtq', '-vON_ERROR_STOP=1', $node->connstr('postgres') ],
		\$in, \$out, IPC::Run::timeout(180));

	$psql->pump until $out =~ /ready/;
	return sub { $in .= "COMMIT;\n\\q\n"; $psql->finish };
}

my $connected = "SELECT count(*) > 0 FROM pg_stat_activity WHERE backend_type = 'idem clean-up'";

sql(use_keys('short', 20000, '300 ms') . use_keys('long', 100, '1 hour'));
sql("SELECT idem.claim('s', 'leased', 'r', ttl => '1 ms', lease => '1 ms')");
eventually(rows_are('short', 0), 'keys go when they expire, with no further call');
is(sql(rows_are('long', 100)), 't', 'live keys stay');
is(sql('SELECT count(*) FROM idem.in_doubt'), 1, 'an unfinished leased key stays');

{
	my $xid = 'SELECT pg_snapshot_xmax(pg_current_snapshot())';
	my $reads = "SELECT heap_blks_hit + heap_blks_read FROM pg_statio_all_tables WHERE relname = 'once_store'";
	sleep 1.5;
	my @before = (sql($xid), sql($reads));
	sleep 1;
	is_deeply([ sql($xid), sql($reads) ], \@before, 'with nothing expired, nothing is read or written');
}

{
	sql(plant_keys('locked', 500));
	my $commit = hold_open("SELECT FROM idem.once_store WHERE scope = 'locked' AND key = '7' FOR KEY SHARE");
	sql(use_keys('wake', 1, '1 ms'));
	eventually(rows_are('locked', 1), 'a locked row is skipped');
	$commit->();
	eventually(rows_are('locked', 0), '... until it is free');

	$commit = hold_open("SELECT idem.once('late', 'k', '1 ms')");
	sql(use_keys('wake', 1, '1 ms'));
	eventually(rows_are('wake', 0), 'a pass goes by a row that is not committed');
	$commit->();
	eventually(rows_are('late', 0), '... and comes back for it');

	sql(use_keys('blocked', 1, '500 ms'));
	$commit = hold_open('LOCK idem.once_store IN SHARE MODE');
	sql("SELECT idem.run('s', 'other', 'SELECT 1', ttl => '1 s')");
	eventually("SELECT count(*) = 0 FROM idem.key_store WHERE key = 'other'", 'a locked table holds up no other');
	$commit->();
	eventually(rows_are('blocked', 0), '... and has its turn later');
}

sql(plant_keys('crash', 100));
crash_and_restart($node);
sql("SELECT idem.run('s', 'after crash', 'SELECT 1')");
eventually(rows_are('crash', 0), 'after a crash, a write to one table resumes clean-up of all');

{
	sql('CREATE DATABASE parted');
	sql(<<~'SQL' . use_keys('p', 1000, '1 ms') . use_keys('q', 1000, '1 ms'), 'parted');
		CREATE EXTENSION idem;
		ALTER EXTENSION idem DROP TABLE idem.once_store;
		ALTER TABLE idem.once_store RENAME TO old;
		CREATE TABLE idem.once_store (LIKE idem.old INCLUDING ALL) PARTITION BY HASH (scope, key);
		CREATE TABLE part0 PARTITION OF idem.once_store FOR VALUES WITH (MODULUS 2, REMAINDER 0);
		CREATE TABLE part1 PARTITION OF idem.once_store FOR VALUES WITH (MODULUS 2, REMAINDER 1);
		ALTER DATABASE parted SET default_transaction_read_only = on;
		ALTER DATABASE parted SET default_transaction_isolation = serializable;
		SQL
	eventually('SELECT count(*) = 0 FROM idem.once_store', 'a partitioned table, in another database', 'parted');
}

# A trigger makes each deletion slow, so that the worker is caught in a pass that would last minutes.
sql('CREATE ROLE tenant LOGIN CREATEDB');
for my $case (
	[ 'postgres', 'CREATE DATABASE copy TEMPLATE busy' ],
	[ 'postgres', 'DROP DATABASE busy' ],
	[ 'postgres', 'SET ROLE tenant; DROP DATABASE busy WITH (FORCE)' ],
	[ 'busy', "SET lock_timeout = '5 s'; DROP EXTENSION idem CASCADE" ])
{
	start_slow_pass();
	is($node->psql(@$case), 0, "during a pass: $case->[1]");
}
sql(use_keys('afterwards', 1, '1 ms'));
eventually(rows_are('afterwards', 0), 'clean-up goes on after all that');
unlike(slurp_file($node->logfile), qr/deadlock|PANIC|terminated by signal/, 'and nothing went wrong');

start_slow_pass();
sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type = 'idem clean-up'");
sql('DROP TRIGGER slow ON idem.once_store', 'busy');
eventually('SELECT count(*) = 0 FROM idem.once_store', 'a worker that is ended has a successor', 'busy');

start_slow_pass();
ok($node->stop('smart'), 'a smart shutdown does not wait for a pass');

sub start_slow_pass
{
	sql('DROP DATABASE IF EXISTS busy; CREATE DATABASE busy OWNER tenant');
	sql(<<~'SQL' . plant_keys('slow', 100000) . use_keys('wake', 1, '1 ms'), 'busy');
		CREATE EXTENSION idem;
		CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN PERFORM pg_sleep(0.005); RETURN OLD; END';
		CREATE TRIGGER slow BEFORE DELETE ON idem.once_store FOR EACH ROW EXECUTE FUNCTION slow();
		SQL
	$node->poll_query_until('postgres', "$connected AND datname = 'busy'") or die 'no pass began';
	return;
}

# The logical replication launcher takes one slot.
$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
$node->start;
sql(use_keys('no slot', 10, '1 ms')) for 1 .. 2;
like(slurp_file($node->logfile), qr/idem cannot clean up until a background worker slot is free/,
	'with no free slot, calls succeed and the log says why rows stay');
is(sql('SELECT idem.purge()'), 10, '... and purge deletes them');

$node->append_conf('postgresql.conf', 'max_worker_processes = 2');
$node->restart;
for my $round (1, 2)
{
	sql(use_keys("round $round", 10, '1 ms'));
	eventually("SELECT (" . rows_are("round $round", 0) . ") FROM idem.run('s', random()::text, 'SELECT 1')",
		"one free slot is enough while calls go on, round $round");
}

$node->append_conf('postgresql.conf', "max_worker_processes = 4\nidem.cleanup_interval = 0");
$node->restart;
sql(use_keys('off', 10, '1 ms'));
sleep 0.5;
is(sql(rows_are('off', 10)), 't', 'an interval of zero turns clean-up off');

done_testing();

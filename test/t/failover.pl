# An answer that confirms earlier work waits until the synchronous standby has that work.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemLoad qw(prepare_load start_load check_load);
use IdemTest qw(start_node);
use PostgreSQL::Test::Cluster;
use Test::More;

my $primary = start_node('primary', allows_streaming => 1, conf => "idem.cleanup_interval = 0\nautovacuum = off");

sub sql { my ($query) = @_; return $primary->safe_psql('postgres', $query) }

sub await
{
	my ($query) = @_;
	$primary->poll_query_until('postgres', $query) or die "never true: $query";
	return;
}

my $WAITERS = "FROM pg_stat_activity WHERE wait_event = 'SyncRep'";

# Starts a statement, and says whether it waits for the standby or ends.
sub start_call
{
	my ($session, $query) = @_;

	await("SELECT count(*) = 0 $WAITERS");
	$session->query_until(qr/started/, "SET application_name = busy;\n\\echo started\n$query;\nSET application_name = ended;\n");
	await("SELECT EXISTS (SELECT $WAITERS) OR EXISTS (SELECT FROM pg_stat_activity WHERE application_name = 'ended')");
	return sql("SELECT count(*) $WAITERS") ? 'waits' : 'ends';
}

sub outcome_when_canceled
{
	my ($session, $query) = @_;

	return 'answered at once' if start_call($session, "$query;\n\\set state :SQLSTATE\nROLLBACK") ne 'waits';
	sql("SELECT pg_cancel_backend(pid) $WAITERS");
	my ($output) = $session->query('\echo :state');
	return $output =~ s/.*\n//sr;
}

sub session { return $primary->background_psql('postgres', on_error_stop => 0) }

prepare_load($primary);
my $token = sql(<<'SQL') =~ s/.*\n//sr;
CREATE TABLE facts (id int);
SELECT idem.add_ledger('facts', '{id}');
SELECT idem.open_account('b', 'bank', 'EUR', NULL), idem.open_account('b', 'a', 'EUR');
SELECT idem.issue_token('reset', 'bob');
SELECT idem.issue_token('login', 'ann');
SQL
$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;
sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
$primary->restart;
await("SELECT sync_state = 'sync' FROM pg_stat_replication");
$standby->stop;

my $HTTP = "idem.claim_http('ann', 'POST', '/charges', 'key', 'body')";

# Each call that does some work, and then those that would confirm it.  A lone call confirms itself.
my @cases = (
	[ "SELECT idem.run('s', 'run', 'SELECT 1')", "SELECT idem.run('s', 'run', 'SELECT 1')", "SELECT idem.peek('s', 'run')" ],
	[ "BEGIN; SELECT idem.claim('s', 'k', 'r'); SELECT idem.complete('s', 'k', 'ok'); COMMIT", "SELECT idem.claim('s', 'k', 'r')" ],
	[ "BEGIN; SELECT idem.once('s', 'k'); COMMIT", "BEGIN; SELECT idem.once('s', 'k')" ],
	[q{SELECT idem.record('facts', '{"id": 1}')}],
	["SELECT idem.consume_token('login', '$token')"],
	["SELECT idem.revoke_tokens('reset', 'bob')"],
	[ "SELECT idem.enqueue('q', 'k', '{}')", "SELECT idem.enqueue('q', 'k', '{}')", "SELECT idem.result('q', 'k')" ],
	[ "BEGIN; SELECT idem.complete_http(scope, key, 201, '{}', '') FROM $HTTP; COMMIT", "SELECT * FROM $HTTP" ],
	[
		"SELECT idem.transfer('b', 'head', 'bank', 'a', 1)",
		"SELECT * FROM idem.transfer_all('b', '{head, refused}', '{bank, nobody}', '{a, a}', '{1, 1}')"
	],
	map { ["SELECT * FROM idem.$_"] } split /\n/, <<~'SQL');
	enqueue_all('q', '{x, y}', '{1, 2}')
	open_account('b', 'new', 'EUR')
	alter_account('b', 'terms', 'new', '{"max_balance": 500}')
	transfer('b', 'one', 'bank', 'a', 100)
	transfer_all('b', '{two}', '{bank}', '{a}', '{100}')
	post('b', 'legs', '[{"from": "bank", "to": "a", "amount": 1}]')
	sweep('b', 'sweep', 'a', 'bank', 5)
	refund('b', 'back', 'one', 10)
	hold('b', 'hold', 'a', 'bank', 20, '1 day')
	adjust_hold('b', 'more', 'hold', 30)
	capture('b', 'part', 'hold', 5, final => false)
	release_hold('b', 'hold')
	close_period('b', '2020-01-01')
	SQL

my $client = session();
for my $case (@cases)
{
	my ($work, @repeats) = @$case;

	is(outcome_when_canceled($client, $work), '00000', "a canceled commit stands: $work");
	is(outcome_when_canceled($client, $_), '57014', "... but is not confirmed by $_") for @repeats ? @repeats : $work;
}

my $replay = "SELECT outcome FROM idem.run('s', 'run', 'SELECT 1')";
is(outcome_when_canceled($client, "SET synchronous_commit = remote_write; $replay"), '57014', 'nor under remote_write');
is(outcome_when_canceled($client, "SET synchronous_commit = remote_apply; $replay"), '57014', 'nor under remote_apply');
is(sql("SET synchronous_commit = local; $replay"), 'replay', 'a caller whose commit would not wait does not wait');
is(sql("SELECT outcome FROM idem.peek('s', 'other')"), 'unknown', 'nor does an answer that confirms nothing');
$client->quit;

$primary->restart;
$client = session();
is(start_call($client, "$replay \\gset\n"), 'waits', 'a restart confirms nothing');
sql("ALTER SYSTEM SET synchronous_standby_names = ''; SELECT pg_reload_conf()");
is($client->query_safe('\echo :outcome'), 'replay', 'the wait ends when the standby is given up');
$client->quit;

sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
$primary->restart;
sql("SET synchronous_commit = off; SELECT idem.run('s', 'unflushed', 'SELECT 1')");
$client = session();
is(start_call($client, "SELECT outcome FROM idem.peek('s', 'unflushed') \\gset\n"), 'waits', 'work without synchronous_commit');
$standby->start;
is($client->query_safe('\echo :outcome'), 'replay', 'is confirmed when the standby is back');
$standby->stop;
is(start_call($client, "$replay \\gset\n"), 'ends', 'what the standby is known to have needs no wait');
$standby->start;
$client->quit;

#
# Under load the link breaks.  Clients give up on their commits, which their twins then find.
#

await("SELECT sync_state = 'sync' FROM pg_stat_replication");
my $load = start_load($primary, $primary->connstr('postgres') . ' application_name=load', requests => 5000);
await('SELECT count(*) >= 200 FROM effects');
$standby->stop;
for (1 .. 3)
{
	await("SELECT EXISTS (SELECT $WAITERS) AND bool_and(coalesce(wait_event = 'SyncRep' OR wait_event_type = 'Lock', false)) "
		  . "FROM pg_stat_activity WHERE application_name = 'load'");
	sql("SELECT pg_terminate_backend(pid, 60000) $WAITERS AND backend_xid IS NOT NULL LIMIT 1");
}
$primary->stop('immediate');
my $told = $load->();
$standby->start;
$standby->promote;

check_load($standby, $told, 'after the failover');
is($standby->safe_psql('postgres', "SELECT outcome FROM idem.peek('s', 'unflushed')"), 'replay', 'what was confirmed is there');
my $retries = start_load($standby, $standby->connstr('postgres'), requests => @{ $told->{acks} } + 20)->();
is($retries->{errors}, '', 'the clients retry everything without an error');
check_load($standby, $retries, 'after the retries');

done_testing();

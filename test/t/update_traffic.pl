# The update from 1.0, while sessions with the old library are at work.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemUpdate qw(get_releases old_installation start_old_node install_files);
use Test::More;

my $installation = old_installation((get_releases())[0]);
my $node = start_old_node($installation, 'main');

sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query) }
sub last_error { my ($session) = @_; return $session->query('\echo :LAST_ERROR_SQLSTATE') }

sub old_session
{
	my ($query) = @_;
	my $session = $node->background_psql('postgres', on_error_stop => 0);

	$session->query_safe("LOAD 'idem'; $query");
	return $session;
}

sub start_waiting
{
	my ($session, $query, $table) = @_;

	$session->query_until(qr/started/, "\\echo started\n$query;\n");
	$node->poll_query_until('postgres', "SELECT bool_or(NOT granted) FROM pg_locks WHERE relation = 'idem.$table'::regclass")
	  or die "$query does not wait for $table";
	return;
}

sql(<<'SQL');
SELECT idem.open_account('b', name, 'EUR', NULL) FROM unnest('{ann, bob}'::text[]) AS name;
SELECT idem.transfer('b', 'before', 'ann', 'bob', 1);
SQL

# A cursor is a statement that has started, and has locked nothing yet.
my $payer = old_session("BEGIN; DECLARE c CURSOR FOR SELECT idem.transfer('b', 'after', 'ann', 'bob', 1)");
my $limiter = old_session("BEGIN; DECLARE c CURSOR FOR SELECT idem.rate_limit('n', 'k', 10, '1 hour')");
my $dumper = old_session('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');

my $blocker = old_session("BEGIN; SELECT idem.once('s', 'k')");
my $producer = old_session("SET deadlock_timeout = '1h'; BEGIN; SELECT idem.enqueue('q', 'k', '{}')");

install_files($installation);
like(($node->psql('postgres', "SET lock_timeout = '50ms'; ALTER EXTENSION idem UPDATE"))[2],
	qr/lock timeout/, 'lock_timeout ends the wait for an open transaction');

# The update gets the keys, and waits for the table of once().  The producer wants the keys, and has the queue.
my $updater = $node->background_psql('postgres', on_error_stop => 0);
start_waiting($updater, 'ALTER EXTENSION idem UPDATE', 'once_store');
start_waiting($producer, "SELECT idem.claim('s', 'k', 'request')", 'key_store');
$blocker->query_safe('COMMIT');
is(last_error($updater), '00000', 'the update wins a deadlock');
is(last_error($producer), '57014', '... and cancels the other transaction');
is(sql('SELECT (SELECT count(*) FROM idem.once_store), count(*) FROM idem.message_store'), '1|0', '... but no other');

is($dumper->query('SELECT count(*) FROM idem.account_store'), 2, 'a dump that began earlier still sees the accounts');

sql(q(SELECT idem.alter_account('b', 'freeze', 'ann', '{"state": "frozen"}')));
$payer->query('FETCH c');
is(last_error($payer), '55000', 'the old library, which knows no freeze, refuses the new table of accounts');
$payer->query('COMMIT');
is(sql("SELECT balance FROM idem.balances WHERE account = 'ann'"), -1, '... and no money moved');

sql("SELECT idem.rate_limit('n', 'k', 2, '1 day'), idem.rate_limit('n', 'k', 2, '2 days')");
$limiter->query('FETCH c');
is(last_error($limiter), '55000', 'it knows one period for a key, and refuses the new table of limits');
$limiter->query('COMMIT');
is(sql("SELECT reset_after > 86400 FROM idem.rate_limit('n', 'k', 2, '2 days', cost => 0)"), 't', '... and no hit is lost');

$_->quit for $payer, $limiter, $dumper, $updater, $blocker, $producer;

done_testing();

# Money on a Citus coordinator and two workers: busy accounts, closed periods, the model and load.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemCitus qw(citus_settings add_workers);
use IdemMoneyLoad qw(check_models_at_once check_contention);
use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $settings = citus_settings();
srand($ENV{IDEM_SEED} // 1);

my @nodes = map { start_node($_, conf => $settings . <<~'CONF') } qw(coordinator worker1 worker2);
	statement_timeout = 120s
	citus.recover_2pc_interval = 500ms
	CONF
my ($coordinator, @workers) = @nodes;

sub sql { my ($query, $node) = @_; return ($node // $coordinator)->safe_psql('postgres', $query) }

sql('DROP EXTENSION idem; DROP SCHEMA idem; CREATE EXTENSION citus', $_) for @nodes;
sql('CREATE EXTENSION idem');
add_workers(@nodes);
sql(<<'SQL');
SELECT idem.distribute();
CREATE ROLE app LOGIN;
SELECT idem.grant_access('app');
SELECT idem.open_account('b', 'bank', 'EUR', NULL, busy => true), idem.open_account('b', 'fees', 'EUR', busy => true),
       idem.open_account('b', 'ann', 'EUR'), idem.open_account('b', 'bob', 'EUR');
SQL

sub session { my ($node) = @_; return $node->background_psql('postgres', on_error_stop => 0, extra_params => [ '-U', 'app' ]) }

# One node runs FIRST and stays open.  Another runs SECOND, which must wait.  Gives SECOND's value or SQLSTATE.
sub race
{
	my ($one, $first, $other, $second) = @_;
	my ($winner, $waiter) = (session($one), session($other));

	$winner->query_safe("BEGIN; $first");
	$waiter->query_until(qr/started/, "\\echo started\nSELECT ($second) AS answer \\gset\n");
	$coordinator->poll_query_until('postgres', <<~'SQL') or die 'nobody waits';
		SELECT bool_or(result::boolean) FROM run_command_on_all_nodes('SELECT bool_or(NOT granted) FROM pg_locks')
		SQL
	$winner->query_safe('COMMIT');
	my $answer = $waiter->query("\\if :ERROR\n\\echo :SQLSTATE\n\\else\n\\echo :answer\n\\endif");
	$_->quit for $winner, $waiter;
	return $answer;
}

my @open = map { session($_) } @nodes;
is($open[$_]->query_safe("BEGIN; SELECT outcome FROM idem.transfer('b', 'fee $_', 'bank', 'fees', 10)"),
	'new', 'a transfer between busy accounts waits for no open one, on ' . $nodes[$_]->name) for 0 .. $#nodes;
is(sql("SELECT outcome FROM idem.transfer('b', 'early', 'fees', 'ann', 1, must_succeed => false)"),
	'insufficient_funds', 'uncommitted credits cannot be spent');
$_->query_safe('COMMIT') for @open;
is($_->query_safe("SELECT balance FROM idem.balances WHERE book = 'b' AND account = 'fees'"), 30, 'each node sees them all')
  for @open;
$_->quit for @open;

my $fee = "SELECT outcome FROM idem.transfer('b', 'twice', 'bank', 'fees', 10)";
is(race($workers[0], $fee, $workers[1], $fee), 'replay', 'a duplicate on another node waits and replays');
my $refund = "SELECT outcome FROM idem.refund('b', '%s', 'there', 6)";
sql("SELECT idem.open_account('b', 'mint', 'EUR', NULL, busy => true), idem.transfer('b', 'there', 'bank', 'mint', 10)");
is(race($workers[0], sprintf($refund, 'r1'), $workers[1], sprintf($refund, 'r2')), '23I11', 'refunds take turns');
is(race($workers[0], q{SELECT idem.alter_account('b', 'freeze', 'mint', '{"state": "frozen"}')},
		$workers[1], "SELECT outcome FROM idem.transfer('b', 'k', 'mint', 'bob', 1)"),
	'23I11', 'a transfer waits for a freeze');

for my $i (0 .. $#nodes)
{
	my ($one, $other, $year) = ($nodes[$i], $nodes[ $i - 1 ], 2001 + 2 * $i);
	my $dated = "SELECT outcome FROM idem.transfer('b', 'in %1\$d', 'bank', 'ann', 1, effective_at => '%1\$d-06-01')";

	is(race($one, sprintf($dated, $year), $other, "SELECT idem.close_period('b', '$year-12-31')"),
		't', 'a close waits for a posting on ' . $one->name);
	$year++;
	is(race($one, "SELECT idem.close_period('b', '$year-12-31')", $other, sprintf($dated, $year)),
		'23I11', '... and a posting for a close there');
	is(sql("SELECT idem.balance_at('b', 'ann', '$year-12-31')", $other), $i + 1, '... which counted the first');
}
is(sql("SELECT * FROM idem.verify('b')"), '', 'the book is sound');

sql("SELECT idem.open_account('r', name, 'EUR', NULL, metadata => '1') FROM unnest('{a, b, c}'::text[]) AS name");
sql("SELECT idem.transfer('r', '$_->[0]', '$_->[1]', '$_->[2]', 1, '1')")
  for [qw(k1 a b)], [qw(k2 a b)], [qw(k3 b a)], [qw(k4 b c)];
is(sql("SELECT erased FROM idem.redact('r'$_->[0])"), $_->[1], "redact('r'$_->[0]) changes $_->[1] rows")
  for [ ", key => 'k1'", 1 ], [ ", account => 'a'", 3 ], [ '', 3 ];

# After a crash, a call may not see a commit that Citus has yet to finish, so the model gets only kills.
check_models_at_once($coordinator, steps => 120, crashes => 0);
check_contention($coordinator, settle => sub { sql('SELECT recover_prepared_transactions()') });

done_testing();

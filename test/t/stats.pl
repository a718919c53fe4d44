# Every feature counts its calls, and logs the duplicates that it stops.
use strict;
use warnings FATAL => 'all';

use IdemFixture qw(fill check_calls);
use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');

sub sql { my ($query, $database) = @_; return $node->safe_psql($database // 'postgres', $query) }

sub duplicates
{
	my %seen = map { /idem stopped a duplicate: feature=(\w+) outcome=(\w+)/ ? ("$1 $2\n" => 1) : () }
	  split /\n/, slurp_file($node->logfile);
	return join '', sort keys %seen;
}

fill($node);
$node->restart;
is(sql('SELECT count(*) FROM idem.stats'), 0, 'counts start with the server');

check_calls($node, 'every feature is called');
is( sql("SELECT string_agg(DISTINCT feature, ' ' ORDER BY feature) FROM idem.stats"),
	'event exclusion if_match if_none_match keys leases ledger locks money once queue rate_limit record state_machine '
	  . 'throttle tokens version workflows',
	'... and counted, although its backend is gone and rolled back');
is(sql("SELECT calls FROM idem.stats WHERE (feature, outcome) = ('keys', 'replay')"), 2, 'the count is exact');
is(duplicates(), '', 'nothing is logged by default');

sql('CREATE DATABASE other');
is(sql('CREATE EXTENSION idem; SELECT count(*) FROM idem.stats', 'other'), 0, 'each database has its own counts');

sql('ALTER DATABASE postgres SET idem.log_duplicates = on');
check_calls($node, 'every feature is called again');
is(duplicates(), <<'TEXT', '... and logs its duplicates');
event replay
event stale
exclusion exclusive_fact
keys in_progress
keys mismatch
keys replay
leases busy
ledger append_only
money replay
once replay
queue replay
rate_limit denied
record replay
state_machine repeated_transition
tokens used
version stale_write
TEXT

my $log = slurp_file($node->logfile);
my $token = sql("SELECT kept('used token')");
like($log, qr/feature=money outcome=replay scope="b" key="deposit"$/m, 'with their scope and key');
unlike($log, qr/\Q$token\E|STATEMENT|CONTEXT/, 'but with no token, nor a statement that might hold one');

done_testing();

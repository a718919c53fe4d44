# A standby answers what it can and refuses the rest.  Promoted under load, with
# synchronous replication, it has everything that a client was told of.
use strict;
use warnings FATAL => 'all';

use IdemFixture qw(fill contents check_calls);
use IdemLoad qw(prepare_load start_load check_load);
use IdemTest qw(start_node);
use PostgreSQL::Test::Cluster;
use Test::More;

my $primary = start_node('primary', allows_streaming => 1, conf => 'idem.cleanup_interval = 200ms');
$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

fill($primary);
prepare_load($primary);
$primary->wait_for_catchup($standby);
is_deeply(contents($standby), contents($primary), 'the standby has every row');

my $read_only = sub {
	my ($call) = @_;
	return ($call->{kind} ne 'w' ? $call->{answer} : (), $call->{kind} ne 'r' ? '25006' : ());
};
check_calls($standby, 'the standby answers reads, and refuses writes with 25006', expect => $read_only);

# Locks write nothing, and on the primary they do exclude others.
check_calls($primary, 'so does a read-only transaction',
	first => 'SET default_transaction_read_only = on;',
	expect => sub { $_[0]{query} =~ /idem\.(try_lock|lock|lock_all)\(/ ? $_[0]{answer} : $read_only->(@_) });

$primary->safe_psql('postgres', "ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()");
$primary->poll_query_until('postgres', "SELECT sync_state = 'sync' FROM pg_stat_replication") or die 'not synchronous';

my $load = start_load($primary, $primary->connstr('postgres'), requests => 5000);
$primary->poll_query_until('postgres', 'SELECT count(*) >= 300 FROM effects') or die 'no load';
$primary->safe_psql('postgres', "INSERT INTO idem.once_store VALUES ('stale', 'k', clock_timestamp())");
$primary->stop('immediate');
my $before = $load->();
$standby->promote;

check_load($standby, $before, 'after promotion');
my $retries = start_load($standby, $standby->connstr('postgres'), requests => @{ $before->{acks} } + 50)->();
is($retries->{errors}, '', 'the clients retry everything without an error');
check_load($standby, $retries, 'after the retries');
check_calls($standby, 'everything works on the new primary');
ok($standby->poll_query_until('postgres', "SELECT count(*) = 0 FROM idem.once_store WHERE scope = 'stale'"),
	'and it cleans up');

done_testing();

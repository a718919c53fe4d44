# A replayed batch waits for the synchronous standby once, while other transactions commit.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_node('primary', allows_streaming => 1);
sub run_query { my ($sql) = @_; return $primary->safe_psql('postgres', $sql) }

$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

my $batch = q{SELECT * FROM idem.enqueue_all('q', ARRAY(SELECT generate_series(1, 10000)::text),
                                             array_fill('0'::jsonb, '{10000}'))};
run_query("$batch; CREATE TABLE writes (n int); VACUUM FREEZE idem.message_store");
run_query("ALTER SYSTEM SET synchronous_standby_names = '*'; SELECT pg_reload_conf()");
$primary->poll_query_until('postgres', "SELECT sync_state = 'sync' FROM pg_stat_replication")
  or die 'the standby is not synchronous';

my $script = PostgreSQL::Test::Utils::tempdir() . '/script';
append_to_file($script, 'SET synchronous_commit = off; INSERT INTO writes VALUES (1);');
my $writer = IPC::Run::start(
	[ $primary->installed_command('pgbench'), '--no-vacuum', '--time=3600', "--file=$script", $primary->connstr('postgres') ],
	'<', '/dev/null', '>', '/dev/null');
$primary->poll_query_until('postgres', 'SELECT count(*) > 0 FROM writes') or die 'the writer did not start';

# Each wait writes one WAL record, as does the pruning of a catalog page.
my ($record_count) = run_query("EXPLAIN (ANALYZE, WAL, FORMAT JSON) $batch") =~ /"WAL Records": (\d+)/;
cmp_ok($record_count, '<', 5, 'the waits do not grow with the 10,000 replays');
$writer->kill_kill;

$standby->stop;
run_query('SET synchronous_commit = local; INSERT INTO writes VALUES (2)');
like(($primary->psql('postgres', "SET statement_timeout = '500ms'; $batch"))[2],
	qr/statement timeout/, 'the replay does not return without the standby');

done_testing();

# What health reports of the server itself, and what polling it costs.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', conf => <<'CONF');
max_worker_processes = 0
idem.cleanup_interval = 100ms
idem.throttle_keys = 1000
autovacuum = off
CONF

sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query) }

# The manual's query, as an exporter's role runs it.
my ($scrape) = slurp_file('docs/operations.md') =~ /^```sql\n(SELECT problem, severity, subject, count::.*?);\n```/ms;
sql("CREATE ROLE exporter; SELECT idem.grant_access('exporter', '{monitor}')");

sub problems
{
	return sql(<<~"SQL");
		SET ROLE exporter;
		SET default_transaction_read_only = on;
		SELECT string_agg(concat_ws(' ', problem, subject, count > 0, age_seconds BETWEEN 0 AND 600), ', ' ORDER BY problem)
		FROM ($scrape) AS samples
		SQL
}

is(problems(), 'none idem f t', 'all is well');
sql("BEGIN; SELECT idem.once('s', 'k', '1 us'); COMMIT");
sql("SELECT count(*) FROM generate_series(1, 5000) AS n, idem.throttle('flood', n::text, 1, '1 day')");
is(problems(), 'no_cleanup_worker idem t t, none idem f t, throttle_no_room flood t t', 'no worker, and no room');

$node->append_conf('postgresql.conf', 'max_worker_processes = 2');
$node->restart;
sql("BEGIN; SELECT idem.once('s', 'k2', '1 us'); COMMIT");
is(problems(), 'none idem f t', 'a restart with a slot mends both');

# The pages that one poll reads.
sub pages_read
{
	my $plan = sql('SELECT FROM idem.health; EXPLAIN (ANALYZE, BUFFERS) SELECT * FROM idem.health');
	my ($hit, $read) = $plan =~ /Buffers: shared hit=(\d+)(?: read=(\d+))?/;
	return $hit + ($read // 0);
}

sub finish_work
{
	my ($first, $last) = @_;
	sql(<<~"SQL");
		SELECT count(*) FROM generate_series($first, $last) AS n,
		    idem.run('s', n::text, 'SELECT 1'), idem.enqueue('q', n::text, '1');
		SELECT 'SELECT count(idem.ack(''q'', key, attempt)) FROM idem.dequeue(''q'', max_count => 1000)'
		FROM generate_series($first, $last, 1000) \\gexec
		VACUUM (INDEX_CLEANUP on);
		SQL
	return;
}

finish_work(1, 20_000);
my $few = pages_read();
finish_work(20_001, 100_000);
cmp_ok(pages_read(), '<', 1.5 * $few, 'finished rows add nothing to the cost');

done_testing();

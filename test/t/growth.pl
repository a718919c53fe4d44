# Under steady traffic with a short ttl, the tables and their indexes stop growing.
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use Test::More;

# Time is counted in rounds that end with a vacuum, so a slow machine sees the same as a fast one.
my $node = start_node('main', conf => "idem.cleanup_interval = 100ms\nautovacuum = off");
my @tables = qw(key_store once_store limit_store message_store place_store);
my @sizes;

sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query) }

sub are_empty
{
	my (@names) = @_;
	return $node->poll_query_until('postgres', 'SELECT ' . join ' AND ', map { "NOT EXISTS (TABLE idem.$_)" } @names);
}

for my $round (1 .. 8)
{
	sql(<<~"SQL");
		BEGIN;
		CREATE TEMP TABLE keys AS SELECT md5('$round ' || g) AS key FROM generate_series(1, 2000) g;
		SELECT count(*) FROM keys, idem.run('s', key, 'SELECT 1', ttl => '1 ms');
		SELECT count(idem.once('s', key, '1 ms')) FROM keys;
		SELECT count(*) FROM keys, idem.rate_limit('s', key, 1, '1 ms');
		SELECT count(*) FROM keys, idem.enqueue('q', key, '1', key, ttl => '1 ms');
		COMMIT;
		SELECT count(idem.ack('q', key, attempt)) FROM idem.dequeue('q', max_count => 1000);
		SELECT count(idem.ack('q', key, attempt)) FROM idem.dequeue('q', max_count => 1000);
		SQL
	are_empty(@tables) or die "rows stayed in round $round";
	sql('VACUUM ' . join ', ', map { "idem.$_" } @tables);
	$sizes[$round] = { map { $_ => sql("SELECT pg_total_relation_size('idem.$_')") } @tables };
}

for my $table (@tables)
{
	cmp_ok($sizes[4]{$table}, '>', 100_000, "$table had traffic");
	cmp_ok($sizes[8]{$table}, '<=', 1.25 * $sizes[4]{$table}, "$table does not grow with twice as much");
}

# Tokens, leases and lanes are kept for a while after they end, so let two days pass.
sql("SELECT idem.issue_token('p', 's', '1 ms'), idem.acquire_lease('l', '1 ms')");
sql(q{SELECT format('UPDATE %s SET keep_until = keep_until - interval ''2 days''', tbl) FROM idem._tables WHERE expires \gexec});
$node->restart;
sql("SELECT idem.rate_limit('s', 'k', 1, '1 ms')");
ok(are_empty(split /\n/, sql('SELECT relname FROM idem._tables JOIN pg_class ON oid = tbl')), 'in the end nothing is left');

done_testing();

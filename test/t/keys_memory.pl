# A backend's memory stays flat over a million calls in one transaction.  (On
# the SQL route a claim is inserted and then updated, and PostgreSQL itself
# remembers each such row until the transaction ends.)
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use Test::More;

my $node = start_node('main', conf => 'idem.direct_access = on');
my %calls = (
	'claim and complete' => "idem.complete('claim', n::text, (idem.claim('claim', n::text, 'body')).outcome)",
	'replay' => "(idem.claim('claim', n::text, 'body')).outcome = 'replay'",
	'run' => "(idem.run('run', n::text, 'SELECT \$1::int', jsonb_build_array(n))).outcome = 'new'",
	'once' => "idem.once('once', n::text)",);

for my $name (sort keys %calls)
{
	my $memory = 'SELECT sum(total_bytes) FROM pg_backend_memory_contexts';
	my $calls = "SELECT count(*) FILTER (WHERE $calls{$name}) FROM (SELECT generate_series(%d, %d) n) s";
	my (undef, $before, $count, $after) = split /\n/,
	  $node->safe_psql('postgres',
		sprintf("BEGIN; $calls; $memory; $calls; $memory; COMMIT", -1000, 0, 1, 1_000_000));

	is($count, 1_000_000, "$name works a million times in one statement");
	cmp_ok($after - $before, '<', 512 * 1024, "$name keeps no memory");
}

done_testing();

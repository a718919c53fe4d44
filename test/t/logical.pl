# Every table can be published, and a subscriber can take over.
use strict;
use warnings FATAL => 'all';

use IdemFixture qw(fill contents check_calls);
use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);

my $publisher = start_node('publisher', allows_streaming => 'logical', conf => 'idem.cleanup_interval = 0');
my $subscriber = start_node('subscriber', conf => 'idem.cleanup_interval = 50ms');
my $schema = PostgreSQL::Test::Utils::tempdir() . '/schema.sql';

# The data comes after the subscription, so that it travels as changes and not as a copy.
fill($publisher, before_data => sub {
	$publisher->command_ok([ qw(pg_dump --schema-only), "--file=$schema", 'postgres' ], 'dump the schema');
	$subscriber->safe_psql('postgres', 'DROP SCHEMA idem CASCADE; CREATE ROLE app;' . slurp_file($schema));
	$subscriber->safe_psql('postgres', "SELECT idem.add_lost_update_guard('kept')");
	$publisher->safe_psql('postgres', 'CREATE PUBLICATION everything FOR ALL TABLES');
	$subscriber->safe_psql('postgres',
		"CREATE SUBSCRIPTION copy CONNECTION '@{[ $publisher->connstr ]} dbname=postgres' PUBLICATION everything");
	$subscriber->wait_for_subscription_sync($publisher, 'copy');
});
$publisher->wait_for_catchup('copy');
is_deeply(contents($subscriber), contents($publisher), 'the subscriber has every row, once');
check_calls($publisher, 'everything works on published tables');

sub once
{
	my ($node, $key, $ttl) = @_;
	my $first = $node->safe_psql('postgres', "BEGIN; SELECT idem.once('s', '$key', '$ttl'); COMMIT");
	$publisher->wait_for_catchup('copy') if $node == $publisher;
	return $first;
}

# The publisher renews an expired key with an UPDATE, which needs the row to be there.
once($publisher, $_, '1 ms') for qw(renewed purged);
once($subscriber, 'local', '1 ms');
sleep 0.5;
is($subscriber->safe_psql('postgres', 'SELECT idem.purge()'), 0, 'purge leaves subscribed tables alone');
once($publisher, 'renewed', '1 day');
is(once($subscriber, 'renewed', '1 day'), 'f', 'so does clean-up: a renewed key arrives');

$publisher->safe_psql('postgres', 'SELECT idem.purge()');
$publisher->wait_for_catchup('copy');
is($subscriber->safe_psql('postgres', "SELECT count(*) FROM idem.once_store WHERE key = 'purged'"),
	0, "the publisher's deletions arrive");

$subscriber->safe_psql('postgres', 'DROP SUBSCRIPTION copy');
check_calls($subscriber, 'everything works on the subscriber');
once($subscriber, 'another', '1 day');
ok($subscriber->poll_query_until('postgres', "SELECT count(*) = 0 FROM idem.once_store WHERE key = 'local'"),
	'which now cleans up for itself');

# Under a row filter on other columns than the key, a subscriber could not be told of a delete.
if ($publisher->pg_version >= 15)
{
	$publisher->safe_psql('postgres', 'CREATE PUBLICATION some_rows FOR TABLE idem.limit_store WHERE (keep_until IS NOT NULL)');
	like(($publisher->psql('postgres', "SELECT idem.reset_limit('cards', 'ann')"))[2],
		qr/cannot delete from table "limit_store"/, 'a delete checks the replica identity, as the executor does');
}

done_testing();

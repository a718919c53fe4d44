# Ledger tables and exclusions go through dumps and logical replication.
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', allows_streaming => 'logical');
my $dir = PostgreSQL::Test::Utils::tempdir();

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE old_name (gone int, shop text, old_id int, PRIMARY KEY (shop, old_id));
CREATE TABLE cancelled (id int, shop text, PRIMARY KEY (id, shop)) PARTITION BY LIST (id);
SELECT idem.add_ledger('old_name', '{old_id,shop}'), idem.add_ledger('cancelled', '{id,shop}');
SELECT idem.add_exclusion('{old_name,cancelled}');
CREATE TABLE cancelled_rest PARTITION OF cancelled DEFAULT;
ALTER TABLE old_name RENAME TO billed;
ALTER TABLE billed RENAME old_id TO id;
ALTER TABLE billed DROP gone;
CREATE TABLE all_shops (shop text PRIMARY KEY);
INSERT INTO all_shops VALUES ('s');
ALTER TABLE cancelled ADD FOREIGN KEY (shop) REFERENCES all_shops;
INSERT INTO billed VALUES ('s', 1);
INSERT INTO cancelled VALUES (2, 's');
SQL

sub check_guards
{
	my ($where, $database, $name) = @_;
	my %refusals = (
		"INSERT INTO cancelled VALUES (1, 's')" => qr/exclusive_fact/,
		"INSERT INTO billed VALUES ('s', 2)" => qr/exclusive_fact/,
		'DELETE FROM cancelled_rest' => qr/append_only/,
		'TRUNCATE cancelled_rest' => qr/append_only/);

	like(($where->psql($database, $_))[2], $refusals{$_}, "$name: $_") for sort keys %refusals;
	is($where->safe_psql($database, q{SELECT outcome FROM idem.record('billed', '{"id": 1, "shop": "s"}')}),
		'replay', "$name: record");
	is($where->safe_psql($database, "SELECT idem.add_ledger('cancelled', '{id,shop}'), idem.add_exclusion('{billed,cancelled}')"),
		'f|f', "$name: nothing is missing");
	return;
}

sub restore
{
	my ($where, $database, @options) = @_;
	return $where->command_ok([ 'pg_restore', '--exit-on-error', @options, '-d', $database, "$dir/dump" ],
		"restore into $database with @options");
}

$node->command_ok([ 'pg_dump', '-Fc', '-f', "$dir/dump", 'postgres' ], 'dump');
$node->safe_psql('postgres', 'CREATE DATABASE whole; CREATE DATABASE apart');
restore($node, 'whole', '--jobs=2');
check_guards($node, 'whole', 'restored');
restore($node, 'apart', '--schema-only');
restore($node, 'apart', '--data-only');
check_guards($node, 'apart', 'schema, then data');

my $subscriber = start_node('subscriber');
my $source = $node->connstr('postgres');
$subscriber->safe_psql('postgres', 'DROP EXTENSION idem; DROP SCHEMA idem');
restore($subscriber, 'postgres', '--schema-only');
$node->safe_psql('postgres', 'CREATE PUBLICATION everything FOR ALL TABLES');
$subscriber->safe_psql('postgres', "CREATE SUBSCRIPTION s CONNECTION \$\$$source\$\$ PUBLICATION everything");
$subscriber->wait_for_subscription_sync($node, 's');
$node->safe_psql('postgres', "INSERT INTO billed VALUES ('s', 3)");
$node->wait_for_catchup('s');
is($subscriber->safe_psql('postgres', 'SELECT count(*) FROM billed'), 2, 'new facts are replicated');
check_guards($subscriber, 'postgres', 'subscriber');

done_testing();

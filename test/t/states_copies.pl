# Guards, history and ETags in copies of a database: dumps, and a subscriber.
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('source', allows_streaming => 'logical', conf => 'max_connections = 20');
my $dir = PostgreSQL::Test::Utils::tempdir();

# A restore renumbers the columns, the table and the enum's labels.
$node->safe_psql('postgres', <<~'SQL');
	CREATE TYPE status AS ENUM ('ordered', 'billed', 'it''s \ 済');
	CREATE TABLE orders (gone int, id int PRIMARY KEY, state status, v int DEFAULT 1, seen status[] DEFAULT '{billed}',
	                     nan float8 DEFAULT 'inf'::float8 - 'inf', j jsonb DEFAULT '{"a": 1.50}');
	CREATE TABLE parts (gone int, id int, status status) PARTITION BY LIST (status);
	CREATE TABLE parts_1 PARTITION OF parts FOR VALUES IN ('ordered');
	CREATE TABLE parts_2 PARTITION OF parts DEFAULT;
	CREATE TABLE dropped (status status PRIMARY KEY);
	\set flow '{"ordered": ["billed"], "billed": ["it''s \\\\ 済"]}'
	SELECT idem.add_state_machine('orders', 'state', :'flow', '{ordered}', history => true),
	       idem.add_state_machine('parts', 'status', :'flow', '{ordered}'),
	       idem.add_state_machine('dropped', 'status', :'flow', history => true),
	       idem.add_version('orders', 'v');
	ALTER TABLE orders RENAME state TO status;
	ALTER TABLE orders DROP gone;
	ALTER TABLE parts DROP gone;
	INSERT INTO orders VALUES (1, 'ordered');
	UPDATE orders SET status = 'billed';
	INSERT INTO parts VALUES (1, 'ordered');
	UPDATE parts SET status = 'billed';
	INSERT INTO dropped VALUES ('billed');
	DROP TABLE dropped;
	SQL

sub restore
{
	my ($target, $database, @options) = @_;

	$target->safe_psql('postgres', "CREATE DATABASE $database");
	$node->command_ok([ 'pg_dump', @options, "--file=$dir/$database", 'postgres' ], "dump for $database");
	$target->safe_psql($database, "\\i $dir/$database");
	return;
}

sub sqlstate
{
	my ($target, $database, $sql) = @_;
	my (undef, undef, $error) = $target->psql($database, "\\set VERBOSITY sqlstate\n$sql");
	return $error =~ /ERROR:\s+(\w+)/ ? $1 : 'ok';
}

my $guards = 'SELECT * FROM idem.guards ORDER BY tbl::text, kind';
my $data = 'SELECT idem.etag(o) FROM orders o; TABLE parts; SELECT * FROM idem.state_changes ORDER BY changed_at';

restore($node, 'whole');
is($node->safe_psql('whole', "$guards; $data"), $node->safe_psql('postgres', "$guards; $data"),
	'a dump has the guards, the ETags, the history, and rows past their initial state');
is($node->safe_psql('whole', 'SELECT count(*) FROM idem.state_change_store'), 2, 'but no history of a dropped table');

restore($node, 'bare', '--schema-only');
is($node->safe_psql('bare', $guards), $node->safe_psql('postgres', $guards), 'a schema-only dump has the guards');
$node->command_ok([ 'pg_dump', '--data-only', '--disable-triggers', "--file=$dir/data", 'postgres' ], 'data-only dump');
$node->safe_psql('bare', "\\i $dir/data");
is($node->safe_psql('bare', $data), $node->safe_psql('postgres', $data), 'its data loads with triggers disabled');

for my $database (qw(whole bare))
{
	is(sqlstate($node, $database, $_->[0]), $_->[1], "$database: $_->[0]")
	  for (
		[ "UPDATE orders SET status = 'billed'", '23I02' ],
		[ "UPDATE orders SET v = 2", '23I03' ],
		[ "UPDATE parts SET status = 'ordered'", '23I01' ],
		[ "UPDATE parts SET status = enum_last(status)", 'ok' ]);
}

my $subscriber = start_node('subscriber');
restore($subscriber, 'copy', '--schema-only');
$node->safe_psql('postgres', 'DELETE FROM idem.state_change_store WHERE tbl NOT IN (SELECT oid FROM pg_class)');
$node->safe_psql('postgres', 'CREATE PUBLICATION everything FOR ALL TABLES');
$subscriber->safe_psql('copy',
	"CREATE SUBSCRIPTION everything CONNECTION '@{[ $node->connstr ]} dbname=postgres' PUBLICATION everything");
$subscriber->poll_query_until('copy', "SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel")
  or die 'the tables were not copied';
$subscriber->safe_psql('copy', <<~'SQL');
	SELECT format('ALTER TABLE orders ENABLE ALWAYS TRIGGER %I', tgname) FROM pg_trigger WHERE tgrelid = 'orders'::regclass \gexec
	SQL
$node->safe_psql('postgres', "UPDATE orders SET j = '2'; UPDATE orders SET status = enum_last(status)");
$node->wait_for_catchup('everything');
is($subscriber->safe_psql('copy', $data), $node->safe_psql('postgres', $data),
	'a subscriber neither judges, bumps nor records a second time, even with ENABLE ALWAYS');
is(sqlstate($subscriber, 'copy', "UPDATE orders SET status = 'billed'"), '23I01', 'but guards its own writes');

done_testing();

# Everything survives a crash, and pg_dump by a role with only "backup", restored in parallel.
use strict;
use warnings FATAL => 'all';

use IdemFixture qw(fill contents check_calls);
use IdemTest qw(start_node crash_and_restart);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $dir = PostgreSQL::Test::Utils::tempdir();

fill($node);
my $before = contents($node);
is(join(' ', grep { /^idem\./ && $before->{$_} =~ /^0\|/ } sort keys %$before),
	'idem.exclusion_store', 'the fixture fills every table that keeps rows');

crash_and_restart($node);
is_deeply(contents($node), $before, 'every row survives a crash');

$node->safe_psql('postgres', <<'SQL');
CREATE ROLE dumper LOGIN;
SELECT idem.grant_access('dumper', '{backup}');
GRANT SELECT ON ALL TABLES IN SCHEMA public TO dumper;
CREATE DATABASE parallel;
CREATE DATABASE plain;
CREATE DATABASE schemas;
SQL

$node->command_ok([ qw(pg_dump --username=dumper --format=directory --jobs=2), "--file=$dir/dump", 'postgres' ],
	'pg_dump by the backup role');
$node->command_ok([ qw(pg_restore --exit-on-error --jobs=4 --dbname=parallel), "$dir/dump" ], 'parallel restore');
$node->command_ok([ qw(pg_dump --username=dumper --inserts), "--file=$dir/dump.sql", 'postgres' ], 'pg_dump as SQL');
$node->command_ok([ qw(psql -Xq --set=ON_ERROR_STOP=1 --single-transaction), "--file=$dir/dump.sql", 'plain' ],
	'restore with psql');

$node->command_ok([ qw(pg_dump -n public -n idem -e idem --format=custom), "--file=$dir/schemas", 'postgres' ],
	'pg_dump of two schemas');
$node->command_ok([ qw(pg_restore --exit-on-error --clean --if-exists --dbname=schemas), "$dir/schemas" ],
	'restore of those');

my $privileges = 'SELECT target, a.* FROM idem._objects, aclexplode(acl) a ORDER BY 1, 2, 3, 4';
for my $database (qw(parallel plain schemas))
{
	is_deeply(contents($node, $database), $before, "$database: every row is back, once");
	is($node->safe_psql($database, $privileges), $node->safe_psql('postgres', $privileges),
		"$database: privileges are the same");
	check_calls($node, "$database: everything works, and fences go on growing", database => $database);
}

like(($node->psql('plain', 'DROP EXTENSION idem'))[2], qr/other objects depend on it/, 'guards hold DROP EXTENSION back');

done_testing();

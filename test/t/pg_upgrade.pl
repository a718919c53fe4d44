# Everything survives pg_upgrade from the oldest version to the newest.
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemFixture qw(fill contents check_calls);
use IdemTest qw(start_node);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'IDEM_OTHER_PG_CONFIGS does not list PostgreSQL 14 and 18'
  unless $ENV{IDEM_INSTALL_14} && $ENV{IDEM_INSTALL_18};

# 18 turns checksums on by default, and both clusters must agree.
my $old = start_node('old', install_path => $ENV{IDEM_INSTALL_14}, extra => ['--data-checksums']);
fill($old);
check_calls($old, 'everything works on 14');
my $before = contents($old);
$old->stop;

my $new = PostgreSQL::Test::Cluster->new('new', install_path => $ENV{IDEM_INSTALL_18});
$new->init(extra => [qw(--encoding=UTF8 --no-locale)]);

chdir PostgreSQL::Test::Utils::tempdir() or die "chdir: $!";
$new->command_ok(
	[
		'pg_upgrade', '--no-sync', '--socketdir' => $new->host,
		'--old-bindir' => "$ENV{IDEM_INSTALL_14}/bin", '--old-datadir' => $old->data_dir, '--old-port' => $old->port,
		'--new-bindir' => "$ENV{IDEM_INSTALL_18}/bin", '--new-datadir' => $new->data_dir, '--new-port' => $new->port
	],
	'pg_upgrade');
chdir '/' or die "chdir: $!";

$new->start;
is_deeply(contents($new), $before, 'every row is there');
check_calls($new, 'everything works on 18, and fences go on growing');
is( $new->safe_psql('postgres', <<~'SQL'), 't', 'pg_dump will go on including every table');
	SELECT extconfig @> ARRAY(SELECT tbl::oid FROM idem._tables) FROM pg_extension WHERE extname = 'idem'
	SQL

done_testing();

# A full disk fails requests whole, loses none, and the server carries on once there is room.
#
# The disk is a small tmpfs, in a mount namespace that only this test sees.
use strict;
use warnings FATAL => 'all';

# Before the test modules take over the output.
BEGIN
{
	my @unshare = qw(unshare --map-current-user --keep-caps --mount);

	if (!$ENV{IDEM_OWN_MOUNTS} && system("@unshare mount -t tmpfs none . 2>/dev/null") == 0)
	{
		local $ENV{IDEM_OWN_MOUNTS} = 1;
		exec @unshare, $^X, $0 or die "unshare: $!";
	}
}

use IdemFixture qw(fill check_calls);
use IdemLoad qw(prepare_load start_load check_load);
use IdemTest qw(start_node crash_and_restart);
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'this user may not mount a tmpfs in a namespace of their own' unless $ENV{IDEM_OWN_MOUNTS};

my $disk = PostgreSQL::Test::Utils::tempdir();
system_or_bail(qw(mount -t tmpfs -o size=8m none), $disk);

# The WAL stays where there is room: a server that cannot write it stops, which is a crash like any other.
my $node = start_node('main', conf => 'idem.cleanup_interval = 100ms');
fill($node);
prepare_load($node);
$node->safe_psql('postgres', <<"SQL");
CREATE TABLESPACE small LOCATION '$disk';
SELECT format('ALTER TABLE %s SET TABLESPACE small', oid::regclass) FROM pg_class
WHERE relnamespace = 'idem'::regnamespace AND relkind IN ('r', 'i') \\gexec
BEGIN;
SELECT count(idem.once('stale', g::text, '1 s')) FROM generate_series(1, 100) g;
COMMIT;

-- Since PostgreSQL 19, a read that prunes a page creates the table's visibility map if it has none.
VACUUM;
SQL

system "head -c 300k /dev/zero >$disk/room; cat /dev/zero >$disk/filler 2>/dev/null; rm $disk/room";
my $load = start_load($node, $node->connstr('postgres'), requests => 5000)->();
like($load->{errors}, qr/HINT:  Check free disk space/, 'the clients fill the disk');
is(join("\n", grep { /ERROR|FATAL/ && !/could not extend file/ } split /\n/, $load->{errors}), '', 'and get no other error');
check_load($node, $load, 'while it is full');
is($node->safe_psql('postgres', "SELECT outcome FROM idem.claim('load', '1', 'r')"), 'replay', 'duplicates are replayed');
ok($node->poll_query_until('postgres', "SELECT count(*) = 0 FROM idem.once_store WHERE scope = 'stale'"),
	'clean-up needs no room');

unlink "$disk/filler" or die "unlink: $!";
$load = start_load($node, $node->connstr('postgres'), requests => @{ $load->{acks} } + 50)->();
is($load->{errors}, '', 'with room again, the retries succeed');
crash_and_restart($node);
check_load($node, $load, 'afterwards');
check_calls($node, 'everything works');

$node->stop;
system_or_bail('umount', $disk);
done_testing();

# The throttle's table: its room, its fairness, and what it is separate from.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', allows_streaming => 1, conf => 'idem.testing = on');

sub query
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

# How many of the keys FIRST to LAST pass, at one call a PERIOD.
sub passing
{
	my ($name, $first, $last, $period) = @_;
	$period //= '1 day';
	return query("SELECT count(*) FROM generate_series($first, $last) AS n "
		  . "WHERE (idem.throttle('$name', n::text, 1, '$period')).allowed");
}

sub megabytes
{
	my $maps = query('SELECT FROM idem.throttle(\'size\', \'k\', 1, \'1 us\'); SELECT pg_read_file(\'/proc/self/maps\')');
	my $bytes = 0;

	no warnings 'portable';    ## no critic (ProhibitNoWarnings)
	$bytes += hex($2) - hex($1) while $maps =~ m{^(\w+)-(\w+) .*/dev/shm/PostgreSQL}mg;
	return $bytes / 2**20;
}

SKIP:
{
	skip 'this needs Linux', 2 unless $^O eq 'linux';
	is(passing('few', 1, 20_000, '3 s'), 20_000, 'some thousands of keys');
	cmp_ok(megabytes(), '<', 8, '... take little shared memory');
}
is(passing('brief', 1, 1_000_000, '10 ms'), 1_000_000, 'a million short-lived keys do not fill it');
is(passing('flood', 1, 500_000), 500_000, 'one name has room for 500,000 keys');
cmp_ok(passing('flood', 500_001, 1_000_000), '<', 200_000, 'beyond its room, keys are denied');
like(slurp_file($node->logfile), qr/denied a new key of name "flood"/, 'and logged');
cmp_ok(scalar(() = slurp_file($node->logfile) =~ /denied a new key/g), '<', 200, 'but not one by one');
is(passing('login', 1, 200_000), 200_000, 'the flood leaves room for another name');
is(passing('flood', 1, 100_000), 0, 'no live key was evicted');

is(query('SELECT name, denied > 300000 FROM idem._throttle_shortages()'), 'flood|t', 'the shortage is remembered');

# Opposite orders cannot deadlock, and a denial by one throttle charges no other.
my $script = PostgreSQL::Test::Utils::tempdir() . '/script';
append_to_file($script, <<~'SQL');
	SELECT idem.throttle_all('{wide, narrow}', '{k, k}', '{100000, 700}', '{200 years, 200 years}');
	SELECT idem.throttle_all('{narrow, wide}', '{k, k}', '{700, 100000}', '{200 years, 200 years}');
	SQL
$node->command_ok([ qw(pgbench -n -c 8 -j 2 -t 200 -f), $script, 'postgres' ], 'racing throttle_all');
is(query("SELECT remaining FROM idem.throttle('wide', 'k', 100000, '200 years', cost => 0)"),
	99_300, '... charged both or neither');

is( query(<<~'SQL'), 't', '6,000 a second are enforced');
	CREATE FUNCTION hammer() RETURNS boolean LANGUAGE plpgsql AS $$
	DECLARE
	    start timestamptz := clock_timestamp();
	    passed int := 0;
	BEGIN
	    WHILE clock_timestamp() < start + '1 s' LOOP
	        passed := passed + (idem.throttle('fast', 'k', 6000, '1 s', 3000)).allowed::int;
	    END LOOP;
	    RETURN passed BETWEEN 6000 AND 3000 + 6000 * extract(epoch FROM clock_timestamp() - start);
	END $$;
	SELECT hammer();
	SQL

my $call = "SELECT allowed FROM idem.throttle('login', '1', 1, '1 day')";
query('CREATE DATABASE other');
is($node->safe_psql('other', "CREATE EXTENSION idem; $call"), 't', 'each database has its own state');
query('SELECT idem.reset()');
is(query($call), 't', 'reset() empties it');
is($node->safe_psql('other', $call), 'f', 'for its own database only');

$node->backup('copy');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'copy', has_streaming => 1);
$standby->start;
is($standby->safe_psql('postgres', "$call; $call; SELECT idem.reset_limit('login', '1'); $call"),
	"t\nf\nt\nt", 'it works on a standby');
for my $refused (
	"lock('a')", "try_lock('a', slots => 2)", "lock_all('{a}')", "acquire_lease('a', '1 s')",
	"rate_limit('a', 'k', 1, '1 s')", "consume_token('a', 't')")
{
	like(($standby->psql('postgres', "\\set VERBOSITY sqlstate\nBEGIN; SELECT idem.$refused"))[2],
		qr/25006/, "unlike $refused");
}
$standby->stop;

$node->append_conf('postgresql.conf', 'idem.throttle_keys = 1000');
$node->restart;
is(query($call), 't', 'a restart forgets');
cmp_ok(passing('small', 1, 5000, '2 s'), '<', 5000, 'idem.throttle_keys sets the room');
is( query(<<~'SQL'), "0\n\nt", 'a key that found no room passes after its retry_after');
	WITH tried AS (SELECT * FROM generate_series(5001, 10000) AS n, idem.throttle('small', n::text, 1, '2 s'))
	SELECT n, remaining, retry_after FROM tried WHERE NOT allowed LIMIT 1 \gset
	SELECT :remaining;
	SELECT pg_sleep(:retry_after);
	SELECT allowed FROM idem.throttle('small', :'n', 1, '2 s');
	SQL

done_testing();

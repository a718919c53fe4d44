# idem's tables cannot be dropped or truncated while they hold data that does not expire.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $dir = PostgreSQL::Test::Utils::tempdir();

sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query) }

# Each call is a new session, which has not loaded the library.
sub error_of
{
	my ($query) = @_;
	my (undef, undef, $messages) = $node->psql('postgres', "\\set VERBOSITY verbose\nBEGIN; $query; ROLLBACK");
	return $messages =~ /ERROR:  (.*)/ ? $1 : 'none';
}

my $REFUSED = qr/^2BP01: cannot (drop|truncate) idem's tables/;
my @ways = (
	'DROP EXTENSION idem',
	'DROP EXTENSION IF EXISTS idem CASCADE',
	'DROP SCHEMA idem CASCADE',
	'DROP OWNED BY installer',
	'DROP EXTENSION plpgsql CASCADE',
	'DO $$ BEGIN DROP EXTENSION idem; END $$',
	'ALTER EXTENSION idem DROP TABLE idem.hold_store; DROP TABLE idem.hold_store CASCADE',
	'SET session_replication_role = replica; DROP EXTENSION idem',
	"SET search_path = ''; SET check_function_bodies = off; DROP EXTENSION idem",
	'TRUNCATE idem.once_store',
	'TRUNCATE ONLY idem.account_store, idem.key_store CASCADE',
	'SET session_replication_role = replica; TRUNCATE idem.account_store',
	'SET ROLE janitor; TRUNCATE idem.account_store');

sql(<<'SQL');
DROP EXTENSION idem;
CREATE ROLE installer SUPERUSER;
CREATE ROLE janitor;
SET ROLE installer;
CREATE EXTENSION idem;
RESET ROLE;
GRANT USAGE ON SCHEMA idem TO janitor;
GRANT TRUNCATE ON idem.account_store TO janitor;
CREATE TABLE charges (n int);
CREATE TABLE orders (id int PRIMARY KEY, status text);

BEGIN;
SELECT idem.run('s', 'k', 'INSERT INTO charges VALUES (1)');
SELECT idem.once('s', 'k');
SELECT idem.issue_token('login', 'ann');
SELECT idem.rate_limit('cards', 'ann', 5, '1 day');
COMMIT;
SELECT idem.acquire_lease('job', '1 day');
SELECT idem.enqueue('q', 'done', '{}', lane => 'l');
SELECT attempt FROM idem.dequeue('q') \gset
SELECT idem.ack('q', 'done', :attempt);
SQL
is(error_of($_), 'none', "with only rows that expire: $_") for @ways;

my %lasting = (
	'an account' => "SELECT idem.open_account('b', 'a', 'EUR')",
	'a waiting message' => "SELECT idem.enqueue('q', 'k', '{}')",
	'history' => <<~'SQL',
		SELECT idem.add_state_machine('orders', 'status', '{"a": []}', history => true);
		INSERT INTO orders VALUES (1, 'a')
		SQL
);
for my $what (sort keys %lasting)
{
	like(error_of("$lasting{$what}; $_"), $REFUSED, "$what: $_") for 'DROP EXTENSION idem CASCADE', 'TRUNCATE idem.key_store';
}

my $attempt = sql("SELECT attempt FROM idem.claim('s', 'leased', 'r', lease => '1 us')");
like(error_of('DROP EXTENSION idem'), $REFUSED, 'a key in doubt');
sql("SELECT idem.complete('s', 'leased', 'done', attempt => $attempt)");

# The drop waits for the first account, which its snapshot cannot see.
my $writer = $node->background_psql('postgres');
my $dropper = $node->background_psql('postgres', on_error_stop => 0);
$writer->query_safe("BEGIN; SELECT idem.open_account('b', 'bank', 'EUR', NULL), idem.open_account('b', 'a', 'EUR')");
$dropper->query_until(qr/started/, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 'started';\nDROP EXTENSION idem;\n");
$node->poll_query_until('postgres', 'SELECT bool_or(NOT granted) FROM pg_locks') or die 'the drop does not wait';
$writer->query_safe('COMMIT');
like($dropper->query('\echo :LAST_ERROR_SQLSTATE'), qr/2BP01/, 'a row that commits while the drop waits counts');
$_->quit for $writer, $dropper;

sql("SELECT idem.transfer('b', 'first', 'bank', 'a', 100)");
like(error_of($_), $REFUSED, "with money: $_") for @ways;
like(error_of("TRUNCATE $_"), $REFUSED, "TRUNCATE $_") for split /\n/, sql('SELECT tbl FROM idem._tables');
for my $setting (qw(idem.allow_drop idem.testing))
{
	is(error_of("SET $setting = on; $_"), 'none', "$setting: $_") for 'DROP EXTENSION idem', 'TRUNCATE idem.account_store';
	like(error_of("SET ROLE janitor; SET $setting = on; TRUNCATE idem.account_store"), $REFUSED, '... is for superusers');
}
is(error_of('CREATE TABLE idem.notes (); CREATE TABLE my_store (); DROP TABLE idem.notes, my_store; DROP OWNED BY janitor'),
	'none', 'other objects drop freely');

# A restore drops each partition by itself.
sql(<<'SQL');
CREATE TABLE facts (id int) PARTITION BY LIST (id);
CREATE TABLE facts_z PARTITION OF facts FOR VALUES IN (1);
CREATE TABLE facts_rest PARTITION OF facts DEFAULT;
CREATE UNIQUE INDEX ON facts (id);
SELECT idem.add_ledger('facts', '{id}');
INSERT INTO facts VALUES (1), (2);
SQL
$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dir/archive", 'postgres' ], 'an archive');
$node->command_ok([ 'pg_dump', '--clean', "--file=$dir/script", 'postgres' ], 'a script');
for my $restore (
	[ qw(pg_restore --clean --if-exists --exit-on-error --dbname=postgres), "$dir/archive" ],
	[ qw(pg_restore --clean --jobs=2 --exit-on-error --dbname=postgres), "$dir/archive" ],
	[ qw(psql -Xq --set=ON_ERROR_STOP=1 --single-transaction), "--file=$dir/script", 'postgres' ])
{
	is(sql("SELECT outcome FROM idem.transfer('b', 'later', 'bank', 'a', 1)"), 'new', 'a transfer after the dump');
	$node->command_ok($restore, "@$restore[0 .. 2]");
	is(sql("SELECT balance FROM idem.balances WHERE account = 'a'"), 100, '... replaces everything');
}
like(error_of('TRUNCATE idem.posting_store'), $REFUSED, 'the restored tables are protected');

done_testing();

# Seeded random statements around once() and transfer(), under different plans, alone
# and beside a writer that holds their rows.  Each statement either fails, or has
# exactly the side effects whose work it did.
# IDEM_SEED selects another run, and IDEM_STATEMENTS a longer one.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use Test::More;

my $seed = $ENV{IDEM_SEED} // 1;
my $statement_count = $ENV{IDEM_STATEMENTS} // 1200;
srand $seed;

my $node = start_node('main', conf => "fsync = off\nautovacuum = off\njit = off\nidem.cleanup_interval = 0");
my $has_merge = $node->safe_psql('postgres', 'SHOW server_version_num') >= 150_000;

# Each event is delivered ten times, and two were handled before.
# The work on an event is a row in "done", or a credit.
$node->safe_psql('postgres', <<'SQL');
CREATE TABLE events AS SELECT 'e' || n % 12 AS id, n % 12 AS customer, 0 AS touched FROM generate_series(1, 120) n;
CREATE TABLE customers AS SELECT n AS customer, 0 AS touched FROM generate_series(1, 5) n;
CREATE TABLE wallets AS SELECT DISTINCT id, customer, 0 AS touched, 0 AS credits FROM events;
CREATE TABLE done (id text);
CREATE INDEX ON events (id);
CREATE VIEW known AS SELECT e.* FROM events e JOIN customers USING (customer);
CREATE TABLE parts (LIKE events) PARTITION BY HASH (customer);
CREATE TABLE parts_0 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO parts TABLE events;
CREATE INDEX ON parts (id);
ANALYZE;

SELECT idem.open_account('b', name, 'EUR', NULL) FROM unnest('{bank, shop}'::text[]) name;
SELECT idem.once('s', id), idem.transfer('b', id, 'bank', 'shop', 1) FROM unnest('{e3, e10}'::text[]) id;

CREATE FUNCTION is_ready(n int) RETURNS boolean LANGUAGE plpgsql COST 5000 AS 'BEGIN RETURN n < 9; END';
CREATE FUNCTION inlined_once(id text) RETURNS boolean LANGUAGE sql AS $$ SELECT idem.once('s', id) $$;
CREATE FUNCTION opaque_once(id text) RETURNS boolean LANGUAGE plpgsql AS $$ BEGIN RETURN idem.once('s', id); END $$;

-- Returns "KEYS: WORK", or "failed" and the SQLSTATE.  It undoes the statement.
CREATE FUNCTION try_statement(statement text, settings text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    keys text;
    work text;
BEGIN
    EXECUTE settings;
    EXECUTE statement;
    SELECT string_agg(key, ' ' ORDER BY key) INTO keys
    FROM (SELECT key FROM idem.once_store UNION ALL SELECT key FROM idem.posting_store) k WHERE key NOT IN ('e3', 'e10');
    SELECT string_agg(id, ' ' ORDER BY id COLLATE "C") INTO work
    FROM (SELECT id FROM done UNION ALL SELECT id FROM wallets, generate_series(1, credits)) w;
    RAISE SQLSTATE 'ZZZZZ';
EXCEPTION
    WHEN feature_not_supported OR serialization_failure THEN
        RETURN CASE WHEN SQLERRM ~ '^idem\.' THEN 'failed ' || SQLSTATE ELSE SQLERRM END;
    WHEN SQLSTATE 'ZZZZZ' THEN
        RETURN format('%s: %s', keys, work);
END
$$;
SQL

sub pick_one { my @choices = @_; return $choices[ rand @choices ] }
sub pick_optional { my @choices = @_; return rand() < 0.4 ? pick_one(@choices) : () }

sub make_where
{
	my @conditions = @_;
	return '' unless @conditions;
	return 'WHERE ' . join ' AND ', map { splice @conditions, rand @conditions, 1 } 0 .. $#conditions;
}

sub make_semijoin
{
	return pick_one('EXISTS (SELECT FROM customers c WHERE c.customer = e.customer)',
		'NOT EXISTS (SELECT FROM customers c WHERE c.customer = e.customer)',
		'e.customer IN (SELECT customer FROM customers)',
		'(SELECT count(*) FROM customers c WHERE c.customer = e.customer) = 1');
}

sub make_filters
{
	return (pick_optional('e.customer > 1', 'is_ready(e.customer)', 'e.customer < (SELECT 11)', 'e.customer > 99'),
		rand() < 0.2 ? make_semijoin() : ());
}

# Returns a WITH clause, and a FROM clause with the alias e.
sub make_source
{
	my $rows = pick_one(('TABLE events') x 2, 'TABLE known', 'TABLE parts', 'SELECT * FROM events ORDER BY id',
		'SELECT * FROM known ORDER BY id LIMIT 30', 'SELECT DISTINCT * FROM known',
		'SELECT * FROM events UNION ALL SELECT * FROM known', 'SELECT * FROM events UNION ALL SELECT * FROM events',
		'SELECT id, customer, sum(touched) FROM known GROUP BY 1, 2', 'SELECT * FROM events e WHERE ' . make_semijoin(),
		'SELECT id, customer + floor(random())::int AS customer FROM events',
		'SELECT *, rank() OVER (ORDER BY id) FROM events');

	return @{ pick_one(([ '', 'events e' ]) x 4, [ '', 'parts e' ], [ '', 'known e' ], ([ '', "($rows) e" ]) x 2,
		[ '', 'events e ' . pick_one('', 'LEFT') . ' JOIN customers c USING (customer)' ],
		[ "WITH chosen AS ($rows)", 'chosen e' ], [ "WITH chosen AS MATERIALIZED ($rows)", 'chosen e' ]) };
}

sub make_ending
{
	return join ' ', pick_optional('ORDER BY e.customer DESC', 'ORDER BY e.id'),
	  rand() < 0.25 ? pick_one('LIMIT 3', 'OFFSET 2', 'OFFSET 0') : ();
}

# Returns a query for the ids of the events to work on.  $call is true for a new event.
sub make_guarded_query
{
	my ($call) = @_;
	my ($with, $from) = make_source();
	my $ending = make_ending();
	my $where = make_where(make_filters());
	my $query = pick_one(
		("$with SELECT e.id FROM $from " . make_where($call, make_filters()) . " $ending") x 2,
		"$with SELECT e.id FROM $from, CAST($call AS boolean) is_new " . make_where('is_new', make_filters()) . " $ending",
		"$with SELECT e.id FROM $from, LATERAL (SELECT $call AS is_new) o " . make_where('is_new', make_filters()) . " $ending",
		"$with SELECT e.id FROM $from " . make_where("(SELECT $call)", make_filters()) . " $ending",
		"$with SELECT id FROM (SELECT e.id, $call AS is_new FROM $from $where $ending) s WHERE is_new",
		"SELECT id FROM ($with SELECT e.id, (SELECT $call) AS is_new FROM $from $where $ending) s WHERE is_new",
		'SELECT e.id FROM events e ' . make_where($call, make_filters()) . ' FOR UPDATE');
	my $unseen = "WITH unseen AS MATERIALIZED ($query)";

	return pick_one(($query) x 5, "$unseen TABLE unseen", "SELECT * FROM ($query) s ORDER BY 1",
		"SELECT * FROM ($query) s ORDER BY 1 LIMIT 2", "SELECT s.id FROM ($query) s JOIN known USING (id) GROUP BY 1",
		"$unseen SELECT u.id FROM unseen u JOIN " . pick_one('known', 'events') . ' USING (id) GROUP BY 1',
		"$unseen SELECT DISTINCT u.id FROM unseen u " . pick_one('LEFT', 'RIGHT') . ' JOIN known USING (id) WHERE u.id > \'\'',
		"$unseen SELECT id FROM wallets WHERE id IN (TABLE unseen)",
		"$unseen SELECT id FROM (SELECT id, rank() OVER (ORDER BY id) FROM unseen) r WHERE rank < " . pick_one(3, 99),
		"$unseen SELECT id FROM unseen GROUP BY 1 HAVING max(id) > " . pick_one("'e2'", "''"),
		"$unseen TABLE unseen " . pick_one('INTERSECT', 'EXCEPT') . ' SELECT id FROM known');
}

sub make_update
{
	my ($call) = @_;
	my $credit = 'UPDATE wallets e SET credits = credits + 1';

	return pick_one("$credit " . make_where($call, make_filters()),
		"$credit " . make_where($call, 'touched = 0'),
		"UPDATE wallets e SET credits = credits + ($call)::int " . make_where(make_filters()),
		"$credit FROM customers c " . make_where('c.customer = e.customer', $call),
		"WITH changed AS ($credit WHERE $call RETURNING id) TABLE changed",
		"WITH changed AS ($credit WHERE touched = 0 AND $call) SELECT",
		"WITH changed AS (UPDATE wallets e SET touched = 0 RETURNING id, $call AS is_new) "
		  . 'INSERT INTO done SELECT id FROM changed WHERE is_new',
		$has_merge ? "MERGE INTO wallets e USING customers c ON c.customer = e.customer WHEN MATCHED AND $call "
		  . 'THEN UPDATE SET credits = credits + 1' : ());
}

sub make_statement
{
	my ($call) = @_;
	my $query = make_guarded_query($call);

	return pick_one(("INSERT INTO done $query") x 3, make_update($call),
		"WITH new AS MATERIALIZED ($query) UPDATE wallets e SET credits = credits + 1 FROM new "
		  . make_where('new.id = e.id', pick_optional('touched = 0', 'customer < 9')));
}

sub make_settings
{
	return join ';', 'SELECT', map { "SET LOCAL enable_$_ = off" }
	  grep { rand() < 0.3 } qw(hashjoin mergejoin nestloop material seqscan hashagg sort);
}

sub make_trial
{
	my ($statement, $settings) = @_;
	return "SELECT try_statement(\$s\$$statement\$s\$, '$settings')";
}

my $session = $node->background_psql('postgres');
my $writer = $node->background_psql('postgres');

sub run_alone
{
	my @trials = @_;
	return split /\n/, $node->safe_psql('postgres', join ';', @trials);
}

# The writer changes every row, and commits once the session waits for it or has finished.
sub contend_with_writer
{
	my ($connection, $commands) = @_;

	$writer->query_safe('BEGIN; ' . join '', map { "UPDATE $_ SET touched = 1; " } qw(events customers wallets));
	$connection->query_until(qr/started/, "\\echo started\n$commands\nSELECT pg_advisory_lock(1) \\gset\n");
	$writer->query_safe(<<~'SQL');
		DO $$ BEGIN
		    WHILE NOT EXISTS (SELECT FROM pg_locks WHERE NOT granted OR (locktype, classid, objid) = ('advisory', 0, 1)) LOOP
		        PERFORM pg_sleep(0.001);
		    END LOOP;
		END $$;
		COMMIT;
		SQL
	$connection->query('SELECT pg_advisory_unlock(1)');
	$writer->query_safe(join '', map { "UPDATE $_ SET touched = 0; " } qw(events customers wallets));
	return;
}

sub run_beside_writer
{
	my @trials = @_;
	my @results;

	for my $trial (@trials)
	{
		contend_with_writer($session, "$trial \\gset");
		push @results, $session->query_safe("SELECT :'try_statement'");
	}
	return @results;
}

# Returns the number of statements that succeeded.
sub check_statements
{
	my ($name, $runner, @statements) = @_;
	my @settings = map { make_settings() } @statements;
	my @results = $runner->(map { make_trial($statements[$_], $settings[$_]) } 0 .. $#statements);
	my @wrong = grep { $results[$_] !~ /^(failed \w+|(.*): \2)$/ } 0 .. $#statements;
	my $failed_count = grep { /^failed/ } @results;

	is(join("\n", map { "$results[$_]: $settings[$_]; $statements[$_]" } @wrong), '',
		"$name: the effects are those of the work (seed $seed)");
	note "$failed_count of " . @statements . ' failed';
	return @statements - $failed_count;
}

sub make_statements
{
	my ($count) = @_;
	return map { make_statement(pick_one(("idem.once('s', e.id)") x 3, 'inlined_once(e.id)',
		"((idem.transfer('b', e.id, 'bank', 'shop', 1)).outcome = 'new')")) } 1 .. $count;
}

cmp_ok(check_statements('alone', \&run_alone, make_statements($statement_count)),
	'>', $statement_count / 3, '... and many succeeded');
cmp_ok(check_statements('beside a writer', \&run_beside_writer, make_statements($statement_count / 6)),
	'>', $statement_count / 24, '... and many succeeded');

# A failure that the writer caused is 40001, and the retry succeeds.
my $new_event = "idem.once('s', id)";
for my $statement (
	"UPDATE wallets SET credits = 1 WHERE $new_event",
	"UPDATE wallets SET credits = 1 WHERE touched = 0 AND $new_event",
	"INSERT INTO done SELECT id FROM wallets WHERE $new_event FOR UPDATE SKIP LOCKED",
	"WITH new AS MATERIALIZED (SELECT id FROM wallets WHERE $new_event) "
	. 'UPDATE wallets w SET credits = 1 FROM new WHERE w.id = new.id AND touched = 0',
	'UPDATE wallets SET credits = 1 WHERE opaque_once(id)',
	'UPDATE wallets SET credits = 1 WHERE touched = 0 AND opaque_once(id)',
	'UPDATE wallets SET credits = opaque_once(id)::int',
	'WITH changed AS (UPDATE wallets SET credits = 1 WHERE opaque_once(id)) SELECT',
	$has_merge ? map { "MERGE INTO wallets USING (SELECT) v ON true WHEN MATCHED AND $_ THEN UPDATE SET credits = 1" }
	  $new_event, 'opaque_once(id)' : ())
{
	is((run_beside_writer(make_trial($statement, 'SELECT')))[0], 'failed 40001', $statement);
	like((run_alone(make_trial($statement, 'SELECT')))[0], qr/^(e0 .*): \1$/, '... and its retry');
}

# Here the function loads the library in the middle of the statement.
for my $statement (
	'UPDATE wallets SET credits = 1 WHERE opaque_once(id)',
	'DELETE FROM wallets w USING events e WHERE e.id = w.id AND opaque_once(w.id)',
	'WITH changed AS (UPDATE wallets SET credits = 1 WHERE opaque_once(id) RETURNING id) TABLE changed',
	$has_merge ? 'MERGE INTO wallets USING (SELECT) v ON true WHEN MATCHED AND opaque_once(id) THEN DELETE' : ())
{
	my $new_session = $node->background_psql('postgres', on_error_stop => 0);

	contend_with_writer($new_session, "$statement;\n\\set state :SQLSTATE");
	is(scalar $new_session->query('\echo :state'), '40001', "a session's first statement detects a recheck: $statement");
	$new_session->quit;
}

is($node->safe_psql('postgres', "BEGIN; $_; SELECT sum(credits) FROM wallets; ROLLBACK"),
	3, "a session's first statement can repeat a key for another row: $_")
  for "UPDATE wallets SET credits = 1 WHERE opaque_once('k' || customer % 3)",
  "UPDATE wallets SET credits = opaque_once('k' || customer % 3)::int",
  "UPDATE wallets SET credits = 1 FROM customers c WHERE c.customer = wallets.customer AND opaque_once('k' || c.customer % 3)";

# What is harmless twice may be repeated.
my $fence = $node->safe_psql('postgres', "SELECT idem.acquire_lease('l', '1 hour')");
is((run_beside_writer(make_trial(
	"UPDATE wallets SET touched = 2 WHERE idem.check_lease('l', $fence) AND (idem.peek('s', id)).status IS NULL", 'SELECT')))[0],
	': ', 'peek and check_lease never raise 40001');

# A once() without a column does what "true" would do, and uses its key only if there was work.
for my $mode ([ alone => \&run_alone, $statement_count / 4 ], [ 'beside a writer' => \&run_beside_writer, $statement_count / 24 ])
{
	my ($name, $runner, $count) = @$mode;
	my @statements = grep { !/LIMIT|OFFSET 2|RETURNING id, CALL/ } map { make_statement('CALL') } 1 .. $count;
	my @settings = map { make_settings() } @statements;
	my @indexes = 0 .. $#statements;
	my @actual = $runner->(map { make_trial($statements[$_] =~ s/CALL/idem.once('s', 'one')/r, $settings[$_]) } @indexes);
	my @expected = map { s/^(?=: .)/one/r }
	  $runner->(map { make_trial($statements[$_] =~ s/CALL/bool(1)/r, $settings[$_]) } @indexes);

	is(join("\n", map { "$actual[$_]: $settings[$_]; $statements[$_]" } grep { $actual[$_] ne $expected[$_] } @indexes),
		'', "$name: one key guards a whole statement");
}

$_->quit for $session, $writer;
done_testing();

# The lost-update guard sees each kind of read, and only the rows and columns that were read.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemSession;
use IdemTest qw(start_node);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $STALE = '23I03';
my $OK = '00000';
my $node = start_node('main', conf => "autovacuum = off\nmax_worker_processes = 12");
my $version = $node->safe_psql('postgres', 'SHOW server_version_num');

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE cards (id int PRIMARY KEY, code int, balance int, note text) WITH (fillfactor = 50);
INSERT INTO cards SELECT n, n, 100, 'note ' || n FROM generate_series(1, 300) n;
CREATE INDEX cards_covering ON cards (code) INCLUDE (balance);
CREATE TABLE owners (card_id int, name text);
INSERT INTO owners VALUES (1, 'ann'), (2, 'bob');
CREATE VIEW card_view AS SELECT * FROM cards;
CREATE FUNCTION get_balance(int) RETURNS int LANGUAGE plpgsql STABLE PARALLEL SAFE
AS 'BEGIN RETURN (SELECT balance FROM cards WHERE id = $1); END';

CREATE TABLE parts (id int PRIMARY KEY, code int, balance int, note text) PARTITION BY RANGE (id);
CREATE TABLE parts_high PARTITION OF parts FOR VALUES FROM (100) TO (1000);
SELECT idem.add_lost_update_guard('cards'), idem.add_lost_update_guard('parts', '{balance}');
CREATE TABLE parts_low (note text, balance int, code int, id int NOT NULL);
ALTER TABLE parts ATTACH PARTITION parts_low FOR VALUES FROM (0) TO (100);
INSERT INTO parts TABLE cards;
CREATE ROLE clerk LOGIN;
GRANT ALL ON cards, parts_low TO clerk;
VACUUM ANALYZE;
SQL

my $session = IdemSession->new($node);
my $other = IdemSession->new($node);

# Runs the steps in one transaction, and returns the SQLSTATE of the last.  A reference to
# a string is committed by the other session.
sub run_steps
{
	my (@steps) = @_;
	my $last_step = pop @steps;

	$session->run('BEGIN');
	ref $_ ? $other->run($$_) : $session->run($_) for @steps;
	my $sqlstate = $session->get_sqlstate($last_step);
	$session->run('ROLLBACK');
	return $sqlstate;
}

sub make_change
{
	my ($table, $id) = @_;
	return \"UPDATE $table SET balance = balance + 1000 WHERE id = $id";
}

sub disable { my (@names) = @_; return join '', map { "SET LOCAL enable_$_ = off; " } @names }

my $READ = 'SELECT * FROM cards WHERE id = 1';
my $WRITE = 'UPDATE cards SET balance = 40 WHERE id = 1';
my $CHANGE = make_change('cards', 1);
my $NO_INDEX = disable(qw(indexscan bitmapscan indexonlyscan));
my $PARALLEL = $NO_INDEX . join '', map { "SET LOCAL $_; " } 'parallel_setup_cost = 0', 'parallel_tuple_cost = 0',
  'min_parallel_table_scan_size = 0', 'parallel_leader_participation = off';
my $JOIN = "FROM cards c JOIN owners o ON o.card_id = c.id WHERE o.name = 'ann'";

# [expected plan node, settings, a query that returns the balance of row 1 and not of row 2, table]
my @reads = (
	[ 'Seq Scan', $NO_INDEX, $READ ],
	[ 'Index Scan', disable(qw(seqscan bitmapscan)), $READ ],
	[ 'Index Only Scan', disable(qw(seqscan bitmapscan)), 'SELECT balance FROM cards WHERE code = 1' ],
	[ 'Bitmap Heap Scan', disable(qw(seqscan indexscan)), $READ ],
	[ 'Sample Scan', '', 'SELECT balance FROM cards TABLESAMPLE SYSTEM (100) WHERE id = 1' ],
	[ 'Tid Scan', '', 'SELECT balance FROM cards WHERE ctid = (SELECT ctid FROM cards WHERE id = 1)' ],
	[ 'Parallel Seq Scan', $PARALLEL, $READ ],
	[ 'Parallel Seq Scan', $PARALLEL, 'SELECT get_balance(id) FROM cards WHERE code = 1' ],
	[ 'Hash Join', $NO_INDEX . disable(qw(nestloop mergejoin)), "SELECT c.* $JOIN" ],
	[ 'Hash Join', $NO_INDEX . disable(qw(nestloop mergejoin)), "SELECT json_agg(c.balance) $JOIN" ],
	[ 'Hash Right Join', $NO_INDEX . disable(qw(nestloop mergejoin)),
		"SELECT c.balance FROM owners o LEFT JOIN cards c ON o.card_id = c.id WHERE o.name = 'ann'" ],
	[ 'Merge Join', disable(qw(nestloop hashjoin)), "SELECT c.id, c.balance $JOIN" ],
	[ 'Nested Loop', $NO_INDEX . disable(qw(hashjoin mergejoin)), "SELECT c.id, c.balance $JOIN" ],
	[ 'Sort', $NO_INDEX, 'SELECT * FROM cards ORDER BY code LIMIT 1' ],
	[ 'Limit', disable('sort'), 'SELECT * FROM cards WHERE id <= 2 ORDER BY id DESC OFFSET 1' ],
	[ 'SubPlan', '', "SELECT (SELECT balance FROM cards WHERE id = card_id) FROM owners WHERE name = 'ann'" ],
	[ 'CTE Scan', '', "WITH card AS MATERIALIZED ($READ) TABLE card" ],
	[ 'CTE Scan', '',
		"WITH a AS MATERIALIZED ($READ), b AS MATERIALIZED (SELECT balance FROM a) SELECT to_jsonb(b) FROM b" ],
	[ 'InitPlan', '', 'SELECT ARRAY(SELECT balance FROM cards WHERE id = 1)' ],
	[ 'Recursive Union', '', 'WITH RECURSIVE r (n, balance) AS (SELECT 0, 0 UNION ALL SELECT n + 1, '
		. '(SELECT balance FROM cards WHERE id = 1) FROM r WHERE n = 0) TABLE r' ],
	[ 'Scan', '', 'SELECT to_jsonb(c) FROM cards c WHERE id = 1' ],
	[ 'Aggregate', '', 'SELECT array_agg(balance ORDER BY code) FROM cards WHERE id = 1' ],
	[ 'Scan', '', 'SELECT balance FROM card_view WHERE id = 1' ],
	[ 'Result', '', 'SELECT get_balance(1) FROM (VALUES (1)) v' ],
	[ 'Append', '', 'SELECT * FROM parts WHERE code = 1', 'parts' ],
	[ 'parts_low', '', 'SELECT * FROM parts_low WHERE code = 1', 'parts' ],
);

for my $entry (@reads)
{
	my ($plan_node, $settings, $query, $table) = @$entry;
	my $read = "$settings$query";
	$table //= 'cards';
	my ($write_1, $write_2) = map { "UPDATE $table SET balance = 40 WHERE id = $_" } 1, 2;

	$other->run("UPDATE $table SET balance = id WHERE id <= 2; VACUUM $table");
	like($session->run("BEGIN; ${settings}EXPLAIN $query; ROLLBACK"), qr/$plan_node/, "$plan_node: $query");
	is( join(' ',
			run_steps($read, make_change($table, 1), $write_1),
			run_steps("SELECT * FROM $table", make_change($table, 1), $read, $write_1),
			run_steps($read, make_change($table, 2), $write_2),
			run_steps("SELECT * FROM $table", make_change($table, 2), $read, $write_2)),
		"$STALE $OK $OK $STALE",
		'... is a read of the row that it returns, and of no other');
}

my $SUM = 'SELECT sum(balance) FROM cards';
my $ROLLBACK = 'ROLLBACK TO s';
my $MERGE = 'MERGE INTO cards c USING (VALUES (1, 40)) v (id, balance) ON c.id = v.id WHEN MATCHED';
my @cases = (
	[ $STALE, 'a cursor', "DECLARE c CURSOR FOR $READ", $CHANGE, 'FETCH c',
		'UPDATE cards SET balance = 40 WHERE id = 1' ],
	[ $OK, 'a row that a cursor has not fetched', disable('sort') . 'DECLARE c CURSOR FOR TABLE cards ORDER BY id',
		'FETCH c', make_change('cards', 2), 'UPDATE cards SET balance = 40 WHERE id = 2' ],
	[ $STALE, 'COPY of a table', 'COPY cards TO STDOUT', $CHANGE, $WRITE ],
	[ $OK, 'COPY of other columns', 'COPY cards (note) TO STDOUT', $CHANGE, $WRITE ],
	[ $STALE, 'COPY of a query', "COPY ($READ) TO STDOUT", $CHANGE, $WRITE ],
	[ $STALE, 'a write in a function', $READ, $CHANGE, "DO \$\$ BEGIN $WRITE; END \$\$" ],
	[ $STALE, 'a write in a WITH query', $READ, $CHANGE, "WITH w AS ($WRITE) SELECT 1" ],
	[ $STALE, 'a write through a view', $READ, $CHANGE, 'UPDATE card_view SET balance = 40 WHERE id = 1' ],
	[ $STALE, 'a write with a join', $READ, $CHANGE,
		$NO_INDEX . 'UPDATE cards SET balance = card_id FROM owners WHERE card_id = id' ],
	[ $STALE, 'RETURNING in the stale write', $READ, $CHANGE, "$WRITE RETURNING balance" ],
	[ $STALE, 'a pruned version', $READ, $CHANGE, \'VACUUM cards', $WRITE ],
	[ $STALE, 'a NULL', $READ, \'UPDATE cards SET balance = NULL WHERE id = 1', $WRITE ],
	[ $STALE, 'a row that was replaced', $READ,
		\'DELETE FROM cards WHERE id = 1; INSERT INTO cards VALUES (1, 1, 0)', $WRITE ],
	[ $OK, 'a value that was changed back', $READ, $CHANGE, \'UPDATE cards SET balance = 0 WHERE id = 1', $WRITE ],

	[ $OK, 'a column that a join does not use', $NO_INDEX . "SELECT c.note $JOIN", $CHANGE, $WRITE ],
	[ $OK, 'a column of a view that is not selected', 'SELECT max(note) FROM card_view', $CHANGE, $WRITE ],
	[ $OK, 'an unguarded column', 'SELECT * FROM parts', \"UPDATE parts SET note = 'b' WHERE id = 1",
		"UPDATE parts SET note = 'a' WHERE id = 1" ],
	[ $STALE, 'a condition is a read', 'SELECT 1 FROM cards WHERE id = 1 AND balance >= 0', $CHANGE, $WRITE ],
	[ $STALE, 'a condition does not replace a returned value', $READ, $CHANGE,
		'SELECT count(*) FROM cards WHERE balance >= 0', $WRITE ],
	[ $STALE, 'nor does a lock alone', $READ, $CHANGE, 'SELECT 1 FROM cards WHERE id = 1 FOR UPDATE', $WRITE ],
	[ $STALE, 'nor a copy into another table', $READ, $CHANGE,
		'INSERT INTO owners SELECT balance FROM cards WHERE id = 1', $WRITE ],
	[ $STALE, 'nor an expression in a join that discards the row', $READ, $CHANGE,
		$NO_INDEX . "SELECT c.balance + 1 FROM cards c JOIN owners o ON o.card_id = c.id WHERE o.name = 'bob'",
		$WRITE ],
	(map { [ $STALE, "nor $_", $READ, $CHANGE, $_, $WRITE ] }
		'SELECT c.id FROM cards c LEFT JOIN owners o ON o.card_id = c.balance',
		'SELECT id FROM cards ORDER BY balance',
		$PARALLEL . 'SELECT id FROM cards ORDER BY balance',
		'SELECT count(*) FROM cards GROUP BY balance',
		'SELECT sum(balance) FROM cards',
		$PARALLEL . 'SELECT max(balance) FROM cards',
		'SELECT id, sum(balance) OVER () FROM cards',
		'SELECT array_agg(id ORDER BY balance) FROM cards',
		'SELECT array_agg(balance) FILTER (WHERE id = 2) FROM cards',
		'SELECT id, balance, count(*) FROM cards GROUP BY id ORDER BY id DESC LIMIT 1',
		'SELECT json_agg(balance) FROM cards GROUP BY id HAVING count(*) > 1',
		'SELECT balance > 0, CASE WHEN balance IS NULL THEN 1 END FROM cards',
		'SELECT (SELECT name FROM owners WHERE card_id = balance) FROM cards',
		'SELECT balance FROM cards EXCEPT SELECT balance FROM cards',
		$PARALLEL . 'SELECT DISTINCT ON (id / 1000) id / 1000, id, balance FROM cards ORDER BY 1, id DESC',
		"EXPLAIN ANALYZE $READ",
		"CREATE TABLE copied AS $READ",
		'UPDATE cards SET note = (SELECT balance FROM cards WHERE id = 1) WHERE id = 2',
		"DECLARE c CURSOR FOR $READ; MOVE c",
		"UPDATE cards SET note = 'a' WHERE id = 1 RETURNING balance > 0",
		"WITH w AS (UPDATE cards SET note = 'a' WHERE id = 1 RETURNING *) SELECT count(*) FROM w",
		'SELECT * FROM owners WHERE card_id NOT IN (SELECT balance FROM cards)',
		'SELECT * FROM owners WHERE card_id < (SELECT balance FROM cards WHERE id = 1)',
		'WITH m AS MATERIALIZED (TABLE cards) SELECT * FROM m WHERE id = 2',
		'WITH m AS MATERIALIZED (TABLE cards) SELECT id FROM m',
		'INSERT INTO owners SELECT balance FROM cards WHERE id = 1 RETURNING name'),
	[ $STALE, 'nor a discarded row that has the same value as a returned one', $READ,
		\'UPDATE cards SET balance = (SELECT balance + 1000 FROM cards WHERE id = 1) WHERE id <= 2',
		'SELECT balance FROM cards WHERE id <= 2 ORDER BY -id LIMIT 1', $WRITE ],
	[ $STALE, 'an aggregate is a read', $SUM, $CHANGE, $WRITE ],
	[ $STALE, '... that another query does not replace', $SUM, $CHANGE, 'SELECT min(balance) FROM cards', $WRITE ],
	[ $OK, '... but the same query does', $SUM, $CHANGE, $SUM, $WRITE ],
	[ $STALE, '... unless it has parameters',
		'PREPARE total (int) AS SELECT sum(balance) FILTER (WHERE id = $1) FROM cards', 'EXECUTE total(1)',
		$CHANGE, 'EXECUTE total(2)', $WRITE ],
	[ $STALE, 'nor a locked row that OFFSET discards', $READ, $CHANGE,
		'SELECT * FROM cards WHERE id <= 2 ORDER BY id OFFSET 1 FOR UPDATE', $WRITE ],
	(map { [ $OK, "a locked row is read by $_", $READ, $CHANGE, $_, $WRITE ] }
		'SELECT * FROM cards ORDER BY id LIMIT 1 FOR UPDATE',
		'SELECT * FROM cards WHERE id <= 2 ORDER BY id DESC OFFSET 1 FOR UPDATE',
		"WITH card AS ($READ FOR UPDATE) TABLE card"),
	[ $OK, 'RETURNING is a read', $READ, $CHANGE, "UPDATE cards SET note = 'a' WHERE id = 1 RETURNING *", $WRITE ],
	[ $OK, 'an UPDATE whose subquery compares the column', $READ, $CHANGE,
		'UPDATE cards SET balance = 40 WHERE id = (SELECT id FROM cards WHERE id = 1 AND balance > 0)' ],
	[ $STALE, 'a function that the UPDATE calls does not replace the read', $READ, $CHANGE,
		'UPDATE cards SET balance = 40, note = get_balance(id) WHERE id = 1' ],
	[ $OK, 'an upsert that reads', $READ, $CHANGE,
		'INSERT INTO cards VALUES (1) ON CONFLICT (id) DO UPDATE SET balance = cards.balance + 1' ],
	[ $OK, 'a row that the transaction replaced', $READ, 'DELETE FROM cards WHERE id = 1',
		'INSERT INTO cards VALUES (1, 1, 7)', $WRITE ],
	[ $STALE, 'a key that the transaction changed', $READ, $CHANGE, 'UPDATE cards SET id = 0 WHERE id = 1',
		'UPDATE cards SET balance = 40 WHERE id = 0' ],
	[ $STALE, 'a move to another partition', 'SELECT * FROM parts', make_change('parts', 1),
		'UPDATE parts SET balance = 40, id = 999 WHERE id = 1' ],
	[ $OK, 'an increment of a partition', 'SELECT * FROM parts', make_change('parts', 1),
		'UPDATE parts SET balance = balance + 1' ],
	[ $STALE, 'an upsert of a partition', 'SELECT * FROM parts', make_change('parts', 1),
		'INSERT INTO parts VALUES (1) ON CONFLICT (id) DO UPDATE SET balance = parts.code' ],

	[ $STALE, 'a read in a savepoint that was rolled back', 'SAVEPOINT s', $READ, $ROLLBACK, $CHANGE, $WRITE ],
	[ $STALE, 'a write that was rolled back', $READ, 'SAVEPOINT s', $WRITE, $ROLLBACK, $CHANGE, $WRITE ],
	[ $OK, 'a read of a write that was rolled back', 'SAVEPOINT s', $WRITE, $READ, $ROLLBACK, $WRITE ],
	[ $STALE, 'UPDATE RETURNING that was rolled back', 'SAVEPOINT s',
		"UPDATE cards SET note = 'a' WHERE id = 1 RETURNING balance", $ROLLBACK, $CHANGE, $WRITE ],
	[ $STALE, 'DELETE RETURNING that was rolled back', 'SAVEPOINT s',
		'DELETE FROM cards WHERE id = 1 RETURNING balance', $ROLLBACK, $CHANGE, $WRITE ],
	[ $STALE, 'RETURNING of a rejected write', $READ,
		\"UPDATE cards SET balance = balance + 1, code = code + 1000 WHERE id = 1",
		'DO $$ DECLARE card cards; BEGIN UPDATE cards SET code = 1 WHERE id = 1 RETURNING * INTO card; '
		  . 'EXCEPTION WHEN SQLSTATE \'23I03\' THEN END $$', $WRITE ],
	[ $OK, 'a write of the code, which restores it', \'UPDATE cards SET code = 1 WHERE id = 1', $WRITE ],
	[ '40001', 'REPEATABLE READ', 'SET TRANSACTION ISOLATION LEVEL REPEATABLE READ', $READ, $CHANGE, $WRITE ],
	$version < 150000 ? () : (
		[ $STALE, 'MERGE', $READ, $CHANGE, "$MERGE THEN UPDATE SET balance = v.balance" ],
		[ $OK, 'MERGE that increments', $READ, $CHANGE, "$MERGE THEN UPDATE SET balance = c.balance + 1" ],
		[ $OK, 'MERGE that compares', $READ, $CHANGE, "$MERGE AND c.balance > 0 THEN UPDATE SET balance = 1" ]),
	$version < 190000 ? () : ([ $STALE, 'ON CONFLICT DO SELECT',
		'INSERT INTO cards VALUES (1) ON CONFLICT (id) DO SELECT RETURNING balance', $CHANGE, $WRITE ]),
);
for my $case (@cases)
{
	my ($expected, $name, @steps) = @$case;
	is(run_steps(@steps), $expected, $name) or diag($session->get_messages);
}

$session->run($READ);
is(run_steps($CHANGE, $WRITE), $OK, 'a read in an earlier transaction does not count');
is($session->run("BEGIN; $READ \\g /dev/null\nSELECT pg_backend_pid()") . '|', $other->run(
		"SELECT pid, backend_xmin FROM pg_stat_activity WHERE state = 'idle in transaction'"),
	'a read holds no snapshot');
$session->run("PREPARE TRANSACTION 'reader'; ROLLBACK PREPARED 'reader'");
is(run_steps($CHANGE, $WRITE), $OK, 'nor does a read in a prepared transaction');

$other->run('CREATE INDEX cards_solvent ON cards (id) WHERE balance > -1');
my $IMPLIED = disable(qw(seqscan bitmapscan)) . 'SELECT id FROM cards WHERE id < 200 AND balance > -1';
$other->run('VACUUM FULL ANALYZE cards; VACUUM cards');
is(run_steps($IMPLIED, $CHANGE, $WRITE), $STALE, 'a condition that a partial index implies is a read');
$other->run('DROP INDEX cards_solvent');

# The row keeps its index entry, at the root of a HOT chain.
my $INDEX_ONLY = disable(qw(seqscan bitmapscan)) . 'SELECT balance FROM cards WHERE code = 1';
$other->run("UPDATE cards SET note = 'hot' WHERE id = 1");
is(run_steps($INDEX_ONLY, \'VACUUM cards', $INDEX_ONLY, $CHANGE, $WRITE), $STALE, 'an index-only scan of a HOT chain');

my $LARGE = "(SELECT string_agg(md5(n::text), '') FROM generate_series(1, 2000) n)";
my $WRITE_NOTE = "UPDATE cards SET note = 'a' WHERE id = 1";
$other->run("UPDATE cards SET note = $LARGE WHERE id = 1");
my $READ_NOTE = 'SELECT length(note) FROM cards WHERE id = 1';
is(run_steps($READ_NOTE, \"UPDATE cards SET note = $LARGE WHERE id = 1", $WRITE_NOTE),
	$OK, 'a toasted value that was written again');
is(run_steps($READ_NOTE, \"UPDATE cards SET note = note || '.' WHERE id = 1", $WRITE_NOTE),
	$STALE, 'a toasted value that was changed');

$other->run(<<'SQL');
UPDATE cards SET note = '' WHERE id = 1;
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN NEW.note := (SELECT sum(balance) FROM cards); RETURN NEW; END $$;
CREATE TRIGGER stamp BEFORE UPDATE ON cards FOR EACH ROW EXECUTE FUNCTION stamp()
SQL
is(run_steps($READ, $CHANGE, $WRITE), $STALE, 'a BEFORE trigger that reads the table hides no stale read');
is(run_steps($READ, $WRITE, $WRITE_NOTE), $OK, "a BEFORE trigger's change is the transaction's own");
is(run_steps('UPDATE cards SET balance = 40 WHERE id <= 3'), $OK, 'a trigger that reads the new rows');
$other->run('DROP TRIGGER stamp ON cards');

$other->run(<<'SQL');
CREATE FUNCTION touch_sibling() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN UPDATE cards SET note = 'touched' WHERE id = 3 - NEW.id; RETURN NULL; END $$;
CREATE TRIGGER touch AFTER UPDATE OF balance ON cards FOR EACH ROW
WHEN (NEW.balance = 40) EXECUTE FUNCTION touch_sibling();
CREATE FUNCTION set_balance(int) RETURNS int LANGUAGE sql
AS 'UPDATE cards SET balance = $1 WHERE id = 1 RETURNING balance'
SQL
my $WRITE_BOTH = disable(qw(seqscan bitmapscan)) . 'UPDATE cards SET balance = 40 WHERE id <= 2';
is(run_steps('TABLE cards', make_change('cards', 2), $WRITE_BOTH),
	$STALE, "a trigger that updates the statement's next row hides no stale read");
is(run_steps('TABLE cards', $WRITE_BOTH, $WRITE_BOTH), $OK, '... and causes no false stale_write');
$other->run('DROP TRIGGER touch ON cards');

# An insert into "commands" runs its SQL in a trigger.
$other->run(<<'SQL');
CREATE TABLE commands (sql text);
CREATE FUNCTION run_command() RETURNS trigger LANGUAGE plpgsql AS
$$ BEGIN EXECUTE NEW.sql; RETURN NULL; END $$;
CREATE TRIGGER run BEFORE INSERT ON commands FOR EACH ROW EXECUTE FUNCTION run_command()
SQL
my ($TRIGGER_READ, $TRIGGER_WRITE) = map { "INSERT INTO commands VALUES ('$_')" } $READ, $WRITE;
is(run_steps($READ, $CHANGE, $TRIGGER_READ, $WRITE), $STALE, "a trigger's read does not replace the client's");
is(run_steps($READ, $CHANGE, $TRIGGER_READ, $TRIGGER_WRITE), $OK, "... but counts for a trigger's write");
is(run_steps($READ, $CHANGE, $TRIGGER_READ, $CHANGE, $TRIGGER_WRITE), $STALE, '... while it is current');
is(run_steps($READ, $TRIGGER_READ, $CHANGE, $READ, $TRIGGER_WRITE), $OK, "the client's read replaces a trigger's");
is(run_steps($TRIGGER_READ, $CHANGE, $TRIGGER_READ, $WRITE), $OK, "and so does another trigger's");
is(run_steps($TRIGGER_READ, $SUM, $CHANGE, $TRIGGER_READ, $WRITE), $STALE, '... unless the client has read too');
is(run_steps('COPY cards TO STDOUT', $CHANGE, $TRIGGER_READ, $WRITE), $STALE, '... even by table');

my $CATCH = 'DO $$ DECLARE n int; BEGIN n := set_balance(40); EXCEPTION WHEN SQLSTATE \'23I03\' THEN';
is(run_steps($READ, $CHANGE, "$CATCH SELECT balance INTO n FROM cards WHERE id = 1; $WRITE; END \$\$"),
	$OK, 'a read after a caught error of a SQL function replaces the stale one');

$other->run('ALTER TABLE cards ENABLE ROW LEVEL SECURITY; CREATE POLICY solvent ON cards USING (balance >= 0)');
is(run_steps('SET LOCAL ROLE clerk', $READ, $CHANGE, $WRITE), $STALE, "a policy's condition is not the UPDATE's");
is(run_steps('SET LOCAL ROLE clerk', $READ, $CHANGE, 'UPDATE cards SET balance = balance + 1'),
	$OK, 'an increment under row security');
$other->run('ALTER TABLE cards DISABLE ROW LEVEL SECURITY');

# The library is not preloaded, and clerk has no privileges on schema idem.
for my $table (qw(cards parts_low))
{
	$session->quit;
	$session = IdemSession->new($node);
	is( run_steps('SET LOCAL ROLE clerk', "SELECT balance FROM $table WHERE id = 1",
			make_change($table, 1), "UPDATE $table SET balance = 40 WHERE id = 1"),
		$STALE, "a session's first read, of $table");
}

# Past the limits of the read set.
$other->run(<<'SQL');
CREATE TABLE large (id int PRIMARY KEY, balance int, note text);
INSERT INTO large SELECT n, n FROM generate_series(1, 240000) n;
SELECT idem.add_lost_update_guard('large');
ANALYZE large
SQL
my $SCAN = 'SELECT sum(balance) FROM large';
my $BATCHES = 'DO $$ BEGIN FOR n IN 0 .. 23 LOOP '
  . 'PERFORM sum(balance) FROM large WHERE id BETWEEN n * 10000 + 1 AND n * 10000 + 10000; END LOOP; END $$';
my $LAST_ROW = 'WHERE id = 240000';
my $WRITE_LAST = "UPDATE large SET balance = 40 $LAST_ROW";
my $CHANGE_LAST = make_change('large', 240000);
my $SERIAL = 'SET LOCAL max_parallel_workers_per_gather = 0; ';
my %large_reads = (
	'a large scan' => $SERIAL . $SCAN,
	'a large parallel scan' => $PARALLEL . $SCAN,
	'more rows than parallel workers can send' => "$PARALLEL$SCAN WHERE id > 220000",
	'a large sort' => $SERIAL . $NO_INDEX . 'SELECT * FROM large ORDER BY id DESC LIMIT 1',
	'many statements' => $BATCHES);

for my $name (sort keys %large_reads)
{
	my $read = $large_reads{$name};

	is(run_steps($read, $CHANGE_LAST, $WRITE_LAST), $STALE, "$name: a lost update is still detected");
	is(run_steps($read, \"UPDATE large SET note = random() $LAST_ROW", $WRITE_LAST), $OK, '... but no other change');
}
is(run_steps($SERIAL . $SCAN, $CHANGE_LAST, "SELECT balance FROM large $LAST_ROW", $WRITE_LAST),
	$OK, 'a read of one row after a large scan is exact');
is(run_steps($SERIAL . $SCAN, $CHANGE_LAST, "UPDATE large SET note = 'a' $LAST_ROW", $WRITE_LAST),
	$STALE, 'a write of another column does not hide the change');
is(run_steps($BATCHES, $CHANGE_LAST, "UPDATE large SET note = 'a' $LAST_ROW"),
	$STALE, '... and is rejected if the read set is too full to record that');
# Runs a pgbench script, and changes the last row while it waits for lock 1.  Returns its errors.
sub run_script_during_change
{
	my ($script) = @_;
	my $path = PostgreSQL::Test::Utils::tempdir() . '/script.sql';
	my $errors = '';

	append_to_file($path, $script);
	$other->run('SELECT pg_advisory_lock(1)');
	my $pgbench = IPC::Run::start([ qw(pgbench -n -t 1 -M extended -f), $path, $node->connstr('postgres') ],
		'>', \my $output, '2>', \$errors);
	$node->poll_query_until('postgres', 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted')
	  or die 'pgbench did not wait';
	$other->run("$$CHANGE_LAST; SELECT pg_advisory_unlock(1)");
	$pgbench->finish;
	return $errors;
}

# A query in autocommit has a small budget, unless it calls a function that could write.
my $WAIT = 'SELECT pg_advisory_xact_lock(1)';
my $FIRST_ROWS = 'FROM large WHERE id <= 1000';
$other->run("CREATE FUNCTION wait_and_write() RETURNS void LANGUAGE sql AS '$WAIT; $WRITE_LAST'");
like(run_script_during_change("\\startpipeline\nSELECT * FROM large WHERE id > 239000 ORDER BY id;\n$WAIT;\n$WRITE_LAST;\n\\endpipeline\n"),
	qr/stale_write/, 'a lost update in a pipeline is detected');
is(run_script_during_change("SELECT sum(balance), wait_and_write() $FIRST_ROWS"),
	'', 'a query in autocommit that calls a function is tracked by row');
is(run_steps("SELECT * $FIRST_ROWS", $CHANGE_LAST, $WRITE_LAST), $OK, 'and so is one in a transaction block');

cmp_ok($session->run("BEGIN; $BATCHES; SELECT sum(total_bytes) FROM pg_backend_memory_contexts "
		  . "WHERE name = 'TopTransactionContext'; COMMIT"), '<', 25e6, 'the read set is bounded');

$_->quit for $session, $other;
done_testing();

# A Citus coordinator and two workers, with duplicates arriving at different nodes.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemCitus qw(citus_settings);
use IdemTest qw(start_node);
use IPC::Run;
use List::Util qw(sum);
use PostgreSQL::Test::Utils;
use Test::More;

my $settings = citus_settings();

# The direct route is on, because leaving it in time is part of the test.
sub start_citus
{
	my ($name) = @_;
	my $node = start_node($name, conf => $settings . <<~'CONF');
		shared_preload_libraries = 'citus, idem'
		wal_level = logical
		wal_writer_delay = 10s
		statement_timeout = 60s
		autovacuum = off
		citus.enable_unsafe_triggers = on
		idem.direct_access = on
		idem.testing = on
		CONF
	$node->safe_psql('postgres', 'DROP EXTENSION idem; DROP SCHEMA idem; CREATE EXTENSION citus');
	return $node;
}

my @nodes = map { start_citus($_) } qw(coordinator worker1 worker2);
my ($coordinator, @workers) = @nodes;

sub admin
{
	my ($sql, $node) = @_;
	return ($node // $coordinator)->safe_psql('postgres', $sql);
}

sub query
{
	my ($node, $sql) = @_;
	return $node->safe_psql('postgres', $sql, extra_params => [ '-U', 'app' ]);
}

# The SQLSTATE and message with which the SQL fails.
sub error_of
{
	my ($node, $sql, $role) = @_;
	my (undef, undef, $error) = $node->psql('postgres', "\\set VERBOSITY verbose\n$sql",
		extra_params => [ $role && $role eq 'superuser' ? () : ('-U', $role // 'app') ]);
	return $error =~ /ERROR:\s+(.*)/ ? $1 : 'no error';
}

sub session
{
	my ($node) = @_;
	return $node->background_psql('postgres', extra_params => [ '-U', 'app' ]);
}

# Runs the SQL on each node in turn.
sub on_each
{
	my ($sql) = @_;
	return join ' ', map { query($_, $sql) } @nodes;
}

sub await_lock_wait
{
	$coordinator->poll_query_until('postgres', <<~'SQL') or die 'nobody waits';
		SELECT bool_or(result::boolean) FROM run_command_on_all_nodes('SELECT bool_or(NOT granted) FROM pg_locks')
		SQL
	return;
}

# One node runs FIRST and stays open, another runs SECOND, which must wait.  Gives SECOND's value.
sub race
{
	my ($one, $first, $other, $second, $end) = @_;
	my ($winner, $twin) = (session($one), session($other));

	$winner->query_safe("BEGIN; $first");
	$twin->query_until(qr/started/, "BEGIN;\n\\echo started\nSELECT ($second) AS answer \\gset\n");
	await_lock_wait();
	$winner->query_safe($end // 'COMMIT');
	my $answer = $twin->query_safe('\echo :answer');
	$_->quit for $winner, $twin;
	return $answer;
}

#
# distribute()
#

admin('CREATE EXTENSION idem', $coordinator);
admin("SELECT citus_set_coordinator_host('127.0.0.1', " . $coordinator->port . ')');
admin("SELECT citus_add_node('127.0.0.1', " . $_->port . ')') for @workers;
admin(<<~'SQL');
	CREATE ROLE app LOGIN;
	GRANT CREATE ON SCHEMA public TO app;
	SELECT idem.grant_access('app'), idem.grant_access('app', '{inspect}');
	SQL

my $veteran = session($coordinator);
my $use_everything = <<~'SQL';
	BEGIN;
	SELECT (idem.claim('old', 'N', 'r')).outcome, idem.complete('old', 'N', 'kept'), idem.once('old', 'N');
	SELECT idem.open_account('old', 'bank', 'USD', NULL), idem.open_account('old', 'a', 'USD');
	SELECT idem.transfer('old', 'N', 'bank', 'a', 5), idem.acquire_lease('old N', '1 hour');
	SELECT idem.rate_limit('old', 'N', 1, '1 hour'), idem.issue_token('old', 'N');
	SELECT idem.enqueue('old', 'N', '1', lane => 'l');
	COMMIT;
	SQL
$veteran->query_safe($use_everything =~ s/\bN\b/before/gr);

like(error_of($coordinator, 'SELECT idem.distribute()'), qr/^42501/, 'grant_access does not include distribute');
like(error_of($workers[0], 'SELECT idem.distribute()', 'superuser'), qr/^55000.*on a worker/, 'it runs on the coordinator');
like(error_of($workers[0], $_, 'superuser'), qr/^55000: table idem.\w+ is not distributed/, "until then a worker refuses $_")
  for "SELECT idem.peek('old', 'before')", "BEGIN; SELECT idem.once('old', 'before')", "SELECT idem.issue_token('a', 'b')",
  "SELECT idem.transfer('old', 'before', 'bank', 'a', 5)", 'TABLE idem.balances', 'SELECT idem.verify()';
admin("INSERT INTO idem.once_store VALUES ('stray', 'k', 'infinity')", $workers[0]);
like(error_of($coordinator, 'SELECT idem.distribute()', 'superuser'),
	qr/^55000: cannot distribute idem.once_store/, "it does not hide a worker's own rows");
like(error_of($workers[0], 'SET idem.allow_drop = on; TABLE idem.once_store', 'superuser'), qr/^55000/,
	'idem.allow_drop does not disable the placement check');
admin('SET idem.check_placement = off; DELETE FROM idem.once_store', $workers[0]);

# An open claim has no row yet, so only waiting for it keeps a twin on a worker out.
$veteran->query_safe("BEGIN; SELECT idem.claim('old', 'open', 'r')");
my $operator = $coordinator->background_psql('postgres');
$operator->query_until(qr/started/, "\\echo started\nSELECT idem.distribute() AS changed \\gset\n");
await_lock_wait();
$veteran->query_safe("SELECT idem.complete('old', 'open', 'kept'); COMMIT");
is($operator->query_safe('\echo :changed'), 't', 'distribute waits for an open claim');
$operator->quit;
is(admin('SELECT idem.distribute()'), 'f', 'and can be repeated');
is(admin("SELECT string_agg(tbl::text, ' ' ORDER BY tbl::text) FROM idem._tables WHERE NOT idem._is_distributed(tbl)"),
	'idem.exclusion_store idem.state_change_store', 'only the tables of guards stay on each node');

$veteran->query_safe($use_everything =~ s/\bN\b/after/gr);
$veteran->quit;
for my $key (qw(before after))
{
	is(query($workers[1], <<~"SQL"), 'kept|f|replay|t|f|replay|1', "a worker finds what a session wrote $key");
		BEGIN;
		SELECT (idem.claim('old', '$key', 'r')).response, idem.once('old', '$key'),
		       (idem.transfer('old', '$key', 'bank', 'a', 5)).outcome, idem.acquire_lease('old $key', '1 s') IS NULL,
		       (idem.rate_limit('old', '$key', 1, '1 hour')).allowed, (idem.enqueue('old', '$key', '1')).outcome,
		       idem.revoke_tokens('old', '$key');
		SQL
}
is(on_each("SELECT response FROM idem.peek('old', 'open')"), 'kept kept kept', 'the open claim was kept');

is(query($coordinator, <<~'SQL') =~ s/\s//gr, '0', "a user's next tables get groups of their own");
	CREATE TABLE charges (key text);
	CREATE TABLE blobs (key bytea);
	SELECT create_distributed_table('charges', 'key');
	SELECT create_distributed_table('blobs', 'key');
	SELECT count(*) FROM pg_dist_partition a JOIN pg_dist_partition b USING (colocationid)
	WHERE a.logicalrelid IN ('charges'::regclass, 'blobs'::regclass) AND b.logicalrelid <> a.logicalrelid;
	SQL

#
# Keys.  Over these pairs, the row is on the owner's node, the twin's, and neither.
#

for my $pair ([ 0, 1 ], [ 1, 2 ], [ 2, 1 ], [ 1, 0 ])
{
	my ($one, $other) = @nodes[@$pair];
	my $key = "'s', '@$pair'";
	my $owner = session($one);

	$owner->query_safe("BEGIN; SELECT idem.claim($key, 'r')");
	is(query($other, "BEGIN; SELECT outcome FROM idem.claim($key, 'r'); SELECT idem.once($key)"),
		"in_progress\nt", "nodes @$pair: a twin does not wait, and can go on");
	is(query($other, <<~"SQL"), 'in_progress|t', 'or waits as long as it is told to');
		SELECT outcome, clock_timestamp() - now() >= '500 ms' FROM idem.claim($key, 'r', wait => '500 ms')
		SQL
	$owner->quit;

	my $work = "SELECT idem.claim($key, 'r'); SELECT idem.complete($key, 'paid')";
	my $twin = "SELECT outcome FROM idem.claim($key, 'r', wait => '1 minute')";
	is(race($one, $work, $other, $twin, 'ROLLBACK'), 'new', 'a waiter gets the key after a rollback');
	is(race($one, $work, $other, $twin), 'replay', 'and the response after a commit');
	is(race($one, "SELECT idem.once($key)", $other, "idem.once($key)"), 'f', 'once is true once');
}

is(on_each("SELECT outcome FROM idem.claim('s', '0 1', 'another')"), 'mismatch mismatch mismatch', 'another request');
like(error_of($_, "SELECT idem.claim('s', 'unfinished', 'r')"), qr/^23I12/, 'an open claim cannot commit') for @nodes;
is(on_each("SELECT outcome FROM idem.peek('s', 'unfinished')"), 'unknown unknown unknown', 'and leaves nothing');

is(admin(<<~'SQL') =~ s/\s*\(.*\)\s*//r, '0', "a timed wait leaves the other node's lock_timeout as it was");
	CREATE FUNCTION lock_timeout(text) RETURNS text VOLATILE LANGUAGE plpgsql AS
	    $$ BEGIN RETURN current_setting('lock_timeout'); END $$;
	BEGIN;
	SELECT idem.claim('s', 'timeout', 'r');
	SELECT lock_timeout(key) FROM idem.key_store WHERE scope = 's' AND key = 'timeout';
	SQL

is(on_each(q{SELECT outcome FROM idem.run('s', 'run', 'INSERT INTO charges VALUES ($1)', '["run"]')}),
	'new replay replay', 'run');
is(query($coordinator, "SELECT count(*) FROM charges WHERE key = 'run'"), 1, 'did its work once');

query($coordinator, "SELECT idem.claim('doubt ' || n, 'k', 'r', lease => '1 us') FROM generate_series(1, 6) n");
is(on_each('SELECT count(*) FROM idem.in_doubt'), '6 6 6', 'keys in doubt, in several shards');
my $rescuer = session($workers[0]);
is($rescuer->query_safe("BEGIN; SELECT count(*) FROM idem.recover(NULL, NULL, '', max_count => 4)"), 4, 'recover takes some');
is(query($workers[1], "SELECT count(*) FROM idem.recover(NULL, NULL, '', max_count => 6)"), 2, 'and another node only the rest');
$rescuer->query_safe('COMMIT');
$rescuer->quit;

# Left to itself, Citus would commit a trigger's call at once.
query($coordinator, <<~'SQL');
	CREATE TABLE plain (event text);
	CREATE FUNCTION fail_late() RETURNS trigger LANGUAGE plpgsql AS
	    $$ BEGIN IF idem.once('trigger', NEW.event) THEN RAISE 'first'; END IF; RETURN NULL; END $$;
	CREATE TRIGGER late AFTER INSERT ON plain FOR EACH ROW WHEN (NEW.event = 'late') EXECUTE FUNCTION fail_late();
	SQL
like(error_of($coordinator, "INSERT INTO plain VALUES ('late')"), qr/first/, 'a call in an AFTER trigger rolls back')
  for 1, 2;

# A timed wait starts with a savepoint, which Citus repeats on the workers.  Here they are slow to answer.
my ($gate, $canceled) = (session($coordinator), session($coordinator));
my $canceled_pid = $canceled->query_safe('SELECT pg_backend_pid()');
$gate->query_safe("BEGIN; SELECT idem.lock('held'), pg_advisory_lock(1)");
$canceled->query_until(qr/started/, <<~'SQL');
	\echo started
	DO $$
	BEGIN
	    PERFORM idem.once('cancel ' || n, 'k') FROM generate_series(1, 20) n;
	    PERFORM pg_advisory_lock(1);
	    PERFORM idem.lock('held', '1 minute');
	EXCEPTION WHEN query_canceled THEN
	    PERFORM set_config('test.caught', 'yes', false);
	END $$;
	SQL
await_lock_wait();
my @slow = map { split ' ', admin("SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction'", $_) } @workers;
kill 'STOP', @slow or die 'no worker is in the transaction';
$gate->query_safe('SELECT pg_advisory_unlock(1)');
$coordinator->poll_query_until('postgres', "SELECT wait_event_type <> 'Lock' FROM pg_stat_activity WHERE pid = $canceled_pid")
  or die 'it does not wait for a worker';
admin("SELECT pg_cancel_backend($canceled_pid), pg_sleep(0.2)");
kill 'CONT', @slow;
is($canceled->query_safe('SHOW test.caught'), 'yes', 'a cancel at that moment is an ordinary error');
$_->quit for $gate, $canceled;

for my $level ('REPEATABLE READ', 'SERIALIZABLE')
{
	like(error_of($_, "BEGIN ISOLATION LEVEL $level; SELECT idem.check_lease('old after', 1)"),
		qr/^25000.*READ COMMITTED/, "$level is refused") for @nodes;
}

#
# Commit
#

is(query($coordinator, <<~'SQL'), "t\nt", 'a key and the work in a plain table commit in two phases');
	BEGIN; SELECT idem.once('s', 'plain'); INSERT INTO plain VALUES ('work'); COMMIT;
	SELECT EXISTS (SELECT FROM pg_dist_transaction t, plain WHERE t.xmin = plain.xmin)
	SQL

admin('ALTER SYSTEM SET synchronous_commit = off', $_) for @nodes;
$_->restart for @nodes;
query($coordinator, "SELECT idem.enqueue('flush', 'k', '1'), idem.acquire_lease('flush', '1 hour')");
is(query($coordinator, "SELECT key FROM idem.dequeue('flush', '1 hour')"), 'k', 'a message is delivered');
$_->stop('immediate') for @nodes;
$_->start for @nodes;
is(query($coordinator, "SELECT state, idem.acquire_lease('flush', '1 s') IS NULL FROM idem.result('flush', 'k')"),
	'running|t', 'what guards an outside call survives a crash of every node, without synchronous_commit');
admin('ALTER SYSTEM RESET synchronous_commit; SELECT pg_reload_conf()', $_) for @nodes;

#
# Money, leases, limits, tokens and the queue
#

query($coordinator, "SELECT idem.open_account('b', 'bank', 'USD', NULL), idem.open_account('b', 'a', 'USD')");
my $deposit = "SELECT outcome FROM idem.transfer('b', 'in', 'bank', 'a', 100)";
is(race($workers[0], $deposit, $workers[1], $deposit), 'replay', 'a transfer happens once');
my $spend = "SELECT outcome FROM idem.transfer('b', '%s', 'a', 'bank', 60, must_succeed => false)";
is(race($workers[1], sprintf($spend, 'x'), $coordinator, sprintf($spend, 'y')), 'insufficient_funds', 'money is spent once');
is(on_each("SELECT outcome FROM idem.hold('b', 'h', 'a', 'bank', 30, '1 hour')"), 'new replay replay', 'hold');
is(on_each("SELECT available FROM idem.balances WHERE book = 'b' AND account = 'a'"), '10 10 10', 'sets money aside');
is(on_each("SELECT outcome FROM idem.capture('b', 'c', 'h', 20)"), 'new replay replay', 'capture');
is(on_each("SELECT outcome, to_balance FROM idem.refund('b', 'r', 'x')"), 'new|80 replay|80 replay|80', 'refund');

# Two nodes whose clocks are behind take different slots at once.
admin(<<~'SQL');
	SELECT idem.release_lease('skew', idem.acquire_lease('skew', '1 hour'));
	UPDATE idem.lease_store SET fence = 8000000000000000 WHERE name = 'skew';
	SQL
my @takers = map { session($_) } @workers;
my @fences = map { $_->query_safe("BEGIN; SELECT idem.acquire_lease('skew', '1 hour', slots => 2)") } @takers;
$_->quit for @takers;
is(scalar(grep { $_ > 8000000000000000 } @fences), 2, 'each gets a slot');
isnt($fences[0], $fences[1], 'and a fence of its own');

for my $pair ([ 1, 2 ], [ 2, 1 ])
{
	my ($one, $other) = @nodes[@$pair];
	my $name = "'lease', '1 hour'";
	my $holder = session($one);
	my $fence = $holder->query_safe("BEGIN; SELECT idem.acquire_lease($name)");

	is(query($other, "SELECT idem.acquire_lease($name)"), '', "nodes @$pair: a lease has one holder");
	$holder->query_safe("COMMIT; BEGIN; SELECT idem.check_lease('lease', $fence)");
	is(query($other, "SELECT idem.release_lease('lease', $fence), idem.acquire_lease($name)"),
		't|', 'check_lease blocks a takeover');
	$holder->quit;
	my $next = query($other, "SELECT idem.acquire_lease($name, wait => '1 minute')");
	cmp_ok($next, '>', $fence, 'the next holder has a greater fence');
	like(error_of($one, "SELECT idem.check_lease('lease', $fence)"), qr/^23I09/, 'and the last has lost it');
	query($coordinator, "SELECT idem.release_lease('lease', $next)");

	my $limit = "SELECT allowed FROM idem.rate_limit('cards', '@$pair', 1, '1 hour')";
	is(race($one, $limit, $other, $limit), 'f', 'a quota is shared');

	my $token = query($coordinator, "SELECT idem.issue_token('login', 'ann')");
	my $consume = "SELECT outcome FROM idem.consume_token('login', '$token')";
	is(race($one, $consume, $other, $consume), 'used', 'a token is used once');

	my $enqueue = "SELECT outcome FROM idem.enqueue('q', 'first @$pair', '1', lane => 'l')";
	is(race($one, $enqueue, $other, $enqueue), 'replay', 'a message is enqueued once');
	query($other, "SELECT idem.enqueue('q', 'second @$pair', '2', lane => 'l')");
	my $consumer = session($one);
	my $attempt = $consumer->query_safe("BEGIN; SELECT attempt FROM idem.dequeue('q', max_count => 5, in_transaction => true)");
	is(query($other, "SELECT key FROM idem.dequeue('q')"), '', 'a lane runs one message at a time');
	$consumer->query_safe('COMMIT');
	$consumer->quit;
	query($other, "SELECT idem.ack('q', 'first @$pair', $attempt)");
	like(error_of($one, "SELECT idem.ack('q', 'first @$pair', $attempt)"), qr/^23I08/, 'a second ack fails');
	is(query($coordinator, "SELECT key, idem.ack('q', key, attempt) FROM idem.dequeue('q', wait => '1 minute')"),
		"second @$pair|t", 'and the lane goes on');
}

# A renewal from another node can overwrite a check's row lock.  Here a rolled-back savepoint takes it away.
for my $node (@nodes)
{
	my $name = "'checked on @{[ $node->name ]}'";
	my $fence = query($coordinator, "SELECT idem.acquire_lease($name, '1 hour')");
	my $checker = $node->background_psql('postgres');
	my $lock = "hashtextextended($name, 0)";
	my $marks = "SELECT count(*) FROM pg_locks WHERE locktype = ''advisory'' AND (classid::int8 << 32 | objid::int8) = ' || $lock || '";

	$checker->query_safe("BEGIN; SAVEPOINT s; SELECT idem.check_lease($name, $fence)");
	is(admin("SELECT sum(result::int) FROM run_command_on_workers('$marks')"), 1, "a check leaves a mark on the row's node");
	$checker->query_safe("ROLLBACK TO s; SELECT pg_advisory_xact_lock_shared(hashtextextended(name, slot)) FROM idem.lease_store WHERE name = $name");
	query($coordinator, "SELECT idem.release_lease($name, $fence)");
	is(on_each("SELECT idem.acquire_lease($name, '1 hour') IS NULL"), 't t t', 'which alone keeps a takeover out');
	$checker->query_safe('COMMIT');
	$checker->quit;
	is(query($node, "SELECT idem.acquire_lease($name, '1 hour') > $fence"), 't', 'until the check ends');
}

like(error_of($workers[0], "BEGIN; SELECT idem.$_"), qr/^55000: .* not allowed on a Citus worker/, "a worker refuses $_")
  for "lock('a')", "try_lock('a')", "lock('a', slots => 2)", "lock_all('{a, b}')";

is(on_each("SELECT allowed FROM idem.throttle('t', 'k', 1, '1 hour')"), 't t t', 'each node has its own throttle');

#
# Every node at once
#

query($coordinator, <<~'SQL');
	CREATE TABLE effects (kind text, n int, at timestamptz DEFAULT clock_timestamp());
	SELECT create_distributed_table('effects', 'n');
	SELECT idem.open_account('load ' || b, 'bank', 'USD', NULL), idem.open_account('load ' || b, 'a', 'USD')
	FROM generate_series(0, 2) b;
	CREATE FUNCTION request(kind int, n int) RETURNS void LANGUAGE plpgsql AS $$
	DECLARE
	    name text := 'load ' || n % 3;
	    m record;
	BEGIN
	    IF kind = 0 AND (idem.claim(name, n::text, 'r')).outcome = 'new' THEN
	        INSERT INTO effects VALUES ('claim', n);
	        PERFORM idem.complete(name, n::text, 'ok');
	    ELSIF kind = 1 AND idem.once(name, n::text) THEN
	        INSERT INTO effects VALUES ('once', n);
	    ELSIF kind = 2 AND (idem.transfer(name, n::text, 'bank', 'a', 1)).outcome = 'new' THEN
	        INSERT INTO effects VALUES ('transfer', n);
	    ELSIF kind = 3 AND (idem.rate_limit(name, n::text, 1, '1 hour')).allowed THEN
	        INSERT INTO effects VALUES ('limit', n);
	    ELSIF kind = 4 AND idem.acquire_lease('load ' || n, '1 hour') IS NOT NULL THEN
	        INSERT INTO effects VALUES ('lease', n);
	    ELSIF kind = 5 THEN
	        PERFORM idem.enqueue(name, n::text, '1', lane => (n % 2)::text);
	    ELSIF kind = 6 THEN
	        FOR m IN SELECT * FROM idem.dequeue(name) LOOP
	            INSERT INTO effects VALUES ('message', m.key::int);
	            PERFORM idem.ack(name, m.key, m.attempt);
	        END LOOP;
	    ELSIF kind = 7 AND n % 4 = 0 THEN
	        ASSERT NOT EXISTS (SELECT FROM idem.verify());
	    END IF;
	END $$;
	SQL
my $dir = PostgreSQL::Test::Utils::tempdir();
append_to_file("$dir/script", "\\set kind random(0, 7)\n\\set n random(1, 30)\nSELECT request(:kind, :n);\n");
my @clients = map {
	IPC::Run::start([ qw(pgbench -n -c 3 -t 80 -U app -f), "$dir/script", $_->connstr('postgres') ],
		'>', '/dev/null', '2>>', "$dir/errors")
} @nodes;
$_->finish for @clients;
is(slurp_file("$dir/errors"), '', 'clients on all nodes see no error');
is(query($coordinator, 'SELECT count(DISTINCT kind), max(times) FROM (SELECT kind, count(*) AS times FROM effects GROUP BY kind, n) e'),
	'6|1', 'no effect happened twice');
is(query($coordinator, "SELECT sum(balance) FROM idem.balances WHERE book ~ '^load' AND account = 'a'"),
	query($coordinator, "SELECT count(*) FROM effects WHERE kind = 'transfer'"), 'and none is missing');

#
# Views and rights
#

my %views = (
	"keys WHERE scope = 'old'" => 3,
	"leases WHERE name ~ '^old'" => 2,
	"balances WHERE book IN ('b', 'old')" => 4,
	"entries WHERE book IN ('b', 'old') AND currency = 'USD' AND metadata IS NULL" => 12,
	"holds WHERE state = 'captured'" => 1,
	"messages WHERE queue = 'q'" => 4,
	"queues WHERE depth = 2 AND oldest_age > '0' AND queue = 'old'" => 1,
	'verify()' => 0);
is(on_each("SELECT count(*) FROM (SELECT * FROM idem.$_ OFFSET 0) v"), join(' ', ($views{$_}) x 3), $_) for sort keys %views;
query($_, join '', map { "TABLE idem.$_;" } qw(keys in_doubt leases balances entries holds messages queues)) for @nodes;

admin("UPDATE idem.account_store SET balance = balance + 1 WHERE book = 'b' AND account = 'a'");
is(on_each("SELECT count(*) FROM idem.verify() UNION ALL SELECT count(*) FROM idem.verify('b')") =~ s/\s+/ /gr,
	'2 2 2 2 2 2', 'verify finds damage');

like(error_of($coordinator, "BEGIN; SELECT idem.transfer('b', 'own', 'bank', 'a', 1); TABLE idem.balances"),
	qr/^25001/, "a view that cannot show the transaction's own write is refused");

like(error_of($workers[0], 'DELETE FROM idem.key_store'), qr/^42501/, 'a role cannot write the tables');
like(error_of($workers[0], 'TABLE idem.token_store'), qr/^42501/, 'nor read one that has no view');
admin("CREATE ROLE late LOGIN; SELECT idem.grant_access('late', '{keys, money}')");
is(error_of($workers[0], "SELECT idem.peek('s', 'k'); TABLE idem.in_doubt", 'late'), 'no error', 'a later grant reaches the workers');
admin("SELECT idem.revoke_access('late', '{keys}')");
like(error_of($workers[0], $_, 'late'), qr/^42501/, "and a revocation: $_")
  for "SELECT idem.peek('s', 'k')", 'TABLE idem.in_doubt', 'TABLE idem.key_store';
is(error_of($workers[0], 'TABLE idem.balances', 'late'), 'no error', 'which leaves other features alone');
admin("SELECT idem.grant_access('late', '{monitor}')");
is(error_of($workers[0], 'TABLE idem.queues; TABLE idem.health', 'late'), 'no error', 'a monitor sees the counts');
like(error_of($workers[0], 'SELECT payload FROM idem.message_store', 'late'), qr/^42501/, '... and no payload');
is(error_of($workers[0], "SELECT idem.trace('k'); SELECT idem.redact('old', 'before'); SELECT idem.redact('b', account => 'a')", 'superuser'),
	'no error', 'trace and redact reach the shards');
admin("SELECT idem.grant_access('late', '{backup}')");
admin("SELECT idem.revoke_access('late', '{backup}')");
is(error_of($workers[0], 'TABLE idem.balances', 'late'), 'no error', 'as revoking backup does');
is(error_of($coordinator, "SELECT idem.revoke_access('late'); DROP ROLE late", 'superuser'), 'no error', 'no right is left over');

#
# Guards on users' distributed tables
#

query($coordinator, <<~'SQL');
	CREATE TABLE orders (id int PRIMARY KEY, status text, version int DEFAULT 1, note text);
	CREATE TABLE billed (id int PRIMARY KEY, amount int);
	CREATE TABLE cancelled (reason text, id int PRIMARY KEY);
	CREATE TABLE apart (id int PRIMARY KEY);
	SELECT idem.add_version('orders', 'version'), idem.add_ledger('billed', '{id}');
	SELECT create_distributed_table(t, 'id') FROM unnest('{orders, billed, cancelled}'::regclass[]) t;
	SELECT create_distributed_table('apart', 'id', colocate_with => 'none');
	SELECT idem.add_state_machine('orders', 'status', '{"new": ["paid"], "paid": ["sent"]}', history => true);
	SELECT idem.add_ledger('cancelled', '{id}'), idem.add_ledger('apart', '{id}');
	SELECT idem.add_exclusion('{billed, cancelled}');
	INSERT INTO orders SELECT n, 'new' FROM generate_series(0, 9) n;
	SQL
like(error_of($coordinator, "SELECT idem.add_exclusion('{billed, apart}')"), qr/^0A000.*colocated/, 'an exclusion needs colocation');

query($coordinator, <<~'SQL');
	CREATE TABLE won (id int PRIMARY KEY);
	CREATE TABLE lost (id int PRIMARY KEY);
	CREATE TABLE drawn (id int PRIMARY KEY);
	SELECT create_distributed_table(t, 'id') FROM unnest('{won, lost, drawn}'::regclass[]) t;
	SELECT idem.add_ledger(t, '{id}') FROM unnest('{won, lost, drawn}'::regclass[]) t;
	SELECT idem.add_exclusion('{won, lost, drawn}');
	INSERT INTO drawn VALUES (1);
	SQL
like(error_of($coordinator, 'INSERT INTO won VALUES (1)'), qr/^23I06/, 'an exclusion of three tables');
query($coordinator, 'DROP TABLE won, lost, drawn');

for my $id (0 .. 2)
{
	my ($one, $other) = @nodes[ $id, ($id + 1) % 3 ];

	like(error_of($one, "UPDATE orders SET status = 'sent' WHERE id = $id"), qr/^23I01/, "node $id: illegal_transition");
	query($one, "UPDATE orders SET status = 'paid' WHERE id = $id");
	like(error_of($other, "UPDATE orders SET status = 'paid' WHERE id = $id"), qr/^23I02/, 'repeated_transition');
	like(error_of($other, "UPDATE orders SET note = 'x', version = 2 WHERE id = $id"), qr/^23I03/, 'stale_write');

	my $record = qq{SELECT outcome FROM idem.record('billed', '{"id": $id, "amount": 5}')};
	is(race($one, $record, $other, $record), 'replay', 'a fact is recorded once');
	like(error_of($other, $record =~ s/5\}/6}/r), qr/^23I07/, 'key_mismatch');
	like(error_of($other, "DELETE FROM billed WHERE id = $id"), qr/^23I05/, 'append_only');
	like(error_of($other, "INSERT INTO cancelled VALUES ('late', $id)"), qr/^23I06/, 'exclusive_fact');
}
query($coordinator, <<~'SQL');
	CREATE FUNCTION cancel(id int) RETURNS text LANGUAGE plpgsql AS $$
	BEGIN
	    INSERT INTO cancelled VALUES ('race', id);
	    RETURN 'cancelled';
	EXCEPTION WHEN OTHERS THEN
	    RETURN SQLSTATE;
	END $$
	SQL
is(race($workers[0], "INSERT INTO billed VALUES ($_)", $workers[1], "cancel($_)"), '23I06', 'of racing facts, one wins')
  for 3, 4;
query($coordinator, 'INSERT INTO billed SELECT generate_series(100, 199)');
like(error_of($coordinator, "INSERT INTO cancelled SELECT '', generate_series(199, 299)"), qr/exclusive_fact:/, 'in bulk too');
is(sum(map { query($_, "SELECT count(*) FROM idem.state_changes WHERE to_state = 'paid'") } @workers),
	3, 'history is on the nodes of the shards');

query($coordinator, <<~'SQL');
	CREATE TABLE parts (id int, day int, status text, PRIMARY KEY (id, day)) PARTITION BY LIST (day);
	CREATE TABLE monday PARTITION OF parts FOR VALUES IN (1);
	SELECT create_distributed_table('parts', 'id');
	SELECT idem.add_state_machine('parts', 'status', '{"new": ["paid"]}');
	INSERT INTO parts VALUES (1, 1, 'paid');
	ALTER TABLE parts DETACH PARTITION monday;
	SQL
like(error_of($workers[0], "UPDATE monday SET status = 'paid'"), qr/^23I02/, 'a detached partition keeps its guard');
query($coordinator, 'ALTER TABLE parts ATTACH PARTITION monday FOR VALUES IN (1)');
like(error_of($workers[0], "UPDATE parts SET status = 'paid'"), qr/^23I02/, 'and can come back');
query($coordinator, <<~'SQL');
	CREATE TABLE other_days PARTITION OF parts DEFAULT;
	SELECT idem.add_ledger('parts', '{id, day}');
	SQL
like(error_of($coordinator, $_), qr/^0A000: cannot \w+ partition/, "a shard's facts count: $_")
  for 'ALTER TABLE parts DETACH PARTITION monday', 'DROP TABLE monday';
is(error_of($coordinator, 'DROP TABLE parts'), 'no error', 'but the whole table can go');

#
# Moving shards, a new node, clean-up and reset
#

my $newcomer = start_citus('worker3');
admin(<<~"SQL");
	BEGIN;
	SET LOCAL citus.multi_shard_modify_mode = sequential;
	SELECT idem.remove_exclusion('{billed, cancelled}');
	SELECT citus_add_node('127.0.0.1', @{[ $newcomer->port ]});
	SELECT idem.add_exclusion('{billed, cancelled}');
	COMMIT;
	SELECT idem.distribute();
	SQL
admin(<<~"SQL") for "'idem.key_store', 's'::text", "'idem.account_store', 'b'::text", "'billed', 0";
	SELECT citus_move_shard_placement(shardid, nodename, nodeport, '127.0.0.1', @{[ $newcomer->port ]}, 'block_writes')
	FROM pg_dist_shard_placement WHERE shardid = get_shard_id_for_distribution_column($_)
	SQL
is(query($newcomer, "SELECT outcome FROM idem.claim('s', '0 1', 'r'); $deposit; SELECT count(*) FROM idem.holds"),
	"replay\nreplay\n1", 'a node that is added later serves shards that are moved to it');
like(error_of($newcomer, "INSERT INTO cancelled VALUES ('moved', 0)"), qr/^23I06/, 'and their exclusions');

my $expire = "BEGIN; SELECT idem.once('brief ' || n, 'k', '1 us') FROM generate_series(1, 20) n; COMMIT";
my $expired = "SELECT count(*) FROM idem.once_store WHERE scope ~ '^brief'";
for my $node ($coordinator, $workers[0])
{
	query($node, $expire);
	is(admin('SELECT idem.purge(15); SELECT idem.purge()', $node), "15\n5", 'purge on ' . $node->name);
	is(admin($expired), 0, 'deletes from every shard');
}
for my $node ($workers[0], $coordinator)
{
	admin("ALTER SYSTEM SET idem.cleanup_interval = '100ms'; SELECT pg_reload_conf()", $node);
	$node->poll_query_until('postgres', "SELECT current_setting('idem.cleanup_interval') = '100ms'")
	  or die 'the setting did not arrive';
	query($node, $expire);
	ok($coordinator->poll_query_until('postgres', $expired, '0'), 'automatic clean-up on ' . $node->name);
	admin('ALTER SYSTEM RESET idem.cleanup_interval; SELECT pg_reload_conf()', $node);
}
is(on_each("BEGIN; SELECT idem.once('old', 'before')"), 'f f f', 'live rows stay');

like(error_of($_, 'SET idem.testing = off; TRUNCATE idem.account_store', 'superuser'), qr/^2BP01: cannot truncate/,
	'TRUNCATE on ' . $_->name) for @nodes;
my $drop = 'SET idem.testing = off; DROP EXTENSION idem CASCADE';
like(error_of($coordinator, $drop, 'superuser'), qr/^2BP01: cannot drop idem's/, 'rows in shards hold DROP EXTENSION back');

admin('SELECT idem.reset()');
like(error_of($coordinator, $drop, 'superuser'), qr/^2BP01: cannot drop idem's/, "and so does a worker's history");
is(on_each("BEGIN; SELECT idem.once('old', 'before'), (SELECT count(*) FROM idem.entries)"), 't|0 t|0 t|0', 'reset');

# The old copy of a moved shard still has its guards.
admin('CALL citus_cleanup_orphaned_resources()');
is(error_of($coordinator, 'DROP TABLE orders, billed, cancelled, apart; DROP EXTENSION idem', 'superuser'),
	'no error', 'the extension can be dropped');
is(admin("SELECT count(*) FROM pg_dist_object WHERE (pg_identify_object(classid, objid, objsubid)).identity IS NULL"),
	0, "and leaves nothing in Citus's catalog");

done_testing();

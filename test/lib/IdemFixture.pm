# A database with data in every table of idem and every kind of guard, and calls
# that show whether all of it works.  The tests of operations share it.
package IdemFixture;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use Test::More;

our @EXPORT_OK = qw(fill contents calls check_calls);

# Release 1.0 must be able to run this.
my $SCHEMA = <<'SQL';
CREATE TABLE kept (name text PRIMARY KEY, value text);
CREATE TABLE orders (id int PRIMARY KEY, status text, version int NOT NULL DEFAULT 1) PARTITION BY RANGE (id);
CREATE TABLE orders_low PARTITION OF orders FOR VALUES FROM (0) TO (100);
CREATE TABLE orders_high PARTITION OF orders FOR VALUES FROM (100) TO (200);
CREATE TABLE "Bills 請求" (id int PRIMARY KEY, amount int);
CREATE TABLE cancellations (id int PRIMARY KEY) PARTITION BY RANGE (id);
CREATE TABLE cancellations_all PARTITION OF cancellations DEFAULT;
CREATE TABLE spare (id int PRIMARY KEY, status text, version int NOT NULL DEFAULT 1);
CREATE TABLE lines (reference text PRIMARY KEY, amount numeric, at timestamptz);

CREATE FUNCTION kept(text) RETURNS text LANGUAGE sql AS 'SELECT value FROM public.kept WHERE name = $1';
CREATE FUNCTION fence(text) RETURNS bigint LANGUAGE sql AS 'SELECT public.kept($1)::bigint';

-- Gives a query's first value, or its SQLSTATE, and undoes it either way.
CREATE FUNCTION answer(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE query INTO result;
    RAISE SQLSTATE 'ZZZZZ';
EXCEPTION
    WHEN SQLSTATE 'ZZZZZ' THEN RETURN coalesce(result, 'NULL');
    WHEN OTHERS THEN RETURN SQLSTATE;
END
$$;

SELECT idem.add_state_machine('orders', 'status', '{"ordered": ["billed"], "billed": ["shipped"]}',
                              '{ordered}', history => true),
       idem.add_version('orders', 'version'),
       idem.add_ledger('"Bills 請求"', '{id}'), idem.add_ledger('cancellations', '{id}');
SELECT idem.add_exclusion(ARRAY['"Bills 請求"', 'cancellations']::regclass[]);
SQL

my $DATA = <<'SQL';
BEGIN;
SELECT idem.claim('s', 'done', 'request');
SELECT idem.complete('s', 'done', (SELECT string_agg(md5(g::text), ' ') FROM generate_series(1, 3000) g), 201);
INSERT INTO kept SELECT 'leased', attempt FROM idem.claim('s', 'leased', 'request', lease => '1 day', in_transaction => true);
INSERT INTO kept SELECT 'lost', attempt FROM idem.claim('s', 'lost', 'request', lease => '1 ms', in_transaction => true);
SELECT idem.run('s', 'ran', 'SELECT 1 AS one'), idem.once('s', 'seen', '1 day');

INSERT INTO kept SELECT 'run', attempt FROM idem.start_workflow('pay', 'running', '{"order": 1}', lease => '1 day');
SELECT idem.finish_step('workflow:pay', 'running', fence('run'), 1, 'reserve', result => '7');
INSERT INTO kept SELECT 'charge', reference FROM idem.begin_step('workflow:pay', 'running', fence('run'), 2, 'charge', 'external', true);
SELECT idem.start_workflow('pay', 'crashed', lease => '1 ms');

INSERT INTO kept VALUES ('lease', idem.acquire_lease('bank', '1 day', in_transaction => true)), ('old lease', idem.acquire_lease('old', '1 ms', in_transaction => true));

INSERT INTO orders VALUES (1, 'ordered'), (2, 'ordered'), (101, 'ordered');
UPDATE orders SET status = 'billed' WHERE id IN (2, 101);
INSERT INTO kept SELECT 'etag', idem.etag(o) FROM orders o WHERE id = 2;
SELECT idem.record('"Bills 請求"', '{"id": 2, "amount": 10}');
INSERT INTO cancellations VALUES (3);
SELECT idem.add_lost_update_guard('kept'), idem.accept_event('s', 'second event', 'order 1', 2);
INSERT INTO lines VALUES ('r', 10, '2020-01-02');

SELECT idem.open_account('b', 'world', 'EUR', NULL), idem.open_account('b', 'ann', 'EUR'), idem.open_account('b', 'bob', 'EUR');
SELECT idem.transfer('b', 'deposit', 'world', 'ann', 100, '{"note": "first"}');
SELECT idem.post('b', 'split', '[{"from": "ann", "to": "bob", "amount": 10}, {"from": "bob", "to": "world", "amount": 1}]');
SELECT idem.hold('b', 'held', 'ann', 'bob', 30, '1 day');
SELECT idem.refund('b', 'refunded', 'deposit', 5);
SELECT idem.transfer('b', 'old', 'bob', 'world', 1, effective_at => '2019-01-01');
SELECT idem.transfer('b', 'old back', 'world', 'bob', 1);
COMMIT;

BEGIN;
SELECT idem.alter_account('b', 'busy', 'world', '{"busy": true}');
SELECT idem.close_period('b', '2020-01-01');

SELECT idem.rate_limit('cards', 'ann', 1, '1 day');
INSERT INTO kept VALUES ('token', idem.issue_token('login', 'ann', '1 day', '{"a": 1}')),
                        ('used token', idem.issue_token('login', 'bob', '1 day'));
SELECT idem.consume_token('login', kept('used token'));

SELECT idem.enqueue('q', 'done', '1');
SELECT idem.ack('q', key, attempt, '"sent"') FROM idem.dequeue('q', in_transaction => true);
SELECT idem.enqueue('q', 'dead', '2');
SELECT idem.nack('q', key, attempt, 'refused', in_doubt => false, dead => true) FROM idem.dequeue('q', in_transaction => true);
SELECT idem.enqueue('q', 'running', '3', 'lane');
INSERT INTO kept SELECT 'running', attempt FROM idem.dequeue('q', '1 day', in_transaction => true);
SELECT idem.enqueue('q', 'behind', '4', 'lane');
SELECT idem.enqueue('q', 'waiting', '5');
SELECT idem.enqueue_debounced('jobs', 'index', '6', '1 day'), idem.add_schedule('jobs', 'report', '1 day', '2020-01-01Z');
COMMIT;
SQL

# By feature: whether a standby answers it (r), refuses (w) or may do either (-), the answer, and the query.
my $CALLS = <<'TEXT';
[keys]
r|replay 201 98999|SELECT concat_ws(' ', outcome, status, length(response)) FROM idem.claim('s', 'done', 'request')
r|mismatch|SELECT outcome FROM idem.claim('s', 'done', 'another')
r|in_progress|SELECT outcome FROM idem.claim('s', 'leased', 'request')
w|new|SELECT outcome FROM idem.claim('s', 'fresh', 'request')
w|true|SELECT idem.complete('s', 'leased', 'ok', attempt => fence('leased'))
w|true|SELECT idem.abandon('s', 'leased', fence('leased'))
w|true|SELECT idem.checkpoint('s', 'leased', fence('leased'), 'sent')
w|true|SELECT attempt > fence('lost') FROM idem.recover('s')
r|replay|SELECT outcome FROM idem.peek('s', 'done')
r|replay|SELECT outcome FROM idem.run('s', 'ran', 'SELECT 1 AS one')
w|new|SELECT outcome FROM idem.run('s', 'fresh', 'SELECT $1::int', '[1]')
r|false|SELECT idem.once('s', 'seen')
w|true|SELECT idem.once('s', 'fresh')
r|replay|SELECT idem.accept_event('s', 'second event', 'order 1', 2)
w|stale|SELECT idem.accept_event('s', 'first event', 'order 1', 1)
w|new|SELECT idem.accept_event('s', 'third event', 'order 1', 3)
r|192|SELECT length(concat(idem.fingerprint('a'), idem.fingerprint_json('1'), idem.fingerprint_bytes('a')))
r|lost|SELECT key FROM idem.in_doubt WHERE scope = 's'
w|new|SELECT outcome FROM idem.claim_http('ann', 'POST', '/', 'fresh', '{}')
w|true|SELECT idem.import_key('s', 'fresh', 'ok', now() + '1 day')
w|true|SELECT idem.import_http('ann', 'fresh', 201, NULL, 'ok', now() + '1 day')
r|0|SELECT count(*) FROM idem.held_keys WHERE key = 'done'
r|400|SELECT status FROM idem.claim_http('ann', 'POST', '/', NULL, '{}')
w|true|SELECT idem.complete_http('s', 'leased', 201, '{"Location": "/1"}', 'ok', fence('leased'))
w|new|SELECT outcome FROM idem.start_workflow('pay', 'fresh')
r|in_progress|SELECT outcome FROM idem.start_workflow('pay', 'running', '{"order": 1}')
w|new|SELECT outcome FROM idem.start_workflow_http('pay', 'ann', 'POST', '/', 'fresh', '{}')
w|7|SELECT result FROM idem.begin_step('workflow:pay', 'running', fence('run'), 1, 'reserve')
w|true|SELECT idem.renew_step('workflow:pay', 'running', fence('run'), 2, '1 year')
w|done|SELECT outcome FROM idem.finish_step('workflow:pay', 'running', fence('run'), 2, 'charge')
w|200|SELECT idem.resolve_step(kept('charge'), '1'); SELECT status FROM idem.finish_workflow('workflow:pay', 'running', fence('run'), 2)
w|504|SELECT status FROM idem.suspend_workflow('workflow:pay', 'running', fence('run'), 'timeout')
w|crashed|SELECT key FROM idem.recover_workflow('pay')
w|new|SELECT idem.resolve_step(kept('charge'), declined => 'No funds.')
[locks]
w|true|SELECT idem.lock('a')
w|true|SELECT idem.try_lock('a', slots => 2)
w|true|SELECT idem.lock_all('{a, b}')
r|true|SELECT idem.lock_id('a') IS NOT NULL
r|0|SELECT count(*) FROM idem.lock_holders('a')
-|NULL|SELECT idem.acquire_lease('bank', '1 s')
w|true|SELECT idem.acquire_lease('old', '1 s') > fence('old lease')
w|true|SELECT idem.renew_lease('bank', fence('lease'), '1 s')
w|true|SELECT idem.release_lease('bank', fence('lease'))
w|true|SELECT idem.check_lease('bank', fence('lease'))
r|1|SELECT count(*) FROM idem.leases WHERE name = 'bank'
[guards]
w|true|SELECT idem.add_state_machine('spare', 'status', '{"a": ["b"]}', history => true)
w|true|SELECT idem.remove_state_machine('orders', 'status')
r|true|SELECT idem.can_transition('orders', 'status', 'billed', 'shipped')
r|true|SELECT length(idem.state_diagram('orders', 'status')) > 0
r|early|SELECT idem.classify_transition('orders', 'status', 'ordered', 'shipped')
r|{billed,shipped}|SELECT idem.plan_transitions('orders', 'status', 'ordered', 'shipped', true)
w|true|SELECT idem.add_lost_update_guard('spare', '{status}')
w|true|SELECT idem.remove_lost_update_guard('kept')
w|true|SELECT idem.add_version('spare', 'version')
w|true|SELECT idem.remove_version('orders')
r|true|SELECT idem.if_match(kept('etag'), idem.etag(o)) FROM orders o WHERE id = 2
r|false|SELECT idem.if_none_match('*', kept('etag'))
r|true|SELECT count(*) >= 5 AND bool_and(enabled) FROM idem.guards
r|true|SELECT count(*) >= 2 FROM idem.transitions
r|2|SELECT count(*) FROM idem.state_changes WHERE to_state = 'billed'
w|true|SELECT idem.add_ledger('spare', '{id}')
w|true|SELECT idem.add_ledger('spare', '{id}'); SELECT idem.remove_ledger('spare')
-|replay|SELECT outcome FROM idem.record('"Bills 請求"', '{"id": 2, "amount": 10}')
w|new|SELECT outcome FROM idem.record('"Bills 請求"', '{"id": 4, "amount": 10}')
w|false|SELECT idem.add_exclusion(ARRAY['"Bills 請求"', 'cancellations']::regclass[])
w|true|SELECT idem.remove_exclusion(ARRAY['"Bills 請求"', 'cancellations']::regclass[])
[none]
w|3|UPDATE orders SET status = 'shipped' WHERE id = 101 RETURNING version
w|23I01|UPDATE orders SET status = 'shipped' WHERE id = 1 RETURNING id
w|23I01|INSERT INTO orders VALUES (5, 'billed') RETURNING id
w|23I02|UPDATE orders SET status = 'billed' WHERE id = 2 RETURNING id
w|23I03|UPDATE orders SET version = 1 WHERE id = 2 RETURNING id
w|23I05|DELETE FROM cancellations RETURNING id
w|23I05|TRUNCATE cancellations_all; SELECT 1
w|23I06|INSERT INTO cancellations VALUES (2) RETURNING id
w|23I01|CREATE TABLE public.orders_more PARTITION OF orders DEFAULT; INSERT INTO orders VALUES (500, 'billed') RETURNING id
[money]
w|true|SELECT idem.open_account('b', 'cy', 'EUR')
r|replay 100|SELECT concat_ws(' ', outcome, to_balance) FROM idem.transfer('b', 'deposit', 'world', 'ann', 100, '{"note": "first"}')
w|new 30|SELECT concat_ws(' ', outcome, from_balance) FROM idem.transfer('b', 'fresh', 'ann', 'bob', 55)
w|23I10|SELECT outcome FROM idem.transfer('b', 'fresh', 'ann', 'bob', 56)
w|new|SELECT outcome FROM idem.post('b', 'fresh', '[{"from": "ann", "to": "bob", "amount": 1}]')
w|new|SELECT outcome FROM idem.hold('b', 'fresh', 'ann', 'bob', 1, '1 s')
w|39|SELECT to_balance FROM idem.capture('b', 'fresh', 'held')
w|true|SELECT idem.release_hold('b', 'held')
w|new|SELECT outcome FROM idem.refund('b', 'fresh', 'deposit', 1)
w|true|SELECT idem.lock_accounts('b', '{ann, bob}')
w|true|SELECT idem.alter_account('b', 'fresh', 'ann', '{"state": "frozen"}')
w|new|SELECT outcome FROM idem.transfer_all('b', '{fresh}', '{ann}', '{bob}', '{1}')
w|55|SELECT amount FROM idem.sweep('b', 'fresh', 'ann', 'bob')
w|new|SELECT outcome FROM idem.adjust_hold('b', 'fresh', 'held', 31)
w|true|SELECT idem.close_period('b', '2021-01-01')
r|85|SELECT idem.balance_at('b', 'ann', 'infinity')
r|{4,3}|SELECT idem.allocate(7, '{1, 1}')
r|1|SELECT count(*) FROM idem.account_changes
r|0|SELECT count(*) FROM idem.verify()
r|matched|SELECT outcome FROM idem.reconcile('lines', 'lines', '2020-01-01', '2020-02-01')
r|10.50|SELECT amount FROM idem.read_statement(convert_to(concat_ws(chr(10), 'at,reference,amount', '2020-01-02,r,10.50'), 'UTF8'))
r|matched|SELECT outcome FROM idem.reconcile_account('lines', 'lines', '2020-01-01', '2020-02-01')
r|1|SELECT count(*) FROM idem.read_statement_periods(convert_to(concat_ws(chr(10), 'at,reference,amount', '2020-01-02,r,10.50'), 'UTF8'))
r|85 30 55|SELECT concat_ws(' ', balance, held, available) FROM idem.balances WHERE account = 'ann'
r|true|SELECT count(*) >= 4 FROM idem.entries
r|1|SELECT count(*) FROM idem.holds
[limits]
-|false|SELECT allowed FROM idem.rate_limit('cards', 'ann', 1, '1 day')
w|true|SELECT allowed FROM idem.rate_limit('cards', 'bob', 1, '1 day')
r|true|SELECT allowed FROM idem.throttle('t', random()::text, 1, '1 s')
r|true|SELECT allowed FROM idem.throttle_all('{t}', ARRAY[random()::text], '{1}', '{1 s}')
w|true|SELECT idem.reset_limit('cards', 'ann')
[tokens]
w|true|SELECT length(idem.issue_token('login', 'cy')) > 40
w|ok ann|SELECT concat_ws(' ', outcome, subject) FROM idem.consume_token('login', kept('token'))
-|used|SELECT outcome FROM idem.consume_token('login', kept('used token'), 'bob')
r|ok|SELECT outcome FROM idem.check_token('login', kept('token'))
w|1|SELECT idem.revoke_tokens('login', 'ann')
[queue]
r|replay|SELECT outcome FROM idem.enqueue('q', 'done', '1')
w|new|SELECT outcome FROM idem.enqueue('q', 'fresh', '1', 'lane')
w|waiting|SELECT string_agg(key, ' ') FROM idem.dequeue('q', max_count => 10, in_transaction => true)
w|behind|SELECT idem.ack('q', 'running', fence('running')); SELECT min(key) FROM idem.dequeue('q', max_count => 10, in_transaction => true)
w|true|SELECT idem.nack('q', 'running', fence('running'))
w|true|SELECT idem.extend('q', 'running', fence('running'), '1 s')
r|"sent"|SELECT result FROM idem.result('q', 'done')
w|new|SELECT outcome FROM idem.enqueue_all('q', '{fresh}', '{1}')
w|true|SELECT idem.ack_all('q', '{running}', ARRAY[fence('running')])
w|true|SELECT idem.postpone('q', 'running', fence('running'), '1 s')
w|true|SELECT idem.cancel('q', 'behind')
w|true|SELECT idem.reschedule('q', 'waiting', now())
w|true|SELECT idem.resolve('q', 'dead')
w|true|SELECT idem.requeue('q', 'dead')
w|true|SELECT idem.discard('q', 'dead')
r|1|SELECT count(*) FROM idem.queues WHERE queue = 'q'
w|0|SELECT count(*) FROM idem.try_ack_all('q', '{running}', ARRAY[fence('running')])
w|0|SELECT count(*) FROM idem.try_extend_all('q', '{running}', ARRAY[fence('running')], '1 s')
w|true|SELECT idem.ack_dead('q', key, attempt) FROM idem.dequeue_dead('q')
w|replaced|SELECT outcome FROM idem.enqueue_debounced('jobs', 'index', '7', '1 day')
r|replay|SELECT outcome FROM idem.add_schedule('jobs', 'report', '1 day', '2020-01-01Z')
w|true|SELECT idem.remove_schedule('jobs', 'report')
r|report|SELECT name FROM idem.schedules
[inspect]
r|4|SELECT count(*) FROM idem.keys WHERE scope = 's'
r|5|SELECT count(*) FROM idem.messages WHERE queue = 'q'
r|keys queue|SELECT string_agg(DISTINCT feature, ' ') FROM idem.trace('done')
r|running|SELECT state FROM idem.workflow_runs WHERE key = 'running'
r|done in_doubt|SELECT string_agg(state, ' ' ORDER BY step) FROM idem.workflow_steps WHERE key = 'running'
[monitor]
r|409|SELECT status FROM idem.errors WHERE name = 'illegal_transition'
r|idem|SELECT subject FROM idem.health WHERE problem = 'keys_in_doubt'
[admin]
w|1|SELECT erased FROM idem.redact('s', 'done')
w|0|SELECT idem.purge(0)
w|5|SELECT idem.delete_queue('q', forget => true)
-|42501|SELECT idem.reset()
r|true|SELECT count(*) >= 0 FROM idem.stats
TEXT

# fill(NODE, before_data => CODE, data => SQL): role "app" owns the users' tables, and may use every feature.
sub fill
{
	my ($node, %options) = @_;

	$node->safe_psql('postgres', <<~"SQL");
		CREATE ROLE app LOGIN;
		GRANT ALL ON SCHEMA public TO app;
		SELECT idem.grant_access('app', array_agg(feature)) FROM idem._features WHERE feature <> 'backup';
		SET ROLE app;
		$SCHEMA
		SQL
	$options{before_data}->() if $options{before_data};
	$node->safe_psql('postgres', 'SET ROLE app; ' . ($options{data} // $DATA));
	return;
}

# { table => its live rows }, for idem's tables and the users'.
sub contents
{
	my ($node, $database) = @_;
	my $text = $node->safe_psql($database // 'postgres', <<~'SQL');
		SELECT format('SELECT %L, count(*), md5(string_agg(t::text, '''' ORDER BY t::text)) FROM %1$s t %s', oid::regclass,
		              (SELECT 'WHERE keep_until > now() IS NOT FALSE' FROM pg_attribute
		               WHERE attrelid = c.oid AND attname = 'keep_until'))
		FROM pg_class c WHERE relkind = 'r' AND relnamespace IN ('idem'::regnamespace, 'public'::regnamespace) \gexec
		SQL
	return { map { split /\|/, $_, 2 } split /\n/, $text };
}

# calls(FEATURE...): those of the named features, or all.
sub calls
{
	my (@features) = @_;
	my ($feature, @calls);

	for (split /\n/, $CALLS)
	{
		if (/^\[(\w+)\]$/) { $feature = $1; next }
		my ($kind, $answer, $query) = split /\|/, $_, 3;
		push @calls, { feature => $feature, kind => $kind, answer => $answer, query => $query }
		  if !@features || grep { $_ eq $feature } @features;
	}
	return @calls;
}

# check_calls(NODE, NAME, ...): one test, that each call gives its answer.  They change nothing.
#
#   calls     (all)       from calls()
#   role      (app)       who makes them
#   database  (postgres)
#   first     ('')        SQL to run before them, in the same session
#   expect                gives the answers to accept for a call, instead of the usual one
sub check_calls
{
	my ($node, $name, %given) = @_;
	my %check = (calls => [ calls() ], role => 'app', database => 'postgres', first => '',
		expect => sub { $_[0]{answer} }, %given);
	my @answers = $node->safe_psql($check{database},
		join "\n", "SET SESSION AUTHORIZATION $check{role};", $check{first},
		map { "SELECT concat('answer ', public.answer(\$query\$$_->{query}\$query\$));" } @{ $check{calls} })
	  =~ /^answer (.*)$/mg;
	my @wrong;

	for my $call (@{ $check{calls} })
	{
		my ($answer, @expected) = (shift @answers, $check{expect}->($call));
		push @wrong, "$answer instead of @expected: $call->{query}" unless grep { $_ eq $answer } @expected;
	}
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(join("\n", @wrong), '', $name);
}

1;

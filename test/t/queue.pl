# The queue: waiting, durability, and the pages that a dequeue reads.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node crash_and_restart);
use Test::More;

my $node = start_node('main', conf => "autovacuum = off\nwal_writer_delay = 10s");
sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

sub start_psql
{
	my ($sql, $output) = @_;
	return IPC::Run::start([ $node->installed_command('psql'), '-XAtq', '-d', $node->connstr('postgres'), '-c', $sql ],
		'<', '/dev/null', '>', $output, '2>', '/dev/null');
}

sub await_event
{
	my ($event) = @_;
	return $node->poll_query_until('postgres',
		"SELECT count(*) > 0 FROM pg_stat_activity WHERE wait_event = '$event' AND query LIKE 'SELECT %'")
	  || die "nobody waits for $event";
}

# The waiter finds a message that it must bury, and keeps no lock on it while it sleeps.
query(q{SELECT idem.enqueue('w', 'slow', '0', max_tries => 1); SELECT idem.dequeue('w', '1 microsecond')});
my $waiter = start_psql(q{SELECT key FROM idem.dequeue('w', wait => '3 minutes')}, \my $received);
await_event('Extension');
is(query(q{SET lock_timeout = '1min'; SELECT idem.ack(queue, key, attempt) FROM idem.messages}),
	't', 'a waiting dequeue holds up no ack');
query(q{SELECT idem.enqueue('w', 'awaited', '0')});
$waiter->finish;
is($received, "awaited\n", 'and gets a message that commits meanwhile');

query(q{SELECT idem.enqueue('spent', 'k', '0', max_tries => 1); SELECT idem.dequeue('spent', '1 microsecond')});
is( query(
		q{BEGIN; SELECT * FROM idem.dequeue('spent', wait => '500 ms', in_transaction => true);
          SELECT state, pg_stat_get_xact_tuples_updated('idem.message_store'::regclass) FROM idem.result('spent', 'k')}),
	'dead|1',
	'it marks a message dead only once');

query(q{SELECT idem.enqueue('trickle', 'k', '0', 'l', max_tries => 1); SELECT idem.dequeue('trickle', '1 microsecond')});
$waiter = start_psql(q{SELECT key FROM idem.dequeue('trickle', wait => '3 minutes')}, \$received);
await_event('Extension');
query(q{SELECT idem.enqueue('trickle', 'awaited', '0')});
$waiter->finish;
is(query(q{SELECT state, in_doubt FROM idem.messages WHERE queue = 'trickle' AND key = 'k'}),
	'dead|t', 'but does bury it when the wait ends with a delivery');

query(q{SELECT idem.enqueue('crash', 'k', '0')});
query(q{SET synchronous_commit = off; SELECT idem.dequeue('crash', '1 hour')});
crash_and_restart($node);
is(query(q{SELECT state FROM idem.result('crash', 'k')}), 'running', 'an asynchronous dequeue survives a crash');

# The least of several, since now and then a call starts from the beginning of the index.
query(<<'SQL');
CREATE FUNCTION pages(queue text) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
    least_pages int;
BEGIN
    FOR i IN 1..5 LOOP
        EXECUTE format('EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM idem.dequeue(%L)', queue) INTO plan;
        plan := plan->0->'Plan';
        ASSERT (plan->'Actual Rows')::numeric = 1;
        least_pages := least(least_pages, (plan->'Shared Hit Blocks')::int + (plan->'Shared Read Blocks')::int);
    END LOOP;
    RETURN least_pages;
END $$;
CREATE FUNCTION fill(queue text, n int, lane text = NULL, delay interval = '0') RETURNS bigint LANGUAGE sql AS $$
    SELECT count(idem.enqueue(queue, gen_random_uuid()::text, '0', lane, delay)) FROM generate_series(1, n) $$;
SQL

sub is_cheap
{
	my ($queue, $name) = @_;
	query("SELECT fill('$queue', 5)");
	return cmp_ok(query("SELECT pages('$queue')"), '<', 60, "dequeue reads few pages $name");
}

query(q{SELECT fill('backlog', 10000)});
is_cheap('backlog', 'with a backlog');
query(q{SELECT fill('delayed', 10000, delay => '1 day')});
is_cheap('delayed', 'beside delayed messages');
query(q{SELECT fill('stuck', 10000, 'l'); SELECT idem.nack('stuck', key, attempt, dead => true) FROM idem.dequeue('stuck')});
is(query(q{SELECT count(*) FROM idem.message_store WHERE queue = 'stuck' AND parked}),
	9999, 'producers park what a stuck lane cannot run');
is_cheap('stuck', 'beside a stuck lane');

if (query('SHOW idem.direct_access') eq 'on')
{
	my $open = $node->background_psql('postgres');

	$open->query_safe(q{BEGIN; SELECT fill('backlog', 1)});
	query(q{SELECT fill('backlog', 10000)});
	query(q{SELECT count(idem.ack('backlog', key, attempt)) FROM idem.dequeue('backlog', max_count => 10000)}) for 1, 2;
	is_cheap('backlog', 'past dead entries that an open producer keeps');

	query(q{SELECT count(idem.enqueue('ties', n::text, '0', run_at => '2020-01-01')) FROM generate_series(1, 10100) n});
	query(q{SELECT count(idem.ack('ties', key, attempt)) FROM idem.dequeue('ties', max_count => 10000)});
	is_cheap('ties', 'past dead entries that share their run_at with live ones');

	query(q{SELECT count(idem.enqueue('cancel', n::text, '0', 'l')) FROM generate_series(1, 4000) n});
	my ($cancel_pages) = query(<<~'SQL') =~ /Shared Hit Blocks": (\d+)/;
		EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT idem.cancel('cancel', n::text) FROM generate_series(1, 4000) n
		SQL
	cmp_ok($cancel_pages / 4000, '<', 60, 'cancel reads few pages past the earlier cancels of its transaction');

	$open->query_safe(q{SELECT fill('bulk', 10000)});
	is_cheap('bulk', "past an open producer's messages");

	$open->query_safe(<<~'SQL');
		DO $$ BEGIN FOR i IN 1..5000 LOOP BEGIN PERFORM fill('saved', 1); EXCEPTION WHEN OTHERS THEN RAISE; END; END LOOP; END $$
		SQL
	is_cheap('saved', '... each in a savepoint of its own');

	for (1 .. 20)
	{
		$open->query_safe(q{SELECT fill('slow', 1), pg_sleep(0.011)});
		query(q{SELECT fill('slow', 300); SELECT count(idem.ack('slow', key, attempt)) FROM idem.dequeue('slow', max_count => 300)});
	}
	is_cheap('slow', '... with finished ones between them');

	query(q{SELECT fill('taken', 10000)});
	$open->query_safe(q{SELECT count(*) FROM idem.dequeue('taken', '1 hour', 10000, in_transaction => true)});
	is_cheap('taken', "past an open worker's messages");

	$open->query_safe('COMMIT');
	$open->quit;
	is( query(q{SELECT q, count(*) FROM unnest('{bulk, saved, slow}'::text[]) q, idem.dequeue(q, '1 hour', 10000) GROUP BY q ORDER BY q}),
		"bulk|10000\nsaved|5000\nslow|20",
		'all that was passed over is delivered straight after the commit');
}

# The views beside many finished messages, in a database with a few of each other kind.
query(<<'SQL');
SELECT count(idem.delete_queue(queue, forget => true)) FROM (SELECT DISTINCT queue FROM idem.messages) AS queues;
SELECT fill('history', 30000);
SELECT count(idem.ack('history', key, attempt)) FROM unnest('{10000, 10000, 10000}'::int[]) n, idem.dequeue('history', max_count => n);
SELECT fill('history', 3, 'l');
SELECT idem.nack('history', key, attempt, dead => true) FROM idem.dequeue('history');
VACUUM FULL ANALYZE idem.message_store;
SQL
for my $read (
	'idem.queues', 'idem._queue_health', "idem.messages WHERE queue = 'history' AND state = 'dead'",
	"idem.messages WHERE key = 'k'", "idem._queue_trace WHERE key = 'k'")
{
	my ($hit, $fetched) = query("EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) SELECT * FROM $read") =~ /Shared (?:Hit|Read) Blocks": (\d+)/g;
	cmp_ok($hit + $fetched, '<', 40, "few pages are read for $read");
}

# The worker erases bodies by itself, and later the key.
$node->append_conf('postgresql.conf', 'idem.cleanup_interval = 50ms');
for my $step ([ '25 hours', '0 1' ], [ '34 days', '0 0' ])
{
	query(<<~"SQL");
		SELECT idem.enqueue('aging', 'k', '1');
		SELECT idem.ack('aging', key, attempt, '2') FROM idem.dequeue('aging');
		UPDATE idem.message_store SET keep_until = keep_until - interval '$step->[0]' WHERE queue = 'aging';
		SQL
	$node->restart;
	query(q{SELECT idem.rate_limit('wake', 'the worker', 100, '1 hour')});
	ok( $node->poll_query_until('postgres',
			"SELECT count(payload) + count(result) || ' ' || count(*) FROM idem.message_store WHERE queue = 'aging'", $step->[1]),
		"clean-up after $step->[0]");
}

done_testing();

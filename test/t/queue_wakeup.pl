# What ends the wait of a dequeue, and what the wait costs.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use Test::More;

my $node = start_node('main', conf => "autovacuum = off\nstatement_timeout = 4min");
my $other = $node->background_psql('postgres');
sub run_query { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

sub wait_until
{
	my ($condition) = @_;
	return $node->poll_query_until('postgres', $condition) || die "timed out: $condition";
}

# Returns the psql process once its dequeue sleeps.  It prints the key, and whether that was
# delivered within a second, which is when a dequeue that nothing has woken would rescan.
sub start_waiter
{
	my ($queue, $output) = @_;
	my $sql = "SELECT key, clock_timestamp() < now() + interval '1 s' FROM idem.dequeue('$queue', wait => '3 min')";
	my $waiter = IPC::Run::start(
		[ $node->installed_command('psql'), '-XAtq', '-d', $node->connstr('postgres'), '-c', $sql ],
		'<', '/dev/null', '>', $output, '2>', '/dev/null');

	wait_until("SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'Extension' AND query LIKE 'SELECT key,%'");
	return $waiter;
}

# In the statements, Q stands for a new queue.  A slow machine gets several tries.
my $queue_count = 0;

sub check_wakeup
{
	my ($name, $setup, $event) = @_;
	my $output;

	for (1 .. 10)
	{
		my $queue = 'q' . ++$queue_count;

		$other->query_safe($setup =~ s/\bQ\b/'$queue'/gr);
		my $waiter = start_waiter($queue, \$output);
		$other->query_safe($event =~ s/\bQ\b/'$queue'/gr);
		$waiter->finish;
		last if $output =~ /\|t$/;
	}
	return like($output, qr/^k[^|]*\|t$/, "a waiting dequeue is woken by $name");
}

# The updates of an empty dequeue that waits, including those that it rolls back.
sub count_updates_of_wait
{
	my ($queue) = @_;
	return run_query(<<~"SQL");
		BEGIN;
		SELECT FROM idem.dequeue('$queue', wait => '100 ms', in_transaction => true);
		SELECT pg_stat_get_xact_tuples_updated('idem.message_store'::regclass);
		SQL
}

# Acknowledges a lane's first message while the producer of the second is still open.
sub create_pending_handover
{
	my ($queue, $delay) = @_;
	my $attempt = run_query(<<~"SQL");
		SELECT FROM idem.enqueue('$queue', 'first', '0', 'l');
		SELECT attempt FROM idem.dequeue('$queue', '1 hour');
		SQL

	$other->query_safe("BEGIN; SELECT idem.enqueue('$queue', 'second', '0', 'l', '$delay')");
	run_query("SELECT idem.ack('$queue', 'first', $attempt)");
	return $other->query_safe('COMMIT');
}

my $ack = q{SELECT idem.ack(Q, key, attempt) FROM idem.messages WHERE queue = Q AND state = 'running'};
check_wakeup('an enqueue', 'SELECT 1', q{SELECT idem.enqueue(Q, 'k', '0')});
check_wakeup('the end of a delay', 'SELECT 1', q{SELECT idem.enqueue(Q, 'k', '0', delay => '50 ms')});
check_wakeup('the end of a delay that a scan has seen', 'SELECT 1', <<'SQL');
BEGIN;
SELECT idem.enqueue(Q, 'early', '0'), idem.cancel(Q, 'early'), idem.enqueue(Q, 'k', '0', delay => '50 ms');
COMMIT
SQL
check_wakeup('the end of a lease', q{SELECT idem.enqueue(Q, 'k', '0'); SELECT idem.dequeue(Q, '1 hour')},
	q{SELECT idem.extend(Q, key, attempt, '50 ms') FROM idem.messages WHERE queue = Q});
check_wakeup('a transaction that writes to many queues', 'SELECT 1', <<'SQL');
BEGIN;
SELECT count(idem.enqueue(Q || '-' || n, 'k', '0')) FROM generate_series(1, 20) n;
SELECT idem.enqueue(Q, 'k', '0');
COMMIT
SQL
check_wakeup('the rollback of a dequeue',
	q{SELECT idem.enqueue(Q, 'k', '0'); BEGIN; SELECT idem.dequeue(Q, in_transaction => true)}, 'ROLLBACK');
check_wakeup('a prepared transaction', 'SELECT 1',
	q{BEGIN; SELECT idem.enqueue(Q, 'k', '0'); PREPARE TRANSACTION 'p'; SELECT pg_sleep(0.02); COMMIT PREPARED 'p'});
check_wakeup('the release of a row lock',
	q{SELECT idem.enqueue(Q, 'k', '0'); BEGIN; SELECT FROM idem.message_store WHERE queue = Q FOR UPDATE}, 'COMMIT');
check_wakeup('an ack in a lane', <<'SQL', $ack);
SELECT idem.enqueue(Q, 'first', '0', 'l'), idem.enqueue(Q, 'k', '0', 'l'), idem.reschedule(Q, 'k', now());
SELECT idem.dequeue(Q, '1 hour')
SQL
check_wakeup('the ack of a debounced message', <<'SQL', $ack);
SELECT idem.enqueue_debounced(Q, 'k', '1', '0');
SELECT idem.dequeue(Q, '1 hour');
SELECT idem.enqueue_debounced(Q, 'k', '2', '0')
SQL

my $waiter = start_waiter('disconnected', \my $output);
$waiter->kill_kill;
run_query(q{SELECT idem.enqueue('disconnected', 'k', '0')});
wait_until(q{SELECT count(*) = 0 FROM pg_stat_activity WHERE query LIKE 'SELECT key,%'});
is(run_query(q{SELECT state, tries FROM idem.result('disconnected', 'k')}),
	'waiting|0', 'no message is leased to a client that has disconnected');

run_query(<<'SQL');
SELECT count(idem.enqueue('blocked', n::text, '0', 'l')) FROM generate_series(1, 200) n;
SELECT idem.dequeue('blocked', '1 hour');
SELECT count(idem.reschedule('blocked', n::text, now())) FROM generate_series(2, 200) n;
SQL
is(count_updates_of_wait('blocked'), 199, 'a waiting dequeue blocks each message of a lane once');

run_query(<<'SQL');
SELECT count(idem.enqueue_debounced('superseded', n::text, '1', '0')) FROM generate_series(1, 20) n;
SELECT count(*) FROM idem.dequeue('superseded', '1 us', 20);
SELECT count(idem.enqueue_debounced('superseded', n::text, '2', '1 hour')) FROM generate_series(1, 20) n;
SQL
is(count_updates_of_wait('superseded'), 20, '... and cancels each superseded message once');

create_pending_handover('handover', '1 hour');
is(count_updates_of_wait('handover'), 2, '... and completes each handover once');

create_pending_handover('due successor', '0');
is(run_query(q{SELECT key FROM idem.dequeue('due successor', wait => '1 hour')}),
	'second', 'a handover that leads to a delivery is not deferred');

run_query(<<'SQL');
SELECT idem.enqueue_debounced('exhausted', 'k', '1', '0');
SELECT idem.dequeue('exhausted', '1 us');
UPDATE idem.message_store SET tries = max_tries WHERE queue = 'exhausted';
SELECT idem.enqueue_debounced('exhausted', 'k', '2', '0');
SQL
is(run_query(q{SELECT payload FROM idem.dequeue('exhausted', wait => '1 hour')}), 2, '... nor is such a death');

create_pending_handover('trickle', '1 hour');
run_query(q{SELECT idem.enqueue('trickle', 'k', '0'); SELECT idem.dequeue('trickle', wait => '1 hour')});
is(run_query(q{SELECT count(*) FROM idem.message_store WHERE queue = 'trickle' AND parked}),
	0, 'a deferred handover is completed when the wait ends with a delivery');

cmp_ok(run_query(<<'SQL'), '<=', 4, 'an idle dequeue does not poll');
BEGIN;
SELECT FROM idem.dequeue('idle', wait => '500 ms', in_transaction => true);
SELECT pg_stat_get_xact_numscans('idem.message_store_due_order'::regclass);
SQL

$other->quit;
done_testing();

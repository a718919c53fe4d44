# The queue's own SQL (its views, clean-up, redacting and deleting) on distributed tables.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemCitus qw(citus_settings add_workers);
use IdemTest qw(start_node);
use Test::More;

my $settings = citus_settings();

my @nodes = map { start_node($_, conf => $settings) } qw(coordinator worker);
my ($coordinator, $worker) = @nodes;

sub admin { my ($sql) = @_; return $coordinator->safe_psql('postgres', $sql) }

$_->safe_psql('postgres', 'DROP EXTENSION idem; DROP SCHEMA idem; CREATE EXTENSION citus') for @nodes;
admin('CREATE EXTENSION idem');
add_workers(@nodes);
admin(<<'SQL');
CREATE ROLE app LOGIN;
SELECT idem.distribute();
SELECT idem.grant_access('app', '{queue, admin}');
SQL

for my $node (@nodes)
{
	my $q = $node->name;
	my $app = sub { $node->safe_psql('postgres', $_[0], extra_params => [ '-U', 'app' ]) };

	is($app->("SELECT string_agg(outcome, ' ') FROM idem.enqueue_all('$q', '{a, b, c, d, a}', '{1, 2, 3, 4, 1}', '{l, l, l, l, l}')"),
		'new new new new replay', "$q: a batch is enqueued");
	is( $app->(<<~"SQL"), "t\nt\nc|t", "$q: a lane goes on after an ack and a cancel");
		SELECT idem.cancel('$q', 'b');
		SELECT idem.ack_all('$q', array_agg(key), array_agg(attempt)) FROM idem.dequeue('$q', max_count => 5);
		SELECT key, idem.nack('$q', key, attempt, 'refused', dead => true) FROM idem.dequeue('$q');
		SQL
	is($app->("SELECT depth, dead, in_doubt FROM idem.queues WHERE queue = '$q'"), '1|1|1', "$q: queues counts them");
	like(($node->psql('postgres', 'SELECT payload FROM idem.message_store', extra_params => [ '-U', 'app' ]))[2],
		qr/permission denied/, "$q: ... and gives no right to read a payload");
	is(admin("SELECT problem FROM idem._queue_health WHERE subject = '$q' ORDER BY 1"),
		"blocked_lane\ndead_messages", "$q: the problems are found");
	is(admin("SELECT event FROM idem._queue_trace WHERE key = 'c' ORDER BY at"), "enqueued\ndelivered\ndead", "$q: a key is traced");
	is($node->safe_psql('postgres', "SELECT idem._redact_messages('$q', 'c', NULL)"), 1, "$q: a message is redacted");

	admin("UPDATE idem.message_store SET keep_until = now() WHERE queue = '$q' AND state = 'd'; SELECT idem.purge()");
	is(admin("SELECT key, state, payload FROM idem.messages WHERE queue = '$q' ORDER BY key"),
		"a|done|\nb|cancelled|\nc|dead|\nd|waiting|4", "$q: clean-up keeps the keys");
	is($app->("SELECT outcome FROM idem.enqueue('$q', 'a', '1')"), 'replay', "$q: ... which still replay");

	is( $app->(<<~"SQL"), "c|t\nnew\nreplaced\nnew\ns\@2020-01-01T00:00:00Z|\nt\n2\n3", "$q: deaths, debouncing and schedules");
		SELECT key, idem.ack_dead('$q', key, attempt) FROM idem.dequeue_dead('$q');
		SELECT outcome FROM idem.enqueue_debounced('$q jobs', 'k', '1', '0');
		SELECT outcome FROM idem.enqueue_debounced('$q jobs', 'k', '2', '0');
		SELECT outcome FROM idem.add_schedule('$q jobs', 's', '1 day', '2020-01-01Z');
		SELECT key, payload FROM idem.dequeue('$q jobs');
		SELECT idem.remove_schedule('$q jobs', 's');
		SELECT payload FROM idem.dequeue('$q jobs', wait => '1 minute');
		SELECT idem.delete_queue('$q jobs', forget => true);
		SQL
	is($app->("SELECT idem.delete_queue('$q', forget => true)"), 4, "$q: the queue is deleted");
	is(admin(join ' UNION ALL ', map { "SELECT queue FROM idem.${_}_store" } qw(message place lane debounce schedule)), '', "$q: ... whole");
}

done_testing();

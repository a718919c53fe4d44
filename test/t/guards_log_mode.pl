# In log mode a write passes, and is logged without its values and counted for its table.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemSession;
use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $session = IdemSession->new($node);
my $other = IdemSession->new($node);
my $log_offset = 0;

# Returns the violations that were logged since the last call.
sub get_violations
{
	my $log = slurp_file($node->logfile, $log_offset);

	$log_offset += length $log;
	return join "\n", $log =~ /idem allowed a write in log mode: (.*)/g;
}

$other->run(<<'SQL');
CREATE TABLE cards (id int PRIMARY KEY, balance int, note text, active boolean);
INSERT INTO cards VALUES (7, 100);
CREATE TABLE orders (id int PRIMARY KEY, status text) PARTITION BY HASH (id);
CREATE TABLE orders_0 PARTITION OF orders FOR VALUES WITH (MODULUS 1, REMAINDER 0);
INSERT INTO orders VALUES (1, 'ordered'), (2, 'undeclared');
SELECT idem.add_lost_update_guard('cards', action => 'log')
SQL

$session->run(q{SET client_min_messages = log; BEGIN; SELECT balance FROM cards WHERE id = 7 /* secret */});
$other->run('UPDATE cards SET balance = 30');
is( $session->run(
		q{UPDATE cards SET balance = 40.0, note = E'sec\'ret' || $x$secret$x$, active = TRUE RETURNING balance; COMMIT}),
	40, 'the write passes');
is($session->get_messages, '', 'the client gets no message');
unlike(slurp_file($node->logfile), qr/sec.*ret/, 'the log has no values');
is( get_violations(),
	'feature=lost_update outcome=stale_write table="public.cards" key=(id)=(7) column="balance" '
	  . 'read="SELECT balance FROM cards WHERE id = ?" '
	  . 'write="UPDATE cards SET balance = ?, note = ? || ?, active = ? RETURNING balance"',
	'it has the table, key, column and both statements');

my $ADD = q{SELECT idem.add_state_machine('orders', 'status', '{"ordered": ["billed", "cancelled"],
	"billed": ["cancelled"]}', '{ordered}', history => true};
is($other->get_sqlstate("$ADD, action => 'log')"), '23I01', 'a state machine validates existing rows');
is($other->run("$ADD, action => 'log', validate => false)"), 't', '... unless validate is false');

$session->run('BEGIN; SELECT status FROM orders');
$other->run("UPDATE orders SET status = 'billed' WHERE id = 1");
$session->run(<<'SQL');
UPDATE orders SET status = 'cancelled' WHERE id = 1;
UPDATE orders SET status = 'cancelled' WHERE id = 1;
UPDATE orders SET status = 'ordered' WHERE id = 1;
UPDATE orders SET status = NULL WHERE id = 2;
INSERT INTO orders VALUES (3, 'billed');
COMMIT
SQL
my $violations = get_violations();
is( join(' ', $violations =~ /outcome=(\w+)/g),
	'stale_write repeated_transition illegal_transition illegal_transition illegal_transition',
	'a state machine logs each violation once');
like($violations, qr/read="SELECT status FROM orders" write="UPDATE orders SET status = \? WHERE id = \?"/,
	'... with both statements');
is($other->run("SELECT string_agg(to_state, ' ' ORDER BY changed_at) FROM idem.state_changes"),
	'billed cancelled ordered billed', 'its history has the illegal transitions');

is($other->run('SELECT tbl, outcome, calls FROM idem.stats WHERE tbl IS NOT NULL ORDER BY 1, 2') . "\n",
	<<'TEXT', 'stats counts them for each table');
cards|logged_stale_write|1
orders|logged_illegal_transition|3
orders|logged_repeated_transition|1
orders|logged_stale_write|1
TEXT
my $HEALTH = 'SELECT problem, severity, subject, count FROM idem.health ORDER BY subject';
is($other->run($HEALTH), "logged_violations|warning|public.cards|1\nlogged_violations|warning|public.orders|5",
	'and so does health');

$other->run('ALTER TABLE cards DROP CONSTRAINT cards_pkey; UPDATE cards SET balance = 1; ALTER TABLE cards ADD PRIMARY KEY (id)');
like(get_violations(), qr/outcome=unchecked_write/, 'a write that cannot be checked is logged too');

$other->run("$ADD, validate => false), idem.add_lost_update_guard('cards')");
is($other->run($HEALTH), '', 'health is empty once the guards raise');
is($other->get_sqlstate("UPDATE orders SET status = 'ordered' WHERE id = 3"), '23I01', '... as they now do');

$other->run("$ADD, action => 'log', validate => false), idem.add_lost_update_guard('orders')");
$session->run('BEGIN; SELECT status FROM orders');
$other->run("UPDATE orders SET status = 'billed' WHERE id = 1");
is($session->get_sqlstate("UPDATE orders SET status = 'cancelled' WHERE id = 1"),
	'23I03', 'a guard in log mode does not weaken another on the same column');

$_->quit for $session, $other;
done_testing();

# After an interrupted DETACH CONCURRENTLY, no other partition can accept the hidden facts.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemSession;
use IdemTest qw(start_node);
use Test::More;

my $node = start_node('main', conf => 'autovacuum = off');
my $session = IdemSession->new($node);
my $reader = IdemSession->new($node);

$session->run(<<'SQL');
CREATE TABLE facts (id int) PARTITION BY RANGE (id);
CREATE TABLE facts_old PARTITION OF facts FOR VALUES FROM (0) TO (10);
CREATE TABLE spare (id int NOT NULL);
SELECT idem.add_ledger('facts', '{id}');
INSERT INTO facts VALUES (1)
SQL

# The only lock that the command waits for is the reader's, after its first step has committed.
$reader->run('BEGIN; TABLE facts');
$session->run("SET lock_timeout = '10ms'");
is($session->get_sqlstate('ALTER TABLE facts DETACH PARTITION facts_old CONCURRENTLY'),
	'55P03', 'the detach is interrupted');
$session->run('RESET lock_timeout');
$reader->run('COMMIT');

my $CREATE = 'CREATE TABLE facts_new PARTITION OF facts';
for my $command ("$CREATE DEFAULT", 'ALTER TABLE facts ATTACH PARTITION spare DEFAULT', "$CREATE FOR VALUES FROM (1) TO (20)",
	'ALTER TABLE facts ATTACH PARTITION spare FOR VALUES FROM (0) TO (10)')
{
	$session->run('BEGIN');
	like($session->get_sqlstate($command), qr/0A000|42P17/, "rejected: $command");
	$session->run('ROLLBACK');
}
is($session->get_sqlstate("$CREATE FOR VALUES FROM (10) TO (20)"), '00000', 'a disjoint partition is allowed');

$session->run('ALTER TABLE facts DETACH PARTITION facts_old FINALIZE');
is($session->get_sqlstate('CREATE TABLE facts_rest PARTITION OF facts DEFAULT'),
	'0A000', 'FINALIZE records the archive');
is($session->get_sqlstate('CREATE TABLE facts_later PARTITION OF facts FOR VALUES FROM (20) TO (30)'),
	'00000', '... with its bound');

$_->quit for $session, $reader;
done_testing();

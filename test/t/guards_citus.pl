# The lost-update guard rejects tables that Citus distributes, and accept_event works on them.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemCitus qw(citus_settings add_workers);
use IdemSession;
use IdemTest qw(start_node);
use Test::More;

my $settings = citus_settings() . "citus.enable_unsafe_triggers = on\n";
my @nodes = map { start_node($_, conf => $settings) } qw(coordinator worker);

$_->safe_psql('postgres', 'DROP EXTENSION idem; DROP SCHEMA idem; CREATE EXTENSION citus') for @nodes;
$nodes[0]->safe_psql('postgres', 'CREATE EXTENSION idem');
add_workers(@nodes);

my ($session, $other) = map { IdemSession->new($nodes[0]) } 1, 2;
$session->run(<<'SQL');
SELECT idem.distribute();
CREATE TABLE cards (id int PRIMARY KEY, balance int);
INSERT INTO cards VALUES (1, 100);
SELECT idem.add_lost_update_guard('cards')
SQL

$session->run('BEGIN; TABLE cards');
$other->run('UPDATE cards SET balance = 30');
is($session->get_sqlstate('UPDATE cards SET balance = 40'), '23I03', 'the guard works on a local table');
$session->run('ROLLBACK');

$session->run("SELECT create_distributed_table('cards', 'id')");
is($session->get_sqlstate('UPDATE cards SET balance = 40'), '0A000', 'once it is distributed, writes are rejected');
is($session->run('SELECT problem FROM idem.health'), 'unenforceable_guard', '... and health says why');
$session->run("SELECT idem.remove_lost_update_guard('cards')");
is($session->get_sqlstate('UPDATE cards SET balance = 40'), '00000', '... until the guard is removed');
is($session->get_sqlstate("SELECT idem.add_lost_update_guard('cards')"), '0A000', 'adding it is an error');

$session->run(<<'SQL');
CREATE TABLE posts (id int PRIMARY KEY, version int);
SELECT create_distributed_table('posts', 'id');
SELECT idem.add_version('posts', 'version');
INSERT INTO posts VALUES (1, 5)
SQL
is($nodes[0]->safe_psql('postgres', 'UPDATE posts SET version = version WHERE id = 1 RETURNING version'),
	5, "a shard keeps a self-assigned version, in a session's first statement");

is( $session->run(<<'SQL'), "new\nreplay\nstale\ntied", 'accept_event has its outcomes on distributed tables');
BEGIN;
SELECT idem.accept_event('s', key, 'subject', sequence)
FROM (VALUES ('b', 2), ('b', 2), ('a', 1), ('c', 2)) AS events (key, sequence);
COMMIT
SQL

$_->quit for $session, $other;
done_testing();

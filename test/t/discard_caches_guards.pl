# Guards are added, enforced, moved and removed though each access to the catalogs
# flushes every cache.  It needs a server with assertions.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use Test::More;

my $node = start_node('main');
plan skip_all => 'this server was built without assertions' if $node->safe_psql('postgres', 'SHOW debug_assertions') eq 'off';

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE orders (id int PRIMARY KEY, status text, version int) PARTITION BY LIST (id);
CREATE TABLE orders_1 PARTITION OF orders FOR VALUES IN (1);
CREATE TABLE orders_2 PARTITION OF orders FOR VALUES IN (2);
CREATE TABLE billed (id int) PARTITION BY LIST (id);
CREATE TABLE billed_1 PARTITION OF billed FOR VALUES IN (1);
CREATE TABLE cancelled (id int PRIMARY KEY);
INSERT INTO orders VALUES (1, 'a', 1);
SQL

for my $step (split /\n/, <<'STEPS')
23I01 SELECT idem.add_state_machine('orders', 'status', '{"b": []}')
00000 SELECT idem.add_state_machine('orders', 'status', '{"a": ["c"]}', '{a}', history => true)
00000 SELECT idem.add_state_machine('orders', 'status', '{"a": ["b"]}'), idem.add_version('orders', 'version')
00000 UPDATE orders SET id = 2, status = 'b' WHERE idem.can_transition('orders', 'status', status, 'b')
00000 ALTER TABLE orders DETACH PARTITION orders_2
23I02 UPDATE orders_2 SET status = 'b'
00000 ALTER TABLE orders ATTACH PARTITION orders_2 FOR VALUES IN (2)
23I03 UPDATE orders SET version = 1
00000 SELECT idem.remove_state_machine('orders', 'status'), idem.remove_version('orders')
00000 SELECT idem.add_ledger('billed', '{id}'), idem.add_ledger('cancelled', '{id}')
00000 SELECT idem.add_exclusion('{billed, cancelled}')
00000 SELECT idem.record('billed', '{"id": 1}') FROM generate_series(1, 2)
23I06 INSERT INTO cancelled VALUES (1)
0A000 ALTER TABLE billed DETACH PARTITION billed_1
00000 SELECT idem.remove_exclusion('{billed, cancelled}')
00000 ALTER TABLE billed DETACH PARTITION billed_1
23I05 DELETE FROM billed_1
00000 ALTER TABLE billed ATTACH PARTITION billed_1 FOR VALUES IN (1)
00000 CREATE TABLE billed_rest PARTITION OF billed DEFAULT
0A000 DROP TABLE billed_1
0A000 CREATE TABLE heir () INHERITS (cancelled)
00000 SELECT idem.remove_exclusion('{billed, cancelled}'), idem.remove_ledger('billed')
2BP01 TRUNCATE idem.once_store
STEPS
{
	my ($state, $sql) = split / /, $step, 2;
	my (undef, $output) = $node->psql('postgres', "SET debug_discard_caches = 1; $sql;\n\\echo :SQLSTATE", on_error_stop => 0);

	like($output, qr/^$state\z/m, $step);
}

done_testing();

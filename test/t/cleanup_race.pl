# Clean-up deletes rows just as their keys are used again, and no caller can tell.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node run_load);
use Test::More;

my $node = start_node('main', conf => 'idem.cleanup_interval = 5ms');

# Each client has keys of its own, and all of them have expired, so there is one right answer.
$node->safe_psql('postgres', <<'SQL');
CREATE FUNCTION use_again(k text, q text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    ASSERT (idem.claim('s', k, random()::text, ttl => '1 us')).outcome = 'new', 'claim';
    PERFORM idem.complete('s', k, 'done');
    ASSERT (idem.run('r', k, 'SELECT 1', ttl => '1 us', wait => '0')).outcome = 'new', 'run';
    ASSERT idem.once('s', k, '1 us'), 'once';
    ASSERT (idem.rate_limit('s', k, 1, '1 us')).allowed, 'rate_limit';
    ASSERT (idem.enqueue(q, k, to_jsonb(random()), ttl => '1 us')).outcome = 'new', 'enqueue';
    ASSERT (SELECT idem.ack(q, key, attempt) FROM idem.dequeue(q, in_transaction => true)), 'dequeue';
END
$$;
SQL

for my $level ('READ COMMITTED', 'REPEATABLE READ')
{
	my $load = run_load($node, clients => 4, seconds => 3, kills => 0, crashes => 0, script => <<~"PGBENCH");
		\\set key random(1, 100) * 10 + :client
		BEGIN ISOLATION LEVEL $level;
		SELECT use_again(:key::text, :client::text);
		COMMIT;
		PGBENCH
	is_deeply($load->{errors}, [], "$level: every key is new, and no transaction fails");
}
ok( $node->poll_query_until('postgres', <<~'SQL'), 'clean-up was at work on all those tables');
	SELECT bool_and(n_tup_del > 0) FROM pg_stat_user_tables
	WHERE relname IN ('key_store', 'once_store', 'limit_store', 'message_store')
	SQL

done_testing();

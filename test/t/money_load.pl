# Duplicates and opposite transfers, and then calls of every kind on a few accounts,
# while backends are killed and the server crashes.
use strict;
use warnings FATAL => 'all';

use IdemMoneyLoad qw(check_contention);
use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', conf => 'deadlock_timeout = 100ms');

for my $level ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE')
{
	my $book = $level =~ tr/ /_/r;

	$node->safe_psql('postgres', <<~"SQL");
		SELECT idem.open_account('$book', 'card', 'EUR', -100), idem.open_account('$book', 'shop', 'EUR')
		SQL
	$node->pgbench(
		'--no-vacuum --client=32 --transactions=1 --max-tries=100', 0,
		[qr{processed: 32/32}], [qr/^$/], "32 duplicates of a debit that fits once, $level",
		{
			"race_$book" => <<~"SQL"
				BEGIN ISOLATION LEVEL $level;
				SELECT pg_sleep(CASE outcome WHEN 'new' THEN 0.3 END) FROM idem.transfer('$book', 'k', 'card', 'shop', 80);
				COMMIT;
				SQL
		});
	is($node->safe_psql('postgres', "SELECT max(balance) FROM idem.balances WHERE book = '$book'"),
		80, "it was paid once, $level");
}

$node->safe_psql('postgres', "SELECT idem.open_account('m', n::text, 'EUR', -200) FROM generate_series(0, 1) AS n");
$node->pgbench(
	'--no-vacuum --client=8 --transactions=500', 0,
	[qr{processed: 4000/4000}], [qr/^$/], 'opposite transfers do not deadlock',
	{
		opposite => <<~'SQL'
			SELECT idem.transfer('m', gen_random_uuid()::text, (:client_id % 2)::text, (1 - :client_id % 2)::text, 1,
			                     must_succeed => false);
			SQL
	});

check_contention($node);

done_testing();

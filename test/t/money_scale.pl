# The room that a transfer takes, and the pages that calls read on an account with a long past.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use JSON::PP;
use Test::More;

my $TRANSFERS = 50_000;
my $node = start_node('main', conf => "autovacuum = off\nidem.cleanup_interval = 0\nidem.direct_access = on");

# The pages that a statement touches, once it is planned and cached.
sub pages
{
	my ($sql) = @_;
	my $plan = decode_json($node->safe_psql('postgres',
		"$sql \\g /dev/null\n" x 2 . "EXPLAIN (ANALYZE, BUFFERS, FORMAT JSON) $sql"));

	return $plan->[0]{Plan}{'Shared Hit Blocks'} + $plan->[0]{Plan}{'Shared Read Blocks'};
}

$node->safe_psql('postgres', <<"SQL");
SELECT idem.open_account('shop', 'user:' || n, 'EUR', NULL) FROM generate_series(0, 49) AS n;
DO \$\$
DECLARE
    a int;
BEGIN
    PERFORM setseed(0);
    FOR n IN 1 .. $TRANSFERS LOOP
        a := floor(random() * 50);
        PERFORM idem.transfer('shop', md5(n::text)::uuid::text, 'user:' || a,
                              'user:' || (a + 1 + floor(random() * 49)::int) % 50, 100);
        IF n % 20 = 0 THEN COMMIT; END IF;
    END LOOP;
END
\$\$;
SQL
cmp_ok(
	$node->safe_psql('postgres', <<~"SQL"), '<=', 300, 'bytes a transfer, with a UUID as its key');
		SELECT sum(pg_total_relation_size(oid)) / $TRANSFERS FROM pg_class
		WHERE relnamespace = 'idem'::regnamespace AND relkind = 'r'
		SQL

my $latest = q{SELECT key, amount, balance FROM idem.entries WHERE book = 'shop' AND account = 'user:0'
               ORDER BY page DESC, posted_at DESC LIMIT 50};
cmp_ok(pages($latest), '<', 200, 'the latest 50 of 2,000 entries come from an index');
$node->safe_psql('postgres', 'ANALYZE');
cmp_ok(pages($latest), '<', 200, 'with statistics too');

my $batch = q{SELECT count(idem.transfer('shop', gen_random_uuid()::text, 'user:2', 'user:3', 1))
              FROM generate_series(1, 5000)};
cmp_ok(pages($batch) / 5000, '<', 45, 'a long transaction does not reread its own versions of an account');

# A third of the holds are released, a third expire, and a third stay.
$node->safe_psql('postgres', <<'SQL');
DO $$
BEGIN
    FOR n IN 1 .. 10000 LOOP
        PERFORM idem.hold('shop', 'hold ' || n, 'user:0', 'user:1', 1,
                          CASE n % 3 WHEN 1 THEN '1 us' ELSE interval '1 day' END);
        PERFORM idem.release_hold('shop', 'hold ' || n) WHERE n % 3 = 0;
        COMMIT;
    END LOOP;
END
$$;
SQL
my $key = 'gen_random_uuid()::text';
cmp_ok(pages("SELECT idem.transfer('shop', $key, 'user:0', 'user:1', 1)"), '<', 60, 'a transfer reads no old hold');
cmp_ok(pages("SELECT idem.hold('shop', $key, 'user:0', 'user:1', 1, '1 us')"), '<', 100, 'nor does an expiry');
$node->safe_psql('postgres', 'ANALYZE');
cmp_ok(pages("SELECT * FROM idem.balances WHERE book = 'shop' AND account = 'user:0'"), '<', 30, 'nor does a balance');
is($node->safe_psql('postgres', "SELECT held FROM idem.balances WHERE account = 'user:0'"), 3333, 'which counts the live ones');

# The pages for each of COUNT transfers on two new accounts in one transaction, each with a savepoint.
sub with_savepoints
{
	my ($count) = @_;
	return pages("SELECT with_savepoints($key, $count)") / $count;
}
$node->safe_psql('postgres', <<'SQL');
CREATE FUNCTION with_savepoints(book text, count int) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM idem.open_account(book, name, 'EUR', NULL) FROM unnest('{a, b}'::text[]) AS name;
    FOR n IN 1 .. count LOOP
        BEGIN
            PERFORM idem.transfer(book, n::text, 'a', 'b', 1);
        EXCEPTION WHEN division_by_zero THEN
        END;
    END LOOP;
END
$$;
SQL
cmp_ok(with_savepoints(10_000), '<', 1.1 * with_savepoints(1000), 'ten times the savepoints read ten times the pages');

# A busy account has 20,000 entries of now and 20,000 of long ago, with a live one ahead of them.
$node->safe_psql('postgres', <<'SQL');
SELECT idem.open_account('long', 'bank', 'EUR', NULL, busy => true), idem.open_account('long', 'ann', 'EUR', 0, 1000000);
CREATE FUNCTION batch(dated timestamptz) RETURNS bigint
RETURN (SELECT count(*) FROM idem.transfer_all('long', ARRAY(SELECT gen_random_uuid()::text FROM generate_series(1, 10000)),
    array_fill('bank'::text, '{10000}'), array_fill('ann'::text, '{10000}'), array_fill(1::bigint, '{10000}'),
    effective_at => array_fill(dated, '{10000}')));
SELECT idem.transfer('long', 'live', 'bank', 'ann', 1);
SELECT batch('2020-01-01'), batch('2020-01-02');
SELECT idem.close_period('long', '2020-02-01');
SQL
my $balance = q{SELECT idem.balance_at('long', 'bank', 'infinity')};
cmp_ok(pages($balance), '<', 60, 'balance_at reads no imported history of a closed period');
$node->safe_psql('postgres', "SELECT batch(NULL), batch(NULL); SELECT idem.close_period('long', clock_timestamp())");
cmp_ok(pages($balance), '<', 60, 'nor any other');
cmp_ok(pages(q{SELECT idem.balance_at('long', 'ann', '2020-03-01')}), '<', 1200, 'a time within one reads only that period');
is($node->safe_psql('postgres', $balance), -40_001, 'and it is right');
cmp_ok(pages($latest =~ s/'shop'/'long'/r =~ s/user:0/bank/r), '<', 60, 'the latest entries of a busy account come from an index');

# An early time in an open period of 10,000 entries, on an ordinary account and on a busy one.
$node->safe_psql('postgres', 'SELECT batch(NULL)');
my $early_time = $node->safe_psql('postgres', <<'SQL');
SELECT posted_at FROM idem.entries WHERE book = 'long' AND account = 'ann'
ORDER BY page DESC, posted_at DESC OFFSET 9799 LIMIT 1
SQL
for my $case ([ ann => 40_201 ], [ bank => -40_201 ])
{
	my ($account, $expected) = @$case;
	my $query = "SELECT idem.balance_at('long', '$account', '$early_time')";

	cmp_ok(pages($query), '<', 120, "balance_at of $account does not read past an early time");
	is($node->safe_psql('postgres', $query), $expected, 'and it is right');
}

# The pages for each of COUNT calls on one row in one transaction.  CALL uses the number n.
sub measure_repeated_call
{
	my ($call, $count) = @_;
	return pages(<<~"SQL") / $count;
		WITH credits AS MATERIALIZED (
		    SELECT count(idem.transfer('long', $key, 'bank', 'fees', 1)) FROM generate_series(1, $count))
		SELECT count(idem.$call) FROM generate_series(1, (TABLE credits)) AS n
		SQL
}
$node->safe_psql('postgres', <<'SQL');
SELECT idem.open_account('long', 'fees', 'EUR', busy => true), idem.hold('long', 'held', 'ann', 'fees', 1, '1 day');
SQL
for my $call ("transfer('long', $key, 'fees', 'bank', 1)", "adjust_hold('long', $key, 'held', n, '1 day')")
{
	cmp_ok(measure_repeated_call($call, 2000), '<', 1.2 * measure_repeated_call($call, 500),
		"$call is linear within a transaction");
}

my $redact = q{SELECT idem.redact('long', account => 'nobody')};
cmp_ok(pages($redact), '<', 60, 'redact reads no posting of another account');

# Each sweep counts the holds for an account whose stored sum is too high.
$node->safe_psql('postgres', q{SELECT idem.open_account('shop', 'capped', 'EUR', 0, 10), idem.hold('shop', 'all', 'user:0', 'capped', 10, NULL)});
cmp_ok(pages("SELECT idem.sweep('shop', $key, 'user:1', 'capped')"), '<', 80, "a ceiling reads no other account's holds");

# The most memory that the session's contexts have, after any of COUNT batches to the same 2,000 payees in one transaction.
sub payout_memory
{
	my ($count) = @_;
	return $node->safe_psql('postgres', <<~"SQL");
		SELECT max((SELECT sum(total_bytes) FROM pg_backend_memory_contexts WHERE done > 0))
		FROM generate_series(1, $count), payout(generate_series) AS done
		SQL
}
$node->safe_psql('postgres', <<'SQL');
SELECT idem.open_account('payout', n::text, 'EUR', NULL) FROM generate_series(0, 2000) AS n;
CREATE FUNCTION payout(round int) RETURNS bigint
RETURN (SELECT count(*) FROM idem.transfer_all('payout', ARRAY(SELECT gen_random_uuid()::text FROM generate_series(1, 2000)),
    array_fill('0'::text, '{2000}'), ARRAY(SELECT generate_series(1, 2000)::text), array_fill(round::bigint, '{2000}')));
SQL
cmp_ok(payout_memory(30), '<', payout_memory(3) + 1_000_000, 'a payout run takes flat memory');
is($node->safe_psql('postgres', 'SELECT * FROM idem.verify()'), '', 'the books are sound');

done_testing();

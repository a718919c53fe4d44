# Money under load, for one server and for Citus.  Meanwhile backends are killed, and accounts
# are switched to busy and back.
package IdemMoneyLoad;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use IdemMoneyModel;
use IdemTest qw(run_load);
use Test::More;

our @EXPORT_OK = qw(check_models_at_once check_contention);

# Each client follows a model of its own, and all of them use one bank.  A step and the note
# of its answer commit together, so a client that is killed goes on where it was.
sub check_models_at_once
{
	my ($node, %options) = @_;
	my @models = map { [ IdemMoneyModel->new(prefix => "client $_ ", shared => 1)->steps($options{steps} // 500) ] } 0 .. 3;
	my $rows = join ",\n", map {
		my $client = $_;
		map { "($client, $_, \$step\$$models[$client][$_][0]\$step\$)" } 0 .. $#{ $models[$client] }
	} 0 .. $#models;

	$node->safe_psql('postgres', $IdemMoneyModel::FUNCTIONS . <<~'SQL' . "INSERT INTO steps VALUES $rows");
		CREATE TABLE steps (client int, n int, query text, line text, PRIMARY KEY (client, n));
		CREATE FUNCTION next_step(who int) RETURNS boolean LANGUAGE plpgsql AS $$
		DECLARE
		    step steps;
		BEGIN
		    PERFORM pg_advisory_xact_lock(who);
		    SELECT * INTO step FROM steps WHERE client = who AND line IS NULL ORDER BY n LIMIT 1;
		    IF FOUND THEN
		        EXECUTE step.query INTO step.line;
		        UPDATE steps SET line = coalesce(step.line, 'NULL') WHERE client = who AND n = step.n;
		    END IF;
		    RETURN step.n IS NOT NULL;
		END
		$$;
		CREATE PROCEDURE finish() LANGUAGE plpgsql AS $$
		BEGIN
		    FOR client IN 0 .. 3 LOOP
		        WHILE next_step(client) LOOP COMMIT; END LOOP;
		    END LOOP;
		END
		$$;
		SQL

	my $load = run_load($node, clients => 5, seconds => 4, crashes => $options{crashes}, script => <<~'PGBENCH');
		\if :client = 4
		    SELECT idem.alter_account('m', gen_random_uuid()::text, 'bank', jsonb_build_object('busy', random() < 0.7));
		    SELECT idem.close_period('m', clock_timestamp() - interval '1000 years');
		    \sleep 20 ms
		\else
		    SELECT next_step(:client);
		\endif
		\sleep 2 ms
		PGBENCH
	is_deeply($load->{errors}, [], 'models at once: clients saw no error');
	cmp_ok($node->safe_psql('postgres', 'SELECT count(line) FROM steps'), '>', 20, '... and took steps under load');

	$node->safe_psql('postgres', 'CALL finish()');
	for my $client (0 .. $#models)
	{
		my @lines = split /\n/, $node->safe_psql('postgres', "SELECT line FROM steps WHERE client = $client ORDER BY n"), -1;
		is(IdemMoneyModel::differences($models[$client], \@lines), '', "... client $client got its model's answers");
	}
	is($node->safe_psql('postgres', "SELECT * FROM idem.verify('m')"), '', '... and the book is sound');
	return;
}

my $CONTENTION = <<'SQL';
SELECT idem.open_account('c', 'bank', 'EUR', NULL, busy => true),
       idem.open_account('c', 'fees', 'EUR', busy => true), idem.open_account('c', 'ordinary', 'EUR');
SELECT idem.open_account('c', n::text, 'EUR', 0, CASE WHEN n > 2 THEN 400 END, busy => n % 2 = 0),
       idem.transfer('c', 'fund ' || n, 'bank', n::text, 200)
FROM generate_series(0, 4) AS n;
CREATE TABLE closed (account text, until timestamptz, balance bigint);

-- Keys that move on with the clock, so that duplicates keep meeting.
CREATE FUNCTION current_key() RETURNS bigint
RETURN (extract(epoch FROM clock_timestamp()) * 100)::bigint + (random() * 3)::int;

-- The call follows from the key, unless "stray" moves it to other accounts.
-- Gives the time of the posting in microseconds, or 0.
CREATE FUNCTION operate(way int, n bigint, stray int) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    key text := way || '-' || n;
    a text := (n + stray) % 5;
    b text := (n + stray + 1 + n / 5 % 4) % 5;
    amount bigint := n * 37 % 90 + 1;
    at timestamptz;
BEGIN
    CASE way
    WHEN 1 THEN at := (idem.transfer('c', key, a, b, amount, must_succeed => false)).posted_at;
    WHEN 2 THEN at := (idem.transfer('c', key, b, a, amount, effective_at => to_timestamp(n / 100.0 - 0.1))).posted_at;
    WHEN 3 THEN
        at := (idem.post('c', key, jsonb_build_array(jsonb_build_object('from', a, 'to', 'bank', 'amount', amount),
                                                     jsonb_build_object('from', 'bank', 'to', b, 'amount', amount)))).posted_at;
    WHEN 4 THEN PERFORM idem.hold('c', key, CASE n % 3 WHEN 0 THEN 'bank' ELSE a END, b, amount, '200 ms');
    WHEN 5, 6 THEN at := (idem.capture('c', key, '4-' || n - 3, 1 + n % 20, final => way = 5)).posted_at;
    WHEN 7 THEN PERFORM idem.release_hold('c', '4-' || n - 4);
    WHEN 8 THEN at := (idem.refund('c', key, '1-' || n - 3, 1 + n % 40)).posted_at;
    WHEN 9 THEN at := (idem.refund('c', key, '3-' || n / 4 * 4 - 4, amounts => ARRAY[1 + n % 30, n % 30])).posted_at;
    WHEN 10 THEN
        PERFORM idem.lock_accounts('c', ARRAY[b, 'bank', a]);
        at := (idem.transfer('c', key, a, 'bank', amount)).posted_at;
        PERFORM idem.transfer('c', key || ' on', 'bank', b, amount);
    WHEN 11 THEN PERFORM idem.adjust_hold('c', key, '4-' || n - 2, 1 + n % 100, '100 ms');
    WHEN 12 THEN PERFORM idem.sweep('c', key, a, CASE n % 2 WHEN 0 THEN 'bank' ELSE b END, 60);
    WHEN 13 THEN
        PERFORM FROM (SELECT array_agg(key || '-' || i), array_agg(((n + i) % 5)::text),
                             array_agg(((n + i + 1 + i % 3) % 5)::text), array_agg(i::bigint)
                      FROM generate_series(1, 20) AS i) AS v (keys, payers, payees, amounts),
                     idem.transfer_all('c', keys, payers, payees, amounts);
    WHEN 14 THEN
        PERFORM idem.alter_account('c', key, CASE n % 4 WHEN 0 THEN 'bank' ELSE a END,
                                   jsonb_build_object('busy', n % 3 > 0, 'state', CASE n % 20 WHEN 1 THEN 'frozen' ELSE 'open' END));
    WHEN 15 THEN
        PERFORM idem.transfer_all('c', array_agg(key || '-' || i ORDER BY i * (stray - 1)),
                                  array_agg('bank'::text), array_agg('fees'::text), array_agg(1::bigint))
        FROM generate_series(1, 30) AS i;
    WHEN 16 THEN
        PERFORM idem.alter_account('c', key, 'fees', jsonb_build_object('metadata', n));
        PERFORM idem.lock_accounts('c', ARRAY[a, b]);
        PERFORM idem.transfer('c', key || ' then', a, b, amount);
    WHEN 17 THEN
        PERFORM idem.close_period('c', to_timestamp(n / 100.0 - 0.2));
        PERFORM idem.transfer('c', key, a, b, amount);
    WHEN 18 THEN
        PERFORM idem.lock_accounts('c', ARRAY[a, b, 'ordinary']);
        PERFORM idem.alter_account('c', key, 'ordinary', '{"max_balance": 1000000000}');
        PERFORM idem.transfer('c', key || ' then', a, b, amount, effective_at => to_timestamp(n / 100.0 - 0.25));
    WHEN 19 THEN PERFORM idem.hold('c', key, a, 'ordinary', 1, '100 ms');
    END CASE;
    RETURN coalesce(extract(epoch FROM at) * 1000000, 0);
EXCEPTION WHEN SQLSTATE '23I07' OR SQLSTATE '23I10' OR SQLSTATE '23I11' THEN
    RETURN 0;
END
$$;

CREATE FUNCTION close_and_note(until timestamptz) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM idem.close_period('c', until);
    INSERT INTO closed SELECT a, until, idem.balance_at('c', a, until) FROM unnest('{bank, 0, 1, 4}'::text[]) AS a;
END
$$;
SQL

# Duplicates and calls of every kind on a few accounts that are short of money and of room.
# Ways 15 to 18 are the allowed orders of calls, and any deadlock among them fails the test.
sub check_contention
{
	my ($node, %options) = @_;
	my $sql = sub { return $node->safe_psql('postgres', $_[0]) };

	$sql->($CONTENTION);
	my $load = run_load($node, seconds => 6, kills => 20, crashes => 1, script => <<~'PGBENCH');
		SELECT current_key() AS n \gset
		\set way random(1, 21)
		\set stray CASE WHEN random(1, 10) = 1 THEN 2 ELSE 0 END
		\if :way = 20
		    BEGIN;
		    SELECT operate(1, :n, :stray);
		    ROLLBACK;
		    SELECT 1 / (sum(balance) = 0 AND NOT bool_or(available < min_balance OR balance > max_balance))::int
		    FROM idem.balances WHERE book = 'c';
		\elif :way = 21 AND :client = 0
		    SELECT close_and_note(clock_timestamp());
		    SELECT 1 / (count(*) = 0)::int FROM idem.verify('c');
		\elif :way < 20
		    SELECT operate(:way, :n, :stray) AS at \gset
		    \if :at > 0
		        \ack :way :n :at
		    \endif
		\endif
		PGBENCH
	$options{settle}->() if $options{settle};

	is_deeply($load->{errors}, [], 'contention: clients saw no deadlock, overdraft or other error');
	cmp_ok(scalar @{ $load->{acks} }, '>', 10, '... and were answered');

	my %posted = map { $_ => 1 } split /\n/, $sql->(<<~'SQL');
		SELECT replace(key, '-', ' ') || ' ' || (extract(epoch FROM posted_at) * 1000000)::bigint
		FROM idem.posting_store WHERE book = 'c' AND leg = 1
		SQL
	is_deeply([ grep { !$posted{$_} } @{ $load->{acks} } ], [], '... each acknowledged key was posted when it said');
	is($sql->("SELECT * FROM idem.verify('c')"), '', '... verify finds nothing');
	is($sql->(<<~'SQL'), '', '... closed balances stayed put, and every balance_at is the sum of its entries');
		SELECT close_and_note(clock_timestamp()) \g /dev/null
		CREATE TEMP TABLE copied AS SELECT * FROM idem.entries WHERE book = 'c';
		SELECT * FROM closed c,
		LATERAL (SELECT coalesce(sum(amount) FILTER (WHERE effective_at < until), 0) AS at_end,
		                coalesce(sum(amount) FILTER (WHERE effective_at < until + '50 ms'), 0) AS later
		         FROM copied e WHERE e.account = c.account) AS sums
		WHERE (balance, idem.balance_at('c', account, until), idem.balance_at('c', account, until + '50 ms'))
		      <> (at_end, at_end, later)
		SQL
	is($sql->(<<~'SQL'), '', '... and statements are in order of time');
		SELECT * FROM (SELECT account, key, posted_at, lag(posted_at) OVER (PARTITION BY account ORDER BY page, posted_at)
		               FROM idem.entries WHERE book = 'c') AS e
		WHERE lag >= posted_at
		SQL
	return;
}

1;

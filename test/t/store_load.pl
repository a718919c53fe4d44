# Overlapping bulk transactions, which share some of their keys.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node run_load);
use Test::More;

my $node = start_node('main');
sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

# A batch has 12 keys of its own before each one that it shares with its neighbors.
# All take the shared keys in the same order, so nobody should deadlock.
query(<<'SQL');
CREATE SEQUENCE batch;
CREATE TABLE calls (key text, first boolean, enqueued boolean, allowed boolean, opened boolean);
CREATE TABLE acked (key text);

CREATE FUNCTION bulk() RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    b bigint := nextval('batch');
BEGIN
    FOR shared IN b / 2 .. b / 2 + 2 LOOP
        BEGIN
            INSERT INTO calls
            SELECT key, idem.once('s', key),
                   (idem.enqueue('q', key, to_jsonb(key), CASE WHEN n = 13 AND shared % 2 = 0 THEN 'l' END)).outcome = 'new',
                   (idem.rate_limit('r', key, 2, '1 hour')).allowed, idem.open_account('b', key, 'EUR')
            FROM generate_series(1, 13) AS n,
                 LATERAL (SELECT CASE n WHEN 13 THEN shared::text ELSE concat_ws('.', b, shared, n) END) AS k (key);
            IF random() < 0.1 THEN
                RAISE 'undo';
            END IF;
        EXCEPTION WHEN raise_exception OR serialization_failure THEN
        END;
    END LOOP;
END $$;

CREATE FUNCTION work() RETURNS boolean LANGUAGE sql AS $$
    INSERT INTO acked SELECT key FROM idem.dequeue('q', '1 hour', 100, in_transaction => true) WHERE idem.ack('q', key, attempt)
    RETURNING true $$;
SQL

my $load = run_load($node, clients => 6, seconds => 3, kills => 4, script => <<'PGBENCH');
\set dice random(1, 10)
\if :client = 0
	SELECT work();
\else
	\if :client = 1
		BEGIN ISOLATION LEVEL REPEATABLE READ;
	\else
		BEGIN;
	\endif
	SELECT bulk();
	\if :dice = 1
		ROLLBACK;
	\else
		COMMIT;
	\endif
\endif
PGBENCH
is_deeply($load->{errors}, [], 'clients saw no error');
is(query('SELECT count(*) FILTER (WHERE NOT allowed) > 10 FROM calls'), 't', 'batches overlapped');
is( query(<<~'SQL'), '', 'each key is new once, and gets exactly its quota');
	SELECT key FROM calls GROUP BY key
	HAVING (sum(first::int), sum(enqueued::int), sum(opened::int), sum(allowed::int)) <> (1, 1, 1, least(count(*), 2))
	LIMIT 5
	SQL

query('DO $$ BEGIN WHILE work() LOOP COMMIT; END LOOP; END $$');
is(query('SELECT count(*), count(DISTINCT key) FROM acked'),
	query('SELECT count(DISTINCT key), count(DISTINCT key) FROM calls'), 'each message is delivered once');
is(query('SELECT count(*) FROM idem.place_store'), 0, 'the lane was handed over');

done_testing();

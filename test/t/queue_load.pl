# Producers and workers race, roll back, get killed and lose the server.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node run_load);
use Test::More;

my $node = start_node('main');
sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

# sent.after has the lane's latest messages that the producer could see, which must go first.
query(<<'SQL');
CREATE SEQUENCE tick;
CREATE TABLE sent (key text PRIMARY KEY, lane text, after text[]);
CREATE INDEX ON sent (lane, key);
CREATE TABLE event (n bigint DEFAULT nextval('tick'), what text, key text, lane text, tries int, in_doubt boolean);
CREATE INDEX ON event (key);

CREATE FUNCTION produce(lane_number int) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    id bigint := nextval('tick');
    k text := to_char(id, 'FM000000000');
    l text := nullif(lane_number, 0);
    earlier text[] := ARRAY(SELECT key FROM sent WHERE lane = l ORDER BY key DESC LIMIT 4);
BEGIN
    PERFORM idem.enqueue('q', k, '0', l, max_tries => 1000);
    INSERT INTO sent VALUES (k, l, earlier);
    RETURN id;
END $$;

-- Cancels or reschedules one of the latest messages.
CREATE FUNCTION meddle(back int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    k text := (SELECT key FROM sent ORDER BY key DESC OFFSET back LIMIT 1);
BEGIN
    IF k IS NULL THEN
        RETURN;
    ELSIF back % 3 = 0 THEN
        PERFORM idem.reschedule('q', k, now());
    ELSIF idem.cancel('q', k) THEN
        INSERT INTO event (what, key) VALUES ('cancel', k);
    END IF;
END $$;

CREATE FUNCTION take(n int, wait interval = '0') RETURNS jsonb LANGUAGE sql AS $$
    WITH d AS (SELECT * FROM idem.dequeue('q', '200 ms', n, wait, in_transaction => true)),
         noted AS (INSERT INTO event (what, key, lane, tries, in_doubt)
                   SELECT 'take', key, lane, tries, in_doubt FROM d)
    SELECT coalesce(jsonb_object_agg(key, attempt), '{}') FROM d $$;

CREATE FUNCTION settle(taken jsonb, failures float8) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    m record;
BEGIN
    FOR m IN SELECT key, value::bigint AS attempt FROM jsonb_each(taken) ORDER BY key LOOP
        BEGIN
            IF random() < failures THEN
                PERFORM idem.nack('q', m.key, m.attempt, delay => '1 ms', in_doubt => false);
                INSERT INTO event (what, key) VALUES ('nack', m.key);
            ELSIF random() < failures THEN
                PERFORM idem.postpone('q', m.key, m.attempt, '1 ms');
                INSERT INTO event (what, key) VALUES ('postpone', m.key);
            ELSE
                PERFORM idem.ack_all('q', ARRAY[m.key], ARRAY[m.attempt]);
                INSERT INTO event (what, key) VALUES ('ack', m.key);
            END IF;
        EXCEPTION WHEN SQLSTATE '23I08' OR serialization_failure THEN
        END;
    END LOOP;
END $$;
SQL

my $load = run_load($node, seconds => 6, options => ['--protocol=prepared'], script => <<'PGBENCH');
\set dice random(1, 100)
\set one random(0, 12)
\set two random(0, 12)
\set nap random(0, 4)
\if :client < 3
	\if :client = 0
		BEGIN ISOLATION LEVEL REPEATABLE READ;
	\else
		BEGIN;
	\endif
	SELECT produce(:one) AS id \gset
	\sleep :nap ms
	SELECT produce(:two);
	\sleep :nap ms
	\if :dice <= 20
		ROLLBACK;
	\else
		COMMIT;
		\ack :id
	\endif
\elif :dice > 85
	BEGIN;
	SELECT meddle(:one);
	\sleep :nap ms
	\if :dice > 97
		ROLLBACK;
	\else
		COMMIT;
	\endif
\elif :dice <= 10
	BEGIN;
	SELECT settle(take(2), 0);
	SELECT settle(take(2), 0);
	\sleep :nap ms
	ROLLBACK;
\else
	SELECT take(3, make_interval(secs => :nap / 200.0)) AS taken \gset
	\if :dice > 11
		\if :client = 3
			BEGIN ISOLATION LEVEL REPEATABLE READ;
		\else
			BEGIN;
		\endif
		SELECT settle(:taken, 0.1);
		\sleep :nap ms
		COMMIT;
	\endif
\endif
PGBENCH
is_deeply($load->{errors}, [], 'clients saw no error');

query(<<'SQL');
DO $$
DECLARE
    taken jsonb;
BEGIN
    -- The wait outlasts the leases of the workers that were stopped.
    LOOP
        taken := take(100, '1 second');
        EXIT WHEN taken = '{}';
        PERFORM settle(taken, 0);
        COMMIT;
    END LOOP;
END $$
SQL

sub none
{
	my ($sql, $name) = @_;
	return is(query("$sql LIMIT 5"), '', $name);
}

none(q{SELECT * FROM idem.message_store WHERE state <> 'd' ORDER BY place}, 'every message ends done');

my $confirmed = join ',', @{ $load->{acks} };
note query(q{SELECT what, in_doubt, count(*) FROM event GROUP BY 1, 2});
is(query(q{SELECT count(*) > 50 AND bool_or(in_doubt) FROM event WHERE what = 'take'}),
	't', 'messages were delivered, and workers lost');
none("SELECT unnest('{$confirmed}'::bigint[]) EXCEPT SELECT key::bigint FROM sent", 'no confirmed commit is lost');
none( q{SELECT key FROM sent LEFT JOIN event USING (key)
        GROUP BY key HAVING count(*) FILTER (WHERE what IN ('ack', 'cancel')) <> 1},
	'every committed message is acked or cancelled, once');
none('SELECT key FROM event EXCEPT SELECT key FROM sent', 'no rolled-back message is delivered');

query(<<'SQL');
CREATE TABLE life AS
SELECT key, min(lane) AS lane, min(n) FILTER (WHERE what = 'take') AS first_taken,
       max(n) FILTER (WHERE what IN ('ack', 'cancel')) AS acked
FROM event GROUP BY key
SQL
none( q{SELECT * FROM (SELECT *, lag(acked) OVER (PARTITION BY lane ORDER BY first_taken) AS free_at
                       FROM life WHERE lane IS NOT NULL AND first_taken IS NOT NULL) AS l
        WHERE first_taken < free_at},
	'a lane never has two in flight');
none( q{SELECT s.key, b.key FROM sent s JOIN life a USING (key), unnest(s.after) AS k JOIN life b ON b.key = k
        WHERE a.first_taken < b.acked},
	'each lane keeps its order');
none( q{SELECT * FROM (SELECT *, bool_or(what = 'take' AND previous = 'take') OVER (PARTITION BY key ORDER BY n) AS lost
                       FROM (SELECT *, lag(what, 1, '') OVER (PARTITION BY key ORDER BY n) AS previous FROM event) AS e) AS e
        WHERE what = 'take' AND in_doubt <> lost},
	'a delivery is in doubt exactly when an earlier worker was lost');
none(q{SELECT key FROM event WHERE in_doubt INTERSECT SELECT key FROM event WHERE what = 'cancel'},
	'no message in doubt is cancelled');
none('SELECT lane FROM idem.lane_store WHERE holder IS NOT NULL', 'every lane is free');
none('SELECT * FROM idem.place_store', 'every lane was handed over');

# Each worker adds a batch before it takes one, so the queue is never empty.
query(<<'SQL');
CREATE TABLE batches (size bigint);
SELECT count(idem.enqueue('busy', n::text, '1')) FROM generate_series(1, 500) AS n;
SQL
my $busy = run_load($node, clients => 16, seconds => 2, kills => 0, crashes => 0, script => <<'PGBENCH');
SELECT count(idem.enqueue('busy', gen_random_uuid()::text, '1')) FROM generate_series(1, 100);
INSERT INTO batches SELECT count(*) FROM idem.dequeue('busy', '1 hour', 100);
PGBENCH
is_deeply($busy->{errors}, [], 'many workers on one queue see no error');
is(query('SELECT min(size) > 0 FROM batches'), 't', 'and none is told that it is empty');

done_testing();

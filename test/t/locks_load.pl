# Never more holders than slots, and nobody starves, while backends are killed.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node run_load);
use Test::More;

my $node = start_node('main');

sub query
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

query(<<'SQL');
-- The lock is often released just as the wait runs out.  The answer must be the truth.
CREATE FUNCTION visit(slots int, wait interval) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    got boolean := idem.try_lock('room ' || slots, wait, slots);
BEGIN
    IF got::int <> (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()) THEN
        RAISE 'try_lock gave %, but the locks say otherwise', got;
    END IF;
    IF got THEN
        INSERT INTO visits SELECT slots, clock_timestamp(), pg_sleep(0.001)::text, clock_timestamp();
    END IF;
END $$;

CREATE TABLE visits (slots int, since timestamptz, pause text, until timestamptz, fence bigint, client int);

-- The most visits that were under way at one moment.
CREATE VIEW crowds AS
SELECT slots, max(inside) AS most
FROM (SELECT slots, sum(step) OVER (PARTITION BY slots ORDER BY at, step ROWS UNBOUNDED PRECEDING) AS inside
      FROM visits, LATERAL (VALUES (since, 1), (until, -1)) AS e (at, step)) AS s
GROUP BY slots ORDER BY slots;
SQL

my $load = run_load($node, clients => 10, seconds => 3, crashes => 0, script => <<'PGBENCH');
\set slots 1 + 2 * (:client % 2)
\set wait random(0, 3000)
BEGIN;
SELECT visit(:slots, ':wait us');
COMMIT;
BEGIN;
SELECT idem.lock_all(ARRAY(SELECT n::text FROM generate_series(1, 3) AS n ORDER BY random()), '1 minute');
COMMIT;
PGBENCH
is_deeply($load->{errors}, [], 'locks: no wrong answer, and no deadlock');
like(query('TABLE crowds'), qr/^1\|1\n3\|[23]$/, 'locks: never more holders than slots');

# As many callers as slots are never turned away.
$load = run_load($node, clients => 4, seconds => 1, kills => 0, crashes => 0, script => <<'PGBENCH');
BEGIN;
SELECT idem.lock('roomy', '0', 4);
COMMIT;
PGBENCH
is_deeply($load->{errors}, [], 'a free slot is never refused');

# A visit counts if its lease was still held afterwards.  Killed holders' leases run out.
query('TRUNCATE visits');
$load = run_load($node, clients => 26, seconds => 6, kills => 4, script => <<'PGBENCH');
\set slots case when :client < 20 then 1 else 3 end
SELECT idem.acquire_lease('bank :slots', '500 ms', '1 minute', :slots) AS fence \gset
INSERT INTO visits
SELECT * FROM (SELECT :slots, clock_timestamp(), pg_sleep(0.001)::text, clock_timestamp(), :fence, :client OFFSET 0) AS v
WHERE idem.release_lease('bank :slots', :fence);
PGBENCH
is_deeply($load->{errors}, [], 'leases: nobody timed out');
like(query('TABLE crowds'), qr/^1\|1\n3\|[23]$/, 'leases: never more holders than slots');
is(query('SELECT count(DISTINCT client) FROM visits'), 26, 'nobody starves');
is(query('SELECT count(*) - count(DISTINCT (slots, fence)) FROM visits'), 0, 'no fence is given twice');
is( query(<<~'SQL'), 0, 'fences grow');
	SELECT count(*) FILTER (WHERE fence <= previous)
	FROM (SELECT fence, lag(fence) OVER (ORDER BY since) AS previous FROM visits WHERE slots = 1) AS v
	SQL

done_testing();

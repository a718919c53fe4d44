# check_lease() blocks a takeover, although renewals move the row to another page meanwhile and
# overwrite its row lock.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node run_load);
use Test::More;

my $node = start_node('main', conf => "fsync = off\nautovacuum = off");

# An old snapshot keeps the pages full, and long rows fill them soon.
my $fence = $node->safe_psql('postgres', <<'SQL');
CREATE FUNCTION try_takeover() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM idem.lease_store FOR UPDATE SKIP LOCKED;
    IF FOUND AND NOT (pg_try_advisory_lock(1) AND pg_advisory_unlock(1)) THEN
        UPDATE idem.lease_store SET expires_at = '-infinity';
        IF idem.acquire_lease(repeat('n', 255), '1 s', in_transaction => true) IS NOT NULL
           AND NOT (pg_try_advisory_lock(1) AND pg_advisory_unlock(1)) THEN
            RAISE 'a checked lease was taken over';
        END IF;
        RAISE SQLSTATE 'ZZZZZ';
    END IF;
EXCEPTION WHEN SQLSTATE 'ZZZZZ' THEN
END
$$;
SELECT idem.acquire_lease(repeat('n', 255), '1 hour', holder => repeat('h', 255));
SQL
my $reader = $node->background_psql('postgres');
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');

# A checker shows that it has passed by holding advisory lock 1.
my $load = run_load($node, clients => 6, seconds => 4, kills => 0, crashes => 0, script => <<~"PGBENCH");
	\\if :client < 2
	SELECT 1 / idem.renew_lease(repeat('n', 255), $fence, '1 hour')::int;
	\\elif :client = 2
	BEGIN;
	SELECT idem.check_lease(repeat('n', 255), $fence), pg_advisory_lock_shared(1);
	\\sleep 1 ms
	SELECT pg_advisory_unlock_shared(1);
	COMMIT;
	\\else
	SELECT try_takeover();
	\\endif
	PGBENCH
$reader->quit;

is_deeply($load->{errors}, [], 'no checked lease was taken over');

done_testing();

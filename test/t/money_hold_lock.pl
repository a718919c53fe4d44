# A hold's lock on its payee must exclude alter_account(), while transfers move the payee's row to
# other pages.  A FOR KEY SHARE lock fails this test: see STORE_KEY_SHARE in store.h.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node run_load);
use Test::More;

my $node = start_node('main', conf => "fsync = off\nautovacuum = off");

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE lost_locks (at timestamptz);
CREATE SEQUENCE hold_xid START 3;
CREATE FUNCTION probe_payee_lock() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM idem.account_store WHERE account = 'payee' FOR UPDATE SKIP LOCKED;
    IF FOUND AND (SELECT pg_xact_status(last_value::text::xid8) FROM hold_xid) = 'in progress' THEN
        INSERT INTO lost_locks VALUES (now());
    END IF;
END
$$;
SELECT idem.open_account('b', name, 'EUR', NULL, metadata => to_jsonb(repeat('m', 1500)))
FROM unnest('{bank, buyer, payee}'::text[]) AS name;
SQL

# An old snapshot prevents pruning, so that the wide rows fill their pages.
my $reader = $node->background_psql('postgres');
$reader->query_safe('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');

# The sequence publishes the ID of the last transaction that has made a hold, before it commits.
my %options = (clients => 6, seconds => 3, kills => 0, crashes => 0);
my $load = run_load($node, %options, script => <<~'PGBENCH');
	\if :client < 2
	SELECT idem.transfer('b', gen_random_uuid()::text, 'bank', 'payee', 1);
	\elif :client = 2
	BEGIN;
	SELECT idem.hold('b', gen_random_uuid()::text, 'buyer', 'payee', 1, NULL);
	SELECT setval('hold_xid', pg_current_xact_id()::text::bigint);
	\sleep 1 ms
	COMMIT;
	\else
	SELECT probe_payee_lock();
	\endif
	PGBENCH
$reader->quit;

is_deeply($load->{errors}, [], 'clients saw no error');
cmp_ok($node->safe_psql('postgres', 'SELECT count(*) FROM idem.holds'), '>', 0, 'holds committed');
is($node->safe_psql('postgres', 'SELECT count(*) FROM lost_locks'), 0, 'no payee lock was lost');

done_testing();

# Ledger tables under load, crashes and bulk loads.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node run_load crash_and_restart);
use Test::More;

my $node = start_node('main');
sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql); }

query(<<'SQL');
CREATE TABLE t0 (id bigint, receipt text UNIQUE);
CREATE TABLE t1 (id int, receipt text);
CREATE TABLE t2 (id bigint, receipt text) PARTITION BY HASH (id);
CREATE TABLE t2_0 PARTITION OF t2 FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE t2_1 PARTITION OF t2 FOR VALUES WITH (MODULUS 2, REMAINDER 1);
SELECT idem.add_ledger(t, '{id}') FROM unnest('{t0,t1,t2}'::regclass[]) t;
SELECT idem.add_exclusion('{t0,t1,t2}');
CREATE VIEW facts AS SELECT id, 0 AS n FROM t0 UNION ALL SELECT id, 1 FROM t1 UNION ALL SELECT id, 2 FROM t2;

-- Clients that come within the same 10 ms fight over a key.
CREATE FUNCTION try(n int, OUT key int, OUT won int) LANGUAGE plpgsql AS $$
BEGIN
    key := (extract(epoch FROM clock_timestamp()) * 100)::bigint % 1000000000;
    won := 0;
    SELECT (outcome = 'new')::int INTO won
    FROM idem.record(('t' || n)::regclass, jsonb_build_object('id', key, 'receipt', key));
EXCEPTION WHEN SQLSTATE '23I06' OR serialization_failure THEN
END $$;
SQL

my $load = run_load($node, seconds => 4, script => <<'PGBENCH');
\set n random(0, 2)
\if :client % 2 = 0
BEGIN;
\else
BEGIN ISOLATION LEVEL REPEATABLE READ;
\endif
SELECT * FROM try(:n) \gset
COMMIT;
\if :won = 1
\ack :key :n
\endif
PGBENCH
my @acks = @{ $load->{acks} };
my %stored = map { $_ => 1 } split /\n/, query("SELECT id || ' ' || n FROM facts");
my %seen;
is_deeply($load->{errors}, [], 'no deadlock or other error');
cmp_ok(scalar @acks, '>', 10, 'facts were recorded');
is_deeply([ grep { !$stored{$_} || $seen{$_}++ } @acks ], [], 'each "new" is stored, and was given once');
is(query('SELECT count(*) - count(DISTINCT id) FROM facts'), 0, 'no key is in two tables');

query("BEGIN; INSERT INTO t0 VALUES (-1); PREPARE TRANSACTION 'p'");
crash_and_restart($node);
my (undef, undef, $error) = $node->psql('postgres', "SET lock_timeout = '100ms'; INSERT INTO t1 VALUES (-1)");
like($error, qr/lock timeout/, 'a prepared transaction keeps its key through a crash');
query("COMMIT PREPARED 'p'");

# The lock table holds a few thousand locks here.
query(<<'SQL');
CREATE TABLE a (id int);
CREATE TABLE b (id int);
SELECT idem.add_ledger('a', '{id}'), idem.add_ledger('b', '{id}');
SELECT idem.add_exclusion('{a,b}');
INSERT INTO b VALUES (0);
SQL
my $rows = join '', map { "$_\n" } 1 .. 100_000;
is(query("BEGIN;\nCOPY a FROM stdin;\n$rows\\.\nSELECT count(*) < 50 FROM pg_locks;\nCOMMIT"),
	't', 'a large COPY takes few locks');
(undef, undef, $error) = $node->psql('postgres', 'INSERT INTO b VALUES (100000)');
like($error, qr/exclusive_fact/, 'and its keys are taken');

done_testing();

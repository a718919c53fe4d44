# Quotas and tokens under racing callers, killed backends and a crash.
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
CREATE TABLE passes (key int, since timestamptz, until timestamptz);
CREATE TABLE links AS SELECT n, idem.issue_token('form', 'ann', '1 hour') AS token FROM generate_series(1, 5000) AS n;
CREATE INDEX ON links (n);
CREATE TABLE submissions (n int);
SQL

# A hit's time lies between "since" and "until", so no six may fit into one period.
my $load = run_load($node, seconds => 4, script => <<'PGBENCH');
\set key random(1, 3)
INSERT INTO passes SELECT :key, now(), clock_timestamp() FROM idem.rate_limit('n', ':key', 5, '200 ms') WHERE allowed;
SELECT idem.purge() WHERE random() < 0.01;
PGBENCH
is_deeply($load->{errors}, [], 'rate_limit: no errors');
is( query(<<~'SQL'), 5, 'the quota is reached and never passed, in any stretch of the period');
	SELECT max((SELECT count(*) FROM passes b WHERE b.key = a.key AND b.since >= a.since AND b.until < a.since + '200 ms'))
	FROM passes a
	SQL

# Everybody goes for the first token that has no submission yet.
$load = run_load($node, clients => 32, seconds => 2, kills => 3, script => <<'PGBENCH');
INSERT INTO submissions
SELECT n FROM links, idem.consume_token('form', token)
WHERE n = (SELECT coalesce(max(n), 0) + 1 FROM submissions) AND outcome = 'ok';
\sleep 10 ms
PGBENCH
is_deeply($load->{errors}, [], 'tokens: no errors');
is(query('SELECT count(*) > 10, count(*) - count(DISTINCT n) FROM submissions'), 't|0', 'one ok a token');
is(query('SELECT count(*) FROM idem.token_store WHERE used'),
	query('SELECT count(*) FROM submissions'), 'and no token is used up without its work');

# Nothing refills here, so racing callers share exactly the burst of each key.
query('TRUNCATE passes');
$load = run_load($node, seconds => 2, kills => 0, crashes => 0, script => <<'PGBENCH');
INSERT INTO passes SELECT n % 4 FROM generate_series(1, 400) AS n, idem.throttle('n', (n % 4)::text, 1, '1 day', 5000)
WHERE allowed;
PGBENCH
is_deeply($load->{errors}, [], 'throttle: no errors');
is(query('SELECT DISTINCT count(*) FROM passes GROUP BY key'), 5000, 'exactly the burst passes');

done_testing();

# A transaction keeps the locks of its first 32 keys only.  A twin who will not wait
# must not wait for the row of a later one: at 200 ms each, these would take minutes.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use Test::More;

my $node = start_node('main', conf => "statement_timeout = '60 s'");
my $numbers = 'FROM generate_series(1, 500) n';
my $run = "SELECT outcome, count(*) $numbers, idem.run('s', n::text, 'SELECT', wait => '0') GROUP BY 1";
my $lease = "SELECT count(idem.acquire_lease(n::text, '1 hour', in_transaction => true)) $numbers";

# Half of the keys have an expired row, and so are updated rather than inserted.
$node->safe_psql('postgres', "SELECT idem.run('s', n::text, 'SELECT', ttl => '1 us') $numbers WHERE n % 2 = 0");

my $bulk = $node->background_psql('postgres');
is($bulk->query_safe("BEGIN; $run; $lease"), "new|500\n500", 'one transaction takes many keys and leases');
is($node->safe_psql('postgres', $run), 'in_progress|500', 'a twin is told so at once');
is($node->safe_psql('postgres', $lease), 0, '... and gets no lease');
$bulk->query_safe('COMMIT');
is($node->safe_psql('postgres', $run), 'replay|500', 'after the commit it replays');

$bulk->quit;
done_testing();

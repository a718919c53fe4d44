# idem needs no preload, but works the same with one.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemFixture qw(fill check_calls);
use IdemTest qw(start_node);
use Test::More;

my $node = start_node('main', conf => <<'CONF');
shared_preload_libraries = idem
idem.cleanup_interval = 100ms
CONF

fill($node);
$node->restart;
check_calls($node, 'every feature works');

$node->safe_psql('postgres', "BEGIN; SELECT idem.once('brief', 'k', '1 us'); COMMIT");
ok($node->poll_query_until('postgres', "SELECT count(*) = 0 FROM idem.once_store WHERE scope = 'brief'"),
	'and so does clean-up');

done_testing();

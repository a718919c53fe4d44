# Every call works though each access to the catalogs flushes every cache.  That
# finds pointers which are kept across a look-up.  It needs a server with assertions.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemFixture qw(fill calls check_calls);
use IdemTest qw(start_node);
use Test::More;

my $node = start_node('main');
plan skip_all => 'this server was built without assertions' if $node->safe_psql('postgres', 'SHOW debug_assertions') eq 'off';

fill($node);
$node->safe_psql('postgres', 'ALTER ROLE app SUPERUSER');

# A call that reads the catalogs through SQL takes minutes in this mode, and keeps no pointer.
my @calls = grep { $_->{query} !~ /idem\.(verify|purge|reset|guards|transitions|lock_holders|health|trace)\b/ } calls();
push @calls,
  { answer => 'false', query => q{SELECT idem.add_ledger('cancellations', '{id}')} },
  { answer => 'false', query => q{SELECT idem.add_version('orders', 'version')} };
check_calls($node, 'every call gives its answer', calls => \@calls, first => 'SET debug_discard_caches = 1;');

done_testing();

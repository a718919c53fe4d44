# A worker who was told that its lease is longer keeps it through a crash.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node crash_and_restart);
use Test::More;

# Nothing else may flush the log before the crash.
my $node = start_node('main', conf => "autovacuum = off\nwal_writer_delay = 10s");
sub query { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

query(q{SELECT idem.enqueue('q', 'k', '0')});
my $attempt = query(q{SELECT attempt FROM idem.dequeue('q', '1 microsecond')});
is(query("SET synchronous_commit = off; SELECT idem.extend('q', 'k', $attempt, '1 hour')"), 't', 'a lease is extended');
crash_and_restart($node);
is(query(q{SELECT count(*) FROM idem.dequeue('q')}), 0, 'after a crash, nobody else gets the message');

done_testing();

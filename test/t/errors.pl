# The view "errors" agrees with the code and the manual, and comes with every feature.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my @view = split /\n/, $node->safe_psql('postgres', 'SELECT sqlstate, name, status FROM idem.errors ORDER BY 1');

my @manual = map { /^\| (\w{5}) \| `(\w+)` \|.*\| (\d+)[^|]*\|$/ ? "$1|$2|$3" : "cannot read $_" }
  grep { /^\| \d/ } split /\n/, slurp_file('docs/reference.md') =~ s/.*^## Errors$//msr;
is_deeply([ sort @manual ], \@view, 'the manual has the same codes, names and statuses');

my @defined = map { /^#define ERRCODE_(\w+) MAKE_SQLSTATE\((.*)\)/ ? "$2|\L$1" =~ tr/', //dr : () }
  split /\n/, slurp_file('src/call/errors.h');
is_deeply([ sort @defined ], [ map { s/\|\d+$//r } grep { /^23I/ } @view ], "C defines the same errors of idem's own");

for (grep { !/^23I/ } @view)
{
	my ($sqlstate, $name) = split /\|/;
	my (undef, undef, $error) = $node->psql('postgres', "\\set VERBOSITY sqlstate\nDO 'BEGIN RAISE $name; END'");
	like($error, qr/ERROR:  $sqlstate$/, "PostgreSQL calls $sqlstate $name");
}

$node->safe_psql('postgres', 'CREATE ROLE app');
for my $feature (qw(keys locks guards money limits tokens queue admin monitor money_read inspect))
{
	is( $node->safe_psql('postgres', <<~"SQL"), "t|t\n" . @view . "\nt", "$feature alone can read it");
		SELECT idem.grant_access('app', '{keys, queue, $feature}'),
		       idem.revoke_access('app', array_remove('{keys, queue}', '$feature'));
		SET ROLE app;
		SELECT count(*) FROM idem.errors;
		RESET ROLE;
		SELECT idem.revoke_access('app', '{$feature}');
		SQL
}

done_testing();

# Every ```sql block of the manual runs: a page at a time, in one psql session
# on a fresh server.  The last statement of a block marked error=SQLSTATE must
# raise that error, and no other statement may raise any.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

sub sql_blocks
{
	my ($text) = @_;
	my @blocks;

	while ($text =~ /^ *```sql\b *([^\n]*)\n(.*?)^ *```/gms)
	{
		my ($mark, $sql, $line) = ($1, $2, 1 + substr($text, 0, $-[0]) =~ tr/\n//);

		$mark =~ /^(?:error=(\w{5}))?$/ or die "line $line: unknown mark \"$mark\"";
		push @blocks, { sql => $sql, line => $line, error => $1 };
	}
	return @blocks;
}

sub psql_script
{
	my (@blocks) = @_;
	my $script = '';

	while (my ($number, $block) = each @blocks)
	{
		# The next example must not inherit a failed transaction.
		$script .= "ROLLBACK;\n" if $number && $blocks[ $number - 1 ]{error} && $block->{sql} !~ /^\s*ROLLBACK/;
		$script .= "\\warn -- block\n$block->{sql}\\warn last: :SQLSTATE\n";
	}
	return $script;
}

my $pages = 0;
for my $page (grep { -e } 'README.md', glob 'docs/*.md')
{
	my @blocks = sql_blocks(slurp_file($page)) or next;
	my $node = start_node('page' . ++$pages);

	$node->safe_psql('postgres', 'DROP EXTENSION idem')
	  if grep { $_->{sql} =~ /^\s*CREATE EXTENSION idem;/m } @blocks;

	my (undef, undef, $messages) = $node->psql('postgres', psql_script(@blocks), on_error_stop => 0);
	my (undef, @messages) = split /^-- block\n/m, $messages;
	for my $block (@blocks)
	{
		my $said = shift @messages // '';
		my $errors = () = $said =~ /^psql:\S+ (?:ERROR|FATAL|error):/mg;
		my ($state) = $said =~ /^last: (\w+)/m;

		is( "$errors errors, last " . ($state // 'not reached'),
			$block->{error} ? "1 errors, last $block->{error}" : '0 errors, last 00000',
			"$page:$block->{line}") or diag $said;
	}
	$node->stop;
}
ok($pages, 'the manual has examples');

done_testing();

# Seeded random calls, with duplicates and a clock that goes both ways, get the answers that a
# simple model gives: alone, and then from several clients at once.  IDEM_SEED chooses another run.
use strict;
use warnings FATAL => 'all';

use IdemMoneyLoad qw(check_models_at_once);
use IdemMoneyModel;
use IdemTest qw(start_node);
use List::Util qw(any);
use Test::More;

my $seed = $ENV{IDEM_SEED} // 1;
srand $seed;

my $node = start_node('main');
my @steps = IdemMoneyModel->new->steps(4000);

$node->safe_psql('postgres', "CREATE DATABASE alone");
$node->safe_psql('alone', "CREATE EXTENSION idem; $IdemMoneyModel::FUNCTIONS");
my @lines = split /\n/, $node->safe_psql('alone', join '', map { "$_->[0];\n" } @steps), -1;
is(IdemMoneyModel::differences(\@steps, \@lines), '', "every answer and entry is the model's, with seed $seed");
is($node->safe_psql('alone', 'SELECT * FROM idem.verify()'), '', 'the book is sound');

for my $kind (IdemMoneyModel::kinds())
{
	my @answers = (qw(23I07 23I11), $kind eq 'alter_account' ? qw(true false) : qw(new replay),
		$kind =~ /capture|sweep|alter/ ? () : qw(23I10 insufficient_funds));
	my @missing = grep {
		my $answer = $_;
		!any { $_->[0] =~ /idem\.$kind\(/ && $_->[1] =~ /^$answer/ } @steps
	} @answers;

	is("@missing", '', "$kind was answered in every way");
}
ok((any { $_->[0] =~ /"closed"/ && $_->[1] eq 'true' } @steps), 'an account was closed');

check_models_at_once($node, crashes => 1);

done_testing();

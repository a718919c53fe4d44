# Every file in the test directories is run, or is used by one that is.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use File::Basename qw(basename);
use File::Find;
use PostgreSQL::Test::Utils;
use Test::More;

my $RUN = qr{^(sql/[^/]+\.sql|test/(specs/[^/]+\.spec|(pgtap|update(/[\d.]+)?)/[^/]+\.sql|t/[^/]+\.pl))$};

# test/fuzz/ has a runner of its own.
my @files;
find({ no_chdir => 1, wanted => sub { push @files, $_ if -f && !m{^test/fuzz/(?!run$)} } },
	qw(sql expected test));
my $users = join "\n", map { slurp_file($_) } '.ci/run', grep { /$RUN/ || /\.pm$/ } @files;

sub is_used
{
	my ($file) = @_;
	my $name = basename($file);

	return 1 if $file =~ $RUN;
	return -e "sql/$1$2.sql" || -e "sql/$1.sql" if $file =~ m{^expected/(.+?)(_\d|)\.out$};
	return -e "test/specs/$1$2.spec" || -e "test/specs/$1.spec" if $file =~ m{^test/expected/(.+?)(_\d|)\.out$};
	return $users =~ /^use \Q$1\E\b/m if $name =~ /^(\w+)\.pm$/;
	return index($users, $name =~ /\./ ? $name : $file) >= 0;
}

is(join(' ', grep { !is_used($_) } sort @files), '', 'no test file is left out');

done_testing();

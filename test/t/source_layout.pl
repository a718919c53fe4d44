# The shared directories are layers, no files include each other in a circle, and released SQL is unchanged.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use Digest::SHA qw(sha256_hex);
use List::Util qw(uniq);
use PostgreSQL::Test::Utils;
use Test::More;

my @LAYERS = qw(util call txn store guard);
my %height = map { $LAYERS[$_] => $_ } 0 .. $#LAYERS;

# A module is a .c file together with its header, such as "store/citus".
my %uses;
for my $file (glob 'src/*/*.[ch]')
{
	my ($module) = $file =~ m{^src/(.*)\.[ch]$};
	push @{ $uses{$module} }, grep { $_ ne $module && -e "src/$_.h" } slurp_file($file) =~ /^#include "(.*)\.h"/mg;
}

sub height { my ($module) = @_; return $height{ $module =~ s{/.*}{}r } // @LAYERS }

# A header with no .c file of its own only declares what several files share.
sub reaches
{
	my ($from, $to, $seen) = @_;

	return 0 unless -e "src/$from.c";
	return grep { $_ eq $to || !$seen->{$_}++ && reaches($_, $to, $seen) } @{ $uses{$from} };
}

my @upward = map {
	my $module = $_;
	map { "$module uses $_" } grep { height($_) > height($module) } uniq @{ $uses{$module} }
} sort keys %uses;
is(join(', ', @upward), '', 'a shared folder uses only those below it');
is(join(' ', grep { reaches($_, $_, {}) } sort keys %uses), '', 'no circles');

is(join(' ', grep { slurp_file($_) =~ /^(?!\\echo).*\\/m } glob 'src/*/*.sql src/*/*/*/*.sql'),
	'', 'no SQL depends on standard_conforming_strings');

my %checksums = slurp_file('src/extension/releases') =~ /^([\d.]+) \w+ (\w+)$/mg;
for my $release (sort keys %checksums)
{
	my @files = $release eq '1.0' ? 'idem--1.0.sql' : glob "src/extension/updates/*--$release/*.sql";

	is(sha256_hex(map { slurp_file($_) } @files), $checksums{$release}, "the SQL of release $release is unchanged");
}

my ($version) = slurp_file('idem.control') =~ /^default_version = '(.*)'/m;
is((run_command([ 'scripts/set-version', '--check', $version ]))[0], '', "every package's manifest has version $version");

# Minor releases add macros, so a test for one would tie the library to its build's minor release.
is(join(' ', grep { $_ ne 'src/util/compat.h' && slurp_file($_) =~ /^#\s*if(?!ndef IDEM_\w+_H$|def USE_)/m } glob 'idem.c src/*/*.[ch]'),
	'', 'only compat.h is compiled conditionally');
is(join(' ', grep { !/^(ifndef IDEM_COMPAT_H|if PG_VERSION_NUM (<|>=) \d\d0000)$/ } slurp_file('src/util/compat.h') =~ /^#(if.*)/mg),
	'', '... and only on the major release');

my @tables = sort map { slurp_file($_) =~ /^CREATE TABLE idem\.(\w+)/mg } glob 'src/*/tables.sql';
is_deeply([ sort map { slurp_file($_) =~ /store_register_table\(.*?\.name = "(\w+)"/sg } glob 'src/*/register.c' ],
	\@tables, 'every table is registered, and so protected, cleaned up and distributed');

my $table_names = join '|', @tables;
is(join(' ', grep { slurp_file($_) =~ /\b($table_names)\b/ } map { glob "src/$_/*.{c,h,sql}" } @LAYERS),
	'', "no shared directory names a feature's table");

done_testing();

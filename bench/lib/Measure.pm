# Time the sides of one comparison, taking turns of a second each, so that a
# slow moment of the machine falls on all of them.
package Measure;

use strict;
use warnings;
use feature 'state';

use Exporter qw(import);
use File::Temp qw(tempdir);
use FindBin qw($RealBin);
use List::Util qw(max sum0);
use Script qw(wire_script server_loop);

our @EXPORT_OK = qw(measure psql);

# The next unused :n.  Set-up and fill use the numbers below.
my $next_n = 100_000_000;

sub _path
{
	my ($name) = @_;
	state $dir = tempdir(CLEANUP => 1);

	return "$dir/$name";
}

sub _write
{
	my ($file, $text) = @_;

	open my $out, '>', $file or die "could not write $file: $!\n";
	print $out $text;
	close $out or die "could not write $file: $!\n";
	return $file;
}

sub _output_of
{
	my (@command) = @_;

	open my $in, '-|', @command or die "could not run $command[0]: $!\n";
	my $output = do { local $/ = undef; <$in> } // '';
	close $in or die "$command[0] failed\n";
	return $output =~ s/\n\z//r;
}

sub psql
{
	my ($sql) = @_;
	return _output_of(qw(psql -XAtq -v ON_ERROR_STOP=1 -f),
		_write(_path('psql.sql'), "SET client_min_messages = warning;\n$sql"));
}

sub _wal_and_disk
{
	return split /\|/,
	  psql("SELECT pg_current_wal_insert_lsn() - '0/0', pg_database_size(current_database())");
}

sub _body_bytes
{
	my ($condition) = @_;
	return $condition->{large} ? 1_000_000 : 100;
}

# Give a side its pgbench script, and the operations that one run of it does.
sub _prepare
{
	my ($side, $row, $condition) = @_;
	my $bytes = _body_bytes($condition);
	my $spread = $row->{spread} // 10_000;
	my $sql = $side->{sql} =~ s/:bytes\b/$bytes/gr;

	$side->{batch} = $row->{bulk} // 1;
	if ($condition->{place} eq 'server')
	{
		my $loop = "bench_loop_$side->{number}";

		$side->{batch} = $condition->{large} ? 10 : $row->{batch} // 1000;
		psql(server_loop($loop, $sql, $spread, $side->{batch}));
		$sql = "SELECT $loop(:first::bigint + (:i::bigint - 1) * $side->{batch}, :body)";
	}
	$side->{script} = _write(_path("script$side->{number}"), wire_script($sql, $spread, $bytes));
}

sub _pgbench
{
	my ($side, $condition) = @_;
	my $clients = $condition->{clients} // 1;
	my $bulk = $condition->{place} eq 'bulk';

	local $ENV{PGOPTIONS} = join ' ', grep { defined } $ENV{PGOPTIONS}, $condition->{settings};

	# Retrying a serialization failure is part of a baseline's cost.
	my @retry = _output_of(qw(pgbench --help)) =~ /max-tries/ ? '--max-tries=100' : ();
	my $output = _output_of(
		qw(pgbench --no-vacuum --log --define=i=0), '--log-prefix=' . _path('log'), "--file=$side->{script}",
		"--define=first=$next_n", "--define=clients=$clients", "--client=$clients", @retry,
		$clients > 1 ? '--jobs=2' : (),
		$bulk ? '--transactions=1' : '--time=1',
		$condition->{reconnect} ? '--connect' : (),
		'--protocol=' . ($condition->{unprepared} || $bulk ? 'extended' : 'prepared'));
	my ($tps) = $output =~ /^tps = ([\d.]+)/m or die "pgbench printed no rate:\n$output\n";

	my @latencies;
	for my $log (glob _path('log.*'))
	{
		open my $in, '<', $log or die "could not read $log: $!\n";
		while (my $line = <$in>) { push @latencies, $1 / 1e6 if $line =~ /^\d+ \d+ (\d+) / }
		unlink $log;
	}
	$next_n += (@latencies + 1) * $side->{batch} * $clients;

	# The latencies leave out the time to connect.
	return ($condition->{reconnect} || $bulk ? sum0(@latencies) : @latencies / $tps, \@latencies);
}

sub _take_turn
{
	my ($side, $condition) = @_;

	if ($side->{command})
	{
		local $ENV{CLIENTS} = $condition->{clients} // 1;
		local $ENV{PATH} = "$RealBin/lib:$ENV{PATH}";
		$side->{operations} += _output_of('sh', '-c', $side->{command});
		$side->{seconds} += 1;
		return;
	}

	psql($side->{before}) if $side->{before};
	my ($wal, $disk) = _wal_and_disk();
	my ($seconds, $latencies) = _pgbench($side, $condition);
	my ($wal_after, $disk_after) = _wal_and_disk();

	$side->{seconds} += $seconds;
	$side->{operations} += @$latencies * $side->{batch};
	$side->{wal} += $wal_after - $wal;
	$side->{disk} += max(0, $disk_after - $disk);
	push @{ $side->{latencies} }, @$latencies if $condition->{place} eq 'wire';
}

sub _is_installed
{
	my ($side) = @_;

	return 0 if $side->{program} && !grep { -x "$_/$side->{program}" } split /:/, $ENV{PATH};
	return !$side->{requires} || psql("SELECT $side->{requires}") eq 't';
}

sub _figures
{
	my ($side, $floor) = @_;
	my $each = $side->{seconds} / $side->{operations};
	my @latencies = sort { $a <=> $b } @{ $side->{latencies} // [] };

	$each -= $floor->{seconds} / $floor->{operations} if $floor;
	return {
		rate => $each > 0 ? 1 / $each : undef,
		p99 => @latencies ? 1000 * $latencies[ 0.99 * $#latencies ] : undef,
		map { $_ => $side->{$_} / $side->{operations} } grep { defined $side->{$_} } qw(wal disk)
	};
}

# Returns { rate, p99, wal, disk } for idem and then for each baseline, or undef
# for a baseline that is not installed.
sub measure
{
	my ($row, $baselines, $condition, $turns) = @_;
	my @compared = (
		{ sql => $row->{idem}, before => $row->{before} },
		map { +{ %$_{qw(sql command program requires setup before)} } } @$baselines);
	my $floor = $row->{minus} && { %{ $row->{minus} } };
	my @sides = grep { _is_installed($_) } @compared, $floor || ();

	psql($row->{setup} =~ s/:bytes\b/_body_bytes($condition)/ger) if $row->{setup};
	while (my ($number, $side) = each @sides)
	{
		$side->{number} = $number;
		psql($side->{setup}) if $side->{setup};
		_prepare($side, $row, $condition) if $side->{sql};
	}
	for my $turn (1 .. $turns)
	{
		_take_turn($_, $condition) for $turn % 2 ? @sides : reverse @sides;
	}
	return map { $_->{operations} ? _figures($_, $floor) : undef } @compared;
}

1;

# Turn a row's statements into a pgbench script, or into a PL/pgSQL loop.
package Script;

use strict;
use warnings;

use Exporter qw(import);

our @EXPORT_OK = qw(wire_script server_loop);

# pgbench is given :first, :clients and :i = 0, and numbers the operations from
# :first.  It sends every variable as a parameter with no type.
sub wire_script
{
	my ($sql, $spread, $bytes) = @_;
	my $script = $sql =~ /:body\b/ ? "\\if :i = 0\nSELECT bench_body($bytes) AS body \\gset\n\\endif\n" : '';

	$sql =~ s/(?<!:):key\b/bench_key(:n)/g;
	$sql =~ s/(?<!:):any_key\b/bench_key(:any)/g;
	$sql =~ s/(?<!:):(n|any|other|client)\b/:$1::bigint/g;
	$sql =~ s/(?<!:):body\b/:body::text/g;
	return $script . <<~"PGBENCH";
		\\set client :client_id
		\\set n :first + :i * :clients + :client
		\\set i :i + 1
		\\set any random(1, $spread)
		\\set other 1 + (:any + random(0, greatest($spread - 2, 0))) % $spread
		$sql
		PGBENCH
}

my $CALL = qr/[\w.]+(?<arguments>\((?:[^()]++|(?&arguments))*\))/;

# A lone call becomes an expression.  PERFORM would add the start of an executor
# to both sides, which takes as long as some of the calls.
sub _statement
{
	my ($sql, $declare) = @_;

	if ($sql =~ /^\s*SELECT (?<call>$CALL)::(?<type>\w+) AS (?<name>\w+) \\gset (?<prefix>\w+)/)
	{
		$declare->{"$+{prefix}$+{name}"} = $+{type};
		return "$+{prefix}$+{name} := $+{call}";
	}
	if ($sql =~ s/\\gset (\w+)/INTO STRICT $1/)
	{
		$declare->{$1} = 'record';
		return $sql;
	}
	if ($sql =~ /^\s*(INSERT|UPDATE|DELETE)\b.*\bRETURNING\b/s)
	{
		$declare->{v_returned} = 'record';
		return "$sql INTO v_returned";
	}
	return "IF $+{call} IS NOT DISTINCT FROM NULL THEN END IF"
	  if $sql =~ /^\s*SELECT (?:[\w*, ]+ FROM )?(?!count\b)(?<call>$CALL)\s*$/;
	return $sql =~ s/^\s*SELECT\b/PERFORM/ir;
}

# A function NAME(first, body) that does BATCH operations in its caller's
# transaction.  It computes only the variables that the statements use.
sub server_loop
{
	my ($name, $sql, $spread, $batch) = @_;
	my %declare;
	my @variables = (
		[ key => 'bench_key(v_n)' ],
		[ 'any|any_key|other' => "1 + floor(random() * $spread)::bigint" ],
		[ any_key => 'bench_key(v_any)' ],
		[ other => "1 + (v_any + floor(random() * ($spread - 1))::bigint) % $spread" ]);
	my $assignments = join "\n", map { 'v_' . ($_->[0] =~ s/\|.*//r) . " := $_->[1];" }
	  grep { $sql =~ /:($_->[0])\b/ } @variables;

	$sql =~ s/(?<!:):(n|key|any|any_key|other|client|body)\b/v_$1/g;
	$sql =~ s/(\\gset \w+)/$1;/g;

	my $statements = join ";\n", map { _statement($_, \%declare) }
	  grep { /\S/ && !/^\s*(BEGIN|COMMIT)\b/i } split /;\s*(?:\n|$)/, $sql;
	$statements =~ s/(?<!:):\Q$_\E(\w*)/$1 ? "$_.$1" : $_/ge for keys %declare;

	return <<~"SQL";
		CREATE OR REPLACE FUNCTION $name(first bigint, v_body text) RETURNS void
		LANGUAGE plpgsql AS \$loop\$
		DECLARE
			v_n bigint := first - 1; v_client bigint := 0; v_any bigint; v_other bigint;
			v_key text; v_any_key text; @{[ map { "$_ $declare{$_};" } keys %declare ]}
		BEGIN
			FOR v_i IN 1 .. $batch LOOP
				v_n := v_n + 1;
				$assignments
				$statements;
			END LOOP;
		END \$loop\$
		SQL
}

1;

# Runs every call of IdemFixture.pm, and so every public function and view, beside two amounts of
# data and with three kinds of statistics.  A function's cost must not grow with the data, unless
# it is listed in $LINEAR.  Those, and views, must grow no faster than the data.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemFixture qw(fill calls);
use IdemTest qw(start_node);
use List::Util qw(sum0);
use Test::More;

my $SMALL_COPY_COUNT = 400;
my $GROWTH = 4;

# Functions whose job is to read a whole book, scope, queue or account.
my $LINEAR = join '|', qw(verify close_period balance_at delete_queue reset purge);

my $node = start_node('main', conf => <<'CONF');
autovacuum = off
idem.cleanup_interval = 0
idem.direct_access = on
max_parallel_workers_per_gather = 0
wal_level = minimal
max_wal_senders = 0
CONF
fill($node);

$node->safe_psql('postgres', <<'SQL');
-- Copies the fixture's rows of every table of idem, with a suffix in the columns that identify a
-- row.  The first column is the scope, book or queue, and gets scope_suffix.
CREATE PROCEDURE copy_rows(copy_count int, scope_suffix text, new_accounts boolean)
LANGUAGE plpgsql AS $$
DECLARE
    t record;
BEGIN
    FOR t IN
        SELECT relname, string_agg(format(CASE
            WHEN attnum = 1 AND atttypid = 'text'::regtype THEN '%I || $2'
            WHEN attname ~ 'account$|^payee$' THEN CASE WHEN new_accounts THEN '%I || $3 || n'
                                                        ELSE '%I' END
            WHEN attnum <> ALL (indkey) AND attname !~ '^(key|origin|lane|holder|subject)$' THEN '%I'
            WHEN atttypid = 'text'::regtype THEN '%I || $3 || n'
            WHEN atttypid = 'bytea'::regtype THEN 'sha256(%I || convert_to($3 || n, ''UTF8''))'
            WHEN atttypid = 'uuid'::regtype THEN 'md5(%I || $3 || n)::uuid'
            ELSE '%I' END, attname), ', ' ORDER BY attnum) AS columns
        FROM idem._tables JOIN pg_class c ON c.oid = tbl
        JOIN pg_index ON indrelid = tbl AND indisprimary
        JOIN pg_attribute ON attrelid = tbl AND attnum > 0 AND NOT attisdropped
        GROUP BY relname
    LOOP
        EXECUTE format('INSERT INTO idem.%1$I SELECT %2$s FROM original.%1$I, generate_series(1, $1) AS n
                        ON CONFLICT DO NOTHING', t.relname, t.columns)
        USING copy_count, scope_suffix, format(' %s %s ', scope_suffix, new_accounts);
    END LOOP;
END $$;

CREATE PROCEDURE create_guarded_tables(table_count int) LANGUAGE plpgsql AS $$
BEGIN
    FOR n IN 1 .. table_count LOOP
        EXECUTE format('CREATE TABLE t%s (id int PRIMARY KEY, status text, version int NOT NULL)', n);
        PERFORM idem.add_state_machine('t' || n, 'status', '{"a": ["b"]}'),
                idem.add_version('t' || n, 'version');
    END LOOP;
END $$;

-- A busy account's stripes and a large response would only make the test slow.
CREATE SCHEMA original;
SELECT format('CREATE TABLE original.%I AS SELECT * FROM %s t WHERE length(t::text) < 2000 LIMIT 20',
              relname, tbl)
FROM idem._tables JOIN pg_class ON oid = tbl \gexec
SQL

my @calls = calls();
my $view_names = $node->safe_psql('postgres', <<'SQL');
SELECT string_agg(relname, '|') FROM pg_class
WHERE relnamespace = 'idem'::regnamespace AND relkind = 'v'
SQL

# Returns the rows that join filters discarded in these plans.  A join that is quadratic in memory
# reads no extra buffer.
sub count_discarded_rows
{
	my ($plans) = @_;
	my ($loop_count, $row_count) = (1, 0);

	while ($plans =~ /loops=(\d+)|Rows Removed by Join Filter: (\d+)/g)
	{
		$loop_count = $1 if defined $1;
		$row_count += $2 * $loop_count if defined $2;
	}
	return $row_count;
}

# Returns { result, plans, buffers, discarded } for each call, once its catalog entries are cached.
sub measure_calls
{
	my ($database) = @_;
	my $script = <<~'SQL';
		LOAD 'auto_explain';
		SET auto_explain.log_analyze = on;
		SET auto_explain.log_buffers = on;
		SET auto_explain.log_timing = off;
		SET auto_explain.log_nested_statements = on;
		SET auto_explain.log_level = notice;
		SET log_min_messages = fatal;
		SQL

	for my $call (@calls)
	{
		my $query = "SELECT 'result ' || public.answer(\$query\$$call->{query}\$query\$);";
		$script .= "SET auto_explain.log_min_duration = -1;\n$query\n\\warn next call\n"
		  . "SET auto_explain.log_min_duration = 0;\nEXPLAIN (ANALYZE, BUFFERS) $query\n";
	}
	$node->psql($database, $script, stdout => \my $output, stderr => \my $log, on_error_die => 1);

	my (undef, @outputs) = split /^result /m, $output;
	my (undef, @plans) = split /^next call$/m, $log;
	return map {
		my ($result) = $outputs[$_] =~ /(.*)/;
		my ($buffers) = $outputs[$_] =~ /\A(?:(?!Planning).)*?Buffers: (.*?)\n/s;
		{
			result => $result,
			plans => $plans[$_],
			buffers => sum0(($buffers // '') =~ /(?:hit|read)=(\d+)/g),
			discarded => count_discarded_rows($plans[$_] // '')
		}
	} 0 .. $#calls;
}

# Returns { statistics => [measurement of each call] }.  Stale statistics know only another scope.
sub measure_size
{
	my ($copy_count) = @_;
	my $grow = "CALL copy_rows($copy_count, '', false); CALL copy_rows($copy_count, '', true);";
	my %measured;

	$node->safe_psql('template1', "CREATE DATABASE never$copy_count TEMPLATE postgres");
	$node->safe_psql("never$copy_count", <<~"SQL");
		CALL copy_rows($copy_count, ' other', true);
		CALL create_guarded_tables($copy_count / 50);
		SQL
	$node->safe_psql('template1', "CREATE DATABASE stale$copy_count TEMPLATE never$copy_count");

	$node->safe_psql("never$copy_count", $grow);
	$measured{no} = [ measure_calls("never$copy_count") ];
	$node->safe_psql("stale$copy_count", "ANALYZE; $grow");
	$measured{stale} = [ measure_calls("stale$copy_count") ];
	$node->safe_psql("stale$copy_count", 'ANALYZE');
	$measured{fresh} = [ measure_calls("stale$copy_count") ];
	return \%measured;
}

my $small = measure_size($SMALL_COPY_COUNT);
my $large = measure_size($SMALL_COPY_COUNT * $GROWTH);

for my $statistics (qw(no stale fresh))
{
	my (@errors, @too_costly);

	for my $index (0 .. $#calls)
	{
		my ($call, $before, $after) =
		  ($calls[$index], $small->{$statistics}[$index], $large->{$statistics}[$index]);
		my $is_linear = $call->{query} =~ /idem\.(?:$LINEAR|$view_names)\b/;

		# A linear call may switch to a plan that reads a buffer for each row.
		my ($ratio, $slack) = $is_linear ? (1.5 * $GROWTH, 10 * $SMALL_COPY_COUNT * $GROWTH) : (1.3, 30);
		my @excesses = grep { $after->{$_} > $ratio * $before->{$_} + $slack } qw(buffers discarded);

		push @errors, "$after->{result}: $call->{query}"
		  if $after->{result} eq $before->{result} && $after->{result} =~ /^\d\w{4}$/
		  && $after->{result} ne $call->{answer};
		push @too_costly, map { "$before->{$_} and then $after->{$_} $_: $call->{query}" } @excesses;
		note "The plans of $call->{query}:$after->{plans}" if @excesses;
	}
	is(join("\n", @errors), '', "every call succeeds with $statistics statistics");
	is(join("\n", @too_costly), '', "no cost grows too fast with $statistics statistics");
}

my ($verify) = grep { $calls[$_]{query} =~ /idem\.verify/ } 0 .. $#calls;
cmp_ok($large->{fresh}[$verify]{buffers}, '>', 2 * $small->{fresh}[$verify]{buffers},
	'the measurement shows the growth of a linear call');

done_testing();

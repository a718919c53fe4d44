# A database of each release comes through new files and ALTER EXTENSION UPDATE, or through a dump.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemFixture qw(check_calls);
use IdemUpdate qw(get_releases get_current_version old_installation start_old_node install_files update_extension
  fill_old old_calls catalog same_lines);
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my @releases = get_releases();
my $current = get_current_version();
my $dir = PostgreSQL::Test::Utils::tempdir();
my ($node, @calls);

# Roles with whole features, and with parts of one.
my $GRANTS = <<'SQL';
SELECT idem.grant_access('cashier', '{money}'), idem.grant_access('dumper', '{backup}'),
       idem.grant_access('public', '{limits}');
GRANT EXECUTE ON FUNCTION idem.peek, idem.dequeue TO "Odd role" WITH GRANT OPTION;
GRANT SELECT ON idem.balances, idem.key_store TO "Odd role";
SQL

# Every kind of object that can call a function.  These functions gained arguments in 2.0.
my $CALLERS = <<'SQL';
CREATE SCHEMA uses;
CREATE TABLE uses.lines (reference text, amount bigint, at timestamptz);
CREATE FUNCTION uses.get_outcome(key text) RETURNS text
BEGIN ATOMIC SELECT outcome FROM idem.claim('s', key, 'request'); END;
CREATE MATERIALIZED VIEW uses.report AS
SELECT * FROM idem.reconcile('uses.lines', 'uses.lines', '2020-01-01', '2021-01-01') WITH NO DATA;
CREATE POLICY reconciled ON uses.lines
USING (NOT EXISTS (SELECT FROM idem.reconcile('uses.lines', 'uses.lines', '2020-01-01', '2021-01-01')));
CREATE TABLE uses.wallets (opened boolean DEFAULT idem.open_account('uses', 'wallet', 'EUR'));
SQL

sub sql { my ($query, $database) = @_; return $node->safe_psql($database // 'postgres', $query) }
sub get_version { my ($database) = @_; return sql("SELECT extversion FROM pg_extension WHERE extname = 'idem'", $database) }
sub open_app_session { return $node->background_psql('postgres', extra_params => [ '-U', 'app' ]) }

# The calls whose result in this session is neither the expected one nor one of these errors.
sub find_unexpected_results
{
	my ($session, @errors) = @_;
	my @unexpected;

	for my $call (@calls)
	{
		my $result = $session->query_safe("SELECT public.answer(\$query\$$call->{query}\$query\$)");
		push @unexpected, "$result: $call->{query}" unless grep { $_ eq $result } $call->{answer}, @errors;
	}
	return join "\n", @unexpected;
}

# The rows of the user's own views over idem's.
sub read_user_views
{
	my ($database) = @_;
	return split /\n/, sql(<<~'SQL', $database);
		SELECT format('SELECT %L, reloptions, left(to_jsonb(v) - ''{oldest_age}''::text[] #>> ''{}'', 2000)
		               FROM %1$s v, pg_class WHERE oid = %1$L::regclass', oid::regclass)
		FROM pg_class WHERE relnamespace = 'mine'::regnamespace AND relname NOT IN ('stats', 'health', 'errors') \gexec
		SQL
}

sub create_old_database
{
	my ($release) = @_;

	is(get_version(), $release, "this is release $release");
	fill_old($node, $release);
	sql(<<~"SQL");
		CREATE ROLE cashier;
		CREATE ROLE dumper LOGIN IN ROLE app;
		CREATE ROLE "Odd role";
		CREATE ROLE lax;
		$GRANTS
		ALTER DEFAULT PRIVILEGES GRANT ALL ON FUNCTIONS TO lax;
		ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO lax;
		$CALLERS
		CREATE SCHEMA mine;
		SELECT format('CREATE VIEW mine.%I WITH (security_barrier) AS SELECT * FROM idem.%1\$I', relname) FROM pg_class
		WHERE relnamespace = 'idem'::regnamespace AND relkind = 'v' AND relname !~ '^_' \\gexec
		SQL
	return;
}

# The catalog of a fresh installation with the same grants.
sub read_fresh_catalog
{
	my ($release, $extra_grants) = @_;

	# 1.0 had the views keys and messages in other features, and no feature "inspect" or "monitor".
	my $app_grants = $release eq '1.0'
	  ? q{SELECT idem.grant_access('app'), idem.grant_access('app', '{admin}'); GRANT SELECT ON idem.keys, idem.messages TO app;}
	  : q{SELECT idem.grant_access('app', array_agg(feature)) FROM idem._features WHERE feature <> 'backup';};

	$app_grants .= $extra_grants // '';
	sql('CREATE DATABASE fresh');
	sql("SET standard_conforming_strings = off; CREATE EXTENSION idem; $app_grants $GRANTS", 'fresh');
	return catalog($node, 'fresh');
}

sub test_update
{
	my ($release, $installation, $views_before) = @_;
	my $tables = sql('SELECT array_agg(tbl::oid) FROM idem._tables');
	my $files = "SELECT pg_relation_filenode(t) FROM unnest('$tables'::oid[]) AS t";
	my $files_before = sql($files);
	my $old_session = open_app_session();
	my $old_superuser = $node->background_psql('postgres', on_error_stop => 0);

	$old_session->query_safe("SELECT idem.peek('s', 'done')");
	$old_superuser->query_safe("LOAD 'idem'");
	install_files($installation);

	my $early_session = open_app_session();
	is(find_unexpected_results($early_session, qw(55000 42883 42703 42P01)), '',
		'before the update, a call works, raises 55000 or is unknown');
	like(($node->psql('postgres', $_))[2], qr/idem $current, but the database has idem $release\nHINT:  Run ALTER EXTENSION/,
		"... and the error says what to do: $_")
	  for "SELECT idem.peek('s', 'done')", "UPDATE orders SET status = 'billed' WHERE id = 1";
	is($old_session->query_safe("SELECT outcome FROM idem.peek('s', 'done')"), 'replay', 'an old session goes on');
	$old_superuser->query('ALTER EXTENSION idem UPDATE');
	is($old_superuser->query('\echo :LAST_ERROR_SQLSTATE'), '42883', '... but cannot run the update');
	$old_superuser->quit;

	if ($release eq '1.0')
	{
		my $error = ($node->psql('postgres', 'ALTER EXTENSION idem UPDATE'))[2];

		like($error, qr/$_ depends on function/, "the update names $_")
		  for 'view public.report', 'view uses.report', 'uses.get_outcome\(text\)', 'reconciled on table uses.lines',
		  'opened of table uses.wallets';
		sql('SET client_min_messages = warning; DROP SCHEMA uses CASCADE');
		update_extension($node);
		sql($CALLERS);
	}
	else
	{
		sql('SET standard_conforming_strings = off; ALTER EXTENSION idem UPDATE');
	}

	is(get_version(), $current, 'the update');
	is(sql($files), $files_before, '... rewrites no table');
	same_lines([ read_user_views() ], $views_before, "... keeps every row, and the user's views");
	check_calls($node, '... and all that was stored can be replayed or finished', calls => \@calls);
	is(sql(<<~'SQL'), "replay\nt", "... and the user's objects call the new functions");
		REFRESH MATERIALIZED VIEW uses.report;
		SELECT uses.get_outcome('done');
		BEGIN; INSERT INTO uses.wallets DEFAULT VALUES RETURNING *; ROLLBACK;
		SQL
	is(find_unexpected_results($early_session), '', 'a session from before the update works now');
	is(find_unexpected_results($old_session, '42883'), '', 'a session with the old library fails cleanly');
	$_->quit for $old_session, $early_session;

	sql("BEGIN; SELECT idem.once('brief', 'k', '1 us'); COMMIT");
	ok($node->poll_query_until('postgres', "SELECT count(*) = 0 FROM idem.once_store WHERE scope = 'brief'"), 'cleanup goes on');

	my @fresh = read_fresh_catalog($release);
	same_lines([ catalog($node, 'postgres') ], \@fresh, 'the catalog is that of a fresh installation, grants included');

	sql('CREATE DATABASE again');
	$node->command_ok([ 'pg_dump', "--file=$dir/current.sql", 'postgres' ], 'pg_dump after the update');
	$node->command_ok([ qw(psql -Xq --set=ON_ERROR_STOP=1), "--file=$dir/current.sql", 'again' ], '... restores');
	same_lines([ catalog($node, 'again') ], \@fresh, '... with every grant');
	return;
}

sub test_restore
{
	my ($old_names, $views_before) = @_;
	my $is_new = sub { my ($call) = @_; grep { !$old_names->{$_} } $call->{query} =~ /\bidem\.(\w+)/g };

	sql("CREATE DATABASE $_") for qw(plain parallel);
	sql('CREATE DATABASE replaced TEMPLATE again');
	$node->command_ok([ qw(psql -Xq --set=ON_ERROR_STOP=1 --single-transaction), "--file=$dir/old.sql", 'plain' ],
		'the old dump restores with psql');
	$node->command_ok([ qw(pg_restore --exit-on-error --jobs=4 --dbname=parallel), "$dir/old" ], '... and in parallel');

	# --clean always tries to drop the primary key of each partition.
	my (undef, $errors) = run_command([ qw(pg_restore --jobs=4 --clean --dbname), $node->connstr('replaced'), "$dir/old" ]);
	is(join("\n", grep { /error:/ && !/cannot drop inherited constraint/ } split /\n/, $errors), '',
		'... and with --clean, over the current version');

	for my $database (qw(plain parallel replaced))
	{
		is(get_version($database), $current, "$database: into the current version");
		same_lines([ read_user_views($database) ], $views_before, "$database: every row is there");
		$node->command_ok([ qw(pg_dump --username=dumper --schema=idem --extension=idem), "--file=$dir/backup", $database ],
			"$database: the backup role can dump the new tables");
		is(sql(q{SELECT string_agg(tbl::text, ' ') FROM idem._tables WHERE has_table_privilege('Odd role', tbl, 'SELECT')}, $database),
			'idem.key_store', "$database: ... and a role with one table gets no other");
		check_calls($node, "$database: all can be replayed or finished", database => $database,
			calls => [ grep { !$is_new->($_) && $_->{query} !~ /overdraw/ } @calls ]);
		sql("SELECT idem.grant_access('app', array_agg(feature)) FROM idem._features WHERE feature <> 'backup'", $database);
		check_calls($node, "$database: ... and by the new functions, once they are granted", database => $database, calls => \@calls);
	}
	return;
}

for my $release (@releases)
{
	my $installation = old_installation($release);

	@calls = old_calls($release);
	$node = start_old_node($installation, "release_$release", conf => 'idem.cleanup_interval = 1s');
	create_old_database($release);

	my @views_before = read_user_views();
	my %old_names = map { $_ => 1 } split /\n/, sql('SELECT name FROM idem._objects');
	$node->command_ok([ 'pg_dump', "--file=$dir/old.sql", 'postgres' ], "pg_dump of $release, as SQL");
	$node->command_ok([ 'pg_dump', '--format=custom', "--file=$dir/old", 'postgres' ], '... and as an archive');

	test_update($release, $installation, \@views_before);
	test_restore(\%old_names, \@views_before);
	unlike(slurp_file($node->logfile), qr/terminated by signal|TRAP:/, 'nothing crashed');
	$node->stop;
}

# One database steps through every release, each with its own update script.
my $installation = old_installation($releases[0]);
$node = start_old_node($installation, 'steps');
create_old_database($releases[0]);
for my $release (@releases[ 1 .. $#releases ], undef)
{
	install_files($installation, $release);
	sql('ALTER EXTENSION idem UPDATE');
	is(get_version(), $release // $current, 'one step');
}
check_calls($node, 'after every step, all can be replayed or finished', calls => [ old_calls($releases[0]) ]);

# With trace, which 2.0 added to "admin", the role had all of 2.0's "inspect".
my @fresh_catalog = read_fresh_catalog($releases[0], q{SELECT idem.grant_access('app', '{inspect}');});
same_lines([ catalog($node, 'postgres') ], \@fresh_catalog, '... and the catalog is a fresh one');

done_testing();

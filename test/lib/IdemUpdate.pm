# Nodes that run an earlier release, as built from its commit, until they are given the current files.
package IdemUpdate;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use IdemFixture qw(fill);
use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(get_releases get_current_version old_installation start_old_node install_files update_extension
  fill_old old_calls catalog same_lines);

sub get_current_version
{
	my ($version) = slurp_file('idem.control') =~ /^default_version = '(.*)'/m;
	return $version;
}

# The earlier releases, oldest first.  Skips the test if they were not built.
sub get_releases
{
	plan skip_all => 'this test makes its own updates, so it runs without IDEM_UPDATED' if $ENV{IDEM_UPDATED};
	plan skip_all => 'the releases are built from a git checkout, on PostgreSQL 14 to 18' unless $ENV{IDEM_ROOT_RELEASE};
	return slurp_file('src/extension/releases') =~ /^([\d.]+) /mg;
}

# A copy of PostgreSQL with that release, for any number of nodes.
sub old_installation
{
	my ($release) = @_;
	my $root = PostgreSQL::Test::Utils::tempdir();

	system_or_bail('cp', '-a', "$ENV{IDEM_ROOT_RELEASE}-$release/.", $root);
	return $root;
}

# start_old_node(INSTALLATION, NAME, ...): as start_node.
sub start_old_node
{
	my ($root, $name, %options) = @_;
	return start_node($name =~ tr/./_/r, %options, install_path => "$root$ENV{IDEM_PREFIX}");
}

# Installs the files of a release, or else the current ones.  As with a package manager,
# each file is replaced, so a process that has the old library keeps it.
sub install_files
{
	my ($root, $release) = @_;

	system_or_bail('rsync', '-rm', '--include=*/', '--include=idem[.-]*', '--exclude=*', '--ignore-times',
		$release ? "$ENV{IDEM_ROOT_RELEASE}-$release/" : "$ENV{IDEM_ROOT_NEW}/", $root);
	return;
}

# Updates idem in database "postgres".  If the error names views that block the update,
# it follows the hint: drops them, updates, and creates them again.
sub update_extension
{
	my ($node) = @_;
	my $update = 'SET standard_conforming_strings = off; ALTER EXTENSION idem UPDATE;';
	my (undef, undef, $error) = $node->psql('postgres', $update);
	my $views = join ', ', $error =~ /\bview (\S+) depends on function/g;

	return unless $error =~ /ERROR/;
	die $error unless $views;
	my $definitions = $node->safe_psql('postgres', <<~"SQL");
		SELECT format('CREATE VIEW %s AS %s ALTER VIEW %1\$s OWNER TO app;', view, pg_get_viewdef(view))
		FROM unnest('{$views}'::regclass[]) AS view
		SQL
	$node->safe_psql('postgres', "BEGIN; DROP VIEW $views; $update $definitions COMMIT");
	return;
}

# Each file of test/update/ is SQL for every release, and each of test/update/RELEASE/ for that
# and later ones.  It leaves a feature's data in every state.  Its lines "--> RESULT | QUERY" say
# what the current version makes of that.
sub _read_old_data
{
	my ($release) = @_;
	my @later_files = grep { (split m{/})[2] <= $release } glob 'test/update/*/*.sql';

	return join "\n", map { slurp_file($_) } glob('test/update/*.sql'), @later_files;
}

sub fill_old
{
	my ($node, $release, %options) = @_;
	return fill($node, %options, data => _read_old_data($release));
}

# For check_calls.
sub old_calls
{
	my ($release) = @_;
	return map { /^--> (.*?) \| (.*)/ ? { answer => $1, query => $2 } : () } split /\n/, _read_old_data($release);
}

# catalog(NODE, DATABASE): a line for each thing that the catalogs say about idem's objects.
sub catalog
{
	my ($node, $database) = @_;
	my $text = $node->safe_psql($database, <<~'SQL');
		SET search_path = '';
		SET citus.enable_ddl_propagation = off;
		CREATE TEMP VIEW members AS
		SELECT classid, objid, pg_describe_object(classid, objid, 0) AS name
		FROM pg_depend WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'idem');
		CREATE FUNCTION pg_temp.sorted(aclitem[]) RETURNS text[] LANGUAGE sql
		RETURN ARRAY(SELECT a::text FROM unnest($1) a ORDER BY 1);

		SELECT replace(line, E'\n', ' ') FROM (
		    SELECT concat_ws(' ', name, (SELECT description FROM pg_description WHERE objoid = objid)) FROM members
		    UNION ALL
		    SELECT concat_ws(' ', name, 'at first', pg_temp.sorted(initprivs))
		    FROM members LEFT JOIN pg_init_privs ON objoid = objid
		    UNION ALL
		    SELECT concat_ws(' ', 'rights', oid::regprocedure, pg_temp.sorted(proacl))
		    FROM pg_proc WHERE pronamespace = 'idem'::regnamespace
		    UNION ALL
		    SELECT pg_get_functiondef(oid) FROM pg_proc WHERE pronamespace = 'idem'::regnamespace AND prokind <> 'a'
		    UNION ALL
		    SELECT concat_ws(' ', aggfnoid, aggtransfn, aggfinalfn, agginitval) FROM pg_aggregate WHERE aggfnoid IN (SELECT objid FROM members)
		    UNION ALL
		    SELECT concat_ws(' ', 'rights', oid::regclass, pg_temp.sorted(relacl))
		    FROM pg_class WHERE relnamespace = 'idem'::regnamespace
		    UNION ALL
		    SELECT concat_ws(' ', oid::regclass, relkind, relpersistence, relreplident,
		                     ARRAY(SELECT unnest(reloptions) ORDER BY 1),
		                     (SELECT reloptions FROM pg_class t WHERE t.oid = c.reltoastrelid),
		                     pg_get_viewdef(oid), pg_get_indexdef(oid),
		                     (SELECT extcondition[array_position(extconfig, c.oid)] || 'dumped'
		                      FROM pg_extension WHERE extname = 'idem'))
		    FROM pg_class c WHERE relnamespace = 'idem'::regnamespace
		    UNION ALL
		    SELECT concat_ws(' ', attrelid::regclass, attnum, attname, format_type(atttypid, atttypmod), attnotnull,
		                     attcollation::regcollation, attstorage, attcompression, pg_get_expr(adbin, adrelid))
		    FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
		    LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
		    WHERE relnamespace = 'idem'::regnamespace AND relkind <> 'i' AND attnum > 0
		    UNION ALL
		    SELECT concat_ws(' ', conname, pg_get_constraintdef(oid)) FROM pg_constraint
		    WHERE connamespace = 'idem'::regnamespace
		    UNION ALL
		    SELECT concat_ws(' ', regexp_replace(pg_get_triggerdef(oid), '_[0-9]+ ', ' '), tgenabled) FROM pg_trigger
		    WHERE tgrelid IN (SELECT objid FROM members)
		    UNION ALL
		    SELECT concat_ws(' ', evtname, evtevent, evtfoid::regproc, evtenabled, evttags) FROM pg_event_trigger
		    UNION ALL
		    SELECT concat_ws(' ', 'rights', nspname, pg_temp.sorted(nspacl)) FROM pg_namespace WHERE nspname = 'idem'
		) AS lines (line);
		SQL
	return split /\n/, $text;
}

# As is_deeply for two lists in any order, but it shows only the lines that differ.
sub same_lines
{
	my ($got, $expected, $name) = @_;
	my %count;

	$count{$_}++ for @$got;
	$count{$_}-- for @$expected;
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is(join("\n", map { ($count{$_} > 0 ? '+ ' : '- ') . $_ } grep { $count{$_} } sort keys %count), '', $name);
}

1;

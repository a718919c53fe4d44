# Nobody can do anything without a grant, and each grant is enough for its feature.
use strict;
use warnings FATAL => 'all';

use IdemFixture qw(fill calls check_calls);
use IdemTest qw(start_node);
use Test::More;

my @FEATURES = qw(keys locks guards money limits tokens queue inspect monitor money_read admin);
my $node = start_node('main');

sub sql { my ($query) = @_; return $node->safe_psql('postgres', $query) }

sub error_of
{
	my ($query) = @_;
	my (undef, undef, $messages) = $node->psql('postgres', "\\set VERBOSITY sqlstate\n$query");
	return $messages =~ /ERROR:  (\w+)/ ? $1 : 'none';
}

# What the catalogs say a role can do with idem's objects.  Trigger functions cannot be called,
# and _load_library() returns a constant.
sub rights_of
{
	my ($role) = @_;
	return sql(<<~"SQL");
		SELECT string_agg(what, ', ' ORDER BY what) FROM (
			SELECT proname::text FROM pg_proc
			WHERE pronamespace = 'idem'::regnamespace AND prorettype <> 'trigger'::regtype AND proname <> '_load_library'
			  AND has_function_privilege('$role', oid, 'EXECUTE')
			UNION
			SELECT p || ' ' || relname
			FROM pg_class, unnest('{SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER}'::text[]) p
			WHERE relnamespace = 'idem'::regnamespace AND relkind <> 'i' AND has_table_privilege('$role', oid, p)
			UNION
			SELECT p FROM unnest('{USAGE, CREATE}'::text[]) p WHERE has_schema_privilege('$role', 'idem', p)
		) rights (what)
		SQL
}

sql(<<'SQL');
DROP EXTENSION idem;
DROP SCHEMA idem;
CREATE ROLE lax;
CREATE ROLE reader IN ROLE pg_read_all_data;
CREATE ROLE "Odd ""name""";
SQL

is(error_of('BEGIN; CREATE SCHEMA idem AUTHORIZATION lax; CREATE EXTENSION idem'),
	'42501', 'the schema must belong to a superuser');
is( error_of(<<~'SQL'), '42501', '... and so must what is in it');
	BEGIN;
	CREATE SCHEMA idem;
	GRANT CREATE ON SCHEMA idem TO lax;
	SET ROLE lax;
	CREATE FUNCTION idem.once(text, text) RETURNS boolean LANGUAGE sql AS 'SELECT true';
	RESET ROLE;
	CREATE EXTENSION idem;
	SQL

sql(join '', map { <<~"SQL" } qw(SCHEMAS TABLES SEQUENCES FUNCTIONS TYPES));
	ALTER DEFAULT PRIVILEGES GRANT ALL ON $_ TO PUBLIC;
	ALTER DEFAULT PRIVILEGES GRANT ALL ON $_ TO lax, "Odd ""name""" WITH GRANT OPTION;
	SQL
sql('CREATE EXTENSION idem');
is(rights_of($_), '', "lax default privileges give $_ nothing") for 'public', 'lax', 'Odd "name"';

is( sql(<<~'SQL'), 'grant_access revoke_access', 'only these public objects are in no feature');
	SELECT string_agg(name, ' ' ORDER BY name) FROM idem._objects
	WHERE name !~ '^_' AND name <> 'distribute' AND name NOT IN (SELECT unnest(names) FROM idem._features)
	SQL
is(sql('SELECT unnest(names) FROM idem._features EXCEPT SELECT name FROM idem._objects'),
	'', 'every name in a feature exists');
is( sql(<<~'SQL'), '', 'every function with more rights than its caller pins the search path');
	SELECT proname FROM pg_proc
	WHERE pronamespace = 'idem'::regnamespace AND prosecdef
	  AND 'search_path=pg_catalog, pg_temp' = ANY (proconfig) IS NOT TRUE
	SQL
my %names = map { $_ => [ split /\n/, sql("SELECT unnest(names) FROM idem._features WHERE feature = '$_'") ] } @FEATURES;
my $queries = join "\n", map { $_->{query} } calls();
is(join(' ', grep { !/^_/ && $queries !~ /idem\.$_\b/ } @{ $names{$_} }), '', "the fixture calls all of $_") for @FEATURES;

# Does the feature have everything that the call names?
sub allows
{
	my ($feature, $call) = @_;
	my %has = map { $_ => 1 } @{ $names{$feature} };
	return !grep { !$has{$_} } $call->{query} =~ /idem\.(\w+)/g;
}

fill($node);
check_calls($node, 'grant_access lets an application work');
unlike(rights_of('app'), qr/INSERT|UPDATE|DELETE|TRUNCATE|REFERENCES|TRIGGER|CREATE|_store/,
	'... and gives it no right to the tables');

for my $feature (@FEATURES)
{
	my $others = join ',', grep { $_ ne $feature } @FEATURES;

	sql("SELECT idem.revoke_access('app', '{$others}')");
	sql("SELECT idem.grant_access('app', '{money_read}')") if $feature eq 'money_read';    # a part of money
	check_calls($node, "$feature works alone, and nothing else does",
		expect => sub { allows($feature, $_[0]) ? $_[0]{answer} : '42501' });
	sql("SELECT idem.grant_access('app', '{$others}')");
}

sql("SELECT idem.revoke_access('app'), idem.revoke_access('app', '{admin}')");
is(rights_of('app'), '', 'revoke_access leaves nothing');
check_calls($node, 'guards fire without a grant', calls => [ calls('none') ]);
sql("SELECT idem.grant_access('app', '{@{[ join ',', @FEATURES ]}}')");

check_calls($node, 'pg_read_all_data can call no function', role => 'reader',
	calls => [ grep { $_->{query} =~ /idem\.\w+\(/ } calls() ], expect => sub { '42501' });

sql(q{SELECT idem.grant_access('Odd "name"')});
unlike(rights_of('Odd "name"'), qr/\b(purge|reset|redact|stats|health|trace|keys|messages|\w+_store)\b/,
	'by default nothing of admin, backup or inspect is granted');
sql("SELECT idem.grant_access('lax', '{monitor}')");
is(rights_of('lax'), 'SELECT errors, SELECT health, SELECT queues, SELECT stats, USAGE, _health, _logged_violations, _stats', 'monitor sees no bodies');
sql("SELECT idem.revoke_access('lax')");
sql("SELECT idem.grant_access('lax', '{backup}')");
like(rights_of('lax'), qr/^(SELECT \w+_store, )+USAGE$/, 'backup reads the tables, and that is all');
sql("SELECT idem.revoke_access('lax', '{backup}')");

is(error_of("SET ROLE app; SELECT idem.$_('app', '{backup}')"), '42501', "admin does not include $_")
  for qw(grant_access revoke_access);
sql('GRANT EXECUTE ON FUNCTION idem.grant_access, idem._grantee TO reader');
error_of("SET ROLE reader; SELECT idem.grant_access('lax')");
is(rights_of('lax'), '', 'the right to call grant_access is no right to grant');

# Until the library is loaded, anybody may set a parameter of that name.
is(error_of('SET ROLE app; SET idem.testing = on; SELECT idem.reset()'), '42501', 'an admin cannot declare a test');
is(error_of('SET idem.testing = on; SET ROLE lax; SELECT idem.reset()'), '42501', 'a test database needs an admin too');

# Shadows of PostgreSQL's functions, operators, types and catalogs, and of idem's tables, ahead of
# them in the search path.  What runs as the caller may meet them, but nothing that runs as anybody else.
check_calls($node, 'objects planted in pg_temp and public change nothing', first => <<'SQL');
CREATE FUNCTION as_caller() RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    IF current_user OPERATOR(pg_catalog.<>) session_user THEN
        RAISE SQLSTATE 'ZZBAD';
    END IF;
    RETURN true;
END
$$;

SELECT format('CREATE FUNCTION public.%I(%s) RETURNS %s LANGUAGE sql AS %L',
              proname, oidvectortypes(proargtypes), prorettype::regtype,
              format('SELECT pg_catalog.%I(%s) WHERE public.as_caller()', proname,
                     (SELECT string_agg('$' || n, ', ') FROM generate_series(1, pronargs) n)))
FROM pg_proc
WHERE pronamespace = 'pg_catalog'::regnamespace AND prokind = 'f' AND NOT proretset AND provariadic = 0
  AND proargtypes::oid[] || prorettype <@ '{bool, text, name, oid, regclass, bytea, int2, int4, int8, numeric,
                                           timestamptz, interval, jsonb}'::regtype[]::oid[]
UNION ALL
SELECT format('CREATE OPERATOR public.%s (FUNCTION = public.%s, LEFTARG = %s, RIGHTARG = %3$s)',
              oprname, oprcode, oprleft::regtype)
FROM pg_operator
WHERE oprname IN ('=', '<', '<=', '>', '>=', '<>') AND oprleft = oprright
  AND oprleft = ANY ('{text, name, oid, bytea, int2, int4, int8, numeric, timestamptz, jsonb}'::regtype[])
UNION ALL
SELECT format('CREATE DOMAIN pg_temp.%I AS pg_catalog.%1$I CHECK (public.as_caller())', type)
FROM unnest('{text, name, oid, bytea, int8, timestamptz, jsonb}'::text[]) type
UNION ALL
SELECT format('CREATE TEMP TABLE %I ()', relname) FROM pg_class
WHERE relkind IN ('r', 'v') AND relnamespace IN ('idem'::regnamespace, 'pg_catalog'::regnamespace) \gexec

SET search_path = pg_temp, public, pg_catalog;
SQL

done_testing();

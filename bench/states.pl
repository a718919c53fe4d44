# State machines, versions and ETags, against triggers in PL/pgSQL.
use strict;
use warnings;

my $rows = 50_000;

my $setup = <<'SQL';
CREATE TABLE edges (machine text, from_state text, to_state text, PRIMARY KEY (machine, from_state, to_state));
CREATE TABLE changes (tbl regclass, key text, changed_at timestamptz, xact bigint, from_state text, to_state text,
                      changed_by text, PRIMARY KEY (tbl, key, changed_at));

CREATE FUNCTION check_transition() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.status IS DISTINCT FROM OLD.status AND NOT EXISTS (
        SELECT FROM edges WHERE machine = TG_ARGV[0] AND from_state = OLD.status AND to_state = NEW.status)
    THEN
        RAISE 'illegal transition from % to %', OLD.status, NEW.status;
    END IF;
    RETURN NEW;
END $$;

CREATE FUNCTION record_transition() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO changes
    VALUES (TG_RELID, NEW.id, clock_timestamp(), txid_current(), OLD.status, NEW.status, current_user);
    RETURN NULL;
END $$;

CREATE FUNCTION bump_version() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.version <> OLD.version THEN
        RAISE 'stale write';
    END IF;
    NEW.version := OLD.version + 1;
    RETURN NEW;
END $$;

-- A ring of states, in which ring(count, n) follows ring(count, n - 1).
CREATE FUNCTION ring(count int, n int) RETURNS text LANGUAGE sql IMMUTABLE AS $$SELECT 'state ' || (n % count)::text$$;
CREATE FUNCTION ring_rules(count int) RETURNS jsonb LANGUAGE sql AS $$
    SELECT jsonb_object_agg(ring(count, n), ARRAY[ring(count, n + 1)]) FROM generate_series(1, count) AS n
$$;
INSERT INTO edges
SELECT count, ring(count, n), ring(count, n + 1) FROM unnest('{4,500}'::int[]) AS count, generate_series(1, count) AS n;
ANALYZE edges;

CREATE TABLE docs AS
SELECT n::bigint AS id, bench_key(n) AS title, now() AS created_at, n * 1.25 AS total, true AS paid,
       gen_random_uuid() AS owner, bench_body(100) AS body
FROM generate_series(1, 50000) AS n;
CREATE TABLE big_docs (id bigint, body text);
ALTER TABLE big_docs ALTER body SET STORAGE EXTERNAL;
INSERT INTO big_docs SELECT n, bench_body(1000000) FROM generate_series(1, 20) AS n;

CREATE TABLE machine (id bigint PRIMARY KEY, status text, version int);
SELECT idem.add_state_machine('machine', 'status', ring_rules(4));
CREATE TABLE migrated (LIKE machine INCLUDING ALL);
SQL

# The same update of a table with idem's guard, with a PL/pgSQL trigger, and with
# neither, whose time is taken off.  In OPTIONS, "add" and "trigger" replace the
# state machine, and "target" is the ratio to reach.
sub update_row
{
	my ($name, $set, %options) = @_;
	my $states = $options{states} // 4;
	my $count = $options{single} ? 10_000 : $rows;
	my $extra = join '', map { ", c$_ int DEFAULT $_" } 1 .. ($options{columns} // 4) - 4;
	my $history = $options{history} ? 'true' : 'false';
	my %guard = (
		bare => '',
		guarded => $options{add}
		  // "SELECT idem.add_state_machine('guarded', 'status', ring_rules($states), history => $history);",
		triggered => $options{trigger} // <<~"SQL");
		CREATE TRIGGER t BEFORE UPDATE OF status ON triggered FOR EACH ROW EXECUTE FUNCTION check_transition('$states');
		SQL
	$guard{triggered} .= <<~'SQL' if $options{history};
		CREATE TRIGGER h AFTER UPDATE OF status ON triggered FOR EACH ROW EXECUTE FUNCTION record_transition();
		SQL

	# Each client has rows of its own, or the guard would refuse their races.
	my %side;
	for my $table (keys %guard)
	{
		$side{$table} = {
			sql => "UPDATE $table SET $set" . ($options{single} ? ' WHERE id = :any % 312 * 32 + :client + 1' : ''),
			before => <<~"SQL" };
			DROP TABLE IF EXISTS $table;
			CREATE TABLE $table (id bigint PRIMARY KEY, n int, version int $extra, status text)
			    WITH (fillfactor = 45, autovacuum_enabled = off);
			INSERT INTO $table (id, n, version, status) SELECT n, n, 0, ring($states, n) FROM generate_series(1, $count) AS n;
			VACUUM ANALYZE $table;
			$guard{$table}
			SQL
	}
	return {
		name => $name,
		($options{single} ? () : (bulk => $rows, minus => $side{bare})),
		idem => $side{guarded}{sql},
		before => $side{guarded}{before},
		against => [
			{ name => 'PL/pgSQL', %{ $side{triggered} }, ($options{target} ? (bulk => $options{target}) : ()) },
			($options{single} ? { name => 'no trigger', %{ $side{bare} } } : ()) ]
	};
}

sub advance
{
	my ($states) = @_;
	return "status = ring($states, n + 1), n = n + 1";
}

my %versioned = (
	add => "SELECT idem.add_version('guarded', 'version', 'echo');",
	trigger => 'CREATE TRIGGER t BEFORE UPDATE ON triggered FOR EACH ROW EXECUTE FUNCTION bump_version();');

sub etag_row
{
	my ($name, $table, $count) = @_;
	return {
		name => $name,
		bulk => $count,
		idem => "SELECT count(idem.etag(t)) FROM $table t",
		against => [ { name => 'md5 of the text', bulk => 2, sql => "SELECT count(md5(t::text)) FROM $table t" } ]
	};
}

sub matcher_row
{
	my ($matcher) = @_;
	my $header = q{'"a", "' || :key || '"'};
	return {
		name => $matcher,
		idem => qq{SELECT idem.$matcher($header, '"b"')},
		against => [ { name => 'a split at commas', sql => qq{SELECT '"b"' = ANY (string_to_array($header, ', '))} } ]
	};
}

return {
	setup => $setup,
	rows => [
		update_row('state machine, bulk', advance(4), target => 8),
		update_row('state machine, 500 states', advance(500), states => 500, target => 8),
		update_row('state machine, 100 columns', advance(4), columns => 100),
		update_row('state machine, state left alone', 'n = n + 1'),
		update_row('state machine with history', advance(4), history => 1),
		update_row('state machine, one row', advance(4), single => 1),
		update_row('version, bulk', 'n = n + 1', %versioned),
		update_row('version, one row', 'n = n + 1', %versioned, single => 1),
		etag_row('etag', 'docs', 50_000),
		etag_row('etag, 1 MB', 'big_docs', 20),
		matcher_row('if_match'),
		matcher_row('if_none_match'),
		{
			name => 'can_transition',
			idem => "SELECT idem.can_transition('machine', 'status', ring(4, :any::int), 'state 1')",
			against => [ {
					name => 'a transitions table',
					sql => <<~'SQL' } ]
				SELECT EXISTS (SELECT FROM edges
				               WHERE machine = '4' AND from_state = ring(4, :any::int) AND to_state = 'state 1')
				SQL
		},
		{
			name => 'state_diagram',
			idem => "SELECT idem.state_diagram('machine', 'status')",
			against => [ {
					name => 'string_agg',
					sql => q{SELECT string_agg(from_state || ' --> ' || to_state, chr(10)) FROM edges WHERE machine = '4'}
				} ]
		},
		{
			name => 'add and remove a state machine and a version',
			only => 'server',
			batch => 10,
			idem => <<~'SQL',
				SELECT idem.add_state_machine('migrated', 'status', ring_rules(4)), idem.add_version('migrated', 'version');
				SELECT idem.remove_state_machine('migrated', 'status'), idem.remove_version('migrated');
				SQL
			against => [ {
					name => 'CREATE and DROP TRIGGER',
					sql => <<~'SQL' } ]
				CREATE TRIGGER t BEFORE UPDATE ON migrated FOR EACH ROW EXECUTE FUNCTION check_transition('4');
				CREATE TRIGGER v BEFORE UPDATE ON migrated FOR EACH ROW EXECUTE FUNCTION bump_version();
				DROP TRIGGER t ON migrated;
				DROP TRIGGER v ON migrated;
				SQL
		} ]
};

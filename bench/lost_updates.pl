# The lost-update guard, against the same statements on a table without it, and accept_event.
use strict;
use warnings;

my $setup = <<'SQL';
CREATE TABLE guarded (id bigint PRIMARY KEY, owner bigint, balance bigint, currency text, note text,
                      created_at timestamptz, is_active boolean) WITH (fillfactor = 70);
CREATE TABLE bare (LIKE guarded INCLUDING ALL) WITH (fillfactor = 70);
INSERT INTO guarded SELECT n, n % 1000, 100, 'EUR', bench_key(n), now(), true FROM generate_series(1, 200000) n;
INSERT INTO bare TABLE guarded;
SELECT idem.add_lost_update_guard('guarded');
CREATE TABLE machine (LIKE bare INCLUDING ALL) WITH (fillfactor = 70);
INSERT INTO machine TABLE bare;
SELECT idem.add_state_machine('machine', 'currency', '{"EUR": ["USD"]}');
VACUUM ANALYZE guarded, bare, machine;

CREATE TABLE seen_events (scope text COLLATE "C", key text COLLATE "C", expires_at timestamptz, PRIMARY KEY (key, scope));
CREATE TABLE subjects (scope text COLLATE "C", subject text COLLATE "C", sequence bigint, PRIMARY KEY (subject, scope));
CREATE FUNCTION accept_event(p_scope text, p_key text, p_subject text, p_sequence bigint) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    highest bigint;
BEGIN
    INSERT INTO seen_events VALUES (p_scope, p_key, now() + '35 days') ON CONFLICT DO NOTHING;
    IF NOT FOUND THEN
        RETURN 'replay';
    END IF;
    INSERT INTO subjects AS s VALUES (p_scope, p_subject, p_sequence)
    ON CONFLICT (subject, scope) DO UPDATE SET sequence = p_sequence WHERE s.sequence < p_sequence;
    IF FOUND THEN
        RETURN 'new';
    END IF;
    SELECT sequence INTO highest FROM subjects WHERE (scope, subject) = (p_scope, p_subject);
    RETURN CASE highest WHEN p_sequence THEN 'tied' ELSE 'stale' END;
END $$;
SQL

# Compares SQL on both tables, for which it has the placeholder TABLE_NAME.
sub make_row
{
	my ($name, $sql, %options) = @_;
	my %target = exists $options{wire} ? (wire => delete $options{wire}) : ();

	return {
		name => $name,
		idem => $sql =~ s/TABLE_NAME/guarded/gr,
		against => [ { name => 'no guard', sql => $sql =~ s/TABLE_NAME/bare/gr, %target } ],
		%options
	};
}

# A query in autocommit records fewer rows than one in a transaction, and a state machine only one column.
sub make_read_rows
{
	my ($name, $sql) = @_;
	my $transaction = "BEGIN;\n$sql\nCOMMIT;";

	return make_row("lost-update guard, $name, autocommit", $sql, only => 'wire'),
	  make_row("lost-update guard, $name, in a transaction", $transaction, only => 'wire'),
	  make_row("state machine, $name, in a transaction", $transaction,
		only => 'wire', idem => $transaction =~ s/TABLE_NAME/machine/gr);
}

# Each client has rows of its own, or the guard would reject their races.
my $own_row = 'id = :any * 32 % 199968 + :client + 1';

return {
	setup => $setup,
	rows => [
		make_row('lost-update guard, load and save', <<~"SQL", wire => 0.95),
			BEGIN;
			SELECT * FROM TABLE_NAME WHERE $own_row;
			UPDATE TABLE_NAME SET balance = :n WHERE $own_row;
			COMMIT;
			SQL
		make_read_rows('read one row', 'SELECT * FROM TABLE_NAME WHERE id = :any;'),
		make_read_rows('read 100 rows', 'SELECT * FROM TABLE_NAME WHERE id BETWEEN :any AND :any + 99;'),
		make_read_rows('sum 10,000 rows', 'SELECT sum(balance) FROM TABLE_NAME WHERE id <= 10000;'),
		make_read_rows('sum 200,000 rows', 'SELECT sum(balance) FROM TABLE_NAME;'),
		make_read_rows('top 10 of 10,000 rows', 'SELECT * FROM TABLE_NAME WHERE id <= 10000 ORDER BY owner LIMIT 10;'),

		# The planner folds the call, which loads the library, so a prepared statement pays only for the hooks.
		{
			name => 'a table without guards, with idem loaded',
			only => 'wire',
			idem => 'SELECT * FROM bare WHERE id = :any AND idem._load_library();',
			against => [ { name => 'not loaded', wire => 0.99, sql => 'SELECT * FROM bare WHERE id = :any AND true;' } ]
		},
		{
			name => 'accept_event',
			idem => "BEGIN;\nSELECT idem.accept_event('psp', :key, :any_key, :n);\nCOMMIT;",
			against => [ { name => 'PL/pgSQL', sql => "BEGIN;\nSELECT accept_event('psp', :key, :any_key, :n);\nCOMMIT;" } ]
		} ]
};

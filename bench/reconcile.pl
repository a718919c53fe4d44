# Reconciliation, against a join, and reading a statement, against COPY.
use strict;
use warnings;

# A million lines a side, of which 1% differ and 1% are missing.  The first SHARED have one reference.
sub reconcile_row
{
	my ($name, $shared) = @_;
	my ($ours, $theirs) = ("ours_$shared", "theirs_$shared");
	return {
		name => $name,
		bulk => 1_000_000,
		setup => <<~"SQL",
			CREATE UNLOGGED TABLE IF NOT EXISTS $ours AS
			SELECT n AS id, bench_key(greatest(n, $shared)) AS reference, n % 9973 * 1.01 AS amount,
			       timestamptz '2026-03-01 00:00Z' + n * interval '1 second' AS at
			FROM generate_series(1, 1000000) AS n;
			CREATE UNLOGGED TABLE IF NOT EXISTS $theirs AS
			SELECT id, CASE id % 100 WHEN 1 THEN 'x' || id ELSE reference END AS reference,
			       amount + (id % 100 = 2)::int AS amount, at
			FROM $ours;
			VACUUM ANALYZE $ours, $theirs;
			SQL
		idem => "SELECT count(*) FROM idem.reconcile('$ours', '$theirs', '2026-03-01 00:00Z', '2026-04-01 00:00Z')",

		# A join of lines that share a reference is quadratic, so the baseline joins on the id too.
		against => [ {
				name => 'FULL JOIN', bulk => 0.5,
				sql => "SELECT count(o.amount), count(t.amount), count(o.at), count(t.at) FROM $ours o FULL JOIN $theirs t USING (reference"
				  . ($shared ? ', id)' : ')') } ]
	};
}

# COPY gets the clean file, which lies in the server's data directory.  read_statement gets it as a German bank writes it.
my $files = <<'SQL';
CREATE TABLE IF NOT EXISTS payments AS
SELECT timestamptz '2026-03-01 00:00Z' + n * interval '1 second' AS at, bench_key(n) AS reference,
       (n % 9973 - 5000) * 1.01 AS amount, 'EUR' AS currency
FROM generate_series(1, 100000) AS n;
CREATE UNLOGGED TABLE IF NOT EXISTS copied (LIKE payments);
CREATE UNLOGGED TABLE IF NOT EXISTS statement (file bytea);
ALTER TABLE statement ALTER file SET STORAGE EXTERNAL;
TRUNCATE statement;
INSERT INTO statement
SELECT convert_to(E'Date;Reference;Amount;Currency\r\n' || string_agg(
           concat_ws(';', to_char(at, 'DD.MM.YYYY HH24:MI:SS'), reference, translate(to_char(amount, 'FM9,990.00'), ',.', '.,'), currency),
           E'\r\n'), 'UTF8')
FROM payments;
DO $$ BEGIN EXECUTE format('COPY payments TO %L (FORMAT csv, HEADER)', current_setting('data_directory') || '/statement.csv'); END $$;
SQL

# The same file with a running balance and a status.
my $checked_file = $files . <<'SQL';
CREATE UNLOGGED TABLE IF NOT EXISTS checked_statement AS
SELECT convert_to(E'Date;Reference;Amount;Balance;Status\r\n' || string_agg(line, E'\r\n'), 'UTF8') AS file
FROM (SELECT concat_ws(';', to_char(at, 'DD.MM.YYYY HH24:MI:SS'), reference, amount,
                       sum(amount) OVER (ORDER BY at), 'Completed')
      FROM payments ORDER BY at) AS lines (line);
SQL

# 100,000 lines a side that have one amount, and that match only by a suggestion or manually.
my $unmatched_lines = <<'SQL';
CREATE UNLOGGED TABLE IF NOT EXISTS invoices AS
SELECT n AS id, 'INV-' || n AS reference, 9.99 AS amount, timestamptz '2026-03-01 00:00Z' AS at
FROM generate_series(1, 100000) AS n;
CREATE UNLOGGED TABLE IF NOT EXISTS receipts AS
SELECT id, 'Thank you for ' || lower(reference) AS reference, amount, at FROM invoices;
CREATE UNLOGGED TABLE IF NOT EXISTS matches AS SELECT id AS our_id, id AS their_id FROM invoices;
VACUUM ANALYZE invoices, receipts, matches;
SQL

sub unmatched_row
{
	my ($name, $matches) = @_;
	return {
		name => $name,
		bulk => 100_000,
		setup => $unmatched_lines,
		idem => "SELECT count(*) FROM idem.reconcile_account('invoices', 'receipts', '-infinity', 'infinity', matches => $matches)",
		against => [ {
				name => 'FULL JOIN',
				sql => 'SELECT count(i.amount), count(r.amount) FROM invoices i FULL JOIN receipts r USING (reference)' } ]
	};
}

return {
	rows => [
		reconcile_row('reconcile', 0),
		reconcile_row('reconcile, 10,000 lines on one reference', 10_000),
		unmatched_row('reconcile, all lines suggested', 'NULL'),
		unmatched_row('reconcile, all lines matched manually', q{'matches'}),
		{
			name => 'read_statement, with a running balance',
			bulk => 100_000,
			setup => $checked_file,
			idem => 'SELECT count(*) FROM checked_statement, idem.read_statement(file)',
			against => [ {
					name => 'COPY',
					before => 'TRUNCATE copied',
					sql => "COPY copied FROM 'statement.csv' (FORMAT csv, HEADER)" } ]
		},
		{
			name => 'read_statement',
			bulk => 100_000,
			setup => $files,
			idem => 'SELECT count(*) FROM statement, idem.read_statement(file)',
			against => [ {
					name => 'COPY', bulk => 0.25,
					before => 'TRUNCATE copied',
					sql => "COPY copied FROM 'statement.csv' (FORMAT csv, HEADER)" } ]
		} ]
};

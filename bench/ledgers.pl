# Ledger tables, against the same work in SQL and PL/pgSQL.
use strict;
use warnings;

my $setup = <<'SQL';
CREATE TABLE facts (id bigint GENERATED ALWAYS AS IDENTITY, reference text NOT NULL UNIQUE,
                    amount bigint, note text, at timestamptz DEFAULT now());
CREATE TABLE plain (LIKE facts INCLUDING ALL);
SELECT idem.add_ledger('facts', '{reference}');

-- Written for this one table.
CREATE FUNCTION record_plain(given jsonb, OUT outcome text, OUT fact jsonb) LANGUAGE plpgsql AS $$
DECLARE
    wanted plain := jsonb_populate_record(NULL::plain, given);
    stored plain;
BEGIN
    INSERT INTO plain (reference, amount, note) VALUES (wanted.reference, wanted.amount, wanted.note)
    ON CONFLICT DO NOTHING RETURNING * INTO stored;
    outcome := 'new';
    IF NOT FOUND THEN
        SELECT * INTO STRICT stored FROM plain WHERE reference = wanted.reference;
        IF (stored.amount, stored.note) IS DISTINCT FROM (wanted.amount, wanted.note) THEN
            RAISE 'mismatch';
        END IF;
        outcome := 'replay';
    END IF;
    fact := to_jsonb(stored);
END $$;

-- For any table, as record() is.
CREATE FUNCTION record_any(tbl regclass, key name, given jsonb, OUT outcome text, OUT fact jsonb)
LANGUAGE plpgsql AS $$
DECLARE
    columns text := (SELECT string_agg(quote_ident(k), ', ') FROM jsonb_object_keys(given) k);
BEGIN
    EXECUTE format('INSERT INTO %1$s AS t (%2$s) SELECT %2$s FROM jsonb_populate_record(NULL::%1$s, $1)
                    ON CONFLICT DO NOTHING RETURNING to_jsonb(t)', tbl, columns) INTO fact USING given;
    outcome := 'new';
    IF fact IS NULL THEN
        EXECUTE format('SELECT to_jsonb(t) FROM %1$s t WHERE %2$I = (jsonb_populate_record(NULL::%1$s, $1)).%2$I',
                       tbl, key) INTO STRICT fact USING given;
        IF NOT fact @> given THEN
            RAISE 'mismatch';
        END IF;
        outcome := 'replay';
    END IF;
END $$;

CREATE TABLE billed (id bigint PRIMARY KEY);
CREATE TABLE cancelled (id bigint PRIMARY KEY);
SELECT idem.add_ledger('billed', '{id}'), idem.add_ledger('cancelled', '{id}');
SELECT idem.add_exclusion('{billed,cancelled}');

CREATE TABLE decided (id bigint PRIMARY KEY);
CREATE TABLE billed_plain (id bigint PRIMARY KEY);
CREATE FUNCTION decide() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO decided VALUES (NEW.id); RETURN NULL; END';
CREATE TRIGGER decide AFTER INSERT ON billed_plain FOR EACH ROW EXECUTE FUNCTION decide();
SQL

sub record_row
{
	my ($name, $key, %more) = @_;
	my $fact = "jsonb_build_object('reference', ${key}::text, 'amount', 100, 'note', :body::text)";
	return {
		name => $name, %more,
		idem => "SELECT idem.record('facts', $fact)",
		against => [
			{ name => 'PL/pgSQL for any table', server => 2, sql => "SELECT record_any('plain', 'reference', $fact)" },
			{ name => 'PL/pgSQL for one table', server => 2, sql => "SELECT record_plain($fact)" } ]
	};
}

my $replays = <<'SQL';
SELECT count(idem.record('facts', f)), count(record_plain(f))
FROM generate_series(1, 100) AS n,
     jsonb_build_object('reference', ':bytes ' || n, 'amount', 100, 'note', bench_body(:bytes)) AS f;
SQL

return {
	setup => $setup,
	fill => <<~'SQL',
		INSERT INTO facts (reference) SELECT bench_key(n) FROM generate_series(1, :rows) AS n;
		INSERT INTO plain (reference) SELECT bench_key(n) FROM generate_series(1, :rows) AS n;
		SQL
	rows => [
		record_row('record', ':key'),
		record_row('record, replay', "(':bytes ' || :any)", spread => 100, setup => $replays),
		{
			name => 'INSERT under an exclusion',
			idem => 'INSERT INTO billed VALUES (:n)',
			against => [ { name => 'a trigger and a table of keys', sql => 'INSERT INTO billed_plain VALUES (:n)' } ]
		} ]
};

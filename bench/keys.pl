# Idempotency keys, against the same guarantees in SQL and PL/pgSQL.
use strict;
use warnings;

my $setup = <<'SQL';
CREATE TABLE charges (id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY, customer bigint, amount int);

CREATE TABLE keys (
    scope text COLLATE "C", key text COLLATE "C", digest bytea,
    status int, response text, expires_at timestamptz,
    attempt bigint, locked_until timestamptz, step text,
    PRIMARY KEY (scope, key));
CREATE INDEX ON keys (expires_at);

-- It inserts first, which is fastest for a new key.
CREATE FUNCTION claim(p_scope text, p_key text, request text, lease interval = NULL,
                      OUT outcome text, OUT status int, OUT response text, OUT attempt bigint)
LANGUAGE plpgsql AS $$
DECLARE
    wanted bytea := sha256(convert_to(request, 'UTF8'));
    stored keys;
BEGIN
    INSERT INTO keys (scope, key, digest, expires_at, attempt, locked_until)
    VALUES (p_scope, p_key, wanted, clock_timestamp() + '24 hours', 1, clock_timestamp() + lease)
    ON CONFLICT DO NOTHING;
    IF FOUND THEN
        outcome := 'new'; attempt := 1;
        RETURN;
    END IF;

    SELECT * INTO stored FROM keys WHERE scope = p_scope AND key = p_key;
    IF stored.digest <> wanted THEN
        outcome := 'mismatch'; status := 422;
    ELSIF stored.status IS NULL THEN
        outcome := 'in_progress'; status := 409;
    ELSE
        outcome := 'replay'; status := stored.status; response := stored.response;
    END IF;
END $$;

CREATE FUNCTION complete(p_scope text, p_key text, p_response text, p_attempt bigint = 1)
RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE keys SET status = 200, response = p_response, locked_until = NULL
    WHERE scope = p_scope AND key = p_key AND attempt = p_attempt AND status IS NULL;
    IF NOT FOUND THEN
        RAISE 'claim lost';
    END IF;
    RETURN true;
END $$;

-- Strict, with a NULL argument: it has a result row, but its body never runs.
CREATE FUNCTION no_op(text, text, text, int = NULL, OUT outcome text, OUT status int, OUT response text)
LANGUAGE plpgsql STRICT AS 'BEGIN END';

CREATE TABLE events (scope text COLLATE "C", key text COLLATE "C", expires_at timestamptz,
                     PRIMARY KEY (scope, key));
CREATE INDEX ON events (expires_at);

CREATE FUNCTION once(p_scope text, p_key text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO events VALUES (p_scope, p_key, clock_timestamp() + '35 days') ON CONFLICT DO NOTHING;
    RETURN FOUND;
END $$;
SQL

# Finished keys number 1 to COUNT, on both sides.
sub finished_keys
{
	my ($scope, $count, $body) = @_;
	return <<~"SQL";
		DO \$\$
		DECLARE
		    body text := $body;
		BEGIN
		    FOR n IN 1 .. $count LOOP
		        IF (idem.claim('$scope', bench_key(n), body)).outcome = 'new' THEN
		            PERFORM idem.complete('$scope', bench_key(n), body);
		        END IF;
		    END LOOP;
		    INSERT INTO keys (scope, key, digest, status, response, expires_at, attempt)
		    SELECT '$scope', bench_key(n), sha256(convert_to(body, 'UTF8')), 200, body, now() + '24 hours', 1
		    FROM generate_series(1, $count) AS n
		    ON CONFLICT DO NOTHING;
		END \$\$;
		SQL
}

# A day's keys on both sides, of which the oldest are expiring.  The indexes are
# built afterwards, as full as inserts in random order leave them.
my $day_of_keys = <<'SQL';
SET maintenance_work_mem = '2GB';
ALTER TABLE idem.key_store DROP CONSTRAINT key_store_pkey;
ALTER TABLE keys DROP CONSTRAINT keys_pkey;
DROP INDEX keys_expires_at_idx;
INSERT INTO idem.key_store (scope, key, request, response, status, attempt, keep_until)
SELECT 'charge', bench_key(n), sha256(''), '[{"id":' || n || '}]', 200, n, now() + n * (interval '24 hours' / :rows)
FROM (SELECT generate_series(1, :rows)) AS g (n);
INSERT INTO keys (scope, key, digest, status, response, expires_at, attempt)
SELECT scope, key, request, status, response, keep_until, 1 FROM idem.key_store;
ALTER TABLE idem.key_store ADD PRIMARY KEY (key, scope) WITH (fillfactor = 70);
ALTER TABLE keys ADD PRIMARY KEY (scope, key) WITH (fillfactor = 70);
ALTER INDEX idem.key_store_pkey RESET (fillfactor);
ALTER INDEX keys_pkey RESET (fillfactor);
CREATE INDEX ON keys (expires_at)
SQL

my $charge = 'INSERT INTO charges (customer, amount) VALUES (:any, 100)';

# The pattern of Stripe's "Rocket Rides" example: take the key in one
# SERIALIZABLE transaction, then work and store the response in a second.  The
# original looks for the key first; an upsert can do without that.
my $rocket_upsert = <<"SQL";
BEGIN ISOLATION LEVEL SERIALIZABLE;
INSERT INTO keys (scope, key, digest, expires_at, locked_until)
VALUES ('charge', :key, sha256(convert_to(:body, 'UTF8')), now() + '24 hours', now() + '90 seconds')
ON CONFLICT (scope, key) DO UPDATE SET locked_until = excluded.locked_until
RETURNING status, response;
COMMIT;
BEGIN ISOLATION LEVEL SERIALIZABLE;
$charge;
UPDATE keys SET status = 200, response = :body, locked_until = NULL WHERE scope = 'charge' AND key = :key;
COMMIT;
SQL
my $rocket_rides = $rocket_upsert =~ s/(?=INSERT INTO keys)/SELECT * FROM keys WHERE scope = 'charge' AND key = :key;\n/r;

sub charge_between
{
	my ($claim, $complete) = @_;
	return <<~"SQL";
		BEGIN;
		SELECT outcome, status, response FROM $claim('charge', :key, :body);
		$charge;
		SELECT $complete('charge', :key, :body);
		COMMIT;
		SQL
}

return {
	setup => $setup,
	fill => <<~'SQL' . finished_keys('charge', ':rows', 'bench_body(100)'),
		SELECT count(idem.once('hook', bench_key(n))), count(once('hook', bench_key(n)))
		FROM generate_series(1, :rows) AS n;
		SQL
	steady => $day_of_keys,
	rows => [
		{
			name => 'claim + complete',
			only => 'server',
			idem => <<~'SQL',
				SELECT idem.claim('charge', :key, :body);
				SELECT idem.complete('charge', :key, :body);
				SQL
			against => [ {
					name => 'PL/pgSQL', server => 3, wal => 0.7, disk => 0.7,
					sql => <<~'SQL' } ]
				SELECT claim('charge', :key, :body);
				SELECT complete('charge', :key, :body);
				SQL
		},
		{
			name => 'claim + complete, keys in order',
			only => 'server',
			idem => "SELECT idem.claim('charge', :n::text, :body);\nSELECT idem.complete('charge', :n::text, :body);",
			against => [ {
					name => 'PL/pgSQL', server => 3,
					sql => "SELECT claim('charge', :n::text, :body);\nSELECT complete('charge', :n::text, :body);" } ]
		},
		{
			name => 'claim + INSERT + complete',
			only => 'wire',
			idem => charge_between('idem.claim', 'idem.complete'),
			against => [
				{ name => 'Rocket Rides', wire => 2, sql => $rocket_rides },
				{ name => 'Rocket Rides, by upsert', wire => 2, sql => $rocket_upsert },
				{ name => 'two no-op calls', wire => 0.9, sql => charge_between('no_op', 'no_op') },
				{ name => 'PL/pgSQL', sql => charge_between('claim', 'complete') } ]
		},
		{
			name => 'run',
			idem => <<~'SQL',
				SELECT outcome, status, response FROM idem.run('charge', :key,
				    'INSERT INTO charges (customer, amount) VALUES ($1, 100) RETURNING id', jsonb_build_array(:any));
				SQL
			against => [
				{ name => 'Rocket Rides', only => 'wire', wire => 3, sql => $rocket_rides },
				{ name => 'Rocket Rides, by upsert', only => 'wire', wire => 3, sql => $rocket_upsert },
				{ name => 'the bare statement', only => 'wire', wire => 0.9, steady => 0.8, sql => "$charge RETURNING id" },
				{ name => 'PL/pgSQL', steady => 1, wal => 0.5, sql => charge_between('claim', 'complete') } ]
		},
		{
			name => 'replay',
			spread => 100,
			setup => finished_keys('old :bytes', 100, 'bench_body(:bytes)'),
			idem => "SELECT idem.claim('old :bytes', :any_key, :body)",
			against => [ { name => 'PL/pgSQL', server => 3, sql => "SELECT claim('old :bytes', :any_key, :body)" } ]
		},
		{
			name => 'once',
			idem => "BEGIN;\nSELECT idem.once('hook', :key);\nCOMMIT;",
			against => [ { name => 'PL/pgSQL', server => 2, sql => "BEGIN;\nSELECT once('hook', :key);\nCOMMIT;" } ]
		},
		{
			name => 'once, keys in order',
			only => 'server',
			idem => "SELECT idem.once('hook', :n::text)",
			against => [ { name => 'PL/pgSQL', server => 2, sql => "SELECT once('hook', :n::text)" } ]
		},
		{
			name => 'peek',
			setup => finished_keys('charge', 10_000, 'bench_body(100)'),
			idem => "SELECT status, response FROM idem.peek('charge', :any_key)",
			against => [ {
					name => 'SELECT',
					sql => <<~'SQL' } ]
				SELECT status, response FROM keys
				WHERE scope = 'charge' AND key = :any_key AND expires_at > clock_timestamp()
				SQL
		},
		{
			name => 'fingerprint',
			idem => 'SELECT idem.fingerprint(:body)',
			against => [ { name => 'sha256', sql => "SELECT encode(sha256(convert_to(:body, 'UTF8')), 'hex')" } ]
		},
		{
			name => 'fingerprint_bytes',
			idem => "SELECT idem.fingerprint_bytes(convert_to(:body, 'UTF8'))",
			against => [ { name => 'sha256', sql => "SELECT encode(sha256(convert_to(:body, 'UTF8')), 'hex')" } ]
		},
		{
			name => 'fingerprint_json',
			idem => "SELECT idem.fingerprint_json(jsonb_build_object('amount', :any, 'note', :body))",
			against => [ {
					name => 'sha256 of the text',
					sql => <<~'SQL' } ]
				SELECT encode(sha256(convert_to(jsonb_build_object('amount', :any, 'note', :body)::text, 'UTF8')), 'hex')
				SQL
		},
		{
			name => 'lease, checkpoint, complete',
			only => 'wire',
			idem => <<~'SQL',
				SELECT attempt FROM idem.claim('charge', :key, :body, lease => '1 minute') \gset c_
				SELECT idem.checkpoint('charge', :key, :c_attempt, 'sent');
				SELECT idem.complete('charge', :key, :body, attempt => :c_attempt);
				SQL
			against => [ {
					name => 'PL/pgSQL',
					sql => <<~'SQL' } ]
				SELECT attempt FROM claim('charge', :key, :body, '1 minute') \gset c_
				UPDATE keys SET step = 'sent' WHERE scope = 'charge' AND key = :key AND attempt = :c_attempt;
				SELECT complete('charge', :key, :body, :c_attempt);
				SQL
		},
		{
			name => 'lease, recover, abandon',
			setup => 'CREATE INDEX IF NOT EXISTS leased ON keys (locked_until) WHERE locked_until IS NOT NULL',
			idem => <<~'SQL',
				SELECT idem.claim('charge', :key, :body, lease => '1 microsecond');
				SELECT attempt FROM idem.recover('charge', :key) \gset r_
				SELECT idem.abandon('charge', :key, :r_attempt);
				SQL
			against => [ {
					name => 'PL/pgSQL',
					sql => <<~'SQL' } ]
				SELECT claim('charge', :key, :body, '1 microsecond');
				UPDATE keys SET attempt = attempt + 1, locked_until = clock_timestamp() + '1 minute'
				WHERE scope = 'charge' AND key = :key AND locked_until < clock_timestamp() RETURNING attempt \gset r_
				DELETE FROM keys WHERE scope = 'charge' AND key = :key AND attempt = :r_attempt;
				SQL
		} ]
};

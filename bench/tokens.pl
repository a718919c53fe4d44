# One-time tokens, against the same guarantees in PL/pgSQL.
use strict;
use warnings;

my $setup = <<'SQL';
CREATE EXTENSION pgcrypto;

CREATE TABLE tokens (hash bytea PRIMARY KEY, purpose text COLLATE "C" NOT NULL, subject text COLLATE "C" NOT NULL,
                     payload jsonb, used boolean NOT NULL, expires_at timestamptz NOT NULL);
CREATE INDEX ON tokens (subject, purpose);

CREATE FUNCTION issue_token(purpose text, subject text, ttl interval = '10 minutes', payload jsonb = NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    token text := encode(gen_random_bytes(32), 'hex');
BEGIN
    INSERT INTO tokens VALUES (sha256(token::bytea), purpose, subject, payload, false, clock_timestamp() + ttl);
    RETURN token;
END $$;

CREATE FUNCTION check_token(p_purpose text, token text, OUT outcome text, OUT subject text, OUT payload jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    SELECT CASE WHEN used THEN 'used' WHEN expires_at <= clock_timestamp() THEN 'expired' ELSE 'ok' END,
           t.subject, t.payload
    INTO outcome, subject, payload FROM tokens t
    WHERE hash = sha256(convert_to(token, 'UTF8')) AND purpose = p_purpose
      AND expires_at > clock_timestamp() - interval '24 hours';
    IF outcome IS DISTINCT FROM 'ok' THEN
        outcome := coalesce(outcome, 'unknown'); subject := NULL; payload := NULL;
    END IF;
END $$;

CREATE FUNCTION consume_token(p_purpose text, token text, OUT outcome text, OUT subject text, OUT payload jsonb)
LANGUAGE plpgsql AS $$
BEGIN
    UPDATE tokens t SET used = true
    WHERE hash = sha256(convert_to(token, 'UTF8')) AND purpose = p_purpose
      AND NOT used AND expires_at > clock_timestamp()
    RETURNING 'ok', t.subject, t.payload INTO outcome, subject, payload;
    IF NOT FOUND THEN
        outcome := (check_token(p_purpose, token)).outcome;
    END IF;
END $$;

CREATE FUNCTION revoke_tokens(p_purpose text, p_subject text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    revoked bigint;
BEGIN
    DELETE FROM tokens WHERE purpose = p_purpose AND subject = p_subject AND NOT used;
    GET DIAGNOSTICS revoked = ROW_COUNT;
    RETURN revoked;
END $$;
SQL

# Issue a token, with more arguments if any, and then make the given calls.
sub token_row
{
	my ($name, $more, $calls, @target) = @_;
	my $sql = "SELECT SCHEMA.issue_token('form', :key$more)::text AS token \\gset t_\n" . join '',
	  map { "SELECT SCHEMA.$_;\n" } @$calls;
	return {
		name => $name,
		idem => $sql =~ s/SCHEMA/idem/gr,
		against => [ { name => 'PL/pgSQL', @target, sql => $sql =~ s/SCHEMA/public/gr } ]
	};
}

my $consume = "consume_token('form', :t_token)";

return {
	setup => $setup,
	fill => <<~'SQL',
		SELECT count(idem.issue_token('old', bench_key(n), '1 day')) FROM generate_series(1, :rows) AS n;
		INSERT INTO tokens SELECT * FROM idem.token_store;
		SQL
	rows => [
		token_row('issue + consume', '', [$consume], server => 2),
		token_row('issue + consume, payload', ', payload => to_jsonb(:body)', [$consume]),
		token_row('issue, check, consume twice', '', [ "check_token('form', :t_token)", $consume, $consume ]),
		token_row('issue + revoke', '', ["revoke_tokens('form', :key)"]) ]
};

# Named locks and leases, against advisory locks and a lease table in PL/pgSQL.
use strict;
use warnings;

# The same guarantees for one slot: a fence that outlasts clean-up, no wait for a
# holder's open transaction, and no lock kept by a caller who is turned away.
my $setup = <<'SQL';
CREATE TABLE leases (name text COLLATE "C" PRIMARY KEY, fence bigint NOT NULL, holder text,
                     acquired_at timestamptz NOT NULL, expires_at timestamptz NOT NULL);

CREATE FUNCTION acquire_lease(p_name text, ttl interval) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    t timestamptz := clock_timestamp();
    result bigint := extract(epoch FROM t) * 1000000;
BEGIN
    IF NOT EXISTS (SELECT FROM leases WHERE name = p_name) THEN
        IF NOT pg_try_advisory_xact_lock(hashtextextended(p_name, 0)) THEN
            RETURN NULL;
        END IF;
        INSERT INTO leases VALUES (p_name, result, NULL, t, t + ttl) ON CONFLICT DO NOTHING;
        RETURN CASE WHEN FOUND THEN result END;
    END IF;
    UPDATE leases SET fence = greatest(fence + 1, result), acquired_at = t, expires_at = t + ttl
    WHERE name = (SELECT name FROM leases WHERE name = p_name AND expires_at <= t FOR UPDATE SKIP LOCKED)
    RETURNING fence INTO result;
    RETURN result;
END $$;

CREATE FUNCTION renew_lease(p_name text, p_fence bigint, ttl interval) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE leases SET expires_at = clock_timestamp() + ttl
    WHERE name = p_name AND fence = p_fence AND expires_at > clock_timestamp();
    RETURN FOUND;
END $$;

CREATE FUNCTION release_lease(p_name text, p_fence bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    UPDATE leases SET expires_at = '-infinity'
    WHERE name = p_name AND fence = p_fence AND expires_at > clock_timestamp();
    RETURN FOUND;
END $$;

CREATE FUNCTION check_lease(p_name text, p_fence bigint) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM FROM leases WHERE name = p_name AND fence = p_fence AND expires_at > clock_timestamp() FOR KEY SHARE;
    IF NOT FOUND THEN
        RAISE 'lease lost';
    END IF;
    RETURN true;
END $$;
SQL

sub transaction { return "BEGIN;\n$_[0];\nCOMMIT;" }

sub lock_row
{
	my ($name, $idem, $advisory, @target) = @_;
	return {
		name => $name,
		batch => 100,
		idem => transaction("SELECT $idem"),
		against => [ { name => 'advisory lock', @target, sql => transaction("SELECT $advisory") } ]
	};
}

# Acquire, then the given calls, then release.  Each client has names of its own.
sub lease_row
{
	my ($name, $lease, $between, @target) = @_;
	my $sql = <<~"SQL";
		SELECT coalesce(SCHEMA.acquire_lease($lease, '1 minute'), 0)::bigint AS fence \\gset l_
		${between}SELECT SCHEMA.release_lease($lease, :l_fence);
		SQL
	return {
		name => $name,
		idem => $sql =~ s/SCHEMA/idem/gr,
		against => [ { name => 'PL/pgSQL', @target, sql => $sql =~ s/SCHEMA/public/gr } ]
	};
}

return {
	setup => $setup,
	fill => <<~'SQL',
		SELECT count(idem.acquire_lease(bench_key(-n), '1 day')) FROM generate_series(1, :rows) AS n;
		INSERT INTO leases SELECT name, fence, holder, acquired_at, expires_at FROM idem.leases;
		SQL
	rows => [
		lock_row('lock', 'idem.lock(:key)', 'pg_advisory_xact_lock(hashtext(:key))', wire => 0.9),
		lock_row('try_lock', 'idem.try_lock(:key)', 'pg_try_advisory_xact_lock(hashtext(:key))'),
		lock_row('lock, 8 slots', 'idem.lock(:key, slots => 8)', 'pg_advisory_xact_lock(hashtext(:key))'),
		lock_row('lock, contended', "idem.lock('hot')", "pg_advisory_xact_lock(hashtext('hot'))"),
		lock_row(
			'lock_all',
			"idem.lock_all(ARRAY[:key || 'a', :key || 'b', :key || 'c'])",
			"count(pg_advisory_xact_lock(id)) FROM (SELECT hashtext(name) AS id "
			  . "FROM unnest(ARRAY[:key || 'a', :key || 'b', :key || 'c']) AS name ORDER BY 1) AS ids"),
		{
			name => 'lock_id',
			idem => 'SELECT idem.lock_id(:key)',
			against => [ {
					name => 'sha256',
					sql => "SELECT ('x' || left(encode(sha256(convert_to(:key, 'UTF8')), 'hex'), 16))::bit(64)::bigint" } ]
		},
		{
			name => 'lock_holders',
			idem => 'SELECT count(*) FROM idem.lock_holders(:key)',
			against => [ {
					name => 'pg_locks',
					sql => "SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND objid = hashtext(:key)::oid" } ]
		},
		lease_row('acquire + release', ':any_key || :client', '', server => 2),
		lease_row('acquire + release, new name', ':key', '', server => 2),
		lease_row('acquire, renew, check, release', ':key', <<~'SQL'),
			SELECT SCHEMA.renew_lease(:key, :l_fence, '1 minute');
			SELECT SCHEMA.check_lease(:key, :l_fence);
			SQL
	]
};

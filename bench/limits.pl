# Both limiters, against an upsert, a call that does nothing, Redis and PL/pgSQL.
use strict;
use warnings;

my $setup = <<'SQL';
CREATE TABLE buckets (name text COLLATE "C", key text COLLATE "C", full_at timestamptz NOT NULL,
                      PRIMARY KEY (name, key));

-- Strict, with a NULL argument: it has a result row, but its body never runs.
CREATE FUNCTION no_op(text, text, int, interval, int = 1, int = NULL,
                      OUT allowed boolean, OUT remaining int, OUT retry_after int, OUT reset_after int)
LANGUAGE plpgsql STRICT AS 'BEGIN END';

CREATE TABLE hits (name text COLLATE "C", key text COLLATE "C", times timestamptz[] NOT NULL,
                   expires_at timestamptz NOT NULL, PRIMARY KEY (name, key));
ALTER TABLE hits ALTER times SET STORAGE EXTERNAL;

-- The same sliding log.  width_bucket() finds the first hit that still counts.
CREATE FUNCTION rate_limit(p_name text, p_key text, quota int, period interval,
                           OUT allowed boolean, OUT remaining int, OUT retry_after int, OUT reset_after int)
LANGUAGE plpgsql AS $$
DECLARE
    log timestamptz[];
    t timestamptz;
BEGIN
    LOOP
        SELECT times INTO log FROM hits WHERE name = p_name AND key = p_key FOR NO KEY UPDATE;
        t := clock_timestamp();
        EXIT WHEN FOUND;
        INSERT INTO hits VALUES (p_name, p_key, ARRAY[t], t + period) ON CONFLICT DO NOTHING;
        IF FOUND THEN
            allowed := true; remaining := quota - 1; retry_after := 0;
            reset_after := ceil(date_part('epoch', period));
            RETURN;
        END IF;
    END LOOP;

    log := log[width_bucket(t - period, log) + 1:];
    allowed := cardinality(log) < quota;
    IF allowed THEN
        log := log || t;
        UPDATE hits SET times = log, expires_at = t + period WHERE name = p_name AND key = p_key;
        retry_after := 0;
    ELSE
        retry_after := ceil(date_part('epoch', log[cardinality(log) - quota + 1] + period - t));
    END IF;
    remaining := greatest(quota - cardinality(log), 0);
    reset_after := ceil(date_part('epoch', log[cardinality(log)] + period - t));
END $$;
SQL

# The rate lets every call pass.  On many keys, each entry stays live for a minute.
sub throttle_row
{
	my ($name, $key, $spread, $rate, $step, $redis_key) = @_;
	my $arguments = "'api', $key, $rate, '1 minute', 1000000";
	return {
		name => $name,
		spread => $spread,
		idem => "SELECT allowed, retry_after FROM idem.throttle($arguments)",
		against => [
			{ name => 'upsert', wire => 7, sql => <<~"SQL" },
				INSERT INTO buckets AS b VALUES ('api', $key, clock_timestamp() + '$step')
				ON CONFLICT (name, key) DO UPDATE SET full_at = greatest(b.full_at, clock_timestamp()) + '$step'
				WHERE b.full_at <= clock_timestamp() + interval '$step' * 999999 RETURNING full_at
				SQL
			{ name => 'no-op call', wire => 0.8, sql => "SELECT allowed, retry_after FROM no_op($arguments)" },
			{ name => 'Redis INCR', program => 'redis-server', command => "redis-rate $spread INCR $redis_key" } ]
	};
}

sub rate_limit_row
{
	my ($name, $arguments, $spread, @target) = @_;
	return {
		name => $name,
		spread => $spread,
		idem => "SELECT allowed, retry_after FROM idem.rate_limit($arguments)",
		against => [ { name => 'PL/pgSQL', @target, sql => "SELECT allowed, retry_after FROM rate_limit($arguments)" } ]
	};
}

return {
	setup => $setup,
	fill => <<~'SQL',
		SELECT count(idem.rate_limit('old', bench_key(n), 3, '1 day')) FROM generate_series(1, :rows) AS n;
		INSERT INTO hits SELECT name, key, hits, keep_until FROM idem.limit_store;
		SQL
	rows => [
		throttle_row('throttle, one key', "'hot'", 1, 60_000_000, '1 microsecond', 'hot'),
		throttle_row('throttle, 500,000 keys', ':any_key', 500_000, 1, '1 minute', 'key:__rand_int__'),
		rate_limit_row('rate_limit, new key', "'cards', :key, 3, '1 day'", 1, server => 2),
		rate_limit_row('rate_limit, allowed', "'posts', :any_key, 100, '1 second'", 10_000, server => 2),
		rate_limit_row('rate_limit, denied', "'logins', :any_key, 3, '1 day'", 1000, server => 2),
		rate_limit_row('rate_limit, quota 1,000', "'calls', :any_key, 1000, '1 second'", 10),
		{
			name => 'rate_limit + reset_limit',
			idem => "SELECT idem.rate_limit('pin', :key, 3, '1 day');\nSELECT idem.reset_limit('pin', :key);",
			against => [ {
					name => 'PL/pgSQL',
					sql => "SELECT rate_limit('pin', :key, 3, '1 day');\nDELETE FROM hits WHERE name = 'pin' AND key = :key;" } ]
		} ]
};

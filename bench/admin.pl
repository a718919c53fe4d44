# purge(), against the DELETE that a cron job would run on a table with an index on the expiry.
use strict;
use warnings;

my $expired = "SELECT 's', bench_key(g), now() + CASE g % 2 WHEN 0 THEN interval '-1 s' ELSE '1 day' END "
  . 'FROM generate_series(1, 100000) g';

return {
	setup => <<~'SQL',
		CREATE TABLE events (scope text COLLATE "C", key text COLLATE "C", expires_at timestamptz,
		                     PRIMARY KEY (scope, key));
		CREATE INDEX ON events (expires_at);
		SQL
	rows => [
		{
			name => 'purge, half of a table',
			bulk => 50_000,
			before => "TRUNCATE idem.once_store; INSERT INTO idem.once_store $expired;",
			idem => 'SELECT idem.purge(50000);',
			against => [
				{
					name => 'DELETE, skipping locked rows',
					before => "TRUNCATE events; INSERT INTO events $expired; ANALYZE events;",
					sql => 'DELETE FROM events WHERE ctid = ANY (ARRAY(SELECT ctid FROM events '
					  . 'WHERE expires_at <= now() LIMIT 50000 FOR UPDATE SKIP LOCKED));',
				},
			],
		},
	],
};

# The queue, against pgmq if it is installed, and against itself under easier conditions.
#
# IDEM_BENCH_AGE is how many seconds a queue runs before the rows "after a long
# run" and "old snapshot" are timed (10):
#
#   IDEM_BENCH_AGE=600 bench/run queue --row 'long run' --when '^wire$'
use strict;
use warnings;

use File::Temp qw(tempdir);

my $age = int($ENV{IDEM_BENCH_AGE} // 10);
my $dir = tempdir(CLEANUP => 1);

# Within 30% of the time.
my $FLAT = 0.77;

my $payload = "jsonb_build_object('body', :body)";
my %pgmq = (name => 'pgmq', requires => "to_regnamespace('pgmq') IS NOT NULL", setup => <<'SQL');
SELECT pgmq.create('q');
SELECT count(*) FROM pgmq.send_batch('q', array_fill('{}'::jsonb, '{1000}'));
SQL

# COUNT more messages.  OPTIONS may use their number, i.
sub backlog
{
	my ($queue, $count, $options) = @_;
	$options = $options ? ", $options" : '';
	return "SELECT count(idem.enqueue('$queue', gen_random_uuid()::text, '{}'$options))"
	  . " FROM generate_series(1, $count) AS i;\n";
}

# One message in and one out, so the backlog stays as it is.
sub cycle
{
	my ($queue, $key, $body, $lane) = @_;
	$lane //= 'NULL';
	return <<~"SQL";
		SELECT outcome FROM idem.enqueue('$queue', $key, $body, $lane);
		SELECT key, payload, attempt FROM idem.dequeue('$queue') \\gset m_
		SELECT idem.ack('$queue', :m_key, :m_attempt);
		SQL
}

sub pgmq_cycle
{
	my ($finish) = @_;
	return <<~"SQL";
		SELECT pgmq.send('q', $payload);
		SELECT msg_id, message FROM pgmq.read('q', 30, 1) \\gset m_
		SELECT pgmq.$finish('q', :m_msg_id::bigint);
		SQL
}

# A queue in some difficulty, against one with 1,000 messages.
sub flat
{
	my ($name, $setup, $lane, $easy_lane) = @_;
	return {
		name => $name,
		only => 'server',
		batch => 100,
		spread => 100_000,
		setup => $setup . backlog('easy', 1000, $lane && 'lane => i::text') . 'VACUUM ANALYZE; CHECKPOINT',
		idem => cycle('q', ':key', "'{}'", $lane),
		against => [ { name => '1,000 waiting', sql => cycle('easy', ':key', "'{}'", $easy_lane), server => $FLAT } ],
	};
}

# A queue that has run for $age seconds, against its own rate at the start.
sub aged
{
	my ($name, $lane, $meanwhile, @target) = @_;
	my $script = "$dir/" . $name =~ s/\W/_/gr;
	my $sql = cycle('q', 'gen_random_uuid()::text', "'{}'", $lane);
	my $pgbench = "pgbench --no-vacuum --protocol=prepared --client=4 --jobs=2 --file=$script";

	open my $out, '>', $script or die "could not write $script: $!\n";
	print $out $sql;
	close $out or die "could not write $script: $!\n";
	return {
		name => $name,
		only => 'wire',
		setup => backlog('q', 10_000, $lane && "lane => $lane") . <<~"PSQL",
			\\! $pgbench --time=3 | awk '/^tps/ { print \$3 }' > $script.rate
			$meanwhile
			\\! $pgbench --time=$age > /dev/null
			PSQL
		idem => $sql,
		against => [ { name => 'its first seconds', command => "cat $script.rate", @target } ],
	};
}

# Until a vacuum, a look-up crosses the two earlier versions of a done message.
sub result
{
	my ($name, $finally) = @_;
	return {
		name => $name,
		setup => <<~"SQL",
			SELECT count(idem.enqueue('q', bench_key(n), '{}')) FROM generate_series(1, 10000) AS n;
			SELECT count(idem.ack('q', key, attempt, '{}')) FROM idem.dequeue('q', max_count => 10000);
			CREATE TABLE results (key text COLLATE "C" PRIMARY KEY, state text, result jsonb);
			INSERT INTO results SELECT key, state, result FROM idem.messages;
			$finally
			SQL
		idem => "SELECT * FROM idem.result('q', :any_key);",
		against => [ { name => 'SELECT by key', sql => 'SELECT state, result FROM results WHERE key = :any_key;' } ],
	};
}

# It ends when the database is dropped.
my $old_snapshot = q{\! psql -Xc 'SELECT pg_sleep(86400)' > /dev/null 2>&1 &};

return {
	rows => [
		{
			name => 'enqueue + dequeue + ack',
			batch => 100,
			setup => backlog('q', 1000),
			idem => cycle('q', ':key', $payload),
			against => [
				+{ %pgmq, sql => pgmq_cycle('delete'), server => 2, wire => 2 },
				{
					name => 'three bare commits',
					only => 'wire',
					setup => 'CREATE TABLE bare (n bigint)',
					sql => "INSERT INTO bare VALUES (:n);\n" x 3
				}
			],
		},
		{
			name => 'queue cycle, 100 at a time',
			batch => 1,
			setup => backlog('q', 1000),
			idem => <<~"SQL",
				SELECT count(*) FROM idem.enqueue_all('q', ARRAY(SELECT :key || i FROM generate_series(1, 100) AS i),
				                                      array_fill($payload, '{100}'));
				SELECT coalesce(array_agg(key), '{}') AS keys, coalesce(array_agg(attempt), '{}') AS attempts, count(payload) AS n
				FROM idem.dequeue('q', max_count => 100) \\gset m_
				SELECT idem.ack_all('q', :m_keys::text[], :m_attempts::bigint[]);
				SQL
			against => [
				+{
					%pgmq,
					sql => <<~"SQL",
						SELECT count(*) FROM pgmq.send_batch('q', array_fill($payload, '{100}'));
						SELECT coalesce(array_agg(msg_id), '{}') AS ids, count(message) AS n FROM pgmq.read('q', 30, 100) \\gset m_
						SELECT count(*) FROM pgmq.delete('q', :m_ids::bigint[]);
						SQL
					server => 2,
					wire => 2
				}
			],
		},
		{
			name => 'queue cycle, in lanes',
			batch => 100,
			setup => backlog('q', 1000, 'lane => i::text'),
			idem => cycle('q', ':key', $payload, ':any::text'),
			against => [ +{ %pgmq, name => 'pgmq, with no order', sql => pgmq_cycle('delete') } ],
		},
		flat('1,000,000 waiting', backlog('q', 1_000_000)),
		flat('1,000,000 delayed', backlog('q', 1_000_000, "delay => '1 day'") . backlog('q', 1000)),
		flat('100,000 lanes', backlog('q', 100_000, 'lane => i::text'), ':key', ':key'),
		flat(
			'a stuck lane of 100,000',
			backlog('q', 100_000, "lane => 'stuck'")
			  . "SELECT idem.nack('q', key, attempt, dead => true) FROM idem.dequeue('q');\n"
			  . backlog('q', 1000)),
		aged('after a long run', undef, '', wire => $FLAT),
		aged('old snapshot', undef, $old_snapshot),
		aged('old snapshot, 100 lanes', '(random() * 99)::int::text', $old_snapshot),
		{
			name => 'dequeue, empty',
			idem => "SELECT * FROM idem.dequeue('q');",
			against => [ +{ %pgmq, setup => "SELECT pgmq.create('q')", sql => "SELECT * FROM pgmq.read('q', 30, 1);" } ],
		},
		{
			name => 'dequeue + extend + nack',
			batch => 100,
			setup => backlog('q', 1000, 'max_tries => 1000000'),
			idem => <<~'SQL',
				SELECT key, attempt FROM idem.dequeue('q') \gset m_
				SELECT idem.extend('q', :m_key, :m_attempt, '1 minute');
				SELECT idem.nack('q', :m_key, :m_attempt, delay => '0');
				SQL
			against => [
				+{
					%pgmq, sql => <<~'SQL'
						SELECT msg_id FROM pgmq.read('q', 30, 1) \gset m_
						SELECT msg_id FROM pgmq.set_vt('q', :m_msg_id::bigint, 60);
						SELECT msg_id FROM pgmq.set_vt('q', :m_msg_id::bigint, 0);
						SQL
				}
			],
		},
		{
			name => 'dead, requeue, dead, discard',
			only => 'server',
			batch => 100,
			idem => <<~'SQL',
				SELECT idem.enqueue('q', :key, '{}');
				SELECT idem.nack('q', key, attempt, dead => true) FROM idem.dequeue('q');
				SELECT idem.requeue('q', :key);
				SELECT idem.nack('q', key, attempt, dead => true) FROM idem.dequeue('q');
				SELECT idem.discard('q', :key);
				SQL
			against => [ +{ %pgmq, name => 'pgmq, one archive', sql => pgmq_cycle('archive') } ],
		},
		result('result', ''),
		result('result, after VACUUM', 'VACUUM'),
	],
};

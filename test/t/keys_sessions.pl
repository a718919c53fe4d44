# Keys across the life of a connection, a prepared transaction and a server.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node crash_and_restart);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', conf => "wal_writer_delay = 10s\nautovacuum = off");

sub query
{
	my ($sql) = @_;
	return $node->safe_psql('postgres', $sql);
}

# What a claim answers.  It keeps nothing.
sub outcome
{
	my ($key, $wait) = @_;
	$wait //= '0';
	return query("BEGIN; SELECT outcome FROM idem.claim('s', '$key', 'body', wait => '$wait'); ROLLBACK");
}

# The owner's connection is killed in the middle of its work.
my $owner = $node->background_psql('postgres');
my $pid = $owner->query_safe('SELECT pg_backend_pid()');
$owner->query_safe("SELECT idem.claim('s', 'leased', 'body', lease => '2 s')");
$owner->query_safe("BEGIN; SELECT idem.claim('s', 'plain', 'body')");
is(outcome('plain'), 'in_progress', 'a live owner keeps its key');
query("SELECT pg_terminate_backend($pid, 60000)");
$owner->{run}->kill_kill;
is(outcome('plain'), 'new', 'the key of a dead owner is free at once');
is(outcome('leased', '1 minute'), 'in_doubt', 'or in doubt when its lease ends');

# A caller who waits for a leased key gets the response when there is one.
my $attempt = query("SELECT attempt FROM idem.recover('s', 'leased')");
my $waiter = $node->background_psql('postgres');
$waiter->query_until(qr/waiting/,
	"\\echo waiting\nSELECT response AS r FROM idem.claim('s', 'leased', 'body', wait => '1 minute') \\gset\n");
$node->poll_query_until('postgres', "SELECT count(*) = 1 FROM pg_stat_activity WHERE wait_event = 'Extension' AND query ~ 'claim'")
  or die 'nobody waits';
query("SELECT idem.complete('s', 'leased', 'paid', attempt => $attempt)");
is($waiter->query_safe('\echo :r'), 'paid', 'a waiter sees a leased key completed');
$waiter->quit;

# Two-phase commit.
my (undef, undef, $error) =
  $node->psql('postgres', "BEGIN; SELECT idem.claim('s', 'open', 'body'); PREPARE TRANSACTION 'open'");
like($error, qr/claim_unfinished:/, 'an open claim cannot be prepared');
query("BEGIN; SELECT idem.claim('s', '$_', 'body'), idem.complete('s', '$_', 'ok'); PREPARE TRANSACTION '$_'")
  for qw(kept undone);
crash_and_restart($node);
is(outcome('kept'), 'in_progress', 'a prepared transaction keeps its key through a crash');
query("COMMIT PREPARED 'kept'; ROLLBACK PREPARED 'undone'");
is(outcome('kept'), 'replay', 'COMMIT PREPARED stores it');
is(outcome('undone'), 'new', 'ROLLBACK PREPARED frees it');

# What guards an outside call is flushed, whatever synchronous_commit says.
for my $step (
	[ "idem.claim('s', 'flushed', 'body', lease => '1 us')", '1|' ],
	[ "idem.recover('s', 'flushed')", '2|' ],
	[ "idem.keys k, idem.checkpoint(scope, key, attempt, 'sent') WHERE key = 'flushed'", '2|sent' ])
{
	my ($call, $stored) = @$step;

	is(query("SET synchronous_commit = off; SELECT FROM $call; SHOW synchronous_commit"),
		'off', 'the setting is left as it was');
	crash_and_restart($node);
	is(query("SELECT tries, step FROM idem.keys WHERE key = 'flushed'"), $stored, "$call survives a crash");
}

# In the extended protocol, a lone once() looks like the start of a pipeline until it commits.
query('CREATE TABLE handled (event text)');
for my $mode (qw(extended prepared))
{
	$node->pgbench("-n -t 1 -M $mode", 2, [], [qr/is not allowed as the only work of a transaction/],
		"a lone once() is refused, $mode", { "alone_$mode" => "SELECT idem.once('s', '$mode');" });
	$node->pgbench(
		"-n -t 1 -M $mode", 0, [], [qr/^$/], "a pipeline is allowed, $mode",
		{
			"pipeline_$mode" => <<~"SQL"
				\\startpipeline
				SELECT 1 WHERE idem.once('s', '$mode');
				INSERT INTO handled VALUES ('$mode');
				SELECT idem.once('s', 'last $mode');
				\\endpipeline
				SQL
		});
}
is(query('SELECT count(*) FROM idem.once_store'), 4, 'the pipelines committed');

# A fingerprint is the same in any encoding, though jsonb sorts keys by their bytes.
query("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0");
my $fingerprints = q{SELECT idem.fingerprint(U&'\00e9'), idem.fingerprint_json('{"\u00e9": "\u00e8", "ab": 2}')};
is($node->safe_psql('latin', "CREATE EXTENSION idem; $fingerprints"), query($fingerprints), 'fingerprints in LATIN1');

done_testing();

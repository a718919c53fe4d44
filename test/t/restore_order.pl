# A parallel restore may create a partitioned table's triggers before it has loaded the partitions.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemFixture qw(fill contents check_calls);
use IdemTest qw(start_node);
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $dir = PostgreSQL::Test::Utils::tempdir();

fill($node);
my $before = contents($node);

my $count = 0;
for my $option ('--no-sync', '--load-via-partition-root', '--inserts')
{
	my $dump = "$dir/dump$option";

	$node->command_ok([ 'pg_dump', '--format=custom', $option, "--file=$dump", 'postgres' ], "pg_dump $option");
	my @items = split /\n/, (run_command([ 'pg_restore', '--list', $dump ]))[0];

	for my $early ('orders .idem_state_1 ', '(orders|cancellations) ', 'cancellations idem_(exclusion_1|ledger_statement) ')
	{
		my $database = 'restored' . ++$count;
		my @triggers = grep { / TRIGGER public $early/ } @items or die "no trigger matches $early";
		my @rest = grep { !/ TRIGGER public $early/ } @items;
		my ($first_data) = grep { $rest[$_] =~ / TABLE DATA / } keys @rest;

		splice @rest, $first_data, 0, @triggers;
		append_to_file("$dir/$database", join "\n", @rest, '');
		$node->safe_psql('postgres', "CREATE DATABASE $database");
		$node->command_ok([ 'pg_restore', '--exit-on-error', "--use-list=$dir/$database", "--dbname=$database", $dump ],
			"restore with the triggers $early first");
		is_deeply(contents($node, $database), $before, '... every row is back, once');
	}
}
check_calls($node, 'everything works', database => "restored$count");

# Only a restore that is under way excuses anything, and only an owner's insert into a partitioned table.
$node->safe_psql('postgres', <<'SQL');
CREATE ROLE writer;
GRANT INSERT ON orders TO writer;
SELECT idem.add_state_machine('spare', 'status', '{"a": ["b"]}', '{a}');
SQL
my $some = "SET check_function_bodies = off; SELECT set_config('search_path', '', false);";
my $all = join "\n", grep { /^(SET|SELECT pg_catalog.set_config)/ } split /\n/,
  (run_command([ qw(pg_dump --schema-only --table=spare), $node->connstr('postgres') ]))[0];
my $trigger = $node->safe_psql('postgres', <<'SQL') =~ s/CREATE/CREATE OR REPLACE/r;
SELECT pg_get_triggerdef(oid) || ';' FROM pg_trigger WHERE tgrelid = 'orders'::regclass AND tgname = '!idem_state_1'
SQL
my $migration = q{SELECT idem.add_state_machine('public.orders', 'status', '{"ordered": ["billed"], "billed": ["shipped", "lost"]}');};
my $insert = "INSERT INTO public.orders VALUES (9, 'billed')";

sub error_of { my ($sql) = @_; return ($node->psql('postgres', "BEGIN; $sql; ROLLBACK"))[2] }

is(error_of("$all $trigger $insert"), '', 'a restore that has created the trigger goes on loading');
for my $case (
	[ "a script with two of a dump's settings", "$some $insert" ],
	[ 'one that creates the trigger too', "$some $trigger $insert" ],
	[ "a script with all a dump's settings", "$all $insert" ],
	[ 'one that adds the guard too', "$all $migration $insert" ],
	[ 'another role', "$all $trigger SET ROLE writer; $insert" ],
	[ 'a table with no partitions', "$all $trigger INSERT INTO public.spare VALUES (9, 'b')" ],
	[ 'an update', "$all $trigger UPDATE public.orders SET status = 'shipped' WHERE id = 1" ],
	[ 'a row that moves', "$all $trigger UPDATE public.orders SET id = 150, status = 'shipped' WHERE id = 1" ],
	[ 'a ledger that is fully restored', "$all $trigger INSERT INTO public.cancellations VALUES (2)", 'exclusive_fact' ])
{
	my ($name, $sql, $error) = (@$case, 'illegal_transition');

	$node->poll_query_until('postgres', "SELECT count(*) = 0 FROM pg_locks WHERE locktype = 'advisory'")
	  or die 'the last session does not end';
	like(error_of($sql), qr/ERROR:  $error/, "$name is still checked");
}

my $restorer = $node->background_psql('postgres');
$restorer->query_safe("$all $trigger");
is(error_of("$all $insert"), '', "a parallel restore's other sessions go on loading");
like(error_of($insert), qr/ERROR:  illegal_transition/, 'while an application is checked');
$restorer->quit;

done_testing();

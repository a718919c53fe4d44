# Seeded random interleavings of three transactions, checked against a model of the rule.
#
# The model counts the committed changes of each column, and never compares values.  Every
# written value is new, so no column changes back.  IDEM_SEED chooses another sequence.
#
# routes: one
use strict;
use warnings FATAL => 'all';

use IdemSession;
use IdemTest qw(start_node);
use List::Util qw(any);
use Test::More;

my $STEP_COUNT = 3500;
my @IDS = (1, 2, 3);
my @GUARDED = qw(a b);
my @COLUMNS = (@GUARDED, 'unguarded');
my $seed = $ENV{IDEM_SEED} // 1;
my $node = start_node('main', conf => 'lock_timeout = 60s');

$node->safe_psql('postgres', <<'SQL');
CREATE TABLE plain (id int PRIMARY KEY, a bigint, b bigint, unguarded bigint);
CREATE TABLE parts (LIKE plain INCLUDING ALL) PARTITION BY LIST (id);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES IN (1);
CREATE TABLE parts_rest (unguarded bigint, b bigint, a bigint, id int NOT NULL);
ALTER TABLE parts ATTACH PARTITION parts_rest DEFAULT;
INSERT INTO plain SELECT n, 0, 0, 0 FROM generate_series(1, 3) n;
INSERT INTO parts TABLE plain;
SELECT idem.add_lost_update_guard(tbl, '{a, b}') FROM unnest('{plain, parts}'::regclass[]) tbl;
SQL

# A cell is "id column".  A transaction has:
#   reads:  cell => its change count at the last read
#   levels: for itself and each savepoint, the cells that it wrote and the rows that it locked
my (%change_count, @transactions, %outcomes, @mismatches, $table);
my $next_value = 0;

sub choose { my (@items) = @_; return $items[ rand @items ] }

sub holds
{
	my ($transaction, $kind, $item) = @_;
	return any { $_->{$kind}{$item} } @{ $transaction->{levels} };
}

sub run_sql
{
	my ($transaction, $sql, $expected) = @_;
	my $actual = $transaction->{session}->get_sqlstate($sql);

	push @mismatches, "$actual instead of $expected: $sql" if $actual ne $expected;
	return;
}

sub record_read
{
	my ($transaction, $cell, $is_returned) = @_;

	$transaction->{reads}{$cell} = $change_count{$cell} // 0 if $is_returned || !exists $transaction->{reads}{$cell};
	return;
}

sub is_stale
{
	my ($transaction, $cell) = @_;
	my $read = $transaction->{reads}{$cell};

	return defined $read && $read != ($change_count{$cell} // 0) && !holds($transaction, 'written', $cell);
}

sub end_transaction
{
	my ($transaction, $command) = @_;

	run_sql($transaction, "$command; BEGIN", '00000');
	$change_count{$_}++ for $command eq 'COMMIT' ? map { keys %{ $_->{written} } } @{ $transaction->{levels} } : ();
	@$transaction{qw(reads levels)} = ({}, [ {} ]);
	return;
}

sub roll_back
{
	my ($transaction) = @_;

	return end_transaction($transaction, 'ROLLBACK') if @{ $transaction->{levels} } == 1;
	run_sql($transaction, 'ROLLBACK TO s', '00000');
	$transaction->{levels}[-1] = {};
	return;
}

sub read_row
{
	my ($transaction, $id, $can_lock) = @_;
	my @columns = grep { rand() < 0.7 } @COLUMNS;
	my $list = join ', ', 'id', @columns;
	my $sql = choose(
		"SELECT $list FROM $table WHERE id = $id",
		"SELECT $list FROM $table ORDER BY id <> $id LIMIT 1",
		"SELECT $list FROM $table JOIN generate_series($id, $id) n ON n = id",
		$can_lock ? "SELECT $list FROM $table WHERE id = $id FOR UPDATE" : ());

	run_sql($transaction, $sql, '00000');
	$transaction->{levels}[-1]{locked}{$id} = 1 if $sql =~ /FOR UPDATE/;
	record_read($transaction, "$id $_", 1) for @columns;
	return;
}

# The number makes each query different from the earlier ones.
sub read_without_returning
{
	my ($transaction, $id) = @_;
	my $column = choose(@COLUMNS);

	run_sql($transaction,
		'SELECT ' . ++$next_value . ', ' . choose("sum($column)", "$column > 0") . " FROM $table WHERE id = $id", '00000');
	record_read($transaction, "$id $column", 0);
	return;
}

sub write_row
{
	my ($transaction, $id) = @_;
	my @assigned = (grep { rand() < 0.3 } @COLUMNS);
	@assigned = choose(@COLUMNS) unless @assigned;
	my %is_read = map { $_ => rand() < 0.2 } @COLUMNS;
	my @returned = grep { rand() < 0.1 } @COLUMNS;
	my $assignments = join ', ', map { "$_ = " . ($is_read{$_} ? "0 * t.$_ + " : '') . ++$next_value } @assigned;
	my $condition = join ' AND ', "t.id = $id", map { "t.$_ >= 0" } grep { $is_read{$_} && "@assigned" !~ /\b$_\b/ } @COLUMNS;
	my $sql = choose("UPDATE $table t", "INSERT INTO $table AS t VALUES ($id) ON CONFLICT (id) DO UPDATE")
	  . " SET $assignments WHERE $condition RETURNING " . join(', ', 'id', @returned);
	my $is_lost = any { $_ ne 'unguarded' && !$is_read{$_} && is_stale($transaction, "$id $_") } @assigned;

	$outcomes{ $is_lost ? 'stale_write' : 'passed' }++;
	run_sql($transaction, $sql, $is_lost ? '23I03' : '00000');
	return roll_back($transaction) if $is_lost;

	$transaction->{levels}[-1]{locked}{$id} = 1;
	$transaction->{levels}[-1]{written}{"$id $_"} = 1 for @assigned;
	record_read($transaction, "$id $_", 0) for grep { $is_read{$_} } @COLUMNS;
	record_read($transaction, "$id $_", 1) for @returned;
	return;
}

# A statement that would wait for a row lock is not run.  The isolation spec covers those.
sub run_random_step
{
	my $transaction = choose(@transactions);
	my $id = choose(@IDS);
	my $can_lock = !any { $_ != $transaction && holds($_, 'locked', $id) } @transactions;
	my $number = rand;

	return read_without_returning($transaction, $id) if $number < 0.1;
	return read_row($transaction, $id, $can_lock) if $number < 0.4 || ($number < 0.7 && !$can_lock);
	if ($number < 0.7)
	{
		# An early commit releases the lock, and makes the others' reads stale.
		write_row($transaction, $id);
		return rand() < 0.5 ? end_transaction($transaction, 'COMMIT') : ();
	}
	return end_transaction($transaction, 'COMMIT') if $number < 0.75;
	return roll_back($transaction) if $number < 0.87;
	run_sql($transaction, 'SAVEPOINT s', '00000');
	push @{ $transaction->{levels} }, {};
	return;
}

srand $seed;
@transactions = map { { session => IdemSession->new($node), reads => {}, levels => [ {} ] } } 1 .. 3;
$_->{session}->run('BEGIN') for @transactions;
for my $name (qw(plain parts))
{
	($table, @mismatches) = ($name);
	%outcomes = ();
	end_transaction($_, 'ROLLBACK') for @transactions;
	for (1 .. $STEP_COUNT)
	{
		run_random_step();
		last if @mismatches;
	}
	is("@mismatches", '', "$table, seed $seed: no missed and no false stale_write");
	cmp_ok($outcomes{$_} // 0, '>=', 15, "... among $outcomes{$_} writes with the outcome $_") for qw(passed stale_write);
}
$_->{session}->quit for @transactions;

done_testing();

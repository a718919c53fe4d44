# A psql session that keeps running after an error.
package IdemSession;

use strict;
use warnings FATAL => 'all';

sub new
{
	my ($class, $node, %options) = @_;
	return bless { psql => $node->background_psql('postgres', on_error_stop => 0, %options) }, $class;
}

# Runs SQL.  Returns its output, or in list context its SQLSTATE and output.
sub run
{
	my ($self, $sql) = @_;
	my ($output) = $self->{psql}->query("$sql;\n\\echo :SQLSTATE\n");
	my ($result, $sqlstate) = $output =~ /\A(.*?)\n?(\w{5})\z/s or die "unexpected output: $output";

	$self->{messages} = $self->{psql}{stderr};
	$self->{psql}{stderr} = '';
	return ($sqlstate, $result) if wantarray;
	die "$sql: $self->{messages}" if $self->{messages} =~ /ERROR:|WARNING:/;
	return $result;
}

# Returns the SQLSTATE of the last statement in SQL.
sub get_sqlstate
{
	my ($self, $sql) = @_;
	return ($self->run($sql))[0];
}

# Returns the errors and notices of the last call.
sub get_messages
{
	my ($self) = @_;
	return $self->{messages};
}

sub quit
{
	my ($self) = @_;
	return $self->{psql}->quit;
}

1;

# Clients that send the same requests again and again, each of which uses every
# feature that stores something, and the check that each had one effect.
package IdemLoad;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use IdemTest qw(check_indexes);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(prepare_load start_load check_load);

sub prepare_load
{
	my ($node) = @_;

	$node->safe_psql('postgres', <<~'SQL');
		CREATE TABLE effects (request int, token text);
		SELECT idem.open_account('load', 'payer', 'EUR', NULL), idem.open_account('load', 'payee', 'EUR');

		CREATE FUNCTION effect(request int) RETURNS boolean LANGUAGE sql AS $$
			INSERT INTO effects VALUES (request, idem.issue_token('load', request::text, '1 day'));
			SELECT idem.transfer('load', request::text, 'payer', 'payee', 1);
			SELECT idem.enqueue('load', request::text, '{}', (request % 3)::text);
			SELECT idem.rate_limit('load', request::text, 1, '1 day');
			SELECT idem.acquire_lease('load ' || request, '1 day', in_transaction => true);
			SELECT idem.once('load', request::text);
		$$;
		SQL
	return;
}

# start_load(NODE, CONNSTR, requests => N): four clients each send requests 1 to N,
# and stop at an error.  Returns a function that waits for
# them, and gives the requests that they were told had committed.
sub start_load
{
	my ($node, $connstr, %options) = @_;
	my $dir = PostgreSQL::Test::Utils::tempdir();
	my @clients;

	append_to_file("$dir/script", join '', map { <<~"SQL" } 1 .. $options{requests});
		BEGIN;
		SELECT outcome = 'new' AS new FROM idem.claim('load', '$_', 'r', wait => '1 min') \\gset
		\\if :new
		SELECT idem.complete('load', '$_', repeat(effect($_)::text, 100)) \\gset
		\\endif
		COMMIT;
		\\echo $_
		SQL
	for my $client (1 .. 4)
	{
		push @clients,
		  IPC::Run::start([ $node->installed_command('psql'), qw(-Xq --set=ON_ERROR_STOP=1), "--file=$dir/script", $connstr ],
			'<', '/dev/null', '>', "$dir/acks$client", '2>', "$dir/errors$client");
	}
	return sub {
		$_->finish for @clients;
		my %acks = map { $_ => 1 } map { split /\n/, slurp_file($_) } glob "$dir/acks*";
		return { acks => [ keys %acks ], errors => join '', map { slurp_file($_) } glob "$dir/errors*" };
	};
}

# check_load(NODE, LOAD, NAME): every acknowledged request had its effects, and none had only some, or had them twice.
sub check_load
{
	my ($node, $load, $name) = @_;
	my $acks = join ',', @{ $load->{acks} };
	my ($lost, @counts) = split /\|/, $node->safe_psql('postgres', <<~"SQL");
		SELECT (SELECT count(*) FROM unnest('{$acks}'::int[]) a WHERE a NOT IN (SELECT request FROM effects)),
		       (SELECT count(*) FROM effects),
		       (SELECT count(DISTINCT request) FROM effects),
		       (SELECT count(*) FROM idem.keys WHERE scope = 'load'),
		       (SELECT count(*) FROM idem.once_store WHERE scope = 'load'),
		       (SELECT count(*) FROM effects, idem.check_token('load', token) WHERE outcome = 'ok'),
		       (SELECT balance FROM idem.balances WHERE book = 'load' AND account = 'payee'),
		       (SELECT count(*) FROM idem.messages WHERE queue = 'load'),
		       (SELECT count(*) FROM idem.leases WHERE name LIKE 'load %')
		WHERE NOT EXISTS (SELECT FROM idem.verify())
		SQL

	check_indexes($node);
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	ok(@{ $load->{acks} } && $lost == 0, "$name: none of @{[ scalar @{ $load->{acks} } ]} acknowledged requests is lost");
	is("@counts", join(' ', ($counts[0]) x 8), "$name: each request had all its effects, once");
	return;
}

1;

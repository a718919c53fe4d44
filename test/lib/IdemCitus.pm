# What the tests on a Citus cluster share.
package IdemCitus;

use strict;
use warnings FATAL => 'all';

use Exporter qw(import);
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT_OK = qw(citus_settings add_workers);

# A node's settings, to which a test may append.  Skips the test if there is no Citus.
sub citus_settings
{
	my ($libraries) = run_command([ 'pg_config', '--pkglibdir' ]);

	plan skip_all => 'Citus is not installed' unless -e "$libraries/citus.so";
	return <<~'CONF';
		shared_preload_libraries = citus
		listen_addresses = '127.0.0.1'
		max_connections = 100
		max_prepared_transactions = 100
		citus.enable_statistics_collection = off
		citus.local_hostname = '127.0.0.1'
		citus.node_conninfo = 'sslmode=disable'
		citus.shard_count = 4
		idem.cleanup_interval = 0
		CONF
}

sub add_workers
{
	my ($coordinator, @workers) = @_;

	$coordinator->safe_psql('postgres', "SELECT citus_set_coordinator_host('127.0.0.1', " . $coordinator->port . ')');
	$coordinator->safe_psql('postgres', "SELECT citus_add_node('127.0.0.1', " . $_->port . ')') for @workers;
	return;
}

1;

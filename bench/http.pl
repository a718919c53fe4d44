# The HTTP protocol, against the plain keys that it is built on.
use strict;
use warnings;

# Both sides store the same response and headers.
my $HEADERS = q{'{"Content-Type": "application/json", "Location": "/charges/1"}'};

# Each request has its own body, so that no side's work is folded into a constant.
my $JSON = q{('{"amount": 500, "currency": "EUR", "lines": [1, 2], "reference": "' || :key || '"}')};
my $FORM = q{('amount=500&currency=EUR&reference=' || :key)};

# pgbench would take the colon in the scope for a variable.
sub http
{
	my ($body) = @_;
	return <<~"SQL";
		BEGIN;
		SELECT idem.claim_http('ann', 'POST', '/charges', :key, textsend($body));
		SELECT idem.complete_http('http' || chr(58) || 'ann', :key, 201, $HEADERS, '{"id": 1}');
		COMMIT;
		SQL
}

sub plain
{
	my ($request) = @_;
	return <<~"SQL";
		BEGIN;
		SELECT idem.claim('http ann', :key, $request);
		SELECT idem.complete('http ann', :key, '{"id": 1}', 201, $HEADERS);
		COMMIT;
		SQL
}

my %TARGET = (server => 0.9, wire => 0.9);

return {
	setup => '',
	fill => <<~'SQL',
		SELECT count(idem.complete('filler', key, '{"id": 1}'))
		FROM generate_series(1, :rows) n, bench_key(-n) key, idem.claim('filler', key, NULL);
		SQL
	rows => [
		{
			name => 'JSON request',
			idem => http($JSON),
			against => [
				{ name => 'claim + complete, by value', sql => plain("idem.fingerprint_json($JSON\::jsonb)"), %TARGET },
				{ name => 'claim + complete, as text', sql => plain($JSON) } ]
		},
		{
			name => 'form request',
			idem => http($FORM),
			against => [ { name => 'claim + complete', sql => plain($FORM), %TARGET } ]
		} ]
};

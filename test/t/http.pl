# claim_http in databases of other encodings, with random bodies, and beside other sessions.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node run_load);
use Test::More;

my $node = start_node('main');

my $POST = <<'SQL';
CREATE TABLE orders (key text);
CREATE FUNCTION post(key text, body bytea, wait interval = '0') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    c record;
BEGIN
    SELECT * INTO c FROM idem.claim_http('ann', 'POST', '/', key, body, wait => wait);
    IF c.outcome = 'new' THEN
        INSERT INTO orders VALUES (key);
        PERFORM idem.complete_http(c.scope, c.key, 201, NULL, body);
    ELSIF c.outcome = 'replay' AND c.body <> body AND key LIKE 'race%' THEN
        RAISE 'replayed another body';
    END IF;
    RETURN c.outcome;
END
$$;
SQL

# Each body is sent twice, and then with a space in front, which only JSON by value ignores.
my %bodies = (
	plain => '{"a": 1}',
	latin => '"\303\251"',
	kanji => '"\350\253\213"',
	escaped => '"\\\\u8acb"',
	invalid => '"\377"');
my %by_value = (
	UTF8 => 'escaped kanji latin plain',
	LATIN1 => 'latin plain',
	SQL_ASCII => 'kanji latin plain');

for my $encoding (sort keys %by_value)
{
	my $database = lc $encoding;

	$node->safe_psql('postgres', "CREATE DATABASE $database TEMPLATE template0 ENCODING '$encoding' LOCALE 'C'");
	$node->safe_psql($database, "CREATE EXTENSION idem; $POST");
	for my $name (sort keys %bodies)
	{
		my $last = $by_value{$encoding} =~ /$name/ ? 'replay' : 'mismatch';
		is( $node->safe_psql($database, 'SELECT ' . join ', ', map { "post('$name', '$_$bodies{$name}')" } '', '', ' '),
			"new|replay|$last", "$name JSON in $encoding");
	}
}

# The digest picks the pieces, since random() differs between versions.
is( $node->safe_psql('utf8', <<~'SQL'), 'new replay', 'no body made of pieces of JSON raises an error');
	SELECT DISTINCT concat_ws(' ', post(n::text, body), post(n::text, body))
	FROM generate_series(1, 3000) n,
	     LATERAL (SELECT '[' || string_agg(pieces[1 + get_byte(sha256(int4send(n)), i) % cardinality(pieces)], '') || ']'
	              FROM generate_series(0, n % 5) i,
	                   (VALUES (ARRAY['1', '-', '0.', 'e', 'e99999', 'e131071', 'e-16383', 'e2147483648', ',', '[]', '{"a":1}',
	                                  '"', '"\\u0000"', '"\\udc00"', '\\', '\000', '\303', 'null']::bytea[])) p (pieces)
	             ) b (body)
	SQL

$node->safe_psql('postgres', $POST);
my $load = run_load($node, seconds => 2, script => <<'PGBENCH');
\set key random(1, 2000)
SELECT post('race' || :key, int4send(:key), '1 minute');
\ack :key
PGBENCH
my %acked = map { $_ => 1 } @{ $load->{acks} };
my @orders = split /\n/, $node->safe_psql('postgres', 'SELECT substr(key, 5) FROM orders');
delete @acked{@orders};
is_deeply($load->{errors}, [], 'racing clients saw no error');
ok(@{ $load->{acks} } && !%acked, 'each answered request has its order');
is($node->safe_psql('postgres', 'SELECT count(*) - count(DISTINCT key) FROM orders'), 0, '... and only one');

done_testing();

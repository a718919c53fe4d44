# Debounced messages and schedules, with concurrent producers and failing workers.
use strict;
use warnings FATAL => 'all';

use IdemTest qw(start_node run_load);
use Test::More;

my $node = start_node('main');
sub run_query { my ($sql) = @_; return $node->safe_psql('postgres', $sql) }

run_query(<<'SQL');
CREATE TABLE documents AS SELECT id, 0 AS version FROM generate_series(1, 3) id;
CREATE TABLE indexed AS TABLE documents;
CREATE TABLE occurrences (key text PRIMARY KEY);

CREATE FUNCTION edit_document(document_id int) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    new_version int;
BEGIN
    UPDATE documents SET version = version + 1 WHERE id = document_id RETURNING version INTO new_version;
    PERFORM idem.enqueue_debounced('q', document_id::text, jsonb_build_array(document_id, new_version), '0');
END $$;

CREATE PROCEDURE process_message(failure_rate float8) LANGUAGE plpgsql AS $$
DECLARE
    m record;
BEGIN
    SELECT * INTO m FROM idem.dequeue('q', '1 hour', wait => '5 ms');
    COMMIT;
    ASSERT NOT EXISTS (SELECT FROM idem.messages WHERE state = 'running' AND debounce_key IS NOT NULL
                       GROUP BY debounce_key HAVING count(*) > 1), 'two runs overlap';
    IF m.key IS NULL THEN
        RETURN;
    ELSIF random() < failure_rate THEN
        PERFORM idem.nack('q', m.key, m.attempt, delay => '0');
        RETURN;
    ELSIF m.payload IS NULL THEN
        INSERT INTO occurrences VALUES (m.key);
    ELSE
        UPDATE indexed SET version = (m.payload->1)::int WHERE id = (m.payload->0)::int AND version < (m.payload->1)::int;
        ASSERT FOUND, 'a payload is stale';
    END IF;
    PERFORM idem.ack('q', m.key, m.attempt);
END $$;
SQL

my $load = run_load($node, seconds => 3, clients => 6, kills => 0, crashes => 0, script => <<'PGBENCH');
\set id random(1, 3)
SELECT edit_document(:id);
SELECT idem.add_schedule('q', 'tick', '20 ms', now());
CALL process_message(0.3);
PGBENCH
is_deeply($load->{errors}, [], 'no runs overlap, no payload is stale, and no call deadlocks');

# The load ended by killing its clients, whose messages are still leased.
run_query(<<'SQL');
SELECT idem.remove_schedule('q', 'tick');
SELECT idem.postpone(queue, key, attempt, '0') FROM idem.messages WHERE state = 'running';
SQL
run_query('CALL process_message(0)') while run_query('SELECT count(*) FROM idem.queues WHERE depth > 0');

is(run_query('SELECT count(*) FROM documents JOIN indexed USING (id, version) WHERE version > 0'),
	3, 'the last payload of each key was delivered');
is(run_query(<<'SQL'), 't', 'each occurrence was delivered once');
SELECT count(*) > 1 AND max(time) - min(time) = (count(*) - 1) * interval '20 ms'
FROM (SELECT split_part(key, '@', 2)::timestamptz AS time FROM occurrences) AS times
SQL

done_testing();

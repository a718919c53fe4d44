-- Every function that a role can be granted is called with NULL, empty, huge and
-- extreme arguments: each of them alone, and in seeded random combinations.  No
-- call may crash the server or raise an internal error.
\set ECHO none
\pset tuples_only on
\pset format unaligned
SET client_min_messages = error;
SET idem.testing = on;

-- Something for the calls to find.
CREATE TABLE t (id int PRIMARY KEY, status text, version int NOT NULL DEFAULT 1);
CREATE TABLE facts (id int PRIMARY KEY, amount int);
CREATE TABLE other_facts (id int PRIMARY KEY);
CREATE TABLE no_columns ();
CREATE VIEW lines AS SELECT 'r' AS reference, 1 AS amount, timestamptz '2020-01-02' AS at;
CREATE TABLE fences (name text, fence bigint);
DO $$
BEGIN
    INSERT INTO t VALUES (1, 'a');
    PERFORM idem.add_state_machine('t', 'status', '{"a": ["b"]}'), idem.add_version('t', 'version'),
            idem.add_ledger('facts', '{id}'), idem.add_ledger('other_facts', '{id}'),
            idem.open_account('k', 'a', 'EUR', NULL), idem.open_account('k', 'b', 'EUR', NULL);
    PERFORM idem.transfer('k', 'paid', 'a', 'b', 10), idem.hold('k', 'held', 'a', 'b', 10, '1 day'),
            idem.enqueue('k', 'k', '1'), idem.claim('k', 'lost', 'k', lease => '1 us');
    INSERT INTO fences SELECT 'claim', attempt FROM idem.claim('k', 'k', 'k', lease => '1 day');
    INSERT INTO fences SELECT 'message', attempt FROM idem.dequeue('k', '1 day');
    INSERT INTO fences SELECT 'lease', idem.acquire_lease('k', '1 day');
    PERFORM idem.enqueue('k', 'dead', '1');
    INSERT INTO fences SELECT 'dead', attempt FROM idem.dequeue('k');
    PERFORM idem.nack('k', 'dead', fence, dead => true) FROM fences WHERE name = 'dead';
    PERFORM idem.enqueue('k', 'waiting', '1');
    INSERT INTO fences SELECT 'run', attempt FROM idem.start_workflow('k', 'run', lease => '1 day');
END
$$;

-- Arguments that work: the first row whose patterns match the function, the parameter and its type.
CREATE TABLE sane (n serial, function text, parameter text, type text, value text);
INSERT INTO sane (function, parameter, type, value) VALUES
    ('complete.*|abandon|checkpoint', 'attempt', '.*', $$(SELECT fence FROM fences WHERE name = 'claim')$$),
    ('.*_step|.*_workflow', 'attempt', '.*', $$(SELECT fence FROM fences WHERE name = 'run')$$),
    ('.*_step|.*_workflow', 'scope', '.*', $$'workflow:k'$$),
    ('.*_step|(finish|suspend)_workflow', 'key', '.*', $$'run'$$),
    ('begin_step', 'kind', '.*', $$'external'$$),
    ('finish_.*', 'outcome', '.*', $$'done'$$),
    ('finish_workflow', 'step_count', '.*', '0'),
    ('resolve_step', 'declined', '.*', 'NULL'),
    ('ack_dead', 'attempt', '.*', $$(SELECT fence FROM fences WHERE name = 'dead')$$),
    ('ack_dead', 'key', '.*', $$'dead'$$),
    ('add_schedule', 'time_zone', '.*', $$'Europe/Paris'$$),
    ('.*', 'attempt', '.*', $$(SELECT fence FROM fences WHERE name = 'message')$$),
    ('.*', 'fence', '.*', $$(SELECT fence FROM fences WHERE name = 'lease')$$),
    ('claim|run', 'key', '.*', $$'fresh'$$),
    ('enqueue', 'key', '.*', $$'fresh'$$),
    ('enqueue.*', 'run_at', '.*', 'NULL'),
    ('enqueue_all', 'payloads', '.*', $$'{1, 2}'$$),
    ('.*ack_all|try_extend_all', 'keys', '.*', $$'{k}'$$),
    ('.*ack_all|try_extend_all', 'attempts', '.*', $$ARRAY(SELECT fence FROM fences WHERE name = 'message')$$),
    ('.*ack_all', 'results', '.*', $$'{1}'$$),
    ('delete_queue', 'forget', '.*', 'true'),
    ('read_statement.*', 'file', '.*', $$'at,reference,amount\0122020-01-02,r,1'$$),
    ('read_statement.*', 'encoding', '.*', $$'UTF8'$$),
    ('read_statement.*', '.*', 'jsonb|text', 'NULL'),
    ('recover', 'key', '.*', $$'lost'$$),
    ('recover', 'scope_prefix', '.*', $$''$$),
    ('run', 'statement', '.*', $$'SELECT $1::text'$$),
    ('run', 'args', '.*', $$'[1]'$$),
    ('redact', 'lane|account', '.*', 'NULL'),
    ('throttle_all', 'rates|bursts|costs', '.*', $$'{1, 1}'$$),
    ('throttle_all', 'periods', '.*', $$'{1 s, 1 day}'$$),
    ('.*', 'status', '.*', '200'),
    ('.*', 'wait', '.*', $$'0'$$),
    ('.*', 'token', '.*', $$idem.issue_token('k', 'k')$$),
    ('.*', 'header|etag', '.*', $$'"tag"'$$),
    ('.*', 'from_account|from_state', '.*', $$'a'$$),
    ('.*', 'to_account|to_state', '.*', $$'b'$$),
    ('.*', 'hold_key', '.*', $$'held'$$),
    ('.*', 'transfer_key', '.*', $$'paid'$$),
    ('alter_account|balance_at', 'account', '.*', $$'a'$$),
    ('.*', 'changes', '.*', $$'{"max_balance": 100, "busy": true}'$$),
    ('transfer_all', 'to_accounts', '.*', $$'{b, a}'$$),
    ('transfer_all', 'amounts', '.*', $$'{1, 2}'$$),
    ('transfer_all', 'metadata|effective_at', '.*', 'NULL'),
    ('refund', 'amounts', '.*', 'NULL'),
    ('allocate', 'weights', '.*', $$'{1, 2}'$$),
    ('.*', 'max_balance', '.*', '1'),
    ('.*', 'currency', '.*', $$'EUR'$$),
    ('.*', 'min_balance', '.*', '0'),
    ('.*', 'legs', '.*', $$'[{"from": "a", "to": "b", "amount": 1}]'$$),
    ('reconcile_account', 'periods|matches', '.*', 'NULL'),
    ('.*', 'ours|theirs', '.*', $$'lines'$$),
    ('.*', 'until', '.*', $$'2021-01-01'$$),
    ('.*', 'transitions', '.*', $$'{"a": ["b"]}'$$),
    ('.*', 'style', '.*', $$'echo'$$),
    ('.*', 'action', '.*', $$'log'$$),
    ('add_lost_update_guard', 'columns', '.*', $$'{status}'$$),
    ('.*version.*', 'col', '.*', $$'version'$$),
    ('.*ledger|record', 'tbl', '.*', $$'facts'$$),
    ('.*', 'fact', '.*', $$'{"id": 1}'$$),
    ('.*', 'key_columns', '.*', $$'{id}'$$),
    ('.*', 'ignore', '.*', $$'{amount}'$$),
    ('.*', 'grantee', '.*', $$'public'$$),
    ('.*', 'features', '.*', $$'{keys}'$$),
    ('.*', '.*', 'text|bytea', $$'k'$$),
    ('.*', '.*', 'name', $$'status'$$),
    ('.*', '.*', 'integer|bigint|anyelement', '1'),
    ('.*', '.*', 'boolean', 'false'),
    ('.*', '.*', 'interval', $$'1 s'$$),
    ('.*', '.*', 'jsonb?', $$'{}'$$),
    ('.*', '.*', 'timestamp.*', $$'2020-01-01'$$),
    ('.*', '.*', 'regclass', $$'t'$$),
    ('.*', '.*', 'regclass..', $$'{facts, other_facts}'$$),
    ('.*', '.*', '(text|name)..', $$'{a, b}'$$);

-- Read from a table, so that they arrive compressed and out of line.
CREATE TABLE huge AS
SELECT repeat('x', 17000000) AS text, to_jsonb(repeat('x', 17000000)) AS json,
       (repeat('[', 2000) || repeat(']', 2000))::jsonb AS deep,
       (SELECT jsonb_object_agg(g, '[]'::jsonb) FROM generate_series(1, 3000) g) AS wide,
       array_fill('a'::text, '{100000}') AS list;

CREATE TABLE extreme (type text, value text);
INSERT INTO extreme
SELECT type, unnest(string_to_array(list, ' | ')) FROM (VALUES
    ('.*', 'NULL'),
    ('text|name|bytea', $$'' | ' ' | '''"%s%n$1;--' | '請求' | repeat('x', 255) | repeat('x', 256)$$),
    ('text|name|bytea', $$repeat('請', 3000) | (SELECT text FROM huge)$$),
    ('text', $$'*' | 'W/' | '"' | ',' | E'\\' | E'\n' | 'COMMIT' | 'SELECT $2147483647' | 'SELECT $0'$$),
    ('text', $$'COPY t TO STDOUT' | 'SELECT; SELECT' | 'SELECT' | 'VACUUM'$$),
    ('name', $$'ctid' | 'id' | 'version' | 'status'$$),
    ('integer|bigint', '0 | -1 | 2 | 1000 | 2147483647 | -2147483648'),
    ('bigint', '9007199254740992 | 9223372036854775807 | -9223372036854775808'),
    ('boolean', 'true'),
    ('interval', $$'0' | '1 us' | '-1 us' | '1 mon -30 days' | '178000000 years' | '-178000000 years'$$),
    ('interval', $$'2147483647 days' | '9223372036854 s' | '99 years' | '1000 years'$$),
    ('timestamp.*', $$'infinity' | '-infinity' | '294276-12-30' | '4713-01-01 BC'$$),
    ('jsonb', $$'null' | '1' | '""' | '[]' | '[null]' | '[[]]' | '[{}]' | '{"": null}' | '[1e100000]'$$),
    ('jsonb', $$'{"a": [null]}' | '{"a": [[]]}' | '{"a": [""]}' | '{"id": null}' | '{"id": {}}' | '{"ctid": 1}'$$),
    ('jsonb', $$'[{"from": "a", "to": "b", "amount": 1e30}]' | '[{"from": null, "to": [], "amount": "1"}]'$$),
    ('jsonb', '(SELECT json FROM huge) | (SELECT deep FROM huge) | (SELECT wide FROM huge)'),
    ('json', $$'null' | '"\u0000"' | '[1e1000000]' | (SELECT json FROM huge) | (SELECT deep FROM huge)$$),
    ('regclass', $$0 | 4294967295 | 'no_columns' | 'lines' | 't_pkey' | 'sane_n_seq' | 'pg_class' | 't' | 'facts'$$),
    ('.*\[\]', $$'{}' | '{NULL}'$$),
    ('(text|name)..', $$'{""}' | '{id, id}' | '{{a}, {b}}' | '[-5:-5]={a}' | '{ctid}' | (SELECT list FROM huge)$$),
    ('(bigint|numeric)..', $$'{0}' | '{-1, 1}' | '{{1}, {2}}' | '{9223372036854775807, 9223372036854775807}'$$),
    ('numeric..', $$'{NaN}' | '{Infinity}' | '{1e131071, 1}' | '{1e-16383}'$$),
    ('regclass..', $$'{0, 0}' | '{facts}' | '{facts, facts}' | '{facts, NULL}' | '{{facts}, {other_facts}}'$$),
    ('regclass..', $$'{facts, 4294967295}' | '{facts, lines}' | '{t, facts}'$$),
    ('anyelement', $$ROW() | ROW(NULL, ROW(NULL)) | '{}'::int[] | 'NaN'::numeric | '-0'::float8 | point(0, 0)$$),
    ('anyelement', $$(SELECT huge FROM huge) | 'empty'::int4range | ARRAY[ROW(1)] | pg_sleep(0) | 'a'::cstring$$)
) v (type, list);

CREATE TABLE parameters AS
SELECT p.oid AS id, proname AS function, n, coalesce(names[n], '') AS name, type::regtype::text,
       (SELECT value FROM sane s
        WHERE proname ~ ('^(' || s.function || ')$') AND coalesce(names[a.n], '') ~ ('^(' || s.parameter || ')$')
          AND a.type::regtype::text ~ ('^(' || s.type || ')$')
        ORDER BY s.n LIMIT 1) AS sane
FROM pg_proc p, unnest(proargtypes) WITH ORDINALITY a (type, n),
     LATERAL (SELECT ARRAY(SELECT name FROM unnest(proargnames, proargmodes) u (name, mode)
                           WHERE mode IS NULL OR mode IN ('i', 'b', 'v'))) i (names)
WHERE pronamespace = 'idem'::regnamespace
  AND proname IN (SELECT unnest(names || '{grant_access, revoke_access}') FROM idem._features);

-- A wait of years is legal, and is left out.
CREATE TABLE choices AS
SELECT id, n, value FROM parameters p JOIN extreme e ON p.type ~ ('^(' || e.type || ')$')
WHERE name <> 'wait' OR value NOT IN ($$'99 years'$$, $$'1000 years'$$);

CREATE FUNCTION call_with(id oid, changes jsonb) RETURNS text LANGUAGE sql AS $$
    SELECT format('SELECT idem.%I(%s)', function,
                  string_agg(format(CASE WHEN type <> 'anyelement' THEN '(%s)::%s'
                                         WHEN changes ->> n::text = 'NULL' THEN '%s::int' ELSE '%s' END,
                                    coalesce(changes ->> n::text, sane), type), ', ' ORDER BY n))
    FROM parameters WHERE id = $1 GROUP BY function
$$;

CREATE FUNCTION sqlstate_of(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE query;
    RAISE SQLSTATE 'ZZZZZ';
EXCEPTION
    WHEN SQLSTATE 'ZZZZZ' THEN RETURN '00000';
    WHEN OTHERS THEN RETURN SQLSTATE || ' ' || left(SQLERRM, 100);
END
$$;

-- The digest is the random generator, since random() differs between versions.
CREATE TABLE calls AS
SELECT true AS sane, call_with(id, '{}') AS query FROM parameters
UNION
SELECT false, call_with(id, jsonb_build_object(n, value)) FROM choices
UNION
SELECT false, call_with(id, jsonb_object_agg(n, value))
FROM (SELECT id, n, value, round, row_number() OVER (PARTITION BY id, round ORDER BY md5(concat(round, n, value))) AS place
      FROM choices, generate_series(1, 30) round WHERE value !~ 'huge') shuffled
WHERE place <= 3
GROUP BY id, round;

CREATE TABLE results (sane boolean, query text, state text);
SELECT format('INSERT INTO results SELECT %L, %L, sqlstate_of(%2$L)', sane, query) FROM calls ORDER BY query \gexec

SELECT 'functions: ' || (count(*) FILTER (WHERE sane) > 55), 'calls: ' || (count(*) > 4000) FROM results;
\echo Sane calls that failed:
SELECT query, state FROM results WHERE sane AND state <> '00000' AND query !~ 'idem\._' ORDER BY 1;
\echo Internal errors, and calls that this test got wrong:
SELECT query, state FROM results WHERE state ~ '^(XX|P0|42883 function idem|42846)' ORDER BY 1;

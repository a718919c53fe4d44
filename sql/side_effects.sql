--
-- Every side effect belongs to a row that its statement returned, wrote or aggregated.
-- test/t/side_effects.pl generates many more statements, and adds a concurrent writer.
--
\set SHOW_CONTEXT never
CREATE TABLE events AS SELECT 'e' || n AS id, n AS customer FROM generate_series(1, 10) n;
CREATE TABLE customers AS SELECT n AS customer FROM generate_series(1, 3) n;
CREATE TABLE done (id text PRIMARY KEY);
CREATE TABLE parts (n int) PARTITION BY LIST (n);
CREATE TABLE parts_1 PARTITION OF parts FOR VALUES IN (1);
CREATE TABLE parts_2 PARTITION OF parts DEFAULT;
INSERT INTO parts VALUES (1), (2), (3);
CREATE TABLE invitations (token text DEFAULT idem.issue_token('p', 'k'));
CREATE TABLE notes AS SELECT 'n' AS id, false AS deleted;
CREATE FUNCTION mark_deleted() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN UPDATE notes SET deleted = true; RETURN NULL; END';
CREATE TRIGGER soft_delete BEFORE DELETE ON notes FOR EACH ROW EXECUTE FUNCTION mark_deleted();
CREATE TRIGGER skip BEFORE UPDATE ON notes FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
CREATE FUNCTION is_duplicate(key text) RETURNS boolean LANGUAGE sql AS $$ SELECT NOT idem.once('s', key) $$;
CREATE FUNCTION retry_randomly(n int) RETURNS int LANGUAGE sql AS 'SELECT CASE WHEN random() < 0.9 THEN n ELSE retry_randomly(n) END';
CREATE FUNCTION is_open() RETURNS boolean LANGUAGE plpgsql AS 'BEGIN RETURN false; END';
CREATE FUNCTION do_work() RETURNS SETOF int LANGUAGE plpgsql AS $$ BEGIN INSERT INTO done VALUES ('x'); END $$;
SELECT count(idem.open_account('shop', name, 'EUR', NULL)) FROM unnest('{bank, bob}'::text[]) name;
SELECT idem.open_account('shop', 'empty', 'EUR');
SELECT count(idem.enqueue('q', id, '1')) FROM events;

-- Half of the keys in scope "old" are used.
BEGIN;
SELECT count(idem.once('old', id)) FROM events WHERE customer > 5;
COMMIT;

CREATE VIEW effect_count AS
SELECT (SELECT count(*) FROM idem.once_store) + (SELECT count(*) FROM idem.token_store) + (SELECT count(*) FROM idem.posting_store) AS n;

-- Returns the number of rows and of new keys, tokens and postings, or the error.  It undoes the statement.
CREATE FUNCTION try_statement(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    old_count bigint := (TABLE effect_count);
    row_count bigint;
    detail text;
BEGIN
    EXECUTE statement;
    GET DIAGNOSTICS row_count = ROW_COUNT;
    RAISE '% rows, % effects', row_count, (TABLE effect_count) - old_count;
EXCEPTION
    WHEN raise_exception THEN RETURN SQLERRM;
    WHEN feature_not_supported THEN
        GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
        RETURN '0A000 ' || replace(detail, 'The row did not get past ', '');
END
$$;

-- The error names the function, the clause and the right form.
UPDATE events SET customer = 0 FROM idem.transfer('shop', 'k', 'bank', 'bob', 1) t WHERE id || t.outcome = 'none';
\echo :LAST_ERROR_SQLSTATE
WITH t AS MATERIALIZED (SELECT idem.transfer('shop', id, 'bank', 'bob', 1) FROM events)
UPDATE events SET customer = 0 WHERE EXISTS (SELECT FROM t);
SELECT FROM idem.dequeue('q', max_count => 2) LIMIT 1;
SELECT count(*) FROM idem.entries;

\pset format unaligned
\pset tuples_only on
\set ECHO none
\echo -- A statement-wide once() has one result, and releases its key if it guarded no row.
SELECT s || E'\n    ' || try_statement(s) FROM unnest(ARRAY[
    $$SELECT FROM events WHERE idem.once('s', 'k')$$,
    $$SELECT FROM events WHERE idem.once('s', 'k') AND customer > 99$$,
    $$SELECT FROM events WHERE idem.once('s', (SELECT min(id) FROM events))$$,
    $$WITH k AS MATERIALIZED (SELECT 'k') SELECT FROM events WHERE idem.once('s', (TABLE k))$$,
    $$SELECT FROM events JOIN customers USING (customer) WHERE NOT is_duplicate('k')$$,
    $$SELECT FROM events, idem.once('s', 'k') is_new WHERE is_new$$,
    $$SELECT FROM events, (SELECT idem.once('s', 'k') AS is_new) o WHERE is_new$$,
    $$SELECT FROM customers c WHERE EXISTS (SELECT FROM events WHERE customer = c.customer AND idem.once('s', 'k'))$$,
    $$SELECT FROM (SELECT 'k' AS key, id FROM events) line WHERE idem.once('s', key)$$,
    $$SELECT FROM (SELECT 'k' AS key, id FROM events LIMIT 100) line WHERE idem.once('s', key)$$,
    $$WITH line AS MATERIALIZED (SELECT 'k' AS key, id FROM events) SELECT FROM line WHERE idem.once('s', key || '2')$$,
    $$DELETE FROM parts WHERE idem.once('s', 'k')$$,
    $$WITH RECURSIVE r AS (SELECT 1 AS n WHERE idem.once('s', 'k') UNION ALL SELECT n + 1 FROM r WHERE n < 3) SELECT FROM r WHERE n = 3$$,
    $$SELECT FROM parts WHERE idem.once('s', 'k') OFFSET 1$$,
    $$SELECT FROM parts WHERE idem.once('s', 'k') OFFSET 3$$,
    $$SELECT WHERE true = idem.once('s', 'k') OFFSET 1$$,
    $$SELECT WHERE idem.once('s', 'k') IS NOT DISTINCT FROM true OFFSET 1$$,
    $$SELECT FROM (TABLE events UNION ALL SELECT e.* FROM events e JOIN customers USING (customer)) u WHERE idem.once('s', 'k')$$,
    $$SELECT FROM (SELECT id FROM events WHERE idem.once('s', 'k') UNION SELECT 'x') u WHERE id || random() = 'none'$$,
    $$SELECT FROM events WHERE idem.once('s', 'a') AND idem.once('s', 'b')$$,
    $$SELECT FROM events WHERE idem.once('s', 'a') AND idem.once('old', 'e9')$$,
    $$SELECT count(*) FROM events e WHERE idem.once('s', 'k') AND EXISTS (SELECT FROM customers WHERE customer = -e.customer)$$,
    $$UPDATE events e SET id = id WHERE idem.once('s', 'k') AND EXISTS (SELECT FROM customers WHERE customer = -e.customer)$$,
    $$UPDATE events SET id = id FROM idem.once('s', 'k') is_new WHERE is_new AND id || random() = 'none'$$,
    $$WITH o AS (SELECT idem.once('s', 'k')) UPDATE events SET id = id WHERE customer > 99 AND (TABLE o)$$,
    $$WITH o AS (SELECT idem.once('s', 'k')), u AS (UPDATE events SET id = id WHERE customer > 99 AND (TABLE o)) TABLE o$$,
    $$WITH u AS (UPDATE events SET id = id WHERE idem.once('s', 'k')) SELECT$$,
    $$WITH u AS (UPDATE events SET id = id WHERE idem.once('s', 'k')) DELETE FROM customers$$,
    $$INSERT INTO done SELECT 'x' WHERE idem.once('s', 'k') AND idem.once('old', 'e9')$$,
    $$INSERT INTO done SELECT 'x' FROM events WHERE idem.once('s', 'k') ON CONFLICT DO NOTHING$$,
    $$SELECT idem.once('s', 'k')$$]) s;

\echo -- It retains its key if a trigger took over the write, or if the absence of rows is its result.
SELECT s || E'\n    ' || try_statement(s) FROM unnest(ARRAY[
    $$DELETE FROM notes WHERE idem.once('s', 'k')$$,
    $$UPDATE notes SET id = id WHERE idem.once('s', 'k')$$,
    $$SELECT 'duplicate' WHERE NOT idem.once('s', 'k')$$,
    $$SELECT 'duplicate' WHERE idem.once('s', 'k') <> true$$,
    $$SELECT 'duplicate' WHERE idem.once('s', 'k') IS DISTINCT FROM true$$,
    $$SELECT FROM events WHERE is_duplicate('k')$$,
    $$SELECT FROM idem.once('s', 'k') is_new WHERE is_new = false$$,
    $$WITH o AS (SELECT idem.once('s', 'k') AS is_new) INSERT INTO done SELECT 'x' FROM o WHERE is_new IS NOT TRUE$$,
    $$WITH o AS (SELECT NOT idem.once('s', 'k') AS is_old) SELECT FROM o WHERE is_old$$,
    $$SELECT FROM (SELECT is_duplicate('k') AS is_old) o WHERE is_old$$,
    $$WITH o AS (SELECT 1 WHERE idem.once('s', 'k')) INSERT INTO done SELECT 'x' WHERE NOT EXISTS (TABLE o)$$,
    $$SELECT WHERE NOT EXISTS (SELECT WHERE idem.once('s', 'k'))$$]) s;

\echo -- It raises if its result is converted, since the absence of rows could then mean either.
SELECT s || E'\n    ' || try_statement(s) FROM unnest(ARRAY[
    $$SELECT FROM events WHERE CASE WHEN customer = 1 THEN idem.once('s', 'k') END OFFSET 1$$,
    $$UPDATE events SET id = id FROM idem.once('s', 'k') is_new WHERE is_new AND id || is_new = 'none'$$,
    $$SELECT WHERE CASE WHEN idem.once('s', 'k') THEN 'new' ELSE 'old' END = 'old'$$,
    $$SELECT WHERE CASE idem.once('s', 'k') WHEN false THEN true END$$,
    $$SELECT WHERE idem.once('s', 'k')::int = 0$$]) s;

\echo -- Each effect has its row.
SELECT s || E'\n    ' || try_statement(s) FROM unnest(ARRAY[
    $$SELECT WHERE idem.once('s', 'k')::int = 1$$,
    $$SELECT retry_randomly(customer), idem.once('s', id) FROM events$$,
    $$SELECT WHERE EXISTS (SELECT retry_randomly(customer) FROM events)$$,
    $$SELECT FROM events WHERE (SELECT (SELECT idem.once('s', id)) AND customer > 0)$$,
    $$SELECT idem.once('s', unnest('{a, b}'::text[]))$$,
    $$VALUES (idem.once('s', 'k')), (idem.once('s', 'k'))$$,
    $$SELECT idem.once('s', 'k'), idem.once('s', 'k')$$,
    $$SELECT FROM parts WHERE idem.once('s', (n % 2)::text) AND NOT EXISTS (SELECT WHERE idem.once('old', 'e9'))$$,
    $$WITH w AS MATERIALIZED (SELECT FROM customers, LATERAL (SELECT * FROM idem.once('s', customer::text)) o) TABLE w$$,
    $$SELECT idem.issue_token('p', id) FROM events JOIN customers USING (customer)$$,
    $$SELECT idem.issue_token('p', 'k') FROM events ORDER BY customer DESC LIMIT 2$$,
    $$SELECT idem.issue_token('p', id) FROM events WHERE id = 'e1' LIMIT 21 FOR UPDATE$$,
    $$SELECT FROM events WHERE idem.once('s', id) LIMIT 3$$,
    $$SELECT FROM events WHERE idem.once('s', id) ORDER BY customer DESC$$,
    $$SELECT id, idem.once('old', id) FROM events ORDER BY 2 DESC LIMIT 5$$,
    $$SELECT count(idem.issue_token('p', id)) FROM events$$,
    $$SELECT length(idem.issue_token('p', id)), count(*) FROM events GROUP BY 1$$,
    $$SELECT round(1, customer), count(*) FROM events WHERE idem.once('s', id) GROUP BY 1$$,
    $$SELECT customer FROM events GROUP BY 1 HAVING bool_or(idem.once('old', id))$$,
    $$SELECT DISTINCT customer % 2 FROM events WHERE idem.once('s', id)$$,
    $$SELECT rank() OVER (ORDER BY customer DESC) FROM events WHERE idem.once('s', id)$$,
    $$SELECT (SELECT t FROM idem.issue_token('p', id) t) FROM events$$,
    $$SELECT ARRAY(SELECT idem.issue_token('p', id) FROM events)$$,
    $$SELECT FROM events, idem.issue_token('p', id) a, idem.issue_token('q', id) b$$,
    $$SELECT FROM events, customers, idem.issue_token('p', 'k') LIMIT 2$$,
    $$SELECT t FROM events LEFT JOIN idem.issue_token('p', id) t ON true WHERE customer < 4$$,
    $$SELECT t FROM events LEFT JOIN LATERAL (SELECT idem.issue_token('p', id) t WHERE customer < 4) s ON true$$,
    $$SELECT FROM customers, unnest(ARRAY[customer, -customer]) u WHERE idem.once('s', u::text)$$,
    $$SELECT is_duplicate('a'), is_duplicate('b') UNION ALL SELECT is_duplicate(id), true FROM events$$,
    $$SELECT FROM events WHERE (customer < 4 AND idem.once('s', id)) OR customer = 10$$,
    $$SELECT FROM events, idem.redact('s', id)$$,
    $$SELECT unnest(ARRAY[idem.issue_token('p', 'k')])$$,
    $$INSERT INTO done VALUES (idem.issue_token('p', 'k')), (idem.issue_token('p', 'k'))$$,
    $$INSERT INTO invitations VALUES (DEFAULT), (DEFAULT)$$,
    $$UPDATE events SET id = idem.issue_token('p', id)$$,
    $$UPDATE events SET id = t FROM idem.issue_token('p', 'k') t$$,
    $$UPDATE events SET customer = 0 WHERE idem.once('old', id)$$,
    $$DELETE FROM events RETURNING idem.issue_token('p', id)$$,
    $$WITH u AS MATERIALIZED (SELECT id, idem.once('old', id) FROM events) DELETE FROM events e USING u WHERE u.id = e.id AND customer < 7$$,
    $$WITH u AS MATERIALIZED (SELECT id FROM events WHERE idem.once('s', id)) INSERT INTO done SELECT * FROM u LIMIT 2$$,
    $$WITH t AS (SELECT idem.issue_token('p', 'k')) UPDATE events SET id = id WHERE EXISTS (TABLE t)$$,
    $$WITH source AS (SELECT t.* FROM (SELECT '{"key": "k"}'::json AS data) payload, LATERAL (SELECT key FROM json_to_record(data) AS _ (key text) LIMIT 1) body, LATERAL idem.transfer('shop', body.key, 'bank', 'bob', 1) t) SELECT json_agg(source) FROM source$$]) s;

\echo -- A call that changed nothing needs no row, and a statement of one call may filter its result.
SELECT s || E'\n    ' || try_statement(s) FROM unnest(ARRAY[
    $$UPDATE events SET id = id FROM idem.consume_token('p', 'forged') t WHERE t.outcome = 'ok'$$,
    $$UPDATE events SET id = id FROM idem.transfer('shop', 'k', 'empty', 'bob', 1, must_succeed => false) t WHERE t.outcome = 'new'$$,
    $$SELECT FROM events WHERE idem.accept_event('s', id, 'subject', -customer) = 'new'$$,
    $$UPDATE events SET id = id FROM idem.enqueue('q', 'e1', '1') t WHERE t.outcome = 'new'$$,
    $$SELECT FROM events WHERE (idem.rate_limit('r', 'k', 3, '1 day', cost => customer / customer)).allowed$$,
    $$INSERT INTO done SELECT key FROM idem.enqueue_all('q', '{e1, a, e2, b}', '{1, 1, 1, 1}') WHERE outcome = 'new'$$,
    $$SELECT FROM idem.enqueue_all('q', '{e1, a}', '{1, 1}') WHERE outcome = 'replay'$$,
    $$SELECT FROM idem.transfer('shop', 'k', 'bank', 'bob', 1) WHERE outcome = 'replay'$$,
    $$SELECT FROM idem.dequeue('q', max_count => 3, in_transaction => true) WITH ORDINALITY ORDER BY key DESC$$,
    $$SELECT FROM ROWS FROM (idem.issue_token('p', 'a'), idem.issue_token('p', 'b'))$$,
    $$SELECT FROM events, ROWS FROM (idem.once('old', id), idem.issue_token('p', id))$$,
    $$SELECT FROM ROWS FROM (idem.dequeue('q', max_count => 3, in_transaction => true), idem.dequeue('q', max_count => 2, in_transaction => true))$$,
    $$SELECT idem.dequeue('q', max_count => 1, in_transaction => true), idem.dequeue('q', max_count => 2, in_transaction => true)$$,
    $$SELECT idem.dequeue('q', max_count => 3, in_transaction => true)$$]) s;

\echo -- Each of these discards a row that had an effect.
SELECT s || E'\n    ' || try_statement(s) FROM unnest(ARRAY[
    $$SELECT idem.issue_token('p', id) FROM events OFFSET 2$$,
    $$SELECT idem.once('old', id) FROM events OFFSET 2$$,
    $$SELECT FROM events, LATERAL (SELECT (SELECT idem.once('s', id)) AS is_new OFFSET 0) o WHERE is_new = (customer > 5)$$,
    $$SELECT FROM events WHERE (SELECT EXISTS (SELECT WHERE idem.once('s', id)) AND customer > 5)$$,
    $$SELECT FROM events WHERE (SELECT customer > 5 OR NOT (SELECT idem.once('s', id)))$$,
    $$SELECT idem.issue_token('p', id) FROM events ORDER BY 1 LIMIT 2$$,
    $$SELECT id, idem.once('old', id) FROM events ORDER BY 2 LIMIT 5$$,
    $$SELECT idem.issue_token('p', id) FROM events ORDER BY customer FETCH FIRST 2 ROWS WITH TIES$$,
    $$SELECT DISTINCT ON (customer % 2) id FROM events WHERE idem.once('s', id)$$,
    $$SELECT max(idem.issue_token('p', id)) FROM events GROUP BY customer HAVING customer + count(*) > 2$$,
    $$SELECT FROM events WHERE NOT idem.once('s', id)$$,
    $$SELECT FROM events WHERE (idem.once('s', id) AND customer = 9) OR customer = 10$$,
    $$SELECT FROM events WHERE customer > 8 AND CASE customer WHEN 9 THEN NOT idem.once('s', id) ELSE true END$$,
    $$SELECT t FROM events LEFT JOIN idem.issue_token('p', id) t ON customer < 4 WHERE customer < 6$$,
    $$SELECT t FROM events, idem.issue_token('p', id) t WHERE customer < 4 AND is_open()$$,
    $$SELECT idem.issue_token('p', 'k'), generate_series(1, 2)$$,
    $$SELECT idem.once('s', id), generate_series(9, customer) FROM events$$,
    $$SELECT id FROM events WHERE idem.once('s', id) INTERSECT SELECT 'e1'$$,
    $$SELECT id FROM events WHERE idem.once('s', id) EXCEPT SELECT 'e1'$$,
    $$SELECT id FROM events WHERE idem.try_lock(id) ORDER BY customer DESC LIMIT 1$$,
    $$SELECT FROM idem.dequeue('q', max_count => 3, in_transaction => true) LIMIT 2$$,
    $$SELECT FROM idem.dequeue('q', max_count => 3, in_transaction => true) WHERE key <> 'e1'$$,
    $$SELECT FROM ROWS FROM (idem.dequeue('q', max_count => 3, in_transaction => true), idem.dequeue('q', max_count => 2, in_transaction => true)) LIMIT 2$$,
    $$SELECT idem.dequeue('q', max_count => 2, in_transaction => true), idem.dequeue('q', max_count => 1, in_transaction => true) LIMIT 1$$,
    $$SELECT idem.issue_token('p', key) FROM (SELECT 'a' AS key UNION ALL SELECT 'b') u OFFSET 1$$,
    $$SELECT idem.issue_token('p', key) FROM (SELECT 'a' AS key UNION SELECT 'b') u OFFSET 1$$,
    $$INSERT INTO done SELECT key FROM idem.enqueue_all('q', '{e1, a}', '{1, 1}') WHERE outcome = 'replay'$$,
    $$INSERT INTO done SELECT 'x' FROM idem.transfer('shop', 'k', 'bank', 'bob', 1) WHERE outcome = 'replay'$$,
    $$SELECT idem.redact('s', id) FROM events OFFSET 2$$,
    $$SELECT do_work() WHERE idem.once('s', 'k')$$,
    $$WITH u AS MATERIALIZED (SELECT * FROM events WHERE idem.once('s', id)) INSERT INTO done SELECT id FROM u ORDER BY customer LIMIT 2$$,
    $$WITH u AS MATERIALIZED (SELECT * FROM events WHERE idem.once('s', id)) SELECT FROM u JOIN customers USING (customer), generate_series(1, 9)$$,
    $$WITH u AS MATERIALIZED (SELECT * FROM events WHERE idem.once('s', id)) DELETE FROM customers WHERE customer IN (SELECT customer FROM u)$$,
    $$WITH u AS MATERIALIZED (SELECT * FROM events WHERE idem.once('s', id)) UPDATE customers c SET customer = 0 FROM u WHERE c.customer = u.customer % 3 + 1$$,
    $$WITH u AS MATERIALIZED (SELECT idem.once('s', id) FROM events) DELETE FROM customers USING (TABLE u LIMIT 1) one$$,
    $$DELETE FROM customers WHERE EXISTS (SELECT FROM events WHERE idem.once('s', id))$$,
    $$WITH o AS (SELECT idem.once('s', 'k'), idem.issue_token('p', 'k')) SELECT FROM o OFFSET 1$$]) s;
\set ECHO all

-- A released key is free for the redelivery, also through a cached plan.
SET plan_cache_mode = force_generic_plan;
PREPARE ship(text, int) AS
WITH shipped AS (
    UPDATE events e SET id = id
    WHERE idem.once('plan', $1) AND EXISTS (SELECT FROM customers c WHERE c.customer = e.customer - $2) RETURNING 1)
SELECT count(*) FROM shipped;
EXECUTE ship('a', 99);
EXECUTE ship('a', 0);
EXECUTE ship('a', 0);
EXECUTE ship('b', 0);
RESET plan_cache_mode;

-- Rows that PL/pgSQL or a cursor leaves unread are discarded too.
\set VERBOSITY terse
DO $$ DECLARE event record; BEGIN SELECT * INTO event FROM events WHERE idem.once('loop', id) ORDER BY customer; END $$;
BEGIN;
DO $$ DECLARE event record; BEGIN FOR event IN SELECT * FROM events WHERE idem.once('loop', id) LOOP EXIT; END LOOP; END $$;
ROLLBACK;
BEGIN;
DECLARE sorted CURSOR FOR SELECT id FROM events WHERE idem.once('loop', id) ORDER BY id;
FETCH sorted;
COMMIT;
DO $$ DECLARE event record; BEGIN SELECT * INTO event FROM events WHERE idem.once('into', id); END $$;
BEGIN;
DO $$ DECLARE event record; BEGIN FOR event IN SELECT * FROM events WHERE idem.once('whole loop', id) LOOP END LOOP; END $$;
COMMIT;
SELECT scope, count(*) FROM idem.once_store WHERE scope IN ('loop', 'into', 'whole loop') GROUP BY 1 ORDER BY 1;

-- A cursor that went back would repeat its calls.  It can deliver messages one at a time.
\set VERBOSITY sqlstate
BEGIN;
DECLARE tokens CURSOR FOR SELECT length(idem.issue_token('p', id)) > 0 FROM events;
FETCH 2 FROM tokens;
SAVEPOINT fetched;
FETCH PRIOR FROM tokens;
ROLLBACK TO fetched;
SELECT count(*) FROM idem.token_store;
DECLARE messages CURSOR FOR SELECT key FROM idem.dequeue('q', max_count => 2, in_transaction => true);
FETCH messages;
FETCH messages;
COMMIT;
DO $$ DECLARE messages CURSOR FOR SELECT * FROM idem.dequeue('q', max_count => 2); BEGIN FOR delivery IN messages LOOP END LOOP; END $$;
DECLARE held_messages CURSOR WITH HOLD FOR SELECT key FROM idem.dequeue('q', max_count => 2);
FETCH ALL held_messages;

-- A loop that ends its transaction would commit the calls of all later rows.
CREATE PROCEDURE handle_events(query text, should_commit boolean) LANGUAGE plpgsql AS $$
DECLARE
    event text;
BEGIN
    FOR event IN EXECUTE query LOOP
        INSERT INTO done VALUES (event);
        IF should_commit THEN COMMIT; ELSE ROLLBACK; END IF;
    END LOOP;
END
$$;
CALL handle_events($$SELECT id FROM events WHERE idem.once('loop', id)$$, true);
CALL handle_events($$SELECT id FROM events WHERE idem.once('loop', id)$$, false);
CALL handle_events($$SELECT id FROM events WHERE idem.once('loop', id) ORDER BY 1$$, true);
BEGIN;
DECLARE held CURSOR WITH HOLD FOR SELECT id FROM events WHERE idem.once('loop', id);
COMMIT;
SELECT count(*), (SELECT count(*) FROM done) FROM idem.once_store WHERE scope = 'loop';

-- A loop over one result, or over delivered work, may commit.
CALL handle_events($$SELECT 'one' WHERE idem.once('loop', 'one')$$, true);
SELECT count(idem.claim('loop', id, NULL, lease => '1 us')) FROM events;
CALL handle_events($$SELECT key FROM idem.recover('loop', max_count => 10)$$, true);
SELECT count(*) FROM done;

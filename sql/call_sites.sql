--
-- The call sites that are rejected before a statement runs, and their correct neighbors
--
\set SHOW_CONTEXT never
CREATE TABLE events AS SELECT 'e' || n AS id, n AS customer FROM generate_series(1, 10) n;
CREATE TABLE customers AS SELECT n AS customer, 100 AS balance FROM generate_series(1, 3) n;
CREATE TABLE done (id text);
CREATE TABLE audit (id text);
CREATE TABLE wallets AS SELECT 'w' AS id, 0 AS credits;
CREATE RULE audited AS ON UPDATE TO wallets DO ALSO INSERT INTO audit VALUES (new.id);
CREATE FUNCTION invite(who text) RETURNS text LANGUAGE sql AS $$ SELECT idem.issue_token('p', who) $$;
CREATE FUNCTION is_new(key text) RETURNS boolean LANGUAGE sql AS $$ SELECT idem.once('s', key) $$;
CREATE FUNCTION any_done() RETURNS boolean STABLE LANGUAGE sql AS 'SELECT EXISTS (SELECT FROM done)';
CREATE FUNCTION get_known() RETURNS SETOF events STABLE LANGUAGE sql AS 'SELECT e.* FROM events e JOIN customers USING (customer)';
CREATE TABLE guests (id text);
CREATE RULE invited AS ON INSERT TO guests DO ALSO INSERT INTO audit VALUES (invite(new.id) || idem.issue_token('q', new.id));
CREATE VIEW expanded AS SELECT (idem.rate_limit('r', 'k', 3, '1 day')).*;
CREATE VIEW unseen AS SELECT * FROM events WHERE idem.once('s', id);

-- A public function that is volatile has a side effect, unless last.sql lists it.
SELECT proname, prosupport = 'idem._plan_call'::regproc AS has_effect FROM pg_proc
WHERE pronamespace = 'idem'::regnamespace AND proname IN ('peek', 'result', 'fingerprint', 'claim', 'transfer', 'ack')
ORDER BY 1;

-- Each error names the function, the clause and the right form.
SELECT id FROM events JOIN customers USING (customer) WHERE idem.once('s', id);
\echo :LAST_ERROR_SQLSTATE
SELECT (idem.rate_limit('r', 'k', 3, '1 day')).*;
SELECT id, idem.once('s', id) FROM events WHERE idem.once('s', id);
WITH sent AS (SELECT * FROM idem.enqueue('q', 'k', '1')) INSERT INTO done VALUES ('x');
SELECT balance, idem.lock('customer:' || customer) FROM customers;

-- Returns the number of rows, or the error.  It undoes the statement.
CREATE FUNCTION try_statement(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    row_count bigint;
BEGIN
    EXECUTE statement;
    GET DIAGNOSTICS row_count = ROW_COUNT;
    RAISE '% rows', row_count;
EXCEPTION
    WHEN raise_exception OR feature_not_supported THEN RETURN SQLERRM;
END
$$;
\pset format unaligned
\pset tuples_only on
\set ECHO none
\echo -- A call that depends on a row, in a join
SELECT s || E'\n    ' || try_statement(s) FROM unnest(ARRAY[
    $$SELECT FROM events e JOIN customers c ON c.customer = e.customer AND is_new(id)$$,
    $$SELECT FROM events, customers WHERE (SELECT idem.once('s', id))$$,
    $$SELECT FROM events JOIN customers USING (customer), idem.once('s', id)$$,
    $$SELECT FROM events, customers, idem.enqueue('q', id, '1') WHERE outcome = 'new'$$,
    $$SELECT FROM customers JOIN unseen USING (customer)$$,
    $$SELECT FROM customers JOIN (SELECT * FROM unseen OFFSET 0) u USING (customer)$$,
    $$SELECT FROM customers WHERE customer IN (SELECT customer FROM unseen)$$,
    $$WITH w AS MATERIALIZED (SELECT * FROM get_known() WHERE idem.once('s', id)) TABLE w$$,
    $$UPDATE events e SET id = id FROM customers c WHERE c.customer = e.customer AND idem.once('s', id)$$,
    $$SELECT FROM events LEFT JOIN (SELECT 'k' AS key OFFSET 0) o ON customer < 4 WHERE idem.once('s', coalesce(key, 'none'))$$,
    $$SELECT idem.once('s', id) FROM events JOIN customers USING (customer)$$,
    $$WITH w AS MATERIALIZED (SELECT * FROM get_known()) SELECT FROM w WHERE idem.once('s', id)$$,
    $$WITH w AS MATERIALIZED (TABLE unseen) SELECT FROM w, customers$$,
    $$SELECT FROM events, lower('A') a WHERE idem.once('s', id)$$,
    $$SELECT FROM events JOIN customers USING (customer) WHERE (idem.peek('s', id)).outcome = 'unknown'$$]) s;

\echo -- The same call twice
SELECT s || E'\n    ' || try_statement(s) FROM unnest(ARRAY[
    $$SELECT (idem.rate_limit('r', 'k', 3, '1 day')).remaining BETWEEN 1 AND 2$$,
    $$SELECT (SELECT length(t) FROM idem.issue_token('p', 'k') t) BETWEEN 1 AND 999$$,
    $$SELECT invite('k') BETWEEN 'a' AND 'z'$$,
    $$SELECT (idem.dequeue('q')).*$$,
    $$TABLE expanded$$,
    $$SELECT (idem.rate_limit('r', id, 3, '1 day')).allowed FROM events WHERE (idem.rate_limit('r', id, 3, '1 day')).allowed$$,
    $$SELECT is_new(id) FROM events WHERE is_new(id)$$,
    $$SELECT idem.once('s', lower(id)) FROM events WHERE idem.once('s', id)$$,
    $$UPDATE wallets SET credits = credits + 1 WHERE idem.once('s', 'k')$$,
    $$INSERT INTO guests VALUES (idem.issue_token('r', 'k'))$$,
    $$WITH a AS (INSERT INTO audit SELECT 'a' WHERE idem.once('s', 'k')) INSERT INTO done SELECT 'b' WHERE idem.once('s', lower('K'))$$,
    $$WITH a AS (INSERT INTO audit SELECT id FROM events WHERE is_new(id)) INSERT INTO done SELECT id FROM events WHERE is_new(id)$$,
    $$WITH a AS (INSERT INTO audit SELECT id FROM unseen) INSERT INTO done SELECT id FROM unseen$$,
    $$SELECT invite('k'), invite('k'), (SELECT idem.issue_token('p', 'k')), (SELECT idem.issue_token('p', 'k'))$$,
    $$INSERT INTO guests VALUES ('g')$$,
    $$WITH a AS (INSERT INTO audit SELECT 'a' WHERE idem.once('s', 'a')) INSERT INTO done SELECT 'b' WHERE idem.once('s', 'b')$$,
    $$WITH o AS (SELECT idem.once('s', 'k')), a AS (INSERT INTO audit SELECT 'a' WHERE (TABLE o)) INSERT INTO done SELECT 'b' WHERE (TABLE o)$$]) s;

\echo -- A call that is never run
SELECT s || E'\n    ' || try_statement(s) FROM unnest(ARRAY[
    $$INSERT INTO done WITH t AS (SELECT invite('k')) SELECT 'x'$$,
    $$WITH t AS (SELECT invite('k')), u AS (TABLE t) INSERT INTO done VALUES ('x')$$,
    $$SELECT (WITH t AS (SELECT idem.lock('l')) SELECT 1)$$,
    $$INSERT INTO done SELECT 'x' WHERE EXISTS (SELECT idem.once('s', 'k'))$$,
    $$SELECT NOT EXISTS (SELECT is_new(id) FROM events)$$,
    $$WITH unread AS (SELECT random(), idem.peek('s', 'k')) SELECT idem.lock_id('l')$$,
    $$WITH t AS (SELECT invite('k')), unread AS (TABLE t) TABLE t$$,
    $$WITH t AS (SELECT invite('k')), u AS (INSERT INTO done TABLE t) SELECT$$,
    $$SELECT WHERE EXISTS (SELECT * FROM idem.issue_token('p', 'k'))$$]) s;

\echo -- A lock beside the read that it should protect
SELECT s || E'\n    ' || try_statement(s) FROM unnest(ARRAY[
    $$INSERT INTO done SELECT 'x' WHERE idem.lock('l') AND NOT EXISTS (SELECT FROM done)$$,
    $$INSERT INTO done SELECT 'x' WHERE idem.lock('l') AND NOT any_done()$$,
    $$INSERT INTO done SELECT id FROM events WHERE idem.try_lock(id)$$,
    $$SELECT idem.lock_accounts('b', '{a}'), count(*) FROM done$$,
    $$WITH l AS (SELECT idem.lock_all('{l}')) INSERT INTO done SELECT id FROM l, events$$,
    $$SELECT * FROM customers WHERE idem.try_lock(customer::text)$$,
    $$WITH l AS (SELECT balance, idem.lock(customer::text) FROM customers) SELECT sum(balance) FROM l$$,
    $$SELECT idem.lock(id), EXISTS (SELECT FROM done WHERE done.id = events.id) FROM events$$,
    $$SELECT idem.lock(id), any_done() FROM events$$,
    $$SELECT idem.lock((SELECT min(id) FROM events) || any_done())$$,
    $$SELECT id, idem.try_lock(id) FROM events WHERE customer < 3$$,
    $$SELECT idem.lock(id) FROM (SELECT * FROM events ORDER BY id) e$$,
    $$SELECT balance, idem.lock(customer::text) FROM customers FOR UPDATE$$,
    $$INSERT INTO done SELECT 'x' WHERE idem.try_lock('l')$$]) s;
\set ECHO all

-- A driver that binds on the server sends one value as two parameters.
\set VERBOSITY terse
PREPARE annotated(text, text) AS
SELECT (idem.rate_limit($1, id, 3, '1 day')).allowed FROM events WHERE (idem.rate_limit($2, id, 3, '1 day')).allowed;
EXECUTE annotated('r', 'r');

-- In autocommit a guard needs a statement that can do the work.
\set VERBOSITY sqlstate
SELECT idem.acquire_lease('lease', '1 hour') AS fence \gset
SELECT id FROM events WHERE idem.once('idle', id);
SELECT (SELECT idem.once('idle', 'k')), clock_timestamp(), random(), idem.fingerprint('k');
WITH o AS (SELECT idem.once('idle', 'k')) SELECT json_agg(o) FROM o;
SELECT is_new('k');
SELECT idem.try_lock(id) FROM events;
SELECT idem.check_lease('lease', :fence);
SET application_name = 'idle' \; SELECT WHERE idem.once('idle', 'k');
SELECT count(*) FROM idem.once_store;
SELECT (idem.enqueue('q', id, '1')).outcome FROM events WHERE customer = 1 AND idem.once('busy', id);
SELECT pg_notify('channel', 'k') WHERE idem.once('busy', 'k');
UPDATE done SET id = id WHERE idem.check_lease('lease', :fence);

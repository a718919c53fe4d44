--
-- The server's decisions about a run of a workflow
--
\set VERBOSITY terse
\pset null NULL

CREATE TABLE owner (scope text, key text, attempt bigint);
CREATE VIEW steps AS SELECT step, name, kind, state, tries, result, error FROM idem.workflow_steps JOIN owner USING (key) ORDER BY step;
CREATE VIEW run AS
SELECT state, status, tries, error, round(extract(epoch FROM next_try_at - clock_timestamp()) / 10) * 10 AS due_in
FROM idem.workflow_runs JOIN owner USING (key);

CREATE FUNCTION start_run(run_key text) RETURNS void LANGUAGE sql AS $$
    DELETE FROM owner;
    INSERT INTO owner SELECT scope, key, attempt FROM idem.start_workflow('pay', run_key, '{"b": 1, "a": 2}');
$$;
CREATE FUNCTION begin_step(step int, name text, kind text = 'transaction') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    o owner := (SELECT o FROM owner o);
BEGIN
    RETURN (SELECT concat_ws(' ', outcome, result, error) FROM idem.begin_step(o.scope, o.key, o.attempt, step, name, kind));
END $$;
CREATE FUNCTION finish_step(step int, name text, reported text, value json = NULL, max_tries int = 5) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    o owner := (SELECT o FROM owner o);
BEGIN
    RETURN (SELECT concat_ws(' ', outcome, result, error, retry_after)
            FROM idem.finish_step(o.scope, o.key, o.attempt, step, name, reported, value, 'message', max_tries));
END $$;
CREATE FUNCTION finish_run(step_count int, reported text = 'done', forget boolean = false) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    o owner := (SELECT o FROM owner o);
BEGIN
    RETURN (SELECT status || ' ' || convert_from(body, 'UTF8')
            FROM idem.finish_workflow(o.scope, o.key, o.attempt, step_count, reported, '{"id": 1}', 'No "funds".', 201, forget));
END $$;
CREATE FUNCTION suspend_run(inquire_after interval = NULL) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    o owner := (SELECT o FROM owner o);
BEGIN
    RETURN (SELECT status FROM idem.suspend_workflow(o.scope, o.key, o.attempt, 'failed', inquire_after));
END $$;
-- Makes the run due, and takes it over.
CREATE FUNCTION recover_run() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    taken record;
BEGIN
    UPDATE idem.key_store SET lease_until = '2000-01-01' WHERE key = (SELECT key FROM owner);
    SELECT * INTO STRICT taken FROM idem.recover_workflow('pay');
    UPDATE owner SET attempt = taken.attempt;
    RETURN taken.input || ', try ' || taken.tries;
END $$;
CREATE FUNCTION get_reference(step int) RETURNS text LANGUAGE sql AS
    'SELECT reference FROM idem.workflow_steps s JOIN owner USING (key) WHERE s.step = $1';
CREATE FUNCTION replay(run_key text, input json = '{"a": 2, "b": 1.0}') RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' ', outcome, status, left(convert_from(body, 'UTF8'), 50)) FROM idem.start_workflow('pay', run_key, input)
$$;

-- Steps in order, a rerun that gets their results as they were written, and duplicates.
SELECT start_run('paid');
SELECT finish_step(1, 'reserve', 'done', '{"z": "\u0000", "a": 1}');
SELECT begin_step(2, 'charge', 'external');
SELECT replay('paid'), replay('paid', '{"a": 3}');
SELECT finish_step(2, 'charge', 'done', '"ch_1"');
SELECT recover_run();
SELECT begin_step(1, 'reserve'), begin_step(2, 'charge', 'external'), begin_step(3, 'book');
SELECT finish_step(3, 'book', 'done');
SELECT finish_run(3);
SELECT replay('paid');
TABLE steps;
TABLE run;
SELECT get_reference(2) ~ '^[0-9a-f]{8}-[0-9a-f]{4}-7[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{8}0002$' AS is_uuid_7;
SELECT count(*) AS unexpiring_steps FROM idem.step_store WHERE keep_until IS NULL;
SELECT event, regexp_replace(detail, '[0-9a-f-]{36}', 'R') AS detail FROM idem.trace('paid') WHERE feature = 'workflows';
SELECT begin_step(4, 'late');

-- A transaction step is stored once, in order, and under the same name.
SELECT start_run('diverged');
SELECT finish_step(2, 'second', 'done');
SELECT finish_step(1, 'first', 'not_sent');
SELECT finish_step(1, 'first', 'declined');
SELECT finish_step(1, 'first', 'done');
SELECT begin_step(1, 'first');
SELECT begin_step(1, 'renamed');
SELECT begin_step(1, 'first', 'external');
SELECT finish_run(0);
SELECT finish_run(2);
SELECT finish_run(1, 'declined');

-- Nothing follows a step in doubt.  The provider is asked after a whole lease, and the former owner can do nothing.
SELECT start_run('doubted');
SELECT begin_step(1, 'charge', 'external');
SELECT get_reference(1) AS first_reference \gset
SELECT begin_step(2, 'book');
SELECT begin_step(2, 'refund', 'external');
SELECT finish_run(1);
SELECT suspend_run();
TABLE run;
SELECT problem, subject, count FROM idem.health;
SELECT event, detail FROM idem.trace('doubted') WHERE event = 'next try';
SELECT count(*) AS not_due FROM idem.recover_workflow('pay');
SELECT finish_step(1, 'charge', 'done');
SELECT begin_step(1, 'charge', 'external');
SELECT suspend_run('1 hour');
TABLE run;
SELECT recover_run(), begin_step(1, 'charge', 'external'), suspend_run('100 seconds');
TABLE run;

-- The call never happened: it is tried again with the same reference, until max_tries.
SELECT recover_run(), begin_step(1, 'charge', 'external'), finish_step(1, 'charge', 'not_sent');
SELECT begin_step(1, 'charge', 'external'), get_reference(1) = :'first_reference' AS same_reference;
SELECT finish_step(1, 'charge', 'not_sent', max_tries => 99), begin_step(1, 'charge', 'external') FROM generate_series(1, 6);
SELECT finish_step(1, 'charge', 'not_sent', max_tries => 99), suspend_run();
TABLE run;
SELECT recover_run(), begin_step(1, 'charge', 'external'), finish_step(1, 'charge', 'not_sent');
SELECT finish_run(1, 'not_sent');
SELECT replay('doubted');

-- An idempotent step in doubt is called again, and stays in doubt if that call is not sent.
SELECT start_run('repeated');
SELECT begin_step(1, 'charge', 'idempotent'), suspend_run();
TABLE run;
SELECT recover_run(), begin_step(1, 'charge', 'idempotent'), finish_step(1, 'charge', 'not_sent', max_tries => 1);
SELECT begin_step(1, 'charge', 'idempotent'), finish_step(1, 'charge', 'not_sent', max_tries => 1);
TABLE steps;
SELECT finish_step(1, 'charge', 'declined'), finish_run(1, 'declined', forget => true) <> '' AS finished, replay('repeated');
DELETE FROM idem.key_store WHERE key = 'repeated';

-- The first outcome is final, whoever gives it.
SELECT start_run('resolved');
SELECT begin_step(1, 'charge', 'external');
SELECT idem.renew_step(scope, key, attempt, 1) FROM owner;
SELECT idem.renew_step(scope, key, attempt, 1, timeout => '1 us') FROM owner;
SELECT idem.renew_step(scope, key, attempt + 1, 1) FROM owner;
SELECT idem.resolve_step(get_reference(1), '"by webhook"');
SELECT idem.renew_step(scope, key, attempt, 1) FROM owner;
SELECT suspend_run();
TABLE run;
SELECT idem.resolve_step(upper(get_reference(1)), '"again"');
SELECT idem.resolve_step(get_reference(1), declined => 'No.');
SELECT recover_run(), finish_step(1, 'charge', 'not_sent');
SELECT finish_step(1, 'charge', 'declined');
SELECT begin_step(2, 'capture', 'external'), idem.resolve_step(get_reference(2), declined => 'Expired.');
SELECT begin_step(2, 'capture', 'external');
SELECT idem.resolve_step(reference, '1') FROM unnest(ARRAY['', 'ch_1', gen_random_uuid()::text, get_reference(1) || '0']) reference;
SELECT idem.resolve_step(get_reference(1));
SELECT idem.resolve_step(get_reference(1), '1', 'No.');

-- Only a worker of this workflow, in this schema, takes a run over.
UPDATE idem.key_store SET lease_until = '2000-01-01' WHERE key = 'resolved';
CREATE SCHEMA tenant;
SET search_path = tenant;
SELECT count(*) AS other_schema FROM idem.recover_workflow('pay');
SELECT attempt FROM public.owner \gset
SELECT outcome FROM idem.begin_step('workflow:pay', 'resolved', :attempt, 3, 'book');
RESET search_path;
SELECT count(*) AS other_workflow FROM idem.recover_workflow('refund', one_call => true);
SELECT count(*) AS plain_recover FROM idem.recover(scope_prefix => '');
SELECT count(*) AS plain_recover FROM idem.recover('workflow:pay', 'resolved');

-- redact() waits for the run to end.  So does abandon(), unless it is told to forget.
SELECT * FROM idem.redact('workflow:pay', 'resolved');
SELECT idem.abandon(scope, key, attempt) FROM owner;
SELECT recover_run();
SELECT finish_run(2);
SELECT * FROM idem.redact('workflow:pay', 'resolved');
TABLE steps;
SELECT input, error FROM idem.workflow_runs WHERE key = 'resolved';

-- redact() cannot find the steps of a run whose key was freed, so they retain no result or error.
SELECT start_run('freed');
SELECT finish_step(1, 'prepare', 'done', '"ann@example.com"'), begin_step(2, 'call', 'external');
SELECT finish_step(2, 'call', 'not_sent', max_tries => 1), finish_run(2, 'not_sent', forget => true) <> '' AS finished;
SELECT name, state, result, error FROM idem.step_store WHERE key = 'freed' ORDER BY reference;

-- Nothing acts on the outcome of a call after an operator has ended its run, so the webhook is told.
SELECT start_run('completed'), begin_step(1, 'charge', 'external');
SELECT get_reference(1) AS ended_reference \gset
SELECT idem.complete(scope, key, 'paid by hand', attempt => attempt) FROM owner;
SELECT idem.resolve_step(:'ended_reference', '1'), idem.resolve_step(:'ended_reference', declined => 'No.');
TABLE steps;
SELECT start_run('abandoned'), begin_step(1, 'charge', 'idempotent'), finish_step(1, 'charge', 'not_sent');
SELECT get_reference(1) AS ended_reference \gset
SELECT idem.abandon(scope, key, attempt, forget => true) FROM owner;
SELECT idem.resolve_step(:'ended_reference', '1');

-- Such a call has no side effect, so its statement may discard the row.
SELECT idem.resolve_step(reference, '1') FROM unnest(ARRAY[:'ended_reference', 'ch_1']) reference OFFSET 2;

-- A renewal does not shorten the lease that checkpoint() gave a slow call.
SELECT start_run('extended');
SELECT begin_step(1, 'call', 'external');
SELECT idem.checkpoint(scope, key, attempt, 'slow', lease => '1 hour'), idem.renew_step(scope, key, attempt, 1) FROM owner;
TABLE run;

-- A call starts with a whole lease, and its step is flushed whatever synchronous_commit says.
SELECT start_run('flushed');
UPDATE idem.key_store SET lease_until = '2000-01-01' WHERE key = 'flushed';
SET synchronous_commit = off;
SELECT begin_step(1, 'charge', 'external'), pg_current_wal_insert_lsn() AS step_lsn \gset
SELECT pg_current_wal_flush_lsn() >= :'step_lsn' AS is_flushed;
SELECT idem.renew_step(scope, key, attempt, 1), pg_current_wal_insert_lsn() AS renewal_lsn FROM owner \gset
SELECT pg_current_wal_flush_lsn() >= :'renewal_lsn' AS is_flushed;
RESET synchronous_commit;
TABLE run;

-- The owner's lease also covers its backoff.
UPDATE idem.key_store SET lease_until = '2000-01-01' WHERE key = 'flushed';
SELECT finish_step(1, 'charge', 'not_sent');
TABLE run;

-- A reference is unknown once its run has expired, also before cleanup.
SELECT get_reference(1) AS expired_reference \gset
UPDATE idem.key_store SET ttl = 1 WHERE key = 'flushed';
SELECT finish_step(1, 'charge', 'done'), finish_run(1);
SELECT idem.resolve_step(:'expired_reference', declined => 'No.');

-- A key in doubt from claim_http() becomes a run of the one-call shorthand.
SELECT outcome FROM idem.claim_http('pay ann', 'POST', '/', 'old', '', lease => '1 us', state => '{"amount": 5}');
SELECT count(*) AS without_one_call FROM idem.recover_workflow('pay');
DELETE FROM owner;
INSERT INTO owner SELECT scope, key, attempt FROM idem.recover_workflow('pay', one_call => true);
SELECT begin_step(1, 'prepare'), begin_step(2, 'call', 'external'), finish_step(2, 'call', 'done'), finish_run(2);
SELECT outcome, status, scope FROM idem.start_workflow_http('pay', 'ann', 'POST', '/', 'old', '');
SELECT outcome, status FROM idem.start_workflow_http('pay', 'ann', 'POST', '/', NULL, '');

-- An external step cannot begin in a transaction block, where a rollback would erase it.
SELECT start_run('checked');
BEGIN;
SELECT begin_step(1, 'charge', 'external');
ROLLBACK;

-- A run with no input has its first result as its key's state.
DELETE FROM owner;
INSERT INTO owner SELECT scope, key, attempt FROM idem.start_workflow('pay', 'no input');
SELECT finish_step(1, 'prepare', 'done', '{"amount": 5}');
SELECT state FROM idem.keys WHERE key = 'no input';
SELECT finish_run(1);
SELECT start_run('limits');

-- Limits and bad arguments.
SELECT begin_step(10001, 'too far');
SELECT begin_step(0, 'too early');
SELECT begin_step(1, 'x', 'other');
SELECT finish_step(1, 'x', 'other');
SELECT finish_step(1, 'x', 'done', to_json(repeat('x', 16 * 1024 * 1024)));
SELECT finished.status FROM owner, idem.finish_workflow(scope, key, attempt, 0, status => 402) finished;
SELECT finished.status FROM owner, idem.finish_workflow(scope, key, attempt, 0, status => 204) finished;
SELECT outcome FROM idem.start_workflow('two words', 'k');
SELECT outcome FROM idem.start_workflow('request', 'k');
SELECT outcome FROM idem.start_workflow('pay', 'k', caller => repeat('x', 250));
SELECT scope FROM idem.start_workflow('pay', 'paid', caller => 'ann');
SELECT status FROM owner, idem.suspend_workflow(scope, key, attempt, repeat('é', 5000));
SELECT octet_length(error) FROM run;

-- Cleanup deletes a run together with its steps.
SELECT idem.reset() FROM set_config('idem.testing', 'on', false);
DELETE FROM owner;
INSERT INTO owner SELECT scope, key, attempt FROM idem.start_workflow('pay', 'brief', ttl => '1 us');
SELECT finish_step(1, 'only', 'done'), finish_run(1);
SELECT idem.purge(), (SELECT count(*) FROM idem.workflow_steps);

--
-- trace() and redact()
--
\set VERBOSITY terse
SELECT idem.open_account('b', 'bank', 'EUR', NULL), idem.open_account('b', 'ann', 'EUR'), idem.open_account('b', 'bob', 'EUR');

-- One request passes through every feature.  Another key is not shown, and nor is any body.
SELECT attempt FROM idem.claim('top-up', 'X', 'r', lease => '1 us', state => '"secret"') \gset
SELECT idem.checkpoint('top-up', 'X', :attempt, 'charged');
SELECT feature, scope, event, detail FROM idem.trace('X');
SELECT attempt FROM idem.recover('top-up') \gset
BEGIN;
SELECT outcome FROM idem.transfer('b', 'X', 'bank', 'ann', 50, '{"card": "secret"}');
SELECT outcome FROM idem.enqueue('mail', 'X', '"secret"', lane => 'ann');
SELECT idem.complete('top-up', 'X', 'secret', 201, '{"Location": "secret"}', :attempt);
SELECT idem.once('hook', 'X'), idem.once('hook', 'Y');
COMMIT;
SELECT idem.ack('mail', key, attempt, '"secret"') FROM idem.dequeue('mail');
SELECT outcome FROM idem.run('plain', 'X', $$SELECT 'secret'$$);
SELECT feature, scope, event, detail, at BETWEEN now() - interval '1 hour' AND now() AS dated FROM idem.trace('X');
SELECT count(*) FROM idem.trace('unknown');

-- A finished leased key keeps its past, until the key is used again.
SELECT tries, step, state, claimed_at < now() AS claimed FROM idem.keys WHERE scope = 'top-up';
BEGIN;
UPDATE idem.key_store SET keep_until = now() WHERE scope = 'top-up';
SELECT outcome FROM idem.run('top-up', 'X', 'SELECT 1');
SELECT tries, step, state, claimed_at FROM idem.keys WHERE scope = 'top-up';
ROLLBACK;

-- How many rows of idem's tables have the word in them.
CREATE FUNCTION secrets() RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    total bigint := 0;
    t regclass;
BEGIN
    FOR t IN SELECT tbl FROM idem._tables LOOP
        EXECUTE format('SELECT $1 + count(*) FROM %s t WHERE t::text ~ %L', t, 'secret|736563726574') INTO total USING total;
    END LOOP;
    RETURN total;
END $$;

BEGIN;
SELECT idem.complete_http(scope, key, 201, '{"Location": "secret"}', 'secret') FROM idem.claim_http('ann', 'POST', '/', 'k', '');
COMMIT;
SELECT scope AS http_scope FROM idem.keys WHERE key = 'k' \gset
SELECT outcome FROM idem.post('b', 'split', '[{"from": "bank", "to": "ann", "amount": 1}, {"from": "bank", "to": "bob", "amount": 1}]', '"secret"');
SELECT idem.issue_token('login', 'ann', payload => '"secret"') AS token \gset
SELECT outcome FROM idem.enqueue('mail', 'unsent', '"secret"', lane => 'ann');
SELECT attempt FROM idem.claim('top-up', 'open', 'r', lease => '1 hour', state => '"secret"') \gset
SELECT secrets();

-- Only what is named goes, and nothing that unfinished work needs.
SELECT * FROM idem.redact('top-up', 'other key');
SELECT * FROM idem.redact('mail', lane => 'bob');
SELECT * FROM idem.redact('top-up');
SELECT * FROM idem.redact('plain', 'X');
SELECT * FROM idem.redact(:'http_scope');
SELECT * FROM idem.redact('mail', lane => 'ann');
SELECT * FROM idem.redact('login', 'ann');
SELECT * FROM idem.redact('b', account => 'bob');
SELECT * FROM idem.redact('b', 'X');
SELECT secrets();

SELECT payload, idem.ack('mail', key, attempt) FROM idem.dequeue('mail');
SELECT payload FROM idem.consume_token('login', :'token');
SELECT idem.complete('top-up', 'open', 'ok', attempt => :attempt);
SELECT scope, r.* FROM unnest('{top-up, mail, login, b}'::text[]) AS scope, idem.redact(scope) r;
SELECT secrets();

-- Every key still stops its duplicate, and no amount has changed.
SELECT outcome, status, response FROM idem.claim('top-up', 'X', 'r', lease => '1 s');
SELECT outcome FROM idem.claim('top-up', 'X', 'another request', lease => '1 s');
SELECT outcome, status, body FROM idem.claim_http('ann', 'POST', '/', 'k', '');
SELECT outcome FROM idem.enqueue('mail', 'X', '"secret"', lane => 'ann');
SELECT outcome, to_balance FROM idem.transfer('b', 'X', 'bank', 'ann', 50, '{"card": "secret"}');
SELECT outcome FROM idem.transfer('b', 'X', 'bank', 'ann', 51, '{"card": "secret"}');
SELECT account, balance FROM idem.balances ORDER BY 1;
SELECT * FROM idem.verify();

SELECT idem.redact(NULL);
SELECT idem.redact('b', '');
SELECT idem.redact('b', 'X', account => 'ann');

-- Another subject's spent token keeps its payload.
SELECT t.outcome FROM unnest('{ann, bob}'::text[]) AS name,
     idem.consume_token('invite', idem.issue_token('invite', name, payload => to_jsonb(name))) t;
SELECT * FROM idem.redact('invite', 'ann');
SELECT subject, payload FROM idem.token_store WHERE purpose = 'invite' ORDER BY subject;

-- trace() connects a request to the transfers of its transaction, under their own keys.
BEGIN;
SELECT outcome FROM idem.transfer('b', 'before the claim', 'bank', 'ann', 1);
SELECT outcome FROM idem.claim('user:1', 'request', 'r');
SELECT outcome FROM idem.transfer('b', 'order:1', 'bank', 'ann', 2);
SELECT outcome FROM idem.enqueue('mail', 'receipt:1', '1');
SAVEPOINT s;
SELECT outcome FROM idem.transfer('b', 'rolled back', 'bank', 'ann', 3);
ROLLBACK TO s;
SELECT idem.complete('user:1', 'request', 'ok');
COMMIT;
SELECT outcome FROM idem.transfer('b', 'rolled back', 'bank', 'bob', 4);
SELECT outcome FROM idem.run('user:2', 'request', $$SELECT outcome FROM idem.transfer('b', 'order:2', 'bank', 'bob', 2)$$);
SELECT feature, scope, event, detail FROM idem.trace('request') ORDER BY 1, 2, 3, 4;

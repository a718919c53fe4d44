-- An order of calls that could deadlock is rejected, with no concurrent transaction.
SELECT no_plan();

SELECT count(idem.open_account(book, name, 'EUR', NULL, busy => name = 'fees'))
FROM unnest('{b, other}'::text[]) AS book, unnest('{ann, bob, fees}'::text[]) AS name;
SELECT count(*) FROM idem.hold('b', 'held', 'ann', 'bob', 1, NULL);

CREATE TABLE calls (name, call) AS VALUES
    ('close', $$close_period('b', '2020-01-01')$$),
    ('alter busy', $$alter_account('b', 'KEY', 'fees', '{"min_balance": -5}')$$),
    ('make busy', $$alter_account('b', 'KEY', 'bob', '{"busy": true}')$$),
    ('lock', $$lock_accounts('b', '{ann, bob}')$$),
    ('alter', $$alter_account('b', 'KEY', 'ann', '{"max_balance": 5, "busy": false}')$$),
    ('transfer', $$transfer('b', 'KEY', 'ann', 'fees', 1)$$),
    ('other book', $$transfer('other', 'KEY', 'ann', 'bob', 1)$$),
    ('hold', $$hold('b', 'KEY', 'ann', 'bob', 1, NULL)$$),
    ('release', $$release_hold('b', 'held')$$),
    ('open', $$open_account('b', 'KEY', 'EUR')$$);

-- Makes the named calls in order, rolls them back, and returns 'ok' or a SQLSTATE.
CREATE FUNCTION run_calls(VARIADIC names text[]) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. cardinality(names) LOOP
        EXECUTE (SELECT 'SELECT idem.' || replace(call, 'KEY', 'k' || i)
                 FROM calls WHERE name = names[i]);
    END LOOP;
    RAISE SQLSTATE 'ZZZZZ';
EXCEPTION
    WHEN SQLSTATE 'ZZZZZ' THEN RETURN 'ok';
    WHEN OTHERS THEN RETURN SQLSTATE;
END $$;

SELECT is(run_calls(a.name, b.name),
          CASE WHEN a.name IN ('close', 'alter busy', 'make busy', 'open') THEN 'ok'
               WHEN b.name IN ('close', 'alter busy', 'make busy') THEN '25000'
               WHEN b.name = 'lock' AND a.name <> 'lock' THEN '25000'
               ELSE 'ok' END,
          a.name || ', then ' || b.name)
FROM calls a, calls b;

SELECT is(run_calls('lock', 'transfer', 'lock'), 'ok', 'lock_accounts can be repeated');
SELECT is(run_calls('close', 'transfer', 'close'), '25000', 'a close does not exempt the next');
SELECT is(run_calls('alter busy', 'transfer', 'close', 'lock', 'alter busy'), 'ok',
          'the exclusive book lock allows any order');

-- A released savepoint keeps its locks, and an inner rollback does not free the outer ones.
BEGIN;
SAVEPOINT s;
SELECT count(*) FROM idem.transfer('b', 'k', 'ann', 'bob', 1);
RELEASE s;
SELECT is(run_calls('transfer'), 'ok', 'a subtransaction is rolled back');
SELECT is(run_calls('close'), '25000', 'the accounts of a released savepoint still count');
SET LOCAL idem.testing = on;
SELECT is(run_calls('close'), 'ok', 'idem.testing allows any order');
COMMIT;
SELECT is(run_calls('close'), 'ok', 'the next transaction starts afresh');

-- A transaction that retains the book lock sees its own close, and the rollback of it.
BEGIN;
SELECT idem.alter_account('b', 'exclusive', 'fees', '{"min_balance": -5}');
SELECT is(outcome, 'new') FROM idem.transfer('b', 'before', 'ann', 'bob', 1, effective_at => '2019-01-01');
INSERT INTO calls VALUES ('backdate', $$transfer('b', 'KEY', 'ann', 'bob', 1, effective_at => '2019-01-01')$$);
SELECT is(run_calls('backdate', 'close', 'backdate'), '23I11', 'a close applies to its own transaction');
SELECT is(run_calls('backdate'), 'ok', 'a close that was rolled back does not');
COMMIT;

SELECT * FROM finish();

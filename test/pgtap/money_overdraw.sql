-- overdraw requires EXECUTE on every function of money that writes, and transfer_all accepts it.
BEGIN;
SELECT no_plan();

SELECT count(idem.open_account('b', name, 'EUR')) FROM unnest('{ann, bob}'::text[]) AS name;
SELECT count(*) FROM idem.transfer('b', 'order', 'ann', 'bob', 10, overdraw => true);
CREATE ROLE regress_teller;
SELECT idem.grant_access('regress_teller', '{money}');

-- Returns the outcome or SQLSTATE of a call by regress_teller without one grant, and rolls back.
CREATE FUNCTION run_without_grant(revoked text, call text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('REVOKE EXECUTE ON FUNCTION idem.%I FROM regress_teller', revoked);
    SET LOCAL ROLE regress_teller;
    EXECUTE 'SELECT outcome FROM idem.' || call INTO result;
    RAISE SQLSTATE 'ZZZZZ';
EXCEPTION
    WHEN SQLSTATE 'ZZZZZ' THEN RETURN result;
    WHEN OTHERS THEN RETURN SQLSTATE;
END $$;

CREATE TABLE calls (call) AS VALUES
    ($$transfer('b', 'k', 'bob', 'ann', 1, overdraw => %s)$$),
    ($$transfer_all('b', '{k}', '{bob}', '{ann}', '{1}', overdraw => %s)$$),
    ($$post('b', 'k', '[{"from": "bob", "to": "ann", "amount": 1}]', overdraw => %s)$$),
    ($$refund('b', 'k', 'order', overdraw => %s)$$);

SELECT is(run_without_grant(revoked, format(call, 'true')), '42501', call || ' needs ' || revoked)
FROM calls, unnest('{open_account, alter_account, transfer, transfer_all, sweep, post, hold,
                     adjust_hold, capture, release_hold, refund, close_period}'::text[]) AS revoked;
SELECT is(run_without_grant('alter_account', format(call, 'false')), 'new',
          call || ' without overdraw needs no other grant')
FROM calls;

-- A role restored from a dump of 2.0 lacks every newer function.
SELECT is(run_without_grant(proname, format(call, 'true')), 'new', call || ' without ' || proname)
FROM calls, pg_proc
WHERE pronamespace = 'idem'::regnamespace
  AND ARRAY[proname] <@ (SELECT names FROM idem._features WHERE feature = 'money')
  AND proname <> ALL ('{open_account, alter_account, transfer, transfer_all, sweep, post, hold,
                        adjust_hold, capture, release_hold, refund, close_period}');

SELECT is(string_agg(outcome, ' '), 'new new', 'a batch imports negative balances')
FROM idem.transfer_all('b', '{i1, i2}', '{ann, ann}', '{bob, bob}', '{5, 6}', overdraw => true);
SELECT results_eq($$SELECT balance, overdraw FROM idem.entries WHERE key = 'i2' AND amount < 0$$,
                  $$VALUES (-21::bigint, true)$$);
SELECT is(outcome, 'mismatch', 'overdraw is part of each transfer of a batch')
FROM idem.transfer_all('b', '{i1}', '{ann}', '{bob}', '{5}');
SELECT is(outcome, 'replay', 'a single transfer replays one of a batch')
FROM idem.transfer('b', 'i1', 'ann', 'bob', 5, overdraw => true);
SELECT throws_ok($$SELECT idem.transfer_all('b', '{}', '{}', '{}', '{}', overdraw => NULL)$$,
                 '22004');
SELECT is_empty('SELECT * FROM idem.verify()');

SELECT * FROM finish();
ROLLBACK;

-- Money: terms, sweeps, split refunds, holds in parts, dates, busy accounts and batches.
BEGIN;
SET LOCAL idem.testing = on;  -- allows calls in any order; money_order.sql tests the rule
SELECT no_plan();

SELECT count(idem.open_account('b', name, 'EUR', floor, ceiling, busy => busy))
FROM (VALUES ('bank', NULL, NULL, false), ('a', 0, NULL, false), ('b', 0, NULL, false), ('card', -100, NULL, false),
             ('wallet', 0, 100, false), ('mint', NULL, NULL, true), ('fees', 0, NULL, true)) AS v (name, floor, ceiling, busy);
SELECT idem.open_account('b', 'noted', 'EUR', metadata => '{"owner": 1}');
SELECT count(*) FROM idem.transfer('b', 't', 'bank', 'a', 1000);
SELECT count(*) FROM idem.post('b', 'p', '[{"from": "a", "to": "b", "amount": 100}, {"from": "b", "to": "fees", "amount": 10}]');
SELECT count(*) FROM idem.hold('b', 'h', 'a', 'b', 100, '1 day');
SELECT count(*) FROM idem.adjust_hold('b', 'j', 'h', 120, '2 days');
SELECT count(*) FROM idem.capture('b', 'c', 'h', 20, final => false);
SELECT count(*) FROM idem.refund('b', 'r', 'p', amounts => '{40, 4}');
SELECT count(*) FROM idem.sweep('b', 's', 'a', 'b', 5);
SELECT idem.alter_account('b', 'alter', 'noted', '{"min_balance": -5, "metadata": {"owner": 2}}');

CREATE FUNCTION balance(name text) RETURNS bigint RETURN (SELECT balance FROM idem.balances WHERE book = 'b' AND account = name);

SELECT throws_ok('SELECT idem.' || call, code, NULL, call)
FROM (VALUES
    ($$open_account('b', 'x', 'EUR', 1, 0)$$, '22023'),
    ($$open_account('b', 'x', 'EUR', busy => NULL)$$, '22004'),
    ($$open_account('b', 'wallet', 'EUR')$$, '23I07'),
    ($$open_account('b', 'fees', 'EUR')$$, '23I07'),
    ($$open_account('b', 'a', 'EUR', metadata => '1')$$, '23I07'),
    ($$open_account('b', 'noted', 'EUR', -6)$$, '23I07'),
    ($$alter_account('b', 'k', 'a', NULL)$$, '22004'),
    ($$alter_account('b', 'k', 'a', '{}')$$, '22023'),
    ($$alter_account('b', 'k', 'a', '["state"]')$$, '22023'),
    ($$alter_account('b', 'k', 'a', '{"currency": "USD"}')$$, '22023'),
    ($$alter_account('b', 'k', 'a', '{"state": "gone"}')$$, '22023'),
    ($$alter_account('b', 'k', 'a', '{"state": null}')$$, '22023'),
    ($$alter_account('b', 'k', 'a', '{"busy": 1}')$$, '22023'),
    ($$alter_account('b', 'k', 'a', '{"min_balance": 1.5}')$$, '22023'),
    ($$alter_account('b', 'k', 'a', '{"max_balance": "1"}')$$, '22023'),
    ($$alter_account('b', 'k', 'a', '{"max_balance": -1}')$$, '22023'),
    ($$alter_account('b', 'k', 'a', '{"max_balance": 1e19}')$$, '22003'),
    ($$alter_account('b', 'k', 'a', '{"state": "closed"}')$$, '23I11'),
    ($$alter_account('b', 'k', 'fees', '{"state": "closed"}')$$, '23I11'),
    ($$alter_account('b', 'k', 'nobody', '{"busy": true}')$$, '23I11'),
    ($$transfer('b', 'k', 'bank', 'wallet', 101, must_succeed => false)$$, '23I11'),
    ($$transfer('b', 'k', 'bank', 'wallet', 101, overdraw => true)$$, '23I11'),
    ($$transfer('b', 'k', 'bank', 'a', 1, overdraw => NULL)$$, '22004'),
    ($$transfer('b', 'k', 'bank', 'a', 1, effective_at => 'infinity')$$, '22023'),
    ($$sweep('b', 'k', 'a', 'a')$$, '22023'),
    ($$sweep('b', 'k', 'a', 'b', 0)$$, '22023'),
    ($$sweep('b', 'k', 'a', 'nobody')$$, '23I11'),
    ($$post('b', 'k', '[{"from": "a", "to": "nobody", "amount": 0}]')$$, '23I11'),
    ($$refund('b', 'k', 'p', amounts => '{61, 0}')$$, '23I11'),
    ($$refund('b', 'k', 'p', amounts => '{0, 7}')$$, '23I11'),
    ($$refund('b', 'k', 'p', amounts => '{1}')$$, '23I11'),
    ($$refund('b', 'k', 'p', amounts => '{0, 0}')$$, '22023'),
    ($$refund('b', 'k', 'p', amounts => '{}')$$, '22023'),
    ($$refund('b', 'k', 'p', amounts => '{2, -1}')$$, '22023'),
    ($$refund('b', 'k', 'p', amounts => '{1, NULL}')$$, '22004'),
    ($$refund('b', 'k', 't', 1, amounts => '{1}')$$, '22023'),
    ($$refund('b', 'k', 'p', amounts => array_fill(1, '{1001}'))$$, '54000'),
    ($$refund('b', 'k', 'j')$$, '23I11'),
    ($$refund('b', 'k', 'alter')$$, '23I11'),
    ($$capture('b', 'k', 'h', 101)$$, '23I11'),
    ($$capture('b', 'k', 'h', final => NULL)$$, '22004'),
    ($$adjust_hold('b', 'k', 'h', 0)$$, '22023'),
    ($$adjust_hold('b', 'k', 'h', 1, '0')$$, '22023'),
    ($$adjust_hold('b', 'k', 'j', 1)$$, '23I11'),
    ($$adjust_hold('b', 'k', 'h', 1000)$$, '23I10'),
    ($$allocate(NULL, '{1}')$$, '22004'),
    ($$allocate(1, '{1, NULL}')$$, '22004'),
    ($$allocate(-1, '{1}')$$, '22023'),
    ($$allocate(1, '{}')$$, '22023'),
    ($$allocate(1, '{0, 0}')$$, '22023'),
    ($$allocate(1, '{2, -1}')$$, '22023'),
    ($$allocate(1, '{1, NaN}')$$, '22023'),
    ($$allocate(1, '{1e-101}')$$, '22023'),
    ($$allocate(1, array_fill(1, '{100001}'))$$, '54000'),
    ($$balance_at('b', 'a', NULL)$$, '22004'),
    ($$balance_at('b', '', now())$$, '22023'),
    ($$balance_at('b', 'nobody', now())$$, '23I11'),
    ($$close_period('b', NULL)$$, '22004'),
    ($$close_period('b', '-infinity')$$, '22023'),
    ($$close_period('b', now() + '1 day')$$, '22023'),
    ($$close_period('nothing', '2020-01-01')$$, '23I11'),
    ($$transfer_all('b', '{k}', '{a}', '{b}', '{1, 2}')$$, '22023'),
    ($$transfer_all('b', '{k}', '{a}', '{b}', '{0}')$$, '22023'),
    ($$transfer_all('b', '{k}', '{a}', '{a}', '{1}')$$, '22023'),
    ($$transfer_all('b', '{NULL}', '{a}', '{b}', '{1}')$$, '22004'),
    ($$transfer_all('b', '{k}', NULL, '{b}', '{1}')$$, '22004'),
    ($$transfer_all('b', array_fill('k'::text, '{10001}'), '{a}', '{b}', '{1}')$$, '54000')
) AS v (call, code);

SELECT throws_like('SELECT idem.' || call, 'key_mismatch: ' || argument || ' differs%', call)
FROM (VALUES
    ($$transfer('b', 't', 'bank', 'a', 1000, overdraw => true)$$, 'overdraw'),
    ($$transfer('b', 't', 'bank', 'a', 1000, effective_at => now())$$, 'effective_at'),
    ($$transfer('b', 'alter', 'bank', 'a', 1000)$$, 'function'),
    ($$sweep('b', 's', 'a', 'b')$$, 'max_amount'),
    ($$sweep('b', 's', 'a', 'fees', 5)$$, 'to_account'),
    ($$capture('b', 'c', 'h', 20)$$, 'final'),
    ($$adjust_hold('b', 'j', 'h', 121, '2 days')$$, 'amount'),
    ($$adjust_hold('b', 'j', 'h', 120)$$, 'ttl'),
    ($$refund('b', 'r', 'p', amounts => '{4, 40}')$$, 'amounts'),
    ($$refund('b', 'r', 'p')$$, 'amounts'),
    ($$alter_account('b', 'alter', 'a', '{"min_balance": -5, "metadata": {"owner": 2}}')$$, 'account'),
    ($$alter_account('b', 'alter', 'noted', '{"min_balance": -6, "metadata": {"owner": 2}}')$$, 'changes'),
    ($$alter_account('b', 'alter', 'noted', '{"min_balance": -5}')$$, 'changes')
) AS v (call, argument);

-- Terms
SELECT ok(idem.alter_account('b', 'again', 'noted', '{"min_balance": null, "metadata": null}'), 'null takes a term away');
SELECT is(idem.alter_account('b', 'alter', 'noted', '{"metadata": {"owner": 2}, "min_balance": -5.0}'), false, 'a repeat is false');
SELECT is((SELECT (min_balance, metadata)::text FROM idem.balances WHERE account = 'noted'), '(,)', 'and undoes no later change');
SELECT is(ARRAY[idem.open_account('b', 'noted', 'EUR', metadata => '{"owner": 1}'), idem.open_account('b', 'noted', 'EUR', NULL)],
          '{f,f}', 'open_account may be repeated with the first terms or the present ones');
SELECT results_eq($$SELECT key COLLATE "default", changes, previous->'min_balance', changed_by = current_user
                    FROM idem.account_changes ORDER BY changed_at$$,
                  $$VALUES ('alter', '{"min_balance": -5, "metadata": {"owner": 2}}'::jsonb, '0'::jsonb, true),
                           ('again', '{"min_balance": null, "metadata": null}', '-5', true)$$, 'the changes are listed');

SELECT idem.alter_account('b', 'freeze', 'card', '{"state": "frozen"}');
SELECT is((idem.transfer('b', 'chargeback', 'card', 'bank', 300, overdraw => true)).from_balance, -300::bigint,
          'overdraw passes a floor and a freeze');
SELECT is(ARRAY(SELECT DISTINCT key FROM idem.entries WHERE overdraw), '{chargeback}', 'and its entries show it');
SELECT is((idem.transfer('b', 'repay', 'bank', 'card', 1)).to_balance, -299::bigint, 'a balance can move towards its floor');

-- Redacted metadata no longer tells calls apart.
SELECT count(*) FROM idem.transfer('b', 'private', 'bank', 'b', 1, '{"name": "Ann"}');
SELECT idem.open_account('b', 'ann', 'EUR', metadata => '{"name": "Ann"}');
UPDATE idem.posting_store SET metadata = '{"redacted": true}' WHERE key IN ('private', 'alter');
UPDATE idem.account_store SET metadata = '{"redacted": true}' WHERE account = 'ann';
SELECT is((idem.transfer('b', 'private', 'bank', 'b', 1, '{"name": "Ann"}')).outcome, 'replay', 'a redacted transfer replays');
SELECT throws_ok($$SELECT idem.transfer('b', 'private', 'bank', 'b', 2)$$, '23I07', NULL, 'but not with another amount');
SELECT is(ARRAY[idem.open_account('b', 'ann', 'EUR', metadata => '{"name": "Ann"}'),
                idem.alter_account('b', 'alter', 'noted', '{"min_balance": -5, "metadata": {"owner": 2}}')],
          '{f,f}', 'so do a redacted account and change');
SELECT throws_ok($$SELECT idem.alter_account('b', 'alter', 'noted', '{"min_balance": -5}')$$, '23I07', NULL,
                 'but not a change that leaves the metadata out');

-- Sweeps
SELECT is((idem.sweep('b', 'nothing', 'ann', 'b')).amount, 0::bigint, 'a sweep may move nothing');
SELECT count(*) FROM idem.transfer('b', 'later', 'bank', 'ann', 7);
SELECT is((SELECT (outcome, amount)::text FROM idem.sweep('b', 'nothing', 'ann', 'b')), '(replay,0)', 'and then its repeat does too');
SELECT idem.alter_account('b', 'credit line', 'ann', '{"min_balance": -50}');
SELECT is((idem.sweep('b', 'own money', 'ann', 'b')).amount, 7::bigint, 'a sweep does not draw on credit');

-- Holds
SELECT is((SELECT (amount, remaining, state)::text FROM idem.holds WHERE key = 'h'), '(100,100,open)', 'a hold stays open after a part');
SELECT count(*) FROM idem.adjust_hold('b', 'j2', 'h', 50, '3 days');
SELECT is(ARRAY[round(extract(epoch FROM (idem.hold('b', 'h', 'a', 'b', 100, '1 day')).expires_at - now()) / 86400),
                round(extract(epoch FROM (idem.adjust_hold('b', 'j', 'h', 120, '2 days')).expires_at - now()) / 86400),
                round(extract(epoch FROM (idem.adjust_hold('b', 'j3', 'h', 50)).expires_at - now()) / 86400)],
          '{1,2,3}', 'each replay gives its own expiry, and no ttl leaves it alone');
SELECT count(*) FROM idem.capture('b', 'c2', 'h', final => false);
SELECT is((SELECT (remaining, state)::text FROM idem.holds WHERE key = 'h'), '(0,captured)', 'it ends when nothing is left');

-- Moving every stored time is the same as moving the clock the other way.
CREATE PROCEDURE move_clock(step interval) LANGUAGE sql AS $$
    UPDATE idem.account_store SET next_expiry = next_expiry - step, changed_at = changed_at - step;
    UPDATE idem.stripe_store SET changed_at = changed_at - step;
    UPDATE idem.posting_store SET posted_at = posted_at - step;
    UPDATE idem.account_change_store SET changed_at = changed_at - step;
    UPDATE idem.hold_store SET expires_at = expires_at - step;
$$;
SELECT count(*) FROM idem.hold('b', 'awaited', 'a', 'wallet', 80, '1 hour');
SELECT is((idem.sweep('b', 'what fits', 'b', 'wallet')).amount, 20::bigint, 'a ceiling counts the holds for it');
CALL move_clock('2 hours');
SELECT is((idem.transfer('b', 'its room', 'bank', 'wallet', 80)).to_balance, 100::bigint, 'but not once they have expired');
CALL move_clock('-2 hours');
SELECT throws_ok($$SELECT idem.capture('b', 'k', 'awaited')$$, '23I11', NULL, 'even if the clock then steps back');
SELECT idem.release_hold('b', 'awaited');

-- Allocation
SELECT is(idem.allocate(amount, weights::numeric[]), shares::bigint[], format('allocate(%s, %s)', amount, weights))
FROM (VALUES (100, '{1, 1, 1}', '{34, 33, 33}'), (5, '{3, 7}', '{2, 3}'), (5, '{7, 3}', '{4, 1}'), (0, '{1, 2}', '{0, 0}'),
             (1, '{0, 1, 1}', '{0, 1, 0}'), (10, '{0.1, 0.25, 0.65}', '{1, 3, 6}'),
             (1, '{1, 1.000000000000000000000000000001}', '{0, 1}'),
             (9223372036854775807, '{1, 1}', '{4611686018427387904, 4611686018427387903}')) AS v (amount, weights, shares);

-- Dates
SELECT count(*) FROM idem.transfer('b', 'january', 'mint', 'ann', 5, effective_at => '2020-01-31');
SELECT count(*) FROM idem.transfer('b', 'february', 'mint', 'ann', 6, effective_at => '2020-02-01');
SELECT is(ARRAY[idem.close_period('b', '2020-02-01'), idem.close_period('b', '2020-02-01'), idem.close_period('b', '2020-01-01')],
          '{t,f,f}', 'a period is closed once');
SELECT is(ARRAY[idem.balance_at('b', 'ann', '2020-01-31'), idem.balance_at('b', 'ann', '2020-02-01'),
                idem.balance_at('b', 'mint', '2020-02-02')], '{0,5,-11}', 'balance_at counts what is before its time');
SELECT is((idem.transfer('b', 'january', 'mint', 'ann', 5, effective_at => '2020-01-31')).outcome, 'replay', 'a repeat still replays');
SELECT is((idem.transfer('b', 'first day', 'mint', 'ann', 1, effective_at => '2020-02-01')).outcome, 'new', 'the next period is open');

-- Busy accounts
SELECT is((idem.transfer('b', 'most', 'mint', 'noted', 9223372036854775000)).outcome, 'new', 'a busy account has the whole range');
SELECT throws_ok($$SELECT idem.transfer('b', 'k', 'mint', 'bank', 1000)$$, '22003', NULL, 'and no more');
SELECT is(balance('mint'), -9223372036854775012, 'and can still be read');
SELECT count(*) FROM idem.refund('b', 'most back', 'most');
SELECT count(idem.open_account('b', name, 'EUR', NULL, busy => true)) FROM unnest('{big, huge, vast}'::text[]) AS name;
SELECT count(*) FROM idem.transfer('b', 'head start', 'huge', 'big', 4e18::bigint);
SELECT is(ARRAY(SELECT outcome FROM idem.transfer_all('b', '{v1, v2, v3}', '{vast, vast, vast}', '{big, big, big}',
                                                      ARRAY[6e18, 1e18, 1]::bigint[])),
          '{transfer_refused,new,new}', 'in a batch, only the row that overflows a busy account is refused');
SELECT is(ARRAY(SELECT outcome FROM idem.transfer_all('b', '{v4, v5}', '{big, big}', '{huge, huge}', ARRAY[5e18, 5e18]::bigint[])),
          '{new,new}', 'and none if only their sum is beyond bigint');
SELECT count(idem.transfer('b', 'fee ' || n, 'mint', 'fees', 1)) FROM generate_series(1, 120) AS n;
SELECT idem.alter_account('b', 'calm', 'fees', '{"busy": false}');
SELECT is((idem.transfer('b', 'fee 121', 'mint', 'fees', 1)).to_balance, 127::bigint, 'one that is no longer busy has its running balance');
SELECT is(ARRAY(SELECT count(*) FROM idem.entries WHERE account = 'fees' GROUP BY page ORDER BY page), '{50,50,23}', 'and its pages');

-- Batches
SELECT results_eq(
    $$SELECT key, outcome, detail IS NULL FROM idem.transfer_all('b', '{t, t, x, x, x, y, z, z}', '{bank, bank, ann, ann, ann, ann, ann, ann}',
          '{a, a, b, b, b, nobody, b, b}', '{1000, 1, 60, 60, 61, 1, 3, 2}', ARRAY[NULL, NULL, '1', '1', '1', NULL, NULL, NULL]::jsonb[])$$,
    $$VALUES ('t', 'replay', true), ('t', 'mismatch', false), ('x', 'new', true), ('x', 'replay', true), ('x', 'mismatch', false),
             ('y', 'transfer_refused', false), ('z', 'insufficient_funds', false), ('z', 'new', true)$$,
    'each row of a batch has its outcome');
SELECT is_empty($$SELECT * FROM idem.transfer_all('b', '{}', '{}', '{}', '{}')$$, 'a batch may be empty');
SELECT is((SELECT count(*) FILTER (WHERE outcome = 'new')
           FROM idem.transfer_all('b', ARRAY(SELECT 'many ' || n FROM generate_series(1, 10000) AS n), array_fill('bank'::text, '{10000}'),
                                  array_fill('b'::text, '{10000}'), array_fill(1::bigint, '{10000}'))), 10000::bigint, 'or have 10,000');

-- A clock that is behind a closed period.
SELECT is_empty('SELECT * FROM idem.verify()', 'the book is sound');
UPDATE idem.book_store SET closed_until = now() + interval '1 day';
SELECT is(idem.close_period('b', now()), false, 'close_period reads the changed row');
SELECT cmp_ok((idem.transfer('b', 'undated', 'bank', 'a', 1)).posted_at, '>=', now() + interval '1 day', 'nothing is posted into a closed period');

SELECT * FROM finish();
ROLLBACK;

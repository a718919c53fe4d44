-- Money: bad input, limits, what counts as a repeat, and the clock.
BEGIN;
SET LOCAL idem.testing = on;  -- allows calls in any order; money_order.sql tests the rule
SELECT no_plan();

SELECT count(idem.open_account('b', name, 'EUR', floor))
FROM (VALUES ('bank', NULL), ('mint', NULL), ('a', 0), ('b', 0), ('c', 0), ('card', -100), ('rich', 0)) AS v (name, floor);

-- Every version of every row, so that a write of the same values shows too.
CREATE VIEW stored AS
SELECT array_agg(r ORDER BY r) AS rows
FROM (SELECT (ctid, t)::text FROM idem.account_store t UNION ALL SELECT (ctid, t)::text FROM idem.posting_store t UNION ALL
      SELECT (ctid, t)::text FROM idem.hold_store t UNION ALL SELECT (ctid, t)::text FROM idem.refund_store t) AS u (r);

-- Moving every stored time is the same as moving the clock the other way.
CREATE PROCEDURE move_clock(step interval) LANGUAGE sql AS $$
    UPDATE idem.account_store SET next_expiry = next_expiry - step, changed_at = changed_at - step;
    UPDATE idem.posting_store SET posted_at = posted_at - step;
    UPDATE idem.hold_store SET expires_at = expires_at - step;
$$;

CREATE FUNCTION funds(name text) RETURNS text
RETURN (SELECT concat_ws(' ', balance, held, available) FROM idem.balances WHERE book = 'b' AND account = name);

CREATE FUNCTION legs(count int, amount text = '1') RETURNS jsonb
RETURN (SELECT jsonb_agg(format('{"from": "bank", "to": "c", "amount": %s}', amount)::jsonb)
        FROM generate_series(1, count));

SELECT count(*) FROM idem.transfer('b', 't', 'bank', 'a', 5100, '{"x": 1.0, "y": 2}');
SELECT count(*) FROM idem.post('b', 'p', legs(2));
SELECT count(*) FROM idem.hold('b', 'h', 'a', 'b', 100, '1 day');
SELECT count(*) FROM idem.capture('b', 'c', 'h');
SELECT count(*) FROM idem.refund('b', 'r', 'c', 10);
SELECT count(*) FROM idem.transfer('b', 'max', 'mint', 'rich', 9223372036854775807);

SELECT throws_ok('SELECT idem.' || call, code, NULL, call)
FROM (VALUES
    ($$open_account(NULL, 'x', 'EUR')$$, '22004'),
    ($$open_account('b', '', 'EUR')$$, '22023'),
    ($$open_account('b', 'x', NULL)$$, '22004'),
    ($$open_account('b', repeat('x', 256), 'EUR')$$, '54000'),
    ($$open_account('b', 'a', 'EUR', 1)$$, '23I07'),
    ($$open_account('b', 'bank', 'EUR')$$, '23I07'),
    ($$transfer('b', NULL, 'bank', 'a', 1)$$, '22004'),
    ($$transfer('b', '', 'bank', 'a', 1)$$, '22023'),
    ($$transfer('b', repeat('k', 256), 'bank', 'a', 1)$$, '54000'),
    ($$transfer('b', 'k', NULL, 'a', 1)$$, '22004'),
    ($$transfer('b', 'k', 'bank', 'a', NULL)$$, '22004'),
    ($$transfer('b', 'k', 'bank', 'a', 0)$$, '22023'),
    ($$transfer('b', 'k', 'bank', 'a', -1)$$, '22023'),
    ($$transfer('b', 'k', 'bank', 'a', 1.5)$$, '42883'),
    ($$transfer('b', 'k', 'bank', 'a', 'NaN')$$, '22P02'),
    ($$transfer('b', 'k', 'bank', 'a', 1, must_succeed => NULL)$$, '22004'),
    ($$transfer('b', 'k', 'bank', 'a', 1, to_jsonb(repeat('x', 16 * 1024 * 1024)))$$, '54000'),
    ($$transfer('b', 'k', 'bank', 'A', 1, must_succeed => false)$$, '23I11'),
    ($$transfer('other', 'k', 'bank', 'a', 1)$$, '23I11'),
    ($$transfer('b', 'k', 'bank', 'rich', 1)$$, '22003'),
    ($$transfer('b', 'k', 'mint', 'a', 2)$$, '22003'),
    ($$transfer('b', 'k', 'card', 'a', 101)$$, '23I10'),
    ($$hold('b', 'k', 'mint', 'a', 2, NULL)$$, '22003'),
    ($$hold('b', 'k', 'a', 'b', 1, '0')$$, '22023'),
    ($$hold('b', 'k', 'a', 'nobody', 1, NULL)$$, '23I11'),
    ($$capture('b', 'k', NULL)$$, '22004'),
    ($$capture('b', 'k', 'h', 0)$$, '22023'),
    ($$release_hold('b', NULL)$$, '22004'),
    ($$release_hold('b', 't')$$, '23I11'),
    ($$refund('b', 'k', '')$$, '22023'),
    ($$refund('b', 'k', 't', -1)$$, '22023'),
    ($$refund('b', 'k', 'k')$$, '23I11'),
    ($$refund('b', 'k', 't')$$, '23I10'),
    ($$post('b', 'k', NULL)$$, '22004'),
    ($$post('b', 'k', '[]')$$, '22023'),
    ($$post('b', 'k', '1')$$, '22023'),
    ($$post('b', 'k', legs(1)->0)$$, '22023'),
    ($$post('b', 'k', '[[]]')$$, '22023'),
    ($$post('b', 'k', '[null]')$$, '22023'),
    ($$post('b', 'k', '[{"from": "bank", "amount": 1}]')$$, '22023'),
    ($$post('b', 'k', '[{"from": "bank", "to": "", "amount": 1}]')$$, '22023'),
    ($$post('b', 'k', '[{"from": "bank", "to": "bank", "amount": 1}]')$$, '22023'),
    ($$post('b', 'k', '[{"from": "bank", "to": "a", "amount": 1, "fee": 1}]')$$, '22023'),
    ($$post('b', 'k', legs(1, '-1'))$$, '22023'),
    ($$post('b', 'k', legs(1, '1.4'))$$, '22023'),
    ($$post('b', 'k', legs(1, '"NaN"'))$$, '22023'),
    ($$post('b', 'k', legs(1, '9223372036854775808'))$$, '22003'),
    ($$post('b', 'k', legs(2, '5000000000000000000'))$$, '22003'),
    ($$post('b', 'k', legs(1001))$$, '54000'),
    ($$lock_accounts('b', NULL)$$, '22004'),
    ($$lock_accounts('b', '{a, NULL}')$$, '22004'),
    ($$lock_accounts('b', '{a, nobody}')$$, '23I11'),
    ($$lock_accounts('b', array_fill('a'::text, '{10001}'))$$, '54000'),
    ($$verify('')$$, '22023'),
    ($$verify(repeat('b', 256))$$, '54000')
) AS v (call, code);

SELECT throws_like('SELECT idem.' || call, 'key_mismatch: ' || argument || ' differs%', call)
FROM (VALUES
    ($$transfer('b', 't', 'mint', 'a', 5100, '{"x": 1, "y": 2}')$$, 'from_account'),
    ($$transfer('b', 't', 'bank', 'nobody', 5100, '{"x": 1, "y": 2}')$$, 'to_account'),
    ($$transfer('b', 't', 'bank', 'a', 1, '{"x": 1, "y": 2}', false)$$, 'amount'),
    ($$transfer('b', 't', 'bank', 'a', 5100, '{"x": 1}')$$, 'metadata'),
    ($$transfer('b', 't', 'bank', 'a', 5100)$$, 'metadata'),
    ($$transfer('b', 'p', 'bank', 'c', 1)$$, 'function'),
    ($$post('b', 'p', legs(1))$$, 'legs'),
    ($$post('b', 'p', legs(1) || legs(1, '2'))$$, 'legs'),
    ($$post('b', 'p', legs(2), 'null')$$, 'metadata'),
    ($$hold('b', 'h', 'a', 'b', 100, NULL)$$, 'ttl'),
    ($$hold('b', 'h', 'a', 'c', 100, '1 day')$$, 'to_account'),
    ($$capture('b', 'c', 'other')$$, 'hold_key'),
    ($$capture('b', 'c', 'h', 100)$$, 'amount'),
    ($$capture('b', 'h', 'h')$$, 'function'),
    ($$refund('b', 'r', 't', 10)$$, 'transfer_key'),
    ($$refund('b', 'r', 'c')$$, 'amount')
) AS v (call, argument);

-- Neither a repeat nor a refusal writes, not even to mark an expired hold.
SELECT count(*) FROM idem.hold('b', 'brief', 'a', 'b', 10, '1 minute');
CALL move_clock('1 hour');
CREATE TABLE before AS TABLE stored;
SELECT is((idem.transfer('b', 't', 'bank', 'a', 5100, '{"y": 2, "x": 1.00}', false)).outcome, 'replay',
          'metadata is compared by value, and must_succeed not at all');
SELECT is((idem.post('b', 'p', legs(2, '1.0'))).outcome, 'replay', 'so are legs');
SELECT is((idem.hold('b', 'h', 'a', 'b', 100, '24 hours')).outcome, 'replay', 'and the ttl');
SELECT is(idem.transfer('b', 'k', 'a', 'b', 5011, NULL, false)::text, '(insufficient_funds,,,)', 'a transfer is refused');
SELECT is(idem.hold('b', 'k', 'a', 'b', 5011, NULL, NULL, false)::text, '(insufficient_funds,)', 'a hold is refused');
SELECT is(idem.refund('b', 'k', 't', NULL, NULL, false)::text, '(insufficient_funds,,,)', 'a refund is refused');
SELECT is(idem.post('b', 'k', '[{"from": "a", "to": "b", "amount": 5000}, {"from": "a", "to": "c", "amount": 11}]',
                    NULL, false)::text, '(insufficient_funds,)', 'a post is refused at its last leg');
SELECT is((TABLE stored), (TABLE before), 'and nothing was written');
SELECT is((idem.transfer('b', 'k', 'a', 'b', 10)).from_balance, 5000::bigint, 'the key is still free');

SELECT is(ARRAY(SELECT (idem.hold('b', 'hold ' || n, 'a', 'b', 1000, CASE WHEN n < 5 THEN n * interval '1 hour' END,
                                  must_succeed => false)).outcome
                FROM generate_series(1, 6) AS n),
          '{new,new,new,new,new,insufficient_funds}', '5,000 covers five holds of 1,000');
SELECT is(funds('a'), '5000 5000 0', 'they are all held');
CALL move_clock('150 minutes');
SELECT is(funds('a'), '5000 3000 2000', 'two have expired, with no sweeper');
SELECT is((SELECT state FROM idem.holds WHERE key = 'hold 1'), 'expired', 'the view says so');
SELECT throws_ok($$SELECT idem.capture('b', 'late', 'hold 1')$$, '23I11', NULL, 'an expired hold cannot be captured');
SELECT is((idem.transfer('b', 'spend', 'a', 'c', 2000)).from_balance, 3000::bigint, 'their money can be spent');
CALL move_clock('-150 minutes');
SELECT is(funds('a'), '3000 3000 0', 'they stay expired when the clock steps back');
SELECT throws_ok($$SELECT idem.capture('b', 'late', 'hold 2')$$, '23I11', NULL, 'and cannot be captured then');
SELECT is((idem.capture('b', 'part', 'hold 4', 1)).from_balance, 2999::bigint, 'a live one can');
SELECT is(funds('a'), '2999 2000 999', 'which frees the rest');
SELECT is(ARRAY(SELECT key FROM idem.entries WHERE account = 'a' ORDER BY posted_at DESC LIMIT 2), '{part,spend}',
          'entries stay in posting order');
CALL move_clock('10 years');
SELECT is(idem.release_hold('b', 'hold 3'), false, 'an expired hold is not released');
CALL move_clock('-10 years');
SELECT is(funds('a'), '2999 1000 1999', 'but it is over, and one without a ttl is not');
SELECT is(ARRAY[idem.release_hold('b', 'hold 5'), idem.release_hold('b', 'hold 5')], '{t,f}', 'a hold is released once');
SELECT is(funds('a'), '2999 0 2999', 'and frees its money once');

SELECT is((idem.transfer('b', 'credit', 'card', 'a', 100)).from_balance, -100::bigint, 'an account may reach its floor');
SELECT ok(idem.lock_accounts('b', '{}'), 'no accounts are locked at once');
SELECT is((idem.post('b', 'wide', legs(1000))).outcome, 'new', '1,000 legs fit');
SELECT is(ARRAY(SELECT leg FROM idem.entries WHERE book = 'b' AND account = 'c' ORDER BY page DESC, posted_at DESC LIMIT 60),
          ARRAY(SELECT generate_series(1000, 941, -1)), 'and are entered in order, across pages');
SELECT is((idem.refund('b', 'undo', 'wide')).outcome, 'new', 'and can be refunded');

SELECT ok(idem.open_account(long, long, long) AND idem.open_account(long, 'bank', long, NULL)
          AND (idem.transfer(long, long, 'bank', long, 1)).outcome = 'new'
          AND (idem.transfer(long, 't', 'bank', long, 1)).outcome = 'new',
          'names of 255 bytes fit, and each book has its own keys')
FROM repeat('鍵', 85) AS long;
SELECT is((idem.transfer('b', 'big', 'bank', 'a', 1, doc)).outcome || (idem.transfer('b', 'big', 'bank', 'a', 1, doc)).outcome,
          'newreplay', 'large metadata is stored and compared')
FROM (SELECT jsonb_agg(md5(n::text)) FROM generate_series(1, 50000) AS n) AS v (doc);

SELECT is_empty('SELECT * FROM idem.verify()', 'the books are sound');

SET LOCAL transaction_read_only = on;
SELECT throws_ok('SELECT idem.' || call, '25006', NULL, 'a standby does not refuse what it has yet to hear of: ' || call)
FROM unnest(ARRAY[$$capture('b', 'late', 'unheard')$$, $$refund('b', 'late', 'unheard')$$,
                  $$release_hold('b', 'unheard')$$]) AS call;
SELECT * FROM finish();
ROLLBACK;

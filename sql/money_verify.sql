--
-- verify() finds each kind of damage
--
DO $$
DECLARE
    book text;
BEGIN
    FOREACH book IN ARRAY '{good, bad}'::text[] LOOP
        PERFORM idem.open_account(book, 'bank', 'EUR', NULL), idem.open_account(book, 'a', 'EUR'),
                idem.open_account(book, 'b', 'EUR'), idem.open_account(book, 'savings', 'EUR', 500);
        PERFORM idem.transfer(book, 'deposit', 'bank', 'a', 1000);
        PERFORM idem.post(book, 'post', '[{"from": "a", "to": "b", "amount": 30}, {"from": "b", "to": "bank", "amount": 5}]');
        PERFORM idem.hold(book, 'open', 'a', 'b', 100, '1 hour');
        PERFORM idem.hold(book, 'spent', 'a', 'b', 200, NULL);
        PERFORM idem.capture(book, 'capture', 'spent', 150);
        PERFORM idem.refund(book, 'refund', 'capture', 40);

        PERFORM idem.open_account(book, 'mint', 'GBP', NULL, busy => true), idem.open_account(book, 'wallet', 'GBP', 0, 100),
                idem.open_account(book, 'card', 'GBP');
        PERFORM idem.transfer(book, 'old', 'mint', 'wallet', 50, effective_at => '2020-01-01');
        PERFORM idem.post(book, 'split', '[{"from": "mint", "to": "card", "amount": 9}, {"from": "card", "to": "mint", "amount": 3}]');
        PERFORM idem.refund(book, 'part', 'split', amounts => '{2, 1}');
        PERFORM idem.hold(book, 'awaited', 'mint', 'wallet', 20, NULL);
        PERFORM idem.adjust_hold(book, 'more', 'awaited', 30);
        PERFORM idem.capture(book, 'some', 'awaited', 5, final => false);
        PERFORM idem.alter_account(book, 'freeze', 'card', '{"state": "frozen"}');
        PERFORM idem.transfer(book, 'chargeback', 'card', 'mint', 20, overdraw => true);
        COMMIT;
        PERFORM idem.close_period(book, '2020-02-01');
    END LOOP;
END
$$;
SELECT * FROM idem.verify();

-- What verify() says after a statement has damaged book "bad".  The damage is then undone.
CREATE FUNCTION damage(statement text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement || ' AND book = ''bad''';
    RETURN QUERY SELECT concat_ws(': ', account, regexp_replace(problem, '(entry of|balance at) .* (is|has)', '\1 TIME \2'))
                 FROM idem.verify('bad');
    ASSERT NOT EXISTS (SELECT FROM idem.verify('good'));
    ASSERT ARRAY(SELECT idem.verify()) = ARRAY(SELECT idem.verify('bad'));
    RAISE no_data_found;
EXCEPTION WHEN no_data_found THEN
END
$$;
\pset tuples_only
\pset format unaligned

SELECT damage($$UPDATE idem.account_store SET balance = balance + 1 WHERE account = 'a'$$);
SELECT damage($$UPDATE idem.account_store SET held = 0 WHERE account = 'a'$$);
SELECT damage($$UPDATE idem.account_store SET next_expiry = 'infinity' WHERE account = 'a'$$);
SELECT damage($$UPDATE idem.account_store SET changed_at = '2000-01-01' WHERE account = 'a'$$);
SELECT damage($$UPDATE idem.account_store SET min_balance = 800 WHERE account = 'a'$$);
SELECT damage($$UPDATE idem.account_store SET min_balance = 26 WHERE account = 'b'$$);
SELECT damage($$UPDATE idem.account_store SET currency = 'USD' WHERE account = 'bank'$$);
SELECT damage($$DELETE FROM idem.account_store WHERE account = 'b'$$);

SELECT damage($$UPDATE idem.posting_store SET amount = 999 WHERE key = 'deposit'$$);
SELECT damage($$UPDATE idem.posting_store SET amount = -9223372036854775808 WHERE key = 'deposit'$$);
SELECT damage($$UPDATE idem.posting_store SET to_balance = 999 WHERE key = 'deposit'$$);
SELECT damage($$UPDATE idem.posting_store SET to_page = NULL WHERE key = 'deposit'$$);
SELECT damage($$UPDATE idem.posting_store SET posted_at = '2000-01-01' WHERE key = 'refund'$$);
SELECT damage($$DELETE FROM idem.posting_store WHERE key = 'post' AND leg = 2$$);
SELECT damage($$DELETE FROM idem.posting_store WHERE key = 'open'$$);
SELECT damage($$UPDATE idem.posting_store SET origin = 'open' WHERE key = 'capture'$$);
SELECT damage($$UPDATE idem.posting_store SET origin = 'deposit' WHERE key = 'refund'$$);

SELECT damage($$UPDATE idem.hold_store SET state = 'open' WHERE key = 'spent'$$);
SELECT damage($$UPDATE idem.hold_store SET amount = 1 WHERE key = 'spent'$$);
SELECT damage($$DELETE FROM idem.hold_store WHERE key = 'open'$$);
SELECT damage($$UPDATE idem.refund_store SET refunded = 1 WHERE key = 'capture'$$);
SELECT damage($$DELETE FROM idem.refund_store WHERE key = 'capture'$$);
SELECT damage($$UPDATE idem.refund_store SET by_leg = '{2, 0}' WHERE key = 'split'$$);
SELECT damage($$UPDATE idem.refund_store SET by_leg = NULL WHERE key = 'split'$$);
SELECT damage($$UPDATE idem.posting_store SET amount = 11 WHERE key = 'more'$$);
SELECT damage($$UPDATE idem.posting_store SET partial = NULL WHERE key = 'some'$$);

SELECT damage($$UPDATE idem.stripe_store SET balance = balance + 1 WHERE stripe = 63$$);
SELECT damage($$DELETE FROM idem.stripe_store WHERE stripe = 63$$);
SELECT damage($$UPDATE idem.posting_store SET to_balance = NULL WHERE key = 'old'$$);

SELECT damage($$UPDATE idem.account_store SET max_balance = 79 WHERE account = 'wallet'$$);
SELECT damage($$UPDATE idem.account_store SET incoming = 24 WHERE account = 'wallet'$$);
SELECT damage($$UPDATE idem.account_store SET state = 'closed' WHERE account = 'wallet'$$);
SELECT damage($$UPDATE idem.posting_store SET overdraw = NULL WHERE key = 'chargeback'$$);
SELECT damage($$UPDATE idem.account_change_store SET old_max_balance = 8 WHERE key = 'freeze'$$);
SELECT damage($$DELETE FROM idem.account_change_store WHERE key = 'freeze'$$);

SELECT damage($$UPDATE idem.posting_store SET effective_at = '2020-01-02' WHERE key = 'deposit'$$);
SELECT damage($$UPDATE idem.period_store SET balance = 49 WHERE account = 'wallet'$$);
SELECT damage($$DELETE FROM idem.period_store WHERE account = 'wallet'$$);

-- A call that meets damage stops there.
\set VERBOSITY terse
DELETE FROM idem.hold_store WHERE book = 'bad' AND key = 'open';
SELECT idem.capture('bad', 'k', 'open');
DELETE FROM idem.posting_store WHERE book = 'bad' AND key = 'post' AND leg = 2;
SELECT idem.refund('bad', 'k', 'post');

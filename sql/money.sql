--
-- Money: what a user sees, messages included
--
SELECT idem.open_account('shop', 'bank', 'EUR', NULL), idem.open_account('shop', 'alice', 'EUR'),
       idem.open_account('shop', 'store', 'EUR'), idem.open_account('shop', 'fees', 'EUR'),
       idem.open_account('shop', '円 "x"', 'JPY');
SELECT idem.open_account('shop', 'alice', 'EUR') AS again;
SELECT idem.open_account('shop', 'alice', 'USD');
SELECT idem.open_account('shop', 'alice', 'EUR', NULL);

SELECT outcome, from_balance, to_balance FROM idem.transfer('shop', 'deposit', 'bank', 'alice', 1000);
SELECT outcome FROM idem.post('shop', 'order',
    '[{"from": "alice", "to": "store", "amount": 300}, {"from": "store", "to": "fees", "amount": 9}]', '{"order": 1}');
SELECT outcome FROM idem.hold('shop', 'auth', 'alice', 'store', 500, '1 hour');
SELECT * FROM idem.balances ORDER BY account;

SELECT idem.transfer('shop', 'too much', 'alice', 'store', 201);
SELECT * FROM idem.transfer('shop', 'too much', 'alice', 'store', 201, must_succeed => false);
SELECT idem.transfer('shop', 'deposit', 'bank', 'alice', 1001);
SELECT idem.transfer('shop', 'auth', 'alice', 'store', 500);
SELECT idem.transfer('shop', 'k', 'alice', 'bob', 1);
SELECT idem.transfer('shop', 'k', 'alice', '円 "x"', 1);
SELECT idem.transfer('shop', 'k', 'alice', 'alice', 1);
SELECT idem.post('shop', 'k', '[{"from": "alice", "to": "store", "amount": 1.5}]');

SELECT idem.capture('shop', 'k', 'auth', 501);
SELECT idem.capture('shop', 'k', 'deposit');
SELECT outcome, from_balance, to_balance FROM idem.capture('shop', 'charge', 'auth', 400);
SELECT idem.capture('shop', 'k', 'auth', 100);
SELECT idem.release_hold('shop', 'auth');
SELECT key, from_account, to_account, amount, state, expires_at > held_at AS expires FROM idem.holds;

SELECT outcome, from_balance, to_balance FROM idem.refund('shop', 'return', 'charge', 150);
SELECT idem.refund('shop', 'k', 'charge', 251);
SELECT idem.refund('shop', 'k', 'return');
SELECT idem.refund('shop', 'k', 'auth');
SELECT idem.refund('shop', 'k', 'order', 310);
SELECT idem.refund('shop', 'k', 'nothing');
SELECT outcome, from_balance, to_balance FROM idem.refund('shop', 'cancel', 'order');

SELECT account, page, key, leg, kind, counterparty, amount, balance, currency, origin, metadata
FROM idem.entries WHERE book = 'shop' ORDER BY account, posted_at;
SELECT * FROM idem.verify();

-- A repeat needs no lock and no write, so a standby can answer it.
BEGIN READ ONLY;
SELECT idem.open_account('shop', 'alice', 'EUR'),
       (idem.transfer('shop', 'deposit', 'bank', 'alice', 1000)).outcome AS transfer,
       (idem.hold('shop', 'auth', 'alice', 'store', 500, '1 hour')).outcome AS hold,
       (idem.capture('shop', 'charge', 'auth', 400)).outcome AS capture,
       (idem.refund('shop', 'cancel', 'order')).outcome AS refund,
       pg_current_xact_id_if_assigned() AS xid;
SELECT idem.transfer('shop', 'k', 'alice', 'store', 1000000, must_succeed => false);
ROLLBACK;

-- A key and its money come back with a rollback.
BEGIN;
SELECT idem.lock_accounts('shop', '{store, alice, store}');
SAVEPOINT s;
SELECT outcome, from_balance FROM idem.transfer('shop', 'k', 'alice', 'store', 1);
ROLLBACK TO s;
SELECT outcome, from_balance FROM idem.transfer('shop', 'k', 'alice', 'store', 2);
PREPARE TRANSACTION 'money';
ROLLBACK PREPARED 'money';
SELECT outcome, from_balance FROM idem.transfer('shop', 'k', 'alice', 'store', 3);

-- By itself in autocommit it would guard nothing.
SELECT idem.lock_accounts('shop', '{alice}');

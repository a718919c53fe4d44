SELECT idem.open_account('b', 'world', 'EUR', NULL), idem.open_account('b', 'ann', 'EUR'),
       idem.open_account('b', 'bob', 'EUR', -50);
SELECT idem.transfer('b', 'deposit', 'world', 'ann', 1000, '{"note": "first"}');
SELECT idem.transfer('b', 'page ' || n, 'world', 'bob', 1) FROM generate_series(1, 60) AS n;
SELECT idem.post('b', 'split', '[{"from": "ann", "to": "bob", "amount": 10}, {"from": "bob", "to": "world", "amount": 1}]');
SELECT idem.post('b', 'undone', '[{"from": "ann", "to": "bob", "amount": 20}, {"from": "ann", "to": "world", "amount": 2}]');
SELECT idem.refund('b', 'whole refund', 'undone');
SELECT idem.refund('b', 'part refund', 'deposit', 5);
SELECT idem.hold('b', key, 'ann', 'bob', 30, ttl)
FROM (VALUES ('open', interval '1 day'), ('captured', '1 day'), ('released', '1 day'), ('expired', '1 us')) AS h (key, ttl);
SELECT idem.capture('b', 'capture', 'captured', 25);
SELECT idem.release_hold('b', 'released');
SELECT idem.open_account('lasting', name, 'EUR', NULL) FROM unnest('{payer, payee}'::text[]) AS name;
SELECT idem.hold('lasting', 'no ttl', 'payer', 'payee', 30, NULL);

--> 0 | SELECT count(*) FROM idem.verify()
--> 960 30 930 | SELECT concat_ws(' ', balance, held, available) FROM idem.balances WHERE book = 'b' AND account = 'ann'
--> false | SELECT idem.open_account('b', 'bob', 'EUR', -50)
--> replay 1000 | SELECT concat_ws(' ', outcome, to_balance) FROM idem.transfer('b', 'deposit', 'world', 'ann', 1000, '{"note": "first"}')
--> 23I07 | SELECT outcome FROM idem.transfer('b', 'deposit', 'world', 'ann', 1001, '{"note": "first"}')
--> replay | SELECT outcome FROM idem.post('b', 'split', '[{"from": "ann", "to": "bob", "amount": 10}, {"from": "bob", "to": "world", "amount": 1}]')
--> replay | SELECT outcome FROM idem.hold('b', 'open', 'ann', 'bob', 30, '1 day')
--> replay | SELECT outcome FROM idem.capture('b', 'capture', 'captured', 25)
--> replay | SELECT outcome FROM idem.refund('b', 'whole refund', 'undone')
--> replay | SELECT outcome FROM idem.refund('b', 'part refund', 'deposit', 5)
--> 23I10 | SELECT outcome FROM idem.transfer('b', 'fresh', 'ann', 'bob', 931)
--> 23I11 | SELECT outcome FROM idem.refund('b', 'fresh', 'undone')
--> 23I11 | SELECT outcome FROM idem.capture('b', 'fresh', 'expired')
--> 23I11 | SELECT outcome FROM idem.capture('b', 'fresh', 'captured')
--> true | SELECT idem.release_hold('b', 'open')
--> 0 | SELECT idem.capture('b', 'c', 'open'), idem.refund('b', 'r', 'split'), idem.transfer('b', 't', 'ann', 'bob', 1); SELECT count(*) FROM idem.verify()

-- 1.0's rows take part in the rules of 2.0.
--> 23I07 | SELECT outcome FROM idem.transfer('b', 'deposit', 'world', 'ann', 1000, '{"note": "first"}', overdraw => true)
--> 23I07 | SELECT outcome FROM idem.capture('b', 'capture', 'captured', 25, final => false)
--> 23I07 | SELECT idem.alter_account('b', 'deposit', 'ann', '{"state": "frozen"}')
--> replay new | SELECT string_agg(outcome, ' ') FROM idem.transfer_all('b', '{page 1, fresh}', '{world, world}', '{bob, bob}', '{1, 1}')
--> open false | SELECT concat_ws(' ', state, busy::text, max_balance) FROM idem.balances WHERE book = 'b' AND account = 'ann'
--> 30 30 | SELECT concat_ws(' ', amount, remaining) FROM idem.holds WHERE book = 'b' AND key = 'open'
--> true | SELECT bool_and(effective_at = posted_at AND NOT overdraw) FROM idem.entries WHERE book = 'b'
--> 930 | SELECT amount FROM idem.sweep('b', 'fresh', 'ann', 'bob')
--> 23I11 | SELECT outcome FROM idem.refund('b', 'fresh', 'undone', amounts => '{0, 1}')
--> 23I11 | SELECT idem.refund('b', 'r', 'split', amounts => '{4, 1}'); SELECT outcome FROM idem.refund('b', 'fresh', 'split', amounts => '{7, 0}')
--> 970 | SELECT idem.refund('b', 'r', 'split', amounts => '{4, 1}'); SELECT idem.refund('b', 'rest', 'split'); SELECT idem.balance_at('b', 'ann', 'infinity')
--> 23I11 | SELECT outcome FROM idem.refund('b', 'fresh', 'deposit', 996, overdraw => true)
--> -35 | SELECT from_balance FROM idem.refund('b', 'fresh', 'deposit', overdraw => true)
--> 23I11 | SELECT idem.alter_account('b', 'k', 'ann', '{"state": "frozen"}'); SELECT outcome FROM idem.capture('b', 'fresh', 'open')
--> 6 | SELECT idem.alter_account('b', 'k', 'bob', '{"max_balance": 130}'); SELECT amount FROM idem.sweep('b', 'fresh', 'ann', 'bob')
--> 23I11 | SELECT idem.sweep('b', 's', 'bob', 'world'); SELECT idem.alter_account('b', 'k', 'bob', '{"state": "closed"}')
--> true | SELECT idem.sweep('b', 's', 'bob', 'world'); SELECT idem.release_hold('b', 'open'); SELECT idem.alter_account('b', 'k', 'bob', '{"state": "closed"}')
--> 23I11 | SELECT idem.alter_account('lasting', 'k', 'payee', '{"state": "closed"}')
--> false | SELECT idem.alter_account('b', 'k', 'bob', '{"min_balance": 0}'); SELECT idem.open_account('b', 'bob', 'EUR', -50)
--> 920 | SELECT idem.adjust_hold('b', 'j', 'open', 40, '1 hour'); SELECT idem.capture('b', 'c', 'open', 10, final => false); SELECT from_balance FROM idem.capture('b', 'fresh', 'open')
--> 94 | SELECT idem.close_period('b', clock_timestamp()); SELECT idem.transfer('b', 't', 'ann', 'bob', 1); SELECT idem.balance_at('b', 'bob', clock_timestamp()) - 1
--> replay | SELECT idem.close_period('b', clock_timestamp()); SELECT outcome FROM idem.refund('b', 'whole refund', 'undone')
--> 0 | SELECT idem.alter_account('b', 'k', 'world', '{"busy": true}'); SELECT idem.refund('b', 'r', 'split', amounts => '{4, 1}'); SELECT idem.adjust_hold('b', 'j', 'open', 40); SELECT idem.capture('b', 'c', 'open', 10, final => false); SELECT idem.close_period('b', clock_timestamp()); SELECT count(*) FROM idem.verify()

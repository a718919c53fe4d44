SELECT idem.open_account('m2', 'bank', 'EUR', NULL, busy => true), idem.open_account('m2', 'seller', 'EUR'),
       idem.open_account('m2', 'fees', 'EUR', busy => true);
SELECT idem.transfer('m2', 'fee ' || n, 'bank', 'fees', 1) FROM generate_series(1, 120) AS n;
SELECT idem.post('m2', 'order', '[{"from": "bank", "to": "seller", "amount": 4753}, {"from": "bank", "to": "fees", "amount": 147}]');
SELECT idem.refund('m2', 'first half', 'order', amounts => '{2377, 73}');
SELECT idem.alter_account('m2', 'empties the stripes', 'fees', '{"min_balance": -1}');
SELECT idem.close_period('m2', clock_timestamp());

--> 0 | SELECT idem.refund('m2', 'second half', 'order', 2450); SELECT balance FROM idem.balances WHERE book = 'm2' AND account = 'seller'
--> 3 | SELECT idem.transfer('m2', 'fresh', 'bank', 'fees', 1); SELECT page FROM idem.entries WHERE book = 'm2' AND key = 'fresh' AND account = 'fees'
--> 195 | SELECT idem.close_period('m2', clock_timestamp()); SELECT idem.transfer('m2', 'fresh', 'bank', 'fees', 1); SELECT idem.balance_at('m2', 'fees', 'infinity')
--> 23I11 | SELECT outcome FROM idem.transfer('m2', 'fresh', 'bank', 'fees', 1, effective_at => '2020-01-01')

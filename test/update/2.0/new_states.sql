-- The states of keys, money, limits and the queue that 2.0 was the first to store.
BEGIN;
SELECT idem.complete_http(scope, key, 201, '{"Location": "/1"}', 'created') FROM idem.claim_http('ann', 'POST', '/', 'http', '{}');
SELECT idem.claim('erased', 'k', 'request');
SELECT idem.complete('erased', 'k', 'personal', 201);
COMMIT;
SELECT idem.redact('erased');

--> replay 201 created | SELECT concat_ws(' ', outcome, status, convert_from(body, 'UTF8')) FROM idem.claim_http('ann', 'POST', '/', 'http', '{}')
--> replay 201 | SELECT concat_ws(' ', outcome, status, response) FROM idem.claim('erased', 'k', 'request')

SELECT idem.open_account('v2', 'world', 'EUR', NULL, busy => true), idem.open_account('v2', 'shop', 'EUR', 0, busy => true),
       idem.open_account('v2', 'capped', 'EUR', 0, 100, '{"tier": 1}'), idem.open_account('v2', 'frozen', 'EUR'),
       idem.open_account('v2', 'closed', 'EUR');
SELECT idem.transfer('v2', 'dated', 'world', 'shop', 500, effective_at => '2019-06-01');
SELECT idem.close_period('v2', '2020-01-01');
SELECT idem.transfer_all('v2', '{a, b}', '{world, world}', '{capped, frozen}', '{60, 10}');
SELECT idem.transfer('v2', 'chargeback', 'frozen', 'world', 15, overdraw => true);
SELECT idem.alter_account('v2', 'freeze', 'frozen', '{"state": "frozen"}');
SELECT idem.alter_account('v2', 'close', 'closed', '{"state": "closed"}');
SELECT idem.hold('v2', 'held', 'shop', 'capped', 20, '1 day');
SELECT idem.adjust_hold('v2', 'more', 'held', 30, '2 days');
SELECT idem.capture('v2', 'part', 'held', 10, final => false);
SELECT idem.post('v2', 'sale', '[{"from": "world", "to": "shop", "amount": 97}, {"from": "world", "to": "capped", "amount": 3}]');
SELECT idem.refund('v2', 'half', 'sale', amounts => '{48, 2}');
SELECT idem.sweep('v2', 'swept', 'shop', 'world', 9);

--> 500 | SELECT idem.balance_at('v2', 'shop', '2020-01-01')
--> 530 20 | SELECT concat_ws(' ', balance, held) FROM idem.balances WHERE book = 'v2' AND account = 'shop'
--> 23I11 | SELECT outcome FROM idem.transfer('v2', 'fresh', 'world', 'shop', 1, effective_at => '2019-07-01')
--> 23I11 | SELECT outcome FROM idem.transfer('v2', 'fresh', 'world', 'capped', 10)
--> 23I11 | SELECT outcome FROM idem.transfer('v2', 'fresh', 'world', 'closed', 1)
--> replay | SELECT outcome FROM idem.transfer('v2', 'chargeback', 'frozen', 'world', 15, overdraw => true)
--> replay replay | SELECT string_agg(outcome, ' ') FROM idem.transfer_all('v2', '{a, b}', '{world, world}', '{capped, frozen}', '{60, 10}')
--> false | SELECT idem.alter_account('v2', 'freeze', 'frozen', '{"state": "frozen"}')
--> replay | SELECT outcome FROM idem.adjust_hold('v2', 'more', 'held', 30, '2 days')
--> 91 | SELECT to_balance FROM idem.capture('v2', 'fresh', 'held')
--> replay | SELECT outcome FROM idem.refund('v2', 'half', 'sale', amounts => '{48, 2}')
--> 481 | SELECT idem.refund('v2', 'rest', 'sale'); SELECT idem.balance_at('v2', 'shop', 'infinity')
--> replay 9 | SELECT concat_ws(' ', outcome, amount) FROM idem.sweep('v2', 'swept', 'shop', 'world', 9)

SELECT idem.rate_limit('two rules', 'ann', 1, '1 day'), idem.rate_limit('two rules', 'ann', 5, '7 days');

--> false | SELECT allowed FROM idem.rate_limit('two rules', 'ann', 1, '1 day')
--> 3 | SELECT remaining FROM idem.rate_limit('two rules', 'ann', 5, '7 days')

SELECT idem.enqueue('v2', 'cancelled', '1');
SELECT idem.cancel('v2', 'cancelled');
SELECT idem.enqueue('v2', 'resolved', '2');
SELECT idem.nack('v2', key, attempt, dead => true) FROM idem.dequeue('v2');
SELECT idem.resolve('v2', 'resolved', '"by hand"');
SELECT idem.redact('v2', key => 'cancelled');

--> replay | SELECT outcome FROM idem.enqueue('v2', 'cancelled', '1')
--> 23I07 | SELECT outcome FROM idem.enqueue('v2', 'cancelled', '2')
--> "by hand" | SELECT result FROM idem.result('v2', 'resolved')

--> 0 | SELECT count(*) FROM idem.health WHERE problem = 'missing_loader'

-- An external call in doubt, as a package stored it.
SELECT idem.claim('http:top-up ann', 'in doubt', 'request', lease => '1 us', state => '{"amount": 5}');

--> done {"amount": 5} | SELECT set_config('test.attempt', attempt::text, true) FROM idem.recover_workflow('top-up', one_call => true); SELECT outcome || ' ' || result FROM idem.begin_step('http:top-up ann', 'in doubt', current_setting('test.attempt')::bigint, 1, 'prepare')
--> inquire | SELECT set_config('test.attempt', attempt::text, true) FROM idem.recover_workflow('top-up', one_call => true); SELECT outcome FROM idem.begin_step('http:top-up ann', 'in doubt', current_setting('test.attempt')::bigint, 2, 'call', 'external', true)
--> 0 | SELECT count(*) FROM idem.recover_workflow('payout', one_call => true)

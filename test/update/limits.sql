SELECT idem.rate_limit('cards', 'ann', 2, '1 day', cost => 2), idem.rate_limit('cards', 'bob', 2, '1 day');
SELECT idem.throttle('api', 'ann', 1, '1 s');

--> false | SELECT allowed FROM idem.rate_limit('cards', 'ann', 2, '1 day')
--> t 0 | SELECT concat_ws(' ', allowed, remaining) FROM idem.rate_limit('cards', 'bob', 2, '1 day')
--> 0 | SELECT idem.rate_limit('cards', 'bob', 9, '1 hour'); SELECT remaining FROM idem.rate_limit('cards', 'bob', 2, '1 day')
--> true | SELECT idem.reset_limit('cards', 'ann'); SELECT allowed FROM idem.rate_limit('cards', 'ann', 2, '1 day')
--> true | SELECT allowed FROM idem.throttle('api', random()::text, 1, '1 s')

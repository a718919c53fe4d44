INSERT INTO orders VALUES (1, 'ordered'), (2, 'ordered'), (101, 'ordered');
UPDATE orders SET status = 'billed' WHERE id IN (2, 101);
INSERT INTO kept SELECT 'etag', idem.etag(o) FROM orders o WHERE id = 2;
SELECT idem.record('"Bills 請求"', '{"id": 2, "amount": 10}');
INSERT INTO cancellations VALUES (3);

--> 3 | UPDATE orders SET status = 'shipped' WHERE id = 101 RETURNING version
--> 23I01 | UPDATE orders SET status = 'shipped' WHERE id = 1 RETURNING id
--> 23I01 | INSERT INTO orders VALUES (5, 'billed') RETURNING id
--> 23I02 | UPDATE orders SET status = 'billed' WHERE id = 2 RETURNING id
--> 23I03 | UPDATE orders SET version = 1 WHERE id = 2 RETURNING id
--> 23I05 | DELETE FROM cancellations RETURNING id
--> 23I05 | TRUNCATE cancellations_all; SELECT 1
--> 23I06 | INSERT INTO cancellations VALUES (2) RETURNING id
--> 23I01 | CREATE TABLE public.orders_more PARTITION OF orders DEFAULT; INSERT INTO orders VALUES (500, 'billed') RETURNING id
--> 3 | UPDATE orders SET status = 'billed' WHERE id = 1; SELECT count(*) FROM idem.state_changes WHERE to_state = 'billed'
--> true | SELECT idem.if_match(kept('etag'), idem.etag(o)) FROM orders o WHERE id = 2
--> replay | SELECT outcome FROM idem.record('"Bills 請求"', '{"id": 2, "amount": 10}')
--> false | SELECT idem.add_state_machine('orders', 'status', '{"ordered": ["billed"], "billed": ["shipped"]}', '{ordered}', history => true)
--> false | SELECT idem.add_version('orders', 'version')
--> false | SELECT idem.add_ledger('cancellations', '{id}')
--> false | SELECT idem.add_exclusion(ARRAY['"Bills 請求"', 'cancellations']::regclass[])
--> true | SELECT idem.remove_state_machine('orders', 'status') AND idem.remove_version('orders')
--> 3 | SELECT count(*) FROM pg_statistic_ext WHERE stxname ~ '^orders.*_idem_loader' AND idem.lock_id(stxname) IS NOT NULL
--> 2 | UPDATE orders SET version = version WHERE id = 2 RETURNING version
--> true | SELECT idem.add_lost_update_guard('orders')
--> new | SELECT idem.accept_event('s', 'event', 'order 1', 1)

-- A busy account's pages follow its stored stripes, whatever the counter in shared memory says.
SELECT no_plan();

SELECT idem.open_account('b', 'bank', 'EUR', NULL), idem.open_account('b', 'fees', 'EUR', busy => true);
SELECT count(*) FROM idem.transfer('b', 'first', 'bank', 'fees', 1);

-- As logical replication applies another server's entries, in a stripe that this session never uses.
UPDATE idem.stripe_store SET position = 500, changed_at = now() + interval '1 hour'
WHERE stripe = (SELECT (stripe + 32) % 64 FROM idem.stripe_store WHERE entries > 0);

SELECT ok(posted_at > now() + interval '50 minutes', 'the next entry is later than the stored ones')
FROM idem.transfer('b', 'second', 'bank', 'fees', 10);
SELECT is(page, 11, 'and is on the next page') FROM idem.entries WHERE key = 'second' AND amount > 0;

-- Emptying the stripes keeps their positions.
SELECT idem.alter_account('b', 'alter', 'fees', '{"min_balance": -1}');
SELECT is(max(position), 501::bigint) FROM idem.stripe_store;

SELECT idem.close_period('b', clock_timestamp());
SELECT count(*) FROM idem.transfer('b', 'third', 'bank', 'fees', 100);
SELECT is(idem.balance_at('b', 'fees', 'infinity'), 111::bigint, 'balance_at counts every entry');
SELECT is_empty('SELECT * FROM idem.verify()');

SELECT * FROM finish();

-- refund(amount => ...) prorates over what remains of each leg.
BEGIN;
SELECT no_plan();

SELECT count(idem.open_account('b', name, 'EUR', CASE WHEN name <> 'bank' THEN 0 END))
FROM unnest('{bank, seller, fees, tax}'::text[]) AS name;
SELECT count(idem.open_account('b', name, 'USD', NULL)) FROM unnest('{u, v}'::text[]) AS name;

-- Posts an order with these legs, refunds each amount, and returns the payees' balances.
CREATE FUNCTION refund_in_parts(legs bigint[], amounts bigint[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    balances text;
BEGIN
    PERFORM idem.post('b', 'order', (
        SELECT jsonb_agg(jsonb_build_object('from', 'bank', 'to', payee, 'amount', amount))
        FROM unnest('{seller, fees, tax}'::text[], legs) AS l (payee, amount)));
    FOR i IN 1 .. cardinality(amounts) LOOP
        PERFORM idem.refund('b', 'refund ' || i, 'order', amounts[i]);
        ASSERT (idem.refund('b', 'refund ' || i, 'order', amounts[i])).outcome = 'replay';
    END LOOP;
    ASSERT NOT EXISTS (SELECT FROM idem.verify('b'));
    balances := (SELECT string_agg(balance::text, ' ' ORDER BY balance DESC) FROM idem.balances
                 WHERE account IN ('seller', 'fees', 'tax'));
    RAISE SQLSTATE 'ZZZZZ';
EXCEPTION
    WHEN SQLSTATE 'ZZZZZ' THEN RETURN balances;
    WHEN OTHERS THEN RETURN SQLSTATE;
END $$;

SELECT is(refund_in_parts(legs::bigint[], amounts::bigint[]), expected, legs || ' less ' || amounts)
FROM (VALUES ('{4753, 147, 0}', '{2450}', '2376 74 0'),
             ('{4753, 147, 0}', '{2450, 2450}', '0 0 0'),
             ('{4753, 147, 0}', '{2450, 2451}', '23I11'),
             ('{4753, 147, 0}', '{4900, 1}', '23I11'),
             ('{1, 1, 1}', '{1, 1, 1}', '0 0 0'),
             ('{97, 3, 19}', array_fill(1, '{119}')::text, '0 0 0'),
             ('{1000, 1, 1}', '{334, 334, 334}', '0 0 0'),
             ('{4611686018427387904, 4611686018427387903, 0}', '{9223372036854775806}', '1 0 0'))
     AS cases (legs, amounts, expected);

SELECT count(*) FROM idem.post('b', 'order', '[{"from": "bank", "to": "seller", "amount": 90},
                                               {"from": "bank", "to": "fees", "amount": 10}]');
SELECT count(*) FROM idem.refund('b', 'fee back', 'order', amounts => '{0, 10}');
SELECT count(*) FROM idem.refund('b', 'half', 'order', 50);
SELECT is(balance, 40::bigint, 'a leg that is refunded in full gets no share')
FROM idem.balances WHERE account = 'seller';
SELECT throws_ok($$SELECT idem.refund('b', 'half', 'order', 40)$$, '23I07');

SELECT count(*) FROM idem.post('b', 'exchange', '[{"from": "bank", "to": "tax", "amount": 10},
                                                  {"from": "u", "to": "v", "amount": 11}]');
SELECT throws_like($$SELECT idem.refund('b', 'k', 'exchange', 5)$$, '%several currencies in idem.refund()');

SELECT * FROM finish();
ROLLBACK;

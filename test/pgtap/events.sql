-- accept_event, classify_transition, and the manual's recipe under every order of delivery.
BEGIN;
SELECT no_plan();

SELECT is(idem.accept_event('s', key, subject, sequence), expected, concat_ws(' ', key, subject, sequence, expected))
FROM (VALUES ('k5', 'a', 5, 'new'), ('k5', 'a', 5, 'replay'), ('k4', 'a', 4, 'stale'), ('k4', 'a', 4, 'stale'),
             ('j5', 'a', 5, 'tied'), ('j5', 'a', 5, 'replay'), ('k6', 'a', 6, 'new'), ('k5', 'a', 5, 'replay'),
             ('k5', 'a', 9, 'replay'), ('k7', 'a', 7, 'new'), ('k5', 'b', 9, 'replay'),
             ('m1', 'b', -9223372036854775808, 'new'), ('m2', 'b', 9223372036854775807, 'new')
     ) AS events (key, subject, sequence, expected);
SELECT is(idem.accept_event('other', 'k4', 'a', 4), 'new', 'a scope has its own keys and subjects');
SELECT ok(idem.once('s', 'handled') AND NOT idem.once('s', 'k5'), 'once() has the same keys');
SELECT is(idem.accept_event('s', 'handled', 'a', 8), 'replay', '... in both directions');
UPDATE idem.once_store SET keep_until = '2000-01-01';
SELECT is(idem.accept_event('s', 'k5', 'a', 5), 'stale', 'an event stays stale after its key has expired');
SELECT throws_ok($$SELECT idem.accept_event('s', 'k', 'a', NULL)$$, '22004', NULL, 'a NULL sequence');
SELECT throws_ok($$SELECT idem.accept_event('s', 'k', '', 1)$$, '22023', NULL, 'an empty subject');

CREATE TABLE subscriptions (id text PRIMARY KEY, status text);
SELECT idem.add_state_machine('subscriptions', 'status', initial => '{incomplete}', transitions => '{
    "incomplete": ["active", "expired"], "active": ["past_due", "cancelled"], "past_due": ["unpaid", "active"],
    "unpaid": ["active", "unpaid"], "imported": ["active"]}');
SELECT is(idem.classify_transition('subscriptions', 'status', from_state, to_state), kind,
          concat(from_state, ' to ', to_state, ' is ', kind)) || chr(10) ||
       CASE WHEN plan IS NOT NULL
            THEN is(idem.plan_transitions('subscriptions', 'status', from_state, to_state, true)::text, plan, plan)
            ELSE throws_ok(format($$SELECT idem.plan_transitions('subscriptions', 'status', %L, %L, true)$$,
                                  from_state, to_state), '23I01') END
FROM (VALUES ('incomplete', 'active', 'allowed', '{active}'), ('unpaid', 'unpaid', 'allowed', '{unpaid}'),
             ('active', 'active', 'repeated', '{}'), ('incomplete', 'unpaid', 'early', '{active,past_due,unpaid}'),
             ('unpaid', 'past_due', 'early', '{active,past_due}'), ('cancelled', 'active', 'late', '{}'),
             ('unpaid', 'incomplete', 'late', '{}'), ('expired', 'cancelled', 'illegal', NULL),
             (NULL, 'incomplete', 'allowed', '{incomplete}'), (NULL, 'active', 'early', '{incomplete,active}'),
             (NULL, 'imported', 'illegal', NULL), ('active', NULL, 'illegal', NULL),
             ('unknown', 'active', 'illegal', NULL), ('unknown', 'unknown', 'illegal', NULL)
     ) AS transitions (from_state, to_state, kind, plan);
SELECT throws_like($$SELECT idem.plan_transitions('subscriptions', 'status', NULL, 'active')$$, '%this state yet',
                   'without catch_up, an early state is an error');

-- The handler of docs/webhooks.md.  Returns false for a response other than 2xx.
CREATE FUNCTION handle_event(subject text, key text, sequence int, state text, current_state text)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    outcome text;
    stored text;
    step text;
BEGIN
    outcome := idem.accept_event('recipe', subject || key, subject, sequence);
    IF outcome IN ('replay', 'stale') THEN
        RETURN true;
    END IF;
    stored := (SELECT status FROM subscriptions WHERE id = subject FOR UPDATE);
    IF outcome = 'tied' THEN
        state := current_state;
    END IF;
    FOREACH step IN ARRAY idem.plan_transitions('subscriptions', 'status', stored, state, outcome = 'tied') LOOP
        UPDATE subscriptions SET status = step WHERE id = subject;
        IF NOT FOUND THEN
            INSERT INTO subscriptions VALUES (subject, step);
        END IF;
    END LOOP;
    RETURN true;
EXCEPTION WHEN SQLSTATE '23I01' THEN
    RETURN false;
END
$$;

-- Delivers each event twice, in this order, and then redelivers those that failed.  Returns the final state.
CREATE FUNCTION deliver_events(subject text, pending int[], states text[], sequences int[]) RETURNS text
LANGUAGE plpgsql AS $$
DECLARE
    n int;
BEGIN
    pending := pending || pending;
    FOR attempt IN 1 .. 100 LOOP
        n := pending[1];
        EXIT WHEN n IS NULL;
        pending := pending[2:];
        IF NOT handle_event(subject, n::text, sequences[n], states[n], states[cardinality(states)]) THEN
            pending := pending || n;
        END IF;
    END LOOP;
    RETURN concat((SELECT status FROM subscriptions WHERE id = subject), nullif(pending, '{}'));
END
$$;

CREATE RECURSIVE VIEW permutations (indexes) AS
SELECT '{}'::int[] UNION ALL SELECT indexes || n FROM permutations, generate_series(1, 5) n WHERE n <> ALL (indexes);

SELECT is(ARRAY(SELECT concat(final_state, ' ', count(*))
                FROM (SELECT deliver_events(concat(states, sequences, indexes), indexes, states, sequences)
                      FROM permutations WHERE cardinality(indexes) = 5 OFFSET 0) AS deliveries (final_state)
                GROUP BY final_state),
          ARRAY[states[5] || ' 120'], concat('every order of ', states, ' with sequences ', sequences))
FROM (VALUES ('{incomplete, active, past_due, active, cancelled}'::text[]),
             ('{incomplete, active, past_due, active, past_due}'),
             ('{incomplete, active, past_due, unpaid, active}')) AS histories (states),
     (VALUES ('{1, 2, 3, 4, 5}'::int[]), ('{1, 1, 1, 1, 1}'), ('{1, 1, 2, 3, 4}'), ('{1, 2, 2, 3, 3}')) AS orders (sequences);

SELECT * FROM finish();
ROLLBACK;

--
-- Privileges
--

-- The functions and views that each feature's users need.  A name may be in several.
-- Whoever can call anything may also read "errors".  The next update reads this view
-- and _objects before it has replaced any function, so they must call none.
CREATE OR REPLACE VIEW idem._features (feature, names) AS
SELECT feature, CASE feature WHEN 'backup' THEN names ELSE names || '{errors}' END FROM (VALUES
    ('keys', '{claim, complete, abandon, checkpoint, recover, peek, run, once, accept_event,
               fingerprint, fingerprint_json, fingerprint_bytes, in_doubt,
               claim_http, complete_http, import_key, import_http,
               start_workflow, start_workflow_http, begin_step, renew_step, finish_step,
               finish_workflow, suspend_workflow, recover_workflow, resolve_step}'::name[]),
    ('locks', '{lock, try_lock, lock_all, lock_id, lock_holders,
                acquire_lease, renew_lease, release_lease, check_lease, leases}'),
    ('guards', '{add_state_machine, remove_state_machine, can_transition, state_diagram,
                 add_version, remove_version, etag, if_match, if_none_match,
                 guards, transitions, state_changes,
                 classify_transition, plan_transitions,
                 add_lost_update_guard, remove_lost_update_guard, _guard_triggers,
                 add_ledger, remove_ledger, record, add_exclusion, remove_exclusion}'),
    ('money', '{open_account, alter_account, lock_accounts, transfer, transfer_all, sweep, post, allocate,
                hold, adjust_hold, capture, release_hold, refund, close_period,
                verify, reconcile, reconcile_account, read_statement, read_statement_periods,
                balance_at, balances, entries, holds, account_changes}'),
    ('limits', '{rate_limit, throttle, throttle_all, reset_limit}'),
    ('tokens', '{issue_token, consume_token, check_token, revoke_tokens}'),
    ('queue', '{enqueue, enqueue_all, dequeue, ack, ack_all, nack, postpone, extend, result,
                cancel, reschedule, requeue, resolve, discard, queues,
                enqueue_debounced, add_schedule, remove_schedule, schedules,
                try_ack_all, try_extend_all, dequeue_dead, ack_dead, _limit_wait}'),
    ('inspect', '{keys, held_keys, _held_keys, workflow_runs, workflow_steps, messages, trace}'),
    ('monitor', '{health, _health, stats, _stats, _logged_violations, queues}'),
    ('money_read', '{allocate, verify, reconcile, reconcile_account, read_statement, read_statement_periods,
                balance_at, balances, entries, holds, account_changes}'),
    ('backup', ARRAY(SELECT relname FROM pg_class WHERE relnamespace = 'idem'::regnamespace AND relkind IN ('r', 'p'))),
    ('admin', '{purge, reset, delete_queue, trace, redact, stats, _stats, _logged_violations}')
) AS features (feature, names);

-- Everything in the schema that has privileges, as GRANT names it, and the one that idem ever grants.
CREATE OR REPLACE VIEW idem._objects (name, target, privilege, owner, acl, id) AS
SELECT proname, 'ROUTINE ' || oid::regprocedure, 'EXECUTE', proowner, proacl, oid
FROM pg_proc WHERE pronamespace = 'idem'::regnamespace
UNION ALL
SELECT relname, 'TABLE ' || oid::regclass, 'SELECT', relowner, relacl, oid
FROM pg_class WHERE relnamespace = 'idem'::regnamespace AND relkind IN ('r', 'p', 'v')
UNION ALL
SELECT NULL, 'SCHEMA idem', 'USAGE', nspowner, nspacl, oid
FROM pg_namespace WHERE nspname = 'idem';

-- Checks the arguments of grant_access and revoke_access, and gives the grantee's OID.
CREATE OR REPLACE FUNCTION idem._grantee(grantee name, features text[]) RETURNS oid
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    known text[] := ARRAY(SELECT feature FROM idem._features);
BEGIN
    IF grantee IS NULL OR features IS NULL THEN
        RAISE null_value_not_allowed USING
            MESSAGE = 'grantee and features must not be null',
            HINT = 'Pass a role''s name, and omit features for the default list.';
    ELSIF grantee = '' THEN
        RAISE invalid_parameter_value USING
            MESSAGE = 'grantee must not be empty', HINT = 'Pass a role''s name.';
    ELSIF NOT features <@ known THEN
        RAISE invalid_parameter_value USING
            MESSAGE = format('feature %s does not exist',
                             (SELECT quote_nullable(left(f, 63)) FROM unnest(features) f
                              WHERE NOT ARRAY[f] <@ known LIMIT 1)),
            HINT = format('The features are %s.', array_to_string(known, ', '));
    END IF;
    RETURN CASE grantee WHEN 'public' THEN 0 ELSE quote_ident(grantee)::regrole::oid END;
END
$$;

-- These two are in no feature and run with the caller's rights, so they give nobody a way up.
CREATE OR REPLACE FUNCTION idem.grant_access(
    grantee name, features text[] = '{keys, locks, guards, money, limits, tokens, queue}')
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role_id oid := idem._grantee(grantee, features);
    o record;
BEGIN
    FOR o IN SELECT * FROM idem._objects
             WHERE name IN (SELECT unnest(names) FROM idem._features WHERE feature = ANY (features))
                OR name IS NULL AND cardinality(features) > 0
    LOOP
        EXECUTE format('GRANT %s ON %s TO %I', o.privilege, o.target, grantee);
    END LOOP;
    RETURN idem._match_table_rights(role_id);
END
$$;
COMMENT ON FUNCTION idem.grant_access IS 'let a role use some of idem''s features';

-- A feature that the role has whole, and that is more than a part of the revoked ones,
-- keeps what it shares with them.
CREATE OR REPLACE FUNCTION idem.revoke_access(
    grantee name,
    features text[] = '{keys, locks, guards, money, limits, tokens, queue, inspect, monitor, money_read}')
RETURNS boolean LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    role_id oid := idem._grantee(grantee, features);
    named name[] := ARRAY(SELECT unnest(names) FROM idem._features WHERE feature = ANY (features));
    held name[] := ARRAY(SELECT name FROM idem._objects, aclexplode(acl) a
                         WHERE a.grantee = role_id AND name IS NOT NULL
                           AND NOT idem._is_distributed(to_regclass('idem.' || quote_ident(name))));
    revoked name[] := ARRAY(SELECT unnest(named)
                            EXCEPT
                            SELECT unnest(names) FROM idem._features WHERE names <@ held AND NOT names <@ named);
    o record;
BEGIN
    FOR o IN SELECT * FROM idem._objects
             WHERE owner <> role_id AND (name = ANY (revoked) OR name IS NULL AND held <@ revoked)
    LOOP
        EXECUTE format('REVOKE %s ON %s FROM %I', o.privilege, o.target, grantee);
    END LOOP;
    RETURN idem._match_table_rights(role_id);
END
$$;
COMMENT ON FUNCTION idem.revoke_access IS 'undo idem.grant_access()';

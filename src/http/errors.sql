--
-- The HTTP status of each error
--
-- test/t/errors.pl checks that this agrees with call/errors.h and docs/reference.md.
--

CREATE OR REPLACE VIEW idem.errors (sqlstate, name, status) AS VALUES
    ('23I01', 'illegal_transition', 409),
    ('23I02', 'repeated_transition', 409),
    ('23I03', 'stale_write', 409),
    ('23I04', 'precondition_required', 428),
    ('23I05', 'append_only', 500),
    ('23I06', 'exclusive_fact', 409),
    ('23I07', 'key_mismatch', 422),
    ('23I08', 'claim_lost', 409),
    ('23I09', 'lease_lost', 409),
    ('23I10', 'insufficient_funds', 402),
    ('23I11', 'transfer_refused', 422),
    ('23I12', 'claim_unfinished', 500),

    -- PostgreSQL's own codes that idem raises, under PostgreSQL's names.
    ('0A000', 'feature_not_supported', 500),
    ('22004', 'null_value_not_allowed', 500),
    ('22023', 'invalid_parameter_value', 500),
    ('25000', 'invalid_transaction_state', 500),
    ('25001', 'active_sql_transaction', 500),
    ('25006', 'read_only_sql_transaction', 503),
    ('2D000', 'invalid_transaction_termination', 500),
    ('40001', 'serialization_failure', 409),
    ('40P01', 'deadlock_detected', 409),
    ('42501', 'insufficient_privilege', 500),
    ('53100', 'disk_full', 503),
    ('54000', 'program_limit_exceeded', 500),
    ('55P03', 'lock_not_available', 409);
COMMENT ON VIEW idem.errors IS 'the SQLSTATEs that idem raises, each with its name and HTTP status';

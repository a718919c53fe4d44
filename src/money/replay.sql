--
-- The aggregate with which verify() replays an account's entries (see replay.c)
--

CREATE OR REPLACE FUNCTION idem._replay_event(
    state internal, at timestamptz, amount bigint, flags int, page int, balance bigint,
    min_balance bigint, max_balance bigint)
RETURNS internal LANGUAGE c IMMUTABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_replay_event';

CREATE OR REPLACE FUNCTION idem._finish_replay(state internal)
RETURNS bytea LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_finish_replay';

CREATE OR REPLACE AGGREGATE idem._replay(timestamptz, bigint, int, int, bigint, bigint, bigint) (
    SFUNC = idem._replay_event, STYPE = internal, SSPACE = 128, FINALFUNC = idem._finish_replay,
    PARALLEL = SAFE);

CREATE OR REPLACE FUNCTION idem._read_replay(
    replay bytea, OUT wrapped_balance bigint, OUT wrap_count bigint, OUT entries bigint,
    OUT last_at timestamptz, OUT wrong_at timestamptz, OUT unpaged_at timestamptz,
    OUT misplaced_at timestamptz, OUT violated_min_balance bigint, OUT violated_max_balance bigint,
    OUT violated_states int, OUT altered boolean, OUT overdrew boolean)
LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_read_replay';

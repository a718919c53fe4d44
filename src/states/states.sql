--
-- State machines
--

CREATE OR REPLACE FUNCTION idem._state_machine_guard() RETURNS trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_state_machine_guard';

CREATE OR REPLACE FUNCTION idem.add_state_machine(
    tbl regclass, col name, transitions jsonb, initial text[] = NULL,
    allow_repeats boolean = false, history boolean = NULL,
    action text = 'raise', validate boolean = true)
RETURNS boolean LANGUAGE c AS 'MODULE_PATHNAME', 'idem_add_state_machine';
COMMENT ON FUNCTION idem.add_state_machine IS
    'make a column refuse illegal, repeated and stale transitions';

CREATE OR REPLACE FUNCTION idem.remove_state_machine(tbl regclass, col name) RETURNS boolean
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_remove_state_machine';
COMMENT ON FUNCTION idem.remove_state_machine IS 'take the state machine off a column';

CREATE OR REPLACE FUNCTION idem.can_transition(tbl regclass, col name, from_state text, to_state text)
RETURNS boolean LANGUAGE c STABLE PARALLEL SAFE COST 20 AS 'MODULE_PATHNAME', 'idem_can_transition';
COMMENT ON FUNCTION idem.can_transition IS 'is this edge declared?';

CREATE OR REPLACE FUNCTION idem.classify_transition(tbl regclass, col name, from_state text, to_state text)
RETURNS text LANGUAGE c STABLE PARALLEL SAFE COST 20 AS 'MODULE_PATHNAME', 'idem_classify_transition';
COMMENT ON FUNCTION idem.classify_transition IS 'allowed, repeated, early, late or illegal';

CREATE OR REPLACE FUNCTION idem.plan_transitions(
    tbl regclass, col name, from_state text, to_state text, catch_up boolean = false)
RETURNS text[] LANGUAGE c STABLE PARALLEL SAFE COST 20 AS 'MODULE_PATHNAME', 'idem_plan_transitions';
COMMENT ON FUNCTION idem.plan_transitions IS 'the states to write for an event, in order';

CREATE OR REPLACE FUNCTION idem.state_diagram(tbl regclass, col name)
RETURNS text LANGUAGE c STABLE PARALLEL SAFE AS 'MODULE_PATHNAME', 'idem_state_diagram';
COMMENT ON FUNCTION idem.state_diagram IS 'a state machine as a Mermaid diagram';

CREATE OR REPLACE VIEW idem.transitions AS
SELECT g.tbl, g.columns[1] AS col, edge.key AS from_state, target.state AS to_state
FROM (SELECT * FROM idem.guards WHERE kind = 'state_machine' OFFSET 0) g,
     jsonb_each(g.rules::jsonb -> 'transitions') edge,
     jsonb_array_elements_text(edge.value) target (state);
COMMENT ON VIEW idem.transitions IS 'the declared edges of every state machine';

-- The history of a table says much about its rows, so it is for those who can read them all.
CREATE OR REPLACE VIEW idem.state_changes WITH (security_barrier) AS
SELECT tbl, col, key, from_state, to_state, changed_at, changed_by, xact
FROM idem.state_change_store
WHERE has_table_privilege(tbl::oid, 'SELECT') AND NOT row_security_active(tbl::oid);
COMMENT ON VIEW idem.state_changes IS 'the transitions of state machines that keep a history';

--
-- The planner support function
--

-- last.sql attaches this to every function that has a side effect.
CREATE OR REPLACE FUNCTION idem._plan_call(internal) RETURNS internal
LANGUAGE c STRICT AS 'MODULE_PATHNAME', 'idem_plan_call';

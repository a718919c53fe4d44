--
-- The part of health that covers limits
--

CREATE OR REPLACE VIEW idem._limits_health (problem, severity, subject, count, since, hint) AS
SELECT 'throttle_no_room', 'warning', name, denied, since,
       'New keys are denied. Unless this is an attack, raise idem.throttle_keys '
       'and restart the server.'
FROM idem._throttle_shortages();

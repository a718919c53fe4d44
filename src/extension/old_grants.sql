--
-- Restoring the grants in a dump of an older version
--

CREATE OR REPLACE FUNCTION idem._follow_old_grant() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_follow_old_grant';

CREATE EVENT TRIGGER idem_follow_old_grant ON ddl_command_start WHEN TAG IN ('GRANT', 'REVOKE')
EXECUTE FUNCTION idem._follow_old_grant();
COMMENT ON EVENT TRIGGER idem_follow_old_grant IS 'lets a GRANT name a function of idem by its former arguments';
ALTER EVENT TRIGGER idem_follow_old_grant ENABLE ALWAYS;

-- Gives the feature "backup" to each role that was granted all the tables of 1.0.
CREATE OR REPLACE FUNCTION idem._grant_new_tables() RETURNS boolean
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT bool_and(idem.grant_access(grantee, '{backup}'))
    FROM (SELECT CASE a.grantee WHEN 0 THEN 'public' ELSE pg_get_userbyid(a.grantee) END AS grantee
          FROM idem._objects, aclexplode(acl) a
          WHERE a.privilege_type = 'SELECT' AND a.grantee <> owner
          GROUP BY a.grantee
          HAVING array_agg(name) @> '{key_store, once_store, lease_store, state_change_store, exclusion_store,
                                      account_store, posting_store, hold_store, refund_store, limit_store,
                                      token_store, message_store, place_store, lane_store}') AS holders
$$;

CREATE OR REPLACE FUNCTION idem._extend_old_backup_grant() RETURNS event_trigger
LANGUAGE c AS 'MODULE_PATHNAME', 'idem_extend_old_backup_grant';

CREATE EVENT TRIGGER idem_lock_backup_grant ON ddl_command_start WHEN TAG IN ('GRANT')
EXECUTE FUNCTION idem._extend_old_backup_grant();
COMMENT ON EVENT TRIGGER idem_lock_backup_grant IS 'serializes a parallel restore''s grants on idem''s tables';

CREATE EVENT TRIGGER idem_extend_backup_grant ON ddl_command_end WHEN TAG IN ('GRANT')
EXECUTE FUNCTION idem._extend_old_backup_grant();
COMMENT ON EVENT TRIGGER idem_extend_backup_grant IS 'gives the backup role of an older dump the newer tables';

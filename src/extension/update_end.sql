--
-- The end of every update
--

-- A new object is granted to those who had a function of its name, and to the holders of its
-- features.  A plain GRANT here would count as part of the extension, and pg_dump would omit it.
SELECT idem._outside_extension(format('GRANT %s ON %s TO %s %s', privilege, target,
                                      CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END,
                                      CASE WHEN is_grantable THEN 'WITH GRANT OPTION' END))
FROM jsonb_to_recordset(current_setting('idem_script.grants')::jsonb)
     AS old (name name, feature text, grantee oid, is_grantable boolean)
LEFT JOIN idem._features USING (feature)
JOIN idem._objects new ON new.name = old.name OR new.name = ANY (names)
WHERE id <> ALL (current_setting('idem_script.old_objects')::oid[]);

DROP FUNCTION idem._outside_extension, idem._on_this_node, idem._drop_functions;

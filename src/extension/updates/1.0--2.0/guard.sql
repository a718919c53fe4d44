-- Guards are added and removed in C, without these.
DROP FUNCTION idem._put_guard, idem._drop_guard, idem._lock_own_table, idem._state_rules, idem._check_version_column;

-- 1.0 has no support function.
DO $$
BEGIN
    IF to_regprocedure('idem._place(internal)') IS NOT NULL THEN
        ALTER FUNCTION idem._place(internal) RENAME TO _plan_call;
    END IF;
END
$$;

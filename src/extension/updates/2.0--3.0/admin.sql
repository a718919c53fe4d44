-- These gain the argument before_cleanup.
SELECT idem._drop_functions('{_sweep, _sweep_pages}');

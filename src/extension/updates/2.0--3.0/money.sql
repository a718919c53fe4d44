-- It gains the argument overdraw.
SELECT idem._drop_functions('{transfer_all}');

SELECT idem._drop_functions('{_store_balances}');

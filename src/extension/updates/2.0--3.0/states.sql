-- It gains the arguments action and validate.
SELECT idem._drop_functions('{add_state_machine}');

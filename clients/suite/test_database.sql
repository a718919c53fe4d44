CREATE ROLE shop_test LOGIN CREATEDB PASSWORD :'password';
ALTER ROLE shop_test SET idem.testing = on;

CREATE DATABASE idem_template IS_TEMPLATE true;
\connect idem_template
CREATE EXTENSION idem;
SELECT idem.grant_access('shop_test'), idem.grant_access('shop_test', '{admin, inspect}');

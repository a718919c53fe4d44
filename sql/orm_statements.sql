--
-- Correct statements, as the server logged them from Django 6.0, SQLAlchemy 2.1, ActiveRecord 6.1,
-- Drizzle 0.45, Kysely 0.28 and Knex 3.3.  None may be rejected, and each must have its effect.
--
\set ECHO none
CREATE TABLE customers (id int PRIMARY KEY, name text, token text);
INSERT INTO customers SELECT n, 'c' || n FROM generate_series(1, 3) n;
CREATE TABLE orders (id int PRIMARY KEY, customer_id int REFERENCES customers, key text, amount int, status text, token text);
INSERT INTO orders SELECT n, n % 3 + 1, 'k' || n, n * 10, 'new' FROM generate_series(1, 6) n;
CREATE TABLE receipts (id serial PRIMARY KEY, key text UNIQUE, token text);
SELECT count(idem.open_account('b', name, 'EUR', NULL)) FROM unnest('{bank, shop}'::text[]) name;

CREATE TABLE statements (orm text, statement text, arguments text);
COPY statements FROM stdin;
Django	SELECT "orders"."id", "orders"."customer_id", "orders"."key", "orders"."amount", "orders"."status", "orders"."token", idem.issue_token('p', "orders"."key") AS "t" FROM "orders" WHERE "orders"."id" = 1 LIMIT 21	
Django	SELECT "orders"."id", "orders"."customer_id", "orders"."key", "orders"."amount", "orders"."status", "orders"."token", idem.issue_token('p', "orders"."key") AS "t" FROM "orders" WHERE "orders"."id" = 1 ORDER BY "orders"."id" ASC LIMIT 1	
Django	SELECT "orders"."id", "orders"."customer_id", "orders"."key", "orders"."amount", "orders"."status", "orders"."token", (idem.transfer('b', "orders"."key", 'bank', 'shop', "orders"."amount")).outcome AS "t" FROM "orders" ORDER BY "orders"."id" DESC LIMIT 1	
Django	SELECT "orders"."id", "orders"."customer_id", "orders"."key", "orders"."amount", "orders"."status", "orders"."token" FROM "orders" WHERE (idem.once('s', "orders"."key") AND "orders"."id" = 2) LIMIT 21	
Django	SELECT "orders"."id", "orders"."customer_id", "orders"."key", "orders"."amount", "orders"."status", "orders"."token" FROM "orders" WHERE (idem.once('s', "orders"."key") AND "orders"."id" = 2) ORDER BY "orders"."id" ASC LIMIT 1	
Django	SELECT "orders"."id", "orders"."customer_id", "orders"."key", "orders"."amount", "orders"."status", "orders"."token", (idem.transfer('b', "orders"."key", 'bank', 'shop', "orders"."amount")).outcome AS "t" FROM "orders" WHERE "orders"."id" = 1 LIMIT 21 FOR UPDATE	
Django	SELECT "orders"."id", "orders"."customer_id", "orders"."key", "orders"."amount", "orders"."status", "orders"."token", (idem.transfer('b', "orders"."key", 'bank', 'shop', "orders"."amount")).outcome AS "t" FROM "orders" WHERE "orders"."status" = 'new' ORDER BY "orders"."id" ASC LIMIT 1 FOR UPDATE SKIP LOCKED	
Django	SELECT "orders"."id", "orders"."customer_id", "orders"."key", "orders"."amount", "orders"."status", "orders"."token" FROM "orders" WHERE idem.once('s', "orders"."key")	
Django	SELECT "orders"."id", "orders"."customer_id", "orders"."key", "orders"."amount", "orders"."status", "orders"."token" FROM "orders" WHERE idem.once('s', "orders"."key") ORDER BY "orders"."amount" DESC	
Django	SELECT COUNT(*) AS "__count" FROM "orders" WHERE idem.once('s', "orders"."key")	
Django	SELECT 1 AS "a" FROM "orders" WHERE (idem.once('s', "orders"."key") AND "orders"."id" = 3) LIMIT 1	
Django	SELECT SUM("orders"."amount") AS "amount__sum" FROM "orders" WHERE idem.once('s', "orders"."key")	
Django	SELECT "orders"."customer_id" AS "customer", SUM("orders"."amount") AS "s" FROM "orders" WHERE idem.once('s', "orders"."key") GROUP BY 1	
Django	SELECT "orders"."id", "orders"."customer_id", "orders"."key", "orders"."amount", "orders"."status", "orders"."token", idem.issue_token('p', "customers"."name") AS "t", "customers"."id", "customers"."name", "customers"."token" FROM "orders" INNER JOIN "customers" ON ("orders"."customer_id" = "customers"."id")	
Django	SELECT "orders"."id", "orders"."customer_id", "orders"."key", "orders"."amount", "orders"."status", "orders"."token", (idem.transfer('b', "orders"."key", 'bank', 'shop', "orders"."amount")).outcome AS "t" FROM "orders" ORDER BY "orders"."amount" ASC LIMIT 3	
Django	UPDATE "orders" SET "token" = idem.issue_token('p', "orders"."key") WHERE "orders"."id" = 1	
Django	UPDATE "orders" SET "token" = idem.issue_token('p', "orders"."key") WHERE "orders"."id" IN (SELECT U0."id" FROM "orders" U0 INNER JOIN "customers" U1 ON (U0."customer_id" = U1."id") WHERE U1."name" = 'c1')	
Django	UPDATE "orders" SET "status" = 'paid' WHERE (idem.once('s', 'evt') AND "orders"."status" = 'new')	
Django	UPDATE "orders" SET "amount" = ("orders"."amount" + 1) WHERE (idem.once('s', "orders"."key") AND "orders"."id" = 1)	
Django	UPDATE "orders" SET "status" = 'paid' WHERE "orders"."id" IN (SELECT U0."id" FROM "orders" U0 INNER JOIN "customers" U1 ON (U0."customer_id" = U1."id") WHERE (idem.once('s', 'evt') AND U1."name" = 'c2'))	
Django	DELETE FROM "orders" WHERE (idem.once('s', 'evt') AND "orders"."id" = 1)	
Django	INSERT INTO "receipts" ("key", "token") VALUES ('r', idem.issue_token('p', 'r')) RETURNING "receipts"."id", "receipts"."token"	
Django	INSERT INTO "receipts" ("key", "token") VALUES ('a', idem.issue_token('p', 'a')), ('b', idem.issue_token('p', 'b')) ON CONFLICT DO NOTHING	
Django	UPDATE "orders" SET "token" = idem.issue_token('p', "orders"."key") WHERE "orders"."id" = 1 RETURNING "orders"."token"	
Django	UPDATE "orders" SET "token" = (CASE WHEN ("orders"."id" = 1) THEN idem.issue_token('p', "orders"."key") WHEN ("orders"."id" = 2) THEN idem.issue_token('p', "orders"."key") ELSE NULL END)::text WHERE "orders"."id" IN (1, 2)	
Django	SELECT DISTINCT "orders"."customer_id" AS "customer" FROM "orders" WHERE idem.once('s', "orders"."key")	
Django	SELECT "customers"."id", "customers"."name", "customers"."token", idem.issue_token('p', "customers"."name") AS "t" FROM "customers" WHERE EXISTS(SELECT 1 AS "a" FROM "orders" U0 WHERE U0."customer_id" = ("customers"."id") LIMIT 1)	
SQLAlchemy	SELECT idem.once($1::VARCHAR, $2::VARCHAR) AS once_1	's', 'evt'
SQLAlchemy	SELECT anon_1.outcome FROM idem.transfer($1::VARCHAR, $2::VARCHAR, $3::VARCHAR, $4::VARCHAR, $5::INTEGER) AS anon_1	'b', 'k', 'bank', 'shop', '5'
SQLAlchemy	SELECT anon_1.outcome FROM idem.transfer($1::VARCHAR, $2::VARCHAR, $3::VARCHAR, $4::VARCHAR, $5::INTEGER) AS anon_1 LIMIT $6::INTEGER	'b', 'k', 'bank', 'shop', '5', '1'
SQLAlchemy	SELECT orders.id, orders.customer_id, orders.key, orders.amount, orders.status, orders.token, idem.issue_token($1::VARCHAR, orders.key) AS issue_token_1 FROM orders WHERE orders.id = $2::INTEGER LIMIT $3::INTEGER	'p', '1', '1'
SQLAlchemy	SELECT orders.id, orders.customer_id, orders.key, orders.amount, orders.status, orders.token, idem.issue_token($1::VARCHAR, orders.key) AS issue_token_1 FROM orders WHERE orders.id = $2::INTEGER FOR UPDATE	'p', '1'
SQLAlchemy	SELECT orders.id, orders.customer_id, orders.key, orders.amount, orders.status, orders.token FROM orders WHERE idem.once($1::VARCHAR, orders.key)	's'
SQLAlchemy	SELECT orders.id, orders.customer_id, orders.key, orders.amount, orders.status, orders.token FROM orders WHERE orders.id = $1::INTEGER AND idem.once($2::VARCHAR, orders.key) FOR UPDATE NOWAIT	'1', 's'
SQLAlchemy	SELECT count(*) AS count_1 FROM (SELECT orders.id AS id, orders.customer_id AS customer_id, orders.key AS key, orders.amount AS amount, orders.status AS status, orders.token AS token FROM orders WHERE idem.once($1::VARCHAR, orders.key)) AS anon_1	's'
SQLAlchemy	SELECT orders.id, orders.customer_id, orders.key, orders.amount, orders.status, orders.token, idem.issue_token($1::VARCHAR, customers.name) AS issue_token_1 FROM orders JOIN customers ON customers.id = orders.customer_id	'p'
SQLAlchemy	SELECT orders.id, orders.customer_id, orders.key, orders.amount, orders.status, orders.token, idem.issue_token($1::VARCHAR, orders.key) AS issue_token_1, customers_1.id AS id_1, customers_1.name, customers_1.token AS token_1 FROM orders LEFT OUTER JOIN customers AS customers_1 ON customers_1.id = orders.customer_id ORDER BY orders.id LIMIT $2::INTEGER	'p', '2'
SQLAlchemy	SELECT EXISTS (SELECT * FROM orders WHERE orders.id = $1::INTEGER AND idem.once($2::VARCHAR, orders.key)) AS anon_1	'1', 's'
SQLAlchemy	UPDATE orders SET token=idem.issue_token($1::VARCHAR, orders.key) WHERE orders.id = $2::INTEGER RETURNING orders.token	'p', '1'
SQLAlchemy	UPDATE orders SET status=$1::VARCHAR WHERE orders.status = $2::VARCHAR RETURNING idem.transfer($3::VARCHAR, orders.key, $4::VARCHAR, $5::VARCHAR, orders.amount) AS transfer_1	'paid', 'new', 'b', 'bank', 'shop'
SQLAlchemy	UPDATE orders SET status=$1::VARCHAR FROM customers WHERE orders.customer_id = customers.id AND customers.name = $2::VARCHAR AND idem.once($3::VARCHAR, $4::VARCHAR)	'paid', 'c1', 's', 'evt'
SQLAlchemy	DELETE FROM orders WHERE orders.id = $1::INTEGER RETURNING idem.issue_token($2::VARCHAR, orders.key) AS issue_token_1	'1', 'p'
SQLAlchemy	DELETE FROM orders WHERE idem.once($1::VARCHAR, orders.key)	's'
SQLAlchemy	INSERT INTO receipts (key) SELECT orders.key FROM orders WHERE idem.once($1::VARCHAR, orders.key)	's'
SQLAlchemy	INSERT INTO receipts (key) SELECT $1::VARCHAR AS anon_1 WHERE idem.once($2::VARCHAR, $3::VARCHAR)	'r', 's', 'evt'
SQLAlchemy	INSERT INTO receipts (key, token) VALUES ($1::VARCHAR, idem.issue_token($2::VARCHAR, $3::VARCHAR)) ON CONFLICT DO NOTHING RETURNING receipts.id	'r', 'p', 'r'
SQLAlchemy	INSERT INTO orders (id, key) VALUES ($1::INTEGER, $2::VARCHAR) ON CONFLICT (id) DO UPDATE SET token = idem.issue_token($3::VARCHAR, $4::VARCHAR)	'1', 'k1', 'p', 'k1'
SQLAlchemy	WITH chosen AS MATERIALIZED (SELECT orders.id AS id, orders.key AS key, orders.amount AS amount FROM orders WHERE orders.status = $1::VARCHAR ORDER BY orders.id LIMIT $2::INTEGER FOR UPDATE SKIP LOCKED), called AS MATERIALIZED (SELECT chosen.id AS id, anon_1.outcome AS outcome FROM chosen, idem.transfer($3::VARCHAR, chosen.key, $4::VARCHAR, $5::VARCHAR, chosen.amount) AS anon_1) UPDATE orders SET status=called.outcome FROM called WHERE orders.id = called.id	'new', '2', 'b', 'bank', 'shop'
SQLAlchemy	UPDATE orders SET status=anon_1.outcome FROM idem.transfer($1::VARCHAR, $2::VARCHAR, $3::VARCHAR, $4::VARCHAR, $5::INTEGER) AS anon_1 WHERE orders.id = $6::INTEGER	'b', 'k', 'bank', 'shop', '5', '1'
SQLAlchemy	SELECT orders.id, anon_1.outcome FROM orders JOIN LATERAL idem.transfer($1::VARCHAR, orders.key, $2::VARCHAR, $3::VARCHAR, orders.amount) AS anon_1 ON true	'b', 'bank', 'shop'
SQLAlchemy	WITH unseen AS (SELECT orders.id AS id FROM orders WHERE idem.once($1::VARCHAR, orders.key)) UPDATE orders SET status=$2::VARCHAR WHERE orders.id IN (SELECT unseen.id FROM unseen)	's', 'seen'
SQLAlchemy	SELECT orders.id, part FROM orders, unnest(string_to_array(orders.key || $1::VARCHAR || orders.key, $2::VARCHAR)) AS part WHERE idem.once($3::VARCHAR, part)	',x', ',', 's'
SQLAlchemy	SELECT orders.key FROM orders WHERE orders.id < $1::INTEGER AND idem.once($2::VARCHAR, orders.key) UNION ALL SELECT customers.name FROM customers WHERE idem.once($3::VARCHAR, customers.name)	'3', 's', 's'
SQLAlchemy	SELECT orders.id, row_number() OVER (ORDER BY orders.amount) AS anon_1 FROM orders WHERE idem.once($1::VARCHAR, orders.key)	's'
SQLAlchemy	UPDATE orders SET token=idem.issue_token($1::VARCHAR, orders.key) WHERE orders.id = $2::INTEGER	'p', '1'
SQLAlchemy	SELECT orders.id AS orders_id, orders.customer_id AS orders_customer_id, orders.key AS orders_key, orders.amount AS orders_amount, orders.status AS orders_status, orders.token AS orders_token, idem.issue_token($1::VARCHAR, orders.key) AS issue_token_1 FROM orders WHERE orders.id = $2::INTEGER LIMIT $3::INTEGER	'p', '2', '1'
ActiveRecord	SELECT orders.*, idem.issue_token('p', orders.key) AS link FROM "orders" WHERE "orders"."id" = $1 LIMIT $2	'1', '1'
ActiveRecord	SELECT orders.*, (idem.transfer('b', key, 'bank', 'shop', amount)).outcome FROM "orders" WHERE "orders"."key" = $1 LIMIT $2	'k2', '1'
ActiveRecord	SELECT orders.*, idem.issue_token('p', orders.key) AS link FROM "orders" ORDER BY "orders"."id" ASC LIMIT $1	'1'
ActiveRecord	SELECT orders.*, (idem.transfer('b', key, 'bank', 'shop', amount)).outcome FROM "orders" ORDER BY "orders"."amount" DESC LIMIT $1	'1'
ActiveRecord	SELECT orders.*, (idem.transfer('b', key, 'bank', 'shop', amount)).outcome FROM "orders" WHERE "orders"."id" = $1 LIMIT $2 FOR UPDATE	'1', '1'
ActiveRecord	SELECT orders.*, (idem.transfer('b', key, 'bank', 'shop', amount)).outcome FROM "orders" WHERE "orders"."status" = $1 LIMIT $2 FOR UPDATE SKIP LOCKED	'new', '1'
ActiveRecord	SELECT "orders".* FROM "orders" WHERE (idem.once('s', orders.key)) AND "orders"."id" = $1 LIMIT $2	'1', '1'
ActiveRecord	SELECT "orders".* FROM "orders" WHERE (idem.once('s', orders.key)) LIMIT $1	'2'
ActiveRecord	SELECT "orders".* FROM "orders" WHERE (idem.once('s', orders.key))	
ActiveRecord	SELECT COUNT(*) FROM "orders" WHERE (idem.once('s', orders.key))	
ActiveRecord	SELECT SUM("orders"."amount") FROM "orders" WHERE (idem.once('s', orders.key))	
ActiveRecord	SELECT COUNT(*) AS count_all, "orders"."customer_id" AS orders_customer_id FROM "orders" WHERE (idem.once('s', orders.key)) GROUP BY "orders"."customer_id"	
ActiveRecord	SELECT 1 AS one FROM "orders" WHERE (idem.once('s', orders.key)) AND "orders"."id" = $1 LIMIT $2	'1', '1'
ActiveRecord	SELECT "orders"."id" FROM "orders" WHERE (idem.once('s', orders.key)) ORDER BY "orders"."amount" ASC	
ActiveRecord	SELECT DISTINCT "orders"."customer_id" FROM "orders" WHERE (idem.once('s', orders.key))	
ActiveRecord	UPDATE "orders" SET "status" = $1 WHERE (idem.once('s', orders.key))	'seen'
ActiveRecord	DELETE FROM "orders" WHERE (idem.once('s', orders.key)) AND "orders"."id" = $1	'1'
ActiveRecord	UPDATE "orders" SET "amount" = COALESCE("amount", 0) + $1 WHERE (idem.once('s', 'evt')) AND "orders"."id" = $2	'5', '1'
ActiveRecord	UPDATE "orders" SET "status" = $1 WHERE "orders"."id" IN (SELECT "orders"."id" FROM "orders" INNER JOIN "customers" ON "customers"."id" = "orders"."customer_id" WHERE (idem.once('s', 'evt')) AND "customers"."name" = $2)	'paid', 'c1'
ActiveRecord	UPDATE "orders" SET "status" = $1 WHERE "orders"."id" IN (SELECT "orders"."id" FROM "orders" WHERE (idem.once('s', 'evt')) ORDER BY "orders"."id" ASC LIMIT $2)	'paid', '2'
ActiveRecord	UPDATE "orders" SET token = idem.issue_token('p', key) WHERE "orders"."id" = $1	'1'
ActiveRecord	SELECT orders.*, idem.issue_token('p', orders.key) AS link FROM "orders" INNER JOIN "customers" ON "customers"."id" = "orders"."customer_id" WHERE "customers"."name" = $1	'c1'
ActiveRecord	SELECT idem.issue_token('p', key) FROM "orders" WHERE "orders"."id" = $1 LIMIT $2	'3', '1'
ActiveRecord	SELECT orders.*, (idem.transfer('b', key, 'bank', 'shop', amount)).outcome FROM "orders" WHERE "orders"."customer_id" = $1	'1'
ActiveRecord	SELECT orders.*, idem.issue_token('p', orders.key) AS link FROM "orders" ORDER BY "orders"."id" ASC LIMIT $1	'100'
Drizzle	select "id", idem.issue_token($1, "key") from "orders" where "orders"."id" = $2 limit $3	'p', '1', '1'
Drizzle	select (idem.transfer('b', "key", 'bank', 'shop', "amount")).outcome from "orders" where "orders"."id" = $1 for update	'1'
Drizzle	select "id", "customer_id", "key", "amount", "status", "token" from "orders" where idem.once($1, "orders"."key") order by "orders"."amount"	's'
Drizzle	select count(*) as count from "orders" where idem.once($1, "orders"."key");	's'
Drizzle	select idem.issue_token($1, "customers"."name") from "orders" left join "customers" on "customers"."id" = "orders"."customer_id"	'p'
Drizzle	update "orders" set "token" = idem.issue_token($1, "orders"."key") where "orders"."id" = $2 returning "id", "customer_id", "key", "amount", "status", "token"	'p', '1'
Drizzle	update "orders" set "status" = $1 where "orders"."status" = $2 returning (idem.transfer('b', "key", 'bank', 'shop', "amount")).outcome	'paid', 'new'
Drizzle	update "orders" set "status" = $1 from "customers" where ("customers"."id" = "orders"."customer_id" and idem.once($2, $3))	'paid', 's', 'evt'
Drizzle	insert into "receipts" ("id", "key", "token") values (default, $1, idem.issue_token($2, $3)), (default, $4, idem.issue_token($5, $6)) on conflict do nothing	'a', 'p', 'a', 'b', 'p', 'b'
Drizzle	delete from "orders" where ("orders"."id" = $1 and idem.once($2, $3))	'1', 's', 'evt'
Drizzle	with "unseen" as (select "id" from "orders" where idem.once($1, "orders"."key")) delete from "orders" where "orders"."id" in (select "id" from "unseen")	's'
Drizzle	select "customer_id", count(*) from "orders" where idem.once($1, "orders"."key") group by "orders"."customer_id"	's'
Kysely	select idem.once($1, $2) as "isNew"	's', 'evt'
Kysely	select "id", idem.issue_token($1, "orders"."key") as "t" from "orders" where "id" = $2 limit $3 for update	'p', '1', '1'
Kysely	select "id", "t"."outcome" from "orders" cross join lateral idem.transfer('b', key, 'bank', 'shop', amount) as "t" where "status" = $1	'new'
Kysely	insert into "receipts" ("key") select "key" from "orders" where idem.once($1, "orders"."key") on conflict ("key") do nothing	's'
Kysely	update "orders" set "token" = idem.issue_token($1, "orders"."key") where "customer_id" in (select "id" from "customers" where "name" = $2)	'p', 'c1'
Kysely	update "orders" set "status" = $1 where exists (select "id" from "customers" where "customers"."id" = "orders"."customer_id") and idem.once($2, $3)	'paid', 's', 'evt'
Kysely	with "unseen" as materialized (select * from "orders" where idem.once($1, "orders"."key")) select "unseen"."id", "name" from "unseen" inner join "customers" on "customers"."id" = "unseen"."customer_id"	's'
Kysely	with "paid" as (update "orders" set "status" = $1 returning "key", idem.issue_token($2, "orders"."key") as "token") insert into "receipts" ("key", "token") select * from "paid"	'paid', 'p'
Kysely	select "id", (select json_agg(idem.issue_token($1, "orders"."key")) as "a" from "orders" where "customer_id" = "customers"."id") as "links" from "customers"	'p'
Kysely	delete from "orders" where "amount" > $1 returning idem.issue_token($2, "orders"."key") as "t"	'30', 'p'
Knex	select "id", idem.issue_token($1, "key") as t from "orders" where "id" = $2 limit $3	'p', '1', '1'
Knex	select "id", idem.issue_token($1, "key") as t from "orders" order by "id" asc limit $2 for update skip locked	'p', '1'
Knex	select count(*) from "orders" where idem.once($1, "key")	's'
Knex	update "orders" set "amount" = "amount" + $1 where idem.once($2, "key")	'1', 's'
Knex	delete from "orders" where "id" = $1 and idem.once($2, "key")	'1', 's'
Knex	update "orders" set "token" = idem.issue_token($1, "key") where "id" = $2	'p', '2'
Knex	insert into "receipts" ("key", "token") values ($1, idem.issue_token($2, $3)) on conflict ("key") do update set "key" = excluded."key", "token" = excluded."token"	'r', 'p', 'r'
Knex	select "outcome" from idem.transfer($1, $2, $3, $4, $5) limit $6	'b', 'k', 'bank', 'shop', '5', '1'
\.

-- Returns 'ok', or what went wrong.  It undoes the statement.
CREATE FUNCTION try_statement(statement text, arguments text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    DEALLOCATE ALL;
    EXECUTE 'PREPARE captured AS ' || statement;
    EXECUTE 'EXECUTE captured' || coalesce('(' || nullif(arguments, '') || ')', '');
    IF EXISTS (TABLE idem.once_store) OR EXISTS (TABLE idem.token_store) OR EXISTS (TABLE idem.posting_store) THEN
        RAISE 'ok';
    END IF;
    RAISE 'no effect: %', statement;
EXCEPTION
    WHEN raise_exception THEN RETURN SQLERRM;
    WHEN feature_not_supported THEN RETURN SQLERRM || ': ' || statement;
END
$$;
CREATE VIEW results AS SELECT try_statement(statement, arguments) AS result, count(*) FROM statements GROUP BY 1 ORDER BY 1;
\set ECHO all
SELECT orm, count(*) FROM statements GROUP BY 1 ORDER BY 1;
TABLE results;
ANALYZE customers, orders;
SET plan_cache_mode = force_generic_plan;
TABLE results;

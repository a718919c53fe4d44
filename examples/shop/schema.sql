-- Run by a superuser, at the shop's first start on a database.
CREATE EXTENSION IF NOT EXISTS idem;
CREATE SCHEMA idem_shop;
SET LOCAL search_path = idem_shop;

CREATE TABLE customers (
    id      int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    session uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(),
    name    text NOT NULL DEFAULT 'Guest',
    email   text NOT NULL DEFAULT 'guest@example.com');

-- Prices and amounts are in cents.
CREATE TABLE products (id text PRIMARY KEY, name text NOT NULL, about text NOT NULL, price int NOT NULL);

INSERT INTO products VALUES
    ('mug', 'Enamel mug', 'Holds one coffee, however often you pour.', 1200),
    ('notebook', 'Ledger notebook', 'Append-only. Comes without an eraser.', 1850),
    ('stamp', 'PAID stamp', 'Stamp twice, and it still says it once.', 2400);

-- A cart's id becomes its order's, so one cart cannot become two orders.
CREATE TABLE carts (
    id       uuid NOT NULL UNIQUE DEFAULT gen_random_uuid(),
    customer int PRIMARY KEY REFERENCES customers,
    product  text NOT NULL REFERENCES products);

CREATE TABLE orders (
    id       uuid PRIMARY KEY,
    customer int NOT NULL REFERENCES customers,
    item     text NOT NULL,
    total    int NOT NULL,
    address  text NOT NULL,
    pay      text NOT NULL,  -- 'wallet' or 'transfer', as chosen at the checkout
    paid_by  text,           -- the reference of the bank payment that paid it
    status   text NOT NULL DEFAULT 'ordered',
    at       timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON orders (customer, at);

SELECT idem.add_state_machine('orders', 'status', initial => '{ordered}', history => true,
    transitions => '{"ordered": ["charging", "billed", "cancelled"], "charging": ["billed", "ordered"],
                     "billed": ["delivered"]}');

CREATE TABLE cards (
    id       int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer int NOT NULL REFERENCES customers,
    label    text NOT NULL);
CREATE INDEX ON cards (customer);

-- The money that we know has reached the bank: each reference once, and never changed.
CREATE TABLE payments (
    reference text PRIMARY KEY,
    customer  int NOT NULL REFERENCES customers,
    amount    int NOT NULL,
    order_id  uuid,
    at        timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON payments (order_id);

SELECT idem.add_ledger('payments', '{reference}');

-- Each request to debit a customer's bank account, for a top-up or for an order.
CREATE TABLE debits (
    id       int GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    customer int NOT NULL REFERENCES customers,
    amount   int NOT NULL,
    order_id uuid REFERENCES orders,
    status   text NOT NULL DEFAULT 'pending',  -- then 'booked', 'declined' or 'not_sent'
    at       timestamptz NOT NULL DEFAULT now());
CREATE INDEX ON debits (customer, id);

-- What the bank says has reached it. A reference is here twice if it was charged twice.
CREATE TABLE bank_statement (
    id uuid PRIMARY KEY DEFAULT gen_random_uuid(), LIKE payments INCLUDING DEFAULTS);

-- The fake bank's own memory. Only src/fakes/bank.ts uses it.
CREATE TABLE fake_bank_lines (LIKE bank_statement INCLUDING ALL);
CREATE TABLE fake_bank_verdicts (reference text PRIMARY KEY, verdict text NOT NULL);

-- Money enters the book through 'bank', which therefore has no floor. Both accounts are in most
-- transfers, and being busy lets those commit side by side.
SELECT idem.open_account('shop', 'bank', 'EUR', min_balance => NULL, busy => true);
SELECT idem.open_account('shop', 'sales', 'EUR', busy => true);

-- The application's role owns nothing, so it cannot remove a guard.
DO $$ BEGIN CREATE ROLE idem_shop; EXCEPTION WHEN duplicate_object OR unique_violation THEN NULL; END $$;
SELECT idem.grant_access('idem_shop');
GRANT USAGE ON SCHEMA idem_shop TO idem_shop;
GRANT SELECT ON products TO idem_shop;
GRANT SELECT, INSERT ON cards, payments, bank_statement TO idem_shop;
GRANT SELECT, INSERT, UPDATE ON customers, orders, debits, fake_bank_lines, fake_bank_verdicts TO idem_shop;
GRANT SELECT, INSERT, UPDATE, DELETE ON carts TO idem_shop;

-- Roles belong to the whole server, so each database gets a login of its own. Every shop on the
-- database reads it here, where only a superuser can.
CREATE TABLE login AS
SELECT 'idem_shop_' || left(gen_random_uuid()::text, 8) AS role, gen_random_uuid()::text AS password;
DO $$ BEGIN
    EXECUTE (SELECT format('CREATE ROLE %I LOGIN PASSWORD %L IN ROLE idem_shop', role, password) FROM login);
END $$;

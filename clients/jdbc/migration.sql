CREATE EXTENSION IF NOT EXISTS idem;

CREATE TABLE orders (id serial PRIMARY KEY, status text NOT NULL DEFAULT 'ordered', note text);
CREATE TABLE payments (reference text, amount bigint NOT NULL);

SELECT idem.add_state_machine('orders', 'status', initial => '{ordered}',
    transitions => '{"ordered": ["billed", "cancelled"], "billed": ["shipped"]}');
SELECT idem.add_ledger('payments', '{reference}');

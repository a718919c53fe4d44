CREATE EXTENSION IF NOT EXISTS idem;

-- "migrate reset" drops your tables, but not idem's. So if this runs a second time, forget idem's data.
DO $$ BEGIN
    IF NOT idem.once('prisma migrate', current_schema(), ttl => '1000 years')
        OR current_setting('idem.testing')::boolean
    THEN
        PERFORM idem.reset();
    END IF;
END $$;

CREATE TABLE orders (id serial PRIMARY KEY, note text NOT NULL);
CREATE TABLE credits (id serial PRIMARY KEY, reference text NOT NULL, amount int NOT NULL);
CREATE TABLE "Invoice" (
    id serial PRIMARY KEY, status text NOT NULL DEFAULT 'open', note text, version int NOT NULL DEFAULT 1);
CREATE TABLE "Payment" (id serial PRIMARY KEY, reference text NOT NULL, amount int NOT NULL);
CREATE UNIQUE INDEX "Payment_reference_key" ON "Payment" (reference);

SELECT idem.add_state_machine('"Invoice"', 'status', initial => '{open}',
    transitions => '{"open": ["billed", "cancelled"], "billed": ["paid"]}');
SELECT idem.add_version('"Invoice"', 'version');
SELECT idem.add_ledger('"Payment"', '{reference}');

// The sides of bench/workflows, in interleaved rounds.
import { randomUUID } from 'node:crypto';
import { createRequire } from 'node:module';
import pg from 'pg';
import { defineWorkflow } from 'pg-idem';
import { fromPool } from 'pg-idem/pg';

const CONCURRENCY = 16;
const ROUND_COUNT = 5;
const seconds = Number(process.argv[2] ?? 2);

const pool = new pg.Pool({ max: CONCURRENCY });
await pool.query('CREATE TABLE orders (id bigserial PRIMARY KEY, amount int, charge text)');

const reserve = async (db, amount) =>
  (await db.query('INSERT INTO orders (amount) VALUES ($1) RETURNING id', [amount])).rows[0].id;
const charge = async (id) => `charge-${id}`;
const book = async (db, id, receipt) =>
  (await db.query('UPDATE orders SET charge = $2 WHERE id = $1', [id, receipt])).rowCount;

const idem = fromPool(pool);
const payOrder = defineWorkflow({ name: 'pay-order' }, async (context, amount) => {
  const id = await context.runTransaction('reserve', (tx) => reserve(tx, amount));
  const receipt = await context.callExternal('charge', { call: charge, inquire: charge });
  return context.runTransaction('book', (tx) => book(tx, id, receipt));
});

const sides = {
  idem: () => idem.runWorkflow(payOrder, randomUUID(), 900),
  async 'no workflow'() {
    const id = await idem.transaction((tx) => reserve(tx, 900));
    const receipt = await charge(id);
    return idem.transaction((tx) => book(tx, id, receipt));
  },
};

// DBOS's steps write in autocommit, which is its cheapest form, though not atomic with the checkpoint.
const { DBOS } = process.env.DBOS_DIR
  ? createRequire(`${process.env.DBOS_DIR}/`)('@dbos-inc/dbos-sdk')
  : {};
if (DBOS) {
  const workflow = DBOS.registerWorkflow(
    async (amount) => {
      const id = await DBOS.runStep(() => reserve(pool, amount), { name: 'reserve' });
      const receipt = await DBOS.runStep(() => charge(id), { name: 'charge' });
      return DBOS.runStep(() => book(pool, id, receipt), { name: 'book' });
    },
    { name: 'payOrder' },
  );
  DBOS.setConfig({
    name: 'bench',
    systemDatabaseUrl: process.env.DATABASE_URL,
    systemDatabasePoolSize: CONCURRENCY + 2,
    logLevel: 'error',
  });
  await DBOS.launch();
  sides.DBOS = () => DBOS.withNextWorkflowID(randomUUID(), () => workflow(900));
}

async function measureRate(operation) {
  const start = performance.now();
  let count = 0;
  const loop = async () => {
    for (; performance.now() < start + 1000 * seconds; count++) await operation();
  };
  await Promise.all(Array.from({ length: CONCURRENCY }, loop));
  return (1000 * count) / (performance.now() - start);
}

const rates = Object.fromEntries(Object.keys(sides).map((name) => [name, []]));
for (let round = 0; round < ROUND_COUNT; round++) {
  for (const [name, operation] of Object.entries(sides)) rates[name].push(await measureRate(operation));
}

const getMedian = (values) => values.toSorted((a, b) => a - b)[values.length >> 1];
for (const [name, values] of Object.entries(rates)) {
  const ratio = getMedian(rates.idem.map((rate, round) => rate / values[round]));
  console.log(`${name.padEnd(12)} ${getMedian(values).toFixed(0).padStart(6)} a second   ${ratio.toFixed(2)}x`);
}
await Promise.all([pool.end(), DBOS?.shutdown()]);

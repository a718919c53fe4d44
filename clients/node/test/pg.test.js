import assert from 'node:assert/strict';
import { once } from 'node:events';
import { after, beforeEach, test } from 'node:test';
import { runner } from 'node-pg-migrate';
import pg from 'pg';
import { IdemError, NEVER_HAPPENED, NotSent, Postponed, recover, work } from 'pg-idem';
import { exclusion, ledger, stateMachine } from 'pg-idem/migrations';
import { fromPool, save } from 'pg-idem/pg';
import { reset } from 'pg-idem/testing';
import { psql, useDatabase } from './databases.js';

const superuser = process.env.PGUSER;
const migrate = (direction, count) =>
  runner({
    databaseUrl: process.env.DATABASE_URL,
    dir: 'pg/migrations',
    migrationsTable: 'pgmigrations',
    log() {},
    direction,
    count,
  });

useDatabase('node_pg');
await migrate('up');
const { idem, pool } = await import('./pg/db.js');
after(() => pool.end());

beforeEach(() => reset(idem, { invoices: [{ id: 1, status: 'billed' }] }));

const rows = async (text) => (await pool.query({ text, rowMode: 'array' })).rows;
const newInvoice = async () =>
  (await pool.query('INSERT INTO invoices DEFAULT VALUES RETURNING *')).rows[0];
const raises = (promise, condition, status) =>
  assert.rejects(promise, (error) => {
    assert.ok(error instanceof IdemError, error);
    assert.deepEqual([error.condition, error.status], [condition, status]);
    return true;
  });

test("the manual's route makes one order and one message", async (t) => {
  const server = (await import('./pg/express.js')).app.listen(0, '127.0.0.1');
  t.after(() => server.close());
  await once(server, 'listening');
  const headers = { User: '7', 'Idempotency-Key': 'k', 'Content-Type': 'application/json' };
  for (const replayed of [null, 'true']) {
    const url = `http://127.0.0.1:${server.address().port}/orders`;
    const response = await fetch(url, { method: 'POST', headers, body: '{"note": "tea"}' });
    assert.deepEqual(
      [response.headers.get('Idempotent-Replayed'), await response.json()],
      [replayed, { id: 1 }],
    );
  }
  assert.deepEqual(await rows('SELECT key, payload FROM idem.messages'), [
    ['order:1', { note: 'tea' }],
  ]);
});

test('a versioned row saves twice, and a stale copy does not', async () => {
  const invoice = await newInvoice();
  const stale = { ...invoice };

  await save(pool, 'invoices', invoice, { note: 'gift' });
  await save(pool, 'invoices', invoice, { status: 'billed' });

  assert.deepEqual(invoice, { id: 2, status: 'billed', note: 'gift', version: 3 });
  await raises(
    idem.transaction((tx) => save(tx, 'invoices', stale, { note: 'x', version: 9 })),
    'stale_write',
    409,
  );
  assert.equal(stale.version, 1);
  await assert.rejects(save(pool, 'invoices', { id: 9, version: 1 }, {}), /no longer exists/);
});

test('a row whose save was rolled back is stale until it is loaded again', async () => {
  for (const others of [0, 1, 2]) {
    const invoice = await newInvoice();
    const undone = idem.transaction(async (tx) => {
      await save(tx, 'invoices', invoice, { note: 'undone' });
      await save(tx, 'invoices', invoice, { note: 'undone too' });
      throw new RangeError();
    });
    await assert.rejects(undone, RangeError);
    for (let n = 0; n < others; n++) await rows("UPDATE invoices SET note = 'theirs'");
    await assert.rejects(save(pool, 'invoices', invoice, { note: 'mine' }), { code: '23I03' });

    const fresh = await pool.query('SELECT * FROM invoices WHERE id = $1', [invoice.id]);
    await save(pool, 'invoices', Object.assign(invoice, fresh.rows[0]), { note: 'mine' });
  }
});

test("idem's errors have their status, and other errors stay as they are", async () => {
  const bill = (db) => db.query("UPDATE invoices SET status = 'billed'");
  await raises(idem.transaction(bill), 'repeated_transition', 409);
  const explained = await bill(pool).catch((error) => idem.explain(error));
  assert.deepEqual([explained.code, explained.cause.code], ['23I02', '23I02']);
  assert.deepEqual(explained.toJSON(), {
    type: 'about:blank',
    title: 'Conflict',
    status: 409,
    detail: 'repeated_transition',
    code: 'repeated_transition',
    error: { code: 'repeated_transition', message: 'repeated_transition' },
  });

  await rows("SELECT idem.open_account('b', a, 'EUR') FROM unnest('{ann, shop}'::text[]) a");
  const pay = (tx) => tx.query("SELECT * FROM idem.transfer('b', 'k', 'ann', 'shop', 5)");
  await raises(idem.transaction(pay), 'insufficient_funds', 402);
  await assert.rejects(
    idem.transaction((tx) => tx.query('SELECT 1 / 0')),
    pg.DatabaseError,
  );
});

test('a commit that turned into a rollback is an error', async () => {
  const swallow = async (tx) => {
    await tx.query("INSERT INTO orders (note) VALUES ('lost')");
    await tx.query('SELECT 1 / 0').catch(() => {});
  };
  await assert.rejects(idem.transaction(swallow), /rolled back/);
  assert.deepEqual(await rows('TABLE orders'), []);
});

test('a transaction cannot be used after its end', async () => {
  const tx = await idem.transaction(async (tx) => tx);
  await assert.rejects(tx.query('SELECT 1'), /has ended/);
});

test('an event without a proper id is refused', async () => {
  for (const id of [undefined, null, {}, 2 ** 53]) {
    await assert.rejects(async () => idem.once('s', id, assert.fail), TypeError);
  }
});

test('a pool in pipeline mode works too', async (t) => {
  const piped = new pg.Pool({ connectionString: process.env.DATABASE_URL, pipeline: true });
  t.after(() => piped.end());
  const handle = () => fromPool(piped).once('s', 'k', newInvoice);
  assert.deepEqual([await handle(), await handle()], [true, false]);
});

/** Runs a worker for one step. */
async function step(worker, definition, method) {
  const stop = new AbortController();
  const stopping = (...args) => {
    stop.abort();
    return definition[method](...args);
  };
  await worker(idem, { ...definition, [method]: stopping }, { signal: stop.signal, onError() {} });
}

test('an inquiry that was not sent leaves its key, and only NEVER_HAPPENED frees it', async () => {
  await rows("SELECT * FROM idem.claim_http('pay 7', 'POST', '/', 'k', '', lease => '1 ms')");
  const call = { name: 'pay', inquireAfter: '1 ms' };
  await step(recover, { ...call, inquire: () => Promise.reject(new NotSent()) }, 'inquire');
  assert.deepEqual(await rows('SELECT tries FROM idem.keys'), [[2]]);
  for (const nothing of [undefined, null, false]) {
    const settle = async () => Response.json('credited');
    await step(recover, { ...call, inquire: async () => nothing, settle }, 'inquire');
    assert.deepEqual(await rows('SELECT status FROM idem.keys'), [[null]]);
  }
  await step(recover, { ...call, inquire: async () => NEVER_HAPPENED }, 'inquire');
  assert.deepEqual(await rows('SELECT tries FROM idem.keys'), []);
});

test('a postponed message keeps its tries, and a failure after its delivery leaves doubt', async () => {
  const message = () => rows('SELECT state, tries, in_doubt FROM idem.messages');
  await idem.transaction((tx) => idem.enqueue(tx, 'q', 'k', [1]));
  await step(work, { queue: 'q', deliver: () => Promise.reject(new Postponed('0')) }, 'deliver');
  assert.deepEqual(await message(), [['waiting', 0, false]]);
  await step(
    work,
    { queue: 'q', deliver() {}, settle: () => Promise.reject(new NotSent('\0')) },
    'deliver',
  );
  assert.deepEqual(await message(), [['waiting', 1, true]]);
});

test('a result that cannot be stored does not make its delivery happen again', async () => {
  const circular = {};
  circular.self = circular;
  for (const [n, result] of [circular, 1n, '\0', '\ud800', '\\u0000'].entries()) {
    await idem.transaction((tx) => idem.enqueue(tx, 'q', `k${n}`, {}));
    await step(work, { queue: 'q', deliver: () => result }, 'deliver');
  }
  assert.deepEqual(await rows('SELECT state, result FROM idem.messages ORDER BY key'), [
    ...Array(4).fill(['done', null]),
    ['done', '\\u0000'],
  ]);
});

test('reset empties ledgers and keys, loads fixtures, and leaves the guards on', async () => {
  const fixtures = {
    payments: [{ reference: 'a', amount: 1 }],
    invoices: [{}, { id: 7, status: 'paid' }],
  };
  const triggers = () => rows('SELECT tgname, tgenabled FROM pg_trigger ORDER BY oid');
  const before = await triggers();
  for (let round = 0; round < 2; round++) {
    await reset(idem, fixtures);
    assert.equal(await idem.once('s', 'k', async () => {}), true);
    assert.equal((await newInvoice()).id, 8);
  }
  assert.deepEqual(await rows('TABLE payments'), [['a', 1]]);
  assert.deepEqual(await triggers(), before);
  assert.equal((await rows('TABLE pgmigrations')).length, 2);
  await reset(idem, {}, ['payments']);
  assert.deepEqual([await rows('TABLE payments'), await rows('TABLE invoices')], [[['a', 1]], []]);
});

test('steps keep odd names as text, and a changed state machine comes back', async () => {
  const [table, state] = [`It's "odd"`, "a'\\{b}"];
  const first = { transitions: { [state]: ['b'] } };
  const steps = [
    stateMachine(table, 's', first),
    stateMachine(table, 's', { transitions: { x: ['y'] }, initial: ['x'] }, first),
    ledger('public.payments', ['reference']),
    ledger('refunds', ['reference']),
    exclusion(['payments', 'refunds']),
  ];
  await rows(`CREATE TABLE "It's ""odd""" (s text); CREATE TABLE refunds (reference text)`);
  for (const { up } of steps) await pool.query(up);
  for (const { down } of [steps[4], steps[3], steps[1]]) await pool.query(down);
  await pool.query(`INSERT INTO "It's ""odd""" VALUES ($1)`, [state]);
  await pool.query(`UPDATE "It's ""odd""" SET s = 'b'`);
});

// Last, because it changes the database that DATABASE_URL names.
test('migrating down removes the guards, and keeps the extension and its money', async () => {
  useDatabase('node_pg_empty', superuser, 'template0');
  await migrate('up');
  assert.equal(psql('-c', 'SELECT count(*) FROM idem.guards'), '3');
  psql(
    '-c',
    "SELECT idem.open_account('b', 'ann', 'EUR')",
    '-c',
    "INSERT INTO orders VALUES (1, 'real')",
  );

  const production = new pg.Pool({ connectionString: process.env.DATABASE_URL });
  await assert.rejects(
    reset(fromPool(production)).finally(() => production.end()),
    ({ cause }) => /idem.testing|test database/.test(cause.message),
  );
  assert.equal(psql('-c', 'SELECT note FROM orders'), 'real');

  await migrate('down', 1);
  assert.equal(psql('-c', 'SELECT count(*) FROM idem.guards'), '0');
  await migrate('down', 1);
  await migrate('up');
  assert.equal(psql('-c', 'SELECT account FROM idem.balances'), 'ann');
});

import assert from 'node:assert/strict';
import { after, test } from 'node:test';
import { applyEvent } from 'pg-idem';
import { lostUpdateGuard, stateMachine } from 'pg-idem/migrations';
import { psql, useDatabase } from './databases.js';

useDatabase('node_guards');
psql('-1f', 'prisma/migrations/1_shop/migration.sql');
const { idem, prisma } = await import('./prisma/db.js');
const { idem: pgIdem, pool } = await import('./pg/db.js');
after(() => Promise.all([prisma.$disconnect(), pool.end()]));

/** Loads a credit, lets another transaction spend 70, and spends 60 from the loaded amount. */
const loseUpdate = (id) =>
  idem.transaction(async (tx) => {
    const { amount } = await tx.credit.findUniqueOrThrow({ where: { id } });
    psql('-c', 'UPDATE credits SET amount = amount - 70');
    return tx.credit.update({ where: { id }, data: { amount: amount - 60 } });
  });

test("Prisma's plain load and save raises once the guard leaves log mode", async () => {
  const logging = lostUpdateGuard('credits', { action: 'log' });
  const raising = lostUpdateGuard('credits', { columns: ['amount'] }, { action: 'log' });
  const { id } = await prisma.credit.create({ data: { reference: 'card', amount: 100 } });

  psql('-c', logging.up, '-c', raising.up);
  await assert.rejects(loseUpdate(id), { condition: 'stale_write', status: 409 });
  assert.equal(psql('-c', 'SELECT amount FROM credits'), '30');

  psql('-c', raising.down);
  assert.equal((await loseUpdate(id)).amount, -30);
  psql('-c', logging.down);
  assert.equal(psql('-c', "SELECT count(*) FROM idem.guards WHERE kind = 'lost_update'"), '0');
});

const STATES = ['pending', 'paid', 'refunded'];
const ORDERS = ['012', '021', '102', '120', '201', '210'];
const machine = stateMachine('charges', 'status', {
  transitions: { pending: ['paid'], paid: ['refunded'] },
  initial: ['pending'],
  action: 'raise',
  validate: false,
});
psql('-c', 'CREATE TABLE charges (id text PRIMARY KEY, status text)', '-c', machine.up);

for (const [name, database] of Object.entries({ pg: pgIdem, prisma: idem })) {
  const query = (tx, text, ...values) => database.driver.query({ text, values }, tx);
  const webhook = {
    scope: name,
    table: 'charges',
    column: 'status',
    loadState: async (tx, id) =>
      (await query(tx, 'SELECT status FROM charges WHERE id = $1', id))[0]?.status,
    async saveState(tx, id, state) {
      const update = 'UPDATE charges SET status = $2 WHERE id = $1 RETURNING id';
      if ((await query(tx, update, id, state)).length === 0) {
        await query(tx, 'INSERT INTO charges VALUES ($1, $2) RETURNING id', id, state);
      }
    },
    fetchState: async () => 'refunded',
  };

  test(`${name}: events end in the last state, in every order and with duplicates`, async () => {
    for (const [step, order] of [0, 1].flatMap((step) => ORDERS.map((order) => [step, order]))) {
      const subject = `${name} ${step} ${order}`;
      const pending = [...order, ...order].map(Number);
      for (const index of pending) {
        const event = {
          key: subject + index,
          subject,
          sequence: step * index,
          state: STATES[index],
        };
        await applyEvent(database, webhook, event).catch((error) => {
          assert.equal(error.condition, 'illegal_transition', error);
          assert.ok(pending.push(index) < 50);
        });
      }
      assert.equal(await webhook.loadState(undefined, subject), 'refunded');
    }
  });
}

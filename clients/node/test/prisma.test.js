import assert from 'node:assert/strict';
import { after, beforeEach, test } from 'node:test';
import { PrismaPg } from '@prisma/adapter-pg';
import pg from 'pg';
import { fromPrisma, save } from 'pg-idem/prisma';
import { reset } from 'pg-idem/testing';
import { psql, useDatabase } from './databases.js';
import { PrismaClient } from './prisma/generated/client.js';

const superuser = process.env.PGUSER;
const migrate = () => psql('-1f', 'prisma/migrations/1_shop/migration.sql');

useDatabase('node_prisma');
migrate();
const { idem, prisma } = await import('./prisma/db.js');
after(() => prisma.$disconnect());

beforeEach(() => reset(idem, { Invoice: [{ id: 1, status: 'billed' }] }));

test("the manual's route replays under inject(), and compares the body", async () => {
  const { app } = await import('./prisma/fastify.js');
  const headers = { user: '7', 'idempotency-key': 'k' };
  const post = (note) => app.inject({ method: 'POST', url: '/orders', headers, body: { note } });
  const [first, again, other] = [await post('tea'), await post('tea'), await post('coffee')];
  assert.deepEqual([first.statusCode, again.statusCode, other.statusCode], [201, 201, 422]);
  assert.deepEqual([first.json(), again.json()], Array(2).fill({ id: 1, note: 'tea' }));
});

test('a versioned row saves twice, and a stale copy does not', async () => {
  const invoice = await prisma.invoice.create({ data: {} });
  const stale = { ...invoice };

  await save(prisma.invoice, invoice, { note: 'gift' });
  await save(prisma.invoice, invoice, { status: 'billed' });

  assert.deepEqual(invoice, { id: 2, status: 'billed', note: 'gift', version: 3 });
  const late = idem.transaction((tx) => save(tx.invoice, stale, { note: 'x' }));
  await assert.rejects(late, { name: 'IdemError', condition: 'stale_write', status: 409 });
});

test("a row whose save was rolled back is stale, in Prisma's own transaction too", async () => {
  const invoice = await prisma.invoice.create({ data: {} });
  const undone = prisma.$transaction(async (tx) => {
    await save(tx.invoice, invoice, { note: 'undone' });
    throw new RangeError();
  });
  await assert.rejects(undone, RangeError);
  await prisma.invoice.updateMany({ data: { note: 'theirs' } });
  const late = idem.transaction((tx) => save(tx.invoice, invoice, { note: 'mine' }));
  await assert.rejects(late, { condition: 'stale_write' });
});

test('errors of models and of raw queries have their status', async () => {
  const bill = (tx) => tx.invoice.update({ where: { id: 1 }, data: { status: 'billed' } });
  const billRaw = (tx) => tx.$executeRaw`UPDATE "Invoice" SET status = 'billed'`;
  for (const work of [bill, billRaw])
    await assert.rejects(idem.transaction(work), { code: '23I02', status: 409 });
  const pay = (tx) => tx.payment.create({ data: { reference: 'a', amount: 1 } });
  await idem.transaction(pay);
  await assert.rejects(idem.transaction(pay), { code: 'P2002' });
});

test('a commit that turned into a rollback is an error', async () => {
  const swallow = (tx) => tx.$queryRaw`SELECT 1 / 0`.catch(() => {});
  await assert.rejects(idem.transaction(swallow), /aborted/);
});

test('a commit that fails gives its connection back', async (t) => {
  const pool = new pg.Pool({ connectionString: process.env.DATABASE_URL });
  t.after(() => pool.end());
  const leaveOpen = (tx) => tx.$queryRaw`SELECT outcome FROM idem.claim('s', 'k', 'r')`;
  const own = fromPrisma(
    new PrismaClient({
      adapter: new PrismaPg(pool),
      transactionOptions: { maxWait: 30_000, timeout: 60_000 },
    }),
  );
  await assert.rejects(own.transaction(leaveOpen), { condition: 'claim_unfinished' });
  assert.equal(pool.idleCount, pool.totalCount);
});

// Last, because it changes the database that psql connects to.
test('a reset forgets the keys of the rows that it deleted, or fails', () => {
  const claim = () => psql('-c', "SELECT outcome FROM idem.run('s', 'k', 'SELECT 1')");
  // What "prisma migrate reset" sends before it applies the migrations again.
  const dropTables = () =>
    psql('-c', 'DROP SCHEMA "public" CASCADE', '-c', 'CREATE SCHEMA "public"');

  useDatabase('node_prisma_empty', superuser, 'template0');
  psql('-c', 'CREATE EXTENSION idem');
  assert.equal(claim(), 'new');
  migrate();
  assert.equal(claim(), 'replay', 'a first deployment keeps what idem holds');

  dropTables();
  assert.throws(migrate, /idem.testing/);
  assert.equal(claim(), 'replay');

  psql('-c', 'ALTER DATABASE node_prisma_empty SET idem.testing = on');
  for (let round = 0; round < 2; round++) {
    dropTables();
    migrate();
    assert.equal(claim(), 'new');
  }
});

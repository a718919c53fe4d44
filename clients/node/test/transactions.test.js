// What a handler can do to its transaction and to the pool, with each database library.
import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { after, beforeEach, describe, test } from 'node:test';
import { PrismaPg } from '@prisma/adapter-pg';
import { sql as drizzleSql } from 'drizzle-orm';
import { drizzle } from 'drizzle-orm/node-postgres';
import { CamelCasePlugin, Kysely, sql as kyselySql, PostgresDialect } from 'kysely';
import pg from 'pg';
import { fromDrizzle } from 'pg-idem/drizzle';
import { fromKysely } from 'pg-idem/kysely';
import { fromPool } from 'pg-idem/pg';
import { fromPrisma } from 'pg-idem/prisma';
import { reset } from 'pg-idem/testing';
import { psql, useDatabase } from './databases.js';
import * as schema from './drizzle/schema.js';
import { Prisma, PrismaClient } from './prisma/generated/client.js';

useDatabase('node_transactions');
psql('-c', 'CREATE TABLE orders (id serial, note text)');

const statements = JSON.parse(readFileSync('transaction_control.json', 'utf8'));
const pools = [];
after(() => Promise.all(pools.map((pool) => pool.end())));

function createPool(max) {
  pools.push(new pg.Pool({ connectionString: process.env.DATABASE_URL, max }));
  return pools.at(-1);
}

/** Each returns idem on `pool`, the library's object for the pool, and how it runs SQL text. */
const libraries = {
  pg: (pool) => [fromPool(pool), pool, (db, text) => db.query(text)],
  drizzle(pool) {
    const db = drizzle(pool, { schema });
    return [fromDrizzle(db), db, (db, text) => db.execute(drizzleSql.raw(text))];
  },
  kysely(pool) {
    const plugins = [new CamelCasePlugin()];
    const db = new Kysely({ dialect: new PostgresDialect({ pool }), plugins });
    return [fromKysely(db), db, (db, text) => kyselySql.raw(text).execute(db)];
  },
  prisma(pool) {
    const transactionOptions = { maxWait: 30_000, timeout: 60_000 };
    const db = new PrismaClient({ adapter: new PrismaPg(pool), transactionOptions });
    return [fromPrisma(db), db, (db, text) => db.$executeRawUnsafe(text)];
  },
};

const observer = createPool(1);
const getColumn = async (text) => (await observer.query({ text, rowMode: 'array' })).rows.flat();
const getNotes = () => getColumn('SELECT note FROM orders ORDER BY id');
const insertSql = (note) => `INSERT INTO orders (note) VALUES ('${note}')`;
const getMessage = (error) => `${error.message} ${error.cause?.message}`;
beforeEach(() => reset(fromPool(observer)));

for (const [name, connect] of Object.entries(libraries)) {
  describe(name, () => {
    // With one connection, anything that needs a second one fails.
    const [idem, db, executeSql] = connect(createPool(1));
    const execute = async (tx, text) => executeSql(tx, text);

    test('no statement ends the transaction', async () => {
      await idem.transaction(async (tx) => {
        await execute(tx, insertSql('before'));
        for (const text of statements.rejected) {
          await assert.rejects(
            execute(tx, text),
            (e) => /not allowed in a/.test(getMessage(e)),
            text,
          );
        }
        assert.deepEqual(await getNotes(), []);
      });
      assert.deepEqual(await getNotes(), ['before']);
    });

    test('a statement that only resembles one runs', async () => {
      await idem.transaction(async (tx) => {
        for (const text of statements.allowed) await execute(tx, text);
      });
    });

    test('explain, once and transaction use no second connection', async () => {
      const stale = `DO $$ BEGIN RAISE SQLSTATE '23I03'; END $$`;
      await idem.transaction(async (tx) => {
        const insertOnce = () =>
          idem.once('s', 'k', (nested) => execute(nested, insertSql('once')));
        assert.deepEqual(await Promise.all([insertOnce(), insertOnce()]), [true, false]);

        const failing = idem.once('s', 'failing', async (nested) => {
          await execute(nested, insertSql('rolled back'));
          await execute(nested, stale).catch(async (error) => {
            assert.equal((await idem.explain(error)).status, 409);
            throw error;
          });
        });
        await assert.rejects(failing, { condition: 'stale_write', sqlstate: '23I03' });
        assert.equal(await idem.once('s', 'failing', async () => {}), true);
        await execute(tx, insertSql('after'));
        assert.deepEqual(await getNotes(), []);
      });
      assert.deepEqual(await getNotes(), ['once', 'after']);
    });

    test('enqueue commits and rolls back with the transaction', async () => {
      await idem.transaction((tx) => idem.enqueue(tx, 'q', 'kept', { order_id: 1 }));
      const failing = idem.transaction(async (tx) => {
        await idem.enqueue(tx, 'q', 'undone', {});
        throw new RangeError();
      });
      await assert.rejects(failing, RangeError);
      assert.deepEqual(await getColumn('SELECT payload FROM idem.messages'), [{ order_id: 1 }]);
    });

    test('a caught error that aborted the transaction fails the commit', async () => {
      await assert.rejects(idem.transaction((tx) => execute(tx, 'SELECT 1 / 0').catch(() => {})));
    });

    // Prisma's own timeout ends this wait.
    if (name === 'prisma') return;

    test('a handler that exhausts the pool gets an error, and the pool recovers', async () => {
      await assert.rejects(
        idem.transaction(() => execute(db, insertSql('late'))),
        (error) => /pool is exhausted.*through `tx`/.test(getMessage(error)),
      );
      await idem.transaction((tx) => execute(tx, insertSql('next')));
      assert.deepEqual(await getNotes(), ['next']);
    });
  });
}

describe('node-postgres', () => {
  const pool = createPool(2);
  const idem = fromPool(pool);

  test("Drizzle's transaction on the handler's connection is a savepoint", async () => {
    const deliver = () =>
      idem.once('webhook', 'evt_1', async (tx) => {
        const db = drizzle(tx);
        const insert = (db, note) => db.insert(schema.orders).values({ note });
        await db.transaction((nested) => insert(nested, 'released'));
        await assert.rejects(
          db.transaction((nested) => insert(nested, 'undone').then(() => nested.rollback())),
        );
        await assert.rejects(
          db.transaction((nested) => nested.execute('SELECT 1 / 0').catch(() => {})),
        );
        await insert(db, 'credit');
      });
    assert.deepEqual([await deliver(), await deliver()], [true, false]);
    assert.deepEqual(await getNotes(), ['released', 'credit']);
  });

  test('a nested transaction cannot overlap another, stay open or change the isolation', async () => {
    const run = (...texts) =>
      idem.transaction(async (tx) => {
        for (const text of texts) await tx.query({ text });
      });
    await assert.rejects(run('BEGIN', 'BEGIN'), /cannot overlap/);
    await assert.rejects(run('BEGIN', insertSql('open')), /no matching COMMIT/);
    await assert.rejects(run('BEGIN', 'COMMIT', 'COMMIT'), /not allowed/);
    await assert.rejects(run('BEGIN', 'COMMIT AND CHAIN'), /not allowed/);
    await assert.rejects(run('BEGIN ISOLATION LEVEL SERIALIZABLE'), { sqlstate: '25001' });
    await run('START TRANSACTION ISOLATION LEVEL READ COMMITTED, READ ONLY', 'END', insertSql('a'));
    assert.deepEqual(await getNotes(), ['a']);
  });

  test('callbacks and submittables are checked too', async () => {
    await idem.transaction(async (tx) => {
      const query = (text) => new Promise((resolve) => tx.query(text, resolve));
      assert.match((await query('ROLLBACK')).message, /not allowed/);
      assert.deepEqual([await query('BEGIN'), await query('ROLLBACK')], [null, null]);
      assert.throws(() => tx.query(new pg.Query('COMMIT')), /not allowed/);
    });
  });

  test('a query on the pool works while it has a free connection', async () => {
    const { rows } = await idem.transaction(() => pool.query('SELECT 1 AS one'));
    assert.deepEqual(rows, [{ one: 1 }]);
  });

  test('a second connection that is slow to open is not an exhausted pool', async (t) => {
    t.mock.timers.enable({ apis: ['setTimeout'] });
    const newPool = createPool(2);
    await fromPool(newPool).transaction(() => {
      const querying = newPool.query('SELECT 1');
      t.mock.timers.tick(60_000);
      return querying;
    });
  });

  test('an error in autocommit leaves the connection in the pool, unless it was lost', async () => {
    const idem = fromPool(createPool(1));
    const query = (text) => idem.query({ text, values: [] });
    const getPid = async () => (await query('SELECT pg_backend_pid() AS pid'))[0].pid;
    const firstPid = await getPid();
    await assert.rejects(query('SELECT 1 / 0'));
    assert.equal(await getPid(), firstPid);
    await assert.rejects(query('SELECT pg_terminate_backend(pg_backend_pid()), pg_sleep(60)'));
    assert.notEqual(await getPid(), firstPid);
  });

  test('a savepoint that is not awaited still ends before the commit', async () => {
    await idem.transaction(async () => {
      void idem.once('s', 'k', (nested) => nested.query(insertSql('not awaited')));
    });
    assert.deepEqual(await getNotes(), ['not awaited']);
  });

  test('work that outlives its handler gets a transaction of its own', async () => {
    let resume;
    const { later } = await idem.transaction(async () => ({
      later: new Promise((resolve) => {
        resume = resolve;
      }).then(() => idem.transaction((tx) => tx.query(insertSql('later')))),
    }));
    resume();
    await later;
    assert.deepEqual(await getNotes(), ['later']);
  });

  test('statements are prepared, but not behind a pooler or after DISCARD ALL', async () => {
    const countPrepared = async (pool) => {
      for (const key of ['a', 'b', 'c']) await fromPool(pool).once('s', key, async () => {});
      return (await pool.query('TABLE pg_prepared_statements')).rowCount;
    };
    const direct = createPool(1);
    await assert.rejects(fromPool(direct).once('', 'k', assert.fail), { sqlstate: '22023' });
    assert.equal(await countPrepared(direct), 1);
    await direct.query('DISCARD ALL');
    assert.equal(await countPrepared(direct), 0);

    // A pooler reports a process ID that no backend has.
    const pooled = createPool(1).on('connect', (client) => Object.assign(client, { processID: 1 }));
    assert.equal(await countPrepared(pooled), 0);
  });

  test('once takes a ttl', async () => {
    const deliver = () => idem.once('s', 'k', async () => {}, { ttl: '1 microsecond' });
    assert.deepEqual([await deliver(), await deliver()], [true, true]);
  });
});

test("Drizzle's transaction has the schema, and enqueue follows its savepoints", async () => {
  const [idem] = libraries.drizzle(createPool(1));
  const tx = await idem.transaction(async (tx) => {
    await tx.insert(schema.orders).values({ note: 'tea' });
    assert.deepEqual(await tx.query.orders.findMany(), [{ id: 1, note: 'tea' }]);
    await assert.rejects(
      tx.transaction((nested) => idem.enqueue(nested, 'q', 'k', {}).then(() => nested.rollback())),
    );
    return tx;
  });
  assert.deepEqual(await getColumn('SELECT key FROM idem.messages'), []);
  await assert.rejects(tx.execute('SELECT 1'), (error) => /has ended/.test(getMessage(error)));
  assert.throws(() => fromDrizzle(drizzle(new pg.Client())), /on a pg.Pool/);
});

test('a Kysely object that is derived from db cannot deadlock the pool', async () => {
  const [idem, db] = libraries.kysely(createPool(1));
  const queries = [
    db.withSchema('public').selectFrom('orders'),
    db.withoutPlugins().withPlugin(new CamelCasePlugin()).selectFrom('orders'),
    db.selectFrom('orders').withPlugin(new CamelCasePlugin()),
  ];
  await idem.transaction(() =>
    Promise.all(queries.map((query) => assert.rejects(query.execute(), /pool is exhausted/))),
  );
});

test("Prisma's templates and nested transactions are checked too", async () => {
  const [idem] = libraries.prisma(createPool(1));
  await idem.transaction(async (tx) => {
    assert.throws(() => tx.$executeRaw`COMMIT`, /not allowed/);
    assert.throws(() => tx.$queryRaw`${Prisma.raw('ROLLBACK')}`, /not allowed/);
    assert.throws(() => tx.$executeRaw(Prisma.sql`ROLLBACK`), /not allowed/);
    await assert.rejects(
      tx.$transaction(async (nested) => nested.$executeRaw`COMMIT`),
      /not allowed/,
    );
    assert.deepEqual(await tx.$queryRaw`SELECT ${'; COMMIT'}::text AS text`, [
      { text: '; COMMIT' },
    ]);
  });
});

test("Prisma's timeout names an exhausted pool as a cause", async () => {
  const adapter = new PrismaPg(createPool(1));
  const prisma = new PrismaClient({
    adapter,
    transactionOptions: { maxWait: 30_000, timeout: 500 },
  });
  await assert.rejects(
    fromPrisma(prisma).transaction(() => prisma.$executeRaw`SELECT 1`),
    /pool is exhausted/,
  );
});

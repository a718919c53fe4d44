// Never run: it only has to compile against the installed package.
import { drizzle } from 'drizzle-orm/node-postgres';
import { pgTable, serial, text } from 'drizzle-orm/pg-core';
import { type Context, Hono } from 'hono';
import type { Kysely } from 'kysely';
import type pg from 'pg';
import { fromDrizzle } from 'pg-idem/drizzle';
import * as onHono from 'pg-idem/hono';
import { fromKysely } from 'pg-idem/kysely';

declare const pool: pg.Pool;

const orders = pgTable('orders', { id: serial(), note: text().notNull() });
await fromDrizzle(drizzle(pool, { schema: { orders } })).transaction(async (tx) => {
  const order = await tx.query.orders.findFirst();
  // @ts-expect-error There is no such column.
  await tx.insert(orders).values({ colour: order?.note });
});

declare const kysely: Kysely<{ orders: { note: string } }>;
const withKysely = onHono.idempotency(fromKysely(kysely), {
  caller: (c: Context) => c.get('user'),
});
new Hono().post(
  '/orders',
  withKysely(async (c, tx) => {
    // @ts-expect-error There is no such table.
    tx.selectFrom('invoices');
    return c.json(await tx.selectFrom('orders').select('note').execute());
  }),
);

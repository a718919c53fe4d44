// Never run: it only has to compile against the installed package.
import express from 'express';
import fastify from 'fastify';
import type pg from 'pg';
import { NEVER_HAPPENED, type OutsideCall, recover } from 'pg-idem';
import * as onExpress from 'pg-idem/express';
import * as onFastify from 'pg-idem/fastify';
import { fromPool, type Transaction } from 'pg-idem/pg';
import { fromPrisma, save } from 'pg-idem/prisma';
import type { PrismaClient } from './prisma/generated/client.js';

declare const pool: pg.Pool;
declare const prisma: PrismaClient;

const topUp: OutsideCall<Transaction, { amount: number }, string> = {
  name: 'top-up',
  call: async () => 'receipt',
  inquire: async () => NEVER_HAPPENED,
  settle: async (_tx, { amount }, receipt) => Response.json({ amount, receipt }),
};
await recover(fromPool(pool), topUp);

const withPool = onExpress.idempotency(fromPool(pool), { caller: (req) => req.get('User') });
express()
  .post(
    '/orders/:id',
    withPool(async (req, res, tx) => res.json((await tx.query('SELECT $1', [req.params.id])).rows)),
  )
  .post(
    '/top-ups',
    // @ts-expect-error The state lacks its amount.
    withPool.outside(topUp, () => ({ sum: 1 })),
  );

const withPrisma = onFastify.idempotency(fromPrisma(prisma), { caller: ({ id }) => id });
fastify().post(
  '/invoices',
  withPrisma<{ Body: { note: string } }>(async ({ body }, _reply, tx) => {
    const invoice = await tx.invoice.create({ data: { note: body.note } });
    // @ts-expect-error There is no such field.
    await save(tx.invoice, invoice, { colour: 'red' });
    return save(tx.invoice, invoice, { status: 'billed' });
  }),
);

// The bank tells us of a transfer: at least once, and perhaps after the order was cancelled.
import { createHmac, timingSafeEqual } from 'node:crypto';
import { Hono } from 'hono';
import { z } from 'zod';
import type { Db } from '../db.ts';
import { jsonBody, Problem } from '../http.ts';
import { Payment, receive } from '../money.ts';

const Event = z.object({ id: z.uuid(), version: z.int32(), payment: Payment });

export const webhook = (db: Db, secret: string) =>
  new Hono().post('/webhooks/bank', async (c) => {
    // The signature comes first, or a forged event could use up the id of a real one.
    const body = await c.req.text();
    const expected = createHmac('sha256', secret).update(body).digest();
    const given = Buffer.from(c.req.header('Bank-Signature') ?? '', 'hex');
    if (given.length !== expected.length || !timingSafeEqual(given, expected)) {
      throw new Problem(401, 'The signature is wrong.');
    }
    const { id, version, payment } = await jsonBody(c, Event);

    // The version increases with each event about a payment, so a delayed event is 'stale'.
    const outcome = await db.transaction(async (tx) => {
      const { outcome } = await tx.one<{ outcome: string }>`
        SELECT idem.accept_event('bank webhook', ${id}, ${payment.reference}, ${version}) AS outcome`;
      if (outcome === 'new' || outcome === 'tied') await receive(tx, payment);
      return outcome;
    });
    // A duplicate gets 200 too. Anything else would make the bank send it again.
    return c.json({ outcome });
  });

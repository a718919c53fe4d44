// A workflow under the request's Idempotency-Key.
import { Hono } from 'hono';
import { z } from 'zod';
import type { defineTopUp } from '../debits.ts';
import { type Idempotent, jsonBody, type SignedIn } from '../http.ts';

const TopUp = z.strictObject({
  amount: z.int('Enter an amount from €0.01 to €1,000.').min(1).max(100_000),
});

export const topUps = (idempotent: Idempotent, topUp: ReturnType<typeof defineTopUp>) =>
  new Hono<SignedIn>().post(
    '/api/top-ups',
    idempotent.workflow(topUp, async (c) => ({
      ...(await jsonBody(c, TopUp)),
      customer: c.get('customer'),
    })),
  );

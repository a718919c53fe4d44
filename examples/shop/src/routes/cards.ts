// An idempotency key within one transaction, and a rate limit on a business action.
import { type Context, Hono } from 'hono';
import type { Transaction } from 'pg-idem/pg';
import { z } from 'zod';
import { Sql } from '../db.ts';
import { type Idempotent, jsonBody, line, Problem, type SignedIn } from '../http.ts';

const NewCard = z.strictObject({ label: line('a label') });

// The work is quick, so a duplicate waits for its replay instead of getting a 409.
export const cards = (idempotent: Idempotent) =>
  new Hono<SignedIn>().post('/api/cards', idempotent(issueCard, { wait: '5 seconds' }));

async function issueCard(c: Context<SignedIn>, tx: Transaction) {
  const [sql, customer] = [new Sql(tx), c.get('customer')];
  const { label } = await jsonBody(c, NewCard);

  // A retry never gets here, so it uses no quota. A refusal rolls back, which frees the key.
  const limit = await sql.one<{ allowed: boolean; retry_after: number }>`
    SELECT * FROM idem.rate_limit('new card', ${`customer:${customer}`}, 3, '1 day')`;
  if (!limit.allowed) {
    c.header('Retry-After', String(limit.retry_after));
    throw new Problem(429, 'Three new cards a day is the limit.');
  }

  const card = await sql.one<object>`
    INSERT INTO cards (customer, label) VALUES (${customer}, ${label}) RETURNING id, label`;
  return c.json(card, 201);
}

// A bank with the usual faults. It has no idempotency keys: it charges as often as it is asked to.
// It is served under /bank and keeps its books in the database, so a restart changes neither.
import { createHmac, randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Hono } from 'hono';
import { z } from 'zod';
import { type Db, Sql } from '../db.ts';
import { check, jsonBody } from '../http.ts';
import { Payment } from '../money.ts';

export type Fault = 'none' | 'lose request' | 'lose answer' | 'lose answer and inquiries';

const Transfer = z.object({
  order_id: z.uuid(),
  customer: z.coerce.number().pipe(Payment.shape.customer),
  amount: z.coerce.number().pipe(Payment.shape.amount),
});

export class FakeBank {
  readonly app = new Hono();
  readonly secret = randomUUID();
  shopUrl = '';
  /** What goes wrong with the coming charges, round and round. */
  faults: Fault[] = ['none', 'lose answer', 'none', 'lose answer and inquiries'];
  busy = false;
  turnedAway = 0;

  constructor(private readonly db: Db) {
    this.app.use('/api/*', async (c, next) => {
      if (this.busy) {
        this.turnedAway++;
        return c.json({ error: 'One request at a time.' }, 429);
      }
      this.busy = true;
      await sleep(100);
      await next();
      this.busy = false;
      return c.res;
    });

    this.app.post('/api/charges', async (c) => {
      const payment = await jsonBody(c, Payment);
      const [fault = 'none', ...later] = this.faults;
      this.faults = [...later, fault];

      let verdict = payment.amount > 50_000 ? 'declined' : 'charged';
      if (fault !== 'lose request') {
        await db.transaction(async (tx) => {
          const silent = verdict === 'charged' && fault === 'lose answer and inquiries';
          const first = await decide(tx, payment.reference, silent ? 'cannot say' : verdict);
          if (first === 'void') verdict = first;
          if (verdict === 'charged') await this.book(payment, tx);
        });
      }
      if (fault === 'none') return c.json({ verdict });
      await sleep(2000);
      return c.body(null, 504);
    });

    this.app.post('/api/inquiries', async (c) => {
      const { reference } = await jsonBody(c, Payment.pick({ reference: true }));
      const verdict = await decide(db, reference, 'void');
      return verdict === 'cannot say' ? c.body(null, 500) : c.json({ verdict });
    });

    this.app.post('/api/statements', async (c) => c.json(await db.all`TABLE fake_bank_lines`));

    // The customer pays an order by transfer, and we tell the shop twice.
    this.app.post('/pay', async (c) => {
      const transfer = check(Transfer, await c.req.parseBody());
      const payment = { reference: `transfer-${transfer.order_id}`, ...transfer };
      await db.idem.once('fake bank', payment.reference, (tx) => this.book(payment, new Sql(tx)));
      const event = { id: randomUUID(), version: 1, payment };
      await Promise.all([this.notify(event), this.notify(event)]);
      return c.redirect(`/orders/${transfer.order_id}`, 303);
    });
  }

  book({ reference, customer, amount, order_id }: Payment, sql: Sql = this.db) {
    return sql.one<{ id: string }>`
      INSERT INTO fake_bank_lines (reference, customer, amount, order_id)
      VALUES (${reference}, ${customer}, ${amount}, ${order_id}) RETURNING id`;
  }

  notify(event: object) {
    const body = JSON.stringify(event);
    const signature = createHmac('sha256', this.secret).update(body).digest('hex');
    return fetch(`${this.shopUrl}/webhooks/bank`, {
      method: 'POST',
      headers: { 'Content-Type': 'application/json', 'Bank-Signature': signature },
      body,
    });
  }
}

/** Stores a reference's verdict unless it has one, and returns the one that stands. */
async function decide(sql: Sql, reference: string, verdict: string) {
  const stored = await sql.one<{ verdict: string }>`
    INSERT INTO fake_bank_verdicts AS v VALUES (${reference}, ${verdict})
    ON CONFLICT (reference) DO UPDATE SET verdict = v.verdict RETURNING verdict`;
  return stored.verdict;
}

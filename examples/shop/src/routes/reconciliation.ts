// The last resort: when the answer, the inquiry or the webhook was lost, the statement is the truth.
// It shows every customer's payments, so a real shop would let only its staff in.
import { Hono } from 'hono';
import { html } from 'hono/html';
import { z } from 'zod';
import type { Bank } from '../bank.ts';
import type { Db } from '../db.ts';
import { check, Problem } from '../http.ts';
import { type Payment, receive } from '../money.ts';
import { badge, euros, type Link, page, table, time } from '../page.ts';

type Line = {
  outcome: string;
  reference: string;
  our_amount: string | null;
  their_amount: string | null;
  their_id: string | null;
  at: Date;
};

const BACK: Link = ['/reconciliation', 'Back to the list'];

export const reconciliation = (db: Db, bank: Bank) =>
  new Hono()
    .get('/reconciliation', async (c) => {
      // Taken first, so that all we booked before it is on the statement.
      const { until } = await db.one<{ until: string }>`SELECT now()::text AS until`;
      const statement = await bank.statement().catch((error) => {
        console.warn(`No statement: ${error}`);
        throw new Problem(503, 'The bank did not send its statement.', [
          '/reconciliation',
          'Try again',
        ]);
      });
      await db.all`
        INSERT INTO bank_statement
        SELECT * FROM jsonb_populate_recordset(NULL::bank_statement, ${JSON.stringify(statement)})
        ON CONFLICT (id) DO NOTHING`;

      const lines = await db.all<Line>`
        SELECT *, coalesce(their_at, our_at) AS at
        FROM idem.reconcile('payments', 'bank_statement', '-infinity', ${until},
                            grace => '1 day', complete_until => ${until})
        WHERE outcome <> 'matched' OR their_at > now() - interval '7 days'
        ORDER BY outcome = 'matched', at DESC`;
      return c.html(reportPage(lines));
    })
    .post('/reconciliation', async (c) => {
      const { line } = check(z.object({ line: z.uuid() }), await c.req.parseBody(), BACK);
      const payment = await db.first<Payment>`SELECT * FROM bank_statement WHERE id = ${line}`;
      if (!payment) throw new Problem(404, 'The statement has no such line.', BACK);
      // If a workflow is waiting for this charge, that continues it.
      await db.one`SELECT idem.resolve_step(${payment.reference}, to_jsonb(${payment.reference}::text))`;
      await db.transaction((tx) => receive(tx, payment));
      return c.redirect('/reconciliation', 303);
    });

function reportPage(lines: Line[]) {
  const amount = (cents: string | null) => (cents === null ? '–' : euros(cents));
  const rows = lines.map((line) => [
    badge(line.outcome),
    html`<code title="${line.reference}">${line.reference}</code>`,
    time(line.at),
    amount(line.our_amount),
    amount(line.their_amount),
    line.outcome === 'missing_ours' &&
      html`<form method="post">
        <input type="hidden" name="line" value="${line.their_id}"><button>Book it</button>
      </form>`,
  ]);
  return page(
    'Reconciliation',
    html`<section>
      <p class="quiet">Every difference from the bank's statement, and the last week's matches.</p>
      ${table(['Outcome', 'Reference', 'When', 'Ours', 'The bank', ''], rows, 'No payments yet.')}
    </section>`,
  );
}

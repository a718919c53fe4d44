// Order states. The rules are on the table (schema.sql), so no code here checks a state to write.
import { randomUUID } from 'node:crypto';
import { Hono } from 'hono';
import { html } from 'hono/html';
import { Declined, IdemError, NotSent, WorkflowError } from 'pg-idem';
import { z } from 'zod';
import type { Db } from '../db.ts';
import { type DebitStatus, renderDebitNotice } from '../debit-notice.ts';
import type { definePayOrder } from '../debits.ts';
import { check, Problem, pageOf, type SignedIn } from '../http.ts';
import { badge, euros, notice, PAGE_SIZE, page, pagedTable, table, time } from '../page.ts';

type Order = {
  id: string;
  customer: number;
  item: string;
  total: number;
  address: string;
  pay: string;
  paid_by: string | null;
  status: string;
  at: Date;
};
type Change = { to_state: string; changed_at: Date };

// Not 'billed', which only money can bring about.
const Move = z.object({ status: z.enum(['cancelled', 'delivered']) });

export function orders(db: Db, payOrder: ReturnType<typeof definePayOrder>) {
  async function ownOrder(customer: number, id: string) {
    const order = await db.first<Order>`
      SELECT * FROM orders WHERE id = ${z.uuid().safeParse(id).data} AND customer = ${customer}`;
    if (!order) throw new Problem(404, 'There is no such order.', ['/orders', 'Your orders']);
    return order;
  }

  return new Hono<SignedIn>()
    .get('/orders', async (c) => {
      const list = await db.all<Order>`
        SELECT * FROM orders WHERE customer = ${c.get('customer')}
        ORDER BY at DESC LIMIT ${PAGE_SIZE + 1} OFFSET ${pageOf(c) * PAGE_SIZE}`;
      return c.html(listPage(list, pageOf(c)));
    })
    .get('/orders/:id', async (c) => {
      const order = await ownOrder(c.get('customer'), c.req.param('id'));
      const history = await db.all<Change>`
        SELECT to_state, changed_at FROM idem.state_changes
        WHERE tbl = 'orders'::regclass AND key = ${order.id} ORDER BY changed_at`;
      const unused = await db.all<{ amount: number }>`
        SELECT amount FROM payments
        WHERE order_id = ${order.id} AND reference IS DISTINCT FROM ${order.paid_by}`;
      const debit = await db.first<DebitStatus>`
        SELECT amount, status FROM debits
        WHERE customer = ${order.customer} AND order_id = ${order.id} ORDER BY id DESC LIMIT 1`;
      return c.html(orderPage(order, history, unused, debit));
    })
    .post('/orders/:id/payment', async (c) => {
      const { id, customer } = await ownOrder(c.get('customer'), c.req.param('id'));
      const { key } = check(z.object({ key: z.uuid() }), await c.req.parseBody());
      try {
        await db.idem.runWorkflow(
          payOrder,
          key,
          { customer, order: id },
          { caller: `${customer}` },
        );
      } catch (error) {
        // The order's page shows a payment that has failed or is unfinished.
        const isUnfinished = error instanceof WorkflowError && error.status !== 422;
        if (!(isUnfinished || error instanceof Declined || error instanceof NotSent)) throw error;
      }
      return c.redirect(`/orders/${id}`, 303);
    })
    .post('/orders/:id', async (c) => {
      const { id } = await ownOrder(c.get('customer'), c.req.param('id'));
      const { status } = check(Move, await c.req.parseBody());
      try {
        await db.transaction((tx) => tx.all`UPDATE orders SET status = ${status} WHERE id = ${id}`);
      } catch (error) {
        if (!(error instanceof IdemError && error.status === 409)) throw error;
        // The guard refuses a double click too, but then the order is as the customer wanted it.
        const order = await ownOrder(c.get('customer'), id);
        if (order.status !== status) {
          const message = `The order was not ${status === 'cancelled' ? status : 'marked as delivered'}, because it is ${order.status}. ${whereabouts(order)}`;
          throw new Problem(409, message, [`/orders/${id}`, 'See the order']);
        }
      }
      return c.redirect(`/orders/${id}`, 303);
    });
}

function whereabouts({ status, pay, total }: Order) {
  if (status === 'ordered' || status === 'cancelled') return 'It has not been paid.';
  if (status === 'charging') return 'Its payment has started.';
  return `${euros(total)} was paid ${pay === 'wallet' ? 'from your wallet' : 'from your bank account'}.`;
}

function listPage(list: Order[], n: number) {
  const rows = list.map(({ id, item, total, status, at }) => [
    html`<a href="/orders/${id}">${item}</a>`,
    euros(total),
    badge(status),
    time(at),
  ]);
  const headings = ['Item', 'Total', 'Status', 'Placed'];
  return page(
    'Orders',
    html`<section>${pagedTable(n, headings, rows, 'No orders yet.')}</section>`,
  );
}

function orderPage(
  order: Order,
  history: Change[],
  unused: { amount: number }[],
  debit?: DebitStatus,
) {
  const move = (status: string, label: string) => html`<form method="post">
    <input type="hidden" name="status" value="${status}"><button class="plain">${label}</button>
  </form>`;
  const pay = html`<form method="post" action="/bank/pay">
    <input type="hidden" name="order_id" value="${order.id}">
    <input type="hidden" name="customer" value="${order.customer}">
    <input type="hidden" name="amount" value="${order.total}">
    <button>Pay at the bank</button>
  </form>`;
  const payByDebit = html`<form method="post" action="/orders/${order.id}/payment">
    <input type="hidden" name="key" value="${randomUUID()}"><button>Pay by direct debit</button>
  </form>`;
  const rows = history.map((change) => [badge(change.to_state), time(change.changed_at)]);
  const toWallet = unused.map(({ amount }) =>
    notice(html`Your payment of ${euros(amount)} could not pay for this order, which was
      ${amount < order.total ? 'dearer' : order.status === 'cancelled' ? 'cancelled' : 'paid already'}.
      The money went to <a href="/wallet">your wallet</a>.`),
  );

  return page(
    `Order ${order.id.slice(0, 8)}`,
    html`<section class="narrow">
      <h2 class="row">${order.item} <span>${euros(order.total)}</span></h2>
      <p>${order.status === 'cancelled' ? 'It will not be delivered to' : 'Deliver to'}: <span id="address">${order.address}</span><br>${whereabouts(order)}</p>
      ${debit && renderDebitNotice('payment', debit)}${toWallet}
      ${table(['Status', 'Since'], rows, '')}
      <div class="row">
        ${order.status === 'ordered' && [pay, payByDebit, move('cancelled', 'Cancel order')]}
        ${order.status === 'billed' && move('delivered', 'It has arrived')}
      </div>
    </section>`,
  );
}

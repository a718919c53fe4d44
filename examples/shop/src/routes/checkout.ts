// A form that can be submitted any number of times, and makes one order.
import { Hono } from 'hono';
import { html } from 'hono/html';
import { z } from 'zod';
import type { Db, Sql } from '../db.ts';
import { check, line, Problem, type SignedIn } from '../http.ts';
import { balanceOf, bill } from '../money.ts';
import { queueConfirmation } from '../outbox.ts';
import { euros, type Link, page } from '../page.ts';

/** What the form showed. It is the token's payload, so the browser cannot change it. */
type Quote = { id: string; item: string; total: number };

type Token = { outcome: 'ok' | 'used'; payload: Quote } | { outcome: 'expired' | 'unknown' };

const Form = z.object({
  token: z.string().regex(/^[ -~]{1,200}$/),
  cart: z.uuid().optional(),
  address: line('a delivery address'),
  pay: z.enum(['wallet', 'transfer'], 'Choose how to pay.'),
});
type Form = z.infer<typeof Form>;

const CHECKOUT: Link = ['/checkout', 'Back to the checkout'];

export const checkout = (db: Db) =>
  new Hono<SignedIn>()
    .get('/checkout', async (c) => {
      const customer = c.get('customer');
      const quote = await db.first<Quote>`
        SELECT carts.id, name AS item, price AS total
        FROM carts JOIN products ON products.id = product WHERE customer = ${customer}`;
      // Back after ordering, if the browser loads the page anew: there is no form to send again.
      if (!quote) return c.redirect('/orders', 303);

      const { token } = await db.one<{ token: string }>`
        SELECT idem.issue_token('checkout', ${`customer:${customer}`}, '1 hour', ${quote}) AS token`;
      return c.html(checkoutPage(quote, token, await balanceOf(db, customer)));
    })
    .post('/orders', async (c) => {
      const form = check(Form, await c.req.parseBody(), CHECKOUT);
      const order = await db.transaction((tx) => placeOrder(tx, c.get('customer'), form));
      // Post/Redirect/Get: a reload repeats only the GET.
      return c.redirect(`/orders/${order}`, 303);
    });

/** Returns the order's id. Any error rolls back, which gives the token and the cart back. */
async function placeOrder(tx: Sql, customer: number, form: Form) {
  const token = await tx.one<Token>`
    SELECT * FROM idem.consume_token('checkout', ${form.token}, ${`customer:${customer}`})`;
  if (token.outcome !== 'ok' && token.outcome !== 'used') {
    // The form's cart may have been ordered in another tab.
    const order = await findOrder(tx, customer, form.cart);
    if (order) return checkRepeatedOrder(order, form);
    const status = token.outcome === 'expired' ? 410 : 404;
    throw new Problem(status, 'This form is out of date, so nothing was ordered.', CHECKOUT);
  }
  const { id, item, total } = token.payload;

  // A used token is a double click, or Back and resubmit. A second tab has a good token of its own,
  // but it is for the same cart, and only one gets that.
  if (
    token.outcome === 'used' ||
    !(await tx.first`DELETE FROM carts WHERE id = ${id} RETURNING id`)
  ) {
    const order = await findOrder(tx, customer, id);
    if (!order) throw new Problem(409, 'Your cart has changed, so nothing was ordered.', CHECKOUT);
    return checkRepeatedOrder(order, form);
  }

  await tx.all`
    INSERT INTO orders (id, customer, item, total, address, pay)
    VALUES (${id}, ${customer}, ${item}, ${total}, ${form.address}, ${form.pay})`;
  if (form.pay === 'wallet') await bill(tx, customer, id);
  await queueConfirmation(tx, customer, token.payload);
  return id;
}

type Order = Pick<Form, 'address' | 'pay'> & { id: string; status: string };

const findOrder = (tx: Sql, customer: number, id?: string) =>
  tx.first<Order>`SELECT id, status, address, pay FROM orders WHERE id = ${id} AND customer = ${customer}`;

/** Returns the order's id if the form matches it. Otherwise the form must not appear to have worked. */
function checkRepeatedOrder(order: Order, form: Form) {
  const { id } = order;
  if (order.status === 'cancelled') {
    throw new Problem(
      409,
      'You placed this order and then cancelled it. It stays cancelled, and nothing new was ordered.',
      ['/', 'Order again'],
      [`/orders/${id}`, 'See the order'],
    );
  }
  if (order.address === form.address && order.pay === form.pay) return id;

  const method = order.pay === 'wallet' ? 'from your wallet' : 'by bank transfer';
  throw new Problem(
    409,
    `You had already placed this order, for delivery to “${order.address}” and with payment ${method}.
     Your changes were not saved, and nothing more was ordered or paid.`,
    [`/orders/${id}`, 'See the order'],
  );
}

function checkoutPage({ id, item, total }: Quote, token: string, balance: string) {
  const enough = Number(balance) >= total;
  return page(
    'Checkout',
    html`<section class="narrow">
      <h2 class="row">${item} <span>${euros(total)}</span></h2>
      <form method="post" action="/orders">
        <input type="hidden" name="token" value="${token}">
        <input type="hidden" name="cart" value="${id}">
        <label>Delivery address <input name="address" required maxlength="200"></label>
        <label class="choice"><input type="radio" name="pay" value="wallet" ${enough && 'checked'}>
          Wallet <span class="quiet">(${euros(balance)})</span></label>
        <label class="choice"><input type="radio" name="pay" value="transfer" ${!enough && 'checked'}>
          Bank transfer</label>
        <button>Place order</button>
      </form>
    </section>`,
  );
}

// The page from which public/shop.js calls the top-up and card APIs.
import { Hono } from 'hono';
import { html } from 'hono/html';
import type { Db } from '../db.ts';
import { type DebitStatus, renderDebitNotice } from '../debit-notice.ts';
import { pageOf, type SignedIn } from '../http.ts';
import { balanceOf, walletOf } from '../money.ts';
import { euros, PAGE_SIZE, page, pagedTable, time } from '../page.ts';

type Entry = { posted_at: Date; counterparty: string; amount: string; balance: string };

export const wallet = (db: Db) =>
  new Hono<SignedIn>().get('/wallet', async (c) => {
    const customer = c.get('customer');
    // Read before the balance, so that a top-up that is confirmed meanwhile shows in one or both.
    const topUps = await db.all<DebitStatus>`
      SELECT amount, status FROM debits
      WHERE customer = ${customer} AND order_id IS NULL AND status <> 'booked'
        AND (status = 'pending' OR at > now() - interval '1 day')
      ORDER BY id DESC LIMIT ${PAGE_SIZE}`;
    const hasCart = await db.first`SELECT FROM carts WHERE customer = ${customer}`;
    const balance = await balanceOf(db, customer);
    const cards = await db.all<{ label: string }>`
      SELECT label FROM cards WHERE customer = ${customer} ORDER BY id`;
    const entries = await db.all<Entry>`
      SELECT posted_at, counterparty, amount, balance FROM idem.entries
      WHERE book = 'shop' AND account = ${walletOf(customer)}
      ORDER BY page DESC, posted_at DESC LIMIT ${PAGE_SIZE + 1} OFFSET ${pageOf(c) * PAGE_SIZE}`;
    const rows = entries.map((entry) => [
      time(entry.posted_at),
      entry.counterparty === 'bank' ? 'From your bank' : 'Order',
      euros(entry.amount),
      euros(entry.balance),
    ]);

    // shop.js keeps each data-live part up to date. None holds a form, so no typing is lost.
    return c.html(
      page(
        'Wallet',
        html`<div class="grid">
          <section>
            <h2 class="row">Balance <span id="balance" data-live>${euros(balance)}</span></h2>
            <form id="top-up" data-viewer="${c.get('viewer')}" autocomplete="off">
              <label>Amount in euros
                <input name="euros" type="number" min="0.01" max="1000" step="0.01" required>
              </label>
              <button>Top up</button> <output></output>
            </form>
            <div id="unconfirmed" data-live>${topUps.map((topUp) => renderDebitNotice('top-up', topUp))}</div>
            ${hasCart && html`<p><a href="/checkout">Back to your cart</a></p>`}
          </section>
          <section>
            <h2>Cards</h2>
            <form id="new-card" data-viewer="${c.get('viewer')}" autocomplete="off">
              <label>Label <input name="label" required maxlength="200"></label>
              <button>Issue a card</button> <output></output>
            </form>
            <ul id="cards" class="cards" data-live>${cards.map(({ label }) => html`<li>${label}</li>`)}</ul>
          </section>
        </div>
        <section id="statement" data-live>
          <h2>Statement</h2>
          ${pagedTable(pageOf(c), ['When', 'What', 'Amount', 'Balance'], rows, 'No money has moved yet.')}
        </section>`,
      ),
    );
  });

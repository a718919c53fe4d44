// Stands in for signing in: a browser's first page view makes a customer with an empty wallet.
import { getCookie, setCookie } from 'hono/cookie';
import { createMiddleware } from 'hono/factory';
import { z } from 'zod';
import type { Db } from './db.ts';
import { Problem, type SignedIn } from './http.ts';
import { walletOf } from './money.ts';

type Customer = { id: number; session: string; viewer: string };

export const session = (db: Db) =>
  createMiddleware<SignedIn>(async (c, next) => {
    const cookie = z.uuid().safeParse(getCookie(c, 'shop_session')).data;
    let customer = await db.first<Customer>`
      SELECT id, session, idem.fingerprint(session::text) AS viewer FROM customers WHERE session = ${cookie}`;

    // A page that was shown to one customer must not act for the next, if the cookie has changed.
    const viewer = c.req.header('Shop-Viewer');
    if (viewer !== undefined && viewer !== customer?.viewer) {
      throw new Problem(401, 'This page belongs to another session. Load it again.');
    }

    if (!customer) {
      // Keys are per customer, so a retry that made a new customer would not be seen as a retry.
      if (c.req.method !== 'GET' || c.req.path.startsWith('/api/')) {
        throw new Problem(401, 'Open the shop first, and send its cookie.');
      }
      customer = await db.transaction(async (tx) => {
        const guest = await tx.one<Customer>`
          INSERT INTO customers DEFAULT VALUES RETURNING id, session, idem.fingerprint(session::text) AS viewer`;
        await tx.one`SELECT idem.open_account('shop', ${walletOf(guest.id)}, 'EUR')`;
        setCookie(c, 'shop_session', guest.session, { httpOnly: true, sameSite: 'Lax' });
        return guest;
      });
    }

    c.set('customer', customer.id);
    c.set('viewer', customer.viewer);
    c.header('Cache-Control', 'private, no-cache');
    await next();
  });

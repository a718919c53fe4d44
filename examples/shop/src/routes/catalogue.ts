// A request that needs no defence, because it sets a value instead of adding to one.
import { Hono } from 'hono';
import { html } from 'hono/html';
import { z } from 'zod';
import type { Db } from '../db.ts';
import { check, line, Problem, type SignedIn } from '../http.ts';
import { euros, page } from '../page.ts';

type Product = { id: string; name: string; about: string; price: number };

export const catalogue = (db: Db) =>
  new Hono<SignedIn>()
    .get('/', async (c) => {
      const products = await db.all<Product>`SELECT * FROM products ORDER BY price`;
      return c.html(page('Shop', html`<div class="grid">${products.map(productCard)}</div>`));
    })
    .post('/cart', async (c) => {
      const { product } = check(z.object({ product: line('a product') }), await c.req.parseBody());
      // Another product makes it another cart, so that the forms of the old one stop working.
      const cart = await db.first`
        INSERT INTO carts (customer, product)
        SELECT ${c.get('customer')}, id FROM products WHERE id = ${product}
        ON CONFLICT (customer) DO UPDATE
        SET product = excluded.product,
            id = CASE carts.product WHEN excluded.product THEN carts.id ELSE excluded.id END
        RETURNING id`;
      if (!cart) throw new Problem(404, 'There is no such product.');
      return c.redirect('/checkout', 303);
    });

const productCard = ({ id, name, about, price }: Product) => html`<section>
  <h2>${name}</h2>
  <p class="quiet">${about}</p>
  <form method="post" action="/cart" class="row">
    <input type="hidden" name="product" value="${id}">
    <strong>${euros(price)}</strong> <button aria-label="Buy ${name}">Buy</button>
  </form>
</section>`;

// ETag and If-Match: of two edits made from one reading, the second is refused.
import { Hono } from 'hono';
import { html } from 'hono/html';
import { IdemError } from 'pg-idem';
import { z } from 'zod';
import type { Db } from '../db.ts';
import { jsonBody, line, Problem, type SignedIn } from '../http.ts';
import { page } from '../page.ts';

const Profile = z.strictObject({
  name: line('a name'),
  email: z.email('Enter an email address, such as ann@example.com.').max(200),
});
type Tagged = z.infer<typeof Profile> & { etag: string };

export function profile(db: Db) {
  // The tag covers what the client sees, and not the row's secret session.
  const read = (customer: number) => db.one<Tagged>`
    SELECT name, email, idem.etag(ROW(name, email)) FROM customers WHERE id = ${customer}`;

  return new Hono<SignedIn>()
    .get('/profile', async (c) =>
      c.html(profilePage(await read(c.get('customer')), c.get('viewer'))),
    )
    .get('/api/profile', async (c) => {
      const { etag, ...fields } = await read(c.get('customer'));
      return c.json(fields, 200, { ETag: etag });
    })
    .put('/api/profile', async (c) => {
      const { name, email } = await jsonBody(c, Profile);
      // Check and write in one statement. With no header, if_match raises precondition_required.
      const update = db.transaction(
        (tx) => tx.first<Tagged>`
          UPDATE customers SET name = ${name}, email = ${email}
          WHERE id = ${c.get('customer')}
            AND idem.if_match(${c.req.header('If-Match')}, idem.etag(ROW(name, email)))
          RETURNING name, email, idem.etag(ROW(name, email))`,
      );
      const saved = await update.catch((error) => {
        const malformed = error instanceof IdemError && error.code === '22023';
        throw malformed ? new Problem(400, 'If-Match is malformed.') : error;
      });

      // The retry of a save whose answer was lost has an old tag, but it has had its effect.
      const now = saved ?? (await read(c.get('customer')));
      if (now.name !== name || now.email !== email) {
        throw new Problem(412, 'Not saved: your profile was changed elsewhere. Reload to see it.');
      }
      return c.json({ name, email }, 200, { ETag: now.etag });
    });
}

// Without autocomplete="off", a reload can put the old values back beside the new tag.
const profilePage = ({ name, email, etag }: Tagged, viewer: string) =>
  page(
    'Profile',
    html`<section class="narrow">
      <form id="profile" data-etag="${etag}" data-viewer="${viewer}" autocomplete="off">
        <label>Name <input name="name" value="${name}" required maxlength="200"></label>
        <label>Email <input name="email" type="email" value="${email}" required></label>
        <button>Save</button> <output></output>
      </form>
    </section>`,
  );

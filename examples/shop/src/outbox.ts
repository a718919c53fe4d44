// An email cannot be rolled back. So it is queued in the order's transaction, and sent afterwards.
import { createTransport } from 'nodemailer';
import { type Consumer, Declined, NotSent } from 'pg-idem';
import type { Transaction } from 'pg-idem/pg';
import type { Sql } from './db.ts';
import { euros } from './page.ts';

export type Email = { to: string; subject: string; text: string };

export async function queueConfirmation(
  tx: Sql,
  customer: number,
  order: { id: string; item: string; total: number },
) {
  const { name, email } = await tx.one<{ name: string; email: string }>`
    SELECT name, email FROM customers WHERE id = ${customer}`;
  const message: Email = {
    to: email,
    subject: `Your order: ${order.item}`,
    text: `Thank you, ${name}. Your order comes to ${euros(order.total)}.`,
  };
  await tx.one`SELECT * FROM idem.enqueue('shop mail', ${`confirmation:${order.id}`}, ${message})`;
}

type SmtpError = Error & { responseCode?: number; syscall?: string };

export function createMailConsumer(port: number): Consumer<Transaction, Email, void> {
  const transport = createTransport({ host: '127.0.0.1', port, socketTimeout: 3000 });
  return {
    queue: 'shop mail',
    async deliver({ payload, inDoubt }) {
      // SMTP has no idempotency key and no inquiry. A dead message shows in idem.health.
      if (inDoubt) throw new Declined('The email may have been sent, so it is not sent again.');
      await transport
        .sendMail({ from: 'shop@example.com', ...payload })
        .catch((error: SmtpError) => {
          const { responseCode, syscall, message } = error;
          if (responseCode && responseCode >= 500) throw new Declined(message);
          if (responseCode || syscall === 'connect') throw new NotSent(message);
          throw error;
        });
    },
  };
}

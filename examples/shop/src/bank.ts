// The client of a bank that takes one request at a time. The lease makes that hold across every
// process of the shop.
import { NotSent } from 'pg-idem';
import { z } from 'zod';
import { Db } from './db.ts';
import { Payment } from './money.ts';

const TIMEOUT_MS = 1500;

const Verdict = z.object({ verdict: z.enum(['charged', 'declined', 'void']) });
export type Verdict = z.infer<typeof Verdict>['verdict'];

const Statement = z.array(Payment.extend({ id: z.uuid(), at: z.iso.datetime() }));

export class Bank {
  // A waiter occupies a connection. In the shop's pool, waiters could leave none for the holder.
  private readonly waiters: Db;

  url = '';

  constructor(
    private readonly db: Db,
    databaseUrl: string,
  ) {
    this.waiters = new Db(databaseUrl, 5);
  }

  async charge(payment: Payment) {
    return Verdict.parse(await this.call('/api/charges', payment)).verdict;
  }

  /** Final: a reference that the bank has not seen becomes void, in case its charge is only late. */
  async inquire(reference: string) {
    return Verdict.parse(await this.call('/api/inquiries', { reference })).verdict;
  }

  async statement() {
    return Statement.parse(await this.call('/api/statements', {}));
  }

  close() {
    return this.waiters.close();
  }

  private async call(path: string, body: object): Promise<unknown> {
    // In autocommit, so the lease is committed before the call.
    const { fence } = await this.waiters.one<{ fence: string | null }>`
      SELECT idem.acquire_lease('bank', ttl => '3 seconds', wait => '5 seconds') AS fence
    `.catch((cause) => {
      throw new NotSent('could not ask for the lease', { cause });
    });
    if (fence === null) throw new NotSent('it was never our turn');

    // If this throws, the bank may still be at work. So there is no "finally": the lease runs out.
    const response = await fetch(this.url + path, {
      method: 'POST',
      headers: { 'Content-Type': 'application/json' },
      body: JSON.stringify(body),
      signal: AbortSignal.timeout(TIMEOUT_MS),
    });
    const text = await response.text();
    await this.db.one`SELECT idem.release_lease('bank', ${fence})`;

    if (response.status === 429) throw new NotSent('the bank is busy');
    if (!response.ok) throw new Error(`the bank answered ${response.status}`);
    return JSON.parse(text);
  }
}

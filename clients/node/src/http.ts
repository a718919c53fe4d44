// One request, whatever the framework. The protocol's rules are in claim_http and complete_http.
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { json, type Statement, sql } from './driver.js';
import { HttpError } from './errors.js';
import type { Idem } from './idem.js';

/** The most that is held in memory of one body. */
export const MAX_BYTES = 32 * 1024 * 1024;

export type Incoming = {
  caller: string;
  method: string;
  target: string;
  key: string | undefined;
  body: Buffer;
  contentType: string | undefined;
};

export type Answer = {
  status: number;
  headers: Record<string, string | string[]>;
  body: Uint8Array;
};

/** A claimed key. The attempt proves that it is still ours. */
export type Owned = { scope: string; key: string; attempt: string };

export type Claim = Answer & Owned & { outcome: string };

export type KeyOptions = {
  /** How long the response is kept: an interval, `'24 hours'` by default. */
  ttl?: string;
  /** How long a concurrent duplicate waits for the original request: `'5 seconds'` by default. */
  wait?: string;
};

export type RouteOptions = KeyOptions & {
  /** Which statuses commit and are replayed: by default 2xx, 3xx and 402. */
  keep?: readonly number[] | ((status: number) => boolean);
};

type Caller = string | number | bigint | null | undefined;

export type Options<Request> = RouteOptions & {
  /** Who made the request, as your authentication found. Each caller has keys of its own. */
  caller: (request: Request) => Caller | Promise<Caller>;
};

/** JavaScript turns any value into text, and strangers would share a caller such as `user:undefined`. */
export function checkCaller(caller: unknown): string {
  const text = ['string', 'number', 'bigint'].includes(typeof caller) ? String(caller) : '';
  if (/^$|(^|[:/ ])(undefined|null|NaN)($|[:/ ])|[^:]:$|\[object \w+]/.test(text)) {
    const cause = new TypeError(
      `caller() must return the id of the client, not ${inspect(caller)}.`,
    );
    throw new HttpError(401, 'This request needs authentication.', {
      condition: 'no_caller',
      cause,
    });
  }
  return text;
}

/** Every argument is given, because PostgreSQL would parse the defaults at each call. */
export const claim = (
  { caller, method, target, key, body, contentType }: Incoming,
  { ttl = '24 hours' }: KeyOptions,
): Statement => sql`
  SELECT outcome, status, headers, body, scope, key, attempt::text
  FROM idem.claim_http(${caller}::text, ${method}::text, ${target}::text, ${key}::text,
    ${body}::bytea, ${contentType}::text, ${ttl}::interval, NULL, '0', NULL, false)`;

export const complete = (
  { scope, key, attempt }: Owned,
  { status, headers, body }: Answer,
): Statement => sql`
  SELECT idem.complete_http(${scope}::text, ${key}::text, ${status}::int, ${json(headers)}::jsonb,
    ${body}::bytea, ${attempt}::bigint)`;

const keptByDefault = (status: number) => (status >= 200 && status < 400) || status === 402;

/** Thrown to roll back and still answer. Prisma has no way to roll back but an exception. */
export class NotKept {
  constructor(readonly answer: Answer) {}
}

/** Safe methods need no key. A client that follows a 303 sends its POST's key with the GET. */
export const isSafeMethod = (method: string | undefined): boolean =>
  method === 'GET' || method === 'HEAD' || method === 'OPTIONS';

/**
 * Claims the key, runs `handler` and stores its response, in a transaction that has ended on return.
 * If `incoming` is undefined, as for a safe method, the transaction has only the handler.
 */
export async function respond<Tx>(
  idem: Idem<Tx>,
  incoming: Incoming | undefined,
  { keep = keptByDefault, ttl, wait = '5 seconds' }: RouteOptions,
  handler: (tx: Tx) => Promise<Answer>,
): Promise<Answer> {
  const waiter = new KeyWaiter(idem, wait);
  try {
    while (true) {
      const response = await idem.transact<Answer | Claim, Claim>(async (tx, [claimed]) => {
        if (claimed && claimed.outcome !== 'new') return { result: claimed };

        const result = await handler(tx);
        const { status } = result;
        const isKept = typeof keep === 'function' ? keep(status) : keep.includes(status);
        if (!isKept) throw new NotKept(result);
        return { result, last: claimed && complete(claimed, result) };
      }, incoming && claim(incoming, { ttl }));
      const isInProgress = 'outcome' in response && response.outcome === 'in_progress';
      if (!isInProgress || !(await waiter.waitForRelease(response))) return response;
    }
  } catch (error) {
    if (error instanceof NotKept) return error.answer;
    throw error;
  }
}

const MAX_POLL_MS = 100;

/** Waits for the owner of a key until one deadline, and holds no connection between its polls. */
export class KeyWaiter<Tx> {
  #deadline: number | undefined;
  #pollMs = 5;

  /** @param wait An interval, counted from the first call of `waitForRelease`. */
  constructor(
    readonly idem: Idem<Tx>,
    readonly wait: string,
  ) {}

  /** Returns true once the key's outcome satisfies `isReleased`, or false at the deadline. */
  async waitForRelease(
    { scope, key }: { scope: string; key: string },
    isReleased = (outcome?: string) => outcome !== 'in_progress',
  ): Promise<boolean> {
    this.#deadline ??= performance.now() + (await this.#getWaitMs());
    while (performance.now() < this.#deadline) {
      await sleep(Math.min(this.#pollMs, this.#deadline - performance.now()));
      this.#pollMs = Math.min(2 * this.#pollMs, MAX_POLL_MS);
      const [row] = await this.idem.query<{ outcome: string }>(
        sql`SELECT outcome FROM idem.peek(${scope}::text, ${key}::text)`,
      );
      if (isReleased(row?.outcome)) return true;
    }
    return false;
  }

  async #getWaitMs(): Promise<number> {
    const [row] = await this.idem.query<{ seconds: string }>(
      sql`SELECT extract(epoch FROM ${this.wait}::interval)::text AS seconds`,
    );
    return 1000 * Number(row?.seconds);
  }
}

export function toHeaderRecord(headers: Headers): Answer['headers'] {
  const record: Answer['headers'] = Object.fromEntries(headers);
  if (record['set-cookie']) record['set-cookie'] = headers.getSetCookie();
  return record;
}

export async function answerOf(response: Response): Promise<Answer> {
  const headers = toHeaderRecord(response.headers);
  return { status: response.status, headers, body: Buffer.from(await response.arrayBuffer()) };
}

// One request, whatever the framework. The protocol's rules are in claim_http and complete_http.
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { json, sql } from './driver.js';
import { HttpError } from './errors.js';
/** The most that is held in memory of one body. */
export const MAX_BYTES = 32 * 1024 * 1024;
/** JavaScript turns any value into text, and strangers would share a caller such as `user:undefined`. */
export function checkCaller(caller) {
    const text = ['string', 'number', 'bigint'].includes(typeof caller) ? String(caller) : '';
    if (/^$|(^|[:/ ])(undefined|null|NaN)($|[:/ ])|[^:]:$|\[object \w+]/.test(text)) {
        const cause = new TypeError(`caller() must return the id of the client, not ${inspect(caller)}.`);
        throw new HttpError(401, 'This request needs authentication.', {
            condition: 'no_caller',
            cause,
        });
    }
    return text;
}
/** Every argument is given, because PostgreSQL would parse the defaults at each call. */
export const claim = ({ caller, method, target, key, body, contentType }, { ttl = '24 hours' }) => sql `
  SELECT outcome, status, headers, body, scope, key, attempt::text
  FROM idem.claim_http(${caller}::text, ${method}::text, ${target}::text, ${key}::text,
    ${body}::bytea, ${contentType}::text, ${ttl}::interval, NULL, '0', NULL, false)`;
export const complete = ({ scope, key, attempt }, { status, headers, body }) => sql `
  SELECT idem.complete_http(${scope}::text, ${key}::text, ${status}::int, ${json(headers)}::jsonb,
    ${body}::bytea, ${attempt}::bigint)`;
const keptByDefault = (status) => (status >= 200 && status < 400) || status === 402;
/** Thrown to roll back and still answer. Prisma has no way to roll back but an exception. */
export class NotKept {
    answer;
    constructor(answer) {
        this.answer = answer;
    }
}
/** Safe methods need no key. A client that follows a 303 sends its POST's key with the GET. */
export const isSafeMethod = (method) => method === 'GET' || method === 'HEAD' || method === 'OPTIONS';
/**
 * Claims the key, runs `handler` and stores its response, in a transaction that has ended on return.
 * If `incoming` is undefined, as for a safe method, the transaction has only the handler.
 */
export async function respond(idem, incoming, { keep = keptByDefault, ttl, wait = '5 seconds' }, handler) {
    const waiter = new KeyWaiter(idem, wait);
    try {
        while (true) {
            const response = await idem.transact(async (tx, [claimed]) => {
                if (claimed && claimed.outcome !== 'new')
                    return { result: claimed };
                const result = await handler(tx);
                const { status } = result;
                const isKept = typeof keep === 'function' ? keep(status) : keep.includes(status);
                if (!isKept)
                    throw new NotKept(result);
                return { result, last: claimed && complete(claimed, result) };
            }, incoming && claim(incoming, { ttl }));
            const isInProgress = 'outcome' in response && response.outcome === 'in_progress';
            if (!isInProgress || !(await waiter.waitForRelease(response)))
                return response;
        }
    }
    catch (error) {
        if (error instanceof NotKept)
            return error.answer;
        throw error;
    }
}
const MAX_POLL_MS = 100;
/** Waits for the owner of a key until one deadline, and holds no connection between its polls. */
export class KeyWaiter {
    idem;
    wait;
    #deadline;
    #pollMs = 5;
    /** @param wait An interval, counted from the first call of `waitForRelease`. */
    constructor(idem, wait) {
        this.idem = idem;
        this.wait = wait;
    }
    /** Returns true once the key's outcome satisfies `isReleased`, or false at the deadline. */
    async waitForRelease({ scope, key }, isReleased = (outcome) => outcome !== 'in_progress') {
        this.#deadline ??= performance.now() + (await this.#getWaitMs());
        while (performance.now() < this.#deadline) {
            await sleep(Math.min(this.#pollMs, this.#deadline - performance.now()));
            this.#pollMs = Math.min(2 * this.#pollMs, MAX_POLL_MS);
            const [row] = await this.idem.query(sql `SELECT outcome FROM idem.peek(${scope}::text, ${key}::text)`);
            if (isReleased(row?.outcome))
                return true;
        }
        return false;
    }
    async #getWaitMs() {
        const [row] = await this.idem.query(sql `SELECT extract(epoch FROM ${this.wait}::interval)::text AS seconds`);
        return 1000 * Number(row?.seconds);
    }
}
export function toHeaderRecord(headers) {
    const record = Object.fromEntries(headers);
    if (record['set-cookie'])
        record['set-cookie'] = headers.getSetCookie();
    return record;
}
export async function answerOf(response) {
    const headers = toHeaderRecord(response.headers);
    return { status: response.status, headers, body: Buffer.from(await response.arrayBuffer()) };
}

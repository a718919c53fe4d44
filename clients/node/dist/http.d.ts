import { type Statement } from './driver.js';
import type { Idem } from './idem.js';
/** The most that is held in memory of one body. */
export declare const MAX_BYTES: number;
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
export type Owned = {
    scope: string;
    key: string;
    attempt: string;
};
export type Claim = Answer & Owned & {
    outcome: string;
};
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
export declare function checkCaller(caller: unknown): string;
/** Every argument is given, because PostgreSQL would parse the defaults at each call. */
export declare const claim: ({ caller, method, target, key, body, contentType }: Incoming, { ttl }: KeyOptions) => Statement;
export declare const complete: ({ scope, key, attempt }: Owned, { status, headers, body }: Answer) => Statement;
/** Thrown to roll back and still answer. Prisma has no way to roll back but an exception. */
export declare class NotKept {
    readonly answer: Answer;
    constructor(answer: Answer);
}
/** Safe methods need no key. A client that follows a 303 sends its POST's key with the GET. */
export declare const isSafeMethod: (method: string | undefined) => boolean;
/**
 * Claims the key, runs `handler` and stores its response, in a transaction that has ended on return.
 * If `incoming` is undefined, as for a safe method, the transaction has only the handler.
 */
export declare function respond<Tx>(idem: Idem<Tx>, incoming: Incoming | undefined, { keep, ttl, wait }: RouteOptions, handler: (tx: Tx) => Promise<Answer>): Promise<Answer>;
/** Waits for the owner of a key until one deadline, and holds no connection between its polls. */
export declare class KeyWaiter<Tx> {
    #private;
    readonly idem: Idem<Tx>;
    readonly wait: string;
    /** @param wait An interval, counted from the first call of `waitForRelease`. */
    constructor(idem: Idem<Tx>, wait: string);
    /** Returns true once the key's outcome satisfies `isReleased`, or false at the deadline. */
    waitForRelease({ scope, key }: {
        scope: string;
        key: string;
    }, isReleased?: (outcome?: string) => boolean): Promise<boolean>;
}
export declare function toHeaderRecord(headers: Headers): Answer['headers'];
export declare function answerOf(response: Response): Promise<Answer>;
export {};

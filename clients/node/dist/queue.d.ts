import { type Statement } from './driver.js';
/** The options of `idem.enqueue()` in SQL, with the same defaults. */
export type EnqueueOptions = {
    /** Messages that share a lane run one at a time, in order. */
    lane?: string;
    /** An interval, such as `'5 minutes'`. Not together with `runAt`. */
    delay?: string;
    runAt?: Date | string;
    maxTries?: number;
    /** An interval: how long the key, the payload and the result are kept once the message is done. */
    ttl?: string;
};
export type DebounceOptions = {
    /** An interval, counted from the latest call. */
    delay: string;
    /** An interval, counted from the first call. */
    maxDelay?: string;
};
/** Passes only the options that are set, so that the defaults are the server's. */
export declare function buildEnqueue(queue: string, key: string, payload: unknown, options: EnqueueOptions): Statement;
export declare function buildEnqueueDebounced(queue: string, key: string, payload: unknown, { delay, maxDelay }: DebounceOptions): Statement;

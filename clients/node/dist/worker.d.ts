import { type Message, type MessageRow } from './deliveries.js';
import type { Idem } from './idem.js';
export type { Message };
export type DeadMessage<Payload> = MessageRow<Payload> & {
    error: string | null;
};
export interface Consumer<Tx, Payload, Result> {
    queue: string;
    /** How long the message of a worker that has crashed waits: an interval, `'1 minute'` by default. */
    lease?: string;
    /** How long a delivery's lease is extended: an interval, `'10 minutes'` by default. */
    timeout?: string;
    /**
     * Runs outside any transaction, and a result that is JSON is stored with the message. Declined
     * makes the message dead, and Postponed delays it. After NotSent it is retried, and after any
     * other error it is retried in doubt.
     */
    deliver(message: Message<Payload>): Promise<Result>;
    /** Records a delivery, in the transaction that acknowledges it. */
    settle?(tx: Tx, message: Message<Payload>, result: Result): Promise<unknown>;
    /** Compensates for a dead message. Its writes commit once. If it throws, it is retried. */
    onDead?(tx: Tx, message: DeadMessage<Payload>): Promise<unknown>;
}
export type WorkerOptions = {
    /** How many messages are in flight at once: 1 by default. */
    concurrency?: number;
    /** How many transactions of `settle` and `onDead` are open at once: 4 by default. */
    maxTransactions?: number;
    /** Stops the worker once it has finished what has started. By default, SIGTERM and SIGINT do. */
    signal?: AbortSignal;
    /** Returns as soon as no message is due, as a test needs. */
    drain?: boolean;
    /** The longest wait in the server, after which the worker notices a stop: 1000 by default. */
    pollMs?: number;
    /** Is told of each error, after which the worker continues. By default, `console.error`. */
    onError?: (error: unknown) => void;
};
/** Delivers the queue's messages until it is stopped. */
export declare function work<Tx, Payload, Result>(idem: Idem<Tx>, consumer: Consumer<Tx, Payload, Result>, options?: WorkerOptions): Promise<void>;

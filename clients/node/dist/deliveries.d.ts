import type { Idem } from './idem.js';
/** The most messages that one call of the server takes. */
export declare const MAX_BATCH = 10000;
export type MessageRow<Payload> = {
    key: string;
    payload: Payload;
    lane: string | null;
    /** Counts the deliveries, this one included. */
    tries: number;
    /** An earlier delivery may have had its effect. */
    inDoubt: boolean;
};
export type Message<Payload> = MessageRow<Payload> & {
    /** Aborts when the lease is lost or the `timeout` has passed. Pass it on to `fetch`. */
    readonly signal: AbortSignal;
};
type DeliveryId = {
    key: string;
    attempt: string;
};
/** One delivery of a message. Its times are those of `performance.now()`. */
export declare class Delivery {
    #private;
    readonly key: string;
    readonly attempt: string;
    readonly startedAt: number;
    extendedAt: number;
    constructor(key: string, attempt: string, startedAt: number);
    /** Created on first use, because it costs as much as the rest of a delivery. */
    get controller(): AbortController;
}
/** What a handler is given. */
export declare class DeliveredMessage<Payload> implements Message<Payload> {
    #private;
    key: string;
    payload: Payload;
    lane: string | null;
    tries: number;
    inDoubt: boolean;
    constructor(row: MessageRow<Payload>, delivery: Delivery);
    get signal(): AbortSignal;
}
type LostPredicate = (delivery: DeliveryId) => boolean;
/** Takes the rows of a `try_` function, which are the deliveries that it has lost. */
export declare function createLostPredicate(rows: DeliveryId[]): LostPredicate;
export type LeaseTimes = {
    lease: string;
    leaseMs: number;
    timeoutMs: number;
};
/** Extends the leases of running deliveries, and aborts those that are lost or have timed out. */
export declare class LeaseKeeper<Tx> {
    #private;
    readonly idem: Idem<Tx>;
    readonly queue: string;
    readonly times: LeaseTimes;
    readonly onError: (error: unknown) => void;
    readonly deliveries: Set<Delivery>;
    constructor(idem: Idem<Tx>, queue: string, times: LeaseTimes, onError: (error: unknown) => void);
    stop(): Promise<void>;
}
export type Ack = {
    delivery: Delivery;
    result: string | null;
    resolve(isAcked: boolean): void;
};
/** The server processes one batch while the handlers run another. */
export declare const PARALLEL_BATCH_COUNT = 2;
/** Collects the acks that arrive in one turn of the event loop, or while earlier ones are sent. */
export declare class AckBatcher {
    #private;
    readonly batchSize: number;
    readonly send: (batch: Ack[]) => Promise<LostPredicate>;
    constructor(batchSize: number, send: (batch: Ack[]) => Promise<LostPredicate>);
    /** False if the delivery was lost or the batch failed. An ack of its own then finds the cause. */
    ack(delivery: Delivery, result: unknown): Promise<boolean>;
}
/**
 * Returns null for a result that cannot be stored, which must not cause another delivery. An HTTP
 * client's response refers to itself, and jsonb has no NUL and no half of a surrogate pair.
 */
export declare function serializeResult(result: unknown): string | null;
export {};

// The messages that a worker has in flight: their leases, and the batches that acknowledge them.
import { json, sql } from './driver.js';
import type { Idem } from './idem.js';

/** The most messages that one call of the server takes. */
export const MAX_BATCH = 10_000;
const MAX_RESULT_LENGTH = 16 * 1024 * 1024;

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

type DeliveryId = { key: string; attempt: string };

/** One delivery of a message. Its times are those of `performance.now()`. */
export class Delivery {
  extendedAt: number;
  #controller: AbortController | undefined;

  constructor(
    readonly key: string,
    readonly attempt: string,
    readonly startedAt: number,
  ) {
    this.extendedAt = startedAt;
  }

  /** Created on first use, because it costs as much as the rest of a delivery. */
  get controller(): AbortController {
    this.#controller ??= new AbortController();
    return this.#controller;
  }
}

/** What a handler is given. */
export class DeliveredMessage<Payload> implements Message<Payload> {
  key: string;
  payload: Payload;
  lane: string | null;
  tries: number;
  inDoubt: boolean;
  readonly #delivery: Delivery;

  constructor(row: MessageRow<Payload>, delivery: Delivery) {
    this.key = row.key;
    this.payload = row.payload;
    this.lane = row.lane;
    this.tries = row.tries;
    this.inDoubt = row.inDoubt;
    this.#delivery = delivery;
  }

  get signal(): AbortSignal {
    return this.#delivery.controller.signal;
  }
}

type LostPredicate = (delivery: DeliveryId) => boolean;

/** Takes the rows of a `try_` function, which are the deliveries that it has lost. */
export function createLostPredicate(rows: DeliveryId[]): LostPredicate {
  const formatId = ({ key, attempt }: DeliveryId) => `${attempt} ${key}`;
  const lostIds = new Set(rows.map(formatId));
  return (delivery) => lostIds.size > 0 && lostIds.has(formatId(delivery));
}

export type LeaseTimes = { lease: string; leaseMs: number; timeoutMs: number };

/** Extends the leases of running deliveries, and aborts those that are lost or have timed out. */
export class LeaseKeeper<Tx> {
  readonly deliveries = new Set<Delivery>();
  readonly #timer: NodeJS.Timeout;
  #extension: Promise<void> | undefined;

  constructor(
    readonly idem: Idem<Tx>,
    readonly queue: string,
    readonly times: LeaseTimes,
    readonly onError: (error: unknown) => void,
  ) {
    const intervalMs = Math.min(times.leaseMs / 8, times.timeoutMs / 8, 1000);
    this.#timer = setInterval(() => this.#checkLeases(), intervalMs);
  }

  async stop(): Promise<void> {
    clearInterval(this.#timer);
    await this.#extension;
  }

  #checkLeases(): void {
    const { leaseMs, timeoutMs } = this.times;
    const now = performance.now();
    const batch: Delivery[] = [];

    for (const delivery of this.deliveries) {
      if (now - delivery.startedAt >= timeoutMs) {
        this.#abort(delivery, 'TimeoutError', `timed out after ${timeoutMs} ms`);
        this.deliveries.delete(delivery);
      } else if (now - delivery.extendedAt >= leaseMs / 3) {
        batch.push(delivery);
      }
      // An expired lease can still be extended, until another worker takes the message.
      if (now - delivery.extendedAt >= leaseMs) {
        this.#abort(delivery, 'AbortError', 'has a lease that expired before it was extended');
      }
    }
    if (batch.length === 0) return;
    this.#extension ??= this.#extendLeases(batch.slice(0, MAX_BATCH), now)
      .catch(this.onError)
      .finally(() => {
        this.#extension = undefined;
      });
  }

  async #extendLeases(batch: Delivery[], now: number): Promise<void> {
    const rows = await this.idem.query<DeliveryId>(sql`
      SELECT key, attempt::text FROM idem.try_extend_all(${this.queue}::text,
        ${batch.map(({ key }) => key)}::text[],
        ${batch.map(({ attempt }) => attempt)}::text[]::bigint[], ${this.times.lease}::interval)`);
    const isLost = createLostPredicate(rows);
    for (const delivery of batch) {
      delivery.extendedAt = now;
      if (isLost(delivery) && this.deliveries.delete(delivery)) {
        this.#abort(delivery, 'AbortError', 'has lost its lease');
      }
    }
  }

  #abort(delivery: Delivery, name: string, reason: string): void {
    const text = `Message ${delivery.key} of queue ${this.queue} ${reason}.`;
    delivery.controller.abort(new DOMException(text, name));
  }
}

export type Ack = { delivery: Delivery; result: string | null; resolve(isAcked: boolean): void };

/** The server processes one batch while the handlers run another. */
export const PARALLEL_BATCH_COUNT = 2;

/** Collects the acks that arrive in one turn of the event loop, or while earlier ones are sent. */
export class AckBatcher {
  readonly #pending: Ack[] = [];
  #senderCount = 0;

  constructor(
    readonly batchSize: number,
    readonly send: (batch: Ack[]) => Promise<LostPredicate>,
  ) {}

  /** False if the delivery was lost or the batch failed. An ack of its own then finds the cause. */
  ack(delivery: Delivery, result: unknown): Promise<boolean> {
    return new Promise((resolve) => {
      if (this.#pending.length === 0) setImmediate(() => this.#flush());
      this.#pending.push({ delivery, result: serializeResult(result), resolve });
    });
  }

  #flush(): void {
    while (this.#pending.length > 0 && this.#senderCount < PARALLEL_BATCH_COUNT) {
      void this.#sendBatch(this.#pending.splice(0, this.batchSize));
    }
  }

  async #sendBatch(batch: Ack[]): Promise<void> {
    this.#senderCount++;
    const isLost = await this.send(batch).catch(() => () => true);
    this.#senderCount--;
    for (const { delivery, resolve } of batch) resolve(!isLost(delivery));
    setImmediate(() => this.#flush());
  }
}

/**
 * Returns null for a result that cannot be stored, which must not cause another delivery. An HTTP
 * client's response refers to itself, and jsonb has no NUL and no half of a surrogate pair.
 */
export function serializeResult(result: unknown): string | null {
  try {
    const text = json(result);
    if (text === undefined || Buffer.byteLength(text) > MAX_RESULT_LENGTH) return null;
    return /\\u(0000|d[89a-f])/.test(text.replaceAll('\\\\', '')) ? null : text;
  } catch {
    return null;
  }
}

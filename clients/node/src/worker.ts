// The queue's worker.
import { setTimeout as sleep } from 'node:timers/promises';
import {
  type Ack,
  AckBatcher,
  createLostPredicate,
  DeliveredMessage,
  Delivery,
  LeaseKeeper,
  type LeaseTimes,
  MAX_BATCH,
  type Message,
  type MessageRow,
  PARALLEL_BATCH_COUNT,
  serializeResult,
} from './deliveries.js';
import { sql } from './driver.js';
import { Declined, NotSent, Postponed } from './errors.js';
import type { Idem } from './idem.js';

export type { Message };

export type DeadMessage<Payload> = MessageRow<Payload> & { error: string | null };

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

/** A waiting dequeue holds a connection, so further idle workers of one Idem poll instead. */
const MAX_WAITERS = 4;
const waiterCounts = new WeakMap<object, number>();
const FALLBACK_POLL_MS = 200;

/** How long a message that may be crashing its workers runs before any other is dequeued. */
const ISOLATION_MS = 5000;
const MAX_DEATHS_PER_CHECK = 100;

/** Delivers the queue's messages until it is stopped. */
export async function work<Tx, Payload, Result>(
  idem: Idem<Tx>,
  consumer: Consumer<Tx, Payload, Result>,
  options: WorkerOptions = {},
): Promise<void> {
  const termination = new AbortController();
  const stop = () => termination.abort();
  const worker = new Worker(idem, consumer, {
    concurrency: checkCount('concurrency', options.concurrency ?? 1),
    maxTransactions: checkCount('maxTransactions', options.maxTransactions ?? 4),
    signal: options.signal ?? termination.signal,
    drain: options.drain ?? false,
    pollMs: options.pollMs ?? 1000,
    onError: options.onError ?? console.error,
  });

  if (!options.signal) process.once('SIGTERM', stop).once('SIGINT', stop);
  try {
    await worker.run();
  } finally {
    process.off('SIGTERM', stop).off('SIGINT', stop);
  }
}

function checkCount(name: string, value: number): number {
  if (Number.isSafeInteger(value) && value > 0) return value;
  throw new RangeError(`${name} must be a positive integer, not ${String(value)}.`);
}

type DequeuedRow<Payload> = MessageRow<Payload> & { attempt: string };

class Worker<Tx, Payload, Result> {
  readonly #lease: string;
  readonly #acks: AckBatcher;
  #leases: LeaseKeeper<Tx> | undefined;
  #inFlightCount = 0;
  /** Is set while a message that may be crashing its workers runs. */
  #isolation: Promise<void> | undefined;
  #onRelease: (() => void) | undefined;
  #transactionCount = 0;
  readonly #transactionWaiters: (() => void)[] = [];
  #nextDeathCheckAt = 0;

  constructor(
    readonly idem: Idem<Tx>,
    readonly consumer: Consumer<Tx, Payload, Result>,
    readonly options: Required<WorkerOptions>,
  ) {
    this.#lease = consumer.lease ?? '1 minute';
    const batchSize = Math.min(Math.ceil(options.concurrency / PARALLEL_BATCH_COUNT), MAX_BATCH);
    this.#acks = new AckBatcher(batchSize, (batch) => this.#ackAndDequeue(batch));
  }

  async run(): Promise<void> {
    const { signal, drain, pollMs, onError } = this.options;
    try {
      for (let isDrained = false; !signal.aborted && !isDrained; ) {
        try {
          isDrained = await this.#fillCapacity();
        } catch (error) {
          if (drain) throw error;
          onError(error);
          await sleep(pollMs, undefined, { signal }).catch(() => {});
        }
      }
    } finally {
      while (this.#inFlightCount > 0) await this.#waitForRelease();
      await this.#leases?.stop();
    }
  }

  /** Dequeues and starts one batch. Returns true if `drain` is set and the queue is drained. */
  async #fillCapacity(): Promise<boolean> {
    const { concurrency, drain, onError } = this.options;
    this.#leases ??= new LeaseKeeper(
      this.idem,
      this.consumer.queue,
      await this.#getTimes(),
      onError,
    );
    if (performance.now() >= this.#nextDeathCheckAt) await this.#handleDeaths();

    const inFlightCount = this.#inFlightCount;
    if (this.#isolation || inFlightCount >= concurrency) {
      await (this.#isolation ?? this.#waitForRelease());
      return false;
    }
    const rows = await this.#dequeue(Math.min(concurrency - inFlightCount, this.#acks.batchSize));
    await this.#start(rows);
    if (rows.length > 0 || !drain) return false;

    if (inFlightCount === 0) await this.#handleDeaths();
    else if (this.#inFlightCount > 0) await this.#waitForRelease();
    return inFlightCount === 0;
  }

  /** The server parses the intervals. */
  async #getTimes(): Promise<LeaseTimes> {
    const [times] = await this.idem.query<Omit<LeaseTimes, 'lease'>>(sql`
      SELECT extract(epoch FROM ${this.#lease}::interval)::float8 * 1000 AS "leaseMs",
        extract(epoch FROM ${this.consumer.timeout ?? '10 minutes'}::interval)::float8 * 1000
          AS "timeoutMs"`);
    if (times && times.timeoutMs > 0) return { lease: this.#lease, ...times };
    throw new RangeError(`timeout must be a positive interval, not ${this.consumer.timeout}.`);
  }

  async #dequeue(count: number): Promise<DequeuedRow<Payload>[]> {
    const { signal, drain, pollMs } = this.options;
    const addWaiters = (increment: number) =>
      waiterCounts.set(this.idem, (waiterCounts.get(this.idem) ?? 0) + increment);
    const isWaiter = !drain && (waiterCounts.get(this.idem) ?? 0) < MAX_WAITERS;
    const startedAt = performance.now();

    addWaiters(Number(isWaiter));
    const rows = await this.idem
      .query<DequeuedRow<Payload>>(sql`
        SELECT key, payload, lane, tries, in_doubt AS "inDoubt", attempt::text
        FROM idem.dequeue(${this.consumer.queue}::text, ${this.#lease}::interval, ${count}::int,
          idem._limit_wait(${`${isWaiter ? pollMs : 0} ms`}::interval))`)
      .finally(() => addWaiters(-Number(isWaiter)));

    const pauseMs = Math.min(pollMs, FALLBACK_POLL_MS) - (performance.now() - startedAt);
    if (rows.length === 0 && !drain && pauseMs > 0) {
      await sleep(pauseMs, undefined, { signal }).catch(() => {});
    }
    return rows;
  }

  /** Replaces a batch in the statement that acknowledges it, which saves a round trip and a commit. */
  async #ackAndDequeue(batch: Ack[]) {
    const { queue } = this.consumer;
    const results = batch.map(({ result }) => result);
    const isDequeuing = !this.options.signal.aborted && !this.#isolation;
    const rows = await this.idem.query<DequeuedRow<Payload>>(sql`
      SELECT key, NULL AS payload, NULL AS lane, 0 AS tries, NULL AS "inDoubt", attempt::text
      FROM idem.try_ack_all(${queue}::text, ${batch.map(({ delivery }) => delivery.key)}::text[],
        ${batch.map(({ delivery }) => delivery.attempt)}::text[]::bigint[],
        ${results.some(Boolean) ? results : null}::text[]::jsonb[])
      UNION ALL
      SELECT key, payload, lane, tries, in_doubt, attempt::text
      FROM idem.dequeue(${queue}::text, ${this.#lease}::interval, ${batch.length}::int)
      WHERE ${isDequeuing}::boolean`);
    await this.#start(rows.filter(({ tries }) => tries > 0));
    return createLostPredicate(rows.filter(({ tries }) => tries === 0));
  }

  /** Starts the messages, or returns them to the queue if the worker is stopping. */
  async #start(rows: DequeuedRow<Payload>[]): Promise<void> {
    if (this.options.signal.aborted) {
      for (const row of rows) await this.#postpone(row, '0').catch(this.options.onError);
      return;
    }
    const now = performance.now();
    this.#inFlightCount += rows.length;
    const tasks = rows.map((row) => this.#process(row, new Delivery(row.key, row.attempt, now)));

    // The server delivers a message alone after its lease has expired. If it crashes each worker
    // that runs it, the messages that were in flight with it must not lose their tries too.
    if (rows.length === 1 && rows[0]?.inDoubt && rows[0].tries > 2) {
      const timeout = sleep(ISOLATION_MS, undefined, { ref: false });
      this.#isolation = Promise.race([tasks[0], timeout]).finally(() => {
        this.#isolation = undefined;
      });
    }
  }

  async #process(row: DequeuedRow<Payload>, delivery: Delivery): Promise<void> {
    const message = new DeliveredMessage(row, delivery);
    let isDelivered = false;
    this.#leases?.deliveries.add(delivery);
    try {
      const result = await this.consumer.deliver(message);
      isDelivered = true;
      if (this.consumer.settle || !(await this.#acks.ack(delivery, result))) {
        await this.#settle(delivery, message, result);
      }
    } catch (error) {
      await this.#handleFailure(delivery, error, isDelivered).catch(this.options.onError);
    } finally {
      this.#leases?.deliveries.delete(delivery);
      this.#inFlightCount--;
      this.#onRelease?.();
    }
  }

  #settle({ key, attempt }: Delivery, message: Message<Payload>, result: Result): Promise<void> {
    return this.#withConnection(() =>
      this.idem.transact(async (tx) => {
        await this.consumer.settle?.(tx, message, result);
        const last = sql`
          SELECT idem.ack(${this.consumer.queue}::text, ${key}::text, ${attempt}::bigint,
            ${serializeResult(result)}::jsonb)`;
        return { result: undefined, last };
      }),
    );
  }

  /** Once the delivery has succeeded, no error can mean that it had no effect. */
  async #handleFailure(delivery: Delivery, error: unknown, isDelivered: boolean): Promise<void> {
    if (!isDelivered && error instanceof Postponed) return this.#postpone(delivery, error.delay);

    const isDeclined = !isDelivered && error instanceof Declined;
    const isInDoubt = isDelivered || !(isDeclined || error instanceof NotSent);
    this.options.onError(error);
    await this.#withConnection(() =>
      this.idem.query(sql`
        SELECT idem.nack(${this.consumer.queue}::text, ${delivery.key}::text,
          ${delivery.attempt}::bigint, ${String(error).replaceAll('\0', '').slice(0, 1000)}::text,
          dead => ${isDeclined}::boolean, in_doubt => ${isInDoubt}::boolean)`),
    );
    await this.#handleDeaths();
  }

  async #postpone(
    { key, attempt }: { key: string; attempt: string },
    delay: string,
  ): Promise<void> {
    await this.#withConnection(() =>
      this.idem.query(sql`
        SELECT idem.postpone(${this.consumer.queue}::text, ${key}::text, ${attempt}::bigint,
          ${delay}::interval)`),
    );
  }

  /** Runs `onDead` for the queue's unhandled deaths, including those of other workers. */
  async #handleDeaths(): Promise<void> {
    const { queue, onDead } = this.consumer;
    this.#nextDeathCheckAt = performance.now() + this.options.pollMs;
    if (!onDead) return;

    const rows = await this.#withConnection(() =>
      this.idem.query<DeadMessage<Payload> & { attempt: string }>(sql`
        SELECT key, payload, lane, tries, in_doubt AS "inDoubt", error, attempt::text
        FROM idem.dequeue_dead(${queue}::text, ${this.#lease}::interval,
          ${MAX_DEATHS_PER_CHECK}::int)`),
    );
    for (const { attempt, ...message } of rows) {
      const first = sql`SELECT idem.ack_dead(${queue}::text, ${message.key}::text, ${attempt}::bigint)`;
      await this.#withConnection(() =>
        this.idem.transact(
          async (tx) => ({ result: await onDead.call(this.consumer, tx, message) }),
          first,
        ),
      ).catch(this.options.onError);
    }
  }

  /** Runs `task` within `maxTransactions`, which leaves connections for the leases' extension. */
  async #withConnection<Value>(task: () => Promise<Value>): Promise<Value> {
    if (this.#transactionCount < this.options.maxTransactions) this.#transactionCount++;
    else await new Promise<void>((resolve) => this.#transactionWaiters.push(resolve));
    try {
      return await task();
    } finally {
      const resume = this.#transactionWaiters.shift();
      if (resume) resume();
      else this.#transactionCount--;
    }
  }

  /** Resolves after a delivery has ended, together with the rest of its batch. */
  #waitForRelease(): Promise<void> {
    return new Promise((resolve) => {
      this.#onRelease = () => {
        this.#onRelease = undefined;
        process.nextTick(resolve);
      };
    });
  }
}

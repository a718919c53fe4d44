// The queue's worker.
import { setTimeout as sleep } from 'node:timers/promises';
import { AckBatcher, createLostPredicate, DeliveredMessage, Delivery, LeaseKeeper, MAX_BATCH, PARALLEL_BATCH_COUNT, serializeResult, } from './deliveries.js';
import { sql } from './driver.js';
import { Declined, NotSent, Postponed } from './errors.js';
/** A waiting dequeue holds a connection, so further idle workers of one Idem poll instead. */
const MAX_WAITERS = 4;
const waiterCounts = new WeakMap();
const FALLBACK_POLL_MS = 200;
/** How long a message that may be crashing its workers runs before any other is dequeued. */
const ISOLATION_MS = 5000;
const MAX_DEATHS_PER_CHECK = 100;
/** Delivers the queue's messages until it is stopped. */
export async function work(idem, consumer, options = {}) {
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
    if (!options.signal)
        process.once('SIGTERM', stop).once('SIGINT', stop);
    try {
        await worker.run();
    }
    finally {
        process.off('SIGTERM', stop).off('SIGINT', stop);
    }
}
function checkCount(name, value) {
    if (Number.isSafeInteger(value) && value > 0)
        return value;
    throw new RangeError(`${name} must be a positive integer, not ${String(value)}.`);
}
class Worker {
    idem;
    consumer;
    options;
    #lease;
    #acks;
    #leases;
    #inFlightCount = 0;
    /** Is set while a message that may be crashing its workers runs. */
    #isolation;
    #onRelease;
    #transactionCount = 0;
    #transactionWaiters = [];
    #nextDeathCheckAt = 0;
    constructor(idem, consumer, options) {
        this.idem = idem;
        this.consumer = consumer;
        this.options = options;
        this.#lease = consumer.lease ?? '1 minute';
        const batchSize = Math.min(Math.ceil(options.concurrency / PARALLEL_BATCH_COUNT), MAX_BATCH);
        this.#acks = new AckBatcher(batchSize, (batch) => this.#ackAndDequeue(batch));
    }
    async run() {
        const { signal, drain, pollMs, onError } = this.options;
        try {
            for (let isDrained = false; !signal.aborted && !isDrained;) {
                try {
                    isDrained = await this.#fillCapacity();
                }
                catch (error) {
                    if (drain)
                        throw error;
                    onError(error);
                    await sleep(pollMs, undefined, { signal }).catch(() => { });
                }
            }
        }
        finally {
            while (this.#inFlightCount > 0)
                await this.#waitForRelease();
            await this.#leases?.stop();
        }
    }
    /** Dequeues and starts one batch. Returns true if `drain` is set and the queue is drained. */
    async #fillCapacity() {
        const { concurrency, drain, onError } = this.options;
        this.#leases ??= new LeaseKeeper(this.idem, this.consumer.queue, await this.#getTimes(), onError);
        if (performance.now() >= this.#nextDeathCheckAt)
            await this.#handleDeaths();
        const inFlightCount = this.#inFlightCount;
        if (this.#isolation || inFlightCount >= concurrency) {
            await (this.#isolation ?? this.#waitForRelease());
            return false;
        }
        const rows = await this.#dequeue(Math.min(concurrency - inFlightCount, this.#acks.batchSize));
        await this.#start(rows);
        if (rows.length > 0 || !drain)
            return false;
        if (inFlightCount === 0)
            await this.#handleDeaths();
        else if (this.#inFlightCount > 0)
            await this.#waitForRelease();
        return inFlightCount === 0;
    }
    /** The server parses the intervals. */
    async #getTimes() {
        const [times] = await this.idem.query(sql `
      SELECT extract(epoch FROM ${this.#lease}::interval)::float8 * 1000 AS "leaseMs",
        extract(epoch FROM ${this.consumer.timeout ?? '10 minutes'}::interval)::float8 * 1000
          AS "timeoutMs"`);
        if (times && times.timeoutMs > 0)
            return { lease: this.#lease, ...times };
        throw new RangeError(`timeout must be a positive interval, not ${this.consumer.timeout}.`);
    }
    async #dequeue(count) {
        const { signal, drain, pollMs } = this.options;
        const addWaiters = (increment) => waiterCounts.set(this.idem, (waiterCounts.get(this.idem) ?? 0) + increment);
        const isWaiter = !drain && (waiterCounts.get(this.idem) ?? 0) < MAX_WAITERS;
        const startedAt = performance.now();
        addWaiters(Number(isWaiter));
        const rows = await this.idem
            .query(sql `
        SELECT key, payload, lane, tries, in_doubt AS "inDoubt", attempt::text
        FROM idem.dequeue(${this.consumer.queue}::text, ${this.#lease}::interval, ${count}::int,
          idem._limit_wait(${`${isWaiter ? pollMs : 0} ms`}::interval))`)
            .finally(() => addWaiters(-Number(isWaiter)));
        const pauseMs = Math.min(pollMs, FALLBACK_POLL_MS) - (performance.now() - startedAt);
        if (rows.length === 0 && !drain && pauseMs > 0) {
            await sleep(pauseMs, undefined, { signal }).catch(() => { });
        }
        return rows;
    }
    /** Replaces a batch in the statement that acknowledges it, which saves a round trip and a commit. */
    async #ackAndDequeue(batch) {
        const { queue } = this.consumer;
        const results = batch.map(({ result }) => result);
        const isDequeuing = !this.options.signal.aborted && !this.#isolation;
        const rows = await this.idem.query(sql `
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
    async #start(rows) {
        if (this.options.signal.aborted) {
            for (const row of rows)
                await this.#postpone(row, '0').catch(this.options.onError);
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
    async #process(row, delivery) {
        const message = new DeliveredMessage(row, delivery);
        let isDelivered = false;
        this.#leases?.deliveries.add(delivery);
        try {
            const result = await this.consumer.deliver(message);
            isDelivered = true;
            if (this.consumer.settle || !(await this.#acks.ack(delivery, result))) {
                await this.#settle(delivery, message, result);
            }
        }
        catch (error) {
            await this.#handleFailure(delivery, error, isDelivered).catch(this.options.onError);
        }
        finally {
            this.#leases?.deliveries.delete(delivery);
            this.#inFlightCount--;
            this.#onRelease?.();
        }
    }
    #settle({ key, attempt }, message, result) {
        return this.#withConnection(() => this.idem.transact(async (tx) => {
            await this.consumer.settle?.(tx, message, result);
            const last = sql `
          SELECT idem.ack(${this.consumer.queue}::text, ${key}::text, ${attempt}::bigint,
            ${serializeResult(result)}::jsonb)`;
            return { result: undefined, last };
        }));
    }
    /** Once the delivery has succeeded, no error can mean that it had no effect. */
    async #handleFailure(delivery, error, isDelivered) {
        if (!isDelivered && error instanceof Postponed)
            return this.#postpone(delivery, error.delay);
        const isDeclined = !isDelivered && error instanceof Declined;
        const isInDoubt = isDelivered || !(isDeclined || error instanceof NotSent);
        this.options.onError(error);
        await this.#withConnection(() => this.idem.query(sql `
        SELECT idem.nack(${this.consumer.queue}::text, ${delivery.key}::text,
          ${delivery.attempt}::bigint, ${String(error).replaceAll('\0', '').slice(0, 1000)}::text,
          dead => ${isDeclined}::boolean, in_doubt => ${isInDoubt}::boolean)`));
        await this.#handleDeaths();
    }
    async #postpone({ key, attempt }, delay) {
        await this.#withConnection(() => this.idem.query(sql `
        SELECT idem.postpone(${this.consumer.queue}::text, ${key}::text, ${attempt}::bigint,
          ${delay}::interval)`));
    }
    /** Runs `onDead` for the queue's unhandled deaths, including those of other workers. */
    async #handleDeaths() {
        const { queue, onDead } = this.consumer;
        this.#nextDeathCheckAt = performance.now() + this.options.pollMs;
        if (!onDead)
            return;
        const rows = await this.#withConnection(() => this.idem.query(sql `
        SELECT key, payload, lane, tries, in_doubt AS "inDoubt", error, attempt::text
        FROM idem.dequeue_dead(${queue}::text, ${this.#lease}::interval,
          ${MAX_DEATHS_PER_CHECK}::int)`));
        for (const { attempt, ...message } of rows) {
            const first = sql `SELECT idem.ack_dead(${queue}::text, ${message.key}::text, ${attempt}::bigint)`;
            await this.#withConnection(() => this.idem.transact(async (tx) => ({ result: await onDead.call(this.consumer, tx, message) }), first)).catch(this.options.onError);
        }
    }
    /** Runs `task` within `maxTransactions`, which leaves connections for the leases' extension. */
    async #withConnection(task) {
        if (this.#transactionCount < this.options.maxTransactions)
            this.#transactionCount++;
        else
            await new Promise((resolve) => this.#transactionWaiters.push(resolve));
        try {
            return await task();
        }
        finally {
            const resume = this.#transactionWaiters.shift();
            if (resume)
                resume();
            else
                this.#transactionCount--;
        }
    }
    /** Resolves after a delivery has ended, together with the rest of its batch. */
    #waitForRelease() {
        return new Promise((resolve) => {
            this.#onRelease = () => {
                this.#onRelease = undefined;
                process.nextTick(resolve);
            };
        });
    }
}

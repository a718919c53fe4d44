import { type Driver, type Ending, type Statement, sql } from './driver.js';
import { IdemError } from './errors.js';
import {
  buildEnqueue,
  buildEnqueueDebounced,
  type DebounceOptions,
  type EnqueueOptions,
} from './queue.js';
import { findScope, runInScope } from './scope.js';
import { SQLSTATES } from './sqlstates.js';
import { runWorkflow, type Workflow } from './workflow.js';

type Work<Tx, Result, Row> = (tx: Tx, rows: Row[]) => Promise<Ending<Result>>;

/** idem on one database. `fromPool`, `fromDrizzle`, `fromKysely` and `fromPrisma` create it. */
export class Idem<Tx> {
  constructor(readonly driver: Driver<Tx>) {}

  /**
   * Commits `work` or throws, also if `work` caught an error that aborted the transaction. Inside a
   * handler or another transaction of this object, it uses a savepoint of that transaction.
   */
  transaction<Result>(work: (tx: Tx) => Promise<Result>): Promise<Result> {
    return this.#transactOrNest(async (tx) => ({ result: await work(tx) }));
  }

  /** Runs `work` as `transaction` does, unless `key` was handled within `ttl`. True if it ran. */
  once(
    scope: string,
    key: string | number,
    work: (tx: Tx) => Promise<unknown>,
    { ttl = '35 days' }: { ttl?: string } = {},
  ): Promise<boolean> {
    return this.#transactOrNest<boolean, { first: boolean }>(
      async (tx, [row]) => {
        if (row?.first) await work(tx);
        return { result: row?.first === true };
      },
      sql`SELECT idem.once(${scope}::text, ${eventKey(key)}::text, ${ttl}::interval) AS first`,
    );
  }

  /** Queues a message, if `tx` commits. False if the queue has that key already. */
  async enqueue(
    tx: Tx,
    queue: string,
    key: string,
    payload: unknown,
    options: EnqueueOptions = {},
  ): Promise<boolean> {
    const statement = buildEnqueue(queue, key, payload, options);
    const [row] = await this.driver.query<{ outcome: string }>(statement, tx);
    return row?.outcome === 'new';
  }

  /** Queues a message after a delay, if `tx` commits. False if it replaced the key's waiting one. */
  async enqueueDebounced(
    tx: Tx,
    queue: string,
    key: string,
    payload: unknown,
    options: DebounceOptions,
  ): Promise<boolean> {
    const statement = buildEnqueueDebounced(queue, key, payload, options);
    const [row] = await this.driver.query<{ outcome: string }>(statement, tx);
    return row?.outcome === 'new';
  }

  /**
   * Runs a workflow once for `key`, and returns its result, which is the same for every duplicate.
   * Each `caller` has keys of its own. Throws Declined, NotSent, WorkflowError, or the error of
   * the first step.
   */
  async runWorkflow<Input, Output>(
    workflow: Workflow<Tx, Input, Output>,
    key: string | number,
    input: Input,
    { caller }: { caller?: string } = {},
  ): Promise<Output> {
    return runWorkflow(this, workflow, eventKey(key), input, caller);
  }

  /** Converts a driver's error to an IdemError if `idem.errors` lists it. Runs no query. */
  async explain(error: unknown): Promise<unknown> {
    const sqlstate = this.driver.getSqlstate(error) ?? '';
    const entry = SQLSTATES.get(sqlstate);
    return entry ? new IdemError(sqlstate, ...entry, error) : error;
  }

  /** The driver's transaction, never a savepoint, with its errors explained. @internal */
  async transact<Result, Row = never>(
    work: Work<Tx, Result, Row>,
    first?: Statement,
  ): Promise<Result> {
    try {
      return await this.driver.transaction<Result, Row>(
        (tx, rows) => runInScope(this.driver, tx, () => work(tx, rows)),
        first,
      );
    } catch (error) {
      throw await this.explain(error);
    }
  }

  /** Runs `work` in a savepoint if the caller is inside a transaction, and otherwise in a new one. */
  #transactOrNest<Result, Row>(work: Work<Tx, Result, Row>, first?: Statement): Promise<Result> {
    const scope = findScope((driver) => driver === this.driver);
    if (!scope) return this.transact(work, first);

    const tx = scope.tx as Tx;
    return scope.runExclusively(async () => {
      await this.driver.query(sql`SAVEPOINT idem_nested`, tx);
      try {
        const rows = first ? await this.driver.query<Row>(first, tx) : [];
        const { result } = await runInScope(this.driver, tx, () => work(tx, rows));
        await this.driver.query(sql`RELEASE idem_nested`, tx);
        return result;
      } catch (error) {
        await this.driver.query(sql`ROLLBACK TO idem_nested`, tx);
        await this.driver.query(sql`RELEASE idem_nested`, tx);
        throw await this.explain(error);
      }
    });
  }

  /** A statement that commits by itself, with its errors explained. @internal */
  async query<Row>(statement: Statement): Promise<Row[]> {
    try {
      return await this.driver.query<Row>(statement);
    } catch (error) {
      throw await this.explain(error);
    }
  }
}

/** An id that is missing or was rounded would make different events look like one. */
export function eventKey(key: unknown): string {
  if (typeof key === 'string' || Number.isSafeInteger(key)) return String(key);
  throw new TypeError('The key of an event must be a string or a safe integer.');
}

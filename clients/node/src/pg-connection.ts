// The node-postgres connection that a handler is given.
import type pg from 'pg';
import { isSingleQuery, rejectTransactionEnd, stripLiterals } from './statements.js';

/** A transaction's connection. It cannot end the transaction, and rejects queries after its end. */
export type Transaction = Pick<pg.ClientBase, 'query'>;

/** The first argument of `query`: text, a configuration, or a submittable such as a cursor. */
type Query = string | { text?: string; cursor?: { text?: string }; submit?: unknown };

const BEGIN = /^\s*(?:BEGIN(?:\s+(?:WORK|TRANSACTION))?|START\s+TRANSACTION)\b([\w\s,]*)[;\s]*$/i;
const END = /^\s*(?:(COMMIT|END)|ROLLBACK|ABORT)(?:\s+(?:WORK|TRANSACTION))?[;\s]*$/i;

/** Converts a handler's BEGIN, and the matching COMMIT or ROLLBACK, to a savepoint. */
export class GuardedConnection {
  readonly #client: pg.ClientBase;
  #hasEnded = false;
  #isNested = false;

  constructor(client: pg.ClientBase) {
    this.#client = client;
  }

  /** Calls `work` with a connection that it cannot use later, when other requests have it. */
  async run<Result>(work: (tx: Transaction) => Promise<Result>): Promise<Result> {
    try {
      const query = (query: Query, ...rest: unknown[]) => this.#query(query, rest);
      const result = await work({ query } as Transaction);
      if (this.#isNested) throw new Error('A nested BEGIN has no matching COMMIT or ROLLBACK.');
      return result;
    } finally {
      this.#hasEnded = true;
    }
  }

  /** Reports an error as `client.query` does: to the callback, or else by a rejected promise. */
  #query(query: Query, rest: unknown[]): unknown {
    const isSubmittable = typeof query === 'object' && Boolean(query.submit);
    let nestedControl: Promise<unknown> | undefined;
    try {
      if (this.#hasEnded) {
        throw new Error('The transaction has ended. Await every query before you respond.');
      }
      const text = typeof query === 'string' ? query : (query.text ?? query.cursor?.text ?? '');
      if (!isSubmittable && !isSingleQuery(text)) nestedControl = this.#sendNestedControl(text);
      if (!nestedControl) rejectTransactionEnd(text);
    } catch (error) {
      if (isSubmittable) throw error;
      return reportOutcome(Promise.reject(error), rest.at(-1));
    }
    if (nestedControl) return reportOutcome(nestedControl, rest.at(-1));
    return Reflect.apply(this.#client.query, this.#client, [query, ...rest]);
  }

  /** Sends the savepoint command for `text`, if it begins or ends a nested transaction. */
  #sendNestedControl(text: string): Promise<unknown> | undefined {
    const statement = stripLiterals(text);
    const modes = BEGIN.exec(statement)?.[1]?.trim();
    if (modes !== undefined) {
      // The next COMMIT could belong to either BEGIN, so a savepoint could undo the wrong writes.
      if (this.#isNested) throw new Error('Nested transactions on one connection cannot overlap.');
      this.#isNested = true;
      // PostgreSQL rejects an isolation level other than that of the outer transaction.
      return this.#send(`SAVEPOINT idem_begin${modes && `; SET TRANSACTION ${modes}`}`, 'BEGIN');
    }

    const ending = this.#isNested && END.exec(statement);
    if (!ending) return undefined;
    const [savepointCommand, command] = ending[1]
      ? ['RELEASE idem_begin', 'COMMIT']
      : ['ROLLBACK TO idem_begin; RELEASE idem_begin', 'ROLLBACK'];
    // If RELEASE fails, the savepoint stays open for the caller's ROLLBACK.
    return this.#send(savepointCommand, command).then((result) => {
      this.#isNested = false;
      return result;
    });
  }

  /** Sends `text`, and returns the result that `command` would have had. */
  async #send(text: string, command: string): Promise<pg.QueryResult> {
    await this.#client.query(text);
    return { command, rowCount: null, oid: 0, fields: [], rows: [] };
  }
}

/** Passes the outcome of `promise` to `callback` if that is a function, and else returns it. */
function reportOutcome(promise: Promise<unknown>, callback: unknown): Promise<unknown> | undefined {
  if (typeof callback !== 'function') return promise;
  promise.then(
    (result) => process.nextTick(callback, null, result),
    (error) => process.nextTick(callback, error),
  );
  return undefined;
}

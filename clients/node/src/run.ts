// One execution of a workflow's function. The server decides what each step does.
import { setTimeout as sleep } from 'node:timers/promises';
import { json, type Statement, sql } from './driver.js';
import { Declined, HttpError, IdemError, NotSent } from './errors.js';
import { type Answer, answerOf, type Claim, type Owned } from './http.js';
import type { Idem } from './idem.js';

/** Return it from `inquire` if the call did not happen and no longer can. */
export const NEVER_HAPPENED = Symbol('never happened');

/** `signal` aborts when the run's lease is no longer renewed. */
type ProviderCallback<Result> = (reference: string, signal: AbortSignal) => Promise<Result>;

export type ExternalCall<Result> = {
  /** Throws Declined or NotSent if that is certain. After any other error the step is in doubt. */
  call: ProviderCallback<Result>;
  /** How many tries may end in NotSent or NEVER_HAPPENED: 5 by default. */
  maxTries?: number;
} & (
  | {
      /** Returns the result or NEVER_HAPPENED, or throws Declined. Anything else is no outcome. */
      inquire: ProviderCallback<Result | typeof NEVER_HAPPENED>;
      idempotent?: undefined;
    }
  | {
      /** The provider deduplicates by `reference`, so a call in doubt is repeated. */
      idempotent: true;
      inquire?: undefined;
    }
);

/** Results are stored as JSON, and every execution gets them as JSON.parse() returns them. */
export interface WorkflowContext<Tx> {
  /** Commits the writes of `work` together with its result, once. */
  runTransaction<Result>(
    name: string,
    work: (tx: Tx, reference: string) => Result | Promise<Result>,
  ): Promise<Result>;
  /** Calls another system, outside any transaction. */
  callExternal<Result>(name: string, external: ExternalCall<Result>): Promise<Result>;
}

export type RunOptions = {
  /**
   * How long an external call's lease is renewed, and how long recovery waits for the call: an
   * interval, `'5 minutes'` by default.
   */
  timeout?: string;
  /** How soon to inquire about a call in doubt: an interval, by default one lease. */
  inquireAfter?: string;
};

/** How a step or a workflow ended. `result` is JSON text. */
export type Report = { outcome: string; result?: string | null; error?: string | null };

type StepRow = Report & { reference: string; renewAfter: number };

/** The response of a run, and for a 504 the error that suspended it. */
export type RunResponse = Answer & { outcome: string; cause?: unknown };

/** Ends the function of a request whose key another request has claimed. */
class Duplicate extends Error {
  constructor(readonly response: Claim) {
    super('This workflow has been started with this key already.');
  }
}

export const parseJson = <Value>(text: string | null | undefined): Value =>
  text === null || text === undefined ? (undefined as Value) : JSON.parse(text);

/** PostgreSQL's text has no NUL. */
const toText = (message: string): string => message.replaceAll('\0', '');

export function reportFailure(error: Declined | NotSent): Report {
  const outcome = error instanceof Declined ? 'declined' : 'not_sent';
  return { outcome, error: toText(error.message) };
}

export const isFailure = (error: unknown): error is Declined | NotSent =>
  error instanceof Declined || error instanceof NotSent;

export class Run<Tx> implements WorkflowContext<Tx> {
  #owner: Owned | undefined;
  #stepCount = 0;
  #runningStep: Promise<unknown> | undefined;
  /** Once set, it is thrown by every later step, so that no `catch` can continue the run. */
  #interruption: { error: unknown } | undefined;

  /** @param origin The statement that claims the key, or the claim that recovery made. */
  constructor(
    readonly idem: Idem<Tx>,
    readonly options: RunOptions,
    readonly origin: Statement | Owned,
  ) {
    if ('attempt' in origin) this.#owner = origin;
  }

  get hasClaimed(): boolean {
    return this.#owner !== undefined;
  }

  get owner(): Owned {
    if (!this.#owner) throw new Error('The run has not claimed its key.');
    return this.#owner;
  }

  /** Runs `program`. An error before the key is claimed is thrown, and a later one suspends the run. */
  async execute(program: (run: this) => Promise<RunResponse>): Promise<RunResponse> {
    try {
      return await program(this);
    } catch (thrown) {
      await this.#runningStep?.catch(() => {});
      const cause = this.#interruption ? this.#interruption.error : thrown;
      if (cause instanceof Duplicate) return cause.response;
      if (!this.#owner) throw cause;
      return this.#suspend(cause);
    }
  }

  async #suspend(cause: unknown): Promise<RunResponse> {
    const { scope, key, attempt } = this.owner;
    try {
      const message = String(cause instanceof IdemError ? cause.cause : cause);
      const response = await this.#queryRow<RunResponse>(sql`
        SELECT * FROM idem.suspend_workflow(${scope}::text, ${key}::text, ${attempt}::bigint,
          ${toText(message)}::text, ${this.options.inquireAfter}::interval)`);
      return { ...response, cause };
    } catch (error) {
      // Recovery takes the run when its lease expires, so this must not pass for a failed run.
      const detail = 'The result is not known yet. Retry with the same Idempotency-Key.';
      const response = new HttpError(504, detail, { condition: 'in_doubt' }).toResponse();
      response.headers.set('Retry-After', '1');
      const errors = new AggregateError([cause, error], 'The run could not be suspended.');
      return { ...(await answerOf(response)), outcome: 'in_doubt', cause: errors };
    }
  }

  /** Returns the statement that ends the run, or throws if the run must not end. */
  async prepareFinish(report: Report, status = 200, forget = false): Promise<Statement> {
    this.#checkIdle('The workflow ended');
    const { scope, key, attempt } = await this.#claim();
    return sql`
      SELECT * FROM idem.finish_workflow(${scope}::text, ${key}::text, ${attempt}::bigint,
        ${this.#stepCount}::int, ${report.outcome}::text, ${report.result}::json,
        ${report.error}::text, ${status}::int, ${forget}::boolean)`;
  }

  runTransaction<Result>(
    name: string,
    work: (tx: Tx, reference: string) => Result | Promise<Result>,
  ): Promise<Result> {
    return this.#runStep(name, async () => {
      const isFirst = !this.#owner;
      let owner = this.#owner as Owned;
      let isCommitting = false;
      try {
        const report = await this.idem.transact<Report, StepRow & Claim>(
          async (tx, rows) => {
            const [row] = rows as [StepRow & Claim];
            if (isFirst) owner = checkClaim(row);
            else if (row.outcome !== 'run') return { result: row };

            const done = { outcome: 'done', result: json(await work(tx, row.reference)) };
            isCommitting = true;
            return { result: done, last: this.finishStep(name, done, 1, owner) };
          },
          isFirst ? (this.origin as Statement) : this.#beginStep(name, 'transaction'),
        );
        this.#owner = owner;
        return report;
      } catch (error) {
        if (isFirst && isCommitting && (await this.#mayBeClaimed(owner))) this.#owner = owner;
        if (isFirst || !(error instanceof Declined)) throw error;
        return this.#queryRow<Report>(this.finishStep(name, reportFailure(error)));
      }
    });
  }

  /** With `onResult`, a result is passed to it instead of being stored, and the step stays open. */
  callExternal<Result>(
    name: string,
    external: ExternalCall<Result>,
    onResult?: (result: Result) => void,
  ): Promise<Result> {
    return this.#runStep(name, async () => {
      if ((typeof external.inquire === 'function') === (external.idempotent === true)) {
        throw new TypeError(`The step "${name}" needs either inquire() or idempotent: true.`);
      }
      await this.#claim();
      while (true) {
        const kind = external.idempotent ? 'idempotent' : 'external';
        const step = await this.#queryRow<StepRow>(this.#beginStep(name, kind));
        if (step.outcome !== 'run' && step.outcome !== 'inquire') return step;

        const ending = await this.#renewLeaseDuring(step, (signal) =>
          askProvider(external, step, signal),
        );
        if ('value' in ending && onResult) {
          onResult(ending.value);
          return { outcome: 'done' };
        }
        const report = 'value' in ending ? { outcome: 'done', result: json(ending.value) } : ending;
        const stored = await this.#queryRow<Report & { retryAfter: number }>(
          this.finishStep(name, report, external.maxTries),
        );
        if (stored.outcome === 'suspend') throw new NotSent(stored.error ?? '');
        if (stored.outcome !== 'retry') return stored;
        await sleep(1000 * stored.retryAfter);
      }
    });
  }

  /** Returns the statement that reports how the current step ended. */
  finishStep(name: string, report: Report, maxTries = 5, owner = this.owner): Statement {
    return sql`
      SELECT outcome, result::text, error, retry_after AS "retryAfter"
      FROM idem.finish_step(${owner.scope}::text, ${owner.key}::text, ${owner.attempt}::bigint,
        ${this.#stepCount}::int, ${name}::text, ${report.outcome}::text, ${report.result}::json,
        ${report.error}::text, ${maxTries}::int)`;
  }

  #beginStep(name: string, kind: string): Statement {
    const { scope, key, attempt } = this.owner;
    return sql`
      SELECT outcome, reference, result::text, error, renew_after AS "renewAfter"
      FROM idem.begin_step(${scope}::text, ${key}::text, ${attempt}::bigint,
        ${this.#stepCount}::int, ${name}::text, ${kind}::text, false)`;
  }

  /** Only a stored outcome reaches the workflow as a result, a Declined or a NotSent. */
  async #runStep<Result>(name: string, step: () => Promise<Report>): Promise<Result> {
    this.#checkIdle(`The step "${name}" began`);
    this.#stepCount++;
    let report: Report;
    try {
      // The step starts after this assignment, so that a step inside it is detected too.
      const running = Promise.resolve().then(step);
      this.#runningStep = running;
      report = await running;
    } catch (error) {
      this.#interruption ??= { error };
      throw isFailure(error) ? new Error('The step has no outcome.', { cause: error }) : error;
    } finally {
      this.#runningStep = undefined;
    }
    if (report.outcome === 'declined') throw new Declined(report.error ?? '');
    if (report.outcome === 'not_sent') throw new NotSent(report.error ?? '');
    return parseJson(report.result);
  }

  #checkIdle(event: string): void {
    if (this.#runningStep) {
      const error = new Error(`${event} while a step was running. Await each step in turn.`);
      this.#interruption ??= { error };
    }
    if (this.#interruption) throw this.#interruption.error;
  }

  async #claim(): Promise<Owned> {
    this.#owner ??= checkClaim(await this.#queryRow<Claim>(this.origin as Statement));
    return this.#owner;
  }

  /** After an error in its commit, only a key that is not stored shows that the claim failed. */
  async #mayBeClaimed({ scope, key }: Owned): Promise<boolean> {
    const peek = sql`SELECT outcome FROM idem.peek(${scope}::text, ${key}::text)`;
    const row = await this.#queryRow<Report>(peek).catch(() => undefined);
    return row?.outcome !== 'unknown';
  }

  async #queryRow<Row>(statement: Statement): Promise<Row> {
    return (await this.idem.query<Row>(statement))[0] as Row;
  }

  async #renewLeaseDuring<Result>(
    { renewAfter }: StepRow,
    work: (signal: AbortSignal) => Promise<Result>,
  ): Promise<Result> {
    const { scope, key, attempt } = this.owner;
    const statement = sql`
      SELECT idem.renew_step(${scope}::text, ${key}::text, ${attempt}::bigint,
        ${this.#stepCount}::int, ${this.options.timeout ?? '5 minutes'}::interval) AS renewed`;
    const controller = new AbortController();
    const { signal } = controller;
    const renew = async () => {
      // After an error the lease may still be ours, so the next renewal is tried.
      const row = await this.#queryRow<{ renewed: boolean }>(statement).catch(() => undefined);
      if (row?.renewed !== false) return;
      clearInterval(timer);
      controller.abort(new Error('The step has timed out, or no longer belongs to this process.'));
    };
    const timer = setInterval(renew, Math.min(1000 * renewAfter, 2 ** 31 - 1));
    try {
      if (!('attempt' in this.origin)) return await work(signal);
      // In recovery, a callback that never returns would block every other run.
      return await new Promise((resolve, reject) => {
        signal.addEventListener('abort', () => reject(signal.reason));
        work(signal).then(resolve, reject);
      });
    } finally {
      clearInterval(timer);
    }
  }
}

function checkClaim(claim: Claim): Owned {
  if (claim.outcome !== 'new') throw new Duplicate(claim);
  return claim;
}

/** Calls or inquires. Returns what is certain, and throws whatever leaves the step in doubt. */
async function askProvider<Result>(
  { call, inquire }: ExternalCall<Result>,
  { outcome, reference }: StepRow,
  signal: AbortSignal,
): Promise<{ value: Result } | Report> {
  const isInquiry = outcome === 'inquire' && inquire !== undefined;
  let value: Result | typeof NEVER_HAPPENED;
  try {
    value = await (isInquiry ? inquire : call)(reference, signal);
  } catch (error) {
    // From an inquiry, NotSent says only that the question was not sent.
    if (isInquiry ? error instanceof Declined : isFailure(error)) {
      return reportFailure(error as Error);
    }
    throw error;
  }
  if (value === NEVER_HAPPENED) return { outcome: 'not_sent', error: 'The call never happened.' };
  // A lookup that found nothing must not pass for the result of a call that succeeded.
  if (isInquiry && (value ?? false) === false) {
    throw new TypeError(`inquire() must return a result or NEVER_HAPPENED, not ${String(value)}.`);
  }
  return { value };
}

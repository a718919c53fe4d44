// One execution of a workflow's function. The server decides what each step does.
import { setTimeout as sleep } from 'node:timers/promises';
import { json, sql } from './driver.js';
import { Declined, HttpError, IdemError, NotSent } from './errors.js';
import { answerOf } from './http.js';
/** Return it from `inquire` if the call did not happen and no longer can. */
export const NEVER_HAPPENED = Symbol('never happened');
/** Ends the function of a request whose key another request has claimed. */
class Duplicate extends Error {
    response;
    constructor(response) {
        super('This workflow has been started with this key already.');
        this.response = response;
    }
}
export const parseJson = (text) => text === null || text === undefined ? undefined : JSON.parse(text);
/** PostgreSQL's text has no NUL. */
const toText = (message) => message.replaceAll('\0', '');
export function reportFailure(error) {
    const outcome = error instanceof Declined ? 'declined' : 'not_sent';
    return { outcome, error: toText(error.message) };
}
export const isFailure = (error) => error instanceof Declined || error instanceof NotSent;
export class Run {
    idem;
    options;
    origin;
    #owner;
    #stepCount = 0;
    #runningStep;
    /** Once set, it is thrown by every later step, so that no `catch` can continue the run. */
    #interruption;
    /** @param origin The statement that claims the key, or the claim that recovery made. */
    constructor(idem, options, origin) {
        this.idem = idem;
        this.options = options;
        this.origin = origin;
        if ('attempt' in origin)
            this.#owner = origin;
    }
    get hasClaimed() {
        return this.#owner !== undefined;
    }
    get owner() {
        if (!this.#owner)
            throw new Error('The run has not claimed its key.');
        return this.#owner;
    }
    /** Runs `program`. An error before the key is claimed is thrown, and a later one suspends the run. */
    async execute(program) {
        try {
            return await program(this);
        }
        catch (thrown) {
            await this.#runningStep?.catch(() => { });
            const cause = this.#interruption ? this.#interruption.error : thrown;
            if (cause instanceof Duplicate)
                return cause.response;
            if (!this.#owner)
                throw cause;
            return this.#suspend(cause);
        }
    }
    async #suspend(cause) {
        const { scope, key, attempt } = this.owner;
        try {
            const message = String(cause instanceof IdemError ? cause.cause : cause);
            const response = await this.#queryRow(sql `
        SELECT * FROM idem.suspend_workflow(${scope}::text, ${key}::text, ${attempt}::bigint,
          ${toText(message)}::text, ${this.options.inquireAfter}::interval)`);
            return { ...response, cause };
        }
        catch (error) {
            // Recovery takes the run when its lease expires, so this must not pass for a failed run.
            const detail = 'The result is not known yet. Retry with the same Idempotency-Key.';
            const response = new HttpError(504, detail, { condition: 'in_doubt' }).toResponse();
            response.headers.set('Retry-After', '1');
            const errors = new AggregateError([cause, error], 'The run could not be suspended.');
            return { ...(await answerOf(response)), outcome: 'in_doubt', cause: errors };
        }
    }
    /** Returns the statement that ends the run, or throws if the run must not end. */
    async prepareFinish(report, status = 200, forget = false) {
        this.#checkIdle('The workflow ended');
        const { scope, key, attempt } = await this.#claim();
        return sql `
      SELECT * FROM idem.finish_workflow(${scope}::text, ${key}::text, ${attempt}::bigint,
        ${this.#stepCount}::int, ${report.outcome}::text, ${report.result}::json,
        ${report.error}::text, ${status}::int, ${forget}::boolean)`;
    }
    runTransaction(name, work) {
        return this.#runStep(name, async () => {
            const isFirst = !this.#owner;
            let owner = this.#owner;
            let isCommitting = false;
            try {
                const report = await this.idem.transact(async (tx, rows) => {
                    const [row] = rows;
                    if (isFirst)
                        owner = checkClaim(row);
                    else if (row.outcome !== 'run')
                        return { result: row };
                    const done = { outcome: 'done', result: json(await work(tx, row.reference)) };
                    isCommitting = true;
                    return { result: done, last: this.finishStep(name, done, 1, owner) };
                }, isFirst ? this.origin : this.#beginStep(name, 'transaction'));
                this.#owner = owner;
                return report;
            }
            catch (error) {
                if (isFirst && isCommitting && (await this.#mayBeClaimed(owner)))
                    this.#owner = owner;
                if (isFirst || !(error instanceof Declined))
                    throw error;
                return this.#queryRow(this.finishStep(name, reportFailure(error)));
            }
        });
    }
    /** With `onResult`, a result is passed to it instead of being stored, and the step stays open. */
    callExternal(name, external, onResult) {
        return this.#runStep(name, async () => {
            if ((typeof external.inquire === 'function') === (external.idempotent === true)) {
                throw new TypeError(`The step "${name}" needs either inquire() or idempotent: true.`);
            }
            await this.#claim();
            while (true) {
                const kind = external.idempotent ? 'idempotent' : 'external';
                const step = await this.#queryRow(this.#beginStep(name, kind));
                if (step.outcome !== 'run' && step.outcome !== 'inquire')
                    return step;
                const ending = await this.#renewLeaseDuring(step, (signal) => askProvider(external, step, signal));
                if ('value' in ending && onResult) {
                    onResult(ending.value);
                    return { outcome: 'done' };
                }
                const report = 'value' in ending ? { outcome: 'done', result: json(ending.value) } : ending;
                const stored = await this.#queryRow(this.finishStep(name, report, external.maxTries));
                if (stored.outcome === 'suspend')
                    throw new NotSent(stored.error ?? '');
                if (stored.outcome !== 'retry')
                    return stored;
                await sleep(1000 * stored.retryAfter);
            }
        });
    }
    /** Returns the statement that reports how the current step ended. */
    finishStep(name, report, maxTries = 5, owner = this.owner) {
        return sql `
      SELECT outcome, result::text, error, retry_after AS "retryAfter"
      FROM idem.finish_step(${owner.scope}::text, ${owner.key}::text, ${owner.attempt}::bigint,
        ${this.#stepCount}::int, ${name}::text, ${report.outcome}::text, ${report.result}::json,
        ${report.error}::text, ${maxTries}::int)`;
    }
    #beginStep(name, kind) {
        const { scope, key, attempt } = this.owner;
        return sql `
      SELECT outcome, reference, result::text, error, renew_after AS "renewAfter"
      FROM idem.begin_step(${scope}::text, ${key}::text, ${attempt}::bigint,
        ${this.#stepCount}::int, ${name}::text, ${kind}::text, false)`;
    }
    /** Only a stored outcome reaches the workflow as a result, a Declined or a NotSent. */
    async #runStep(name, step) {
        this.#checkIdle(`The step "${name}" began`);
        this.#stepCount++;
        let report;
        try {
            // The step starts after this assignment, so that a step inside it is detected too.
            const running = Promise.resolve().then(step);
            this.#runningStep = running;
            report = await running;
        }
        catch (error) {
            this.#interruption ??= { error };
            throw isFailure(error) ? new Error('The step has no outcome.', { cause: error }) : error;
        }
        finally {
            this.#runningStep = undefined;
        }
        if (report.outcome === 'declined')
            throw new Declined(report.error ?? '');
        if (report.outcome === 'not_sent')
            throw new NotSent(report.error ?? '');
        return parseJson(report.result);
    }
    #checkIdle(event) {
        if (this.#runningStep) {
            const error = new Error(`${event} while a step was running. Await each step in turn.`);
            this.#interruption ??= { error };
        }
        if (this.#interruption)
            throw this.#interruption.error;
    }
    async #claim() {
        this.#owner ??= checkClaim(await this.#queryRow(this.origin));
        return this.#owner;
    }
    /** After an error in its commit, only a key that is not stored shows that the claim failed. */
    async #mayBeClaimed({ scope, key }) {
        const peek = sql `SELECT outcome FROM idem.peek(${scope}::text, ${key}::text)`;
        const row = await this.#queryRow(peek).catch(() => undefined);
        return row?.outcome !== 'unknown';
    }
    async #queryRow(statement) {
        return (await this.idem.query(statement))[0];
    }
    async #renewLeaseDuring({ renewAfter }, work) {
        const { scope, key, attempt } = this.owner;
        const statement = sql `
      SELECT idem.renew_step(${scope}::text, ${key}::text, ${attempt}::bigint,
        ${this.#stepCount}::int, ${this.options.timeout ?? '5 minutes'}::interval) AS renewed`;
        const controller = new AbortController();
        const { signal } = controller;
        const renew = async () => {
            // After an error the lease may still be ours, so the next renewal is tried.
            const row = await this.#queryRow(statement).catch(() => undefined);
            if (row?.renewed !== false)
                return;
            clearInterval(timer);
            controller.abort(new Error('The step has timed out, or no longer belongs to this process.'));
        };
        const timer = setInterval(renew, Math.min(1000 * renewAfter, 2 ** 31 - 1));
        try {
            if (!('attempt' in this.origin))
                return await work(signal);
            // In recovery, a callback that never returns would block every other run.
            return await new Promise((resolve, reject) => {
                signal.addEventListener('abort', () => reject(signal.reason));
                work(signal).then(resolve, reject);
            });
        }
        finally {
            clearInterval(timer);
        }
    }
}
function checkClaim(claim) {
    if (claim.outcome !== 'new')
        throw new Duplicate(claim);
    return claim;
}
/** Calls or inquires. Returns what is certain, and throws whatever leaves the step in doubt. */
async function askProvider({ call, inquire }, { outcome, reference }, signal) {
    const isInquiry = outcome === 'inquire' && inquire !== undefined;
    let value;
    try {
        value = await (isInquiry ? inquire : call)(reference, signal);
    }
    catch (error) {
        // From an inquiry, NotSent says only that the question was not sent.
        if (isInquiry ? error instanceof Declined : isFailure(error)) {
            return reportFailure(error);
        }
        throw error;
    }
    if (value === NEVER_HAPPENED)
        return { outcome: 'not_sent', error: 'The call never happened.' };
    // A lookup that found nothing must not pass for the result of a call that succeeded.
    if (isInquiry && (value ?? false) === false) {
        throw new TypeError(`inquire() must return a result or NEVER_HAPPENED, not ${String(value)}.`);
    }
    return { value };
}

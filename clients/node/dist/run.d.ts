import { type Statement } from './driver.js';
import { Declined, NotSent } from './errors.js';
import { type Answer, type Owned } from './http.js';
import type { Idem } from './idem.js';
/** Return it from `inquire` if the call did not happen and no longer can. */
export declare const NEVER_HAPPENED: unique symbol;
/** `signal` aborts when the run's lease is no longer renewed. */
type ProviderCallback<Result> = (reference: string, signal: AbortSignal) => Promise<Result>;
export type ExternalCall<Result> = {
    /** Throws Declined or NotSent if that is certain. After any other error the step is in doubt. */
    call: ProviderCallback<Result>;
    /** How many tries may end in NotSent or NEVER_HAPPENED: 5 by default. */
    maxTries?: number;
} & ({
    /** Returns the result or NEVER_HAPPENED, or throws Declined. Anything else is no outcome. */
    inquire: ProviderCallback<Result | typeof NEVER_HAPPENED>;
    idempotent?: undefined;
} | {
    /** The provider deduplicates by `reference`, so a call in doubt is repeated. */
    idempotent: true;
    inquire?: undefined;
});
/** Results are stored as JSON, and every execution gets them as JSON.parse() returns them. */
export interface WorkflowContext<Tx> {
    /** Commits the writes of `work` together with its result, once. */
    runTransaction<Result>(name: string, work: (tx: Tx, reference: string) => Result | Promise<Result>): Promise<Result>;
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
export type Report = {
    outcome: string;
    result?: string | null;
    error?: string | null;
};
/** The response of a run, and for a 504 the error that suspended it. */
export type RunResponse = Answer & {
    outcome: string;
    cause?: unknown;
};
export declare const parseJson: <Value>(text: string | null | undefined) => Value;
export declare function reportFailure(error: Declined | NotSent): Report;
export declare const isFailure: (error: unknown) => error is Declined | NotSent;
export declare class Run<Tx> implements WorkflowContext<Tx> {
    #private;
    readonly idem: Idem<Tx>;
    readonly options: RunOptions;
    readonly origin: Statement | Owned;
    /** @param origin The statement that claims the key, or the claim that recovery made. */
    constructor(idem: Idem<Tx>, options: RunOptions, origin: Statement | Owned);
    get hasClaimed(): boolean;
    get owner(): Owned;
    /** Runs `program`. An error before the key is claimed is thrown, and a later one suspends the run. */
    execute(program: (run: this) => Promise<RunResponse>): Promise<RunResponse>;
    /** Returns the statement that ends the run, or throws if the run must not end. */
    prepareFinish(report: Report, status?: number, forget?: boolean): Promise<Statement>;
    runTransaction<Result>(name: string, work: (tx: Tx, reference: string) => Result | Promise<Result>): Promise<Result>;
    /** With `onResult`, a result is passed to it instead of being stored, and the step stays open. */
    callExternal<Result>(name: string, external: ExternalCall<Result>, onResult?: (result: Result) => void): Promise<Result>;
    /** Returns the statement that reports how the current step ended. */
    finishStep(name: string, report: Report, maxTries?: number, owner?: Owned): Statement;
}
export {};

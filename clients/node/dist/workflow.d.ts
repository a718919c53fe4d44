import { HttpError } from './errors.js';
import { type Answer, type Incoming, type KeyOptions } from './http.js';
import type { Idem } from './idem.js';
import { Run, type RunOptions, type RunResponse, type WorkflowContext } from './run.js';
export declare const DEFAULT_LEASE = "1 minute";
/** A run has no result: its key has another input (422), or it is unfinished (409 or 504). */
export declare class WorkflowError extends HttpError {
    name: string;
}
export interface WorkflowOptions extends KeyOptions, RunOptions {
    /** Identifies the workflow's runs for recovery. It has no spaces. */
    name: string;
    /** Longer than a provider can take to act on a call: an interval, `'1 minute'` by default. */
    lease?: string;
    /** The HTTP status of a run that returns: 200 (the default), 201 or 202. */
    status?: number;
    /** Is given the error that left a route's run unfinished. By default, `console.error`. */
    onError?: (error: unknown) => void;
}
export interface Workflow<Tx, Input, Output> extends WorkflowOptions {
    body(context: WorkflowContext<Tx>, input: Input): Promise<Output>;
}
/** Runs from the claim to the response. Recovery executes it again. */
export type Program<Tx> = (run: Run<Tx>) => Promise<RunResponse>;
/** After a crash `body` runs again from the top, so its side effects belong in its steps. */
export declare function defineWorkflow<Tx, Input, Output>(options: WorkflowOptions, body: (context: WorkflowContext<Tx>, input: Input) => Promise<Output>): Workflow<Tx, Input, Output>;
/** @param input JSON text, so that the first execution gets the same value as a later one. */
export declare function createProgram<Tx, Input, Output>(workflow: Workflow<Tx, Input, Output>, input: string | null | undefined): Program<Tx>;
export declare function runWorkflow<Tx, Input, Output>(idem: Idem<Tx>, workflow: Workflow<Tx, Input, Output>, key: string, input: Input, caller: string | undefined): Promise<Output>;
/** Runs `program` under the Idempotency-Key of a request. */
export declare function serveProgram<Tx>(idem: Idem<Tx>, options: WorkflowOptions, { caller, method, target, key, body, contentType }: Incoming, program: Program<Tx>, input?: string): Promise<Answer>;
export declare function serveWorkflow<Tx, Input, Output>(idem: Idem<Tx>, workflow: Workflow<Tx, Input, Output>, incoming: Incoming, input: Input): Promise<Answer>;

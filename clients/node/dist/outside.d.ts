import { type Answer, type Incoming } from './http.js';
import type { Idem } from './idem.js';
import { type NEVER_HAPPENED } from './run.js';
import { type Program, type WorkflowOptions } from './workflow.js';
/**
 * `State` is JSON that is stored before the call. It must hold all that the callbacks need, because
 * they may run in another process. `Result` is not stored, and can be anything.
 */
export interface OutsideCall<Tx, State, Result> extends Omit<WorkflowOptions, 'status'> {
    /** Throws Declined or NotSent if that is certain. After any other error the key is in doubt. */
    call(state: State, reference: string, signal: AbortSignal): Promise<Result>;
    /** Returns the result or NEVER_HAPPENED, or throws Declined. Anything else is no outcome. */
    inquire(state: State, reference: string, signal: AbortSignal): Promise<Result | typeof NEVER_HAPPENED>;
    /** Records a call that succeeded, in the transaction that stores its response. */
    settle(tx: Tx, state: State, result: Result): Promise<Response>;
    /** Undoes the writes of `prepare`, in the transaction that stores a decline or frees the key. */
    onFailure?(tx: Tx, state: State, error: Error): Promise<unknown>;
}
/** Thrown by a route's `prepare` to roll back, when the framework has the response already. */
export declare class Rejected {
}
export declare function createOneCallProgram<Tx, State, Result>(outside: OutsideCall<Tx, State, Result>, prepare: (tx: Tx) => Promise<State>): Program<Tx>;
/** Returns undefined if `prepare` threw Rejected. */
export declare function serveOutsideCall<Tx, State, Result>(idem: Idem<Tx>, outside: OutsideCall<Tx, State, Result>, incoming: Incoming, prepare: (tx: Tx) => Promise<State | Response>): Promise<Answer | undefined>;

import { type Options } from './http.js';
import type { Idem } from './idem.js';
import { type OutsideCall } from './outside.js';
import { type Workflow } from './workflow.js';
/** The part of Hono's context that is used here. */
interface Context {
    req: {
        url: string;
        raw: Request;
        bodyCache: object;
        arrayBuffer(): Promise<ArrayBuffer>;
        formData(): Promise<FormData>;
    };
    header(name: string, value: string | undefined, options?: {
        append?: boolean;
    }): void;
    newResponse(body: null): Response;
}
export interface Idempotent<Tx, C> {
    /** Wraps a route's handler. Its writes must go through `tx`. */
    (handler: (c: C, tx: Tx) => Promise<Response>, options?: Partial<Options<C>>): (c: C) => Promise<Response>;
    /** A route that runs a workflow. `getInput` runs for duplicates too, so validate in the first step. */
    workflow<Input, Output>(workflow: Workflow<Tx, Input, Output>, getInput: (c: C) => Input | Promise<Input>): (c: C) => Promise<Response>;
    /** A route with one external call. `prepare` validates in the claim's transaction, and returns the state. */
    outside<State, Result>(call: OutsideCall<Tx, State, Result>, prepare: (c: C, tx: Tx) => State | Response | Promise<State | Response>): (c: C) => Promise<Response>;
}
export declare function idempotency<Tx, C extends Context>(idem: Idem<Tx>, defaults: Options<C>): Idempotent<Tx, C>;
export {};

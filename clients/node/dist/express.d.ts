import type { Request, RequestHandler, Response } from 'express';
import { type Options } from './http.js';
import type { Idem } from './idem.js';
import { type OutsideCall } from './outside.js';
import { type Workflow } from './workflow.js';
export interface Idempotent<Tx> {
    /** Wraps a route's handler. Its writes must go through `tx`. */
    <Params = Request['params']>(handler: (req: Request<Params>, res: Response, tx: Tx) => unknown, options?: Partial<Options<Request>>): RequestHandler<Params>;
    /** A route that runs a workflow. `getInput` runs for duplicates too, so validate in the first step. */
    workflow<Input, Output>(workflow: Workflow<Tx, Input, Output>, getInput: (req: Request) => Input | Promise<Input>): RequestHandler;
    /** A route with one external call. `prepare` validates in the claim's transaction, and returns the state. */
    outside<State, Result>(call: OutsideCall<Tx, State, Result>, prepare: (req: Request, res: Response, tx: Tx) => State | Promise<State>): RequestHandler;
}
export declare function idempotency<Tx>(idem: Idem<Tx>, defaults: Options<Request>): Idempotent<Tx>;

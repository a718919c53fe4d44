import type { FastifyReply, FastifyRequest, RouteGenericInterface } from 'fastify';
import { type Options } from './http.js';
import type { Idem } from './idem.js';
import { type OutsideCall } from './outside.js';
import { type Workflow } from './workflow.js';
type Handler<Route extends RouteGenericInterface> = (request: FastifyRequest<Route>, reply: FastifyReply) => Promise<void>;
export interface Idempotent<Tx> {
    /** Wraps a route's handler. Its writes must go through `tx`. */
    <Route extends RouteGenericInterface>(handler: (request: FastifyRequest<Route>, reply: FastifyReply, tx: Tx) => unknown, options?: Partial<Options<FastifyRequest>>): Handler<Route>;
    /** A route that runs a workflow. `getInput` runs for duplicates too, so validate in the first step. */
    workflow<Route extends RouteGenericInterface, Input, Output>(workflow: Workflow<Tx, Input, Output>, getInput: (request: FastifyRequest<Route>) => Input | Promise<Input>): Handler<Route>;
    /** A route with one external call. `prepare` validates in the claim's transaction, and returns the state. */
    outside<Route extends RouteGenericInterface, State, Result>(call: OutsideCall<Tx, State, Result>, prepare: (request: FastifyRequest<Route>, reply: FastifyReply, tx: Tx) => State | Promise<State>): Handler<Route>;
}
export declare function idempotency<Tx>(idem: Idem<Tx>, defaults: Options<FastifyRequest>): Idempotent<Tx>;
export {};

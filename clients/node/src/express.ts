import type { Request, RequestHandler, Response } from 'express';
import { HeldResponse, send } from './hold.js';
import { isSafeMethod, type Options, respond } from './http.js';
import type { Idem } from './idem.js';
import { incomingOf } from './incoming.js';
import { type OutsideCall, Rejected, serveOutsideCall } from './outside.js';
import { serveWorkflow, type Workflow } from './workflow.js';

export interface Idempotent<Tx> {
  /** Wraps a route's handler. Its writes must go through `tx`. */
  <Params = Request['params']>(
    handler: (req: Request<Params>, res: Response, tx: Tx) => unknown,
    options?: Partial<Options<Request>>,
  ): RequestHandler<Params>;

  /** A route that runs a workflow. `getInput` runs for duplicates too, so validate in the first step. */
  workflow<Input, Output>(
    workflow: Workflow<Tx, Input, Output>,
    getInput: (req: Request) => Input | Promise<Input>,
  ): RequestHandler;

  /** A route with one external call. `prepare` validates in the claim's transaction, and returns the state. */
  outside<State, Result>(
    call: OutsideCall<Tx, State, Result>,
    prepare: (req: Request, res: Response, tx: Tx) => State | Promise<State>,
  ): RequestHandler;
}

export function idempotency<Tx>(idem: Idem<Tx>, defaults: Options<Request>): Idempotent<Tx> {
  const read = async (req: Request, { caller }: Options<Request>) =>
    incomingOf(req, await caller(req), req.originalUrl, req.body);

  const idempotent = (
    handler: (req: Request, res: Response, tx: Tx) => unknown,
    overrides?: Partial<Options<Request>>,
  ): RequestHandler => {
    const options = { ...defaults, ...overrides };

    return async (req, res) => {
      const incoming = isSafeMethod(req.method) ? undefined : await read(req, options);
      const held = new HeldResponse(res, res);
      const answer = await respond(idem, incoming, options, (tx) =>
        held.run(() => handler(req, res, tx)),
      ).finally(() => held.release());
      send(res, answer);
    };
  };

  const workflow: Idempotent<Tx>['workflow'] = (definition, getInput) => async (req, res) => {
    const incoming = await read(req, defaults);
    send(res, await serveWorkflow(idem, definition, incoming, await getInput(req)));
  };

  const outside: Idempotent<Tx>['outside'] = (call, prepare) => async (req, res) => {
    const answer = await serveOutsideCall(idem, call, await read(req, defaults), async (tx) => {
      const state = await prepare(req, res, tx);
      // prepare() may reject a request by responding, and render() or sendFile() does so only later.
      const hasResponded = res.headersSent || res.statusCode >= 300;
      if (state === undefined || state === res || hasResponded) throw new Rejected();
      return state;
    });
    if (answer) send(res, answer);
  };

  return Object.assign(idempotent, { workflow, outside }) as Idempotent<Tx>;
}

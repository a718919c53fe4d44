import type { FastifyReply, FastifyRequest, RouteGenericInterface } from 'fastify';
import { HeldResponse, send, setHeaders } from './hold.js';
import { type Answer, isSafeMethod, NotKept, type Options, respond } from './http.js';
import type { Idem } from './idem.js';
import { incomingOf } from './incoming.js';
import { type OutsideCall, Rejected, serveOutsideCall } from './outside.js';
import { serveWorkflow, type Workflow } from './workflow.js';

type Handler<Route extends RouteGenericInterface> = (
  request: FastifyRequest<Route>,
  reply: FastifyReply,
) => Promise<void>;

export interface Idempotent<Tx> {
  /** Wraps a route's handler. Its writes must go through `tx`. */
  <Route extends RouteGenericInterface>(
    handler: (request: FastifyRequest<Route>, reply: FastifyReply, tx: Tx) => unknown,
    options?: Partial<Options<FastifyRequest>>,
  ): Handler<Route>;

  /** A route that runs a workflow. `getInput` runs for duplicates too, so validate in the first step. */
  workflow<Route extends RouteGenericInterface, Input, Output>(
    workflow: Workflow<Tx, Input, Output>,
    getInput: (request: FastifyRequest<Route>) => Input | Promise<Input>,
  ): Handler<Route>;

  /** A route with one external call. `prepare` validates in the claim's transaction, and returns the state. */
  outside<Route extends RouteGenericInterface, State, Result>(
    call: OutsideCall<Tx, State, Result>,
    prepare: (
      request: FastifyRequest<Route>,
      reply: FastifyReply,
      tx: Tx,
    ) => State | Promise<State>,
  ): Handler<Route>;
}

export function idempotency<Tx>(idem: Idem<Tx>, defaults: Options<FastifyRequest>): Idempotent<Tx> {
  const read = async (request: FastifyRequest, { caller }: Options<FastifyRequest>) =>
    incomingOf(request.raw, await caller(request), request.originalUrl, request.body);

  const idempotent = (
    handler: (request: FastifyRequest, reply: FastifyReply, tx: Tx) => unknown,
    overrides?: Partial<Options<FastifyRequest>>,
  ) => {
    const options = { ...defaults, ...overrides };

    return async (request: FastifyRequest, reply: FastifyReply) => {
      const incoming = isSafeMethod(request.method) ? undefined : await read(request, options);
      const headers = {
        getHeaders: () => reply.getHeaders(),
        setHeader: reply.header.bind(reply),
        removeHeader: reply.removeHeader.bind(reply),
      };
      const held = new HeldResponse(reply.raw, headers);
      let ran = false;
      const answer = await respond(idem, incoming, options, async (tx) => {
        ran = true;
        const sent = watchSend(reply);
        const failures: unknown[] = [];
        const written = await held.run(() =>
          runHandler(reply, sent, () => handler(request, reply, tx)).catch((error) => {
            // An answer that is still in the onSend hooks must be held too, or it would be sent.
            if (sent.length === 0) throw error;
            failures.push(error);
          }),
        );
        if (failures.length > 0) throw failures[0];
        // Sending an Error is a way to throw it, whichever status the error handler then chose.
        if (sent[0] instanceof Error) throw new NotKept(written);
        return written;
      }).finally(() => held.release());
      if (!ran && !answer.headers['Idempotent-Replayed']) return replyWith(reply, answer);

      // The handler's own response has been through the onSend hooks already, and so has a stored one.
      setHeaders(reply.raw, reply.getHeaders());
      send(reply.raw, answer);
    };
  };

  const workflow: Idempotent<Tx>['workflow'] = (definition, getInput) => async (request, reply) => {
    const incoming = await read(request as FastifyRequest, defaults);
    await replyWith(
      reply,
      await serveWorkflow(idem, definition, incoming, await getInput(request)),
    );
  };

  const outside: Idempotent<Tx>['outside'] = (call, prepare) => async (request, reply) => {
    const incoming = await read(request as FastifyRequest, defaults);
    const sent = watchSend(reply);
    let payload: unknown;
    const answer = await serveOutsideCall(idem, call, incoming, async (tx) => {
      const state = await prepare(request, reply, tx);
      payload = state;
      // prepare() may reject a request by responding to it.
      if (sent.length > 0 || state === undefined || reply.statusCode >= 300) throw new Rejected();
      return state;
    });
    if (answer) await replyWith(reply, answer);
    else await (sent.length > 0 ? reply : reply.send(payload));
  };

  return Object.assign(idempotent, { workflow, outside }) as Idempotent<Tx>;
}

/** Does what Fastify does with a handler: it sends the result, unless the handler sends its own. */
async function runHandler(
  reply: FastifyReply,
  sent: unknown[],
  handler: () => unknown,
): Promise<void> {
  const result = handler();
  const payload = await result;
  if (sent.length > 0 || reply.sent) return;
  if (result instanceof Promise || payload !== undefined) reply.send(payload);
}

/** A list that gains each payload that is sent. `reply.sent` knows only after the onSend hooks. */
function watchSend(reply: FastifyReply): unknown[] {
  const original = reply.send;
  const sent: unknown[] = [];
  reply.send = (payload?: unknown) => {
    sent.push(payload);
    try {
      return original.call(reply, payload);
    } catch (error) {
      sent.pop();
      throw error;
    }
  };
  return sent;
}

async function replyWith(reply: FastifyReply, { status, headers, body }: Answer): Promise<void> {
  await reply
    .code(status)
    .headers(headers)
    .send(body.length > 0 ? body : undefined);
}

// Hono's handlers return their response, so there is nothing to hold back.
import {
  type Answer,
  answerOf,
  checkCaller,
  type Incoming,
  isSafeMethod,
  type Options,
  respond,
  toHeaderRecord,
} from './http.js';
import type { Idem } from './idem.js';
import { type OutsideCall, serveOutsideCall } from './outside.js';
import { serveWorkflow, type Workflow } from './workflow.js';

/** The part of Hono's context that is used here. */
interface Context {
  req: {
    url: string;
    raw: Request;
    bodyCache: object;
    arrayBuffer(): Promise<ArrayBuffer>;
    formData(): Promise<FormData>;
  };
  header(name: string, value: string | undefined, options?: { append?: boolean }): void;
  newResponse(body: null): Response;
}

export interface Idempotent<Tx, C> {
  /** Wraps a route's handler. Its writes must go through `tx`. */
  (
    handler: (c: C, tx: Tx) => Promise<Response>,
    options?: Partial<Options<C>>,
  ): (c: C) => Promise<Response>;

  /** A route that runs a workflow. `getInput` runs for duplicates too, so validate in the first step. */
  workflow<Input, Output>(
    workflow: Workflow<Tx, Input, Output>,
    getInput: (c: C) => Input | Promise<Input>,
  ): (c: C) => Promise<Response>;

  /** A route with one external call. `prepare` validates in the claim's transaction, and returns the state. */
  outside<State, Result>(
    call: OutsideCall<Tx, State, Result>,
    prepare: (c: C, tx: Tx) => State | Response | Promise<State | Response>,
  ): (c: C) => Promise<Response>;
}

export function idempotency<Tx, C extends Context>(
  idem: Idem<Tx>,
  defaults: Options<C>,
): Idempotent<Tx, C> {
  async function read(c: C, { caller }: Options<C>): Promise<Incoming> {
    const { pathname, search } = new URL(c.req.url);
    const { method, headers } = c.req.raw;
    return {
      caller: checkCaller(await caller(c)),
      method,
      target: pathname + search,
      key: headers.get('Idempotency-Key') ?? undefined,
      ...(await readBody(c)),
    };
  }

  const idempotent: Idempotent<Tx, C> = (handler, overrides) => async (c) => {
    const options = { ...defaults, ...overrides };
    const incoming = isSafeMethod(c.req.raw.method) ? undefined : await read(c, options);

    // The headers of earlier middleware, such as a request id, belong to this request alone.
    const earlierHeaders = getPendingHeaders(c);
    let hasHandlerReturned = false;
    const answer = await respond(idem, incoming, options, async (tx) => {
      const rendered = await answerOf(await handler(c, tx));
      hasHandlerReturned = true;
      for (const [name, value] of Object.entries(earlierHeaders)) {
        if (String(value) === rendered.headers[name]?.toString()) delete rendered.headers[name];
      }
      return rendered;
    }).catch((error) => {
      // A handler that throws keeps its headers, such as Retry-After, as it does without idem.
      if (hasHandlerReturned) restoreHeaders(c, earlierHeaders);
      throw error;
    });
    return responseOf(answer, earlierHeaders);
  };
  idempotent.workflow = (workflow, getInput) => async (c) => {
    const incoming = await read(c, defaults);
    const answer = await serveWorkflow(idem, workflow, incoming, await getInput(c));
    return responseOf(answer, getPendingHeaders(c));
  };
  idempotent.outside = (call, prepare) => async (c) => {
    const answer = await serveOutsideCall(idem, call, await read(c, defaults), async (tx) =>
      prepare(c, tx),
    );
    return responseOf(answer as Answer, getPendingHeaders(c));
  };
  return idempotent;
}

async function readBody({ req }: Context): Promise<Pick<Incoming, 'body' | 'contentType'>> {
  // After formData(), Hono has only the parsed form, and encodes it with a random boundary. The
  // server ignores a boundary if it is given the matching Content-Type.
  const form = Object.keys(req.bodyCache)[0] === 'formData' && new Response(await req.formData());
  return {
    contentType: (form || req.raw).headers.get('Content-Type') ?? undefined,
    body: Buffer.from(await (form || req).arrayBuffer()),
  };
}

/** Returns the headers that `c.header()` has set. Reading `c.res` would create the response. */
const getPendingHeaders = (c: Context) => toHeaderRecord(c.newResponse(null).headers);

/** Removes the headers of a response that was not committed. */
function restoreHeaders(c: Context, headers: Answer['headers']): void {
  for (const name of Object.keys(getPendingHeaders(c))) c.header(name, undefined);
  for (const [name, values] of Object.entries(headers)) {
    for (const value of [values].flat()) c.header(name, value, { append: true });
  }
}

/** A header of the response replaces the one of that name in `earlierHeaders`. */
function responseOf(
  { status, headers, body }: Answer,
  earlierHeaders: Answer['headers'] = {},
): Response {
  const merged = new Headers();
  for (const source of [earlierHeaders, headers]) {
    for (const [name, values] of Object.entries(source)) {
      merged.delete(name);
      for (const value of [values].flat()) merged.append(name, String(value));
    }
  }
  return new Response(body.length > 0 ? body : null, { status, headers: merged });
}

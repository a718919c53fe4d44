// Hono's handlers return their response, so there is nothing to hold back.
import { answerOf, checkCaller, isSafeMethod, respond, toHeaderRecord, } from './http.js';
import { serveOutsideCall } from './outside.js';
import { serveWorkflow } from './workflow.js';
export function idempotency(idem, defaults) {
    async function read(c, { caller }) {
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
    const idempotent = (handler, overrides) => async (c) => {
        const options = { ...defaults, ...overrides };
        const incoming = isSafeMethod(c.req.raw.method) ? undefined : await read(c, options);
        // The headers of earlier middleware, such as a request id, belong to this request alone.
        const earlierHeaders = getPendingHeaders(c);
        let hasHandlerReturned = false;
        const answer = await respond(idem, incoming, options, async (tx) => {
            const rendered = await answerOf(await handler(c, tx));
            hasHandlerReturned = true;
            for (const [name, value] of Object.entries(earlierHeaders)) {
                if (String(value) === rendered.headers[name]?.toString())
                    delete rendered.headers[name];
            }
            return rendered;
        }).catch((error) => {
            // A handler that throws keeps its headers, such as Retry-After, as it does without idem.
            if (hasHandlerReturned)
                restoreHeaders(c, earlierHeaders);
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
        const answer = await serveOutsideCall(idem, call, await read(c, defaults), async (tx) => prepare(c, tx));
        return responseOf(answer, getPendingHeaders(c));
    };
    return idempotent;
}
async function readBody({ req }) {
    // After formData(), Hono has only the parsed form, and encodes it with a random boundary. The
    // server ignores a boundary if it is given the matching Content-Type.
    const form = Object.keys(req.bodyCache)[0] === 'formData' && new Response(await req.formData());
    return {
        contentType: (form || req.raw).headers.get('Content-Type') ?? undefined,
        body: Buffer.from(await (form || req).arrayBuffer()),
    };
}
/** Returns the headers that `c.header()` has set. Reading `c.res` would create the response. */
const getPendingHeaders = (c) => toHeaderRecord(c.newResponse(null).headers);
/** Removes the headers of a response that was not committed. */
function restoreHeaders(c, headers) {
    for (const name of Object.keys(getPendingHeaders(c)))
        c.header(name, undefined);
    for (const [name, values] of Object.entries(headers)) {
        for (const value of [values].flat())
            c.header(name, value, { append: true });
    }
}
/** A header of the response replaces the one of that name in `earlierHeaders`. */
function responseOf({ status, headers, body }, earlierHeaders = {}) {
    const merged = new Headers();
    for (const source of [earlierHeaders, headers]) {
        for (const [name, values] of Object.entries(source)) {
            merged.delete(name);
            for (const value of [values].flat())
                merged.append(name, String(value));
        }
    }
    return new Response(body.length > 0 ? body : null, { status, headers: merged });
}

import { HeldResponse, send } from './hold.js';
import { isSafeMethod, respond } from './http.js';
import { incomingOf } from './incoming.js';
import { Rejected, serveOutsideCall } from './outside.js';
import { serveWorkflow } from './workflow.js';
export function idempotency(idem, defaults) {
    const read = async (req, { caller }) => incomingOf(req, await caller(req), req.originalUrl, req.body);
    const idempotent = (handler, overrides) => {
        const options = { ...defaults, ...overrides };
        return async (req, res) => {
            const incoming = isSafeMethod(req.method) ? undefined : await read(req, options);
            const held = new HeldResponse(res, res);
            const answer = await respond(idem, incoming, options, (tx) => held.run(() => handler(req, res, tx))).finally(() => held.release());
            send(res, answer);
        };
    };
    const workflow = (definition, getInput) => async (req, res) => {
        const incoming = await read(req, defaults);
        send(res, await serveWorkflow(idem, definition, incoming, await getInput(req)));
    };
    const outside = (call, prepare) => async (req, res) => {
        const answer = await serveOutsideCall(idem, call, await read(req, defaults), async (tx) => {
            const state = await prepare(req, res, tx);
            // prepare() may reject a request by responding, and render() or sendFile() does so only later.
            const hasResponded = res.headersSent || res.statusCode >= 300;
            if (state === undefined || state === res || hasResponded)
                throw new Rejected();
            return state;
        });
        if (answer)
            send(res, answer);
    };
    return Object.assign(idempotent, { workflow, outside });
}

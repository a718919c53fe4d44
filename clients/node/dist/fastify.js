import { HeldResponse, send, setHeaders } from './hold.js';
import { isSafeMethod, NotKept, respond } from './http.js';
import { incomingOf } from './incoming.js';
import { Rejected, serveOutsideCall } from './outside.js';
import { serveWorkflow } from './workflow.js';
export function idempotency(idem, defaults) {
    const read = async (request, { caller }) => incomingOf(request.raw, await caller(request), request.originalUrl, request.body);
    const idempotent = (handler, overrides) => {
        const options = { ...defaults, ...overrides };
        return async (request, reply) => {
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
                const failures = [];
                const written = await held.run(() => runHandler(reply, sent, () => handler(request, reply, tx)).catch((error) => {
                    // An answer that is still in the onSend hooks must be held too, or it would be sent.
                    if (sent.length === 0)
                        throw error;
                    failures.push(error);
                }));
                if (failures.length > 0)
                    throw failures[0];
                // Sending an Error is a way to throw it, whichever status the error handler then chose.
                if (sent[0] instanceof Error)
                    throw new NotKept(written);
                return written;
            }).finally(() => held.release());
            if (!ran && !answer.headers['Idempotent-Replayed'])
                return replyWith(reply, answer);
            // The handler's own response has been through the onSend hooks already, and so has a stored one.
            setHeaders(reply.raw, reply.getHeaders());
            send(reply.raw, answer);
        };
    };
    const workflow = (definition, getInput) => async (request, reply) => {
        const incoming = await read(request, defaults);
        await replyWith(reply, await serveWorkflow(idem, definition, incoming, await getInput(request)));
    };
    const outside = (call, prepare) => async (request, reply) => {
        const incoming = await read(request, defaults);
        const sent = watchSend(reply);
        let payload;
        const answer = await serveOutsideCall(idem, call, incoming, async (tx) => {
            const state = await prepare(request, reply, tx);
            payload = state;
            // prepare() may reject a request by responding to it.
            if (sent.length > 0 || state === undefined || reply.statusCode >= 300)
                throw new Rejected();
            return state;
        });
        if (answer)
            await replyWith(reply, answer);
        else
            await (sent.length > 0 ? reply : reply.send(payload));
    };
    return Object.assign(idempotent, { workflow, outside });
}
/** Does what Fastify does with a handler: it sends the result, unless the handler sends its own. */
async function runHandler(reply, sent, handler) {
    const result = handler();
    const payload = await result;
    if (sent.length > 0 || reply.sent)
        return;
    if (result instanceof Promise || payload !== undefined)
        reply.send(payload);
}
/** A list that gains each payload that is sent. `reply.sent` knows only after the onSend hooks. */
function watchSend(reply) {
    const original = reply.send;
    const sent = [];
    reply.send = (payload) => {
        sent.push(payload);
        try {
            return original.call(reply, payload);
        }
        catch (error) {
            sent.pop();
            throw error;
        }
    };
    return sent;
}
async function replyWith(reply, { status, headers, body }) {
    await reply
        .code(status)
        .headers(headers)
        .send(body.length > 0 ? body : undefined);
}

// A request as it was sent, for Express and Fastify.
import { subscribe } from 'node:diagnostics_channel';
import { HttpError } from './errors.js';
import { checkCaller, MAX_BYTES } from './http.js';
/** The bytes that have arrived of each request that has a key. */
const copies = new WeakMap();
// Body parsers run before a route and keep no bytes. What they keep is not enough to tell requests
// apart: JSON.parse() rounds large numbers, and uploaded files go elsewhere. Node.js announces each
// request on this channel before any middleware sees it, so the copy needs no set-up.
subscribe('http.server.request.start', (message) => {
    const { request } = message;
    if (request.headers['idempotency-key'] === undefined)
        return;
    const copy = { chunks: [], size: 0 };
    const { push } = request;
    copies.set(request, copy);
    request.push = (chunk) => {
        copy.size += chunk?.length ?? 0;
        if (copy.size > MAX_BYTES)
            copy.chunks = [];
        else if (chunk)
            copy.chunks.push(chunk);
        return push.call(request, chunk);
    };
});
/** @param parsed What the framework's parser made of the body. */
export async function incomingOf(request, caller, target, parsed) {
    const key = request.headers['idempotency-key']?.toString();
    return {
        caller: checkCaller(caller),
        method: request.method ?? '',
        target,
        key,
        contentType: request.headers['content-type'],
        body: key === undefined ? Buffer.alloc(0) : await bodyOf(request, parsed),
    };
}
function bodyOf(request, parsed) {
    const copy = copies.get(request);
    if (copy && request.complete) {
        if (copy.size > MAX_BYTES)
            throw tooLarge();
        return Buffer.concat(copy.chunks);
    }
    if (!request.readableDidRead)
        return peek(request);
    // HTTP/2, Fastify's inject() and serverless adapters announce nothing, so only the value is left.
    if (parsed === undefined || /^multipart\//i.test(request.headers['content-type'] ?? '')) {
        throw new Error('The body was read before pg-idem saw it. Read it inside the handler.');
    }
    return Buffer.from(parsed instanceof Uint8Array ? parsed : JSON.stringify(parsed));
}
const tooLarge = () => new HttpError(413, 'The request is too large.');
/** Reads a body that nobody has read, and leaves it in the stream for the handler. */
function peek(request) {
    if (!request.readable)
        return Promise.resolve(Buffer.alloc(0));
    return new Promise((resolve, reject) => {
        const finish = (outcome) => {
            request.off('readable', onReadable).off('end', onEnd).off('close', onClose);
            if (outcome instanceof Error)
                reject(outcome);
            else
                resolve(outcome);
        };
        const onEnd = () => finish(Buffer.alloc(0));
        const onClose = () => finish(new HttpError(400, 'The request was cut short.'));
        // read(n) gives nothing until the stream has n bytes or has ended. Putting the bytes back in
        // the same tick keeps the stream from announcing its end.
        const onReadable = () => {
            const bytes = request.read(MAX_BYTES + 1);
            if (!bytes)
                return;
            if (bytes.length > MAX_BYTES) {
                finish(tooLarge());
                request.resume();
            }
            else {
                request.unshift(bytes);
                finish(bytes);
            }
        };
        request.on('readable', onReadable).on('end', onEnd).on('close', onClose);
    });
}

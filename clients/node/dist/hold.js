import { MAX_BYTES } from './http.js';
/** From its construction until `release`, nothing that is written to the response is sent. */
export class HeldResponse {
    #response;
    #store;
    #original;
    #earlierHeaders = {};
    #ended = deferred();
    #chunks = [];
    #size = 0;
    constructor(response, store) {
        const { writeHead, flushHeaders, write, end, statusCode } = response;
        this.#response = response;
        this.#store = store;
        this.#original = { writeHead, flushHeaders, write, end, statusCode };
        for (const [name, value] of Object.entries(store.getHeaders())) {
            this.#earlierHeaders[name] = Array.isArray(value) ? [...value] : value;
        }
        Object.assign(response, {
            writeHead(status, ...rest) {
                response.statusCode = status;
                setHeaders(response, rest.find((argument) => typeof argument === 'object') ?? {});
                return response;
            },
            flushHeaders() { },
            write: (...args) => this.#write(args),
            end: (...args) => {
                this.#write(args);
                this.#ended.resolve(this.#answer());
                return response;
            },
        });
    }
    /** Runs the handler, and returns the response that it wrote. */
    async run(handler) {
        // A handler may still write or throw after it has answered, so its end is awaited too. But one
        // that waits for its response to be delivered, as pipeline() does, cannot end before the commit.
        const handled = deferred();
        const onListener = (event) => event === 'finish' && handled.resolve(undefined);
        // A stream stops when the client leaves, and then the response would never end.
        const abandon = () => this.#ended.reject(new Error('The client left before its response.'));
        const onClose = () => handled.promise.then(() => setImmediate(abandon), abandon);
        this.#response.on('newListener', onListener).on('close', onClose);
        if (this.#response.destroyed)
            onClose();
        try {
            (async () => handler())().then(handled.resolve, (error) => {
                handled.reject(error);
                this.#ended.reject(error);
            });
            return (await Promise.all([this.#ended.promise, handled.promise]))[0];
        }
        finally {
            this.#response.off('newListener', onListener).off('close', onClose);
        }
    }
    /** Leaves the response as it was found, so that an error page has nothing of the handler's. */
    release() {
        Object.assign(this.#response, this.#original);
        for (const name of Object.keys(this.#store.getHeaders()))
            this.#store.removeHeader(name);
        setHeaders(this.#store, this.#earlierHeaders);
    }
    /** Takes the arguments of write() or end(): a chunk, an encoding and a callback, each optional. */
    #write(args) {
        const [chunk, encoding] = args;
        if (typeof chunk === 'string' || chunk instanceof Uint8Array) {
            const bytes = typeof chunk === 'string' && typeof encoding === 'string'
                ? Buffer.from(chunk, encoding)
                : Buffer.from(chunk);
            this.#size += bytes.length;
            if (this.#size > MAX_BYTES) {
                this.#ended.reject(new Error('The response is too large to store.'));
                return false;
            }
            this.#chunks.push(bytes);
        }
        const callback = args.at(-1);
        if (typeof callback === 'function')
            process.nextTick(callback);
        return true;
    }
    /** The headers of earlier middleware, such as a request id, belong to this request and are left out. */
    #answer() {
        const headers = {};
        for (const [name, value] of Object.entries(this.#response.getHeaders())) {
            if (value === undefined || String(value) === this.#earlierHeaders[name]?.toString())
                continue;
            headers[name] = Array.isArray(value) ? [...value] : String(value);
        }
        return { status: this.#response.statusCode, headers, body: Buffer.concat(this.#chunks) };
    }
}
export function send(response, { status, headers, body }) {
    response.statusCode = status;
    setHeaders(response, headers);
    response.end(body);
}
/** Takes both of writeHead()'s forms: an object, or a flat list of names and values. */
export function setHeaders(store, headers) {
    if (Array.isArray(headers)) {
        const lines = Object.create(null);
        for (let n = 0; n < headers.length; n += 2) {
            const name = String(headers[n]).toLowerCase();
            lines[name] = [...(lines[name] ?? []), String(headers[n + 1])];
        }
        headers = lines;
    }
    for (const [name, value] of Object.entries(headers)) {
        if (value !== undefined)
            store.setHeader(name, value);
    }
}
/** Promise.withResolvers(), which Node.js 20 lacks. */
function deferred() {
    let resolve;
    let reject;
    const promise = new Promise((...settle) => {
        [resolve, reject] = settle;
    });
    return { promise, resolve, reject };
}

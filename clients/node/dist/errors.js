import { STATUS_CODES } from 'node:http';
/** An error that Express, Fastify and Hono respond to with its `status`. */
export class HttpError extends Error {
    status;
    /** The problem's `code`. By default, the reason phrase of `status`, as in `bad_request`. */
    condition;
    constructor(status, message, options) {
        super(message, options);
        this.status = status;
        this.condition = options?.condition ?? getTitle(status).toLowerCase().replace(/\W+/g, '_');
    }
    toJSON() {
        const { status, message, condition: code } = this;
        const title = getTitle(status);
        return { type: 'about:blank', title, status, detail: message, code, error: { code, message } };
    }
    toResponse() {
        const headers = { 'Content-Type': 'application/problem+json' };
        return Response.json(this, { status: this.status, headers });
    }
    /** Hono's default error handler calls this method instead of logging the error. */
    getResponse() {
        if (this.status >= 500)
            console.error(this);
        return this.toResponse();
    }
}
const getTitle = (status) => STATUS_CODES[status] ?? 'Error';
/**
 * An error that the view `idem.errors` lists. Its message is only the condition name, because
 * frameworks send it to the client. The server's message, which names tables and accounts, is that
 * of `cause`, the driver's error.
 */
export class IdemError extends HttpError {
    sqlstate;
    name = 'IdemError';
    /** The same as `sqlstate`, under node-postgres's name for it. */
    code;
    constructor(
    /** Such as `23I10`, whose `condition` is `insufficient_funds`. */
    sqlstate, condition, status, cause) {
        super(status, condition, { cause, condition });
        this.sqlstate = sqlstate;
        this.code = sqlstate;
    }
}
/** Throw it from an outside call that was refused for good. A client is shown the message. */
export class Declined extends Error {
    name = 'Declined';
}
/** Throw it from an outside call that certainly did nothing. After any other error, it may have. */
export class NotSent extends Error {
    name = 'NotSent';
}
/** Throw it from a delivery to put the message off, at no cost to its tries. */
export class Postponed extends Error {
    delay;
    name = 'Postponed';
    /** @param delay An interval, such as `'5 minutes'`. */
    constructor(delay) {
        super(`postponed for ${delay}`);
        this.delay = delay;
    }
}

/** The body of an application/problem+json response (RFC 9457). */
export type Problem = {
    type: string;
    title: string;
    status: number;
    detail: string;
    code: string;
    /** Stripe's SDKs treat a body without this member as a success, whatever its status. */
    error: {
        code: string;
        message: string;
    };
};
/** An error that Express, Fastify and Hono respond to with its `status`. */
export declare class HttpError extends Error {
    readonly status: number;
    /** The problem's `code`. By default, the reason phrase of `status`, as in `bad_request`. */
    readonly condition: string;
    constructor(status: number, message: string, options?: ErrorOptions & {
        condition?: string;
    });
    toJSON(): Problem;
    toResponse(): Response;
    /** Hono's default error handler calls this method instead of logging the error. */
    getResponse(): Response;
}
/**
 * An error that the view `idem.errors` lists. Its message is only the condition name, because
 * frameworks send it to the client. The server's message, which names tables and accounts, is that
 * of `cause`, the driver's error.
 */
export declare class IdemError extends HttpError {
    /** Such as `23I10`, whose `condition` is `insufficient_funds`. */
    readonly sqlstate: string;
    name: string;
    /** The same as `sqlstate`, under node-postgres's name for it. */
    readonly code: string;
    constructor(
    /** Such as `23I10`, whose `condition` is `insufficient_funds`. */
    sqlstate: string, condition: string, status: number, cause: unknown);
}
/** Throw it from an outside call that was refused for good. A client is shown the message. */
export declare class Declined extends Error {
    name: string;
}
/** Throw it from an outside call that certainly did nothing. After any other error, it may have. */
export declare class NotSent extends Error {
    name: string;
}
/** Throw it from a delivery to put the message off, at no cost to its tries. */
export declare class Postponed extends Error {
    readonly delay: string;
    name: string;
    /** @param delay An interval, such as `'5 minutes'`. */
    constructor(delay: string);
}

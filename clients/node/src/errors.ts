import { STATUS_CODES } from 'node:http';

/** The body of an application/problem+json response (RFC 9457). */
export type Problem = {
  type: string;
  title: string;
  status: number;
  detail: string;
  code: string;
  /** Stripe's SDKs treat a body without this member as a success, whatever its status. */
  error: { code: string; message: string };
};

/** An error that Express, Fastify and Hono respond to with its `status`. */
export class HttpError extends Error {
  /** The problem's `code`. By default, the reason phrase of `status`, as in `bad_request`. */
  readonly condition: string;

  constructor(
    readonly status: number,
    message: string,
    options?: ErrorOptions & { condition?: string },
  ) {
    super(message, options);
    this.condition = options?.condition ?? getTitle(status).toLowerCase().replace(/\W+/g, '_');
  }

  toJSON(): Problem {
    const { status, message, condition: code } = this;
    const title = getTitle(status);
    return { type: 'about:blank', title, status, detail: message, code, error: { code, message } };
  }

  toResponse(): Response {
    const headers = { 'Content-Type': 'application/problem+json' };
    return Response.json(this, { status: this.status, headers });
  }

  /** Hono's default error handler calls this method instead of logging the error. */
  getResponse(): Response {
    if (this.status >= 500) console.error(this);
    return this.toResponse();
  }
}

const getTitle = (status: number): string => STATUS_CODES[status] ?? 'Error';

/**
 * An error that the view `idem.errors` lists. Its message is only the condition name, because
 * frameworks send it to the client. The server's message, which names tables and accounts, is that
 * of `cause`, the driver's error.
 */
export class IdemError extends HttpError {
  override name = 'IdemError';
  /** The same as `sqlstate`, under node-postgres's name for it. */
  readonly code: string;

  constructor(
    /** Such as `23I10`, whose `condition` is `insufficient_funds`. */
    readonly sqlstate: string,
    condition: string,
    status: number,
    cause: unknown,
  ) {
    super(status, condition, { cause, condition });
    this.code = sqlstate;
  }
}

/** Throw it from an outside call that was refused for good. A client is shown the message. */
export class Declined extends Error {
  override name = 'Declined';
}

/** Throw it from an outside call that certainly did nothing. After any other error, it may have. */
export class NotSent extends Error {
  override name = 'NotSent';
}

/** Throw it from a delivery to put the message off, at no cost to its tries. */
export class Postponed extends Error {
  override name = 'Postponed';

  /** @param delay An interval, such as `'5 minutes'`. */
  constructor(readonly delay: string) {
    super(`postponed for ${delay}`);
  }
}

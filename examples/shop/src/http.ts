// What the routes share: checking input, and turning errors into answers.
import type { Context } from 'hono';
import { HTTPException } from 'hono/http-exception';
import type { ContentfulStatusCode as Status } from 'hono/utils/http-status';
import { HttpError, IdemError } from 'pg-idem';
import type { Idempotent as Wrapper } from 'pg-idem/hono';
import type { Transaction } from 'pg-idem/pg';
import { z } from 'zod';
import { type Link, problemPage } from './page.ts';

/** The viewer tells customers apart, without giving their session away. */
export type SignedIn = { Variables: { customer: number; viewer: string } };

export type Idempotent = Wrapper<Transaction, Context<SignedIn>>;

/** An error in words for the customer, with a page to go on from. */
export class Problem extends HttpError {
  readonly links: Link[];

  constructor(
    status: number,
    message: string,
    next: Link = ['/', 'Back to the shop'],
    ...others: Link[]
  ) {
    super(status, message);
    this.links = [next, ...others];
  }
}

/** One line of user text. PostgreSQL can store neither NUL nor half a surrogate pair. */
export const line = (what: string) =>
  z
    .string(`Enter ${what}, on one line of up to 200 characters.`)
    .trim()
    .regex(/^[^\p{Cc}\p{Cs}]{1,200}$/u);

/** The message is the schema's own. The validator's are written for programmers. */
export function check<Value>(schema: z.ZodType<Value>, input: unknown, next?: Link): Value {
  const { data, error } = schema.safeParse(input, { error: () => 'The request is not valid.' });
  if (error) throw new Problem(400, error.issues[0]?.message ?? '', next);
  return data;
}

export const jsonBody = async <Value>(c: Context, schema: z.ZodType<Value>) =>
  check(schema, await c.req.json().catch(() => undefined));

/** Which page of a list is asked for, from 0. */
export const pageOf = (c: Context) =>
  z.coerce.number().int().min(0).max(1e6).catch(0).parse(c.req.query('page'));

// idem's own messages name tables and balances. They are for the log, not for the customer.
const wording: Record<string, [string, ...Link[]]> = {
  insufficient_funds: [
    'There is not enough in your wallet, so nothing was ordered or paid.',
    ['/wallet', 'Top up your wallet'],
    ['/checkout', 'Back to your cart'],
  ],
  key_mismatch: [
    'This payment is booked with other values.',
    ['/reconciliation', 'Back to the list'],
  ],
  precondition_required: ['Send the ETag that you read as If-Match.'],
  claim_lost: ['The request is being settled. Retry with the same key.'],
};

function toProblem(error: unknown) {
  if (error instanceof Problem) return error;
  if (error instanceof HTTPException) return new Problem(error.status, 'The request was refused.');
  if (error instanceof IdemError) {
    const words = wording[error.condition];
    if (words) return new Problem(error.status, ...words);
  } else if (error instanceof HttpError) {
    console.warn(`${error.message} ${error.cause ?? ''}`);
    return new Problem(error.status, error.message);
  }
  console.error(error);
  return new Problem(500, 'Something went wrong. It is safe to try again.');
}

export function answerError(error: unknown, c: Context) {
  const problem = toProblem(error);
  const status = problem.status as Status;
  return /\/(api|webhooks)\//.test(c.req.path)
    ? c.json(problem, status, { 'Content-Type': 'application/problem+json' })
    : c.html(problemPage(problem.message, problem.links), status);
}

// Defining a workflow, and running it for a key or for an HTTP request.
import { json, sql } from './driver.js';
import { Declined, HttpError, IdemError, NotSent } from './errors.js';
import { answerOf, checkCaller, KeyWaiter, } from './http.js';
import { isFailure, parseJson, Run, reportFailure, } from './run.js';
export const DEFAULT_LEASE = '1 minute';
/** A run has no result: its key has another input (422), or it is unfinished (409 or 504). */
export class WorkflowError extends HttpError {
    name = 'WorkflowError';
}
/** After a crash `body` runs again from the top, so its side effects belong in its steps. */
export function defineWorkflow(options, body) {
    return { ...options, body };
}
/** @param input JSON text, so that the first execution gets the same value as a later one. */
export function createProgram(workflow, input) {
    return async (run) => {
        let report;
        try {
            report = { outcome: 'done', result: json(await workflow.body(run, parseJson(input))) };
        }
        catch (error) {
            if (!isFailure(error) || !run.hasClaimed)
                throw error;
            report = reportFailure(error);
        }
        const rows = await run.idem.query(await run.prepareFinish(report, workflow.status));
        return rows[0];
    };
}
/** Starts a run. If another process has the key, or takes it over, this waits for its response. */
async function startRun(idem, options, start, program) {
    const waiter = new KeyWaiter(idem, options.wait);
    while (true) {
        const run = new Run(idem, options, start);
        const response = await run.execute(program);
        const isLost = response.cause instanceof IdemError && response.cause.condition === 'claim_lost';
        const isUnfinished = response.outcome === 'in_progress' || response.outcome === 'in_doubt';
        if ('cause' in response ? !isLost : !isUnfinished)
            return response;
        // To claim a key that was freed would repeat the calls that a former owner has made.
        const isReleased = isLost
            ? await waiter.waitForRelease(run.owner, (outcome) => outcome === 'replay')
            : await waiter.waitForRelease(response);
        if (!isReleased)
            return response;
    }
}
export async function runWorkflow(idem, workflow, key, input, caller) {
    const { name, lease = DEFAULT_LEASE, ttl = '24 hours', wait = '1 minute' } = workflow;
    const text = json(input);
    const callerId = caller === undefined ? undefined : checkCaller(caller);
    const start = sql `
    SELECT outcome, status, body, scope, key, attempt::text, reference
    FROM idem.start_workflow(${name}::text, ${key}::text, ${text}::json, ${lease}::interval,
      ${ttl}::interval, ${callerId}::text)`;
    const program = createProgram(workflow, text);
    const { status, body, cause } = await startRun(idem, { ...workflow, wait }, start, program);
    const bodyText = Buffer.from(body).toString();
    const content = parseBody(bodyText);
    if (status < 400)
        return content;
    const { detail = bodyText, code } = (content ?? {});
    if (status === 402)
        throw new Declined(detail);
    if (status === 503)
        throw new NotSent(detail);
    throw new WorkflowError(status, detail, { condition: code, cause });
}
/** redact() leaves an empty body, and an operator can store any text with idem.complete(). */
function parseBody(text) {
    try {
        return JSON.parse(text);
    }
    catch {
        return text || null;
    }
}
/** Runs `program` under the Idempotency-Key of a request. */
export async function serveProgram(idem, options, { caller, method, target, key, body, contentType }, program, input) {
    const { name, lease = DEFAULT_LEASE, ttl = '24 hours', wait = '5 seconds' } = options;
    const start = sql `
    SELECT outcome, status, headers, body, scope, key, attempt::text, reference
    FROM idem.start_workflow_http(${name}::text, ${caller}::text, ${method}::text, ${target}::text,
      ${key}::text, ${body}::bytea, ${contentType}::text, ${input}::json, ${lease}::interval,
      ${ttl}::interval)`;
    try {
        const response = await startRun(idem, { ...options, wait }, start, program);
        if ('cause' in response)
            (options.onError ?? console.error)(response.cause);
        return response;
    }
    catch (error) {
        if (!(error instanceof Declined))
            throw error;
        throw new HttpError(402, error.message, { condition: 'declined', cause: error });
    }
}
export async function serveWorkflow(idem, workflow, incoming, input) {
    // In Fastify a handler can reject a request by returning an Error, and in Hono a Response.
    if (input instanceof Error)
        throw input;
    if (input instanceof Response)
        return answerOf(input);
    const text = json(input);
    return serveProgram(idem, workflow, incoming, createProgram(workflow, text), text);
}
